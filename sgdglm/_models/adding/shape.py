"""The negative binomial's shape, from the new rows and the earlier ones' quadratic in its log."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgdglm._family import LARGEST_THETA
from sgdglm._fitting.preparing.response import log_likelihood
from sgdglm._models.adding.part import Part
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail

# The log shape's slope and curvature are taken over this far on either side.
_STEP = 0.01


class Shaped(NamedTuple):
    """A shape, and the fall in the earlier rows' log-likelihood from their own shape to it."""

    shape: float
    se: float
    fall: float


def next_shape(part: Part, glm: Glm, theta: np.ndarray) -> Shaped:
    """One Newton step from the shape of `glm`, at those coefficients."""
    old = part.old.estimate
    assert old.family.shape and old.shape_se and glm.family.shape
    centre, information = np.log(old.family.shape), (old.family.shape / old.shape_se) ** 2

    def likelihood(log_shape: float) -> float:
        family = replace(glm.family, shape=float(np.exp(log_shape)))
        deviance = 2 * replace(glm, family=family).sums(theta, Detail.LOSS).loss
        own = log_likelihood(glm.source, family, part.response, deviance)
        return own - information * (log_shape - centre) ** 2 / 2

    here = np.log(glm.family.shape)
    below, at, above = (likelihood(here + k * _STEP) for k in (-1, 0, 1))
    slope, curvature = (above - below) / (2 * _STEP), (2 * at - above - below) / _STEP**2
    step = np.clip(slope / curvature, -2, 2) if curvature > 0 else 2 * np.sign(slope)
    shape = min(float(np.exp(here + step)), LARGEST_THETA)
    se = shape / np.sqrt(curvature) if curvature > 0 else np.inf
    return Shaped(shape, float(se), float(information * (here - centre) ** 2 / 2))
