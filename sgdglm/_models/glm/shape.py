"""A family's shape, by maximum likelihood at given means: a negative binomial's theta, as in
MASS::theta.ml, or a Tweedie's power. Either is orthogonal to the coefficients, so a fit alternates.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from sgdglm._design.matrix.block import Block
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.tweedie_power import POWERS, estimate_power
from sgdglm._objectives.glm import Glm
from sgdglm._solvers.progress import Progress

_SMALLEST_THETA = 1e-8
_PRECISION = 1e-7  # relative
_MOST_STEPS = 100


class Shape(NamedTuple):
    """A family with its shape estimated, which moved it by `change` standard errors."""

    family: Family
    se: float
    change: float

    @classmethod
    def moved(cls, family: Family, value: float, se: float) -> "Shape":
        return cls(replace(family, shape=value), se, abs(value - family.codes[2]) / min(se, value))


def first_shape(family: Family) -> Family | None:
    """The family that the search for a shape starts from; None if there is none to estimate."""
    start = {"negative_binomial": 1.0, "tweedie": 1.5}.get(family.name)
    return None if start is None or family.shape is not None else replace(family, shape=start)


def next_shape(objective: Glm, theta: np.ndarray, progress: Progress) -> Shape:
    """The best shape for the means that θ gives."""
    estimate = estimate_power if objective.family.name == "tweedie" else _estimate_theta
    return Shape.moved(objective.family, *estimate(objective, theta, progress))


def power_at_edge(estimate: Estimate) -> Iterator[Finding]:
    family = estimate.family
    is_estimated = family.name == "tweedie" and estimate.shape_se is not None
    if is_estimated and np.isclose(family.codes[2], POWERS).any():
        other = "quasipoisson" if family.codes[2] < np.mean(POWERS) else "gamma"
        yield Finding(
            f"The Tweedie power ended at {family.shape:g}, the edge of the range that is searched, "
            f'so its standard error means little. Use family="{other}", or give the power.'
        )


def _block_score(
    family: Family, coefficients: np.ndarray, shape: float, block: Block
) -> np.ndarray:
    """The log-likelihood's slope in shape, and minus its curvature."""
    y, mu = block.y, family.means(block.eta(coefficients)).mu
    counts, which = np.unique(y, return_inverse=True)
    slope = (digamma(shape + counts) - digamma(shape))[which]
    slope += (mu - y) / (mu + shape) - np.log1p(mu / shape)
    curvature = (polygamma(1, shape) - polygamma(1, shape + counts))[which]
    curvature += (mu - y) / (mu + shape) ** 2 - mu / (shape * (mu + shape))
    return np.array([slope, curvature]) @ block.weights


def _estimate_theta(objective: Glm, theta: np.ndarray, progress: Progress) -> tuple[float, float]:
    """Newton's method on the log of the shape, kept inside a bracket."""
    shape, low, high = objective.family.codes[2], _SMALLEST_THETA, LARGEST_THETA
    score = partial(_block_score, objective.family, objective.to_block(theta))
    for _ in range(_MOST_STEPS):
        progress.report("estimating theta")
        slope, curvature = objective.source.reduce(partial(score, shape))
        low, high = (shape, high) if slope > 0 else (low, shape)
        bend = curvature * shape - slope
        step = np.clip(slope / bend, -2, 2) if bend > 0 else 2 * np.sign(slope)
        moved = min(max(shape * np.exp(step), _SMALLEST_THETA), LARGEST_THETA)
        before, shape = shape, moved if low <= moved <= high else np.sqrt(low * high)
        if abs(shape - before) <= _PRECISION * shape:
            break
    return float(shape), float(curvature**-0.5) if curvature > 0 else np.inf
