"""A row's loss and its derivatives, for each link and variance function.

The loss is half the deviance. Nothing is clamped: at every η in the link's domain, each value is
right to rounding, or has overflowed or underflowed as the true one does. So a row never drops out
of a sum unseen. Outside the domain the loss is NaN.
"""

import math

import numpy as np

from sgdglm._kernels.elementary import atanh, exp, log
from sgdglm._kernels.jit import inlined, kernel, wide_vectors
from sgdglm._kernels.links import (
    IDENTITY,
    LOG,
    LOGIT,
    PROBIT,
    bend,
    inverse_link,
    log_mean,
    log_normals,
    log_rest,
)

CONSTANT, BINOMIAL, POISSON, GAMMA, INVERSE_GAUSSIAN, NEGATIVE_BINOMIAL, TWEEDIE = np.arange(7)

# A ratio past this, or below its inverse, may have overflowed, so its logarithm is found otherwise.
_HUGE = 1e300

# The loss, its slope in η, the Fisher weight, the squared Pearson residual, and the loss's own
# second derivative. A binomial loss still lacks the part that depends on y alone.
Row = tuple[float, float, float, float, float]


@inlined
def _times(factor: float, value: float) -> float:
    """The product, which is zero for a zero factor even if the value has overflowed."""
    return 0.0 if factor == 0 else factor * value


@inlined
def _binomial_pearson(y: float, mu: float, rest: float) -> float:
    error = (1 - y) * mu - y * rest
    above = mu if y == 0 else rest if y == 1 else error * error
    return above / (rest if y == 0 else mu if y == 1 else mu * rest)


@inlined
def _logistic(eta: float, y: float) -> Row:
    """`row` for logistic regression, in a form that runs as vectors."""
    odds = exp(-abs(eta))
    shared = 1 / ((1 + odds) * (2 + odds))  # one division for two
    large = (2 + odds) * shared
    mu, rest = (large, odds * large) if eta > 0 else (odds * large, large)
    log1p_odds, weight = 2 * atanh(odds * (1 + odds) * shared), mu * rest
    loss = log1p_odds + ((1 - y) * eta if eta > 0 else -y * eta)
    return loss, (1 - y) * mu - y * rest, weight, _binomial_pearson(y, mu, rest), weight


@inlined
def _binomial(link: int, eta: float, y: float) -> Row:
    event, other = (
        log_normals(eta) if link == PROBIT else (log_mean(link, eta), log_rest(link, eta))
    )
    mu, rest = math.exp(event[0]), math.exp(other[0])
    return (
        -_times(y, event[0]) - _times(1 - y, other[0]) + 0 * (mu + rest),
        -_times(y, event[1]) - _times(1 - y, other[1]),
        -_times(event[1], other[1]),
        _binomial_pearson(y, mu, rest),
        _times(y, event[2]) + _times(1 - y, other[2]),
    )


@inlined
def _gaussian(link: int, eta: float, y: float) -> Row:
    mu, slope, rest = inverse_link(link, eta)
    error, weight = mu - y, slope * slope
    curvature = weight + _times(error * slope, bend(link, eta, mu, rest))
    return error * error / 2, error * slope, weight, error * error, curvature


@inlined
def _in_log_mean(kind: int, shape: float, log_mu: float, mu: float, y: float) -> Row:
    """The loss and its derivatives in log μ, for a family of positive means."""
    ratio = 0.0 if y == 0 else y / mu
    plain = (ratio > 1 / _HUGE) & (ratio < _HUGE)
    log_ratio = log(ratio if plain else y) - (0.0 if plain else log_mu)
    if kind == POISSON:
        loss, slope, weight, curvature = y * log_ratio + (mu - y), mu - y, mu, mu
    elif kind == GAMMA:
        loss, slope, weight, curvature = ratio - 1 - log_ratio, 1 - ratio, 1.0, ratio
    elif kind == INVERSE_GAUSSIAN:
        loss, weight = (1 - ratio) * (1 - ratio) / (2 * y), 1 / mu
        slope, curvature = (1 - ratio) * weight, (2 * ratio - 1) * weight
    elif kind == NEGATIVE_BINOMIAL:
        left, weight = shape / (mu + shape), shape / (1 + shape / mu)
        if mu < 2 * (y + shape):
            shifted = math.log1p((y - mu) / (mu + shape))
        else:
            shifted = math.log(y + shape) - log_mu - math.log1p(shape / mu)
        loss, slope = y * log_ratio - (y + shape) * shifted, weight - y * left
        curvature = (1 + y / shape) * left * weight
    else:
        a, b = 1 - shape, 2 - shape
        weight, seen = math.exp(b * log_mu), _times(y, math.exp(a * log_mu))
        loss = y**b / (a * b) + (np.inf if seen == np.inf else weight / b - seen / a)
        slope, curvature = weight - seen, b * weight - a * seen
    return loss, slope, weight, slope * (1 - ratio), curvature


@inlined
def row(link: int, kind: int, shape: float, eta: float, y: float) -> Row:
    if kind == CONSTANT:
        return _gaussian(link, eta, y)
    if kind == BINOMIAL:
        return _logistic(eta, y) if link == LOGIT else _binomial(link, eta, y)
    mu, (log_mu, rate, fall) = inverse_link(link, eta)[0], log_mean(link, eta)
    loss, slope, weight, pearson, curvature = _in_log_mean(kind, shape, log_mu, mu, y)
    curvature = curvature * rate * rate - _times(fall, slope)
    return loss + 0 * log_mu, slope * rate, weight * rate * rate, pearson, curvature


@kernel
def any_row(link: int, kind: int, shape: float, eta: float, y: float) -> Row:
    """`row`, compiled once for the callers whose codes are not constants."""
    return row(link, kind, shape, eta, y)


@inlined
def derivatives(
    link: int, kind: int, shape: float, eta: float, y: float
) -> tuple[float, float, float]:
    """The loss's slope in η, the Fisher weight and the squared Pearson residual."""
    if link == LOGIT and kind == BINOMIAL:
        return _logistic(eta, y)[1:4]
    return any_row(link, kind, shape, eta, y)[1:4]


@inlined
def _store(found: Row, eta: float, prior: float, out: np.ndarray, i: int) -> None:
    out[0, i] = prior * found[0] + 0 * eta  # NaN if η is not finite
    out[1, i] = prior * found[1]
    out[2, i] = prior * found[2]
    out[3, i] = prior * found[3]
    out[4, i] = prior * found[4]


_COMMON_PAIRS = {(LOGIT, BINOMIAL), (LOG, POISSON), (LOG, GAMMA), (IDENTITY, CONSTANT)}


def row_codes(link: int, kind: int, shape: float) -> tuple[int, int, float | None]:
    """The first arguments of `row_terms`.

    The pairs with loops of their own get None for a shape. numba then leaves out the code for
    all the others, which is a fifth of the time that a first fit spends compiling.
    """
    return link, kind, None if (link, kind) in _COMMON_PAIRS else shape


@kernel
def row_terms(
    link: int,
    kind: int,
    shape: float | None,
    eta: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the five rows of `out` with each `Row`, times its prior weight."""
    wide_vectors()
    if shape is not None:
        for i in range(len(eta)):
            _store(any_row(link, kind, shape, eta[i], y[i]), eta[i], prior[i], out, i)
    # With the codes as constants a loop has no branch, and is vectorized.
    elif kind == BINOMIAL:
        for i in range(len(eta)):
            _store(_logistic(eta[i], y[i]), eta[i], prior[i], out, i)
    elif kind == POISSON:
        for i in range(len(eta)):
            _store(_in_log_mean(POISSON, 1.0, eta[i], exp(eta[i]), y[i]), eta[i], prior[i], out, i)
    elif kind == GAMMA:
        for i in range(len(eta)):
            _store(_in_log_mean(GAMMA, 1.0, eta[i], exp(eta[i]), y[i]), eta[i], prior[i], out, i)
    else:
        for i in range(len(eta)):
            error = eta[i] - y[i]
            _store((error * error / 2, error, 1.0, error * error, 1.0), eta[i], prior[i], out, i)
    if kind == BINOMIAL:
        for i in range(len(eta)):
            if y[i] * (1 - y[i]) > 0:
                out[0, i] += prior[i] * (y[i] * log(y[i]) + (1 - y[i]) * log(1 - y[i]))


@inlined
def _variance(kind: int, shape: float, mu: float, rest: float) -> float:
    """V(μ), or NaN where μ is outside the family's range."""
    if kind == CONSTANT:
        return 1.0
    if kind == BINOMIAL:
        variance = mu * rest if rest >= 0 else np.nan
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
    return variance if mu >= 0 else np.nan


@kernel
def means(link: int, kind: int, shape: float, eta: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with each row's μ, dμ/dη and V(μ). An infinite η gives the limit."""
    for i in range(len(eta)):
        mu, slope, rest = inverse_link(link, eta[i])
        undefined = np.nan if math.isnan(eta[i]) else 0.0
        out[0, i] = mu + undefined
        out[1, i] = slope + undefined
        out[2, i] = _variance(kind, shape, mu, rest) + undefined
