"""What a fit estimates beside its coefficients, such as the effects of absorbed factors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sgdglm._design.matrix.coded import CodedRows
from sgdglm._sources.source import Source


@dataclass(frozen=True, eq=False)
class Extras:
    """Most fits have none, which is this class. A model that has some subclasses it.

    They go to Dask's workers with the coefficients, so they hold no rows.
    """

    in_eta: ClassVar[bool] = False  # whether they are part of the linear predictor

    def added(self, coded: CodedRows) -> CodedRows:
        """The rows, with their share of η in the offset. Rows that have none are no longer used."""
        return coded

    def added_to_all(self, source: Source) -> Source:
        """The same for every row of a source."""
        return source

    @property
    def rows_dropped(self) -> Mapping[str, int]:
        """How many complete rows the fit left out for their sake, by the factor at fault."""
        return {}

    @property
    def null_vector(self) -> np.ndarray | None:
        """If they are aliased with the formula's columns or each other, the columns' part."""
        return None

    def null_moves(self, coded: CodedRows) -> np.ndarray | float:
        """What `null_vector` adds to the η of each row used, if its prediction is estimable."""
        return 0.0
