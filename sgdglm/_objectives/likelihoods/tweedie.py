"""The Tweedie distribution, whose variance is φ·μ^power.

Between powers 1 and 2 it is a Poisson number of gamma jumps, and its density is a series (Dunn and
Smyth, 2005). Above 2 it is a tilted stable law, whose density is Zolotarev's integral.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammainc, gammaln, logsumexp, xlogy

from sgdglm._errors import SgdglmError

# A series' terms form a bell. They are summed this many of its widths, and this many terms, out.
_WIDTHS, _EXTRA_TERMS = 7, 6
# In a wide bell, terms this share of a width apart give the sum to rounding, as in the trapezoid
# rule. So a row costs the same however small φ is.
_STRIDE = 0.6
_ROWS = 4096  # summed at a time
# The grids of `_zolotarev`, which leave its result right to about 1e-6.
_LOG_ODDS, _LOG_STARTS = np.linspace(-30, 40, 2801), np.linspace(-30, 16, 231)


def _bell_sum(
    log_term: Callable[[np.ndarray, np.ndarray], np.ndarray], peak: np.ndarray, width: np.ndarray
) -> np.ndarray:
    """log Σ exp(log_term(j, rows)) over j = 1, 2, …, where each row's terms peak near `peak`."""
    found, order = np.empty(len(peak)), np.argsort(peak)
    for start in range(0, len(peak), _ROWS):
        rows = order[start : start + _ROWS]
        reach = _WIDTHS * width[rows] + _EXTRA_TERMS
        first = np.maximum(np.floor(peak[rows] - reach), 1)
        stride = np.where(first > 1, np.maximum(np.floor(_STRIDE * width[rows]), 1), 1)
        count = np.nanmax((peak[rows] + reach + width[rows] - first) / stride, initial=1)
        j = first + stride * np.arange(int(count) + 1)[:, None]
        found[rows] = logsumexp(log_term(j, rows), axis=0) + np.log(stride)
    return found


def _log_series(y: np.ndarray, phi: np.ndarray, power: float) -> np.ndarray:
    """The log of the density's factor that is free of μ, for y > 0 and a power below 2."""
    shape = (2 - power) / (power - 1)  # of one jump
    log_z = shape * np.log(y / (power - 1)) - (1 + shape) * np.log(phi) - np.log(2 - power)
    peak = y ** (2 - power) / (phi * (2 - power))

    def log_term(j: np.ndarray, rows: np.ndarray) -> np.ndarray:
        top = j.max()
        if not top < j.size:
            return j * log_z[rows] - gammaln(j + 1) - gammaln(j * shape)
        every = np.arange(top + 1)
        return j * log_z[rows] - (gammaln(every + 1) + gammaln(every * shape))[j.astype(int)]

    return _bell_sum(log_term, peak, np.sqrt(peak * (power - 1))) - np.log(y)


@lru_cache(maxsize=4)
def _zolotarev(power: float) -> Callable[[np.ndarray], np.ndarray]:
    """The log of the mean of s·exp(s₀ − s) over u from 0 to π, as a function of log s₀.

    s is s₀ at u = 0, and grows without bound. The mean is tabulated by the trapezoid rule, in the
    log odds of u/π. Past the table's ends its log is straight.
    """
    from scipy.interpolate import CubicSpline  # slow to import

    alpha, share, rest = (power - 2) / (power - 1), expit(_LOG_ODDS), expit(-_LOG_ODDS)
    whole = np.log(np.sinc(np.minimum(share, rest)) * np.minimum(1, rest / share))
    parts = sum(k * np.log(np.sinc(k * share)) for k in (alpha, 1 - alpha))
    growth = np.clip((parts - whole) / (1 - alpha), 0, 600)  # log(s / s₀)
    terms = growth - np.outer(np.exp(_LOG_STARTS), np.expm1(growth))
    widths = share * rest * (_LOG_ODDS[1] - _LOG_ODDS[0])
    spline = CubicSpline(_LOG_STARTS, _LOG_STARTS + logsumexp(terms, axis=1, b=widths))

    def extended(x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, _LOG_STARTS[0], _LOG_STARTS[-1])
        return spline(inside) + (x - inside) * np.where(x > inside, 0.5, spline(_LOG_STARTS[0], 1))

    return extended


def _log_stable(y: np.ndarray, phi: np.ndarray, power: float) -> np.ndarray:
    """The same factor as `_log_series`, for a power above 2."""
    start = y ** (2 - power) / (phi * (power - 1) * (power - 2))
    return _zolotarev(power)(np.log(start)) + np.log((power - 2) / y) - start


class Tweedie(NamedTuple):
    """A distribution for each row. The power is above 1."""

    mu: np.ndarray
    phi: np.ndarray
    power: float

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """At zero, the log of the probability."""
        mu, phi, p = self
        if p == 2:
            scaled = y / (mu * phi)
            return np.log(scaled) / phi - scaled - np.log(y) - gammaln(1 / phi)
        if p == 3:
            return -(np.log(2 * np.pi * phi * y**3) + (y / mu - 1) ** 2 / (phi * y)) / 2
        found = (y * mu ** (1 - p) / (1 - p) - mu ** (2 - p) / (2 - p)) / phi
        rows = (y > 0) & (phi > 0)
        found[rows] += (_log_series if p < 2 else _log_stable)(y[rows], phi[rows], p)
        return found

    def cdf(self, y: np.ndarray) -> np.ndarray:
        mu, phi, p = self
        if p > 2:
            raise SgdglmError("Tweedie's distribution function is here only for powers to 2, or 3.")
        rate, shape = mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1)
        scaled = y / (phi * (p - 1) * mu ** (p - 1))

        def log_term(j: np.ndarray, rows: np.ndarray) -> np.ndarray:
            jumps = xlogy(j, rate[rows]) - rate[rows] - gammaln(j + 1)
            return jumps + np.log(gammainc(j * shape, scaled[rows]))

        with np.errstate(divide="ignore"):
            return np.minimum(np.exp(-rate) + np.exp(_bell_sum(log_term, rate, np.sqrt(rate))), 1)
