"""The sums that a sandwich needs, on rows whose columns have had the factors projected out."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._kernels.levels import add_columns
from sgdglm._models.absorbed.curvature import add_gram
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._sources.held import Totals, zeros

# The clusters' gradients held at once have about this many values. More take more sweeps.
_MOST_VALUES = 1 << 24


class Meat(NamedTuple):
    """The sum over clusters of each one's gradient times its transpose, and how many they are."""

    outer: np.ndarray
    clusters: int


def _add_outer(piece: Piece, outer: np.ndarray) -> None:
    squares = piece.slope**2 if piece.frequency is None else piece.slope**2 / piece.frequency
    add_gram(piece._replace(weight=squares), outer)


def row_outer(rows: Rows, p: int) -> np.ndarray:
    """The sum of each row's gradient times its transpose."""
    return rows.total(zeros((p, p)), _add_outer)[0]


def _add_clusters(way: int, first: int, piece: Piece, sums: np.ndarray, seen: np.ndarray) -> None:
    cluster = piece.clusters[:, way] - np.int32(first)
    inside = (cluster >= 0) & (cluster < len(sums))
    rows = slice(None) if inside.all() else inside
    add_columns(cluster[rows].reshape(-1, 1), piece.slope[rows], piece.x[rows], sums, sums[:0])
    seen[cluster[rows]] = 1


def cluster_meat(rows: Rows, p: int, way: int, codes: int) -> Meat:
    """For one column of the rows' clusters, with codes below `codes`. Some may have no rows."""
    outer, count, step = np.zeros((p, p)), 0, _MOST_VALUES // (p + 1)
    for first in range(0, codes, step):
        size = min(step, codes - first)
        sums, seen = rows.total(zeros((size, p), size), partial(_add_clusters, way, first))
        outer, count = outer + sums.T @ sums, count + int(np.count_nonzero(seen))
    return Meat(outer, count)


def _no_clusters(size: int) -> Totals:
    return np.full(size, np.iinfo(np.int32).max, np.int32), np.full(size, -1, np.int32)


def _note_clusters(way: int, piece: Piece, least: np.ndarray, most: np.ndarray) -> None:
    for codes in piece.codes.T:
        np.minimum.at(least, codes, piece.clusters[:, way])
        np.maximum.at(most, codes, piece.clusters[:, way])


def _widest(first: Totals, second: Totals) -> Totals:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


def not_nested(rows: Rows, numbering: Numbering, ways: int) -> list[int]:
    """The factors that are nested in no cluster column: some level of theirs spans two clusters."""
    factors = list(range(len(numbering.counts)))
    for way in range(ways):
        start = partial(_no_clusters, numbering.size)
        least, most = rows.total(start, partial(_note_clusters, way), _widest)
        factors = [k for k in factors if (most > least)[numbering.span(k)].any()]
    return factors
