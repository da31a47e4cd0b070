"""Working copies of rows, held beside the rows themselves: in memory, on disk or on Dask's workers.

A solver that reads a few numbers a row hundreds of times can't afford to work them out each time.
It makes *pieces* once: named tuples of arrays, each for a short run of rows. A piece is never
changed, and its space is freed when nothing refers to it any more.
"""

import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from sgdglm._design.matrix.coded import CodedRows
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._sources.files.spill import Placement, SpillFile
from sgdglm._sources.memory import MemoryStore
from sgdglm._sources.source import Store

# The threads' running totals may take this many bytes together, though two threads are always used.
_TOTALS_BYTES = 1 << 29
# Sorting on disk samples one key in this many, and holds about that many pieces at a time.
_SAMPLED, _BUCKET_PIECES = 256, 4

Totals = tuple[np.ndarray, ...]
Start = Callable[[], Totals]
Combine = Callable[[Totals, Totals], Totals]
Key = Callable[[Any], np.ndarray]
Make = Callable[[CodedRows, np.ndarray], Iterable[Any]]


def add_totals(first: Totals, second: Totals) -> Totals:
    for total, more in zip(first, second, strict=True):
        total += more
    return first


def zeros(*shapes: int | tuple[int, ...]) -> Start:
    """The start of totals that have those shapes."""
    return partial(_zeros, shapes)


def _zeros(shapes: Sequence[int | tuple[int, ...]]) -> Totals:
    return tuple(np.zeros(shape) for shape in shapes)


class Held(Protocol):
    """Pieces, wherever they are."""

    def map(self, function: Callable[[Any], Any]) -> "Held":
        """New pieces. An array that the function passes on unchanged is not stored again."""

    def total(
        self, start: Start, add: Callable[..., None], combine: Combine = add_totals
    ) -> Totals:
        """Call add(piece, *totals) on every piece, which adds to the totals in each.

        Totals can be as long as the levels are many, so there is one set for each thread or
        partition, and not one for each piece. `combine` may change its first argument.
        """

    def sorted_by(self, key: Key, size: int) -> "Held":
        """An external sort: from pieces that are each sorted by `key`, pieces sorted as a whole.

        A sweep then goes through an array by key once, and not once for each part of the file.
        The new pieces have about `size` rows. Pieces that are not on disk stay as they are.
        """


def _quietly(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    with np.errstate(all="ignore"):  # outside the link's domain, the loss says so
        return [function(item) for item in items]


def on_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    runs = in_parallel(partial(_quietly, function), [items[own] for own in shares(len(items))])
    return [result for run in runs for result in run]


def _total_on_threads(
    items: Sequence[Any], start: Start, add: Callable[..., None], combine: Combine
) -> Totals:
    first = start()
    threads = max(2, _TOTALS_BYTES // (1 + sum(total.nbytes for total in first)))

    def run(own: slice) -> Totals:
        totals = start() if own.start else first
        _quietly(lambda item: add(item, *totals), items[own])
        return totals

    return reduce(combine, in_parallel(run, shares(len(items), max(1, len(items) // threads))))


@dataclass(frozen=True, eq=False)
class InMemory:
    pieces: list[Any]

    def map(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(on_threads(function, self.pieces))

    def total(
        self, start: Start, add: Callable[..., None], combine: Combine = add_totals
    ) -> Totals:
        return _total_on_threads(self.pieces, start, add, combine)

    def sorted_by(self, key: Key, size: int) -> "InMemory":
        return self

    def __sizeof__(self) -> int:
        """Dask goes by this to send tasks to the pieces, and to spill them to disk."""
        return sum(array.nbytes for piece in self.pieces for array in piece if array is not None)


class _StoredArray(NamedTuple):
    """Where an array is on disk."""

    writer: "_Writer"
    record: Placement
    number: int


class _Writer:
    """A temporary file that threads share. It lasts as long as any `_StoredArray` in it."""

    def __init__(self) -> None:
        self.spill, self._lock = SpillFile(), threading.Lock()
        weakref.finalize(self, self.spill.close)

    def stored(self, piece: Any, known: dict[int, _StoredArray]) -> Any:
        """Write a piece, and give it with a `_StoredArray` for each array.

        `known` has the arrays that are on disk already, by their id.
        """
        new = {id(array): array for array in piece if array is not None and id(array) not in known}
        with self._lock:
            record = self.spill.add(new.values())
        written = known | {key: _StoredArray(self, record, k) for k, key in enumerate(new)}
        return type(piece)(*(written.get(id(array)) for array in piece))


def _viewed(stored: Any) -> Any:
    records = {id(each.record): each for each in stored if each is not None}
    views = {key: each.writer.spill.view(each.record) for key, each in records.items()}
    return type(stored)(*(each and views[id(each.record)][each.number] for each in stored))


@dataclass(frozen=True, eq=False)
class _OnDisk:
    stored: list[Any]

    def map(self, function: Callable[[Any], Any]) -> "_OnDisk":
        writer = _Writer()

        def mapped(stored: Any) -> Any:
            piece = _viewed(stored)
            return writer.stored(function(piece), dict(zip(map(id, piece), stored, strict=True)))

        return _OnDisk(on_threads(mapped, self.stored))

    def total(
        self, start: Start, add: Callable[..., None], combine: Combine = add_totals
    ) -> Totals:
        return _total_on_threads(
            self.stored, start, lambda stored, *totals: add(_viewed(stored), *totals), combine
        )

    def sorted_by(self, key: Key, size: int) -> "_OnDisk":
        """A sample sort. Sampled keys bound the buckets, and each takes a slice of every piece."""
        sample = np.concatenate([key(_viewed(each))[::_SAMPLED].copy() for each in self.stored])
        step = max(_BUCKET_PIECES * size // _SAMPLED, 1)
        bounds = np.r_[np.sort(sample)[::step], np.iinfo(np.int32).max]
        cuts = np.array([np.searchsorted(key(_viewed(each)), bounds) for each in self.stored])
        writer = _Writer()

        def bucket(number: int) -> list[Any]:
            ends = cuts[:, number : number + 2]
            used = np.flatnonzero(ends[:, 1] > ends[:, 0])
            # One key may have any number of rows, so a bucket is taken in bounded lots.
            lots = np.cumsum(ends[used, 1] - ends[used, 0]) // (2 * _BUCKET_PIECES * size)
            return [
                writer.stored(piece, {})
                for lot in np.unique(lots)
                for piece in _merged(
                    [(self.stored[k], *ends[k]) for k in used[lots == lot]], key, size
                )
            ]

        return _OnDisk([each for run in on_threads(bucket, range(len(bounds) - 1)) for each in run])


def _merged(slices: list[tuple[Any, int, int]], key: Key, size: int) -> Iterator[Any]:
    """The rows of those slices of stored pieces, as sorted pieces."""
    first, count = _viewed(slices[0][0]), sum(stop - start for _, start, stop in slices)
    whole = type(first)(
        *(a if a is None else np.empty((count, *a.shape[1:]), a.dtype) for a in first)
    )
    filled = 0
    for stored, start, stop in slices:
        for target, array in zip(whole, _viewed(stored), strict=True):
            if array is not None:
                target[filled : filled + stop - start] = array[start:stop]
        filled += stop - start
    order = stable_order(key(whole))
    for own in cut_between_keys(key(whole).take(order), size):
        yield type(first)(*(a if a is None else a.take(order[own], axis=0) for a in whole))


def cut_between_keys(keys: np.ndarray, size: int) -> list[slice]:
    """Sorted keys in parts of about that size. A key is split only if it would fill half a part."""
    parts = -(-len(keys) // size)
    even = np.arange(parts) * len(keys) // parts
    starts = np.searchsorted(keys, keys[even])
    cuts = np.where(even - starts < len(keys) // parts // 2, starts, even)
    return [slice(*ends) for ends in pairwise([*cuts.tolist(), len(keys)])]


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort of int32 codes. Sorting each with its position is several times as quick."""
    keys = codes.astype(np.int64) << 32
    keys |= np.arange(len(codes))
    keys.sort()
    keys &= (1 << 32) - 1
    return keys


def hold(store: Store, make: Make, on_disk: bool = False) -> Held:
    """The pieces that make(coded, rows) yields for each part of the store.

    A file's pieces go to disk. With `on_disk`, so do those of a frame in memory.
    """
    if hasattr(store, "parts"):  # only a Dask store has them, and Dask is an optional import
        from sgdglm._sources.held_on_workers import hold_on_workers

        return hold_on_workers(store.parts, make)
    if isinstance(store, MemoryStore) and not on_disk:
        return InMemory(list(store.fold(make, operator.add, None)))
    writer = _Writer()

    def stored(coded: CodedRows, rows: np.ndarray) -> list[Any]:
        return [writer.stored(piece, {}) for piece in make(coded, rows)]

    return _OnDisk(store.fold(stored, operator.add, None))
