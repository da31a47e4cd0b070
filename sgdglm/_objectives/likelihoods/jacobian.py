"""The derivatives of each row's means in its linear predictors, stored by their structure.

With K outcomes a row has K × K such derivatives. An ordinal model's are nearly all zero, and a
multinomial model's are a diagonal plus an outer product, so either takes only about K numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Jacobian(NamedTuple):
    """For each row, a (quantity, predictor) matrix: some single entries, plus outer products.

    Entry k is at `quantities[k]` and `predictors[k]`, and no two are at the same pair.
    """

    shape: tuple[int, int]
    quantities: np.ndarray
    predictors: np.ndarray
    entries: np.ndarray  # (entry, row)
    outer: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # (quantity, row) and (predictor, row)

    @classmethod
    def full(cls, slopes: np.ndarray) -> "Jacobian":
        """From an array of (quantity, predictor, row)."""
        shape = slopes.shape[:2]
        quantities, predictors = np.indices(shape).reshape(2, -1)
        return cls(shape, quantities, predictors, slopes.reshape(len(quantities), -1))

    def times(self, moves: np.ndarray) -> np.ndarray:
        """The change in each (quantity, row) that follows from one in each (predictor, row)."""
        found = np.zeros((self.shape[0], moves.shape[1]))
        for q, a, entry in zip(self.quantities, self.predictors, self.entries, strict=True):
            found[q] += entry * moves[a]
        for left, right in self.outer:
            found += left * np.einsum("ai,ai->i", right, moves)
        return found

    def scaled(self, factors: np.ndarray) -> "Jacobian":
        """With each row's matrix multiplied by that row's factor."""
        outer = tuple((left, right * factors) for left, right in self.outer)
        return self._replace(entries=self.entries * factors, outer=outer)

    def minus(self, other: "Jacobian") -> "Jacobian":
        """The other must have its entries at the same pairs."""
        outer = (*self.outer, *((left, -right) for left, right in other.outer))
        return self._replace(entries=self.entries - other.entries, outer=outer)

    def sizes(self) -> "Jacobian":
        """With every term made positive, which gives a scale for the rounding in `times`."""
        outer = tuple((np.abs(left), np.abs(right)) for left, right in self.outer)
        return self._replace(entries=np.abs(self.entries), outer=outer)

    def of_predictors(self, chosen: Sequence[int]) -> "Jacobian":
        """The derivatives in only those predictors, which are in increasing order."""
        if len(chosen) == self.shape[1]:
            return self
        kept = np.isin(self.predictors, chosen)
        return Jacobian(
            (self.shape[0], len(chosen)),
            self.quantities[kept],
            np.searchsorted(chosen, self.predictors[kept]),
            self.entries[kept],
            tuple((left, right[list(chosen)]) for left, right in self.outer),
        )

    def array(self) -> np.ndarray:
        """In full, as (quantity, predictor, row)."""
        found = np.zeros((*self.shape, self.entries.shape[1]))
        found[self.quantities, self.predictors] = self.entries
        for left, right in self.outer:
            found += left[:, None] * right
        return found
