"""Quantiles of a GLM's new response.

It is given the family's own distribution, widened until its variance also holds that of the
estimated mean. For a Gaussian linear model that is exact.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, gammainc, gammaincinv, gammaln, log_ndtr, ndtr, xlogy

from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate

_TWEEDIE_TWINS = {1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}
_HALVINGS = 40  # of a bracket, which leaves 12 digits
# A Tweedie's Poisson number of claims is summed at this many values, this many deviations each way.
_CLAIMS, _DEVIATIONS = 48, 6
# A Poisson is a negative binomial whose variance is this much above its mean, to within rounding.
_LEAST_EXCESS = 1e-9

Cdf = Callable[[np.ndarray], np.ndarray]


def _distribution_of(family: Family) -> str:
    """The name of the response's distribution, or an error if it has none to draw from."""
    power = family.codes[2]
    if family.name != "tweedie" or 1 < power < 2:
        return family.name
    if power not in _TWEEDIE_TWINS:
        raise SgdglmError(
            f"A Tweedie prediction interval needs a power from 1 to 2, or 3; got {power:g}. "
            'Use interval="confidence".'
        )
    return _TWEEDIE_TWINS[power]


def quantile(
    family: Family, dispersion: float, mu: np.ndarray, se: np.ndarray, w: np.ndarray, z: float
) -> np.ndarray:
    """The quantile at Φ(z) of responses of prior weight w, whose mean is mu ± se."""
    name, level = _distribution_of(family), float(ndtr(z))
    noise = dispersion * family.means(family.eta(mu)).variance / w
    variance = noise + se**2
    if name == "gaussian":
        return mu + z * np.sqrt(dispersion / w + se**2)
    if name == "gamma":
        return gammaincinv(mu**2 / variance, level) * variance / mu
    if name == "binomial":
        trials = np.maximum(np.rint(w), 1)
        effective = trials / (1 + np.minimum(se**2 / (mu * (1 - mu)), 1) * (trials - 1))
        return whole_quantile(_binomial(mu, trials, effective), level, trials) / trials
    ceiling = mu + np.sqrt(variance * level / (1 - level))  # Cantelli's inequality
    if name == "inverse_gaussian":
        return _quantile(_inverse_gaussian(mu, mu**3 / variance), level, ceiling)
    if name == "tweedie":
        return _quantile(_compound_poisson(mu, variance, family.codes[2]), level, ceiling)
    unit = dispersion / w  # the response is a count of these
    excess = np.maximum(variance / (mu * unit) - 1, _LEAST_EXCESS)
    size = mu / unit / excess
    return unit * whole_quantile(
        lambda k: 1 - betainc(k + 1, size, excess / (1 + excess)), level, np.ceil(ceiling / unit)
    )


def prediction_limits(
    estimate: Estimate, eta: np.ndarray, se: np.ndarray, trials: np.ndarray, z: float
) -> np.ndarray:
    """The quantiles at Φ(−z) and Φ(z). They are NaN where the mean or the weight is not valid."""
    family, means = estimate.family, estimate.family.means(eta)
    known = (family, estimate.dispersion, means.mu, se, trials)
    limits = np.array([quantile(*known, side) for side in (-z, z)])
    limits[:, np.isnan(means.variance + trials)] = np.nan
    return limits


def _quantile(cdf: Cdf, level: float, high: np.ndarray) -> np.ndarray:
    low = np.zeros(len(high))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        enough = cdf(middle) >= level
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return low + 0 * high  # NaN stays NaN


def whole_quantile(cdf: Cdf, level: float, high: np.ndarray) -> np.ndarray:
    """The least count whose cdf reaches the level."""
    low = np.zeros(len(high))
    for _ in range(int(np.log2(np.max(high[np.isfinite(high)], initial=1))) + 1):
        middle = (low + high) // 2
        enough = (middle >= high) | (cdf(middle) >= level)
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return high


def _binomial(mu: np.ndarray, trials: np.ndarray, effective: np.ndarray) -> Cdf:
    """The proportion of successes varies as it would in fewer, `effective`, trials."""

    def cdf(k: np.ndarray) -> np.ndarray:
        successes = (k + 0.5) * effective / trials - 0.5
        return betainc(effective - successes, successes + 1, 1 - mu)

    return cdf


def _inverse_gaussian(mu: np.ndarray, shape: np.ndarray) -> Cdf:
    def cdf(y: np.ndarray) -> np.ndarray:
        root = np.sqrt(shape / y)
        return ndtr(root * (y / mu - 1)) + np.exp(2 * shape / mu + log_ndtr(-root * (y / mu + 1)))

    return cdf


def _compound_poisson(mu: np.ndarray, variance: np.ndarray, power: float) -> Cdf:
    """A Poisson number of gamma claims."""
    rate, scale = mu**2 / variance / (2 - power), (power - 1) * variance / mu
    reach = _DEVIATIONS * (np.sqrt(rate) + 1)
    stride = np.ceil(2 * reach / _CLAIMS)
    claims = np.maximum(np.floor(rate - reach), 0) + stride * np.arange(_CLAIMS)[:, None]
    chance = np.exp(xlogy(claims, rate) - rate - gammaln(claims + 1))
    chance /= chance.sum(axis=0)
    shape = claims * (2 - power) / (power - 1)
    return lambda y: (chance * np.where(claims > 0, gammainc(shape, y / scale), 1)).sum(axis=0)
