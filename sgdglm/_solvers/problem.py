"""What a solver is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._family import Family
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Objective, Separation, Sums
from sgdglm._sources.source import Batch, Source

# Residuals this small relative to the response, or to its spread, are rounding: the fit is exact.
_EXACT_LEVEL, _EXACT_SPREAD = 1e-27, 1e-22
# How far rounding moves the loss, relative to the loss and to the size of its terms.
_LOSS_ROUNDING, _TERM_ROUNDING = 1e-12, 1e-15
# With this many dense columns, XᵀWX takes about as long as reading the rows.
_COSTLY_COLUMNS = 24


@dataclass
class Progress:
    """Tells a progress bar what a fit is doing."""

    report: Callable[[str], None] = lambda _: None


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
    def is_costly(self) -> bool:
        """Whether forming the information takes most of a sweep's time."""
        return self.objective.traits.dense >= _COSTLY_COLUMNS

    @property
    def is_rough(self) -> bool:
        """Whether to try forming it in float32, which takes half as long."""
        return self.is_costly and self.well_conditioned

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        if batch is None:
            self.progress.report("checking")
        return self.objective.sums(theta, detail, batch)

    def is_exact(self, at: Sums) -> bool:
        floor = max(_EXACT_LEVEL * self.level, _EXACT_SPREAD * self.baseline)
        # Pearson's residuals also vanish where an inverse Gaussian's means are all far too large.
        no_loss = at.loss <= _LOSS_ROUNDING * (self.baseline + self.level)
        return self.objective.traits.estimates_dispersion and at.pearson <= floor and no_loss

    def dispersion(self, at: Sums) -> float:
        """Pearson's estimate. With no degrees of freedom it only sets the scale for stopping."""
        return (
            at.pearson / max(self.nobs - self.p, 1)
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
    full_steps: int = 0
    separation: Separation | None = None
    on_edge: bool = False  # whether the optimum is on the edge of the valid θ
