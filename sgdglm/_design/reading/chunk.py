"""A chunk: a formula's variables, evaluated on one frame of rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import (
    POSITION,
    Formula,
)
from sgdglm._design.reading.scan import Scan, scan_of
from sgdglm._design.reading.subset import in_subset
from sgdglm._design.reading.used_rows import rows_to_use
from sgdglm._design.reading.variables import Variables, evaluate, offsets_by_role
from sgdglm._kernels.gather import address_table, scan
from sgdglm._kernels.threads import in_parallel, shares

# Below this many values, handing columns to another thread costs more than it saves.
_THREAD_VALUES = 200_000


@dataclass(frozen=True)
class Chunk:
    """Variables by name. Numbers are the frame's own arrays where they can be, not copies."""

    size: int
    numbers: dict[str, tuple[np.ndarray, ...]]
    codes: dict[str, np.ndarray]
    levels: dict[str, Any]  # what this chunk's codes stand for: an Index, or a grouping's Ids
    rows: np.ndarray | None  # the rows to use; None for all
    first: int = 0  # how many rows were used from the chunks before it

    @property
    def count(self) -> int:
        return self.size if self.rows is None else len(self.rows)

    def kept(self) -> np.ndarray:
        """The rows to use, as a mask."""
        mask = np.zeros(self.size, dtype=bool)
        mask[slice(None) if self.rows is None else self.rows] = True
        return mask

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        """A chunk of only those rows, in that order."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        numbers = {name: tuple(c[rows] for c in columns) for name, columns in self.numbers.items()}
        codes = {name: codes[rows] for name, codes in self.codes.items()}
        return Chunk(size, numbers, codes, self.levels, None)


def read_chunk(scope: Scope, factors: Collection[str] | None = None) -> tuple[Chunk, Scan]:
    """Evaluate the formula on a frame, and find the rows to use.

    For a prediction, give the fit's `factors`: only the right side of the formula is then read.
    """
    size, predicting = len(scope.data), factors is not None
    found = evaluate(scope, factors)
    irregular, checksums = _check_numbers(found.arrays, size)

    wanted = np.ones(size, dtype=bool) if predicting else in_subset(scope)
    complete, kept, causes = rows_to_use(scope, found, irregular, wanted, predicting)
    chunk = _chunk(found, scope.formula, kept)
    if predicting:
        return chunk, Scan(size, chunk.count, labels=found.labels)
    return chunk, replace(
        scan_of(scope, found, kept, checksums),
        outside_subset=size - int(np.count_nonzero(wanted)),
        incomplete=int(np.count_nonzero(wanted & ~complete)),
        zero_weight=int(np.count_nonzero(complete)) - chunk.count,
        missing=causes,
    )


def _check_numbers(
    arrays: Mapping[str, tuple[np.ndarray, ...]], size: int
) -> tuple[list[str], dict[str, int]]:
    """In one read: the variables that have a NaN or an infinity, and each one's checksum."""
    table = address_table([column for columns in arrays.values() for column in columns])
    finite, sums = np.empty(len(table), dtype=bool), np.empty(len(table), dtype=np.int64)
    parts = shares(len(table), 1 + _THREAD_VALUES // max(size, 1))
    in_parallel(lambda part: scan(table[part], size, finite[part], sums[part]), parts)
    owners = [name for name, columns in arrays.items() for _ in columns]
    checksums = dict.fromkeys(arrays, 0)
    for name, total in zip(owners, sums.tolist(), strict=True):
        checksums[name] ^= total
    return list(dict.fromkeys(owners[k] for k in np.flatnonzero(~finite))), checksums


def _chunk(found: Variables, formula: Formula, kept: np.ndarray) -> Chunk:
    """The variables as a chunk, with the offsets of each part of the model added up."""
    arrays = dict(found.arrays)
    for role, nodes in offsets_by_role(formula).items():
        if parts := [arrays.pop(f"{role}{k}")[0] for k in range(len(nodes))]:
            with np.errstate(invalid="ignore"):  # inf − inf, in a row that isn't used
                arrays[role] = (reduce(np.add, (part.astype(float, copy=False) for part in parts)),)
    if formula.numbered:
        arrays[POSITION] = (np.cumsum(kept) - 1.0,)
    levels = {name: levels.values for name, levels in found.levels.items()} | found.ids
    rows = None if kept.all() else np.flatnonzero(kept)
    return Chunk(len(kept), arrays, found.codes, levels, rows)
