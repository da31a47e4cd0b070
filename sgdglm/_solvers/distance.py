"""How far an estimate is from the MLE: one Newton step, measured in standard errors."""

from dataclasses import dataclass

import numpy as np

from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.problem import GlmProblem, Problem, Solution

# While a step could move some η by this much, the information, and so a rare level's standard
# error, is still changing. The fit then goes on to a fifth of `tol`.
_SETTLED_ETA, _UNSETTLED_SHARE = 0.003, 0.2
# A column that still moves η by this much, so near the MLE, is separated and will never settle.
_RUNAWAY_ETA = 0.5

# Conjugate gradients stop when the gap is known to this share of its length.
_GAP_TOLERANCE = 0.1
_MOST_PRODUCTS = 300


def is_close(problem: Problem, distance: float, gap: np.ndarray, tol: float) -> bool:
    moves = np.abs(gap) * problem.extent
    unsettled = ((moves > _SETTLED_ETA) & (moves < _RUNAWAY_ETA)).any()
    settled = problem.objective.traits.linear or not unsettled
    return distance < (tol if settled else tol * _UNSETTLED_SHARE)


@dataclass(frozen=True, eq=False)
class Measured:
    """θ with the information there, formed in full and in float64."""

    theta: np.ndarray
    at: Sums
    gap: np.ndarray
    distance: float

    def solution(
        self, tol: float, trace: list[float], distances: list[float], full_batch: bool = False
    ) -> Solution:
        return Solution(
            theta=self.theta,
            at=self.at._replace(information=None),
            gap=self.gap,
            passes=len(trace),
            distance=self.distance,
            converged=self.distance < tol,
            trace=trace,
            distances=[*distances[:-1], self.distance],
            information=self.at.information,
            full_steps=int(full_batch),
        )


def measure(problem: Problem, theta: np.ndarray, at: Sums | None = None) -> Measured:
    """`at` is used if it has the information already."""
    if at is None or at.information is None:
        at = problem.sums(theta, Detail.INFORMATION)
    gap = at.information.cholesky.solve(at.gradient)
    return Measured(theta, at, gap, problem.distance(at, gap))


def newton_gap(problem: GlmProblem, theta: np.ndarray, at: Sums, smallest: float) -> np.ndarray:
    """(NF)⁻¹g by conjugate gradients, without forming F. `smallest` is about λmin."""
    residual = at.gradient / problem.n
    gap, direction, square = np.zeros(problem.p), residual, residual @ residual
    for _ in range(_MOST_PRODUCTS):
        if not np.sqrt(square) > _GAP_TOLERANCE * smallest * np.linalg.norm(gap):
            break
        product = problem.fisher_product(theta, direction)
        if not (curvature := direction @ product) > 0:
            break
        gap = gap + square / curvature * direction
        residual = residual - square / curvature * product
        before, square = square, residual @ residual
        direction = residual + square / before * direction
    return gap
