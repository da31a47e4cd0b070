"""How far an estimate is from the MLE: one Newton step, measured in standard errors."""

from collections.abc import Callable

import numpy as np

# Conjugate gradients stop when the gap is known to this share of its length.
_GAP_TOLERANCE = 0.1
_MOST_PRODUCTS = 300


def newton_gap(
    times: Callable[[np.ndarray], np.ndarray],
    gradient: np.ndarray,
    smallest: float,
    largest: float = np.inf,
) -> np.ndarray:
    """F⁻¹ times the rows' mean gradient, by conjugate gradients on products with F.

    `smallest` and `largest` are about λmin and λmax. A last step of 2/(λmin + λmax) needs no
    product, and leaves at most (λmax − λmin)/(λmax + λmin) of the error.
    """
    last_step = 2 / (smallest + largest)
    left = 1 - smallest * last_step
    gap, residual = np.zeros(len(gradient)), gradient
    direction, square = residual, residual @ residual
    for _ in range(_MOST_PRODUCTS):
        if not left * np.sqrt(square) > _GAP_TOLERANCE * smallest * np.linalg.norm(gap):
            break
        product = times(direction)
        if not (curvature := direction @ product) > 0:
            break
        gap = gap + square / curvature * direction
        residual = residual - square / curvature * product
        before, square = square, residual @ residual
        direction = residual + square / before * direction
    return gap + last_step * residual
