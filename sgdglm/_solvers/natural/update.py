"""The natural method's model of the loss, a quadratic for each batch, and a pass over it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix, Solver
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.line_search import Visit
from sgdglm._solvers.problem import Problem
from sgdglm._sources.source import Batch

# Batches' curvatures are kept up to this many values in all, 200 MB. Past it they are formed again.
_KEPT_VALUES = 25_000_000


@dataclass
class _Quadratic:
    """A batch's gradient near where it was last seen, as curvature @ θ + shift."""

    batch: Batch
    shift: np.ndarray
    curvature: CurvatureMatrix | None = None
    formed: tuple[np.ndarray, Detail] | None = None  # where and how, to form it again


class Surrogate:
    """The sum of the batches' quadratics, whose gradient is curvature @ θ + shift."""

    def __init__(self, problem: Problem, batches: list[Batch]) -> None:
        self.problem = problem
        self.parts = [_Quadratic(batch, np.zeros(problem.p)) for batch in batches]
        self.curvature: Any = None
        self.shift, self.keeps = np.zeros(problem.p), True

    def anchor(self, theta: np.ndarray, detail: Detail) -> None:
        """See every batch at θ, without stepping."""
        for part in self.parts:
            self._replace(part, theta, self.problem.sums(theta, detail, part.batch), detail)

    def one_pass(
        self, start: np.ndarray, prior: np.ndarray, detail: Detail
    ) -> tuple[np.ndarray, Solver]:
        """Visit each batch, and give the last θ and rate.

        With Detail.GRADIENT, the batches keep their curvatures from the last pass.
        """
        problem, theta, revisiting = self.problem, start, self.curvature is not None
        fresh = rate = None
        for part in self.parts:
            problem.progress.report("fitting")
            at = problem.sums(theta, detail, part.batch)
            if not at.is_finite():  # the other batches have led outside these rows' domain
                theta, at = start, problem.sums(start, detail, part.batch)
            curvature = self._replace(part, theta, at, detail)
            if detail > Detail.GRADIENT or rate is None:
                rate = self.curvature.stable_factor(prior)
            gradient = self.curvature @ theta + self.shift + prior * (theta - start)
            step = -rate.solve(gradient)

            seen = 1.0 if revisiting else part.batch.stop
            visit = Visit(problem, part.batch, theta, at, gradient, self.curvature, prior, seen)
            if detail > Detail.GRADIENT and not visit.is_tame(step):
                step, change = visit.shortened(step)
                if revisiting and (further := visit.stretched(step, change)) is not None:
                    # The batch's quadratic would pull θ back, so it is formed again out there.
                    step, there = further, problem.sums(theta + further, detail, part.batch)
                    curvature = self._replace(part, theta + step, there, detail)
            theta = theta + step
            if revisiting and detail > Detail.GRADIENT:
                fresh = curvature if fresh is None else fresh + curvature
        # Sums that have had terms taken out carry the rounding of those terms.
        self.curvature = fresh or self.curvature
        self.shift = np.sum([part.shift for part in self.parts], axis=0)
        assert rate is not None
        return theta, rate

    def _replace(
        self, part: _Quadratic, theta: np.ndarray, at: Sums, detail: Detail
    ) -> CurvatureMatrix:
        """Put the batch's quadratic at θ in place of its old one, whose curvature may stay."""
        curvature: Any = at.information or part.curvature
        if at.information is not None:
            self.curvature = curvature if self.curvature is None else self.curvature + curvature
            if part.formed is not None:
                old = part.curvature or self.problem.sums(*part.formed, part.batch).information
                self.curvature -= old
            self.keeps = len(self.parts) * curvature.panel.size <= _KEPT_VALUES
            part.formed, part.curvature = (theta, detail), curvature if self.keeps else None
        shift = at.gradient - curvature @ theta
        self.shift += shift - part.shift
        part.shift = shift
        return curvature
