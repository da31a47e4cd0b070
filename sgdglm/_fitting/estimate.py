"""The plain numbers that a fit comes to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Coordinates
from sgdglm._family import Family
from sgdglm._fitting.history import History
from sgdglm._objectives.predictors import Design

NORMAL, STUDENT, RANDOM_SCALING = "normal", "t", "random scaling"
# A warning is given as one. A caveat changes how an estimate is read, so every table of it shows
# the caveat. A note is only for the summary.
WARNING, CAVEAT, NOTE = "warning", "caveat", "note"


class Finding(NamedTuple):
    """Something that a user should know about a fit. `findings.py` words them."""

    text: str
    level: str = WARNING


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """All that intervals, tests, regions and predictions know of a fit's error.

    `covariance` is that of the working coordinates. `reason` says where it comes from, or why
    it is unknown.
    Random scaling has only `variances`, of the user's coefficients in the working order.
    `cancelling` has the column indices whose error a sandwich can't see, and which so have none.
    `sandwich` is what a table calls such errors. `max_rank` bounds the covariance's rank, where
    it is a sum over clusters or times.
    """

    covariance: Covariance
    reason: str
    distribution: str = NORMAL
    df: int | None = None
    variances: np.ndarray | None = None
    cancelling: tuple[int, ...] = ()
    sandwich: str | None = None
    max_rank: int | None = None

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
    last_step: bool = False  # whether it ended with a step on all the rows
    full_steps: dict[str, int] = field(default_factory=dict)  # all other such steps, by purpose
    widening: tuple[float, float] | None = None  # the least and most of width over the MLE's


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fit's coefficients, their uncertainty and its figures, without any names or rows.

    `theta` is in the working coordinates of `basis`, and applies to a block of rows as it is.
    `column_indices` says where each entry of θ stands among the coefficients' names. The names that
    it lacks are aliased, and an index past the last name is the log of a shape. `standard` is the
    basis on which a learning rate is stated.
    """

    family: Family
    column_indices: np.ndarray
    designs: tuple[Design, ...]  # for each list of terms, the columns that were estimated
    basis: Coordinates
    standard: Coordinates
    theta: np.ndarray
    gap: np.ndarray  # θ minus the optimum of the loss that was minimized, to first order
    uncertainty: Uncertainty
    separated: list[int]  # column indices
    grouped: bool  # whether a GLM's response has values other than 0 and 1, such as proportions
    nobs: int
    deviance: float
    null_deviance: float
    pearson: float
    dispersion: float
    llf: float
    run: Run
    findings: tuple[Finding, ...] = ()
    information: CurvatureMatrix | None = None  # at the optimum, from the methods that certify it
    separation: np.ndarray | None = None  # where there is separation; a Separation.null_vector
    absorbed: int = 0  # how many absorbed effects are identified
    is_biased: bool = False  # on purpose, by a penalty, so that no interval is expected
    zeroed: int = 0  # how many coefficients a penalty has set to zero
    on_edge: bool = False  # whether the maximum is on the edge of the link's range
    shape_se: float | None = None  # of `family.shape`, where that was estimated
    history: History | None = None  # what add_rows needs of the rows so far

    @property
    def warnings(self) -> list[str]:
        return [finding.text for finding in self.findings if finding.level == WARNING]

    def having(self, findings: Iterable[Finding]) -> "Estimate":
        """With those findings after its own. One that it has already is not repeated."""
        return replace(self, findings=tuple(dict.fromkeys([*self.findings, *findings])))

    @property
    def in_parts(self) -> bool:
        """Whether rows have been added since the first fit."""
        return self.history is not None and self.history.parts > 1

    @property
    def rank(self) -> int:
        return len(self.column_indices)

    @property
    def df_resid(self) -> int:
        return max(self.nobs - self.rank + self.zeroed - self.absorbed, 0)

    @property
    def parameters(self) -> int:
        """How many the likelihood has, as R counts them for the AIC."""
        outside_theta = self.shape_se is not None and self.family.is_glm
        return self.rank + self.absorbed + self.family.estimates_dispersion + outside_theta

    def spread(self, values: np.ndarray, size: int, fill: float = np.nan) -> np.ndarray:
        """A vector in the working order, put in the formula's order."""
        full, named = np.full(size, fill), self.column_indices < size
        full[self.column_indices[named]] = values[named]
        return full
