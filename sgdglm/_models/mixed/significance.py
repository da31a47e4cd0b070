"""Wood's (2013) test that a smooth is zero, in "On p-values for smooth components of an extended
generalized additive model". It is a Wald test on the curve's best-determined directions, of which
there are as many as its df, a number that need not be whole.
"""

import numpy as np
from scipy.special import chdtrc, fdtrc

# Midpoints on each side of the square over which a mixture's tail is averaged.
_POINTS = 200


def _tail(value: float, whole: int, weights: np.ndarray, df: float | None) -> float:
    """P(χ²(whole) + w₁χ²(1) + w₂χ²(1) > value), where a dispersion on `df` divides the left side.

    The sum is χ²(whole + 2) times an independent factor, set by a uniform angle and a beta share.
    """
    grid = (np.arange(_POINTS) + 0.5) / _POINTS
    pair = weights[1] + (weights[0] - weights[1]) * np.cos(grid * np.pi / 2) ** 2
    share = 1 - grid[:, None] ** (2 / whole) if whole else 1.0
    return float(np.mean(_chance(value / (1 - share + share * pair), whole + 2, df)))


def _chance(value: np.ndarray | float, count: int, df: float | None) -> np.ndarray:
    return np.asarray(chdtrc(count, value) if df is None else fdtrc(count, df, value / count))


def smooth_test(
    coefficients: np.ndarray,
    covariance: np.ndarray,
    gram: np.ndarray,
    rank: float,
    df: float | None,
) -> tuple[float, float]:
    """The statistic, χ² or if there is a residual `df` F, and its p-value. `gram` is XᵀWX."""
    sizes, axes = np.linalg.eigh(gram)
    root = (axes * np.sqrt(np.maximum(sizes, 0))).T
    variances, vectors = (each[..., ::-1] for each in np.linalg.eigh(root @ covariance @ root.T))
    known = max(int((variances > variances[0] * np.finfo(float).eps ** 0.9).sum()), 1)
    z = (coefficients @ root.T @ vectors)[:known] / np.sqrt(variances[:known])
    rank = min(max(rank, 1.0), known)
    whole, part = int(rank), rank % 1
    if part < 1e-6:
        statistic = float(z[:whole] @ z[:whole])
        return statistic / (1 if df is None else whole), float(_chance(statistic, whole, df))
    # The last two directions are blended. Their signs are arbitrary, so both ways are averaged.
    plain = z[:whole] @ z[:whole] + part * z[whole] ** 2
    blended = 2 * np.sqrt(part * (1 - part) / 2) * z[whole - 1] * z[whole]
    weights = (1 + part + np.array([1, -1]) * np.sqrt(1 - part**2)) / 2
    pvalue = np.mean([_tail(plain + sign * blended, whole - 1, weights, df) for sign in (1, -1)])
    return float(plain) / (1 if df is None else rank), float(pvalue)
