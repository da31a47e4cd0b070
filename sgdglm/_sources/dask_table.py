"""A Dask frame as a table. Its rows stay on the workers, and only sums travel.

Every task is a pure function of a partition and the seed, so Dask can redo a lost worker's share.
"""

import operator
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import Formula
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Scan
from sgdglm._design.reading.ids import IdParts
from sgdglm._errors import SgdglmError, unknown
from sgdglm._kernels.threads import serial_blas
from sgdglm._sources.memory import text_labelled
from sgdglm._sources.parts import read_part, shuffle, span
from sgdglm._sources.source import Batch, RowsFunction, Store, folded
from sgdglm._sources.table import Coder

# How many sums one process adds up. Fewer would mean more tasks, and more would crowd it.
_FAN_IN = 8
# An idle worker steals tasks, and their rows with them, unless they have this name. Tying each
# task to its worker would do too, but would mean asking the scheduler where the rows are.
_NEVER_STOLEN = "split-shuffle"


@dataclass(frozen=True, eq=False)
class _Part:
    """A partition's used rows, shuffled: a Chunk and its Scan at first, and then coded."""

    rows: Any
    phase: float
    nbytes: int
    scan: Scan | None = None

    def __sizeof__(self) -> int:
        """Dask goes by this to send tasks to the rows, and to spill rows to disk."""
        return self.nbytes


def _read(formula: Formula, seed: int, number: int, data: pd.DataFrame) -> _Part | None:
    if len(data) == 0:  # its columns may have any type
        return None
    with serial_blas():
        chunk, scan = read_part(formula, text_labelled(data))
    chunk, phase = shuffle(chunk, seed, number)
    arrays = [*chunk.codes.values(), *(c for columns in chunk.numbers.values() for c in columns)]
    return _Part(chunk, phase, sum(array.nbytes for array in arrays), scan)


def _scan(part: _Part | None) -> Scan | None:
    """A partition's scan, without the labels of IDs, which may be as many as the rows."""
    return None if part is None or part.scan is None else replace(part.scan, ids={})


def _ids(part: _Part) -> dict[str, IdParts]:
    assert part.scan is not None
    return part.scan.ids


def _add_ids(first: dict[str, IdParts], second: dict[str, IdParts]) -> dict[str, IdParts]:
    return {key: first[key] + second[key] for key in first}


def _code(coder: Coder, firsts: list[int], number: int, part: _Part) -> _Part:
    return _Part(coder(replace(part.rows, first=firsts[number])), part.phase, part.nbytes)


def _apply(function: Callable[[Scope, int], Any], formula: Formula, number: int, data: Any) -> Any:
    return function(Scope(formula, text_labelled(data)), number) if len(data) else None


def _visit(task: RowsFunction, batch: Batch | None, part: _Part) -> Any:
    start, stop = span(part.rows.size, part.phase, batch)
    with serial_blas():
        return task(part.rows, np.arange(start, stop)) if stop > start else None


def _combine(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    return folded(results, combine)


def _task(function: Callable[..., Any], *fixed: Any) -> Any:
    """The function with its fixed arguments, hidden from Dask, which would take them apart."""
    return dask.delayed(partial(function, *fixed), pure=False)


def beside_each(
    parts: Sequence[Any],
    function: Callable[..., Any],
    *fixed: Any,
    numbered: bool = False,
    large: bool = False,
) -> list[Any]:
    """function(*fixed, part) or function(*fixed, number, part), on the worker that holds it.

    If `fixed` is `large`, it is sent once to each worker, and not with every task. That takes
    three more round trips, which a few parts don't repay.
    """
    large = large and len(parts) > _FAN_IN
    task, tasks = _task(function, *fixed), []
    holders = _holders(parts) if large else {}
    if large:
        task = partial(dask.delayed(operator.call, pure=False), task)
    for number, part in enumerate(parts):
        # A large task has two inputs, and Dask might otherwise bring the rows to the other one.
        own = holders.get(part.key)
        with dask.annotate(workers=own, allow_other_workers=True) if own else nullcontext():
            name = f"{_NEVER_STOLEN}-{uuid.uuid4().hex}"
            tasks.append(task(*[number] * numbered, part, dask_key_name=name))
    return tasks


def _holders(parts: Sequence[Any]) -> dict[Any, list[str]]:
    """The workers that hold each persisted part, by its key. It is empty without a cluster."""
    distributed = sys.modules.get("distributed")
    if distributed is None or not (futures := distributed.futures_of(list(parts))):
        return {}
    distributed.wait(futures)
    return futures[0].client.who_has(futures)


def total(results: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Add up in a tree whose shape doesn't depend on who finishes first.

    Its root is the caller, which saves a round trip. The rest of it is on the workers.
    """
    add = _task(_combine, combine)
    while len(results) > _FAN_IN:
        results = [add(*results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
    return folded(dask.compute(*results), combine)


class DaskStore:
    """Coded rows on Dask's workers. `parts` has a delayed `_Part` for each partition."""

    def __init__(self, parts: list[Any], sizes: list[int], coder: Coder) -> None:
        firsts = np.cumsum([0, *sizes]).tolist()
        self.parts = dask.persist(
            *beside_each(parts, _code, coder, firsts, numbered=True, large=True)
        )
        parts.clear()  # the workers may forget the uncoded rows

    def fold(
        self, task: RowsFunction, combine: Callable[[Any, Any], Any], batch: Batch | None
    ) -> Any:
        return total(beside_each(self.parts, _visit, task, batch), combine)

    def shuffled(
        self, rng: np.random.Generator, replace: bool, size: int
    ) -> Iterator[tuple[CodedRows, np.ndarray]]:
        raise SgdglmError(
            "This method goes row by row, but a Dask frame's rows stay on its workers. Use "
            'method="natural", or give the path of the files in place of the frame.'
        )

    def close(self) -> None:
        self.parts = ()


class DaskTable:
    """A Dask frame, read where its partitions are."""

    in_memory = False

    def __init__(self, data: Any) -> None:
        self._data = data
        self._labels = {str(label): label for label in data.columns}
        self.columns = list(self._labels)
        self.index_columns: list[str] = []
        self.arrays: Mapping[str, Any] = {}
        self._parts: list[Any] = []

    def _partitions(self, columns: Sequence[str]) -> list[Any]:
        for name in columns:
            if name not in self._labels:
                raise unknown("column", name, self.columns)
        names = dict.fromkeys(columns or self.columns[:1])  # some column must give the length
        return self._data[[self._labels[name] for name in names]].to_delayed()

    def prepare(self, formula: Formula, predicting: bool = False) -> None:
        pass

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """The rows as pandas frames, brought from the workers a partition at a time."""
        found = False
        for partition in self._partitions(columns):
            if len(data := text_labelled(partition.compute())):
                found = True
                yield data
        if not found:
            yield data

    def fold(
        self, function: Callable[[Scope, int], Any], formula: Formula, columns: Sequence[str]
    ) -> Any:
        results = beside_each(self._partitions(columns), _apply, function, formula, numbered=True)
        return total(results, operator.add)

    def read(self, formula: Formula, seed: int) -> tuple[Scan, Callable[[Coder], Store]]:
        reads = beside_each(
            self._partitions(formula.columns()), _read, formula, seed, numbered=True
        )
        self._parts = list(dask.persist(*reads))
        scans = dask.compute(*beside_each(self._parts, _scan))
        self._parts = [p for p, s in zip(self._parts, scans, strict=True) if s and s.used]
        scan = folded(scans, operator.add) or Scan()
        if self._parts and formula.groupings():
            scan = replace(scan, ids=total(beside_each(self._parts, _ids), _add_ids))
        return scan, partial(DaskStore, self._parts, [s.used for s in scans if s and s.used])

    def close(self) -> None:
        self._parts.clear()
