"""A file's rows on disk: shuffled part by part, then coded, then served as batches."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk
from sgdglm._errors import SgdglmError
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._sources.files.spill import Placement, SpillFile
from sgdglm._sources.memory import MemoryStore
from sgdglm._sources.parts import shuffle, span
from sgdglm._sources.source import Batch, RowsFunction, folded
from sgdglm._sources.table import Coder

# Rows are shuffled together in buckets of this size. Each visits every part, so fewer are quicker.
BUCKET_BYTES = 128 << 20
# With fewer parts than this for each thread, the threads share each part's rows instead.
_PARTS_A_THREAD = 4


class SpilledChunk(NamedTuple):
    """A chunk's used rows in the spill file, shuffled. Its factors' codes are still its own."""

    size: int
    phase: float
    placement: Placement
    widths: dict[str, int]  # of the numeric variables


class _CodedPart(NamedTuple):
    """A chunk's coded rows in the spill file: the arrays as read, and those that coding made."""

    size: int
    placements: tuple[Placement, Placement]
    picks: list[int | None]  # where each of `CodedRows.arrays()` is among the placements' arrays


def spill_chunk(spill: SpillFile, chunk: Chunk, seed: int, number: int) -> SpilledChunk:
    chunk, phase = shuffle(chunk, seed, number)
    # The labels of clusters can be as many as the rows, so they too wait on disk.
    labels = np.frombuffer(pickle.dumps(chunk.levels), np.uint8)
    numbers = [column for columns in chunk.numbers.values() for column in columns]
    placement = spill.add([labels, *numbers, *(chunk.codes[name] for name in chunk.levels)])
    widths = {name: len(columns) for name, columns in chunk.numbers.items()}
    return SpilledChunk(chunk.size, phase, placement, widths)


def _coded(spill: SpillFile, spilled: SpilledChunk, coder: Coder, first: int) -> _CodedPart:
    """Add the arrays that coding makes, so that it is done once and not in every batch."""
    stored = spill.view(spilled.placement)
    levels, rest = pickle.loads(stored[0].data), iter(stored[1:])
    numbers = {name: tuple(islice(rest, width)) for name, width in spilled.widths.items()}
    chunk = Chunk(spilled.size, numbers, dict(zip(levels, rest, strict=True)), levels, None)
    arrays = coder(replace(chunk, first=first)).arrays()
    old = set(map(id, stored))
    new = {id(array): array for array in arrays if array is not None and id(array) not in old}
    position = {key: k for k, key in enumerate([*map(id, stored), *new])}
    placements = spilled.placement, spill.add(new.values())
    return _CodedPart(spilled.size, placements, [position.get(id(array)) for array in arrays])


def _unmapping(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function, and drop the traceback of an error that the user may well meet.

    A notebook keeps the last traceback. Its frames hold mapped arrays, which would keep the whole
    temporary file on the disk.
    """
    try:
        return function(*arguments)
    except (SgdglmError, KeyboardInterrupt, MemoryError) as error:
        error.__traceback__ = None
        raise


class FileStore:
    """Coded rows in a spill file, in shuffled parts.

    A batch is the same fraction of every part. So it is a stratified sample, read in sequence.
    """

    def __init__(self, spill: SpillFile, spilled: Sequence[SpilledChunk], coder: Coder) -> None:
        self._spill = spill
        firsts = accumulate((each.size for each in spilled), initial=0)
        self._parts = [_unmapping(_coded, spill, each, coder, next(firsts)) for each in spilled]
        self._sizes = np.array([each.size for each in spilled])
        self._phases = np.array([each.phase for each in spilled])

    def _view(self, part: _CodedPart) -> list[Any]:
        arrays = [array for each in part.placements for array in self._spill.view(each)]
        return [None if k is None else arrays[k] for k in part.picks]

    def _runs(self, batch: Batch | None) -> list[tuple[int, int, int]]:
        """The number of each part that has rows in the batch, and where they start and stop."""
        starts, stops = span(self._sizes, self._phases, batch)
        return [(k, starts[k], stops[k]) for k in np.flatnonzero(stops > starts).tolist()]

    def fold(
        self, task: RowsFunction, combine: Callable[[Any, Any], Any], batch: Batch | None
    ) -> Any:
        runs, abandoned = self._runs(batch), threading.Event()

        def visit(k: int, start: int, stop: int) -> Any:
            part = self._parts[k]
            return task(CodedRows.from_arrays(part.size, self._view(part)), np.arange(start, stop))

        def share(own: slice) -> Any:
            results = (_unmapping(visit, *run) for run in runs[own] if not abandoned.is_set())
            try:
                return folded(results, combine)
            except BaseException:
                abandoned.set()  # so that Ctrl-C doesn't wait for the other threads' whole share
                raise

        return folded(in_parallel(share, shares(len(runs), _PARTS_A_THREAD)), combine)

    def shuffled(
        self, rng: np.random.Generator, replace: bool, size: int
    ) -> Iterator[tuple[CodedRows, np.ndarray]]:
        """With `replace`, rows are drawn from one bucket at a time."""
        width = sum(pick is not None for pick in self._parts[0].picks)
        count = -(-8 * width * int(self._sizes.sum()) // BUCKET_BYTES)
        turns = rng.integers(self._sizes)  # so that each pass has other buckets
        for start, stop in pairwise(np.linspace(0, 1, count + 1)):
            if runs := self._runs(Batch(0, start, stop)):
                bucket = _unmapping(self._bucket, runs, turns)
                yield from MemoryStore(bucket).shuffled(rng, replace, size)

    def _bucket(self, runs: list[tuple[int, int, int]], turns: np.ndarray) -> CodedRows:
        """A copy of those rows, each part having been rotated by its turn."""
        ends = np.cumsum([0, *(stop - start for _, start, stop in runs)]).tolist()
        bucket = [_room_for(array, ends[-1]) for array in self._view(self._parts[0])]
        for (k, start, stop), (first, last) in zip(runs, pairwise(ends), strict=True):
            rows = (np.arange(start, stop) + turns[k]) % self._sizes[k]
            for target, array in zip(bucket, self._view(self._parts[k]), strict=True):
                if array is not None:
                    target[..., first:last] = array.take(rows, axis=-1)
        return CodedRows.from_arrays(ends[-1], bucket)

    def close(self) -> None:
        self._spill.close()


def _room_for(array: np.ndarray | None, rows: int) -> Any:
    """Codes stay int32. Numbers become floats, since one part's may be whole and another's not."""
    if array is None:
        return None
    return np.empty((*array.shape[:-1], rows), np.int32 if array.dtype == np.int32 else float)
