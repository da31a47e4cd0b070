"""A start for a model with smooths alone, found on quadratic approximations of the loss.

On a quadratic, a step in the smoothness reads no rows. So each read of the rows serves many steps.
"""

from dataclasses import replace

import numpy as np

from sgdglm._models.mixed.bounds import Bounds
from sgdglm._models.mixed.criterion import NEWTON, Criterion, Expansion, Point
from sgdglm._models.mixed.search import Search
from sgdglm._solvers.progress import Progress

_MOST_QUADRATICS, _MOST_STEPS = 6, 60
# In standard errors. The steps on an early quadratic stop this far short, since it can lack a
# shallow minimum that the criterion has. One whose own step is as short is the last.
_ROUGHLY = 0.8


def _searched(
    criterion: Criterion, bounds: Bounds, parameters: np.ndarray, at: Expansion, tol: float
) -> Point | None:
    quadratic = replace(criterion, expansion=at, progress=Progress())
    if (point := quadratic.at(parameters, at.effects, tol / 100)) is None:
        return None
    search = Search(point, bounds)
    while search.advance(tol) and len(search.distances) < _MOST_STEPS:
        pass
    return search.point


def started(
    criterion: Criterion, bounds: Bounds, parameters: np.ndarray, at: Expansion, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """The variances' parameters and the effects."""
    family = criterion.family(parameters)
    for _ in range(_MOST_QUADRATICS):
        if (point := _searched(criterion, bounds, parameters, at, _ROUGHLY)) is None:
            break
        step = point.effects - at.effects
        squared = step @ at.sums.dense @ step
        if squared < _ROUGHLY**2 * point.dispersion:
            if criterion.reml:  # the last also has the slope of log|H|, and so the exact gradient
                slopes = replace(point, criterion=criterion).slopes
                last = at._replace(slopes=slopes and slopes.in_effects_alone())
                point = _searched(criterion, bounds, point.parameters, last, tol / 10) or point
            criterion.progress.count(NEWTON)
            return point.parameters, point.effects
        there = criterion.rows.sums(family, point.effects)
        if not there.loss < at.sums.loss + squared:
            break
        criterion.progress.count(NEWTON)
        parameters, at = point.parameters, Expansion(point.effects, there)
    return parameters, at.effects
