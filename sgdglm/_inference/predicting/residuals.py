"""Residuals, leverage and influence, on the rows that a fit used.

Under freq_weights, a row's figure is that of each one of its repeats.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sgdglm._design import limits
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError, choose
from sgdglm._fitting.tweedie_power import tweedie_dispersion
from sgdglm._inference.estimability import non_estimable
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.new_rows import fitted_rows
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.likelihoods.glm import GlmLikelihood
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.predictors import Linear

_KINDS = ["deviance", "pearson", "response", "working", "standardized", "quantile"]
# A leverage this near to 1 is 1 but for rounding.
_ALL_LEVERAGE = 1 - 1e-8
# Tail areas below these have lost their digits: the upper one to 1 − P, the lower to underflow.
_UPPER_TAIL, _LOWER_TAIL = 1e-13, 1e-300
# Keeps the draws of quantile residuals apart from any that a user makes with the same seed.
_STREAM = 7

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
    _check_kind(fitted, kind)
    likelihood, dispersion = fitted.likelihood, fitted.estimate.dispersion or np.nan
    hat = _hat(fitted, handle, "A standardized residual") if kind == "standardized" else None
    if kind == "quantile" and fitted.family.name == "tweedie":
        dispersion = _tweedie_dispersion(fitted, handle) or np.nan
        likelihood = GlmLikelihood(fitted.estimate.family, dispersion)
    rng = np.random.default_rng(np.random.SeedSequence(fitted.options.seed, spawn_key=(_STREAM,)))

    def both(linear: Linear, eta: np.ndarray) -> Any:
        block, (value, slopes) = linear.block, likelihood.means(eta)
        mu = value[0] if likelihood.outcomes is None else np.arange(len(value)) @ value
        error = block.y - mu
        if kind in ("response", "working"):
            return mu, error if kind == "response" else error / slopes[0, 0]
        if kind == "pearson":
            return mu, np.copysign(np.sqrt(_pearson(fitted, block, eta, error)), error)
        size = np.sqrt(np.maximum(likelihood.deviances(eta, block), 0) / block.frequencies)
        signed = size if fitted.family.name == "multinomial" else np.copysign(size, error)
        if hat is not None:
            return mu, signed / np.sqrt(dispersion * _unexplained(hat(linear, eta)))
        if kind == "quantile":
            return mu, _quantile(fitted, likelihood, block, eta, rng, signed / np.sqrt(dispersion))
        return mu, signed

    return on_fitted_rows(fitted, handle, both).set_axis(["mu", "residual"], axis=1)


def _check_kind(fitted: Fitted, kind: str) -> None:
    family, has_outcomes = fitted.estimate.family, fitted.likelihood.outcomes is not None
    if kind == "working" and not family.is_glm:
        why = "has more than one linear predictor"
    elif kind == "pearson" and has_outcomes:
        why = "has categories, which have no mean or variance"
    elif kind == "quantile" and family.name == "multinomial":
        why = "has categories in no order"
    elif kind == "quantile" and family.name.startswith("quasi"):
        why = "gives a mean and a variance but no distribution"
    else:
        return
    raise SgdglmError(
        f'The {family.name} family {why}, so it has no {kind} residuals. Use "deviance" or '
        '"response".'
    )


def _pearson(fitted: Fitted, block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The squared Pearson residuals."""
    family, weights = fitted.estimate.family, block.weights / block.frequencies
    if family.is_glm:
        return family.terms(eta[0], block.y, weights).pearson
    return np.asarray(weights * error**2 / fitted.likelihood.variance(eta))


def _tweedie_dispersion(fitted: Fitted, handle: Handle) -> float:
    """By maximum likelihood. A heavy tail inflates Pearson's, and with it the chance of a zero."""
    estimate = fitted.estimate
    if (power := estimate.family.codes[2]) == 1:
        return estimate.dispersion
    with handle.open(fitted) as rows:
        source = fitted.working(rows.source)
        bare = source.laid_out(source.layout.select([]))
        return tweedie_dispersion(bare, power, estimate.deviance, estimate.nobs)[0]


def _quantile(
    fitted: Fitted,
    likelihood: Likelihood,
    block: Block,
    eta: np.ndarray,
    rng: np.random.Generator,
    far_out: np.ndarray,
) -> np.ndarray:
    """Dunn and Smyth's randomized residuals. `far_out` stands in where a tail area is lost."""
    family, y = fitted.estimate.family, block.y
    if family.is_binomial and not fitted.estimate.grouped and block.coded.trials is None:
        block = replace(block, coded=replace(block.coded, weights=None, frequencies=None))
    counts = y if family.name == "negative_binomial" else np.zeros(1)
    if (family.is_glm and family.fractional(y, block.trials).any()) or (counts % 1).any():
        raise SgdglmError(
            f"Quantile residuals of the {family.name} family need whole counts, and the response "
            'has others. For a rate, fit the count with offset(log(exposure)); or use "deviance".'
        )
    below, upto = likelihood.cdf(eta, y, block)
    area = below + rng.random(len(y)) * (upto - below)
    return np.where((area < _LOWER_TAIL) | (area > 1 - _UPPER_TAIL), far_out, ndtri(area))


def _hat(fitted: Fitted, handle: Handle, what: str) -> RowFunction:
    """The diagonal of the weighted hat matrix, whatever covariance the fit reports."""
    estimate = fitted.estimate
    if not estimate.family.is_glm:
        raise SgdglmError(
            f"{what} needs the hat matrix of a GLM, but the {estimate.family.name} family has more "
            'than one linear predictor. Use residuals("deviance").'
        )
    if fitted.effects is not None:
        raise SgdglmError(
            f"{what} needs the absorbed effects' share of the hat matrix, which the fit does not "
            "form. To have it, move the factor before the bar."
        )
    information = estimate.information
    if information is None:
        if estimate.rank > limits.MATRIX_COEFFICIENTS:
            raise SgdglmError(
                f"{what} needs the information matrix, but {estimate.rank:,} coefficients are past "
                f"the limit of {limits.MATRIX_COEFFICIENTS:,} for one."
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
