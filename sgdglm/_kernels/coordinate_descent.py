"""The loops of a penalized fit: its proximal step, and its penalty."""

import numpy as np

from sgdglm._kernels.jit import kernel, wide_vectors


@kernel
def descend(
    matrix: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    theta: np.ndarray,
    gradient: np.ndarray,
    order: np.ndarray,
    sweeps: int,
    enough: float,
) -> float:
    """Coordinate descent on a quadratic plus Σ l1·|θ| + l2·θ²/2, in place.

    `gradient` is the quadratic's at θ. The result is the last sweep's Σ curvature·move², and the
    descent stops once that is `enough`. See Friedman, Hastie and Tibshirani (2010), section 2.2.

    Each sweep has a new order, since a fixed one is far slower where all the columns are correlated
    (Lee and Wright, 2019).
    """
    wide_vectors()
    moved, state = 0.0, 1
    for _ in range(sweeps):
        moved = 0.0
        for k in range(1, len(order)):
            state = (state * 48271) % 0x7FFF_FFFF  # the minimal standard generator
            other = (state * (k + 1)) >> 31
            order[k], order[other] = order[other], order[k]
        for j in order:
            line = matrix[j]
            pull, curvature = line[j] * theta[j] - gradient[j], line[j] + l2[j]
            excess = abs(pull) - l1[j]
            value = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
            move, theta[j] = value - theta[j], value
            if move != 0:
                moved += curvature * move * move
                for k in range(len(theta)):
                    gradient[k] += move * line[k]
        if moved <= enough:
            break
    return moved


@kernel
def add_and_subtract_outer(matrix: np.ndarray, added: np.ndarray, taken: np.ndarray) -> None:
    """matrix += added·addedᵀ − taken·takenᵀ."""
    wide_vectors()
    for j in range(len(added)):
        line, first, second = matrix[j], added[j], taken[j]
        for k in range(len(added)):
            line[k] += first * added[k] - second * taken[k]


@kernel
def penalty_value(l1: np.ndarray, l2: np.ndarray, theta: np.ndarray) -> float:
    total = 0.0
    for j in range(len(theta)):
        if theta[j] != 0:  # `l1` may be infinite
            total += l1[j] * abs(theta[j]) + l2[j] * theta[j] * theta[j] / 2
    return total


@kernel
def least_subgradient(
    l1: np.ndarray, l2: np.ndarray, theta: np.ndarray, gradient: np.ndarray, out: np.ndarray
) -> None:
    wide_vectors()
    for j in range(len(theta)):
        at_zero = -min(max(gradient[j], -l1[j]), l1[j])
        elsewhere = np.copysign(l1[j], theta[j]) + l2[j] * theta[j]
        out[j] = gradient[j] + (at_zero if theta[j] == 0 else elsewhere)
