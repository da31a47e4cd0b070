"""Whether a count model predicts far fewer zeros than there are."""

from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.likelihoods.glm import GlmLikelihood

# There are far too many zeros at this multiple of those expected, if the excess is also this many
# of its standard deviations.
_RATIO, _DEVIATIONS = 1.1, 3
# A sample of this many rows clears most models, and saves them a sweep.
_SAMPLE_ROWS = 5000


def _block_zeros(likelihood: GlmLikelihood, theta: np.ndarray, block: Block) -> np.ndarray:
    """The zeros observed, those expected, and the variance of their number."""
    p, weights = likelihood.zero(block.eta(theta)[None]).value[0], block.weights
    return np.array([block.y == 0, p, p * (1 - p) * block.trials]) @ weights


def excess_zeros(objective: Glm, theta: np.ndarray) -> tuple[float, float] | None:
    """The zeros observed and expected, if the family is for counts and they are far apart."""
    if objective.family.name not in ("poisson", "negative_binomial"):
        return None
    source, count = objective.source, partial(_block_zeros, GlmLikelihood(objective.family), theta)
    sample = source.sample(_SAMPLE_ROWS)
    if sample is not None and (found := source.reduce(count, sample)) is not None:
        observed, expected, variance = found
        if observed + _DEVIATIONS * np.sqrt(variance) < _RATIO * expected:
            return None
    observed, expected, variance = source.reduce(count)
    far = observed > max(_RATIO * expected, expected + _DEVIATIONS * np.sqrt(variance), 1)
    return (float(observed), float(expected)) if far else None
