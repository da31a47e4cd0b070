"""Residuals, leverage and influence, on the rows that a fit used.

Under freq_weights, a row's figure is that of each one of its repeats.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.limits import MATRIX_COEFFICIENTS
from sgdglm._errors import SgdglmError, choose
from sgdglm._inference.estimability import non_estimable
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.new_rows import fitted_rows
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._models.residuals import Residuals
from sgdglm._objectives.predictors import Linear
from sgdglm._sources.source import Source

_KINDS = ["deviance", "pearson", "response", "working", "standardized", "quantile"]
# A leverage this near to 1 is 1 but for rounding.
_ALL_LEVERAGE = 1 - 1e-8

# From a block and its η, to a line for each of some figures.
RowFunction = Callable[[Linear, np.ndarray], Any]


def on_fitted_rows(fitted: Fitted, handle: Handle, function: RowFunction) -> pd.DataFrame:
    """A column for each of the function's lines, on the labels of the rows that the fit used."""
    theta, parts = fitted.estimate.theta, []
    for index, coded in fitted_rows(fitted, handle):
        with np.errstate(all="ignore"):
            found = [np.array(function(each, each.eta(theta))) for each in fitted.linear(coded)]
        parts.append(pd.DataFrame(np.hstack(found).T, index))
    return pd.concat(parts)


def residuals(fitted: Fitted, handle: Handle, kind: str) -> Any:
    """A Series; but the response residuals of categories have a column for each outcome."""
    outcomes = fitted.likelihood.outcomes
    if outcomes is None or choose("type", kind, _KINDS) != "response":
        return means_and_residuals(fitted, handle, kind)["residual"].rename(None)

    def by_outcome(linear: Linear, eta: np.ndarray) -> Any:
        observed = linear.block.y == np.arange(len(outcomes))[:, None]
        return observed - fitted.likelihood.means(eta).value

    return on_fitted_rows(fitted, handle, by_outcome).set_axis(list(outcomes), axis=1)


def means_and_residuals(fitted: Fitted, handle: Handle, kind: str) -> pd.DataFrame:
    """The columns `mu` and `residual`. For categories, `mu` is the expected rank, from 0."""
    kind = choose("type", kind, _KINDS)
    if kind == "response":
        fitted.require(limits.RESPONSE_RESIDUALS)
    hat = _hat(fitted, handle, "A standardized residual") if kind == "standardized" else None
    likelihood, dispersion = fitted.likelihood, fitted.estimate.dispersion or np.nan
    own = None if kind == "response" else _models_own(fitted, handle, "deviance" if hat else kind)

    def both(linear: Linear, eta: np.ndarray) -> Any:
        value = likelihood.jacobian(eta)[0]
        mu = value[0] if likelihood.outcomes is None else np.arange(len(value)) @ value
        residual = linear.block.y - mu
        if own is not None:
            residual = own(linear.block, eta, residual)
        if hat is not None:
            residual = residual / np.sqrt(dispersion * _unexplained(hat(linear, eta)))
        return mu, residual

    return on_fitted_rows(fitted, handle, both).set_axis(["mu", "residual"], axis=1)


def _models_own(fitted: Fitted, handle: Handle, kind: str) -> Residuals:
    @contextmanager
    def rows() -> Iterator[Source]:
        with handle.open(fitted) as opened:
            yield opened.source

    fitted.require(limits.RESIDUALS[kind])
    return fitted.model.residuals(fitted, kind, rows)


def _hat(fitted: Fitted, handle: Handle, what: str) -> RowFunction:
    """The diagonal of the weighted hat matrix, whatever covariance the fit reports."""
    estimate = fitted.estimate
    fitted.require(limits.HAT)
    information = estimate.information
    if information is None:
        if estimate.rank > MATRIX_COEFFICIENTS:
            raise SgdglmError(
                f"{what} needs the information matrix, but {estimate.rank:,} coefficients are past "
                f"the limit of {MATRIX_COEFFICIENTS:,} for one."
            )
        with handle.open(fitted) as rows:
            information = fitted.information(rows.source)

    def hat(linear: Linear, eta: np.ndarray) -> np.ndarray:
        block = linear.block
        weight = estimate.family.terms(eta[0], block.y, block.weights / block.frequencies).weight
        return np.minimum(weight * block.variances(information.inverse), 1)

    return hat


def _unexplained(leverage: np.ndarray) -> np.ndarray:
    """1 − h. As in R, it is NaN for a row that decides its own fit."""
    return np.where(leverage > _ALL_LEVERAGE, np.nan, 1 - leverage)


def leverage(fitted: Fitted, handle: Handle) -> pd.Series:
    hat = _hat(fitted, handle, "Leverage")
    return on_fitted_rows(fitted, handle, lambda *block: [hat(*block)])[0].rename(None)


def cooks_distance(fitted: Fitted, handle: Handle) -> pd.Series:
    """As R's cooks.distance: from the Pearson residual and the leverage, with no refit."""
    hat, estimate = _hat(fitted, handle, "Cook's distance"), fitted.estimate
    scale = estimate.dispersion * estimate.rank or np.nan  # an exact fit has none

    def distance(linear: Linear, eta: np.ndarray) -> Any:
        block, h = linear.block, hat(linear, eta)
        squared = estimate.family.terms(eta[0], block.y, block.weights / block.frequencies).pearson
        return [squared * h / _unexplained(h) ** 2 / scale]

    return on_fitted_rows(fitted, handle, distance)[0].rename(None)


def separated_rows(fitted: Fitted, handle: Handle) -> pd.Series:
    """Whether each row that the fit used is one that separation fits perfectly."""
    direction = non_estimable(fitted).separation
    return pd.concat(
        pd.Series(direction.moves(coded).beyond() if direction else False, index)
        for index, coded in fitted_rows(fitted, handle)
    )
