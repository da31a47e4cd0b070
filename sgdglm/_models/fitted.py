"""A finished fit as plain values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._models import limits
from sgdglm._models.description import Description
from sgdglm._models.extras import Extras
from sgdglm._models.model import Model, Request
from sgdglm._objectives.likelihoods.likelihood import Arrangement, Coefficient, Likelihood
from sgdglm._objectives.objective import Scored
from sgdglm._objectives.predictors import Design, Linear, linear_blocks
from sgdglm._sources.source import Source
from sgdglm._sources.table import Dropped, dropped


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit of any kind of model, with the names and the coding that its numbers refer to.

    `family` is as it was asked for: the estimate's own has any shape that was estimated.
    """

    model: Model
    spec: Spec
    family: Family
    options: Options
    estimate: Estimate
    dropped: list[Dropped]
    sampled: tuple[str, ...]  # transforms that learnt from a sample
    checksum: int  # of all that was read
    rows_checksum: int  # of the rows used, their response and their weights
    total: int  # rows read, used or not
    incomplete: tuple[str, ...]  # columns whose missing values cost rows
    read_options: Mapping[str, Any] | None = None
    extras: Extras = field(default_factory=Extras)
    zeros: tuple[float, float] | None = None  # observed and expected, where there are far too many

    @classmethod
    def of(cls, model: Model, request: Request, estimate: Estimate) -> "Fitted":
        rows, scan = request.rows, request.rows.scan
        return cls(
            model=model,
            spec=rows.spec,
            family=request.family,
            options=request.options,
            estimate=estimate,
            dropped=dropped(scan),
            sampled=rows.sampled,
            checksum=scan.checksum,
            rows_checksum=scan.rows_checksum,
            total=scan.total,
            incomplete=tuple(scan.missing),
        )

    @cached_property
    def likelihood(self) -> Likelihood:
        family, dispersion = self.estimate.family, self.estimate.dispersion
        return self.model.likelihood(family, self.spec, dispersion, self.extras)

    @property
    def description(self) -> Description:
        return self.model.describe(self)

    def refusal(self, what: str) -> str | None:
        """Why this fit can't do that, if `limits.py` says that it can't."""
        names = [*self.model.names(self.family), *limits.names_of_estimate(self.estimate)]
        return limits.refusal([*names, *limits.names_of_design(self.options)], [what])

    def require(self, what: str) -> None:
        if message := self.refusal(what):
            raise SgdglmError(message)

    @property
    def has_checksum(self) -> bool:
        """Whether `checksum` covers all its rows. Those of separate parts can't be combined."""
        return not self.estimate.in_parts

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        """All of `params`, aliased or not. A coefficient's position is its number in this list."""
        return self.likelihood.coefficients(self.spec)

    @cached_property
    def names(self) -> list[str]:
        return self.likelihood.names(self.spec)

    @cached_property
    def terms(self) -> dict[str, list[int]]:
        """The positions of each term's coefficients, over all outcomes."""
        found: dict[str, list[int]] = {}
        for position, coefficient in enumerate(self.coefficients):
            if coefficient.term is not None:
                found.setdefault(coefficient.term, []).append(position)
        return found

    @cached_property
    def parameter_indices(self) -> np.ndarray:
        """Where each coefficient is in θ, or −1 if it is aliased."""
        return self.estimate.spread(np.arange(self.estimate.rank), len(self.names), -1)

    @property
    def specs(self) -> tuple[Spec, ...]:
        """The model's lists of terms: the formula's, and a two-part model's second."""
        return self.likelihood.specs(self.spec)

    @property
    def designs(self) -> tuple[Design, ...]:
        """For each of `specs`, the columns that were estimated and their coordinates."""
        return self.estimate.designs

    @cached_property
    def arrangement(self) -> Arrangement:
        return self.likelihood.arranged(self.spec, self.designs)

    @property
    def layout(self) -> Layout:
        """The formula's columns that were estimated, in the working order."""
        return self.designs[0].layout

    def linear(self, coded: CodedRows, links: bool = False) -> Iterator[Linear]:
        """The likelihood's predictors, or the user's `links`, on the rows that `coded` uses."""
        predictors = self.arrangement.links if links else self.arrangement.predictors
        return linear_blocks(predictors, coded, coded.used())

    def by_name(self, values: np.ndarray) -> pd.Series:
        """A vector in the working order as a Series on all the coefficients, NaN where aliased."""
        return pd.Series(self.estimate.spread(values, len(self.names)), self.names)

    def square(self, matrix: np.ndarray) -> pd.DataFrame:
        """The same for a matrix."""
        full = np.full((len(self.names), len(self.names)), np.nan)
        known = np.flatnonzero(self.parameter_indices >= 0)
        full[np.ix_(known, known)] = matrix[
            np.ix_(self.parameter_indices[known], self.parameter_indices[known])
        ]
        return pd.DataFrame(full, self.names, self.names, copy=False)

    def working(self, source: Source) -> Source:
        """The rows that were fitted, as the last predictor's columns, with any extras in η."""
        _, layout, basis, _, _ = self.arrangement.predictors[-1]
        source = replace(source, layout=layout, basis=basis)
        return self.extras.added_to_all(source)

    def objective(self, source: Source) -> Scored:
        """The loss that was minimized, on those rows, but for any penalty."""
        return self.model.objective(self, source)

    def information(self, source: Source) -> CurvatureMatrix:
        """XᵀWX at the estimate. It is formed from those rows if the fit did not keep it."""
        if self.estimate.information is not None:
            return self.estimate.information
        objective = self.objective(source)
        return objective.sums(self.estimate.theta, objective.traits.errors_from).information
