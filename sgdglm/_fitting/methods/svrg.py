"""Stochastic variance-reduced gradient, run until the natural method's certificate holds."""

from dataclasses import replace

import numpy as np

from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.methods.task import Task, check_divergence, regular
from sgdglm._objectives.objective import Detail
from sgdglm._rates.information import Information, information_at
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.row_by_row import Schedule, VarianceReduced
from sgdglm._solvers.search import Search

_MOST_PASSES = 200


def _schedule(task: Task, information: Information) -> Schedule:
    """A constant step; or, for a number with replace=True, the steps of γ/n in eq. (13)."""
    problem, rate, ends = task.problem, task.options.learning_rate, information.spectrum
    if rate is None:
        # Long enough to cross the flattest direction in a pass, and no longer, for noise's sake.
        size = max(information.trace / task.batch_size, ends.largest)
        crossing = ends.smallest * problem.n / task.batch_size
        return Schedule(min(1 / size, 2 / np.sqrt(crossing * size)), 0, 0)
    if task.options.replace:
        return Schedule(rate, task.stable_delay(problem.start, rate))
    return Schedule(rate, 0, 0)


def _on_blocks(problem: GlmProblem) -> GlmProblem:
    """The problem with its factors not standardized, where the information keeps its form."""
    objective = problem.objective.on_blocks()
    stretch = problem.source.basis.scale / objective.source.basis.scale
    return replace(
        problem,
        objective=objective,
        start=problem.objective.to_block(problem.start),
        reach=problem.reach * stretch,
        extent=problem.extent * stretch,
    )


def fit(task: Task) -> Estimate:
    problem, options, blocked = task.problem, task.options, _on_blocks(task.problem)
    information = information_at(problem, problem.start)
    theta, at, ends = problem.start, information.at, regular(information.spectrum)
    automatic, schedule = options.learning_rate is None, _schedule(task, information)
    descent = VarianceReduced(problem, theta, schedule, automatic, None, task.batch_size)
    search = Search(blocked, options.tol, options.passes or _MOST_PASSES, blocked.start, at.loss)
    while not search.is_over:
        descent.anchor(theta, at.gradient)
        moved = descent.one_pass(task.rng, options.replace)
        there = problem.sums(moved, Detail.GRADIENT)
        if automatic and not search.improves(there):
            descent.schedule = descent.schedule._replace(rate=descent.schedule.rate / 2)
        else:
            check_divergence(problem, options.method, there)
            theta, at = moved, there
            search.move(problem.objective.to_block(theta), at.loss)
        search.record(np.nan)
        # The gradient alone gives a lower bound on the distance, which is cheaper than the gap.
        if problem.distance(at, at.gradient / ends.largest / problem.n) < options.tol:
            gap = information.gap(at)
            within = problem.distance(at, gap) < options.tol
            if within and problem.is_near(at, gap, abs(at.gradient @ gap), options.tol):
                search.certify()
    solution, schedule = search.solution(), descent.schedule
    uncertainty = intervals.at_mle(blocked, solution)
    run = task.run(solution, schedule.rate, delay=schedule.delay)
    return replace(task, problem=blocked).estimate(solution, uncertainty, run)
