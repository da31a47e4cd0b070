"""A model's variables as kernels read them: numbers in place, and factors as integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sgdglm._kernels.gather import address_table

_ARRAYS = (
    "codes",
    "absorbed",
    "clusters",
    "y",
    "weights",
    "offset",
    "trials",
    "frequencies",
    "zero_offset",
    "start",
    "stop",
    "positions",
)


@dataclass(frozen=True, eq=False)
class CodedRows:
    """A run of rows, ready for kernels. Every array has `size` rows.

    `rows` are the numbers of those that the model uses, or None for all. `codes`, `absorbed` and
    `clusters` are int32, with a line for each factor. With two cluster columns, the third line of
    `clusters` is their intersection. `weights` already include `trials` and `frequencies`.
    """

    size: int
    numeric: tuple[np.ndarray, ...]
    codes: np.ndarray
    rows: np.ndarray | None
    y: np.ndarray | None
    weights: np.ndarray | None
    offset: np.ndarray | None
    trials: np.ndarray | None
    absorbed: np.ndarray | None = None
    clusters: np.ndarray | None = None
    frequencies: np.ndarray | None = None
    zero_offset: np.ndarray | None = None
    start: np.ndarray | None = None  # the times of Surv(), whose event is `y`
    stop: np.ndarray | None = None
    positions: np.ndarray | None = None  # among the rows used, in the data's own order

    def arrays(self) -> list[Any]:
        """Every array or None, as `from_arrays` takes them. Rows are the last axis."""
        return [*(getattr(self, name) for name in _ARRAYS), *self.numeric]

    @classmethod
    def from_arrays(cls, size: int, arrays: Sequence[Any]) -> "CodedRows":
        """Rows that are all used."""
        named = dict(zip(_ARRAYS, arrays, strict=False))
        return cls(size, tuple(arrays[len(_ARRAYS) :]), rows=None, **named)

    @property
    def count(self) -> int:
        return self.size if self.rows is None else len(self.rows)

    @cached_property
    def table(self) -> np.ndarray:
        return address_table(self.numeric)

    def __getstate__(self) -> dict[str, Any]:
        """Addresses mean nothing in another process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def used(self, part: slice = slice(None)) -> np.ndarray:
        """The numbers of the rows that are used, or of a slice of them."""
        return np.arange(*part.indices(self.size)) if self.rows is None else self.rows[part]
