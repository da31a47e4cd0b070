"""Matched sets gathered in memory, and their exact conditional likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._design.matrix.block import Block, block_rows
from sgdglm._errors import SgdglmError, counted
from sgdglm._fitting.variances.cluster_sums import ClusterScores
from sgdglm._fitting.variances.scores import Scores
from sgdglm._kernels.matched_sets import conditional
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._models.survival.objective import ConditionalLoss
from sgdglm._objectives.objective import NO_GRADIENT, Detail, Sums
from sgdglm._sources.held import stable_order
from sgdglm._sources.source import Batch, Source, add_fields, folded

# The rows that are gathered may have this many values, 2 GB. A row has six beside its columns.
MOST_VALUES, _ROW_EXTRAS = 250_000_000, 6
# A set's rows times its events, or its other rows if fewer, is the size of the recursion's table.
MOST_TABLE = 25_000_000


class Sets(NamedTuple):
    """The sets that have both outcomes, in random order, with their rows together.

    `x` is centred in each set. A set with more events than other rows has its outcomes swapped and
    its η negated, which leaves its likelihood as it was. `clusters` has a line for each way.
    """

    starts: np.ndarray
    x: np.ndarray
    y: np.ndarray
    offset: np.ndarray
    clusters: np.ndarray
    events: int
    dropped_sets: int
    dropped_rows: int


def _block_arrays(block: Block) -> tuple[list[np.ndarray], ...]:
    coded, rows = block.coded, block.rows
    assert coded.absorbed is not None
    offset = np.zeros(len(rows)) if block.offset is None else block.offset
    clusters = (
        np.empty((len(rows), 0), np.int32) if coded.clusters is None else coded.clusters[:, rows].T
    )
    arrays = coded.absorbed[0].take(rows), block.y, offset, clusters, block.matrix().T.copy()
    if coded.frequencies is not None:
        return tuple([each.repeat(block.frequencies.astype(int), axis=0)] for each in arrays)
    return tuple([each] for each in arrays)


def gathered_sets(source: Source, rows: int, response: str, name: str, seed: int) -> Sets:
    """`rows` counts each as often as its frequency. `name` is that of the sets' factor."""
    if rows * (source.layout.size + _ROW_EXTRAS) > MOST_VALUES:
        raise SgdglmError(
            f"Conditional logit holds its rows in memory, and {rows:,} rows by "
            f"({source.layout.size:,} coefficients + {_ROW_EXTRAS}) are past the limit of "
            f"{MOST_VALUES:,} values."
        )
    *parts, pieces = source.reduce(_block_arrays, combine=add_fields, expanded=True)
    codes, y, offset, clusters = map(np.concatenate, parts)
    if len(other := y[(y != 0) & (y != 1)]):
        raise SgdglmError(
            f"The response {response!r} must be 0 or 1 for conditional logit, but is not in "
            f"{counted(len(other), 'row')}, such as {other[0]:g}."
        )
    codes = np.random.default_rng(seed).permutation(codes.max() + 1).astype(np.int32)[codes]
    sizes, events = np.bincount(codes), np.bincount(codes, y)
    kept = (events > 0) & (events < sizes)
    if not kept.any():
        raise SgdglmError(f"No set of {name!r} has both values of {response!r}, to compare.")
    if (table := sizes * np.minimum(events, sizes - events)).max() > MOST_TABLE:
        raise SgdglmError(
            f"A set of {name!r} has {sizes[table.argmax()]:,} rows, whose product with the rarer "
            f"outcome's count is past the limit of {MOST_TABLE:,}. With sets so large, "
            'family="binomial" gives nearly the same estimates.'
        )
    order = stable_order(codes)
    order = order[kept.repeat(sizes)]
    dropped, sizes, events = int((~kept).sum()), sizes[kept], events[kept]
    starts, place = np.r_[0, np.cumsum(sizes)], np.full(len(y), len(order))
    place[order] = np.arange(len(order))
    x, done = np.empty((len(order) + 1, source.layout.size)), len(y)  # dropped rows go to the last
    while pieces:  # each is freed as it is used
        piece = pieces.pop()
        x[place[done - len(piece) : done]], done = piece, done - len(piece)
    x, sign = x[:-1], np.where(2 * events > sizes, -1.0, 1.0).repeat(sizes)
    for first, last in _runs(starts, 0, len(sizes), source.layout.size):
        own = x[starts[first] : starts[last]]
        means = np.add.reduceat(own, starts[first:last] - starts[first]) / sizes[first:last, None]
        own -= means.repeat(sizes[first:last], axis=0)
        own *= sign[starts[first] : starts[last], None]
    y, offset = np.where(sign < 0, 1 - y[order], y[order]), sign * offset[order]
    return Sets(starts, x, y, offset, clusters[order].T, int(events.sum()), dropped, rows - len(y))


def _runs(starts: np.ndarray, first: int, last: int, width: int) -> list[tuple[int, int]]:
    """Those sets in runs that are short enough for the processor's cache."""
    cuts = np.searchsorted(starts, np.arange(starts[first], starts[last], block_rows(2 * width)))
    return list(pairwise(np.unique(np.r_[cuts, last]).tolist()))


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood(ConditionalLoss):
    """A batch is a run of whole sets."""

    sets: Sets

    def _run(
        self, theta: np.ndarray, first: int, last: int, curved: bool
    ) -> tuple[Sums, np.ndarray]:
        """The sums over a run of sets, and its rows' slopes in η."""
        starts, x, y, offset, *_ = self.sets
        rows = slice(starts[first], starts[last])
        x, y, starts = x[rows], y[rows], starts[first : last + 1] - starts[first]
        chance, c = np.empty(len(y)), np.zeros((len(y), self.size * curved))
        loss = conditional(starts, x @ theta + offset[rows], y, x, chance, c)
        half = x.T @ c
        information = CurvatureMatrix.dense(half + half.T) if curved else NOT_FORMED
        return Sums(loss, 0.0, y.sum(), (chance - y) @ x, information), chance - y

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        count, curved = len(self.sets.starts) - 1, detail > Detail.GRADIENT
        start, stop = (0.0, 1.0) if batch is None else (batch.start, batch.stop)
        runs = _runs(self.sets.starts, round(start * count), round(stop * count), self.size)
        self.source.reads.total += stop - start

        def share(own: slice) -> Sums | None:
            with np.errstate(all="ignore"):
                return folded((self._run(theta, *run, curved)[0] for run in runs[own]), add_fields)

        found = folded(in_parallel(share, shares(len(runs))), add_fields)
        found = found or self._run(theta, 0, 0, curved)[0]
        return found._replace(gradient=NO_GRADIENT) if detail == Detail.LOSS else found

    def by_set(self, theta: np.ndarray) -> np.ndarray:
        """Each set's gradient, a line each."""
        starts = self.sets.starts
        slopes = self._run(theta, 0, len(starts) - 1, False)[1]
        columns = [np.add.reduceat(slopes * column, starts[:-1]) for column in self.sets.x.T]
        return np.array(columns).T


@dataclass(frozen=True, eq=False)
class SetScores(Scores):
    """The sets are the independent units, so a set's score stands for its rows'."""

    loss: ConditionalLikelihood

    def outer(self, power: int = 0) -> CurvatureMatrix:
        scores = self.loss.by_set(self.estimate.theta)
        return CurvatureMatrix.dense(scores.T @ scores)

    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        starts, clusters = self.loss.sets.starts, self.loss.sets.clusters[way]
        own = clusters[starts[:-1]]
        if (own.repeat(np.diff(starts)) != clusters).any():
            raise SgdglmError(
                "Conditional logit has a score only for a whole set, so each set must lie within "
                "one cluster, or one time."
            )
        totals = [np.bincount(own, line, codes) for line in self.loss.by_set(self.estimate.theta).T]
        yield ClusterScores.of_dense(np.array(totals).T, len(np.unique(own)))
