"""A row's loss and its derivatives, for each link and variance function.

The loss is half the deviance. Links and variances are integer codes, because kernels that take
functions as arguments are compiled anew in every process.
"""

import math

import numpy as np

from sgdglm._kernels.elementary import exp, log
from sgdglm._kernels.jit import inlined, kernel

IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARED, SQRT = range(8)
CONSTANT, BINOMIAL, POISSON, GAMMA, INVERSE_GAUSSIAN, NEGATIVE_BINOMIAL, TWEEDIE = range(7)

# Beyond these the tail probability underflows.
_PROBIT_LIMIT = 37.0
_CLOGLOG_LIMIT = 6.5


@inlined
def inverse_link(link: int, eta: float) -> tuple[float, float, float]:
    """μ, dμ/dη and 1 − μ, each without cancellation. μ is NaN outside the link's domain."""
    if link == LOGIT:
        odds = exp(eta)
        rest = 1 / (1 + odds)
        return odds * rest, odds * rest * rest, rest
    if link == PROBIT:
        z = min(max(eta, -_PROBIT_LIMIT), _PROBIT_LIMIT) / math.sqrt(2)
        return math.erfc(-z) / 2, exp(-z * z) / math.sqrt(2 * math.pi), math.erfc(z) / 2
    if link == CLOGLOG:
        hazard = exp(min(eta, _CLOGLOG_LIMIT))
        rest = exp(-hazard)
        return -math.expm1(-hazard), hazard * rest, rest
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
    else:
        mu, slope = eta, 1.0
    return mu, slope, 1 - mu


@inlined
def _variance(kind: int, shape: float, mu: float, rest: float) -> float:
    """V(μ), or NaN where μ is outside the family's range."""
    if kind == CONSTANT:
        return 1.0
    if kind == BINOMIAL:
        variance = mu * rest if rest > 0 else np.nan
    elif kind == POISSON:
        variance = mu
    elif kind == GAMMA:
        variance = mu * mu
    elif kind == INVERSE_GAUSSIAN:
        variance = mu * mu * mu
    elif kind == NEGATIVE_BINOMIAL:
        variance = mu + mu * mu / shape
    else:
        variance = mu**shape
    return variance if mu > 0 else np.nan


@inlined
def _loss(kind: int, shape: float, y: float, mu: float, rest: float) -> float:
    if kind == CONSTANT:
        return (y - mu) * (y - mu) / 2
    if kind == BINOMIAL:
        return y * log(y / mu) + (1 - y) * log((1 - y) / rest)
    if kind == POISSON:
        return y * log(y / mu) - (y - mu)
    if kind == GAMMA:
        return (y - mu) / mu - log(y / mu)
    if kind == INVERSE_GAUSSIAN:
        return (y - mu) * (y - mu) / (2 * y * mu * mu)
    if kind == NEGATIVE_BINOMIAL:
        return y * log(y / mu) - (y + shape) * math.log1p((y - mu) / (mu + shape))
    a, b = 1 - shape, 2 - shape
    return y**b / (a * b) - y * mu**a / a + mu**b / b


@inlined
def derivatives(
    link: int, kind: int, shape: float, eta: float, y: float
) -> tuple[float, float, float]:
    """The loss's slope in η, the Fisher weight and the squared Pearson residual."""
    mu, slope, rest = inverse_link(link, eta)
    precision = 1 / _variance(kind, shape, mu, rest)
    error = (1 - y) * mu - y * rest if kind == BINOMIAL else mu - y
    ratio = slope * precision
    return error * ratio, slope * ratio, error * precision * error


@inlined
def _fill(
    link: int,
    kind: int,
    shape: float,
    eta: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(eta)):
        mu, _, rest = inverse_link(link, eta[i])
        slope, weight, pearson = derivatives(link, kind, shape, eta[i], y[i])
        undefined = 0 * (eta[i] + weight)  # NaN outside the domain, else zero
        out[0, i] = prior[i] * _loss(kind, shape, y[i], mu, rest) + undefined
        out[1, i] = prior[i] * slope
        out[2, i] = prior[i] * weight
        out[3, i] = prior[i] * pearson


@kernel
def row_terms(
    link: int,
    kind: int,
    shape: float,
    eta: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with each row's loss, slope, Fisher weight and squared Pearson residual."""
    # With the codes as constants the loop has no branch, and is vectorized.
    if link == LOGIT and kind == BINOMIAL:
        _fill(LOGIT, BINOMIAL, shape, eta, y, prior, out)
    elif link == LOG and kind == POISSON:
        _fill(LOG, POISSON, shape, eta, y, prior, out)
    elif link == LOG and kind == GAMMA:
        _fill(LOG, GAMMA, shape, eta, y, prior, out)
    elif link == IDENTITY and kind == CONSTANT:
        _fill(IDENTITY, CONSTANT, shape, eta, y, prior, out)
    else:
        _fill(link, kind, shape, eta, y, prior, out)


@kernel
def means(link: int, kind: int, shape: float, eta: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with each row's μ, dμ/dη and V(μ)."""
    for i in range(len(eta)):
        mu, slope, rest = inverse_link(link, eta[i])
        undefined = 0 * eta[i]
        out[0, i] = mu + undefined
        out[1, i] = slope + undefined
        out[2, i] = _variance(kind, shape, mu, rest) + undefined
