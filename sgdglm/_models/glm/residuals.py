"""A GLM's residuals."""

from dataclasses import replace
from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._fitting.tweedie_power import tweedie_dispersion
from sgdglm._models.fitted import Fitted
from sgdglm._models.residuals import OpenRows, Residuals, deviance_residuals, quantile_residuals
from sgdglm._objectives.likelihoods.glm import GlmLikelihood


def residuals(fitted: Fitted, kind: str, rows: OpenRows) -> Residuals:
    family = fitted.estimate.family

    def pearson(block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
        squares = family.terms(eta[0], block.y, block.weights / block.frequencies).pearson
        return np.asarray(np.copysign(np.sqrt(squares), error))

    def working(_: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
        return np.asarray(error / family.means(eta[0]).slope)

    if kind == "quantile":
        return _quantile_residuals(fitted, rows)
    deviance = partial(deviance_residuals, fitted.likelihood)
    kinds: dict[str, Residuals] = {"deviance": deviance, "pearson": pearson, "working": working}
    return kinds[kind]


def _dispersion(fitted: Fitted, rows: OpenRows) -> float:
    """A Tweedie's is the MLE. A heavy tail inflates Pearson's, and with it the chance of a zero."""
    estimate, family = fitted.estimate, fitted.estimate.family
    if family.name != "tweedie" or family.shape == 1:
        return estimate.dispersion
    with rows() as source:
        working = fitted.working(source)
        bare = working.laid_out(working.layout.select([]))
        return tweedie_dispersion(bare, family.codes[2], estimate.deviance, estimate.nobs)[0]


def _quantile_residuals(fitted: Fitted, rows: OpenRows) -> Residuals:
    family, dispersion = fitted.estimate.family, _dispersion(fitted, rows) or np.nan
    drawn = quantile_residuals(GlmLikelihood(family, dispersion), dispersion, fitted.options.seed)

    def checked(block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
        if family.is_binomial and not fitted.estimate.grouped and block.coded.trials is None:
            block = replace(block, coded=replace(block.coded, weights=None, frequencies=None))
        counts = block.y if family.name == "negative_binomial" else np.zeros(1)
        if family.fractional(block.y, block.trials).any() or (counts % 1).any():
            raise SgdglmError(
                f"Quantile residuals of the {family.name} family need whole counts, and the "
                "response has others. For a rate, fit the count with offset(log(exposure)); or "
                'use "deviance".'
            )
        return drawn(block, eta, error)

    return checked
