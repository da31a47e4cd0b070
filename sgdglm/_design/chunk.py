"""A model's variables on one run of rows, and a survey of them that merges across runs."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.across import looks_across_rows
from sgdglm._design.evaluate import Scope
from sgdglm._design.factors import is_ordered
from sgdglm._design.ids import IdPile, Ids, encode_ids, paired
from sgdglm._design.levels import Levels, encode
from sgdglm._design.model import (
    CLUSTER,
    FREQUENCIES,
    OFFSET,
    RESPONSE,
    WEIGHTS,
    ZERO_OFFSET,
    Model,
    columns_of,
)
from sgdglm._design.rows import has_weight, in_subset, incomplete_rows, refuse_infinite
from sgdglm._design.syntax import Node
from sgdglm._design.values import kind_of, missing, numbers, series
from sgdglm._errors import SgdglmError, counted
from sgdglm._kernels.gather import READABLE, address_table, scan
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

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        """A chunk of only those rows, in that order."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        numbers = {name: tuple(c[rows] for c in columns) for name, columns in self.numbers.items()}
        codes = {name: codes[rows] for name, codes in self.codes.items()}
        return Chunk(size, numbers, codes, self.levels, None)


@dataclass(frozen=True)
class Survey:
    """What the rows turned out to hold. `missing` is by column, and a row may be in several."""

    total: int = 0
    used: int = 0
    outside_subset: int = 0
    incomplete: int = 0
    zero_weight: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    labels: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # of matrices' columns
    levels: dict[str, Levels] = field(default_factory=dict)
    ids: dict[str, IdPile] = field(default_factory=dict)  # of each grouping
    observations: int = 0  # the rows used, each counted as often as its frequency says
    logical_response: bool = False
    ordered_response: bool = False  # it is numbers, or an ordered factor
    across_rows: frozenset[str] = frozenset()  # variables whose value depends on the other rows
    checksum: int = 0  # of every variable
    rows_checksum: int = 0  # of the response and the weights, and of which rows are used

    def __add__(self, other: "Survey") -> "Survey":
        """The survey of these rows followed by the other's."""
        main = self if self.used else other
        levels, ids = main.levels, main.ids
        if self.used and other.used:
            for name in self.labels | other.labels:
                if self.labels.get(name, ()) != other.labels.get(name, ()):
                    raise SgdglmError(f"{name!r} has another type in one part of the data.")
            levels = {name: self.levels[name] + other.levels[name] for name in self.levels}
            ids = {key: self.ids[key] + other.ids[key] for key in self.ids}
        counts = (
            "total",
            "used",
            "observations",
            "outside_subset",
            "incomplete",
            "zero_weight",
            "missing",
        )
        return replace(
            main,
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
            levels=levels,
            ids=ids,
            across_rows=self.across_rows | other.across_rows,
            checksum=_checksum([self.checksum, other.checksum]),
            rows_checksum=_checksum([self.rows_checksum, other.rows_checksum]),
        )


def _checksum(values: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(values, dtype=np.int64).data)


def _rough_checksum(columns: tuple[np.ndarray, ...], kept: np.ndarray) -> int:
    """Of nine digits of a sum, as log() and its like differ in the last bit between machines."""
    sums = []
    for column in columns:
        terms = np.linspace(1, 2, len(column))  # so that the order counts
        with np.errstate(all="ignore"):
            terms *= column
            terms[~kept] = 0
            sums.append(f"{terms.sum() + 2 * np.abs(terms, out=terms).sum():.8e}")
    return zlib.crc32(" ".join(sums).encode())


class _Variables(NamedTuple):
    """A model's variables, by name. Each is in `arrays` or in `codes`."""

    nodes: dict[str, Node]
    values: dict[str, Any]
    arrays: dict[str, tuple[np.ndarray, ...]]
    labels: dict[str, tuple[str, ...] | None]
    codes: dict[str, np.ndarray]
    levels: dict[str, Levels]
    ids: dict[str, Ids]


def read_chunk(scope: Scope, factors: Collection[str] | None = None) -> tuple[Chunk, Survey]:
    """Evaluate the model on a frame, and find the rows to use.

    For a prediction, give the fit's `factors`: only the right side of the formula is then read.
    """
    size, predicting = len(scope.data), factors is not None
    found = _evaluate(scope, factors)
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
        _refuse_fractions(found.nodes[FREQUENCIES], found.arrays[FREQUENCIES][0][kept])
    if len(found.arrays.get(RESPONSE, ())) == 2:
        kept = has_weight(found.nodes[RESPONSE], found.arrays[RESPONSE], kept)

    chunk = _chunk(found, scope.model, kept)
    if predicting:
        return chunk, Survey(size, chunk.count, labels=found.labels)
    return chunk, replace(
        _survey(scope, found, chunk, kept, checksums),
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


def _weightless(found: _Variables) -> np.ndarray | None:
    """The rows whose weight or frequency is zero, if the model has either."""
    zeros = [found.arrays[name][0] == 0 for name in (WEIGHTS, FREQUENCIES) if name in found.arrays]
    return reduce(np.logical_or, zeros) if zeros else None


def _excusing(weightless: np.ndarray, gap: np.ndarray, node: Node, scope: Scope) -> np.ndarray:
    """A row of no weight doesn't count, so a 0/0 in it is neither an error nor a missing value."""
    absent = (missing(scope.column(name)) for name in columns_of(node))
    return gap & reduce(np.logical_or, absent, ~weightless)


def _judged(name: str, found: _Variables, predicting: bool) -> tuple[np.ndarray, ...]:
    """The columns that must be finite. A prediction's offset may be log(0): no exposure."""
    if predicting and name.startswith(OFFSET):
        return (np.maximum(found.arrays[name][0], 0),)
    return found.arrays[name]


def _refuse_fractions(node: Node, frequencies: np.ndarray) -> None:
    if len(broken := frequencies[frequencies % 1 != 0]):
        raise SgdglmError(
            f"freq_weights count rows, so they must be whole numbers, but {node.text!r} is not in "
            f"{counted(len(broken), 'row')}, such as {broken[0]:g}. For others, use weights=."
        )


def _offsets(model: Model) -> dict[str, tuple[Node, ...]]:
    return {OFFSET: model.offsets, ZERO_OFFSET: model.zero_offsets}


def _evaluate(scope: Scope, factors: Collection[str] | None) -> _Variables:
    model, nodes = scope.model, dict(scope.model.variables)
    for role, offsets in _offsets(model).items():
        nodes |= {f"{role}{k}": node for k, node in enumerate(offsets)}
    must_be_coded = set(factors or ())
    if factors is None:
        roles = {RESPONSE: model.response, WEIGHTS: model.weights, FREQUENCIES: model.frequencies}
        nodes |= {name: node for name, node in roles.items() if node is not None}
        must_be_coded |= {RESPONSE} if model.labelled_response else set()
    may_be_coded = {RESPONSE, *model.variables} if factors is None else set()
    found = _Variables(nodes, {}, {}, {}, {}, {}, {})
    for name, node in nodes.items():
        value = found.values[name] = scope.variable(node)
        is_vector = name in must_be_coded or (name not in model.variables and name != RESPONSE)
        if is_vector and getattr(value, "ndim", 1) == 2 and value.shape[1] != 1:
            raise SgdglmError(f"{node.text!r} must be one column, but has {value.shape[1]}.")
        if name not in must_be_coded and not _is_factor(node, value):
            found.arrays[name], found.labels[name] = _columns(value)
        elif name in must_be_coded or name in may_be_coded:
            found.codes[name], found.levels[name] = encode(value)
        else:
            example = series(value).dropna().iloc[:1].tolist()
            raise SgdglmError(f"{node.text!r} must hold numbers, but has values like {example}.")
    _add_groupings(scope, found, predicting=factors is not None)
    return found


def _add_groupings(scope: Scope, found: _Variables, predicting: bool) -> None:
    encoded: dict[Node, tuple[np.ndarray, Ids]] = {}  # a column may be absorbed and a cluster
    for key, (name, parts) in scope.model.groupings(predicting).items():
        for part in parts:
            if part not in encoded:
                value = scope.variable(part)
                if getattr(value, "ndim", 1) == 2:
                    raise SgdglmError(f"{part.text!r} must be one column, but is a matrix.")
                encoded[part] = encode_ids([value])
                found.values[f"{key}{part.text}"], found.nodes[f"{key}{part.text}"] = value, part
        found.nodes[key] = Node("list", None, parts, name)
        found.codes[key], found.ids[key] = reduce(paired, (encoded[part] for part in parts))


def _is_factor(node: Node, value: Any) -> bool:
    kind = "number" if getattr(value, "ndim", 1) == 2 else kind_of(value)
    if kind == "date":
        raise SgdglmError(
            f"{node.text!r} holds dates or times. Use as.numeric({node.text}) for days, "
            f"a part such as {node.text}.dt.year, or factor({node.text})."
        )
    if kind == "mixed":
        examples = list({type(item): item for item in series(value).dropna()[::-1]}.values())
        raise SgdglmError(
            f"{node.text!r} is neither all numbers nor all text: it has values like {examples}. "
            f"Mend them, or write factor({node.text})."
        )
    return kind in ("text", "factor")


def _columns(value: Any) -> tuple[tuple[np.ndarray, ...], tuple[str, ...] | None]:
    """A numeric variable's columns, and their labels if it is a matrix."""
    if getattr(value, "ndim", 1) == 2:
        labels = getattr(value, "columns", range(value.shape[1]))
        return tuple(np.asfortranarray(numbers(value)).T), tuple(map(str, labels))
    if getattr(value, "dtype", None) not in READABLE:
        return (numbers(value),), None
    return (value.values if isinstance(value, pd.Series) else np.asarray(value),), None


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


def _gaps(found: _Variables, irregular: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The rows in which a variable is missing, for the variables that may have any."""
    for name, codes in found.codes.items():
        if codes.min(initial=0) < 0:
            yield name, codes < 0
    for name in irregular:
        yield name, reduce(np.logical_or, map(np.isnan, found.arrays[name]))


def _chunk(found: _Variables, model: Model, kept: np.ndarray) -> Chunk:
    arrays = dict(found.arrays)
    for role, nodes in _offsets(model).items():
        if parts := [arrays.pop(f"{role}{k}")[0] for k in range(len(nodes))]:
            with np.errstate(invalid="ignore"):  # inf − inf, in a row that isn't used
                arrays[role] = (reduce(np.add, (part.astype(float, copy=False) for part in parts)),)
    levels = {name: levels.values for name, levels in found.levels.items()} | found.ids
    rows = None if kept.all() else np.flatnonzero(kept)
    return Chunk(len(kept), arrays, found.codes, levels, rows)


def _survey(
    scope: Scope, found: _Variables, chunk: Chunk, kept: np.ndarray, checksums: dict[str, int]
) -> Survey:
    """What the rows that are used hold. `checksums` are those of the numeric variables."""
    present, piles, checksums = {}, {}, dict(checksums)
    for name, codes in found.codes.items():
        text, used = found.nodes[name].text, codes if chunk.rows is None else codes[chunk.rows]
        levels: Levels | Ids
        if name in found.ids:
            levels = found.ids[name]
            piles[name] = IdPile(text, (levels.present(used),))
            if found.ids.keys() == {CLUSTER}:  # files of format 1 hold this checksum
                codes, levels = encode(scope.variable(found.nodes[name].args[0]))
        else:
            levels = found.levels[name]
            present[name] = levels.present(text, used, limited=True)
        checksums[name] = _checksum([zlib.crc32(codes.data), levels.checksum()])
    rough = {
        name: _rough_checksum(columns, kept)
        for name, columns in found.arrays.items()
        if name in (RESPONSE, WEIGHTS, FREQUENCIES) or found.nodes[name].kind != "column"
    }
    checksums |= {name: rough[name] for name in rough if found.nodes[name].kind != "column"}
    outcome = checksums | rough  # the same for a column as for the expression that it came from
    which, response = zlib.crc32(np.packbits(kept).data), found.values[RESPONSE]
    kind = "matrix" if getattr(response, "ndim", 1) == 2 else kind_of(response)
    frequencies = found.arrays.get(FREQUENCIES)
    weighting = outcome.get(WEIGHTS, 0) ^ (outcome.get(FREQUENCIES, 0) << 1)
    return Survey(
        total=chunk.size,
        used=chunk.count,
        labels=found.labels,
        levels=present,
        ids=piles,
        observations=chunk.count
        if frequencies is None
        else int(frequencies[0][kept].sum(dtype=float)),
        logical_response=kind == "logical",
        ordered_response=kind in ("number", "logical")
        or (kind == "factor" and is_ordered(response)),
        across_rows=frozenset(
            found.nodes[name].text
            for name, value in found.values.items()
            if looks_across_rows(scope, found.nodes[name], value)
        ),
        checksum=_checksum([which, *checksums.values()]),
        rows_checksum=_checksum([which, outcome[RESPONSE], weighting]),
    )
