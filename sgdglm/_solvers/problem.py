"""What a solver is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgdglm._family import Family
from sgdglm._sources.source import Batch, Source
from sgdglm._sources.sums import Detail, Sums, fisher_product, sums

# Residuals this small relative to the response, or to its spread, are rounding: the fit is exact.
_EXACT_LEVEL, _EXACT_SPREAD = 1e-27, 1e-22
# How far rounding moves the loss, relative to the loss and to the size of its terms.
_LOSS_ROUNDING, _TERM_ROUNDING = 1e-12, 1e-15


@dataclass
class Progress:
    """Counts the sweeps over all rows that a fit makes, and tells a progress bar of each."""

    report: Callable[[str], None] = lambda _: None
    sweeps: int = 0

    def sweep(self, doing: str) -> None:
        self.sweeps += 1
        self.report(doing)


@dataclass(frozen=True, eq=False)
class Problem:
    """A loss to minimize over the working coordinates of a source of full rank."""

    source: Source
    family: Family
    start: np.ndarray
    at_start: Sums  # without a gradient
    baseline: float  # the loss of the default start
    level: float  # Σ w·ȳ²/V(ȳ), the size of the terms that make up the loss
    safe_eta: float  # one inside the link's domain
    reach: np.ndarray  # a typical non-zero of each column: its spread, or a dummy's jump
    extent: np.ndarray  # each column's range
    well_conditioned: bool
    progress: Progress
    warm: bool = False  # whether the start comes from the fit of a like model

    @property
    def n(self) -> int:
        return self.source.count

    @property
    def p(self) -> int:
        return self.source.layout.size

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        if batch is None:
            self.progress.sweep("checking")
        return sums(self.source, self.family, theta, detail, batch)

    def fisher_product(self, theta: np.ndarray, v: np.ndarray) -> np.ndarray:
        self.progress.sweep("measuring the information")
        return fisher_product(self.source, self.family, theta, v)

    def is_exact(self, at: Sums) -> bool:
        floor = max(_EXACT_LEVEL * self.level, _EXACT_SPREAD * self.baseline)
        return self.family.estimates_dispersion and at.pearson <= floor

    def dispersion(self, at: Sums) -> float:
        """Pearson's estimate. With no degrees of freedom it only sets the scale for stopping."""
        return at.pearson / max(self.n - self.p, 1) if self.family.estimates_dispersion else 1.0

    def distance(self, at: Sums, gap: np.ndarray) -> float:
        """From θ to the MLE, in standard errors, given gap = (NF)⁻¹g."""
        return (
            0.0
            if self.is_exact(at)
            else float(np.sqrt(abs(at.gradient @ gap) / self.dispersion(at)))
        )

    def rounding(self, loss: float) -> float:
        return _LOSS_ROUNDING * abs(loss) + _TERM_ROUNDING * self.level


@dataclass(frozen=True, eq=False)
class Solution:
    """`gap` is θ minus the MLE, to first order. `trace` is the deviance after each pass."""

    theta: np.ndarray
    at: Sums
    gap: np.ndarray
    passes: int
    distance: float
    converged: bool
    trace: list[float]
    distances: list[float] = field(default_factory=list)
    inverse_information: Any = None  # (NF)⁻¹, from the methods that form it
    full_batch: bool = False
