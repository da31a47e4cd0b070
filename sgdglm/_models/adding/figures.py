"""The null deviance and the log-likelihood of the old and new rows together."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.history import History, NullRow
from sgdglm._models.fitted import Fitted

_UNKNOWN = NullRow(np.nan, np.nan)


@dataclass(frozen=True)
class RowFigures:
    """The figures of some rows that don't depend on the coefficients."""

    nobs: int
    weight: float
    saturated: float  # the log-likelihood, less the terms that hold the deviance
    null_deviance: float
    null: NullRow

    def llf(self, family: Family, deviance: float) -> float:
        return float(family.log_likelihood(deviance, self.saturated, self.nobs, self.weight))


def saturated(family: Family, llf: float, deviance: float, nobs: int, weight: float) -> float:
    """What `RowFigures.saturated` is, for rows that have that log-likelihood at that deviance."""
    if deviance <= 0 and family.estimates_dispersion:  # their log-likelihood is infinite
        return 0.0 if family.name == "gaussian" and weight == nobs else np.nan
    return llf - family.log_likelihood(deviance, 0.0, nobs, weight)


def totals_of(fitted: Fitted, history: History) -> RowFigures:
    old = fitted.estimate
    own = saturated(old.family, old.llf, old.deviance, old.nobs, history.weight)
    return RowFigures(old.nobs, history.weight, own, old.null_deviance, history.null)


def reshaped(totals: RowFigures, old: Estimate, ratio: float, fall: float) -> RowFigures:
    """At another shape, which multiplies deviances by `ratio` and costs `fall` in likelihood."""
    saturated = totals.saturated + (ratio - 1) * old.deviance / 2 - fall
    return replace(totals, saturated=saturated, null_deviance=ratio * totals.null_deviance)


def joined(old: RowFigures, new: RowFigures, family: Family, intercept: bool) -> RowFigures:
    null, rise = _joined_null(old.null, new.null, family) if intercept else (old.null, 0.0)
    return RowFigures(
        old.nobs + new.nobs,
        old.weight + new.weight,
        old.saturated + new.saturated,
        old.null_deviance + new.null_deviance + rise,
        null,
    )


def _joined_null(old: NullRow, new: NullRow, family: Family) -> tuple[NullRow, float]:
    """The two as one row, and the deviance that sharing a mean costs them."""
    y, weights = np.array([old, new], dtype=float).T.copy()
    if not np.isfinite(y + weights).all():
        return _UNKNOWN, np.nan
    both = NullRow(float(y @ weights / weights.sum()), float(weights.sum()))
    if y[0] == y[1]:
        return both, 0.0
    return both, float(2 * family.terms(np.full(2, family.eta(both.y)), y, weights).loss.sum())


def inferred_history(fitted: Fitted) -> History:
    """As much of a history as a file of format 1 gives away."""
    old, formula = fitted.estimate, fitted.spec.formula
    weighted = formula.weights is not None or (old.family.is_binomial and old.grouped)
    weight = np.nan if weighted else old.nobs
    return History(float(weight), _inferred_null(fitted, weight))


def _inferred_null(fitted: Fitted, weight: float) -> NullRow:
    old, family = fitted.estimate, fitted.estimate.family
    if old.information is None or not fitted.layout.intercept:
        return _UNKNOWN
    constant = old.basis.from_user(np.eye(old.rank, 1)[:, 0])
    pulled = old.information @ constant
    working, mean_eta = float(pulled @ constant), float(pulled @ old.theta / (pulled @ constant))
    if family.is_linear:
        return NullRow(mean_eta, working)
    if fitted.spec.formula.offsets or np.isnan(weight):
        return _UNKNOWN
    if family.name in ("poisson", "quasipoisson") and family.is_canonical:
        return NullRow(working / weight, weight)  # the working weights add up to the counts
    if not family.is_binomial:
        return _UNKNOWN
    from scipy.optimize import brentq  # slow to import, and few fits come here

    # The null deviance is the entropy of the share of events, which gives it or its complement.
    entropy = min(old.null_deviance / weight / 2, np.log(2))
    share = brentq(lambda m: entr(m) + entr(1 - m) - entropy, 0, 0.5, xtol=1e-15)
    return NullRow(share if mean_eta < family.eta(0.5) else 1 - share, weight)
