"""A model's variables as kernels read them: numbers in place, and factors as integer codes."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sgdglm._kernels.gather import address_table


@dataclass(frozen=True, eq=False)
class CodedRows:
    """A run of rows, ready for kernels. Every array has `size` rows.

    `rows` are the positions of those that the model uses, or None for all.
    """

    size: int
    numeric: tuple[np.ndarray, ...]
    codes: np.ndarray
    rows: np.ndarray | None
    y: np.ndarray | None
    weights: np.ndarray | None
    offset: np.ndarray | None
    trials: np.ndarray | None
    cluster: np.ndarray | None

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
        """The positions of the rows that are used, or of a slice of them."""
        return np.arange(*part.indices(self.size)) if self.rows is None else self.rows[part]
