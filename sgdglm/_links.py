"""The links between a mean μ and a linear predictor η."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from sgdglm._kernels import links as k


class Link(NamedTuple):
    """All that is known of a link, apart from its inverse, which is in the kernels."""

    code: int
    apply: Callable[[Any], Any]  # from μ to η
    statsmodels: str  # the name of its class there
    probability: bool  # every η gives a mean between 0 and 1
    unitless: bool  # η is on a log or probability scale, so a move of 1 is large for any response
    keeps_sign: bool  # η = 0 is a pole or the end of the domain, so no interval crosses it
    ratio: str  # what exp(coefficient) is called
    power: float | None  # η is this power of μ


def _power(code: int, apply: Callable[[Any], Any], statsmodels: str, power: float) -> Link:
    return Link(code, apply, statsmodels, False, False, power != 1, "exp(Est.)", power)


def _probability(code: int, apply: Callable[[Any], Any], statsmodels: str, ratio: str) -> Link:
    return Link(code, apply, statsmodels, True, True, False, ratio, None)


LINKS = {
    "identity": _power(k.IDENTITY, lambda mu: mu, "Identity", 1),
    "log": Link(k.LOG, np.log, "Log", False, True, False, "Ratio", None),
    "logit": _probability(k.LOGIT, logit, "Logit", "Odds ratio"),
    "probit": _probability(k.PROBIT, ndtri, "Probit", "exp(Est.)"),
    "cloglog": _probability(k.CLOGLOG, lambda mu: np.log(-np.log1p(-mu)), "CLogLog", "exp(Est.)"),
    "inverse": _power(k.INVERSE, lambda mu: np.divide(1, mu), "InversePower", -1),
    "inverse_squared": _power(
        k.INVERSE_SQUARED, lambda mu: np.divide(1, mu * mu), "InverseSquared", -2
    ),
    "sqrt": _power(k.SQRT, np.sqrt, "Sqrt", 0.5),
}
