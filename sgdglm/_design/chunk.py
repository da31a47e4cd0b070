"""A model's variables on one run of rows, and a survey of them that merges across runs."""

import operator
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.evaluate import Scope, calls_python
from sgdglm._design.levels import Levels, encode
from sgdglm._design.model import CLUSTER, OFFSET, RESPONSE, SUBSET, WEIGHTS, columns_of
from sgdglm._design.syntax import Node
from sgdglm._design.values import kind_of, missing, numbers, series
from sgdglm._errors import SgdglmError, counted
from sgdglm._kernels.gather import READABLE, address_table, scan
from sgdglm._kernels.threads import in_parallel, shares

# Below this many values, handing columns to another thread costs more than it saves.
_THREAD_VALUES = 200_000


@dataclass(frozen=True)
class Chunk:
    """Variables by name. Numbers are the frame's own arrays where they can be, not copies."""

    size: int
    numbers: dict[str, tuple[np.ndarray, ...]]
    codes: dict[str, np.ndarray]
    levels: dict[str, pd.Index]  # what this chunk's codes stand for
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
    """What the rows turned out to hold. `dropped` is by cause, and a row may have several."""

    total: int = 0
    used: int = 0
    outside_subset: int = 0
    incomplete: int = 0
    zero_weight: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    labels: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # of matrices' columns
    levels: dict[str, Levels] = field(default_factory=dict)
    logical_response: bool = False
    across_rows: frozenset[str] = frozenset()  # variables whose value depends on the other rows
    checksum: int = 0  # of every variable
    rows_checksum: int = 0  # of the response and the weights, and of which rows are used

    def __add__(self, other: "Survey") -> "Survey":
        """The survey of these rows followed by the other's."""
        main = self if self.used else other
        levels = main.levels
        if self.used and other.used:
            if differing := [
                n for n in self.labels.keys() | other.labels if _differs(n, self, other)
            ]:
                raise SgdglmError(f"{differing[0]!r} has another type in one part of the data.")
            levels = {name: self.levels[name] + other.levels[name] for name in self.levels}
        counts = ("total", "used", "outside_subset", "incomplete", "zero_weight", "missing")
        return replace(
            main,
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
            levels=levels,
            across_rows=self.across_rows | other.across_rows,
            checksum=_checksum([self.checksum, other.checksum]),
            rows_checksum=_checksum([self.rows_checksum, other.rows_checksum]),
        )


def _differs(name: str, first: Survey, second: Survey) -> bool:
    return first.labels.get(name, ()) != second.labels.get(name, ())


def _checksum(values: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(values, dtype=np.int64).data)


def read_chunk(scope: Scope, factors: Collection[str] | None = None) -> tuple[Chunk, Survey]:
    """Evaluate the model on a frame, and find the rows to use.

    For a prediction, give the fit's `factors`: only the right side of the formula is then read.
    """
    model, size, predicting = scope.model, len(scope.data), factors is not None
    nodes = dict(model.variables) | {f"{OFFSET}{k}": node for k, node in enumerate(model.offsets)}
    if not predicting:
        roles = {RESPONSE: model.response, WEIGHTS: model.weights, CLUSTER: model.cluster}
        nodes |= {name: node for name, node in roles.items() if node is not None}
    values = {name: scope.variable(node) for name, node in nodes.items()}

    arrays, labels, categorical = {}, {}, {}
    for name, value in values.items():
        if name == CLUSTER or name in (factors or ()) or _is_factor(nodes[name], value):
            categorical[name] = value
        else:
            arrays[name], labels[name] = _columns(value)
    for name in categorical:
        if name not in (*(model.variables if factors is None else factors), RESPONSE, CLUSTER):
            example = series(values[name]).dropna().iloc[:1].tolist()
            raise SgdglmError(
                f"{nodes[name].text!r} must hold numbers, but has values like {example}."
            )
    coded = {name: encode(value) for name, value in categorical.items()}
    finite, checksums = _scan(arrays, size)

    wanted = None if predicting else _subset(scope)
    gaps = {name: codes < 0 for name, (codes, _) in coded.items() if codes.min(initial=0) < 0}
    gaps |= {name: _either(np.isnan, arrays[name]) for name in arrays if not finite[name]}
    incomplete, causes = _missing_rows(scope, nodes, gaps, wanted, categorical)
    keep = ~incomplete if wanted is None else wanted & ~incomplete
    for name in arrays:
        if not finite[name] and (count := int((_either(np.isinf, arrays[name]) & keep).sum())):
            raise SgdglmError(f"{nodes[name].text!r} is infinite in {counted(count, 'row')}.")
    complete = int(keep.sum())
    if not predicting:
        keep &= _has_weight(arrays, nodes, keep)
    used = int(keep.sum())
    rows = None if used == size else np.flatnonzero(keep)

    if offsets := [arrays.pop(f"{OFFSET}{k}") for k in range(len(model.offsets))]:
        arrays[OFFSET] = (sum(np.asarray(offset[0], dtype=float) for offset in offsets),)  # type: ignore[assignment]
    chunk = Chunk(
        size,
        arrays,
        {name: codes for name, (codes, _) in coded.items()},
        {name: levels.values for name, (_, levels) in coded.items()},
        rows,
    )
    if predicting:
        return chunk, Survey(size, used, labels=labels)
    for name, (codes, levels) in coded.items():
        checksums[name] = _checksum([zlib.crc32(codes.data), levels.checksum()])
    which = zlib.crc32(np.packbits(keep).data)
    return chunk, Survey(
        total=size,
        used=used,
        outside_subset=0 if wanted is None else size - int(wanted.sum()),
        incomplete=int(incomplete.sum()),
        zero_weight=complete - used,
        missing=causes,
        labels=labels,
        levels={
            name: levels.present(
                nodes[name].text, codes if rows is None else codes[rows], name != CLUSTER
            )
            for name, (codes, levels) in coded.items()
        },
        logical_response=np.ndim(values[RESPONSE]) == 1 and kind_of(values[RESPONSE]) == "logical",
        across_rows=frozenset(
            node.text for name, node in nodes.items() if scope.looks_across_rows(node, values[name])
        ),
        checksum=_checksum([which, *checksums.values()]),
        rows_checksum=_checksum([which, checksums[RESPONSE], checksums.get(WEIGHTS, 0)]),
    )


def _either(test: np.ufunc, columns: tuple[np.ndarray, ...]) -> np.ndarray:
    return reduce(operator.or_, map(test, columns))


def _is_factor(node: Node, value: Any) -> bool:
    kind = "number" if getattr(value, "ndim", 1) == 2 else kind_of(value)
    if kind == "date":
        raise SgdglmError(
            f"{node.text!r} holds dates or times. Use as.numeric({node.text}) for days, a part "
            "such "
            f"as {node.text}.dt.year, or factor({node.text})."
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
    return (
        np.asarray(value) if getattr(value, "dtype", None) in READABLE else numbers(value),
    ), None


def _scan(
    arrays: Mapping[str, tuple[np.ndarray, ...]], size: int
) -> tuple[dict[str, bool], dict[str, int]]:
    table = address_table([column for columns in arrays.values() for column in columns])
    finite, sums = np.empty(len(table), dtype=bool), np.empty(len(table), dtype=np.int64)
    parts = shares(len(table), 1 + _THREAD_VALUES // max(size, 1))
    in_parallel(lambda part: scan(table[part], size, finite[part], sums[part]), parts)
    clean, checksums = dict.fromkeys(arrays, True), dict.fromkeys(arrays, 0)
    owners = (name for name, columns in arrays.items() for _ in columns)
    for name, is_finite, total in zip(owners, finite.tolist(), sums.tolist(), strict=True):
        clean[name] &= is_finite
        checksums[name] ^= total
    return clean, checksums


def _subset(scope: Scope) -> np.ndarray | None:
    query = scope.model.subset
    if query is None:
        return None
    try:
        names = scope.model.context
        mask = scope.column(SUBSET) if query == SUBSET else scope.data.eval(query, local_dict=names)
    except Exception as error:
        raise SgdglmError(f"Can't work out subset={query!r}: {error}") from error
    if np.ndim(mask) != 1 or kind_of(mask) != "logical":
        raise SgdglmError("subset must be a boolean mask, or a query that gives one.")
    return numbers(mask) == 1


def _missing_rows(
    scope: Scope,
    nodes: Mapping[str, Node],
    gaps: Mapping[str, np.ndarray],
    wanted: np.ndarray | None,
    factors: Collection[str],
) -> tuple[np.ndarray, Counter[str]]:
    """The wanted rows that lack a value, and how many of them each column accounts for."""
    by_cause: dict[str, np.ndarray] = {}
    for name, gap in gaps.items():
        node = nodes[name]
        unexplained = gap = gap if wanted is None else gap & wanted
        for column in columns_of(node):
            absent = gap & missing(scope.column(column))
            by_cause[column] = absent | by_cause.get(column, False)
            unexplained = unexplained & ~absent
        if unexplained.any():
            on_purpose = any(part.kind == "context" or part.text == "NA" for part in node.walk())
            if not (name in factors or on_purpose or calls_python(node)):
                raise SgdglmError(
                    f"{node.text!r} is not a number in {counted(int(unexplained.sum()), 'row')} "
                    "where its columns have values, as log(-1) and 0/0 are not."
                )
            by_cause[node.text] = unexplained
    incomplete = reduce(operator.or_, by_cause.values(), np.zeros(len(scope.data), dtype=bool))
    return incomplete, +Counter({cause: int(rows.sum()) for cause, rows in by_cause.items()})


def _has_weight(
    arrays: Mapping[str, tuple[np.ndarray, ...]], nodes: Mapping[str, Node], keep: np.ndarray
) -> Any:
    """Rows of zero weight, or of no trials, don't count."""
    counts = {WEIGHTS: arrays.get(WEIGHTS, ()), RESPONSE: arrays.get(RESPONSE, ())}
    positive: Any = True
    for name, columns in counts.items():
        if len(columns) < (2 if name == RESPONSE else 1):
            continue
        for column in columns:
            if len(negative := column[(column < 0) & keep]):
                raise SgdglmError(
                    f"{nodes[name].text!r} must not be negative, but is in "
                    f"{counted(len(negative), 'row')}, such as {negative[0]:g}."
                )
        positive &= _either(lambda column: column > 0, columns)  # type: ignore[arg-type]
    return positive
