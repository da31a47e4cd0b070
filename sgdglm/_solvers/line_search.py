"""The check on one step of the natural method, and its repair if it fails."""

from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import Curvature
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.certificate import largest_move
from sgdglm._solvers.problem import Problem
from sgdglm._sources.source import Batch

# A step must win this share of the fall in loss that its slope promises, within so many halvings.
SUFFICIENT_FALL, _HALVINGS = 1e-4, 30
# A smooth loss is quadratic to within a few per cent over a step in which no column alone moves η
# by the first of these, nor all together by the second in root mean square.
_TAME_MOVE, _TAME_SPREAD = 0.5, 0.1
# Under separation Newton's step is always about one unit. These further multiples of it are tried
# where a batch has this share of the information, as it has for a level with a row or two.
_STRETCHES, _OWN_SHARE = (2, 5, 10), 0.9
# No step is tried that moves η by more than this in root mean square. A loss can level off far out,
# as the inverse Gaussian's does, and a leap to there would count as a fall.
_LONGEST = 4.0


def first_length(problem: Problem, promised: float, weight: float) -> float:
    """The share of a step to try first. `promised` is −gradient·step, for rows of that weight."""
    too_long = problem.objective.traits.smooth and promised > _LONGEST**2 * weight > 0
    return _LONGEST * (weight / promised) ** 0.5 if too_long else 1.0


class Visit(NamedTuple):
    """One batch's true loss plus the other batches' quadratics, near θ."""

    problem: Problem
    batch: Batch
    theta: np.ndarray
    at: Sums  # of the batch
    gradient: np.ndarray  # of the whole
    curvature: Curvature  # of the whole, without the prior
    prior: np.ndarray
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
        small = largest_move(self.problem, step * present) < _TAME_MOVE
        return bool(small and -self.gradient @ step < _TAME_SPREAD**2 * self.weight)

    def change(self, step: np.ndarray) -> float:
        at = self.at
        loss = self.problem.sums(self.theta + step, Detail.LOSS, self.batch).loss
        bend = self.curvature @ step + self.prior * step - at.information @ step
        return loss - at.loss + step @ (self.gradient - at.gradient + bend / 2)

    def shortened(self, step: np.ndarray) -> tuple[np.ndarray, float]:
        """The step, halved until the loss falls, and that change in the loss."""
        rounding = self.problem.rounding(self.at.loss)
        step = step * first_length(self.problem, -self.gradient @ step, self.weight)
        for _ in range(_HALVINGS):
            change = self.change(step)
            if change <= SUFFICIENT_FALL * (self.gradient @ step) + rounding:
                return step, change
            step = step / 2
        return np.zeros(len(step)), 0.0

    def stretched(self, step: np.ndarray, change: float) -> np.ndarray | None:
        """The step taken further in its far-moving coordinates, if that gains."""
        far, best = step * (np.abs(step) * self.problem.extent > _TAME_MOVE), None
        own, total = far @ (self.at.information @ far), far @ (self.curvature @ far)
        if not self.problem.objective.traits.smooth or not own > _OWN_SHARE * total:
            return None
        for multiple in _STRETCHES:
            if not (further := self.change(step + multiple * far)) < change:
                break
            best, change = step + multiple * far, further
        return best
