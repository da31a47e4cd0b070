"""One sequence of numbers for the levels of all the absorbed factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Numbering:
    """The factor with the most levels is the *main* one, and is numbered last.

    Both arrays have an entry for each factor, in the formula's order: `counts` its levels, and
    `columns` its column in the kernels' codes.
    """

    counts: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, counts: Sequence[int]) -> "Numbering":
        return cls(np.array(counts), np.argsort(np.argsort(counts, kind="stable")))

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def main(self) -> int:
        """The main factor's place in the formula."""
        return int(np.argmax(self.columns))

    @property
    def others(self) -> int:
        """How many levels come before the main factor's."""
        return self.span(self.main).start

    def span(self, factor: int) -> slice:
        """The numbers of one factor's levels."""
        start = int(self.counts[self.columns < self.columns[factor]].sum())
        return slice(start, start + int(self.counts[factor]))

    def codes(self, absorbed: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Some rows' codes as kernels take them, from each factor's own."""
        codes = np.empty((len(rows), len(absorbed)), dtype=np.int32)
        for factor, line in enumerate(absorbed):
            np.add(line.take(rows), self.span(factor).start, out=codes[:, self.columns[factor]])
        return codes
