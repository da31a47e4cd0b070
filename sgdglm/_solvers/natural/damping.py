"""A safeguard: the ridge and the curvature for the next pass, chosen by how the last ones went."""

import numpy as np

from sgdglm._objectives.objective import Detail
from sgdglm._solvers.problem import Problem

# Half a pseudo-row a column keeps the first steps finite where a batch is separated by chance.
# It is centred on the start of each pass, so it never moves the optimum, and it fades.
_RIDGE_ROWS, _RIDGE_FADE = 0.5, 100
# A good pass cuts the distance tenfold or more. One that cuts it by less than this is slow.
_GOOD_CUT = 4
# A pass that starts this many standard errors from the optimum usually ends near enough.
_LIKELY_LAST = 5
# After this many setbacks, or this many passes, steps on all the rows take over.
_MOST_SETBACKS, _MOST_PASSES = 4, 25


class Damping:
    """`ridge` pulls θ towards the pass's start. `detail` is the curvature that batches form."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._setbacks, self._passes = problem, 0, 0
        self._curvature = Detail.INFORMATION
        self.ridge = _RIDGE_ROWS * self._pseudo_row(problem.reach)
        self.detail = Detail.ROUGH_INFORMATION if problem.is_rough else Detail.INFORMATION
        self.distance = np.inf

    def _pseudo_row(self, values: np.ndarray) -> np.ndarray:
        """The information that a row of average weight with those values gives on each column."""
        return self._problem.at_start.weight / self._problem.nobs * values**2

    @property
    def has_given_up(self) -> bool:
        return self._setbacks >= _MOST_SETBACKS or self._passes >= _MOST_PASSES

    @property
    def may_be_last(self) -> bool:
        """Whether the sweep after the pass should form the information, in case it is wanted."""
        problem = self._problem
        return not problem.is_costly and (
            self.distance < _LIKELY_LAST or problem.objective.traits.linear
        )

    def after_pass(self, distance: float, tol: float, can_reuse: bool) -> None:
        traits = self._problem.objective.traits
        slow = not distance * _GOOD_CUT < self.distance
        # Separation is slow by nature, until it is within `tol` and can be proved.
        self._setbacks += slow and (self.distance < tol or not traits.smooth)
        self._passes, self.distance = self._passes + 1, distance
        self.ridge = self.ridge / _RIDGE_FADE
        if (
            slow and not traits.canonical
        ):  # the model is far from true, so the two curvatures differ
            self._curvature = Detail.HESSIAN
        reuse = can_reuse and self._problem.is_costly and not slow
        self.detail = Detail.GRADIENT if reuse else self._curvature

    def after_failure(self) -> None:
        """A pass fails mostly through a few far-out rows, whose loss was flat when last seen."""
        self._passes += 1
        if self.detail != Detail.GRADIENT:  # or else the old curvatures are to blame
            self._setbacks += 1
            self.ridge = np.maximum(4 * self.ridge, self._pseudo_row(self._problem.extent))
        self.detail = self._curvature
