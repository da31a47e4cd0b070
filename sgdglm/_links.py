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


LINKS = {
    "identity": Link(k.IDENTITY, lambda mu: mu, "Identity", False, False, False, "exp(Est.)"),
    "log": Link(k.LOG, np.log, "Log", False, True, False, "Ratio"),
    "logit": Link(k.LOGIT, logit, "Logit", True, True, False, "Odds ratio"),
    "probit": Link(k.PROBIT, ndtri, "Probit", True, True, False, "exp(Est.)"),
    "cloglog": Link(
        k.CLOGLOG, lambda mu: np.log(-np.log1p(-mu)), "CLogLog", True, True, False, "exp(Est.)"
    ),
    "inverse": Link(
        k.INVERSE, lambda mu: np.divide(1, mu), "InversePower", False, False, True, "exp(Est.)"
    ),
    "inverse_squared": Link(
        k.INVERSE_SQUARED,
        lambda mu: np.divide(1, mu * mu),
        "InverseSquared",
        False,
        False,
        True,
        "exp(Est.)",
    ),
    "sqrt": Link(k.SQRT, np.sqrt, "Sqrt", False, False, True, "exp(Est.)"),
}
