"""A safeguard: the check on one batch's step, and its repair if it fails."""

from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.line_search import Trial, extended, line_search
from sgdglm._solvers.problem import Problem
from sgdglm._sources.source import Batch

_SHORTEST = 2.0**-30
# A smooth loss is quadratic to within a few per cent over a step in which no column alone moves η
# by the first of these, nor all together by the second in root mean square.
_TAME_MOVE, _TAME_SPREAD = 0.5, 0.1
# Under separation Newton's step is always about one unit. These further multiples of it are tried
# where a batch has this share of the information, as it has for a level with a row or two.
_STRETCHES, _OWN_SHARE = (2, 5, 10), 0.9


class Visit(NamedTuple):
    """One batch's true loss plus the other batches' quadratics, near θ."""

    problem: Problem
    batch: Batch
    theta: np.ndarray
    at: Sums  # of the batch
    gradient: np.ndarray  # of the whole
    curvature: CurvatureMatrix  # of the whole, without the ridge
    ridge: np.ndarray
    seen: float  # the share of the rows that the whole stands for

    @property
    def weight(self) -> float:
        """About that of the whole."""
        return self.at.weight / (self.batch.stop - self.batch.start) * self.seen

    def is_tame(self, step: np.ndarray) -> bool:
        """Whether the step is safe without a look at the rows."""
        traits = self.problem.objective.traits
        if traits.linear or not traits.smooth:
            return traits.linear
        present = self.at.information.main_diagonal() != 0  # a rare level is seldom in the batch
        small = self.problem.largest_move(step * present) < _TAME_MOVE
        return bool(small and -self.gradient @ step < _TAME_SPREAD**2 * self.weight)

    def change(self, step: np.ndarray) -> float:
        at = self.at
        loss = self.problem.sums(self.theta + step, Detail.LOSS, self.batch).loss
        bend = self.curvature @ step + self.ridge * step - at.information @ step
        return loss - at.loss + step @ (self.gradient - at.gradient + bend / 2)

    def checked(self, step: np.ndarray, may_stretch: bool) -> tuple[np.ndarray, bool]:
        """The step to take in place of that one, and whether it is longer."""
        if self.is_tame(step):
            return step, False
        slope, rounding = self.gradient @ step, self.problem.rounding(self.at.loss)
        first = self.problem.first_length(-slope, self.weight)
        found = line_search(
            lambda length: self.change(length * first * step), 0, first * slope, rounding, _SHORTEST
        ) or Trial(0.0, 0.0)
        taken = found.length * first * step
        if not (may_stretch and self.problem.objective.traits.smooth):
            return taken, False
        far = taken * (np.abs(taken) * self.problem.extent > _TAME_MOVE)
        if not far @ (self.at.information @ far) > _OWN_SHARE * (far @ (self.curvature @ far)):
            return taken, False
        more = extended(lambda k: self.change(taken + k * far), Trial(0, found.loss), _STRETCHES)
        return taken + more.length * far, more.length > 0
