"""A model's variables on one run of rows, and which of those rows it uses."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from sgdglm._design import limits
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.values import missing
from sgdglm._design.formula.binding import (
    FREQUENCIES,
    OFFSET,
    RESPONSE,
    WEIGHTS,
    Formula,
    columns_of,
)
from sgdglm._design.formula.subset import in_subset
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.scan import Scan, scan_of
from sgdglm._design.reading.used_rows import has_weight, incomplete_rows, refuse_infinite
from sgdglm._design.reading.variables import Variables, evaluate, offsets_by_role
from sgdglm._errors import SgdglmError, counted
from sgdglm._kernels.gather import address_table, scan
from sgdglm._kernels.threads import in_parallel, shares

# Below this many values, handing columns to another thread costs more than it saves.
_THREAD_VALUES = 200_000
_LEAVE_OUT = ("cut", "factor", "ordered", "as.logical")


@dataclass(frozen=True)
class Chunk:
    """Variables by name. Numbers are the frame's own arrays where they can be, not copies."""

    size: int
    numbers: dict[str, tuple[np.ndarray, ...]]
    codes: dict[str, np.ndarray]
    levels: dict[str, Any]  # what this chunk's codes stand for: an Index, or a grouping's Ids
    rows: np.ndarray | None  # the rows to use; None for all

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
    """Evaluate the model on a frame, and find the rows to use.

    For a prediction, give the fit's `factors`: only the right side of the formula is then read.
    """
    size, predicting = len(scope.data), factors is not None
    found = evaluate(scope, factors)
    irregular, checksums = _scan(found.arrays, size)

    wanted = np.ones(size, dtype=bool) if predicting else in_subset(scope)
    gaps = {name: gap & wanted for name, gap in _gaps(found, irregular)}
    weightless = _weightless(found) if irregular else None
    if weightless is not None:
        gaps = {
            name: _excusing(weightless, gap, found.nodes[name], scope) for name, gap in gaps.items()
        }
    meant = {name for name in gaps if name in found.codes or _may_leave_out(found.nodes[name])}
    incomplete, causes = incomplete_rows(scope, found.nodes, gaps, meant)
    kept = complete = wanted & ~incomplete
    for name in irregular:
        judged = complete if weightless is None else complete & ~weightless
        refuse_infinite(found.nodes[name], _judged(name, found, predicting), judged)
    for name in found.arrays.keys() & (WEIGHTS, FREQUENCIES):
        kept = kept & has_weight(found.nodes[name], found.arrays[name], complete)
    if FREQUENCIES in found.arrays:
        _check_frequencies(found.nodes[FREQUENCIES], found.arrays[FREQUENCIES][0][kept])
    if len(found.arrays.get(RESPONSE, ())) == 2:
        kept = has_weight(found.nodes[RESPONSE], found.arrays[RESPONSE], kept)

    chunk = _chunk(found, scope.formula, kept)
    if predicting:
        return chunk, Scan(size, chunk.count, labels=found.labels)
    return chunk, replace(
        scan_of(scope, found, kept, checksums),
        outside_subset=size - int(np.count_nonzero(wanted)),
        incomplete=int(np.count_nonzero(incomplete)),
        zero_weight=int(np.count_nonzero(complete)) - chunk.count,
        missing=causes,
    )


def _may_leave_out(node: Node) -> bool:
    """Whether it gives NA on purpose, as cut() does outside its breaks."""
    return any(
        (part.kind == "constant" and part.value.startswith(("NA", "NaN")))
        or (part.kind in ("function", "transform") and part.value in _LEAVE_OUT)
        for part in node.walk()
    )


def _weightless(found: Variables) -> np.ndarray | None:
    """The rows whose weight or frequency is zero, if the model has either."""
    zeros = [found.arrays[name][0] == 0 for name in (WEIGHTS, FREQUENCIES) if name in found.arrays]
    return reduce(np.logical_or, zeros) if zeros else None


def _excusing(weightless: np.ndarray, gap: np.ndarray, node: Node, scope: Scope) -> np.ndarray:
    """A row of no weight doesn't count, so a 0/0 in it is neither an error nor a missing value."""
    absent = (missing(scope.column(name)) for name in columns_of(node))
    return gap & reduce(np.logical_or, absent, ~weightless)


def _judged(name: str, found: Variables, predicting: bool) -> tuple[np.ndarray, ...]:
    """The columns that must be finite. A prediction's offset may be log(0): no exposure."""
    if predicting and name.startswith(OFFSET):
        return (np.maximum(found.arrays[name][0], 0),)
    return found.arrays[name]


def _check_frequencies(node: Node, frequencies: np.ndarray) -> None:
    if (most := frequencies.max(initial=0)) > limits.FREQUENCY:
        raise SgdglmError(
            f"{node.text!r} repeats a row {most:g} times, past the limit of {limits.FREQUENCY:,}."
        )
    if len(broken := frequencies[frequencies % 1 != 0]):
        raise SgdglmError(
            f"freq_weights count rows, so they must be whole numbers, but {node.text!r} is not in "
            f"{counted(len(broken), 'row')}, such as {broken[0]:g}. For others, use weights=."
        )


def _scan(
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


def _gaps(found: Variables, irregular: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The rows in which a variable is missing, for the variables that may have any."""
    for name, codes in found.codes.items():
        if codes.min(initial=0) < 0:
            yield name, codes < 0
    for name in irregular:
        yield name, reduce(np.logical_or, map(np.isnan, found.arrays[name]))


def _chunk(found: Variables, formula: Formula, kept: np.ndarray) -> Chunk:
    arrays = dict(found.arrays)
    for role, nodes in offsets_by_role(formula).items():
        if parts := [arrays.pop(f"{role}{k}")[0] for k in range(len(nodes))]:
            with np.errstate(invalid="ignore"):  # inf − inf, in a row that isn't used
                arrays[role] = (reduce(np.add, (part.astype(float, copy=False) for part in parts)),)
    levels = {name: levels.values for name, levels in found.levels.items()} | found.ids
    rows = None if kept.all() else np.flatnonzero(kept)
    return Chunk(len(kept), arrays, found.codes, levels, rows)
