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


class Visit(NamedTuple):
    """One batch's true loss plus the other batches' quadratics, near θ."""

    problem: Problem
    batch: Batch
    theta: np.ndarray
    at: Sums  # of the batch
    gradient: np.ndarray  # of the whole
    curvature: Curvature  # of the whole, without the prior
    prior: np.ndarray

    def is_tame(self, step: np.ndarray, all_seen: bool) -> bool:
        """Whether the step is safe without a look at the rows."""
        traits, batch = self.problem.objective.traits, self.batch
        if traits.linear or not traits.smooth:
            return traits.linear
        weight = self.at.weight / (batch.stop - batch.start) * (1 if all_seen else batch.stop)
        present = self.at.information.main_diagonal() != 0  # a rare level is seldom in the batch
        small = largest_move(self.problem, step * present) < _TAME_MOVE
        return bool(small and -self.gradient @ step < _TAME_SPREAD**2 * weight)

    def change(self, step: np.ndarray) -> float:
        at = self.at
        loss = self.problem.sums(self.theta + step, Detail.LOSS, self.batch).loss
        bend = self.curvature @ step + self.prior * step - at.information @ step
        return loss - at.loss + step @ (self.gradient - at.gradient + bend / 2)

    def shortened(self, step: np.ndarray) -> tuple[np.ndarray, float]:
        """The step, halved until the loss falls, and that change in the loss."""
        rounding = self.problem.rounding(self.at.loss)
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
