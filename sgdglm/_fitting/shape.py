"""The negative binomial's theta, by maximum likelihood at given means, as in MASS::theta.ml."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from sgdglm._design.block import Block
from sgdglm._family import Family
from sgdglm._solvers.problem import GlmProblem

# Past this the family is the Poisson in all but name, and the score is lost in rounding.
LARGEST_THETA = 1e6
_SMALLEST_THETA = 1e-8
_PRECISION = 1e-7  # relative
_MOST_STEPS = 100


class Shape(NamedTuple):
    theta: float
    se: float


def _block_score(
    family: Family, coefficients: np.ndarray, theta: float, block: Block
) -> np.ndarray:
    """The log-likelihood's slope in theta, and minus its curvature."""
    y, mu = block.y, family.means(block.eta(coefficients)).mu
    counts, which = np.unique(y, return_inverse=True)
    slope = (digamma(theta + counts) - digamma(theta))[which]
    slope += (mu - y) / (mu + theta) - np.log1p(mu / theta)
    curvature = (polygamma(1, theta) - polygamma(1, theta + counts))[which]
    curvature += (mu - y) / (mu + theta) ** 2 - mu / (theta * (mu + theta))
    return np.array([slope, curvature]) @ block.weights


def estimate_shape(problem: GlmProblem, coefficients: np.ndarray) -> Shape:
    """Newton's method on log theta, kept inside a bracket."""
    source, theta = problem.source, problem.family.codes[2]
    low, high = _SMALLEST_THETA, LARGEST_THETA
    score = partial(_block_score, problem.family, problem.objective.to_block(coefficients))
    for _ in range(_MOST_STEPS):
        problem.progress.sweep("estimating theta")
        slope, curvature = source.reduce(partial(score, theta))
        low, high = (theta, high) if slope > 0 else (low, theta)
        bend = curvature * theta - slope
        step = np.clip(slope / bend, -2, 2) if bend > 0 else 2 * np.sign(slope)
        moved = min(max(theta * np.exp(step), _SMALLEST_THETA), LARGEST_THETA)
        before, theta = theta, moved if low <= moved <= high else np.sqrt(low * high)
        if abs(theta - before) <= _PRECISION * theta:
            break
    return Shape(float(theta), float(curvature**-0.5) if curvature > 0 else np.inf)
