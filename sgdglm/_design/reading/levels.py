"""A factor's levels: finding them, merging those of chunks, and putting them in order."""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.coding.columns import has_long
from sgdglm._design.expressions.values import WHOLE_DAYS, Factor, series
from sgdglm._errors import SgdglmError, unknown

_PLAIN = (bool, int, float, str)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?")
_MIDNIGHT = " 00:00:00"


@dataclass(frozen=True)
class Levels:
    """The levels that a factor has in some rows, in order of first use.

    `declared` is a Categorical's own order. `name` is set where the limit on levels applies.
    """

    values: pd.Index
    declared: pd.Index | None = None
    reference: Any = None
    contrast: Any = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.name is not None and len(self.values) > limits.LEVELS:
            raise SgdglmError(
                f"{self.name!r} has over {limits.LEVELS:,} levels, the limit for a factor. "
                "If it is an ID, absorb it after a bar, as in 'y ~ x | id', or leave it out; "
                "if it holds numbers, convert it."
            )

    def present(self, name: str, codes: np.ndarray, limited: bool) -> "Levels":
        """Only the levels that occur, since an unused one would be a column of zeros."""
        seen = np.zeros(len(self.values), dtype=bool)
        seen[codes] = True
        return replace(self, values=self.values[seen], name=name if limited else None)

    def relabelled(self, labels: list[str]) -> "Levels":
        values = pd.Index(labels, dtype=object)
        return replace(self, values=values, declared=None if self.declared is None else values)

    def __add__(self, other: "Levels") -> "Levels":
        declared = self.declared
        if declared is not None and other.declared is not None:
            declared = merged_order(declared, other.declared)
        return replace(self, values=_union(self.values, other.values), declared=declared)

    def checksum(self) -> int:
        return zlib.crc32(repr(self.values.tolist()).encode())

    def ordered(self) -> list[Any]:
        """Text sorts without regard to case or locale. `relevel`'s choice comes first."""
        levels = self.values.tolist()
        if self.declared is not None:
            levels = self.declared[self.declared.isin(self.values)].tolist()
        elif isinstance(levels[0], str):
            levels.sort(key=lambda text: (text.casefold(), text.swapcase()))
        else:
            levels.sort()
        if self.reference is not None:
            levels.insert(0, levels.pop(self._reference_position(levels)))
        return levels

    def _reference_position(self, levels: list[Any]) -> int:
        """R users write ref="2" for the level 2, since to R a number is a position."""
        ref = self.reference
        named = [k for k, level in enumerate(levels) if ref in _spellings(level)]
        if type(ref) is int and 1 <= ref <= len(levels):
            if named and named[0] != ref - 1:
                raise SgdglmError(
                    f"In {self.name}, {ref} could be the level {ref} or, as in R, the level in "
                    f"position {ref}. Write ref='{ref}' or ref='{levels[ref - 1]}'."
                )
            return ref - 1
        if not named:
            raise unknown(f"level of {self.name}:", ref, levels)
        return named[0]


def _union(first: pd.Index, second: pd.Index) -> pd.Index:
    both = first.append(second)
    if both.dtype == float and first.dtype != second.dtype and has_long(both):
        both = pd.Index([*first, *second], dtype=object)  # as floats, long IDs would merge
    return both.unique()


def positions(found: pd.Index, levels: pd.Index) -> np.ndarray:
    """Where each label is among `levels`, or −1. A date or a time matches in any ISO spelling."""
    table = levels.get_indexer(found.astype(levels.dtype)).astype(np.int32)
    instants = {k: _instant(found[k]) for k in np.flatnonzero(table < 0)}
    if dated := {k: instant for k, instant in instants.items() if instant is not None}:
        known = {_instant(level): place for place, level in enumerate(levels)}
        table[list(dated)] = [known.get(instant, -1) for instant in dated.values()]
    return table


def _instant(label: Any) -> pd.Timestamp | None:
    if isinstance(label, str) and _DATE.fullmatch(label):
        with suppress(ValueError):
            return pd.Timestamp(label)
    return None


def date_labels(labels: pd.Index) -> pd.Index:
    """The labels with a date spelt one way, whether it was stored as a date or as a midnight."""
    if not len(labels) or _instant(labels[0]) is None:
        return labels
    return pd.Index([label.removesuffix(_MIDNIGHT) for label in labels], dtype=object)


def merged_order(first: pd.Index, second: pd.Index) -> pd.Index:
    """The order of a Categorical's levels, when two parts of the data each declare their own."""
    both = _union(first, second)
    if len(both) == len(first):
        return first
    if len(both) == len(second):
        return second
    # Parts that each sorted their own levels get the order that the whole would have.
    each_sorted = first.is_monotonic_increasing and second.is_monotonic_increasing
    return both.sort_values() if each_sorted and both.inferred_type != "mixed-integer" else both


def look_alikes(levels: Iterable[Any]) -> tuple[str, str] | None:
    """Two text levels that differ only in case, spacing, a final stop or their Unicode form."""
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str):
            plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
            if (first := seen.setdefault(plain, level)) != level:
                return first, level
    return None


def _spellings(level: Any) -> tuple[Any, ...]:
    text = str(level)
    return level, text, text.upper() if isinstance(level, bool) else text.removesuffix(".0")


def encode(value: Any) -> tuple[np.ndarray, Levels]:
    """Integer codes, −1 where missing, and what they stand for."""
    factor = value if isinstance(value, Factor) else Factor(series(value))
    declared = isinstance(factor.values.dtype, pd.CategoricalDtype)
    if declared:
        codes, found = factor.values.array.codes, factor.values.array.categories
    else:
        codes, found = pd.factorize(factor.values)
    items = found.tolist()
    kinds = set(map(type, items))
    if not kinds <= {int, float} and not (len(kinds) == 1 and kinds <= set(_PLAIN)):
        # Dates, intervals and mixtures are known by their text, which can be saved.
        unspoken = _MIDNIGHT if factor.values.attrs.get(WHOLE_DAYS) else ""
        texts = [str(item).removesuffix(unspoken) for item in items]
        merged, items = pd.factorize(np.array(texts, dtype=object))
        codes, items = np.append(merged, -1)[codes], items.tolist()
    values = pd.Index(
        items, dtype=object if isinstance(next(iter(items), ""), str | bool) else None
    )
    levels = Levels(values, values if declared else None, factor.reference, factor.contrast)
    return np.ascontiguousarray(codes, dtype=np.int32), levels
