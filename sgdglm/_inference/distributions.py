"""Quantiles and p-values of a fit's statistics, whichever distribution they follow."""

from functools import cache
from numbers import Real

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import RANDOM_SCALING, STUDENT, Uncertainty

_NODES = 200  # of the quadrature for random scaling; its error is below 1e-8


def check_alpha(alpha: float) -> float:
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise SgdglmError(f"alpha must be between 0 and 1, such as 0.05; got {alpha!r}.")
    return float(alpha)


@cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(_NODES)


def _random_scaling_tail(statistic: np.ndarray) -> np.ndarray:
    """P(|W(1)| > t·√∫B²), for a Brownian motion W and its bridge B, which are independent.

    Craig's formula writes the normal tail as a mean of exponentials, and the Laplace transform of
    ∫B² is known, so the probability is the mean of √(u/sinh u) at u = t/sin φ, φ in (0, π/2).
    """
    nodes, weights = _quadrature()
    u = np.maximum(np.asarray(statistic)[..., None], 1e-300) / np.sin((nodes + 1) * np.pi / 4)
    return np.sqrt(2 * u / -np.expm1(-2 * u)) * np.exp(-u / 2) @ weights / 2


def p_value(uncertainty: Uncertainty, statistic: np.ndarray) -> np.ndarray:
    """Two-sided."""
    size = np.abs(statistic)
    if uncertainty.distribution == RANDOM_SCALING:
        return _random_scaling_tail(size)
    return 2 * (
        stdtr(uncertainty.df, -size) if uncertainty.distribution == STUDENT else ndtr(-size)
    )


def critical_value(uncertainty: Uncertainty, alpha: float) -> float:
    alpha = check_alpha(alpha)
    if uncertainty.distribution == RANDOM_SCALING:
        from scipy.optimize import brentq  # slow to import

        return float(brentq(lambda t: _random_scaling_tail(t) - alpha, 0, 2000))
    student = uncertainty.distribution == STUDENT
    return -float(stdtrit(uncertainty.df, alpha / 2) if student else ndtri(alpha / 2))
