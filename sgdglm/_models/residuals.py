"""The residuals that any likelihood defines. Under freq_weights, each is that of one repeat."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from scipy.special import ndtri

from sgdglm._design.matrix.block import Block
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._sources.source import Source

# Tail areas below these have lost their digits: the upper one to 1 − P, the lower to underflow.
_UPPER_TAIL, _LOWER_TAIL = 1e-13, 1e-300
# Keeps the draws of quantile residuals apart from any that a user makes with the same seed.
_STREAM = 7

# From a block, its η and its response residuals y − μ, to its residuals of some kind.
Residuals = Callable[[Block, np.ndarray, np.ndarray], np.ndarray]
# Opens the fitted rows, for a kind of residual that needs a sum over them first.
OpenRows = Callable[[], AbstractContextManager[Source]]


def deviance_residuals(
    likelihood: Likelihood, block: Block, eta: np.ndarray, error: np.ndarray
) -> np.ndarray:
    size = np.sqrt(np.maximum(likelihood.deviances(eta, block), 0) / block.frequencies)
    return np.asarray(np.copysign(size, error))


def quantile_residuals(likelihood: Likelihood, dispersion: float, seed: int) -> Residuals:
    """Dunn and Smyth's randomized residuals. The deviance's stand in where a tail area is lost."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAM,)))

    def residuals(block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
        below, upto = likelihood.cdf(eta, block.y, block)
        area = below + rng.random(len(error)) * (upto - below)
        far_out = deviance_residuals(likelihood, block, eta, error) / np.sqrt(dispersion)
        return np.where((area < _LOWER_TAIL) | (area > 1 - _UPPER_TAIL), far_out, ndtri(area))

    return residuals
