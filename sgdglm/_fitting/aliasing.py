"""Find the columns that earlier ones already span. As in R, the later column is the one dropped."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from sgdglm._algebra.curvature import Bordered
from sgdglm._design.block import Block
from sgdglm._fitting.scaling import R_TOLERANCE, Scaling
from sgdglm._sources.source import Source

# XᵀX can't tell a column with less than this share of its sum of squares left from an aliased one.
_SUSPECT = 1e-9
# With this share left in every column, float32 is enough for a step.
_WELL_CONDITIONED = 1e-2
# A suspect is aliased if, on the rows themselves, this share of its sum of squares is left.
_NOTHING_LEFT = 1e-21
# Rows a column in the sample that is tried first. If it has full rank, so have all the rows.
_SAMPLE_ROWS = 3
_PANEL = 96  # columns factored at a time, between which BLAS does the work


class Screened(NamedTuple):
    """A source of full rank, in the coordinates for a matrix rate.

    `witness` is coefficients, by position, that give zero on every row but involve every aliased
    column. A new row on which they don't give zero is one that the fit can't predict.
    """

    source: Source
    well_conditioned: bool
    witness: np.ndarray


class NullSpace(NamedTuple):
    """`vectors` has a column for each of `lost`, with a 1 there, that X maps to about zero."""

    lost: np.ndarray
    vectors: np.ndarray


def null_space(gram: np.ndarray, order: np.ndarray) -> NullSpace:
    """Cholesky's method on the columns in `order`, passing over those with no pivot left."""
    work = gram[np.ix_(order, order)]
    floor, p = _SUSPECT * work.diagonal(), len(order)
    kept = np.ones(p, dtype=bool)
    for first in range(0, p, _PANEL):
        last = min(first + _PANEL, p)
        work[first:, first:last] -= work[first:, :first] @ work[first:last, :first].T
        for j in range(first, last):
            column = work[j:, j] - work[j:, first:j] @ work[j, first:j]
            kept[j] = column[0] > floor[j]
            work[j:, j] = column / np.sqrt(column[0]) if kept[j] else 0.0
    lost, held = order[~kept], order[kept]
    vectors = np.zeros((p, len(lost)))
    vectors[lost, np.arange(len(lost))] = 1
    if len(held) and len(lost):
        vectors[held] = -cho_solve((work[np.ix_(kept, kept)], True), gram[np.ix_(held, lost)])
    return NullSpace(lost, vectors)


def _block_gram(block: Block) -> Bordered:
    return block.information(np.ones(len(block.rows)))


def _block_square(v: np.ndarray, block: Block) -> float:
    return float(np.square(block.times(v)).sum())


def _triangle(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _triangle(np.vstack([first, second]))


def _block_triangle(block: Block) -> np.ndarray:
    return _triangle(block.matrix().T)


def _pivot(gram: Bordered | None) -> float:
    factor = None if gram is None else gram.factor()
    return 0.0 if factor is None else factor.smallest_pivot()


def _keeping(source: Source, scaling: Scaling, kept: np.ndarray) -> Source:
    layout = source.layout if kept.all() else source.layout.select(source.layout.positions[kept])
    return replace(source, layout=layout, basis=scaling.sparse(layout))


def without_constants(source: Source, scaling: Scaling) -> Screened:
    """Drop columns of zeros and, where there is an intercept, other constant ones."""
    layout = source.layout
    lost = scaling.constant[layout.positions] & (
        layout.intercept | (scaling.mean[layout.positions] == 0)
    )
    lost[:1] &= not layout.intercept
    witness, at = np.zeros(len(scaling.mean)), layout.positions[lost]
    witness[at] = _mixture(len(at)) / np.where(scaling.mean[at] == 0, 1, scaling.mean[at])
    witness[0] -= witness @ scaling.mean
    return Screened(_keeping(source, scaling, ~lost), False, witness)


def _mixture(count: int) -> np.ndarray:
    """Weights that no pattern in the data can cancel."""
    return np.random.default_rng(0).uniform(1, 2, count)


def screen(source: Source, scaling: Scaling) -> Screened:
    source, _, witness = without_constants(source, scaling)
    layout = source.layout
    sample = source.sample(max(_SAMPLE_ROWS * layout.size, 256)) if layout.slots == 0 else None
    if sample is not None and _pivot(source.reduce(_block_gram, sample)) > _WELL_CONDITIONED:
        return Screened(source, True, witness)
    gram = source.reduce(_block_gram)
    if (pivot := _pivot(gram)) > _SUSPECT:
        return Screened(source, pivot > _WELL_CONDITIONED, witness)

    lengths = np.sqrt(gram.main_diagonal())
    lost, vectors = null_space(gram.matrix(), np.argsort(layout.positions))
    null = vectors @ (_mixture(len(lost)) / lengths[lost])
    if len(lost) and source.reduce(partial(_block_square, null)) <= _NOTHING_LEFT * len(lost):
        screened = _keeping(source, scaling, ~np.isin(np.arange(layout.size), lost))
    else:
        screened, null = _orthogonalized(source, scaling)
    witness[layout.positions] += source.basis.to_user(null) * np.sqrt(source.count)
    return Screened(screened, False, witness)


def _orthogonalized(source: Source, scaling: Scaling) -> tuple[Source, np.ndarray]:
    """For nearly collinear columns, such as powers of a year: QR, block by block."""
    layout, n = source.layout, source.count
    triangle = source.reduce(_block_triangle, combine=_stacked, expanded=True)
    at = layout.positions
    floor = (
        R_TOLERANCE
        * np.sqrt(n)
        * np.hypot(scaling.mean[at], scaling.spread[at])
        / source.basis.scale
    )
    spanned, rank = np.empty((len(triangle), len(triangle))), 0
    kept = np.zeros(layout.size, dtype=bool)
    for j in np.argsort(at):
        rest = triangle[:, j]
        for _ in range(2):  # once leaves too much rounding
            rest = rest - (spanned[:rank] @ rest) @ spanned[:rank]
        if rank < len(triangle) and (length := np.linalg.norm(rest)) > floor[j]:
            spanned[rank], kept[j], rank = rest / length, True, rank + 1
    null = np.zeros(layout.size)
    null[~kept] = _mixture(layout.size - rank) / np.linalg.norm(triangle[:, ~kept], axis=0)
    null[kept] = -np.linalg.lstsq(triangle[:, kept], triangle @ null, rcond=0)[0]
    source = _keeping(source, scaling, kept)
    column_of = {position: j for j, position in enumerate(at)}
    triangle = _triangle(triangle[:, [column_of[k] for k in source.layout.positions]])
    triangle *= np.sign(triangle.diagonal())[:, None]
    rotation = solve_triangular(triangle, np.sqrt(n) * np.eye(rank))
    return replace(source, basis=replace(source.basis, rotation=rotation)), null
