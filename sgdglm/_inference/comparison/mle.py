"""statsmodels' MLE on the same design, for comparison only."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Dense, Unknown
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import NORMAL, STUDENT, Estimate, Uncertainty
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._fitting.variances.variance import variance_of, with_variance
from sgdglm._inference import coefficients
from sgdglm._inference.comparison.statsmodels_glm import Arrays, DummyScores, statsmodels_glm
from sgdglm._inference.comparison.statsmodels_joint import has_model, statsmodels_joint
from sgdglm._inference.handle import Handle
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.joint import Joint
from sgdglm._objectives.objective import Sums
from sgdglm._sources.table import Opened

# Unasked, the comparison runs up to a few seconds' work and a few hundred megabytes.
_AUTO_WORK, _AUTO_VALUES = 2e9, 1e7
# Its multinomial takes about the first of these times as long, and the models whose derivatives it
# takes numerically the second.
_MULTINOMIAL, _NUMERICAL = 10, 200
# statsmodels holds about ten copies of the design, so past this many values it won't fit in memory.
_MOST_VALUES = 2e8
# statsmodels has failed if it stops further than this from the maximum, in standard errors.
_FAILED = 0.05


class _Failed(Exception):
    """Where statsmodels stopped, if that is not the maximum."""


@dataclass(frozen=True, eq=False)
class Mle:
    """By position in the formula. Where statsmodels failed, they are NaN and `failure` says how."""

    estimate: np.ndarray
    se: np.ndarray
    df: int | None
    failure: str | None = None


def _size(fitted: Fitted) -> tuple[int, int]:
    """The rows and the coefficients of statsmodels' model, dummies included."""
    return fitted.estimate.nobs, fitted.estimate.rank + fitted.estimate.absorbed


def is_quick(fitted: Fitted) -> bool:
    """Whether to run the comparison unasked."""
    n, p = _size(fitted)
    slower = _MULTINOMIAL if fitted.family.name == "multinomial" else _NUMERICAL
    work = _AUTO_WORK / (1 if fitted.family.is_glm else slower)
    return unavailable(fitted) is None and n * p * p <= work and n * p <= _AUTO_VALUES


def unavailable(fitted: Fitted) -> str | None:
    """Why statsmodels can't fit this model, if it can't."""
    (n, p), family, formula = _size(fitted), fitted.family, fitted.spec.formula
    if fitted.options.firth:
        return "statsmodels has no model with Firth's penalty."
    if not family.is_glm:
        if not has_model(fitted.likelihood):
            return f"statsmodels has no {family.name} model."
        if formula.weights is not None:
            return f"statsmodels has no weights for a {family.name} model."
        if formula.zero_offsets:
            return "statsmodels has no offset for a zero part."
    if n * p <= _MOST_VALUES and p * p <= _MOST_VALUES:
        return None
    dummies = " with dummies for the absorbed factors" * (fitted.effects is not None)
    return (
        f"The data don't fit in memory for statsmodels: the design{dummies} is {n:,} x {p:,}, past "
        f"the limit of {_MOST_VALUES:,.0f} values."
    )


def _check_distance(at: Sums, dispersion: float) -> None:
    if not at.is_finite():
        raise _Failed("outside the link's domain")
    gap = np.linalg.lstsq(at.information.matrix(), at.gradient, rcond=None)[0]
    distance = np.sqrt(abs(at.gradient @ gap) / dispersion) if dispersion > 0 else 0.0
    if distance > _FAILED:
        raise _Failed(f"{distance:.3g} standard errors from the maximum")


def _plain(estimate: Estimate, covariance: np.ndarray) -> Uncertainty:
    df = estimate.df_resid if estimate.family.estimates_dispersion else None
    return Uncertainty(Dense(covariance), "", NORMAL if df is None else STUDENT, df)


def _theirs(fitted: Fitted, rows: Opened) -> Estimate:
    """Our estimate with statsmodels' coefficients and covariance in place of its own."""
    estimate, objective = fitted.estimate, fitted.objective(rows.source)
    if isinstance(objective, Joint):
        theta, covariance = statsmodels_joint(objective)
    else:
        theta, covariance = statsmodels_glm(Arrays.of(objective.source), estimate.family)
    at = objective.sums(theta, objective.traits.errors_from)
    _check_distance(at, estimate.dispersion)
    if estimate.separation is None and at.loss > estimate.deviance / 2 + estimate.dispersion:
        raise _Failed("at a lower maximum of the likelihood")
    uncertainty = _plain(estimate, covariance)
    theirs = replace(estimate, theta=theta, uncertainty=uncertainty, information=at.information)
    return _with_variance(fitted, rows, SourceScores(theirs, objective))


def _with_variance(fitted: Fitted, rows: Opened, scores: Scores) -> Estimate:
    """With the fit's own kind of errors."""
    variance = variance_of(fitted.options, rows.spec)
    return scores.estimate if variance is None else with_variance(scores, variance)


def _theirs_with_dummies(fitted: Fitted, rows: Opened) -> Estimate:
    """The same for absorbed factors. Our effects are in the offset, which the dummies span."""
    estimate, data, p = fitted.estimate, Arrays.of(fitted.working(rows.source)), fitted.layout.size
    theta, covariance = statsmodels_glm(data, estimate.family)
    terms = estimate.family.terms(data.x @ theta + data.offset, data.y, data.weights)
    information = CurvatureMatrix.dense(data.x.T * terms.weight @ data.x)
    at = Sums(terms.loss.sum(), 0.0, 0.0, terms.slope @ data.x, information)
    _check_distance(at, estimate.dispersion)
    theirs = replace(estimate, theta=theta[:p], uncertainty=_plain(estimate, covariance[:p, :p]))
    influence = data.x @ (information.inverse @ np.eye(len(theta), p)) * terms.slope[:, None]
    return _with_variance(fitted, rows, DummyScores(theirs, data, influence))


def fit_mle(fitted: Fitted, handle: Handle) -> Mle:
    if reason := unavailable(fitted):
        raise SgdglmError(reason)
    nothing = np.full(len(fitted.names), np.nan)
    with handle.open(fitted) as rows, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # its score is checked instead
        try:
            theirs = (_theirs if fitted.effects is None else _theirs_with_dummies)(fitted, rows)
        except _Failed as where:
            failure = f"statsmodels failed to find the MLE: it stopped {where}."
            return Mle(nothing, nothing, None, failure)
        except SgdglmError:
            raise
        except (ValueError, IndexError, ArithmeticError, np.linalg.LinAlgError) as error:
            return Mle(nothing, nothing, None, f"statsmodels failed to fit this model: {error}")
    found = coefficients.table(replace(fitted, estimate=theirs))
    found.iloc[fitted.estimate.separated] = np.nan
    return Mle(found["estimate"].to_numpy(), found["se"].to_numpy(), theirs.uncertainty.df)


def comparison(fitted: Fitted, mle: Mle, alpha: float = 0.05) -> pd.DataFrame:
    table = coefficients.table(fitted, alpha)[["estimate", "se", "lower", "upper"]]
    distribution = Uncertainty(Unknown(0), "", NORMAL if mle.df is None else STUDENT, mle.df)
    half = coefficients.critical_value(distribution, alpha) * mle.se
    return table.assign(
        mle_estimate=mle.estimate,
        mle_se=mle.se,
        mle_lower=mle.estimate - half,
        mle_upper=mle.estimate + half,
        difference_in_se=(table["estimate"] - mle.estimate) / mle.se,
        width_ratio=(table["upper"] - table["lower"]) / (2 * half),
    )
