"""The residuals of multinomial, ordinal and two-part models."""

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._models.fitted import Fitted
from sgdglm._models.residuals import Residuals, deviance_residuals, quantile_residuals


def residuals(fitted: Fitted, kind: str) -> Residuals:
    likelihood = fitted.likelihood

    def deviance(block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
        """Outcomes that have no order give it no sign."""
        signed = deviance_residuals(likelihood, block, eta, error)
        return np.abs(signed) if fitted.family.name == "multinomial" else signed

    def pearson(block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
        weights = block.weights / block.frequencies
        return np.asarray(error * np.sqrt(weights / likelihood.variance(eta)))

    if kind == "quantile":
        return quantile_residuals(likelihood, 1.0, fitted.options.seed)
    return {"deviance": deviance, "pearson": pearson}[kind]
