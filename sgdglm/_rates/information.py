"""The information F of one row at some θ: a matrix if the design is narrow, or else an operator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._rates.spectrum import Spectrum, curvatures, lanczos
from sgdglm._solvers.distance import newton_gap
from sgdglm._solvers.problem import GlmProblem

# Up to this many columns, forming F takes less time than the sweeps that it saves.
NARROW = 300
# A design that only its factors make wide has a sparse F, which is stored up to this many values.
_STORED_VALUES = 1_000_000
# float32 gives λmin to a thousandth, if it is at least this share of λmax.
_ROUGH_SPECTRUM = 1e-3
# One step of F⁻¹ is trusted to reach the MLE if it moves η by less than these: in root mean square,
# through a typical value of any one column, and through its whole range. Along a separation, it
# moves η by about 1, or a third under the probit link.
_TAME_SPREAD, _TAME_TYPICAL, _TAME_MOVE = 0.2, 0.15, 1.0


@dataclass(frozen=True, eq=False)
class Formed:
    """F as a matrix. It costs one read of the data, and then nothing."""

    problem: GlmProblem
    theta: np.ndarray
    at: Sums

    @property
    def total(self) -> CurvatureMatrix:
        """N·F."""
        return self.at.information

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.total.matrix() / self.problem.n

    @cached_property
    def spectrum(self) -> Spectrum:
        if not self.at.is_finite():
            return Spectrum(np.nan, np.nan, False)
        values = np.linalg.eigvalsh(self.matrix)
        return Spectrum(max(values[0], 0.0), values[-1], True)

    @property
    def trace(self) -> float:
        return float(self.matrix.trace())

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.matrix @ v

    def gap(self, at: Sums) -> np.ndarray:
        """A θ minus the MLE, to first order, from the sums there."""
        return self.total.cholesky.solve(at.gradient)

    @cached_property
    def is_near_the_mle(self) -> bool:
        """Whether the MLE is finite, and the loss is nearly quadratic from here to there."""
        problem, at = self.problem, self.at
        if not at.is_finite() or problem.family.is_linear:
            return at.is_finite()
        gap = self.gap(at)
        return bool(
            problem.objective.traits.smooth
            and at.gradient @ gap < _TAME_SPREAD**2 * at.weight
            and np.abs(gap * problem.reach).max() < _TAME_TYPICAL
            and problem.largest_move(gap) < _TAME_MOVE
        )


@dataclass(frozen=True, eq=False)
class Swept:
    """F by its products with vectors. Each is a read of the data, unless F is sparse and small."""

    problem: GlmProblem
    theta: np.ndarray
    at: Sums
    is_near_the_mle = False  # that is not known

    @cached_property
    def matrix(self) -> np.ndarray:
        """Only a rate that is itself a matrix asks for this."""
        information = self.problem.sums(self.theta, Detail.INFORMATION).information
        return information.matrix() / self.problem.n

    @cached_property
    def spectrum(self) -> Spectrum:
        # Weights that depend on η set the direction of θ apart, and often make it the flattest.
        return lanczos(self.times, self.theta * (not self.problem.family.is_linear))

    @property
    def trace(self) -> float:
        return float(curvatures(self.problem, self.theta).mean())

    @cached_property
    def _sparse(self) -> CurvatureMatrix | None:
        """N·F with the factors not standardized, where the largest one's part is diagonal."""
        objective, layout = self.problem.objective, self.problem.source.layout
        if layout.dense > NARROW or layout.size * (layout.size - layout.diagonal) > _STORED_VALUES:
            return None
        theta = objective.to_block(self.theta)
        return objective.on_blocks().sums(theta, Detail.INFORMATION).information

    def times(self, v: np.ndarray) -> np.ndarray:
        problem, objective = self.problem, self.problem.objective
        if self._sparse is None:
            return problem.fisher_product(self.theta, v)
        return objective.from_block(self._sparse @ objective.to_block(v)) / problem.n

    def gap(self, at: Sums) -> np.ndarray:
        smallest, largest, _ = self.spectrum
        return newton_gap(self.times, at.gradient / self.problem.n, smallest, largest)


Information = Formed | Swept


def information_at(problem: GlmProblem, theta: np.ndarray) -> Information:
    """One read, which gives the loss and its gradient too."""
    if problem.p > NARROW:
        return Swept(problem, theta, problem.sums(theta, Detail.GRADIENT))
    if problem.is_rough:
        found = Formed(problem, theta, problem.sums(theta, Detail.ROUGH_INFORMATION))
        if found.spectrum.smallest > _ROUGH_SPECTRUM * found.spectrum.largest:
            return found
    return Formed(problem, theta, problem.sums(theta, Detail.INFORMATION))
