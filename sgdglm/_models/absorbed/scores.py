"""The scores for a sandwich, on rows whose columns have had the factors projected out.

By Frisch–Waugh–Lovell, their sandwich is the coefficients' share of that of the model with dummies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._fitting.variances.cluster_sums import ClusterScores
from sgdglm._fitting.variances.scores import Scores
from sgdglm._kernels.levels import add_columns
from sgdglm._models.absorbed.components import identified
from sgdglm._models.absorbed.curvature import add_gram
from sgdglm._models.absorbed.information import Bread
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._sources.held import Totals, zeros

# The clusters' gradients held at once have about this many values. More take more sweeps.
_MOST_VALUES = 1 << 24


def _add_outer(piece: Piece, outer: np.ndarray) -> None:
    squares = piece.slope**2 if piece.frequency is None else piece.slope**2 / piece.frequency
    add_gram(piece._replace(weight=squares), outer)


def _add_weighted_outer(weights: np.ndarray, piece: Piece, outer: np.ndarray) -> None:
    add_gram(piece._replace(weight=piece.slope**2 * weights[piece.clusters[:, 0]]), outer)


def _add_clusters(way: int, first: int, piece: Piece, sums: np.ndarray, seen: np.ndarray) -> None:
    cluster = piece.clusters[:, way] - np.int32(first)
    inside = (cluster >= 0) & (cluster < len(sums))
    rows = slice(None) if inside.all() else inside
    add_columns(cluster[rows].reshape(-1, 1), piece.slope[rows], piece.x[rows], sums, sums[:0])
    seen[cluster[rows]] = 1


def _no_clusters(size: int) -> Totals:
    return np.full(size, np.iinfo(np.int32).max, np.int32), np.full(size, -1, np.int32)


def _note_clusters(way: int, piece: Piece, least: np.ndarray, most: np.ndarray) -> None:
    for codes in piece.codes.T:
        np.minimum.at(least, codes, piece.clusters[:, way])
        np.maximum.at(most, codes, piece.clusters[:, way])


def _widest(first: Totals, second: Totals) -> Totals:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


def nested_levels(rows: Rows, numbering: Numbering, way: int) -> np.ndarray:
    """A mask of the levels that have rows in no more than one of that way's clusters."""
    start = partial(_no_clusters, numbering.size)
    least, most = rows.total(start, partial(_note_clusters, way), _widest)
    return np.asarray(most <= least)


def _not_nested(rows: Rows, numbering: Numbering, ways: int) -> list[int]:
    """The factors that are nested in no cluster column: some level of theirs spans two clusters."""
    factors = list(range(len(numbering.counts)))
    for way in range(ways):
        nested = nested_levels(rows, numbering, way)
        factors = [k for k in factors if not nested[numbering.span(k)].all()]
    return factors


@dataclass(frozen=True, eq=False)
class AbsorbedScores(Scores):
    """In the coordinates of the projected columns, which `rows` have, with their slopes."""

    setup: AbsorbedSetup
    rows: Rows
    factored: Bread

    @property
    def bread(self) -> CurvatureMatrix:
        return CurvatureMatrix.dense(self.factored.triangle.T @ self.factored.triangle)

    def outer(self, power: int = 0) -> CurvatureMatrix:
        assert power == 0
        p = self.estimate.rank
        return CurvatureMatrix.dense(self.rows.total(zeros((p, p)), _add_outer)[0])

    def weighted_outer(self, weights: np.ndarray) -> np.ndarray:
        p = self.estimate.rank
        return self.rows.total(zeros((p, p)), partial(_add_weighted_outer, weights))[0]

    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        p = self.estimate.rank
        step = _MOST_VALUES // (p + 1)
        for first in range(0, codes, step):
            size, add = min(step, codes - first), partial(_add_clusters, way, first)
            sums, seen = self.rows.total(zeros((size, p), size), add)
            yield ClusterScores.of_dense(sums, int(np.count_nonzero(seen)))

    def sandwich(self, meat: CurvatureMatrix) -> Dense:
        half = solve_triangular(self.factored.triangle, self.factored.root.T).T
        product = half @ meat.matrix() @ half.T
        return Dense((product + product.T) / 2)

    def clustered_rank(self, ways: int) -> int:
        """Effects nested in a cluster cost it nothing, but one constant remains."""
        setup = self.setup
        factors = _not_nested(self.rows, setup.numbering, ways)
        return self.estimate.rank + max(identified(setup.pairs, setup.effects.levels, factors), 1)
