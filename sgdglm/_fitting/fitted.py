"""A finished fit as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._algebra.curvature import Bordered
from sgdglm._design.layout import Layout
from sgdglm._design.spec import Spec
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail
from sgdglm._sources.source import Source


@dataclass(frozen=True, eq=False)
class Fitted:
    """`family` is as it was asked for: the estimate's own has any theta that was estimated."""

    spec: Spec
    family: Family
    options: Options
    estimate: Estimate
    dropped: list[str]  # why rows were left out
    sampled: tuple[str, ...]  # transforms that learnt from a sample
    checksum: int  # of all that was read
    rows_checksum: int  # of the rows used, their response and their weights
    total: int  # rows read, used or not
    incomplete: tuple[str, ...]  # columns whose missing values cost rows
    read_options: Mapping[str, Any] | None = None

    @property
    def layout(self) -> Layout:
        """The columns that were estimated, in the working order."""
        full = self.spec.layout
        return full if self.estimate.rank == full.size else full.select(self.estimate.positions)

    def by_name(self, values: np.ndarray) -> pd.Series:
        """A vector in the working order as a Series on all the columns, NaN where aliased."""
        return pd.Series(self.estimate.spread(values, len(self.spec.names)), self.spec.names)

    def working(self, source: Source) -> Source:
        """The rows in the coordinates of the estimate."""
        return Source(source.store, source.count, self.layout, self.estimate.basis)

    def objective(self, source: Source) -> Glm:
        """The loss that was minimized, on those rows."""
        return Glm(self.working(source), self.estimate.family)

    def information(self, source: Source) -> Bordered:
        """XᵀWX at the estimate. It is formed from those rows if the fit did not keep it."""
        if self.estimate.information is not None:
            return self.estimate.information
        return self.objective(source).sums(self.estimate.theta, Detail.INFORMATION).information
