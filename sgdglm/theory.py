"""What theory says of SGD's variance, and of the rate that makes it least.

The equations are those of Bonakdarpour and Toulis, "Statistical Perspectives of Stochastic
Optimization". `hessian` is J, the mean Hessian of one row's loss, and `gradient_variance` is V, the
variance of its gradient. Neither includes the rate.
"""

import reprlib

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_continuous_lyapunov
from scipy.special import ndtr, ndtri

from sgdglm._errors import SgdglmError

__all__ = [
    "asymptotic_covariance",
    "efficiency",
    "minibatch_factor",
    "optimal_matrix_rate",
    "optimal_rate",
    "overcoverage_bound",
]

_BISECTIONS = 60  # enough to reach a double's precision


def _numbers(name: str, value: object) -> np.ndarray:
    try:
        found = np.asarray(value)
    except ValueError:  # a ragged list
        found = np.asarray(None)
    if found.dtype.kind not in "fiu" or found.size == 0:
        raise SgdglmError(f"{name} must hold real numbers; got {reprlib.repr(value)}.")
    return found.astype(float)


def _number(name: str, value: object) -> float:
    found = _numbers(name, value)
    if found.ndim:
        raise SgdglmError(f"{name} must be one number; got shape {found.shape}.")
    return float(found)


def _square(name: str, value: ArrayLike, size: int | None = None) -> np.ndarray:
    matrix = np.atleast_2d(_numbers(name, value))
    size = size or len(matrix)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise SgdglmError(
            f"{name} must be a finite {size}×{size} matrix; got shape {matrix.shape}."
        )
    return matrix


def _spectrum(hessian: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    matrix = _square("hessian", hessian)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] <= 0 or not np.allclose(matrix, matrix.T, atol=1e-8 * values[-1]):
        raise SgdglmError("hessian must be symmetric and positive definite.")
    return values, vectors


def asymptotic_covariance(
    hessian: ArrayLike, gradient_variance: ArrayLike, rate: ArrayLike
) -> np.ndarray:
    """The limit Σ of n·Var(θₙ) under steps of Γ/n, for a number or a matrix Γ.

    It solves eq. (2), (ΓJ − I/2)Σ + Σ(ΓJ − I/2)ᵀ = ΓVΓᵀ, so J and V need not commute.

    Raises:
        SgdglmError: If an eigenvalue of ΓJ is ½ or less, when the limit is infinite.
    """
    j = _square("hessian", hessian)
    v, identity = _square("gradient_variance", gradient_variance, len(j)), np.eye(len(j))
    gamma = _numbers("rate", rate)
    gamma = _square("rate", gamma if gamma.ndim else np.diag(np.full(len(j), gamma)), len(j))
    smallest = np.linalg.eigvals(gamma @ j).real.min()
    if smallest <= 0.5:
        raise SgdglmError(
            f"The rate is too small for n·Var to have a limit: the least eigenvalue of the rate "
            f"times the Hessian is {smallest:.3g}, and must be above 1/2."
        )
    covariance = solve_continuous_lyapunov(gamma @ j - identity / 2, gamma @ v @ gamma.T)
    return (covariance + covariance.T) / 2


def optimal_rate(hessian: ArrayLike, gradient_variance: ArrayLike) -> float:
    """γ* of eq. (9): the number that minimizes the trace of the asymptotic covariance."""
    values, vectors = _spectrum(hessian)
    v = _square("gradient_variance", gradient_variance, len(values))
    noise = np.einsum("ij,ij->j", vectors, v @ vectors)
    # The trace is Σ γ²vⱼ/(2γλⱼ − 1). It is convex, and its slope changes sign in this bracket.
    low, high = 0.5 / values[0], 1 / values[0]
    for _ in range(_BISECTIONS):
        rate = (low + high) / 2
        slope = noise @ ((rate * values - 1) / (2 * rate * values - 1) ** 2)
        low, high = (low, rate) if slope > 0 else (rate, high)
    return float(high)


def optimal_matrix_rate(hessian: ArrayLike) -> np.ndarray:
    """Γ* of eq. (12), which is J⁻¹ whatever the gradient's variance."""
    values, vectors = _spectrum(hessian)
    return (vectors / values) @ vectors.T


def efficiency(hessian: ArrayLike, gradient_variance: ArrayLike, rate: ArrayLike) -> float:
    """The trace of the Cramér-Rao bound, J⁻¹VJ⁻¹, over that of SGD's covariance. At most 1."""
    reached = asymptotic_covariance(hessian, gradient_variance, rate)
    inverse = optimal_matrix_rate(hessian)
    if not np.trace(reached) > 0:
        raise SgdglmError(
            "gradient_variance must be positive, for there to be any error to compare."
        )
    bound = inverse @ _square("gradient_variance", gradient_variance) @ inverse
    return float(np.trace(bound) / np.trace(reached))


def minibatch_factor(batch_size: int, nobs: int) -> float:
    """The variance of the mean gradient of m rows out of N, over one row's: (N − m)/(m(N − 1))."""
    if not 1 <= _number("batch_size", batch_size) <= _number("nobs", nobs) < np.inf:
        raise SgdglmError(f"batch_size must be from 1 to nobs = {nobs}; got {batch_size}.")
    return (nobs - batch_size) / (batch_size * max(nobs - 1, 1))


def overcoverage_bound(condition_number: float, alpha: float = 0.05) -> float:
    """The most by which an interval at γ₁ = 1/λmin exceeds its level: α − 2Φ(−z√(2 − 1/κ))."""
    if not (_number("condition_number", condition_number) >= 1 and 0 < _number("alpha", alpha) < 1):
        raise SgdglmError(
            "condition_number must be at least 1, and alpha between 0 and 1; "
            f"got {condition_number} and {alpha}."
        )
    return float(alpha - 2 * ndtr(ndtri(alpha / 2) * np.sqrt(2 - 1 / condition_number)))
