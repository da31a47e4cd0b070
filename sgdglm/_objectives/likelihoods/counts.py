"""The Poisson and negative binomial distributions, with derivatives in log μ and log shape."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, digamma, gammainc, gammaln, polygamma

from sgdglm._objectives.joint import logistic, softplus

LARGEST_LOG = 300.0  # whose exponential can still be squared
# Up to this count, sums over 0, 1, … stand for the gamma function. They stay exact at any shape.
_SUMMED = 2000


class Jet(NamedTuple):
    """A function of each row, with its derivatives in the log shape, if there is one, and log μ."""

    value: np.ndarray
    slopes: np.ndarray  # (parameter, row)
    second: np.ndarray  # (parameter, parameter, row)


def _rising(y: np.ndarray, shape: float) -> np.ndarray:
    """log[Γ(y + shape) / (Γ(shape)·shapeʸ·y!)], and its two derivatives in the log shape."""
    j = np.arange(min(y.max(initial=0), _SUMMED))
    steps = [np.log1p(j / shape) - np.log1p(j), -j / (shape + j), j / (shape + j) / (1 + j / shape)]
    sums = np.zeros((3, len(j) + 1))
    np.cumsum(steps, axis=1, out=sums[:, 1:])
    found = sums.take(y.astype(int), axis=1, mode="clip")
    if len(j) == _SUMMED:
        large = y[y > _SUMMED]
        value = -gammaln(large + 1)
        first = second = 0 * large
        if shape < np.inf:
            value += gammaln(large + shape) - gammaln(shape) - large * np.log(shape)
            first = shape * (digamma(large + shape) - digamma(shape)) - large
            second = first + large + shape**2 * (polygamma(1, large + shape) - polygamma(1, shape))
        found[:, y > _SUMMED] = value, first, second
    return found


def log_probability(eta: np.ndarray, y: np.ndarray | None = None) -> Jet:
    """Of the counts y, or of zero. `eta` is log μ alone for the Poisson, or log shape and log μ."""
    log_mu, count = eta[-1], 0.0 if y is None else y
    if len(eta) == 1:
        mu = np.exp(np.minimum(log_mu, LARGEST_LOG))
        value = -mu if y is None else y * log_mu - mu + _rising(y, np.inf)[0]
        return Jet(value, (count - mu)[None], -mu[None, None])
    shape, ratio = np.exp(eta[0, 0]), log_mu - eta[0, 0]
    constant = np.zeros(3) if y is None else _rising(y, shape)
    log_total, (share, rest), size = softplus(ratio), logistic(ratio), count + shape
    bend, in_shape = size * share * rest, shape * (share - log_total)
    crossed = shape * share - bend
    return Jet(
        constant[0] + count * log_mu - size * log_total,
        np.array([constant[1] + in_shape + count * share, count * rest - shape * share]),
        np.array([[constant[2] + in_shape + crossed, -crossed], [-crossed, -bend]]),
    )


def log_positive(zero: Jet) -> Jet:
    """log P(y > 0), from log P(y = 0)."""
    positive = -np.expm1(zero.value)
    odds = np.exp(zero.value) / positive
    slopes = -odds * zero.slopes
    second = slopes[:, None] * (zero.slopes - slopes) - odds * zero.second
    return Jet(np.log(positive), slopes, second)


def mean_and_variance(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mu = np.exp(eta[-1])
    return mu, mu if len(eta) == 1 else mu + mu * mu / np.exp(eta[0])


def survival(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    """P(Y > y), for y of zero or more."""
    if len(eta) == 1:
        return gammainc(y + 1, np.exp(eta[0]))
    return betainc(y + 1, np.exp(eta[0]), logistic(eta[1] - eta[0])[0])


def truncated_information(eta: np.ndarray, count: Jet, zero: Jet, positive: Jet) -> np.ndarray:
    """A curvature of a count known to be above zero that is never negative, and right on average.

    It is the expected information, but for the part of the log shape's that log μ doesn't explain.
    That has no closed form, and the row's own squared score stands in for it.
    """
    within = positive.slopes[:, None] * zero.slopes[-1] / np.exp(positive.value)
    plain = -zero.slopes[-1]  # the information on log μ, were zeros seen too
    own = np.maximum(plain / np.exp(positive.value) + within[-1, 0], np.finfo(float).tiny)
    if len(eta) == 1:
        return own[None, None]
    scores = count.slopes - positive.slopes
    lean = np.where(own > 1e-12, within[0, 0] / own, 0)
    left = scores[0] - lean * scores[1]
    return np.array([[lean * lean * own + left * left, lean * own], [lean * own, own]])
