"""The rows that are kept, as the solver holds them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._kernels.gather import deal_rows
from sgdglm._kernels.levels import predictor
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._models.absorbed.effects import SeparatingDirection, not_separated
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._sources.held import (
    Combine,
    Held,
    Start,
    Totals,
    add_totals,
    cut_between_keys,
    hold,
    stable_order,
    zeros,
)
from sgdglm._sources.source import Reads, Source

# A piece is long enough to hide Python's own time, and short enough to bound its scratch arrays.
_PIECE_ROWS, _PIECE_VALUES = 1 << 16, 1 << 20
# Dummies make a frame's working copy far larger than the frame. Past this it goes to disk.
_MEMORY_VALUES = 1 << 27
# On their way to disk, rows are sorted in runs of about this many values.
_RUN_VALUES = 1 << 25
# Rows join a batch in runs, which are quicker to read, if a batch still gets this many runs.
_LONGEST_RUN, _RUNS_A_BATCH = 32, 1000
# Arrays by level of more values than this are slow to visit out of order.
_CACHED_VALUES = 1 << 20


class Piece(NamedTuple):
    """Rows in the order of the main factor, so that its levels are met in sequence.

    Every array has a line for each row. `batch` is the row's batch in the stochastic pass.
    `weight` is the row's part in the information, and `slope` is its loss's derivative in η.
    `totals` alone is not by row: it holds the piece's share of a `Point`'s figures.
    """

    codes: np.ndarray
    x: np.ndarray
    y: np.ndarray
    prior: np.ndarray
    offset: Any
    frequency: Any
    clusters: Any
    batch: np.ndarray
    weight: Any = None
    slope: Any = None
    totals: Any = None

    def times(self, theta: np.ndarray) -> np.ndarray:
        """[x D]θ, where D is the dummies of the absorbed levels."""
        product, p = np.empty(len(self.x)), self.x.shape[1]
        predictor(self.codes, self.x, theta[:p], theta[p:], product)
        return product

    def eta(self, theta: np.ndarray) -> np.ndarray:
        eta = self.times(theta)
        return eta if self.offset is None else eta + self.offset


@dataclass(frozen=True, eq=False)
class Rows:
    """Held pieces, every sweep of which is counted among the fit's reads of the data.

    `whole_levels` says that no main level has rows in two pieces.
    """

    held: Held
    reads: Reads
    whole_levels: bool

    def map(self, function: Callable[[Piece], Piece]) -> "Rows":
        self.reads.total += 1
        return replace(self, held=self.held.map(function))

    def total(
        self,
        start: Start,
        add: Callable[..., None],
        combine: Combine = add_totals,
        share: float = 1,
    ) -> Totals:
        """As `Held.total`, for a function that looks at that share of the rows."""
        self.reads.total += share
        return self.held.total(start, add, combine)


@dataclass(frozen=True, eq=False)
class _Maker:
    """Makes the pieces of one part of a store. `kept` is a mask of the levels.

    The rows are sorted in runs of `run_values`.
    """

    layout: Layout
    basis: Basis
    numbering: Numbering
    kept: np.ndarray
    separations: tuple[SeparatingDirection, ...]
    batches: int
    seed: int
    run_values: int

    def __call__(self, coded: CodedRows, rows: np.ndarray) -> Iterator[Piece]:
        assert coded.absorbed is not None
        for factor, line in enumerate(coded.absorbed):
            if not (levels := self.kept[self.numbering.span(factor)]).all():
                rows = rows[levels.take(line.take(rows))]
        rows = not_separated(self.separations, coded, rows)
        size = _piece_rows(self.layout.size)
        for run in _cut(len(rows), self.run_values // (self.layout.size + 1)):
            whole = self._sorted(coded, rows[run])
            for own in cut_between_keys(_main_codes(whole), size):
                yield Piece._make(array if array is None else array[own] for array in whole)

    def _sorted(self, coded: CodedRows, rows: np.ndarray) -> Piece:
        """Columns are read in their own order and dealt out, which wastes few cache lines."""
        assert coded.absorbed is not None
        m, layout = len(rows), self.layout
        places = np.empty(m, dtype=np.intp)
        places[stable_order(coded.absorbed[self.numbering.main].take(rows))] = np.arange(m)
        x, y, prior = np.empty((m, layout.size)), np.empty(m), np.ones(m)
        codes = np.empty((m, len(coded.absorbed)), dtype=np.int32)
        offset = None if coded.offset is None and layout.pinned is None else np.empty(m)
        frequency = None if coded.frequencies is None else np.empty(m)
        clusters = None if coded.clusters is None else np.empty((m, len(coded.clusters)), np.int32)
        order = np.argsort(layout.column_indices) if layout.one_hots else slice(None)

        def fill(share: slice) -> None:
            assert coded.absorbed is not None
            left = places[share]
            for block in blocks(coded, layout, self.basis, rows[share], expanded=True):
                to, left = np.split(left, [len(block.rows)])
                deal_rows(np.ascontiguousarray(block.matrix()[order]), to, x)
                y[to] = block.y
                _deal_lines(self.numbering.codes(coded.absorbed, block.rows), to, codes)
                if coded.weights is not None:
                    prior[to] = block.weights
                if offset is not None:
                    offset[to] = block.offset
                if frequency is not None:
                    frequency[to] = block.frequencies
                if clusters is not None and coded.clusters is not None:
                    _deal_lines(coded.clusters.take(block.rows, axis=1).T.copy(), to, clusters)

        in_parallel(fill, shares(m, _PIECE_ROWS // 2))
        rng = np.random.default_rng([self.seed, m, *codes[0].tolist()])
        run = int(np.clip(m // (_RUNS_A_BATCH * self.batches), 1, _LONGEST_RUN))
        batch = rng.integers(self.batches, size=-(-m // run), dtype=np.uint16).repeat(run)[:m]
        return Piece(codes, x, y, prior, offset, frequency, clusters, batch)


def _cut(count: int, longest: int) -> list[slice]:
    """range(count) in even parts."""
    parts = -(-count // longest)
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]


def _piece_rows(p: int) -> int:
    return min(_PIECE_ROWS, max(_PIECE_VALUES // (p + 1), p + 1))


def _main_codes(piece: Piece) -> np.ndarray:
    return piece.codes[:, -1]


def _count_runs(piece: Piece, runs: np.ndarray) -> None:
    runs += 1 + np.count_nonzero(np.diff(_main_codes(piece)))


def _with_prior_weights(piece: Piece) -> Piece:
    return piece._replace(weight=piece.prior)


def _deal_lines(lines: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """out[places] = lines. NumPy is several times as quick when it sees a line as one item."""
    item = np.dtype((np.void, out.strides[0]))
    out.view(item).ravel()[places] = lines.view(item).ravel()


def hold_rows(
    source: Source,
    numbering: Numbering,
    kept: np.ndarray,
    separations: tuple[SeparatingDirection, ...],
    batches: int,
    seed: int,
) -> Rows:
    """The unseparated rows at kept levels, with the source's columns in the formula's order."""
    on_disk = source.count * source.layout.size > _MEMORY_VALUES
    run_values = _RUN_VALUES if on_disk else _MEMORY_VALUES + source.count
    maker = _Maker(
        source.layout, source.basis, numbering, kept, separations, batches, seed, run_values
    )
    source.reads.total += 1
    held = hold(source.store, maker, on_disk)
    if numbering.size * (source.layout.size + 1) > _CACHED_VALUES:
        held = held.sorted_by(_main_codes, _piece_rows(source.layout.size))
    (runs,) = held.total(zeros(()), _count_runs)
    whole_levels = runs == np.count_nonzero(kept[numbering.others :])
    return Rows(held.map(_with_prior_weights), source.reads, bool(whole_levels))
