"""The inverse of each link, and the logarithms that keep a loss exact far out in η.

Links are integer codes, because kernels that take functions are compiled anew in every process.
"""

import math
from typing import Any

import numpy as np

from sgdglm._kernels.elementary import atanh, exp, log
from sgdglm._kernels.jit import inlined

# As NumPy integers, since numba compiles a callee once more for each plain constant it is given.
_CODES: Any = np.arange(8)
IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARED, SQRT = _CODES

# From here on the normal tail comes from its continued fraction, of so many terms.
_FAR_TAIL, _FRACTION_TERMS = 8.0, 24
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# Below this hazard, a series replaces a difference that would cancel.
_SMALL_HAZARD = 1e-3

# The logarithm of a probability, its derivative in η, and minus its second derivative.
Logged = tuple[float, float, float]


@inlined
def inverse_link(link: int, eta: float) -> tuple[float, float, float]:
    """μ, dμ/dη and 1 − μ, each without cancellation. μ is NaN outside the link's domain."""
    if link == LOGIT:
        odds = exp(-abs(eta))
        large = 1 / (1 + odds)
        small = odds * large
        return large if eta > 0 else small, small * large, small if eta > 0 else large
    if link == PROBIT:
        z = eta / math.sqrt(2)
        return math.erfc(-z) / 2, math.exp(-z * z - _LOG_ROOT_TWO_PI), math.erfc(z) / 2
    if link == CLOGLOG:
        hazard = math.exp(eta)
        return -math.expm1(-hazard), math.exp(eta - hazard), math.exp(-hazard)
    if link == LOG:
        mu = slope = exp(eta)
    elif link == INVERSE:
        mu = 1 / eta
        slope = -mu * mu
    elif link == INVERSE_SQUARED:
        mu = 1 / math.sqrt(eta)
        slope = -mu * mu * mu / 2
    elif link == SQRT:
        mu, slope = eta * eta if eta > 0 else np.nan, 2 * eta
    else:  # a link without a branch must not pass for the identity
        mu, slope = eta if link == IDENTITY else np.nan, 1.0
    return mu, slope, 1 - mu


@inlined
def exponent(link: int) -> float:
    """k, for the links under which μ = ηᵏ. It is NaN for any other."""
    if link in (INVERSE, INVERSE_SQUARED):
        return -1.0 if link == INVERSE else -0.5
    return 2.0 if link == SQRT else 1.0 if link == IDENTITY else np.nan


@inlined
def bend(link: int, eta: float, mu: float, rest: float) -> float:
    """The second derivative of μ over the first."""
    if link == LOGIT:
        return rest - mu
    if link == PROBIT:
        return -eta
    if link == CLOGLOG:
        return -math.expm1(eta)
    if link == IDENTITY:
        return 0.0
    return 1.0 if link == LOG else (exponent(link) - 1) / eta


@inlined
def log_normals(eta: float) -> tuple[Logged, Logged]:
    """log Φ(η) and log(1 − Φ(η)), each with its derivatives."""
    z = abs(eta)
    density, tail = exp(-z * z / 2 - _LOG_ROOT_TWO_PI), math.erfc(z / math.sqrt(2)) / 2
    if z < _FAR_TAIL:
        excess, log_tail = density / tail - z, log(tail)
    else:
        excess = 0.0
        for k in range(_FRACTION_TERMS, 0, -1):
            excess = k / (z + excess)
        log_tail = -z * z / 2 - _LOG_ROOT_TWO_PI - math.log(z + excess)
    ratio, hazard, log_body = density / (1 - tail), z + excess, -2 * atanh(tail / (2 - tail))
    if eta >= 0:
        return (log_body, ratio, ratio * (ratio + z)), (log_tail, -hazard, hazard * excess)
    return (log_tail, hazard, hazard * excess), (log_body, -ratio, ratio * (ratio + z))


@inlined
def _log_extreme_value(eta: float) -> Logged:
    """log(1 − exp(−exp(η))), with its derivatives."""
    hazard = math.exp(eta)
    if hazard < _SMALL_HAZARD:
        excess = hazard * (1 / 2 + hazard * (1 / 12 - hazard * hazard / 720))
        ratio = 1 - hazard + excess
        return eta - hazard - math.log1p(excess - hazard), ratio, ratio * excess
    mu, slope, rest = inverse_link(CLOGLOG, eta)
    ratio = slope / mu
    fall = ratio * (ratio + hazard - 1) if ratio > 0 else 0.0
    return math.log(mu) if hazard < 1 else math.log1p(-rest), ratio, fall


@inlined
def log_mean(link: int, eta: float) -> Logged:
    """log μ, with its derivatives. The logarithm is not finite where μ is not positive."""
    if link == LOG:
        return eta, 1.0, 0.0
    if link == PROBIT:
        return log_normals(eta)[0]
    if link == CLOGLOG:
        return _log_extreme_value(eta)
    if link == LOGIT:
        _, slope, rest = inverse_link(LOGIT, eta)
        return min(eta, 0) - math.log1p(math.exp(-abs(eta))), rest, slope
    k, eta = exponent(link), eta if eta > 0 else np.nan
    return k * math.log(eta), k / eta, k / eta / eta


@inlined
def log_rest(link: int, eta: float) -> Logged:
    """log(1 − μ), with its derivatives. They are NaN where μ is not strictly between 0 and 1."""
    if link in (PROBIT, LOGIT):
        mirrored = log_mean(link, -eta)
        return mirrored[0], -mirrored[1], mirrored[2]
    if link == CLOGLOG:
        hazard = math.exp(eta)
        return -hazard, -hazard, hazard
    mu, slope, rest = inverse_link(link, eta)
    rest = -math.expm1(eta) if link == LOG else rest
    if not (rest > 0 and (link == LOG or eta > 0)):
        return np.nan, np.nan, np.nan
    ratio, logged = slope / rest, math.log1p(-mu) if mu < rest else math.log(rest)
    return logged, -ratio, ratio * (ratio + bend(link, eta, mu, rest))
