"""Find the columns that earlier ones already span. As in R, the later column is the one dropped."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import SUSPECT, NullSpace, dependent_columns, mixture
from sgdglm._design.matrix.block import Block
from sgdglm._fitting.preparing.scaling import R_TOLERANCE, Scaling
from sgdglm._sources.source import Source

# With this share left in every column, float32 is enough for a step.
_WELL_CONDITIONED = 1e-2
# A suspect is aliased if, on the rows themselves, this share of its sum of squares is left.
_NOTHING_LEFT = 1e-21
# Rows a column in the sample that is tried first. If it has full rank, so have all the rows.
_SAMPLE_ROWS = 3
# A column's part in a null vector, relative to the largest, below which it is rounding.
_PART = 1e-7


class Screened(NamedTuple):
    """A source of full rank, in the coordinates for a matrix rate.

    `null_vector` is coefficients, by column, that give zero on every row but involve every aliased
    column. A new row on which they don't give zero is one that the fit can't predict.
    """

    source: Source
    well_conditioned: bool
    null_vector: np.ndarray
    depends: dict[int, list[int]]  # for each aliased column, those that it is a combination of


def _block_gram(block: Block) -> CurvatureMatrix:
    return block.information(np.ones(len(block.rows)))


def _block_square(v: np.ndarray, block: Block) -> float:
    return float(np.square(block.times(v)).sum())


def _triangle(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _triangle(np.vstack([first, second]))


def _block_triangle(block: Block) -> np.ndarray:
    return _triangle(block.matrix().T)


def _pivot(gram: CurvatureMatrix | None) -> float:
    factor = None if gram is None else gram.factor()
    return 0.0 if factor is None else factor.smallest_pivot()


def _keeping(source: Source, scaling: Scaling, kept: np.ndarray) -> Source:
    layout = (
        source.layout if kept.all() else source.layout.select(source.layout.column_indices[kept])
    )
    return replace(source, layout=layout, basis=scaling.sparse(layout))


def without_constants(source: Source, scaling: Scaling) -> Screened:
    """Drop columns of zeros and, where there is an intercept, other constant ones."""
    layout = source.layout
    lost = scaling.constant[layout.column_indices] & (
        layout.intercept | (scaling.mean[layout.column_indices] == 0)
    )
    lost[:1] &= not layout.intercept
    null_vector, at = np.zeros(len(scaling.mean)), layout.column_indices[lost]
    if len(at):
        null_vector[at] = mixture(len(at)) / np.where(scaling.mean[at] == 0, 1, scaling.mean[at])
        null_vector[0] -= null_vector @ scaling.mean
    return Screened(_keeping(source, scaling, ~lost), False, null_vector, {int(k): [] for k in at})


def screen(source: Source, scaling: Scaling) -> Screened:
    screened = without_constants(source, scaling)
    source, layout = screened.source, screened.source.layout
    sample = source.sample(max(_SAMPLE_ROWS * layout.size, 256)) if layout.one_hots == 0 else None
    if sample is not None and _pivot(source.reduce(_block_gram, sample)) > _WELL_CONDITIONED:
        return screened._replace(well_conditioned=True)
    gram = source.reduce(_block_gram, in_place=True)
    if (pivot := _pivot(gram)) > SUSPECT:
        return screened._replace(well_conditioned=pivot > _WELL_CONDITIONED)
    if exact := _without_exact_aliases(screened, scaling, gram):
        return exact
    # Some columns are nearly collinear. Factors seldom are, and they are costly to orthogonalize.
    if layout.one_hots and layout.dense:
        screened = _with_dense_orthogonal(screened, scaling)
        if _pivot(gram := screened.source.reduce(_block_gram, in_place=True)) > SUSPECT:
            return screened
        if exact := _without_exact_aliases(screened, scaling, gram):
            return _with_dense_orthogonal(exact, scaling)
    plain = _keeping(screened.source, scaling, np.ones(screened.source.layout.size, dtype=bool))
    return _orthogonalized(screened._replace(source=plain), scaling)


def _last_columns(gram: CurvatureMatrix, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that those before them in `order` span, and a null vector for each."""
    p, lengths = len(order), np.sqrt(gram.main_diagonal())
    free = NullSpace.of(gram) if len(gram.diagonal) else None
    if free is None or len(free.empty) or 10 * free.dimension > p:
        return dependent_columns(gram.matrix(), order, lengths**2)
    # Few vectors beside a large factor: reduce them until each ends in a column of its own.
    vectors, lost = (free.vectors * lengths[:, None])[order], np.zeros(free.dimension, dtype=int)
    for k in range(free.dimension):
        vectors[:, k:] /= np.abs(vectors[:, k:]).max(axis=0)
        lost[k] = np.flatnonzero((np.abs(vectors[:, k:]) > _PART).any(axis=1))[-1]
        best = k + np.abs(vectors[lost[k], k:]).argmax()
        vectors[:, [k, best]] = vectors[:, [best, k]]
        pivot = vectors[:, k] / vectors[lost[k], k]
        vectors -= np.outer(pivot, vectors[lost[k]])
        vectors[:, k] = pivot
    vectors = vectors[np.argsort(order)] / lengths[:, None]
    return order[lost], vectors / vectors[order[lost], np.arange(len(lost))]


def _without_exact_aliases(
    screened: Screened, scaling: Scaling, gram: CurvatureMatrix
) -> Screened | None:
    """None unless the rows confirm that every suspect is aliased."""
    source = screened.source
    lost, vectors = _last_columns(gram, np.argsort(source.layout.column_indices))
    vectors = vectors / np.sqrt(gram.main_diagonal()[lost])
    left = partial(_block_square, vectors @ mixture(len(lost)))
    if len(lost) == 0 or source.reduce(left) > _NOTHING_LEFT * len(lost):
        return None
    return _dropping(screened, scaling, lost, vectors)


def _dropping(
    screened: Screened, scaling: Scaling, lost: np.ndarray, vectors: np.ndarray
) -> Screened:
    """Without the `lost` columns. `vectors` are their null vectors, over their lengths."""
    source, at = screened.source, screened.source.layout.column_indices
    on_user = source.basis.to_user(vectors) * np.sqrt(source.count)
    null_vector, depends = screened.null_vector.copy(), dict(screened.depends)
    null_vector[at] += on_user @ mixture(len(lost))
    parts = np.abs(on_user) * np.where(scaling.constant[at], 1, scaling.spread[at])[:, None]
    for j, part in zip(lost, parts.T, strict=True):
        depends[int(at[j])] = sorted(set(at[part > _PART * part[j]].tolist()) - {at[j]})
    kept = _keeping(source, scaling, ~np.isin(np.arange(len(at)), lost))
    return Screened(kept, False, null_vector, depends)


def _with_dense_orthogonal(screened: Screened, scaling: Scaling) -> Screened:
    source, layout = screened.source, screened.source.layout
    dense = np.arange(layout.size) < layout.dense
    alone = _orthogonalized(screened._replace(source=_keeping(source, scaling, dense)), scaling)
    source = _keeping(source, scaling, ~np.isin(layout.column_indices, list(alone.depends)))
    basis = replace(source.basis, rotation=alone.source.basis.rotation)
    return alone._replace(source=replace(source, basis=basis))


def _orthogonalized(screened: Screened, scaling: Scaling) -> Screened:
    """For nearly collinear columns, such as powers of a year: QR, block by block."""
    source = screened.source
    layout, n = source.layout, source.count
    triangle = source.reduce(_block_triangle, combine=_stacked, expanded=True)
    at = layout.column_indices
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
    lost = np.flatnonzero(~kept)
    vectors = np.zeros((layout.size, len(lost)))
    vectors[lost, np.arange(len(lost))] = 1 / np.linalg.norm(triangle[:, lost], axis=0)
    vectors[kept] = -np.linalg.lstsq(triangle[:, kept], triangle @ vectors, rcond=0)[0]
    screened = _dropping(screened, scaling, lost, vectors)
    source = screened.source
    column_of = {position: j for j, position in enumerate(at)}
    triangle = _triangle(triangle[:, [column_of[k] for k in source.layout.column_indices]])
    triangle *= np.sign(triangle.diagonal())[:, None]
    rotation = solve_triangular(triangle, np.sqrt(n) * np.eye(rank))
    return screened._replace(source=replace(source, basis=replace(source.basis, rotation=rotation)))
