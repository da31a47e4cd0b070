"""A factor's levels: finding them, merging those of chunks, and putting them in order."""

import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.expressions.text import sort_key
from sgdglm._design.expressions.values import WHOLE_DAYS, Factor, series
from sgdglm._design.reading.level_order import Orders, union
from sgdglm._design.reading.times import MIDNIGHT, codes_by_instant, instant, match_instants
from sgdglm._errors import SgdglmError, listed, unknown

_PLAIN = (bool, int, float, str)


@dataclass(frozen=True)
class Levels:
    """The levels that a factor has in some rows, in order of first use.

    Only a Categorical has `orders`, and it is `ranked` if it is an ordered one. `reference` and
    `contrast` are what the formula chose. `name` is set where the limit on levels applies.
    """

    values: pd.Index
    orders: Orders | None = None
    reference: Any = None
    contrast: Any = None
    name: str | None = None
    ranked: bool = False

    def __post_init__(self) -> None:
        if self.name is not None and len(self.values) > limits.LEVELS:
            raise SgdglmError(
                f"{self.name!r} has over {limits.LEVELS:,} levels, the limit for a factor. "
                "If it is an ID, absorb it after a bar, as in 'y ~ x | id', or leave it out; "
                "if it holds numbers, convert it."
            )

    @cached_property
    def declared(self) -> pd.Index | None:
        """A Categorical's own levels in their order, unused ones included."""
        return self.orders and self.orders.merged(self.ranked)

    def present(self, name: str, codes: np.ndarray, limited: bool) -> "Levels":
        """Only the levels that occur, since an unused one would be a column of zeros."""
        seen = np.zeros(len(self.values), dtype=bool)
        seen[codes] = True
        return replace(self, values=self.values[seen], name=name if limited else None)

    def relabelled(self, labels: list[str]) -> "Levels":
        values = pd.Index(labels, dtype=object)
        return replace(self, values=values, orders=self.orders and Orders((values,)))

    def __add__(self, other: "Levels") -> "Levels":
        orders = self.orders + other.orders if self.orders and other.orders else None
        return replace(self, values=union([self.values, other.values]), orders=orders)

    def checksum(self) -> int:
        return zlib.crc32(repr(self.values.tolist()).encode())

    def ordered(self) -> list[Any]:
        """The levels in a Categorical's order, or else sorted, with `relevel`'s choice first."""
        levels = self.values.tolist()
        if self.declared is not None:
            levels = self.declared[self.declared.isin(self.values)].tolist()
        elif isinstance(levels[0], str):
            levels.sort(key=sort_key)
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


def positions(found: pd.Index, levels: pd.Index) -> np.ndarray:
    """Where each label is among `levels`, or −1. A date or a time matches in any ISO spelling."""
    table = levels.get_indexer(found.astype(levels.dtype)).astype(np.int32)
    if (table < 0).any() and any(map(instant, found[table < 0])):
        table[table < 0] = match_instants(found[table < 0], codes_by_instant(levels))
    return table


def look_alikes(levels: Iterable[Any]) -> tuple[str, str] | None:
    """Two text levels that differ only in case, spacing, a final stop or their Unicode form."""
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str) and seen.setdefault(_appearance(level), level) != level:
            return seen[_appearance(level)], level
    return None


def _appearance(text: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    visible = words if words.isprintable() else "".join(filter(str.isprintable, words))
    return visible.rstrip(".")


def unseen_levels(name: str, unseen: list[Any], levels: pd.Index) -> str:
    """The message for levels that a fit lacks. It spells out a difference that may not show."""
    message = f"{name!r} has a level that the fit never saw: {listed(unseen)}."
    known = {_appearance(level): level for level in levels if isinstance(level, str)}
    for level in unseen:
        if isinstance(level, str) and (alike := known.get(_appearance(level))):
            return f"{message} {level!a} looks like the fit's {alike!a}, but is spelt otherwise."
    return f"{message} Its levels are {listed(levels)}."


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
        suffix = MIDNIGHT if factor.values.attrs.get(WHOLE_DAYS) else ""
        texts = [str(item).removesuffix(suffix) for item in items]
        merged, items = pd.factorize(np.array(texts, dtype=object))
        codes, items = np.append(merged, -1)[codes], items.tolist()
    values = pd.Index(
        items, dtype=object if isinstance(next(iter(items), ""), str | bool) else None
    )
    orders = Orders((values.rename(found.name),)) if declared else None
    ranked = declared and bool(factor.values.dtype.ordered)
    levels = Levels(values, orders, factor.reference, factor.contrast, ranked=ranked)
    return np.ascontiguousarray(codes, dtype=np.int32), levels
