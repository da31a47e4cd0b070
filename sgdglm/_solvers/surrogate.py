"""The natural method's model of the loss, a quadratic for each batch, and a pass over it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sgdglm._algebra.curvature import Bordered, Cholesky
from sgdglm._design.block import Block
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.problem import Problem
from sgdglm._sources.source import Batch

# Batches' informations are kept up to this many values in all. Past it they are formed again.
_KEPT_VALUES = 25_000_000
# A step must win this share of the fall in loss that its slope promises, within so many halvings.
_SUFFICIENT_FALL, _HALVINGS = 1e-4, 30
# A step is taken unchecked if no column alone moves η by the first, nor all together by the second
# in root mean square.
_TAME_MOVE, _TAME_SPREAD = 0.5, 0.1
# Under separation Newton's step is always about one unit. These further multiples of it are tried
# where a batch has this share of the information, as it has for a level with a row or two.
_STRETCHES, _OWN_SHARE = (2, 5, 10), 0.9


@dataclass
class _Quadratic:
    """A batch's gradient near where it was last seen, as information @ θ + shift."""

    batch: Batch
    shift: np.ndarray
    information: Bordered | None = None
    formed: tuple[np.ndarray, Detail] | None = None  # where and how, to form it again


class Surrogate:
    """The sum of the batches' quadratics."""

    def __init__(self, problem: Problem, batches: list[Batch]) -> None:
        self.problem, self.one_sided = problem, _is_one_sided(problem)
        self.parts = [_Quadratic(batch, np.zeros(problem.p)) for batch in batches]
        self.empty = problem.sums(problem.start, Detail.INFORMATION, Batch(0, 0, 0)).information
        self.keeps = len(batches) * self.empty.panel.size <= _KEPT_VALUES
        self.information, self.shift = self.empty, np.zeros(problem.p)

    def allows(self, theta: np.ndarray, batch: Batch | None = None) -> bool:
        return not (self.one_sided and _past_the_pole(self.problem, theta, batch))

    def anchor(self, theta: np.ndarray) -> None:
        for part in self.parts:
            at = self.problem.sums(theta, Detail.INFORMATION, part.batch)
            self._replace(part, theta, at, Detail.INFORMATION)

    def one_pass(
        self, anchor: np.ndarray, prior: np.ndarray, detail: Detail
    ) -> tuple[np.ndarray, Cholesky]:
        """Visit each batch. With Detail.GRADIENT, the informations are those of the last pass."""
        problem, theta = self.problem, anchor
        reforming, revisiting = detail > Detail.GRADIENT, self.information is not self.empty
        fresh, rate = self.empty, None if reforming else self.information.stable_factor(prior)
        for part in self.parts:
            problem.progress.report("fitting")
            at = problem.sums(theta, detail, part.batch)
            if not (_is_finite(at) and self.allows(theta, part.batch)):  # outside the domain
                theta, at = anchor, problem.sums(anchor, detail, part.batch)
            information = self._replace(part, theta, at, detail)
            if reforming or rate is None:
                rate = self.information.stable_factor(prior)
            gradient = self.information @ theta + self.shift + prior * (theta - anchor)
            visit = _Visit(self, part.batch, theta, at, gradient, prior)
            step = -rate.solve(gradient)
            if reforming and not self._is_tame(step, gradient, at, part.batch):
                step, change = visit.shortened(step)
                if revisiting and (further := visit.stretched(step, change)) is not None:
                    # The batch's quadratic would pull θ back, so it is formed again out there.
                    step, there = further, problem.sums(theta + further, detail, part.batch)
                    information = self._replace(part, theta + step, there, detail)
            theta = theta + step
            if reforming:
                fresh = fresh + information if revisiting else self.information
        if reforming:  # sums that have had terms taken out carry the rounding of those terms
            self.information = fresh
        self.shift = np.sum([part.shift for part in self.parts], axis=0)
        assert rate is not None
        return theta, rate

    def _replace(self, part: _Quadratic, theta: np.ndarray, at: Sums, detail: Detail) -> Bordered:
        """Put the batch's quadratic at θ in place of its old one, whose information may stay."""
        information: Any = at.information or part.information
        if at.information is not None:
            self.information += information
            if part.formed is not None:
                old = part.information or self.problem.sums(*part.formed, part.batch).information
                self.information -= old
            part.formed, part.information = (theta, detail), information if self.keeps else None
        shift = at.gradient - information @ theta
        self.shift += shift - part.shift
        part.shift = shift
        return information

    def _is_tame(self, step: np.ndarray, gradient: np.ndarray, at: Sums, batch: Batch) -> bool:
        problem, traits = self.problem, self.problem.objective.traits
        if traits.linear:
            return True
        if not traits.smooth or len(self.parts) == 1:
            return False
        seen = at.weight / (batch.stop - batch.start) * batch.stop  # about the weight so far
        small = (np.abs(step) * problem.extent).max() < _TAME_MOVE
        return bool(small and -gradient @ step < _TAME_SPREAD**2 * seen)


@dataclass
class _Visit:
    """A line search on one batch's true loss plus the other batches' quadratics."""

    surrogate: Surrogate
    batch: Batch
    theta: np.ndarray
    at: Sums
    gradient: np.ndarray
    prior: np.ndarray

    def change(self, step: np.ndarray) -> float:
        surrogate, at = self.surrogate, self.at
        if not surrogate.allows(self.theta + step, self.batch):
            return np.inf
        loss = surrogate.problem.sums(self.theta + step, Detail.LOSS, self.batch).loss
        bend = surrogate.information @ step + self.prior * step - at.information @ step
        return loss - at.loss + step @ (self.gradient - at.gradient + bend / 2)

    def shortened(self, step: np.ndarray) -> tuple[np.ndarray, float]:
        rounding = self.surrogate.problem.rounding(self.at.loss)
        for _ in range(_HALVINGS):
            change = self.change(step)
            if change <= _SUFFICIENT_FALL * (self.gradient @ step) + rounding:
                return step, change
            step = step / 2
        return 0 * step, 0.0

    def stretched(self, step: np.ndarray, change: float) -> np.ndarray | None:
        """The step taken further in its far-moving coordinates, if that gains."""
        problem, best = self.surrogate.problem, None
        far = step * (np.abs(step) * problem.extent > _TAME_MOVE)
        own, total = far @ (self.at.information @ far), far @ (self.surrogate.information @ far)
        if not problem.objective.traits.smooth or not own > _OWN_SHARE * total:
            return None
        for multiple in _STRETCHES:
            if not (further := self.change(step + multiple * far)) < change:
                break
            best, change = step + multiple * far, further
        return best


def _is_finite(at: Sums) -> bool:
    information = 0.0 if at.information is None else at.information.main_diagonal().sum()
    return bool(np.isfinite(at.loss + at.gradient.sum() + information))


def _block_past_the_pole(theta: np.ndarray, block: Block) -> int:
    return int(np.count_nonzero(block.eta(theta) * block.y < 0))


def _past_the_pole(problem: Problem, theta: np.ndarray, batch: Batch | None = None) -> bool:
    """Whether some row's mean, under the inverse link, has the other sign than its response."""
    source = problem.source
    return bool(source.reduce(partial(_block_past_the_pole, theta), batch))


def _is_one_sided(problem: Problem) -> bool:
    """The gaussian loss is finite beyond the inverse link's pole, and has false minima there."""
    has_pole = str(getattr(problem, "family", "")) == "gaussian, inverse link"
    return has_pole and not _past_the_pole(problem, problem.start)
