"""The plain numbers that a fit comes to."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._family import Family
from sgdglm._fitting.history import History
from sgdglm._objectives.predictors import Design

NORMAL, STUDENT, RANDOM_SCALING = "normal", "t", "random scaling"


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """All that intervals, tests, regions and predictions know of a fit's error.

    `covariance` is that of the working coordinates. `reason` says where it comes from, or why
    it is unknown.
    Random scaling has only `variances`, of the user's coefficients in the working order.
    """

    covariance: Covariance
    reason: str
    distribution: str = NORMAL
    df: int | None = None
    variances: np.ndarray | None = None

    @property
    def has_intervals(self) -> bool:
        return self.covariance.known or self.variances is not None


@dataclass(frozen=True, eq=False)
class Run:
    """What the optimizer did. `sweeps` only chose the rate or start, or measured the distance."""

    method: str
    rate: float | Covariance  # a matrix is in the working coordinates
    rate_origin: str
    passes: int
    converged: bool
    distance: float
    trace: list[float]  # the deviance at the start, and after each pass
    certifies: bool  # whether the method runs until it is within `tol` of the MLE
    distances: list[float] = field(default_factory=list)  # after each pass, where measured
    sweeps: int = 0
    warm_ups: int = 0
    delay: float = 0.0
    full_steps: int = 0  # steps on all the rows at once, apart from the last step of a fit
    widening: tuple[float, float] | None = None  # the least and most of width over the MLE's


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fit's coefficients, their uncertainty and its figures, without any names or rows.

    `theta` is in the working coordinates of `basis`, and applies to a block of rows as it is.
    `positions` says where each coordinate stands among the coefficients' names. Those that are not
    among them are aliased, and a position past the last name is the log of a shape. `standard` is
    the basis on which a learning rate is stated. Both bases are `Coordinates`: a `Basis` for a GLM.
    """

    family: Family
    column_indices: np.ndarray
    basis: Any
    standard: Any
    theta: np.ndarray
    uncertainty: Uncertainty
    separated: list[int]  # positions
    null_vector: np.ndarray | None  # where columns are aliased; see aliasing.Screened
    grouped: bool  # whether a binomial response has proportions, and so can be overdispersed
    nobs: int
    deviance: float
    null_deviance: float
    pearson: float
    dispersion: float
    llf: float
    run: Run
    warnings: list[str]
    information: CurvatureMatrix | None = None  # at the optimum, from the methods that certify it
    separation: np.ndarray | None = None  # where there is separation; see Separation.witness
    absorbed: int = 0  # how many absorbed effects are identified
    on_edge: bool = False  # whether the maximum is on the edge of the link's range
    shape_se: float | None = None  # of `family.shape`, where that was estimated
    designs: tuple[Design, ...] = ()  # of a model that is not a GLM; see `Fitted.designs`
    history: History | None = None  # what add_rows needs of the rows so far

    @property
    def rank(self) -> int:
        return len(self.column_indices)

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank - self.absorbed

    @property
    def parameters(self) -> int:
        """How many the likelihood has, as R counts them for the AIC."""
        outside_theta = self.shape_se is not None and not self.designs
        return self.rank + self.absorbed + self.family.estimates_dispersion + outside_theta

    def spread(self, values: np.ndarray, size: int, fill: float = np.nan) -> np.ndarray:
        """A vector in the working order, put in the formula's order."""
        full, named = np.full(size, fill), self.column_indices < size
        full[self.column_indices[named]] = values[named]
        return full
