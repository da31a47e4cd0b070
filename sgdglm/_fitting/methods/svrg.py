"""Stochastic variance-reduced gradient, run until it is within `tol` of the MLE."""

from dataclasses import replace

import numpy as np

from sgdglm._fitting import intervals
from sgdglm._fitting.methods.task import Outcome, Task, check_divergence, regular
from sgdglm._objectives.objective import Detail
from sgdglm._rates.spectrum import Spectrum, curvatures, spectrum
from sgdglm._solvers.descent import Schedule, VarianceReduced
from sgdglm._solvers.distance import is_close, newton_gap
from sgdglm._solvers.search import Search

_MOST_PASSES = 200
# The gap from conjugate gradients is rough, so it must be inside this share of `tol`.
_LEEWAY = 0.8


def _schedule(task: Task, ends: Spectrum) -> Schedule:
    """A constant step; or, for a number with replace=True, the steps of γ/n in eq. (13)."""
    problem, rate = task.problem, task.options.learning_rate
    if rate is None:
        # Long enough to cross the flattest direction in a pass, and no longer, for noise's sake.
        size = max(curvatures(problem, problem.start).mean() / task.batch_size, ends.largest)
        crossing = ends.smallest * problem.n / task.batch_size
        return Schedule(min(1 / size, 2 / np.sqrt(crossing * size)), 0, 0)
    if task.options.replace:
        return Schedule(rate, task.stable_delay(problem.start, rate))
    return Schedule(rate, 0, 0)


def fit(task: Task) -> Outcome:
    problem, options = task.problem, task.options
    theta, at = problem.start, problem.sums(problem.start, Detail.GRADIENT)
    ends, automatic = regular(spectrum(problem, theta)), options.learning_rate is None
    descent = VarianceReduced(
        problem, theta, _schedule(task, ends), automatic, None, task.batch_size
    )
    trace = []
    for _ in range(options.passes or _MOST_PASSES):
        descent.anchor(theta, at.gradient)
        moved = descent.one_pass(task.rng, options.replace)
        there = problem.sums(moved, Detail.GRADIENT)
        if automatic and not there.loss <= at.loss + problem.rounding(at.loss):
            descent.schedule = descent.schedule._replace(rate=descent.schedule.rate / 2)
        else:
            check_divergence(problem, options.method, there)
            theta, at = moved, there
        trace.append(2 * at.loss)
        # The gradient alone gives a lower bound on the distance, which is cheaper than the gap.
        if problem.distance(at, at.gradient / ends.largest / problem.n) < options.tol:
            gap = newton_gap(problem, theta, at, ends.smallest)
            if is_close(problem, problem.distance(at, gap), gap, _LEEWAY * options.tol):
                break
    # The information keeps its form only where the factors are not standardized.
    theta = problem.objective.to_block(theta)
    problem = replace(problem, objective=problem.objective.on_blocks())
    solution = Search(
        problem, options.tol, 0, theta, at.loss, trace, [np.nan] * len(trace)
    ).solution()
    uncertainty, schedule = intervals.at_mle(problem, solution), descent.schedule
    return task.outcome(solution, uncertainty, schedule.rate, delay=schedule.delay)._replace(
        basis=problem.source.basis
    )
