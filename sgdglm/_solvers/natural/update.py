"""The natural method's update: a quadratic for each batch, and a step to the least of their sum."""

from dataclasses import dataclass

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED, Cholesky, CurvatureMatrix
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.natural.step_check import Visit
from sgdglm._solvers.problem import Problem
from sgdglm._sources.source import Batch

# Batches' curvatures are kept up to this many values in all, 200 MB. Past it they are formed again.
_KEPT_VALUES = 25_000_000


@dataclass
class _Quadratic:
    """A batch's gradient near where it was last seen, as curvature @ θ + shift."""

    batch: Batch
    shift: np.ndarray
    curvature: CurvatureMatrix = NOT_FORMED
    formed: tuple[np.ndarray, Detail] | None = None  # where and how, to form it again


class Surrogate:
    """The sum of the batches' quadratics, whose gradient is curvature @ θ + shift."""

    def __init__(self, problem: Problem, batches: list[Batch]) -> None:
        self.problem = problem
        self.parts = [_Quadratic(batch, np.zeros(problem.p)) for batch in batches]
        self.curvature, self.shift, self.keeps = NOT_FORMED, np.zeros(problem.p), True
        self._fresh = NOT_FORMED  # the sum of the curvatures that this pass has formed

    def anchor(self, theta: np.ndarray, detail: Detail) -> None:
        """See every batch at θ, without stepping. The next step then uses all the rows."""
        for part in self.parts:
            self._replace(part, theta, self.problem.sums(theta, detail, part.batch), detail)

    def one_pass(
        self, start: np.ndarray, ridge: np.ndarray, detail: Detail
    ) -> tuple[np.ndarray, Cholesky]:
        """Visit each batch, and give the last θ and rate. `ridge` pulls towards the start.

        With Detail.GRADIENT, the batches keep their curvatures from the last pass.
        """
        theta, rate, revisiting = start, None, bool(self.curvature)
        for part in self.parts:
            theta, at = self._see(part, theta, start, detail)
            own = self._replace(part, theta, at, detail)
            if at.information or rate is None:
                rate = self.curvature.stable_factor(ridge)
            gradient = self.curvature @ theta + self.shift + ridge * (theta - start)
            step = -rate.solve(gradient)
            if at.information:  # the rest is the safeguard
                seen = 1.0 if revisiting else part.batch.stop
                whole = gradient, self.curvature, ridge, seen
                visit = Visit(self.problem, part.batch, theta, at, *whole)
                step = self._checked(part, own, visit, step, detail, revisiting)
            theta = theta + step
        # Sums that have had terms taken out carry the rounding of those terms.
        self.curvature, self._fresh = self._fresh or self.curvature, NOT_FORMED
        self.shift = np.sum([part.shift for part in self.parts], axis=0)
        assert rate is not None
        return theta, rate

    def _see(
        self, part: _Quadratic, theta: np.ndarray, start: np.ndarray, detail: Detail
    ) -> tuple[np.ndarray, Sums]:
        """The batch's sums at θ or, if the other batches have led outside its domain, the start."""
        self.problem.progress.report("fitting")
        at = self.problem.sums(theta, detail, part.batch)
        if at.is_finite():
            return theta, at
        return start, self.problem.sums(start, detail, part.batch)

    def _checked(
        self,
        part: _Quadratic,
        own: CurvatureMatrix,
        visit: Visit,
        step: np.ndarray,
        detail: Detail,
        revisiting: bool,
    ) -> np.ndarray:
        step, is_longer = visit.checked(step, may_stretch=revisiting)
        if is_longer:  # the batch's quadratic would pull θ back, so it is formed again out there
            end = visit.theta + step
            own = self._replace(part, end, self.problem.sums(end, detail, part.batch), detail)
        if revisiting:
            self._fresh = self._fresh + own if self._fresh else own
        return step

    def _replace(
        self, part: _Quadratic, theta: np.ndarray, at: Sums, detail: Detail
    ) -> CurvatureMatrix:
        """Put the batch's quadratic at θ in place of its old one, whose curvature may stay."""
        own = at.information or part.curvature
        if at.information:
            self.curvature = self.curvature + own if self.curvature else own
            if part.formed is not None:
                old = part.curvature or self.problem.sums(*part.formed, part.batch).information
                self.curvature -= old
            self.keeps = len(self.parts) * own.panel.size <= _KEPT_VALUES
            part.formed, part.curvature = (theta, detail), own if self.keeps else NOT_FORMED
        shift = at.gradient - own @ theta
        self.shift += shift - part.shift
        part.shift = shift
        return own
