"""The directions that a Gram matrix XᵀX maps to zero."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from sgdglm._algebra.curvature import CurvatureMatrix

# XᵀX can't tell a column with less than this share of its sum of squares left from a dependent one.
SUSPECT = 1e-9
# A column's part in a null vector, relative to the lost column's, below which it is rounding.
_ROUNDING = 1e-10
_PANEL = 96  # columns factored at a time, between which BLAS does the work


def dependent_columns(
    gram: np.ndarray, order: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cholesky's method on the columns in `order`, passing over those with no pivot left.

    Gives those columns, and for each a null vector with a 1 there. `squares` are the columns' sums
    of squares, which the pivots are judged by.
    """
    work = gram[np.ix_(order, order)]
    floor, p = SUSPECT * squares[order], len(order)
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
    return lost, vectors


@dataclass(frozen=True, eq=False)
class NullSpace:
    """A null vector may have any values at `lost` and `empty`, and those decide the rest.

    `vectors` has one for each of `lost`. `empty` are levels of the diagonal factor that have no
    rows. Each is a null vector by itself, and there can be too many to write out.
    """

    lost: np.ndarray
    vectors: np.ndarray
    empty: np.ndarray

    @classmethod
    def of(cls, gram: CurvatureMatrix) -> "NullSpace":
        """The diagonal factor is eliminated first, so it costs its levels and not their cube."""
        q, filled = gram.panel.shape[1], gram.diagonal > 0
        eliminated = gram.panel[q:] / np.where(filled, gram.diagonal, np.inf)[:, None]
        rest = CurvatureMatrix.dense(gram.panel[:q]).matrix() - gram.panel[q:].T @ eliminated
        lost, vectors = dependent_columns(rest, np.arange(q), gram.panel.diagonal())
        vectors, lengths = (
            np.vstack([vectors, -eliminated @ vectors]),
            np.sqrt(gram.main_diagonal()),
        )
        vectors[np.abs(vectors) * lengths[:, None] < _ROUNDING * lengths[lost]] = 0
        return cls(lost, vectors, q + np.flatnonzero(~filled))

    @property
    def dimension(self) -> int:
        return len(self.lost) + len(self.empty)

    def nearest(self, v: np.ndarray) -> np.ndarray:
        """The null vector that agrees with v at the free places."""
        found = self.vectors @ v[self.lost]
        found[self.empty] = v[self.empty]
        return found


def mixture(count: int) -> np.ndarray:
    """Weights that no pattern in the data can cancel."""
    return np.random.default_rng(0).uniform(1, 2, count)
