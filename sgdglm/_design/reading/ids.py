"""Columns that say which group a row is in: absorbed factors and clusters.

These may have millions of levels, so their labels are sorted arrays and never lists of Python
objects. A code is an index in that order, and so is the same however the rows were split.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.reading.levels import encode
from sgdglm._design.reading.times import (
    codes_by_instant,
    instant,
    match_instants,
    without_midnights,
)
from sgdglm._errors import SgdglmError

# Integers whose range is under this many times their count are coded by a table, with no sorting.
_TABLE_RANGE = 4
# Text is held as UTF-8 of one width, unless a label is so long that the padding would cost more.
_WIDEST_TEXT = 64


@dataclass(frozen=True, eq=False)
class Ids:
    """The distinct labels of a column, or of a pair of columns, in order.

    For a pair, `sides` are the labels of each column, and a value is
    (the first's code) × len(second) + (the second's code). A triple is a pair and a column.
    """

    values: np.ndarray
    sides: "tuple[Ids, Ids] | None" = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "SO"

    @property
    def which_are_text(self) -> list[bool]:
        """For each column."""
        if self.sides is None:
            return [self.is_text]
        return [*self.sides[0].which_are_text, *self.sides[1].which_are_text]

    def take(self, which: np.ndarray) -> "Ids":
        """Only some labels, chosen by a mask or by increasing codes."""
        return Ids(self.values[which], self.sides)

    def find(self, other: "Ids") -> np.ndarray:
        """The code here of each of the other's labels, or −1 for one that isn't here."""
        if other.values is self.values:
            return np.arange(len(self), dtype=np.int32)
        if self.is_text != other.is_text or len(self) == 0:
            return np.full(len(other), -1, dtype=np.int32)
        wanted = other.values if self.sides is None else other._values_on(self.sides)
        own, wanted = _one_type([self.values, wanted])
        nearest = np.minimum(np.searchsorted(own, wanted), len(own) - 1)
        codes = np.where(own[nearest] == wanted, nearest, -1).astype(np.int32)
        if self.is_text and (absent := codes < 0).any() and self._instants:
            codes[absent] = match_instants(other.take(absent).columns()[0], self._instants)
        return codes

    @cached_property
    def _instants(self) -> dict[pd.Timestamp, int]:
        """If the labels are times, the code of each, by which other spellings of it are found."""
        (first,) = Ids(self.values[:1]).columns()[0]
        return {} if instant(first) is None else codes_by_instant(self.columns()[0])

    def _values_on(self, sides: "tuple[Ids, Ids]") -> np.ndarray:
        """A pair's values, recoded for other labels of its two columns; −1 if those lack one."""
        assert self.sides is not None
        codes = np.divmod(self.values, max(len(self.sides[1]), 1))
        first, second = (sides[k].find(self.sides[k])[codes[k]].astype(np.int64) for k in (0, 1))
        return np.where((first < 0) | (second < 0), -1, first * len(sides[1]) + second)

    def columns(self) -> list[np.ndarray]:
        """The labels as users know them: an array for each column, with an entry for each level."""
        if self.sides is not None:
            codes = np.divmod(self.values, max(len(self.sides[1]), 1))
            return [column[codes[k]] for k in (0, 1) for column in self.sides[k].columns()]
        if self.is_text:
            texts = (text.decode(errors="surrogatepass") for text in self.values.tolist())
            return [np.fromiter(texts, object, len(self))]
        return [self.values]

    def index(self, names: Sequence[str] | None = None) -> pd.Index:
        """The labels as an Index, which for a pair is a MultiIndex."""
        columns = self.columns()
        if len(columns) == 1:
            return pd.Index(columns[0], name=names[0] if names else None)
        return pd.MultiIndex.from_arrays(columns, names=names)

    def checksum(self) -> int:
        values = self.values.astype("S") if self.values.dtype == object else self.values
        sides = bytes(str([side.checksum() for side in self.sides or ()]), "ascii")
        return zlib.crc32(values.tobytes(), zlib.crc32(sides))


@dataclass(frozen=True, eq=False)
class IdParts:
    """The Ids of several chunks. Adding them costs time in proportion to the labels added."""

    name: str
    parts: tuple[Ids, ...]

    def __add__(self, other: "IdParts") -> "IdParts":
        both = IdParts(self.name, self.parts + other.parts)
        # Merging only when the newer parts outweigh the first keeps the total work linear.
        if sum(map(len, both.parts[1:])) < len(both.parts[0]):
            return both
        return IdParts(self.name, (both.merged(),))

    def merged(self) -> Ids:
        return _union(self.name, self.parts)


def _union(name: str, parts: Sequence[Ids]) -> Ids:
    if len(parts) == 1:
        return parts[0]
    if len({part.is_text for part in parts}) > 1:
        raise SgdglmError(f"{name!r} has another type in one part of the data.")
    sides = None
    if pairs := [part.sides for part in parts if part.sides is not None]:
        sides = _union(name, [p[0] for p in pairs]), _union(name, [p[1] for p in pairs])
    runs = _one_type([part.values if sides is None else part._values_on(sides) for part in parts])
    values = np.concatenate(runs)
    values.sort(kind="stable")  # which merges sorted runs in linear time
    return Ids(values[np.append(True, values[1:] != values[:-1])], sides)


def _one_type(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """NumPy would compare signed and unsigned integers as floats, which rounds long IDs."""
    if {array.dtype.kind for array in arrays} == {"i", "u"}:
        return [array.astype(np.uint64, copy=False) for array in arrays]
    return arrays


def encode_ids(columns: Sequence[Any]) -> tuple[np.ndarray, Ids]:
    """Each row's code, −1 where a column is missing, and the labels that the codes stand for.

    Given the `columns()` of some Ids, it makes those Ids again.
    """
    return reduce(paired, map(_encode_column, columns))


def paired(first: tuple[np.ndarray, Ids], second: tuple[np.ndarray, Ids]) -> tuple[np.ndarray, Ids]:
    """The codes and labels of the pairs that occur."""
    keys = first[0].astype(np.int64) * len(second[1]) + second[0]
    keys[(first[0] < 0) | (second[0] < 0)] = -1
    codes, values = _encode_integers(keys)
    if len(values) and values[0] < 0:
        codes, values = codes - 1, values[1:]
    return codes, Ids(values, (first[1], second[1]))


def _encode_column(column: Any) -> tuple[np.ndarray, Ids]:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu" and dtype != np.uint64:
        codes, values = _encode_integers(np.asarray(column, dtype=np.int64))
        return codes, Ids(values)
    codes, levels = encode(column)
    values, ranks = np.unique(_as_array(without_midnights(levels.values)), return_inverse=True)
    return np.append(ranks, -1).astype(np.int32)[codes], Ids(values)


def _encode_integers(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = (int(column.min()), int(column.max())) if len(column) else (0, 0)
    if high - low >= _TABLE_RANGE * len(column):
        codes, values = pd.factorize(column, sort=True)
        return codes.astype(np.int32), values
    shifted = column - low if low else column
    seen = np.zeros(high - low + 1, dtype=bool)
    seen[shifted] = True
    table = np.cumsum(seen, dtype=np.int32) - np.int32(1)
    return table.take(shifted), np.flatnonzero(seen) + low


def _as_array(labels: pd.Index) -> np.ndarray:
    """Whole numbers become integers, since one chunk may hold them as floats and another not."""
    values = np.asarray(labels) if labels.dtype.kind in "iuf" else np.asarray(labels, dtype=object)
    if values.dtype == object:
        if len(values) and isinstance(values[0], bool):
            return values.astype(bool)
        texts = [str(label).encode(errors="surrogatepass") for label in values.tolist()]
        narrow = max(map(len, texts), default=0) <= _WIDEST_TEXT
        return np.array(texts, dtype="S" if narrow else object)
    whole = (np.abs(values) < 2.0**63).all() and (values == np.rint(values)).all()
    return values.astype(np.int64) if whole else values
