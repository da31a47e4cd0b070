"""How far an estimate is from the MLE: one Newton step, measured in standard errors."""

import numpy as np

from sgdglm._objectives.objective import Sums
from sgdglm._solvers.problem import GlmProblem

# Conjugate gradients stop when the gap is known to this share of its length.
_GAP_TOLERANCE = 0.1
_MOST_PRODUCTS = 300


def newton_gap(
    problem: GlmProblem, theta: np.ndarray, at: Sums, smallest: float, ridge: float = 0.0
) -> np.ndarray:
    """(F + ridge)⁻¹g/N by conjugate gradients, without forming F. `smallest` is about λmin."""
    residual = at.gradient / problem.n
    gap, direction, square = np.zeros(problem.p), residual, residual @ residual
    for _ in range(_MOST_PRODUCTS):
        if not np.sqrt(square) > _GAP_TOLERANCE * smallest * np.linalg.norm(gap):
            break
        product = problem.fisher_product(theta, direction) + ridge * direction
        if not (curvature := direction @ product) > 0:
            break
        gap = gap + square / curvature * direction
        residual = residual - square / curvature * product
        before, square = square, residual @ residual
        direction = residual + square / before * direction
    return gap
