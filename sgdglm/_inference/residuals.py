"""Residuals and leverage, on the rows that a fit used."""

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.block import Block
from sgdglm._errors import SgdglmError, choose
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference.handle import Handle
from sgdglm._inference.prediction import linear_predictor, on_fitted_rows


def means_and_residuals(fitted: Fitted, handle: Handle, kind: str) -> pd.DataFrame:
    """The columns `mu` and `residual`."""
    kind = choose("type", kind, ["deviance", "pearson", "response", "working"])
    family, eta_of = fitted.estimate.family, linear_predictor(fitted)

    def both(block: Block) -> np.ndarray:
        eta = eta_of(block)
        mu, slope, _ = family.means(eta)
        error = block.y - mu
        if kind in ("response", "working"):
            return np.array([mu, error if kind == "response" else error / slope])
        terms = family.terms(eta, block.y, block.weights)
        squared = terms.pearson if kind == "pearson" else np.maximum(2 * terms.loss, 0)
        return np.array([mu, np.copysign(np.sqrt(squared), error)])

    return on_fitted_rows(fitted, handle, both).set_axis(["mu", "residual"], axis=1)


def leverage(fitted: Fitted, handle: Handle) -> pd.Series:
    """The diagonal of the weighted hat matrix, whatever covariance the fit reports."""
    estimate, eta_of = fitted.estimate, linear_predictor(fitted)
    if estimate.rank > limits.MATRIX_COEFFICIENTS:
        raise SgdglmError(
            f"Leverage needs the information matrix, but {estimate.rank:,} coefficients are past "
            f"the limit of {limits.MATRIX_COEFFICIENTS:,} for one."
        )
    with handle.open(fitted) as rows:
        inverse = fitted.information(rows.source).inverse

    def hat(block: Block) -> np.ndarray:
        return estimate.family.terms(
            eta_of(block), block.y, block.weights
        ).weight * block.variances(inverse)

    return on_fitted_rows(fitted, handle, hat)[0].rename(None)
