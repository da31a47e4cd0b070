"""Rows' scores summed by cluster, in bounded memory.

A row's score is its gradient. A cluster's is dense in the numeric columns, and has only the levels
that its rows have.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from sgdglm._design.matrix.block import Block
from sgdglm._objectives.objective import RowScores, Scored

# The gradients held at once have about this many values. More clusters take more sweeps.
_MOST_VALUES = 10_000_000
# Past this share of non-zeros, a dense product is quicker than a sparse one.
_DENSE_SHARE = 0.1


class KeyedSums(NamedTuple):
    """A column of `values` for each key. Keys are below `bound`."""

    keys: np.ndarray
    values: np.ndarray
    bound: int


# Sums not yet merged: of the dense columns by cluster, and of one-hot blocks by cluster and column.
# The third item is the places in θ of the dense columns.
Parts = tuple[list[KeyedSums], list[KeyedSums], np.ndarray]


def _by_key(keys: np.ndarray, values: np.ndarray, bound: int) -> KeyedSums:
    few = bound <= len(keys)  # then counting into every key is quicker than sorting
    found, which = (np.arange(bound), keys) if few else np.unique(keys, return_inverse=True)
    totals = np.empty((len(values), len(found)))
    for total, row in zip(totals, values, strict=True):
        total[:] = np.bincount(which, row, len(found))
    return KeyedSums(found, totals, bound)


def _merged(parts: list[KeyedSums]) -> KeyedSums:
    keys, values, bounds = zip(*parts, strict=True)
    return _by_key(np.concatenate(keys), np.concatenate(values, axis=1), bounds[0])


def _gathered(parts: list[KeyedSums]) -> list[KeyedSums]:
    """Merge only once the rest outweigh the first, so that merging costs linear time in all."""
    waiting = sum(len(part.keys) for part in parts[1:])
    return [_merged(parts)] if waiting >= len(parts[0].keys) else parts


def _combine(first: Parts, second: Parts) -> Parts:
    return _gathered(first[0] + second[0]), _gathered(first[1] + second[1]), first[2]


def _block_gradients(
    scores: Callable[[Block], RowScores], size: int, way: int, clusters: range, block: Block
) -> Parts:
    assert block.coded.clusters is not None
    cluster = block.coded.clusters[way].take(block.rows).astype(np.int64) - clusters.start
    inside = (cluster >= 0) & (cluster < len(clusters))
    rows = slice(None) if inside.all() else inside
    cluster, width = cluster[rows], size + 1  # column −1, for none, takes the spare index
    places, dense, columns, values = scores(block)
    cells = (cluster * width + 1 + columns[:, rows]).ravel()
    return (
        [_by_key(cluster, dense[:, rows], len(clusters))],
        [_by_key(cells, values[:, rows].reshape(1, -1), len(clusters) * width)],
        places,
    )


class ClusterScores(NamedTuple):
    """A line for each of some clusters, of which `present` have rows.

    `back` puts the columns of `dense` and the sparse `one_hots` in the order of θ.
    """

    dense: np.ndarray
    one_hots: scipy.sparse.csr_array
    back: np.ndarray
    present: int

    @classmethod
    def of_dense(cls, dense: np.ndarray, present: int) -> ClusterScores:
        return cls(
            dense, scipy.sparse.csr_array((len(dense), 0)), np.arange(dense.shape[1]), present
        )

    def scaled(self, factors: np.ndarray) -> ClusterScores:
        """With each cluster's line times its factor."""
        one_hots = scipy.sparse.csr_array(self.one_hots.multiply(factors[:, None]))
        return self._replace(dense=self.dense * factors[:, None], one_hots=one_hots)

    def outer(self) -> np.ndarray:
        dense, one_hots, back, _ = self
        crossed = one_hots.T @ dense
        if one_hots.nnz > _DENSE_SHARE * np.prod(one_hots.shape):
            full = one_hots.toarray()
            square = full.T @ full
        else:
            square = (one_hots.T @ one_hots).toarray()
        return np.block([[dense.T @ dense, crossed.T], [crossed, square]])[np.ix_(back, back)]

    def sparse(self) -> scipy.sparse.csr_array:
        parts = [scipy.sparse.csr_array(self.dense), self.one_hots]
        return scipy.sparse.hstack(parts, format="csr")[:, self.back]


def _as_gradients(parts: Parts, count: int, size: int) -> ClusterScores:
    by_cluster, by_cell = map(_merged, parts[:2])
    d = len(by_cluster.values)
    dense = np.zeros((count, d))
    dense[by_cluster.keys] = by_cluster.values.T
    cells = by_cell.values[0], np.divmod(by_cell.keys, size + 1)
    one_hots = scipy.sparse.csr_array(cells, (count, size + 1))
    order = np.concatenate([parts[2], np.delete(np.arange(size), parts[2])])
    return ClusterScores(dense, one_hots[:, order[d:] + 1], np.argsort(order), count)


def cluster_scores(
    objective: Scored, theta: np.ndarray, way: int, count: int
) -> Iterator[ClusterScores]:
    """Of the `count` clusters whose codes are in row `way` of the rows' `clusters`, in lots."""
    source, size = objective.source, objective.size
    width = size
    if not source.basis.expands:
        cells = (
            2 * source.layout.one_hots * -(-source.count // count) * (size // source.layout.size)
        )
        width = min(width, objective.traits.dense + cells)
    step = max(1, _MOST_VALUES // max(width, 1))
    for start in range(0, count, step):
        clusters = range(start, min(start + step, count))
        function = partial(_block_gradients, objective.scores(theta), size, way, clusters)
        yield _as_gradients(source.reduce(function, combine=_combine), len(clusters), size)


def block_weighted_outer(
    scores: Callable[[Block], RowScores], size: int, weights: np.ndarray, block: Block
) -> np.ndarray:
    """Σ w·ggᵀ over the rows' scores g, where w is the weight of the row's first cluster code."""
    assert block.coded.clusters is not None
    places, dense, columns, values = scores(block)
    count, has = len(block.rows), columns >= 0
    cells = values[has], (np.nonzero(has)[1], columns[has])
    order = np.concatenate([places, np.delete(np.arange(size), places)])
    one_hots = scipy.sparse.csr_array(cells, (count, size))[:, order[len(places) :]]
    by_row = ClusterScores(dense.T, one_hots, np.argsort(order), count)
    return by_row.scaled(np.sqrt(weights)[block.coded.clusters[0].take(block.rows)]).outer()
