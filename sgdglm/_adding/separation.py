"""A separation of the new rows and the earlier ones together.

It is found as in `_objectives/separation.py`. The direction must also leave the earlier rows'
quadratic flat, and must not harm their mean rows.
"""

from functools import partial

import numpy as np

from sgdglm._adding.earlier import Earlier
from sgdglm._algebra.curvature import Bordered
from sgdglm._algebra.null_space import NullSpace, mixture
from sgdglm._fitting.perfect import still_perfect
from sgdglm._objectives import separation as of_rows
from sgdglm._objectives.earlier import WithEarlier
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Separation


def separation(glm: Glm, earlier: Earlier, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
    if not glm.family.needs_infinite_eta(np.array([0.0, 1.0])).any():
        return None
    source, loss, means = glm.source, glm.at(theta), earlier.mean_loss
    gradient = WithEarlier(glm, earlier.terms).sums(theta, Detail.GRADIENT).gradient
    bound = max(of_rows._PERFECT * abs(gradient @ gap), of_rows._NO_LOSS)

    def undetermined(left_out: partial, means_left_out: np.ndarray | None) -> NullSpace:
        gram: Bordered = source.reduce(partial(of_rows._block_others, left_out))
        if means is not None and means_left_out is not None:
            gram = gram + means.crossed(1.0 * ~means_left_out)
        return NullSpace.of(gram + earlier.quadratic.information)

    free = undetermined(
        partial(of_rows._perfect, loss, bound), means and means.terms(theta).loss <= bound
    )
    if free.dimension == 0:
        return None
    for direction in (free.nearest(theta), free.nearest(-gap)):
        improved, harmed, _ = source.reduce(
            partial(of_rows._block_verdicts, loss, bound, direction)
        )
        moved = None
        if means is not None and direction.any():
            moved = still_perfect(means.rows, direction)
            towards = (means.rows.design @ direction > 0) == (means.rows.y > 0)
            improved, harmed = improved + (moved & towards).sum(), harmed + (moved & ~towards).sum()
        if improved and not harmed:
            free = undetermined(partial(of_rows.moves, direction), moved)
            return Separation(direction, free.nearest(mixture(len(gap))))
    return None
