"""What a solver is given, and what it gives back."""

import math
from dataclasses import dataclass, field, fields, replace

import numpy as np

from sgdglm._algebra.curvature import Accuracy, Curvature, CurvatureMatrix
from sgdglm._family import Family
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Objective, Separation, Sums
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Batch, Source

# Residuals this small relative to the response, or to its spread, are rounding: the fit is exact.
_EXACT_LEVEL, _EXACT_SPREAD = 1e-27, 1e-22
# How far rounding moves the loss, relative to the loss and to the size of its terms.
_LOSS_ROUNDING, _TERM_ROUNDING = 1e-12, 1e-15
# With this many dense columns, XᵀWX takes about as long as reading the rows.
_COSTLY_COLUMNS = 24
# A certificate is worth its two sweeps once no column alone has the first of these left to move η,
# nor all together the second, in root mean square. Standard errors are then within about 0.05%.
_NEAR_MOVE, _NEAR_SPREAD = 0.002, 0.0015
# The default `tol`. A looser one loosens those two bounds in proportion.
DEFAULT_TOL = 0.01
# Along a separation, Newton's step always moves η by about 1 (0.1 under the probit), and never by
# less than this.
STILL_MOVING = 0.02
# No step is tried that moves η by more than this in root mean square. A loss can level off far out,
# as the inverse Gaussian's does, and a leap to there would count as a fall.
LONGEST_MOVE = 4.0
# A solve by iteration aims at this share of `tol`, which leaves room for smaller robust errors.
AIM = 0.5


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective of full rank, with a start and the sizes that a solver measures by."""

    objective: Objective
    start: np.ndarray
    at_start: Sums  # without a gradient
    baseline: float  # the loss of the default start
    level: float  # Σ w·ȳ²/V(ȳ), the size of the terms that make up the loss
    reach: np.ndarray  # a typical non-zero of each column: its spread, or a dummy's jump
    extent: np.ndarray  # each column's range
    nobs: int  # the rows that the dispersion is estimated from, each as often as it is repeated
    progress: Progress
    well_conditioned: bool = False
    warm: bool = False  # whether the start comes from the fit of a like model
    unit: float = 1.0  # a large move of η: 1 on a log scale, and otherwise its own typical size

    @property
    def source(self) -> Source:
        return self.objective.source

    @property
    def n(self) -> int:
        """The rows that a pass visits."""
        return self.source.count

    @property
    def p(self) -> int:
        return self.objective.size

    @property
    def df_resid(self) -> int:
        return self.nobs - self.p

    @property
    def is_costly(self) -> bool:
        """Whether forming the information takes most of a sweep's time."""
        return self.objective.traits.dense >= _COSTLY_COLUMNS

    @property
    def is_rough(self) -> bool:
        """Whether to try forming it in float32, which takes half as long."""
        return self.is_costly and self.well_conditioned

    def with_objective(self, objective: Objective, start: np.ndarray, at: Sums) -> "Problem":
        """The same rows under another loss, such as this one with a penalty."""
        same = {each.name: getattr(self, each.name) for each in fields(Problem)}
        return replace(Problem(**same), objective=objective, start=start, at_start=at)

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        if batch is None:
            self.progress.report("checking")
        return self.objective.sums(theta, detail, batch)

    def curvature(self, theta: np.ndarray, at: Sums) -> Curvature:
        """The curvature at θ, given the sums that asked for it."""
        return at.information

    def accuracy(self, at: Sums, tol: float) -> Accuracy:
        """Newton's step must be the finer the nearer it is, to converge quadratically."""
        if self.is_exact(at):
            return Accuracy(math.inf)
        dispersion = self.dispersion(at)
        rough = 0.0 if self.objective.traits.linear else 1 / max(at.loss, dispersion)
        return Accuracy((AIM * tol) ** 2 * dispersion, rough)

    def largest_move(self, gap: np.ndarray) -> float:
        """How far closing the gap in any one coefficient could move a row's η, in its own units."""
        return float((np.abs(gap) * self.extent[: len(gap)]).max(initial=0)) / self.unit

    def is_near(self, at: Sums, gap: np.ndarray, squared: float, tol: float) -> bool:
        """Whether to try for a certificate. `squared` is gapᵀ·information·gap."""
        if self.objective.traits.linear or self.is_exact(at):
            return True
        slack, move = max(1, tol / DEFAULT_TOL), self.largest_move(gap)
        if move > STILL_MOVING and squared < tol**2 * self.dispersion(at):
            return True  # separation, or a far-out row that may not matter
        spread = _NEAR_SPREAD * slack * self.unit
        return move < _NEAR_MOVE * slack and squared < spread**2 * at.weight

    def inspect(self, theta: np.ndarray, at: Sums, gap: np.ndarray, squared: float) -> None:
        """Sees each of Newton's steps before it is taken. A model may raise to begin again."""

    def first_length(self, promised: float, weight: float) -> float:
        """How much of a step to try first. `promised` is −gradient·step on rows of that weight."""
        too_long = self.objective.traits.smooth and promised > LONGEST_MOVE**2 * weight > 0
        return LONGEST_MOVE * (weight / promised) ** 0.5 if too_long else 1.0

    def trial_steps(self, theta: np.ndarray, at: Sums, step: np.ndarray) -> list[np.ndarray]:
        """Newton's step on all the rows, cut to a safe length in each of the ways worth trying."""
        return [step * self.first_length(-at.gradient @ step, at.weight)]

    def is_exact(self, at: Sums) -> bool:
        floor = max(_EXACT_LEVEL * self.level, _EXACT_SPREAD * self.baseline)
        # Pearson's residuals also vanish where an inverse Gaussian's means are all far too large.
        no_loss = at.loss <= _LOSS_ROUNDING * (self.baseline + self.level)
        return self.objective.traits.estimates_dispersion and at.pearson <= floor and no_loss

    def dispersion(self, at: Sums) -> float:
        """Pearson's estimate. With no degrees of freedom it only sets the scale for stopping."""
        return (
            at.pearson / max(self.df_resid, 1)
            if self.objective.traits.estimates_dispersion
            else 1.0
        )

    def in_errors(self, at: Sums, squared: float) -> float:
        """A length in standard errors, from its square in the information's metric."""
        if self.is_exact(at):
            return 0.0
        dispersion = self.dispersion(at)
        return math.sqrt(abs(squared) / dispersion) if 0 < dispersion < math.inf else math.inf

    def distance(self, at: Sums, gap: np.ndarray) -> float:
        """From θ to the MLE, in standard errors, given gap = (NF)⁻¹g."""
        return self.in_errors(at, at.gradient @ gap)

    def rounding(self, loss: float) -> float:
        return _LOSS_ROUNDING * abs(loss) + _TERM_ROUNDING * self.level


@dataclass(frozen=True, eq=False)
class GlmProblem(Problem):
    """The problem of a plain GLM, which the row-by-row methods need."""

    objective: Glm
    safe_eta: float = field(kw_only=True)  # one inside the link's domain

    @property
    def family(self) -> Family:
        return self.objective.family

    def fisher_product(self, theta: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Fv, for the information F of one row."""
        self.progress.report("measuring the information")
        return self.objective.information_times(theta, v) / self.n


@dataclass(frozen=True, eq=False)
class Solution:
    """Where a solver stopped.

    `gap` is θ minus the MLE, to first order. `trace` is the deviance after each pass.
    """

    theta: np.ndarray
    at: Sums
    gap: np.ndarray
    passes: int
    distance: float
    converged: bool
    trace: list[float]
    distances: list[float] = field(default_factory=list)
    information: CurvatureMatrix | None = None  # from the methods that form it
    last_step: bool = False  # whether it ended with a step on all the rows
    gap_error: float = 0.0  # see `Certificate`
    separation: Separation | None = None
    on_edge: bool = False  # whether the optimum is on the edge of the valid θ
