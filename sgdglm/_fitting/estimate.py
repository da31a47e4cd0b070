"""The plain numbers that a fit comes to."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgdglm._design.basis import Basis
from sgdglm._family import Family

NORMAL, STUDENT, RANDOM_SCALING = "normal", "t", "random scaling"


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """All that intervals, tests, regions and predictions know of a fit's error.

    `covariance` is that of the working coordinates: a number (times I), a matrix, or None.
    Random scaling has only `variances`, of the user's coefficients in the working order.
    """

    covariance: Any
    reason: str
    distribution: str = NORMAL
    df: int | None = None
    variances: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """What the optimizer did. `sweeps` only chose the rate or start, or measured the distance."""

    method: str
    rate: Any  # a number, or a matrix in the working coordinates
    rate_origin: str
    passes: int
    converged: bool
    distance: float
    trace: list[float]  # the deviance at the start, and after each pass
    distances: list[float] = field(default_factory=list)  # after each pass, where measured
    sweeps: int = 0
    warm_ups: int = 0
    delay: float = 0.0
    full_batch: bool = False
    widening: tuple[float, float] | None = None  # the least and most of width over the MLE's


@dataclass(frozen=True, eq=False)
class Estimate:
    """`positions` says where each working coordinate's column stands in the formula's order.

    Columns that are not among them are aliased. `standard` is the basis of the standardized
    columns, on which a rate is stated.
    """

    family: Family
    positions: np.ndarray
    basis: Basis
    standard: Basis
    theta: np.ndarray
    uncertainty: Uncertainty
    separated: list[int]  # positions
    witness: np.ndarray | None  # where columns are aliased; see aliasing.Screened
    grouped: bool  # whether a binomial response has proportions, and so can be overdispersed
    nobs: int
    deviance: float
    null_deviance: float
    pearson: float
    dispersion: float
    llf: float
    theta_se: float | None  # of the negative binomial's shape, where that was estimated
    run: Run
    warnings: list[str]

    @property
    def rank(self) -> int:
        return len(self.positions)

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank

    @property
    def parameters(self) -> int:
        """How many the likelihood has, as R counts them for the AIC."""
        return self.rank + (self.family.estimates_dispersion or self.theta_se is not None)

    def spread(self, values: np.ndarray, size: int, fill: float = np.nan) -> np.ndarray:
        """A vector in the working order, put in the formula's order."""
        full = np.full(size, fill)
        full[self.positions] = values
        return full
