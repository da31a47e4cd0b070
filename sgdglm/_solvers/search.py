"""The state that the stages of a solve hand on to one another."""

from dataclasses import dataclass, field

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED
from sgdglm._objectives.objective import Sums
from sgdglm._solvers.certificate import Certificate, certify
from sgdglm._solvers.problem import Problem, Solution


@dataclass
class Search:
    """The best θ so far, with the record of the passes that led to it."""

    problem: Problem
    tol: float
    most_passes: int
    theta: np.ndarray
    loss: float
    trace: list[float] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)
    on_edge: bool = False
    certificate: Certificate | None = None  # the last one tried, if θ has not moved since

    @property
    def is_over(self) -> bool:
        certified = self.certificate is not None and self.certificate.holds
        return certified or len(self.trace) >= self.most_passes

    def improves(self, at: Sums) -> bool:
        return at.is_finite() and at.loss <= self.loss + self.problem.rounding(self.loss)

    def move(self, theta: np.ndarray, loss: float) -> None:
        self.theta, self.loss, self.certificate = theta, loss, None

    def record(self, distance: float, loss: float | None = None) -> None:
        """Count a pass. `loss` is an estimate, for a pass that ends without a sweep."""
        self.trace.append(2 * (self.loss if loss is None else loss))
        self.distances.append(distance)
        self.problem.progress.passes += 1

    def certify(self, at: Sums | None = None) -> None:
        self.certificate = certify(self.problem, self.theta, self.tol, at)

    def ending(self) -> Certificate:
        """The certificate of where the search has stopped, whether or not it holds."""
        self.certificate = self.certificate or certify(self.problem, self.theta, self.tol)
        return self.certificate

    def solution(self) -> Solution:
        found = self.ending()
        return Solution(
            theta=found.theta,
            at=found.at._replace(information=NOT_FORMED),
            gap=found.gap,
            passes=len(self.trace),
            distance=found.distance,
            converged=found.holds,
            trace=[*self.trace[:-1], 2 * found.at.loss],
            distances=[*self.distances[:-1], found.distance],
            information=found.at.information,
            last_step=found.stepped,
            gap_error=found.gap_error,
            separation=found.separation,
            on_edge=self.on_edge,
        )
