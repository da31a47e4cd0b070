"""Reading the values of a saved file, each checked for its type and size as it is taken."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sgdglm._errors import listed

T = TypeVar("T")
_LARGEST_COUNT = 2**63 - 1


class Damaged(Exception):
    """A saved file is not as the format says. `load` adds the file's name."""


@dataclass(frozen=True, eq=False)
class Field:
    """A value from a saved file, with the path of keys that led to it."""

    value: Any
    path: str = ""

    def require(self, holds: Any, wanted: str) -> None:
        if not holds:
            raise Damaged(f"{self.path} must be {wanted}")

    def __getitem__(self, key: str) -> "Field":
        self.require(type(self.value) is dict, "an object")
        path = f"{self.path}.{key}".removeprefix(".")
        if key not in self.value:
            raise Damaged(f"it has no {path}")
        return Field(self.value[key], path)

    def optional(self, read: Callable[..., T], *arguments: Any) -> T | None:
        """None for a null, and otherwise `read(self, *arguments)`."""
        return None if self.value is None else read(self, *arguments)

    def entries(self) -> dict[str, "Field"]:
        keyed = type(self.value) is dict and all(type(key) is str for key in self.value)
        self.require(keyed, "an object")
        return {key: self[key] for key in self.value}

    def each(self, size: int | None = None) -> list["Field"]:
        return [Field(item, f"{self.path}[{k}]") for k, item in enumerate(self.sequence(size))]

    def sequence(self, size: int | None = None) -> list[Any]:
        """The items of a list, unchecked."""
        value = self.value.tolist() if isinstance(self.value, np.ndarray) else self.value
        self.require(isinstance(value, list | tuple), "a list")
        self.require(size in (None, len(value)), f"a list of {size}")
        return list(value)

    def flag(self) -> bool:
        self.require(type(self.value) is bool, "true or false")
        return bool(self.value)

    def text(self) -> str:
        self.require(type(self.value) is str, "text")
        return str(self.value)

    def texts(self, size: int | None = None) -> list[str]:
        return [item.text() for item in self.each(size)]

    def one_of(self, choices: Collection[str]) -> str:
        self.require(self.text() in choices, f"one of {listed(choices)}")
        return self.text()

    def count(self, least: int = 0, most: float = _LARGEST_COUNT) -> int:
        limits = f"of {least} or more" if most >= _LARGEST_COUNT else f"from {least} to {most}"
        holds = type(self.value) is int and least <= self.value <= most
        self.require(holds, f"a whole number {limits}")
        return int(self.value)

    def places(self, size: int) -> list[int]:
        """Different positions in a list of that size."""
        found = [item.count(0, size - 1) for item in self.each()]
        self.require(len(set(found)) == len(found), "without repeats")
        return found

    def number(self) -> float:
        """Any number, NaN and the infinities included."""
        self.require(type(self.value) in (int, float), "a number")
        return float(self.value)

    def positive(self) -> float:
        self.require(0 < self.number() < math.inf, "a positive number")
        return self.number()

    def vector(self, size: int | None = None, finite: bool = True) -> np.ndarray:
        items = self.sequence(size)
        self.require(set(map(type, items)) <= {int, float}, "a list of numbers")
        values = np.array(items, dtype=float)
        self.require(not finite or np.isfinite(values).all(), "finite")
        return values

    def matrix(self, rows: int | None, columns: int | None, finite: bool = True) -> np.ndarray:
        """Where `columns` is None, the first row settles it."""
        lines = self.each(rows)
        if columns is None:
            columns = len(lines[0].sequence()) if lines else 0
        values = [line.vector(columns, finite) for line in lines]
        return np.array(values).reshape(len(lines), columns)

    def labels(self) -> tuple[Any, ...]:
        """The levels of a factor, or the outcomes of a response."""
        items = self.sequence()
        types = set(map(type, items))
        alike = types <= {int, float} or types in ({str}, {bool})
        self.require(items and alike, "a list of numbers, of texts, or of true and false")
        self.require(len(set(items)) == len(items), "without repeats")
        return tuple(items)
