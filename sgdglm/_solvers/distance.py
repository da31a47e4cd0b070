"""How far an estimate is from the MLE: one Newton step, measured in standard errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sgdglm._design.information import Cholesky
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._sources.sums import Detail, Sums

# While a step could move some η by this much, the information, and so a rare level's standard
# error, is still changing. The fit then goes on to a fifth of `tol`.
_SETTLED_ETA, _UNSETTLED_SHARE = 0.003, 0.2
# A column that still moves η by this much, so near the MLE, is separated and will never settle.
_RUNAWAY_ETA = 0.5
# Under these links η has the response's units, so a move in it is small only beside its own size.
_WITH_UNITS = ("inverse", "inverse_squared", "sqrt")

# Conjugate gradients stop when the gap is known to this share of its length.
_GAP_TOLERANCE = 0.1
_MOST_PRODUCTS = 300


def is_close(problem: Problem, distance: float, gap: np.ndarray, tol: float) -> bool:
    link = problem.family.link
    moves = np.abs(gap) * problem.extent / (abs(problem.safe_eta) if link in _WITH_UNITS else 1)
    settled = link == "identity" or not ((moves > _SETTLED_ETA) & (moves < _RUNAWAY_ETA)).any()
    return distance < (tol if settled else tol * _UNSETTLED_SHARE)


@dataclass(frozen=True, eq=False)
class Measured:
    """θ with the information there, formed in full and in float64."""

    theta: np.ndarray
    at: Sums
    factor: Cholesky
    to_theta: Callable[[np.ndarray], np.ndarray]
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
            inverse_information=self.to_theta(self.to_theta(self.factor.inverse()).T),
            full_batch=full_batch,
        )


def measure(problem: Problem, theta: np.ndarray, at: Sums | None = None) -> Measured:
    """`at` is used if it has the information already."""
    basis = problem.source.basis
    if at is None or at.information is None:
        at = problem.sums(theta, Detail.INFORMATION)
    factor = at.information.stable_factor()
    gap = basis.of_block(factor.solve(basis.gradient_on_block(at.gradient)))
    return Measured(theta, at, factor, basis.of_block, gap, problem.distance(at, gap))


def newton_gap(problem: Problem, theta: np.ndarray, at: Sums, smallest: float) -> np.ndarray:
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
