"""Estimates, standard errors and intervals on the user's own columns."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.matrix.basis import user_variances
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Estimate, Uncertainty
from sgdglm._inference.distributions import check_alpha, critical_value, p_value
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted


def working_covariance(estimate: Estimate) -> Covariance:
    """The covariance of θ, or an error that says why the fit has none."""
    uncertainty = estimate.uncertainty
    if uncertainty.variances is not None:
        raise SgdglmError(
            "Random scaling gives an interval for each coefficient alone, and no covariance. "
            'For this, use method="natural" or "implicit".'
        )
    if not uncertainty.covariance.known:
        raise SgdglmError(f"This fit has no intervals. {uncertainty.reason}")
    return uncertainty.covariance


def estimates(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients on the user's columns, and their standard errors."""
    estimate, uncertainty = fitted.estimate, fitted.estimate.uncertainty
    variances = uncertainty.variances
    if variances is None:
        variances = user_variances(estimate.basis, uncertainty.covariance)
    size = len(fitted.names)
    unknown = (variances < 0) | np.isin(estimate.column_indices, uncertainty.cancelling)
    return (
        estimate.spread(estimate.basis.to_user(estimate.theta), size),
        estimate.spread(np.sqrt(np.where(unknown, np.nan, variances)), size),
    )


def table(fitted: Fitted, alpha: float = 0.05) -> pd.DataFrame:
    """estimate, se, statistic, pvalue, lower and upper. A separated column gets no test."""
    beta, se = estimates(fitted)
    usable = se.copy()
    usable[fitted.estimate.separated] = np.nan
    df = fitted.model.df(fitted, None)
    return tested(fitted.estimate.uncertainty, beta, usable, alpha, fitted.names, df).assign(se=se)


def tested(
    uncertainty: Uncertainty,
    beta: np.ndarray,
    se: np.ndarray,
    alpha: float,
    names: Any,
    df: np.ndarray | None = None,
) -> pd.DataFrame:
    """Estimates and their errors, with the tests and intervals that follow. `df` is `Model.df`."""
    with np.errstate(all="ignore"):
        statistic = beta / se
    if df is None:
        q, pvalue = np.array(critical_value(uncertainty, alpha)), p_value(uncertainty, statistic)
    else:
        q, pvalue = -stdtrit(df, check_alpha(alpha) / 2), 2 * stdtr(df, -np.abs(statistic))
    half = q * se
    columns = {"estimate": beta, "se": se, "statistic": statistic}
    columns |= {
        "pvalue": pvalue,
        "lower": beta - half,
        "upper": beta + half,
    }
    return pd.DataFrame(columns, index=names)


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Ratios, with delta-method errors. The tests stay those of the coefficients."""
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = np.exp(table.filter(["estimate", "lower", "upper", "mle_estimate"]))
        errors = {
            se: table[se] * ratios[se[:-2] + "estimate"] for se in ("se", "mle_se") if se in table
        }
    return table.assign(**ratios, **errors)


def wald_intervals(fitted: Fitted, alpha: float) -> pd.DataFrame:
    if not (fitted.estimate.uncertainty.has_intervals or fitted.estimate.is_biased):
        working_covariance(fitted.estimate)
    return table(fitted, alpha)[["lower", "upper"]]


def covariance(fitted: Fitted) -> pd.DataFrame:
    to_user = fitted.estimate.basis.to_user
    return fitted.square(to_user(to_user(working_covariance(fitted.estimate).matrix()).T))


def learning_rate(fitted: Fitted) -> float | pd.DataFrame:
    """On the standardized columns, unless the fit was made with standardize=False."""
    fitted.require(limits.LEARNING_RATE)
    estimate, rate = fitted.estimate, fitted.estimate.run.rate
    if isinstance(rate, float):
        return rate
    matrix = rate.matrix()
    for _ in range(2):
        matrix = estimate.standard.from_user(estimate.basis.to_user(matrix)).T
    return fitted.square(matrix)
