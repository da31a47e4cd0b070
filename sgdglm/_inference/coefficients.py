"""Estimates, standard errors and intervals on the user's own columns."""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.basis import Basis
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Estimate, Uncertainty
from sgdglm._inference.distributions import critical_value, p_value
from sgdglm._inference.fitted import Fitted


def has_intervals(uncertainty: Uncertainty) -> bool:
    return uncertainty.covariance is not None or uncertainty.variances is not None


def working_covariance(estimate: Estimate) -> Any:
    """A number (times I) or a matrix; an error if the fit has neither."""
    uncertainty = estimate.uncertainty
    if uncertainty.variances is not None:
        raise SgdglmError(
            "Random scaling gives an interval for each coefficient alone, and no covariance. "
            'For this, use method="natural" or "implicit".'
        )
    if uncertainty.covariance is None:
        raise SgdglmError(f"This fit has no intervals. {uncertainty.reason}")
    return uncertainty.covariance


def variance_of(covariance: Any, contrasts: np.ndarray) -> np.ndarray:
    """cᵀΣc for each column c of contrasts on the working coordinates."""
    spread = covariance @ contrasts if np.ndim(covariance) else covariance * contrasts
    return np.einsum("ji,ji->i", contrasts, spread)


def picking(basis: Basis, places: np.ndarray) -> np.ndarray:
    """The contrasts on θ that give the user's coefficients at those places in the working order."""
    picks = np.zeros((len(basis.scale), len(places)))
    picks[places, np.arange(len(places))] = 1
    return basis.pull_back(picks)


def user_covariance(basis: Basis, covariance: Any) -> np.ndarray:
    matrix = covariance if np.ndim(covariance) else covariance * np.eye(len(basis.scale))
    return basis.to_user(basis.to_user(matrix).T)


def _variances(basis: Basis, covariance: Any) -> np.ndarray:
    if basis.rotation is not None or len(basis.scale) == 0:
        return user_covariance(basis, covariance).diagonal()
    variances = (covariance.diagonal() if np.ndim(covariance) else covariance) / basis.scale**2
    variances[0] = variance_of(covariance, basis.pull_back(np.eye(len(variances), 1)))[0]
    return variances


def estimates(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients on the user's columns, and their standard errors."""
    estimate, uncertainty = fitted.estimate, fitted.estimate.uncertainty
    variances = (
        np.full(estimate.rank, np.nan) if uncertainty.variances is None else uncertainty.variances
    )
    if uncertainty.covariance is not None:
        variances = _variances(estimate.basis, uncertainty.covariance)
    size = len(fitted.spec.names)
    return (
        estimate.spread(estimate.basis.to_user(estimate.theta), size),
        estimate.spread(np.sqrt(np.maximum(variances, 0)), size),
    )


def table(fitted: Fitted, alpha: float = 0.05) -> pd.DataFrame:
    """estimate, se, statistic, pvalue, lower and upper. A separated column gets no test."""
    beta, se = estimates(fitted)
    usable = se.copy()
    usable[fitted.estimate.separated] = np.nan
    return tested(fitted.estimate.uncertainty, beta, usable, alpha, fitted.spec.names).assign(se=se)


def tested(
    uncertainty: Uncertainty, beta: np.ndarray, se: np.ndarray, alpha: float, names: list[str]
) -> pd.DataFrame:
    """Estimates and their errors, with the tests and intervals that follow."""
    with np.errstate(all="ignore"):
        statistic = beta / se
    half = critical_value(uncertainty, alpha) * se
    columns = {"estimate": beta, "se": se, "statistic": statistic}
    columns |= {
        "pvalue": p_value(uncertainty, statistic),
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
    if not has_intervals(fitted.estimate.uncertainty):
        working_covariance(fitted.estimate)
    return table(fitted, alpha)[["lower", "upper"]]


def square(fitted: Fitted, matrix: np.ndarray) -> pd.DataFrame:
    """A matrix in the working order as a DataFrame on all the columns."""
    names, at = fitted.spec.names, fitted.estimate.positions
    full = np.full((len(names), len(names)), np.nan)
    full[np.ix_(at, at)] = matrix
    return pd.DataFrame(full, names, names, copy=False)


def covariance(fitted: Fitted) -> pd.DataFrame:
    return square(
        fitted, user_covariance(fitted.estimate.basis, working_covariance(fitted.estimate))
    )


def learning_rate(fitted: Fitted) -> float | pd.DataFrame:
    """On the standardized columns, unless the fit was made with standardize=False."""
    estimate = fitted.estimate
    rate = estimate.run.rate
    if np.ndim(rate) == 0:
        return float(rate)
    if estimate.run.method == "natural":  # it works in coordinates of its own
        for _ in range(2):
            rate = estimate.standard.from_user(estimate.basis.to_user(rate)).T
    return square(fitted, rate)
