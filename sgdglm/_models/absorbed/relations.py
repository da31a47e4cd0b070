"""Relations among three or more absorbed factors that no pair shows, as of age, period and cohort.

A relation is a null vector of the dummies D: effects that sum to zero in every fitted row. A new
row in which they don't has a prediction that the data can't determine.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sgdglm._algebra.null_space import mixture
from sgdglm._kernels.levels import add_by_level, join
from sgdglm._models.absorbed.components import join_forests, roots, set_references, singletons
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.effects import BROKEN, Components
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._solvers.progress import Progress
from sgdglm._sources.held import Totals, zeros

SEARCHING = "of conjugate gradients, to look for a relation among the absorbed factors"
# The search goes on until its squared residual is this share of the first. What it then leaves of
# effects that began near 1 is a relation if it is above the second figure.
_RESIDUAL, _LEAST_RELATION = 1e-22, 1e-3


def _join_neighbours(piece: Piece, parent: np.ndarray) -> None:
    """Join two levels of a factor if consecutive rows differ in nothing else."""
    codes = piece.codes
    later = 1 + np.flatnonzero(codes[1:, -1] == codes[:-1, -1])
    differ = [line[later] != line[later - 1] for line in codes.T[:-1]]
    alone = sum(differ) == 1
    for k, line in enumerate(differ):
        rows = later[line & alone]
        join(np.column_stack([codes[rows - 1, k], codes[rows, k]]), 0, 1, parent)


def _has_none(curvature: AbsorbedCurvature, kept: np.ndarray) -> bool:
    """A quick proof, which most panels allow.

    A null vector is equal at any two levels that are joined. If that makes it constant on all but
    two factors, it is one that those two factors' connected components show.
    """
    numbering = curvature.numbering
    start = partial(singletons, numbering.others)
    root = roots(curvature.rows.total(start, _join_neighbours, join_forests)[0])
    spans = [numbering.span(k) for k in range(len(numbering.counts)) if k != numbering.main]
    return sum(np.ptp(root[span][kept[span]]) > 0 for span in spans) <= 1


def _sums(effects: np.ndarray, piece: Piece) -> np.ndarray:
    return np.asarray(effects[piece.codes].sum(axis=1))


def _add_product(effects: np.ndarray, piece: Piece, out: np.ndarray) -> None:
    add_by_level(piece.codes, piece.weight * _sums(effects, piece), out)


def _note_largest(effects: np.ndarray, piece: Piece, largest: np.ndarray) -> None:
    np.maximum(largest, np.abs(_sums(effects, piece)).max(), out=largest)


def _larger(first: Totals, second: Totals) -> Totals:
    return (np.maximum(first[0], second[0]),)


def find_relation(
    curvature: AbsorbedCurvature, kept: np.ndarray, pairs: Sequence[Components], progress: Progress
) -> tuple[np.ndarray, ...] | None:
    """A mixture of all the relations, by factor: arbitrary effects, less those that fit their sums.

    It is scaled so that its sum in every fitted row is well within `BROKEN` of zero.
    """
    rows, numbering = curvature.rows, curvature.numbering
    if len(numbering.counts) < 3 or _has_none(curvature, kept):
        return None
    effects = mixture(numbering.size) * kept
    (right,) = rows.total(zeros(numbering.size), partial(_add_product, effects))
    effects_only = curvature.effects_only()
    count = partial(progress.count, SEARCHING)
    effects -= effects_only.solve(right[:, None], lambda *at: at[2] < _RESIDUAL, count).x[:, 0]
    by_factor = tuple(effects[numbering.span(k)] for k in range(len(numbering.counts)))
    set_references(by_factor, pairs)
    effects[~kept] = 0
    if (size := np.abs(effects).max()) < _LEAST_RELATION:
        return None
    (largest,) = rows.total(zeros(1), partial(_note_largest, effects), _larger)
    effects /= max(size, 10 * largest[0] / BROKEN)
    return by_factor
