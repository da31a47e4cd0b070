"""The response of Cox's model: its checks, and its distinct event times in each stratum."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._design.expressions.survival import arguments_of
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._kernels import risk_sets
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._sources.memory import MemoryStore
from sgdglm._sources.source import Source, add_fields

# Times that differ by this share of the median event time are tied, as 0.1 + 0.2 and 0.3 must be.
_SAME_TIME = 1e-10
_THREAD_ROWS = 50_000
_SHOWN = 4  # values of a bad event column, in a message


class Located(NamedTuple):
    """Rows by their cells; see _kernels/risk_sets.py. Rows at risk from the first have no entry."""

    entry: np.ndarray | None
    last: np.ndarray
    is_event: np.ndarray


@dataclass(frozen=True, eq=False)
class Cells:
    """The distinct event times in each stratum. A stratum's first cell has a time of −1."""

    times: np.ndarray
    starts: np.ndarray
    event: int  # the value that marks one: 1, or 2
    has_entry: bool
    slack: float  # a time this much before a cell's is the same
    follow_up: float  # the latest time of any row

    def at(self, strata: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The latest cell of each stratum that is not after each time."""
        found, times = np.empty(len(times), np.int32), times + self.slack

        def fill(own: slice) -> None:
            risk_sets.locate(self.times, self.starts, strata[own], times[own], found[own])

        in_parallel(fill, shares(len(times), _THREAD_ROWS))
        return found

    def locate(self, coded: CodedRows, rows: np.ndarray) -> Located:
        assert coded.y is not None and coded.start is not None and coded.stop is not None
        is_event, start, stop = (
            taken(coded.y, rows) == self.event,
            coded.start,
            taken(coded.stop, rows),
        )
        if stop.dtype == np.int32:  # see `remembered`
            return Located(taken(start, rows) if self.has_entry else None, stop, is_event)
        strata = strata_of(coded, rows, len(self.starts) > 2)
        last = self.at(strata, stop)
        if not self.has_entry:
            return Located(None, last, is_event)
        return Located(
            np.minimum(self.at(strata, taken(start, rows)), last - is_event), last, is_event
        )

    def remembered(self, source: Source) -> Source:
        """A frame's rows with their cells in place of their times, so as to search only once."""
        if not isinstance(store := source.store, MemoryStore):
            return source
        rows, cells = store.coded.used(), np.zeros((2, store.coded.size), np.int32)
        entry, last, _ = self.locate(store.coded, rows)
        cells[0, rows], cells[1, rows] = 0 if entry is None else entry, last
        return replace(
            source, store=MemoryStore(replace(store.coded, start=cells[0], stop=cells[1]))
        )


def taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """At rows that are in increasing order. Neighbours need no copy."""
    is_run = len(rows) > 0 and rows[-1] - rows[0] == len(rows) - 1
    return values[rows[0] : rows[-1] + 1] if is_run else values.take(rows)


def strata_of(coded: CodedRows, rows: np.ndarray, stratified: bool = True) -> np.ndarray:
    if coded.absorbed is None or not stratified:
        return np.zeros(len(rows), np.int32)
    return np.asarray(coded.absorbed[0].take(rows))


def bare(source: Source) -> Source:
    return source.laid_out(replace(source.layout.select([]), pinned=None))


class _Checks(NamedTuple):
    values: list[float]  # some of the event column's
    faults: np.ndarray  # how many rows have a negative start, a negative stop, or no time between
    latest: list[float]


def _block_checks(has_entry: bool, block: Block) -> _Checks:
    assert block.coded.start is not None and block.coded.stop is not None
    assert block.coded.y is not None
    start, stop, y = (
        taken(each, block.rows) for each in (block.coded.start, block.coded.stop, block.coded.y)
    )
    faults = has_entry & (start < 0), stop < 0, has_entry & (stop <= start)
    values = np.unique(y)[:_SHOWN].tolist()
    return _Checks(values, np.count_nonzero(faults, axis=1), [stop.max()])


def _event_times(event: int, stratified: bool, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
    """With strata, each is the complex number stratum + i·time, since those sort by both."""
    assert coded.y is not None and coded.stop is not None
    rows = rows[taken(coded.y, rows) == event]
    times = coded.stop.take(rows)
    return np.unique(strata_of(coded, rows) + 1j * times if stratified else times)


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = np.sort(np.concatenate([first, second]), kind="stable")  # which merges sorted runs
    return np.delete(both, np.flatnonzero(both[1:] == both[:-1]))


def cells_of(source: Source, response: Node, strata: int, event: int | None = None) -> Cells:
    """Check the response, and find its cells. `event` is a fit's code for one, for new rows."""
    start, stop, status = arguments_of(response)
    found = bare(source).reduce(partial(_block_checks, start is not None), combine=add_fields)
    faults = (
        f"The time {start!r} is negative",
        f"The time {stop!r} is negative",
        f"The stop {stop!r} is not after the start {start!r}",
    )
    for fault, count in zip(faults, found.faults.tolist(), strict=True):
        if count:
            raise SgdglmError(f"{fault} in {counted(count, 'row')}.")
    values = sorted(set(found.values))
    event = event or (2 if values[-1] == 2 else 1)
    if not set(values) <= {event - 1, event}:
        raise SgdglmError(
            f"The event {status!r} must be 0 and 1, 1 and 2, or False and True, in all the data "
            f"alike, but has the values {listed([f'{v:g}' for v in values], _SHOWN)}. For one "
            f"cause among several, write it as {status} == {values[-1]:g}."
        )
    if event not in values:
        raise SgdglmError(f"There are no events: {status!r} says that every row is censored.")
    keys = source.store.fold(partial(_event_times, event, strata > 1), _merged, None)
    owners, times = (keys.real.astype(int), keys.imag) if strata > 1 else (0 * keys, keys)
    slack = _SAME_TIME * float(np.median(times))
    is_new = np.r_[True, (np.diff(times) > slack) | (np.diff(owners) > 0)]
    firsts = np.searchsorted(owners[is_new], np.arange(strata + 1))
    times = np.insert(times[is_new], firsts[:-1], -1.0)
    starts = firsts + np.arange(strata + 1)
    return Cells(times, starts, event, start is not None, slack, float(max(found.latest)))
