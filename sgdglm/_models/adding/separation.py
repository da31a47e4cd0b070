"""A separation of the new rows and the earlier ones together.

It is found as in `_objectives/separation.py`. The direction must also leave the earlier rows'
quadratic flat, and must not harm their mean rows.
"""

from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._models.adding.earlier import Earlier
from sgdglm._models.adding.separated_rows import still_perfect
from sgdglm._objectives import separation as of_rows
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Separation
from sgdglm._objectives.penalties.penalty import WithEarlier


class _EarlierRows(NamedTuple):
    """The earlier rows at θ, as the proof of a separation asks for them."""

    earlier: Earlier
    theta: np.ndarray

    def gram(self, bound: float, direction: np.ndarray | None) -> CurvatureMatrix:
        means, information = self.earlier.mean_loss, self.earlier.quadratic.information
        if means is None:
            return information
        if direction is None:
            return information + means.crossed(1.0 * (means.terms(self.theta).loss > bound))
        return information + means.crossed(1.0 * ~still_perfect(means.rows, direction))

    def verdicts(self, direction: np.ndarray) -> np.ndarray:
        means = self.earlier.mean_loss
        if means is None or not direction.any():
            return np.zeros(2, dtype=int)
        moved = still_perfect(means.rows, direction)
        towards = (means.rows.design @ direction > 0) == (means.rows.y > 0)
        return np.array([(moved & towards).sum(), (moved & ~towards).sum()])


def separation(glm: Glm, earlier: Earlier, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
    if not glm.family.needs_infinite_eta(np.array([0.0, 1.0])).any():
        return None
    fall = abs(WithEarlier(glm, earlier.terms).sums(theta, Detail.GRADIENT).gradient @ gap)
    return of_rows.separation(glm.source, glm.at(theta), gap, fall, _EarlierRows(earlier, theta))
