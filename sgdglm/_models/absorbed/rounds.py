"""How a round of Newton's method begins, and what it ends with."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.methods.natural import run_of
from sgdglm._fitting.preparing.start import Null
from sgdglm._models.absorbed import first_pass
from sgdglm._models.absorbed.information import Bread, Information
from sgdglm._models.absorbed.objective import AbsorbedGlm
from sgdglm._models.absorbed.pieces import Rows
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.problem import AbsorbedProblem
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._objectives.predictors import Design
from sgdglm._solvers.problem import Solution
from sgdglm._solvers.search import Search


class Interrupted(NamedTuple):
    """Where the steps were when they found separated rows. θ is on columns not yet projected."""

    column_indices: frozenset[int]
    theta: np.ndarray
    trace: list[float]
    distances: list[float]


class End(NamedTuple):
    """Where a round ended, on the columns as they were last projected. The next goes on with those.

    Once a far-out row has lost its weight, the factors explain nearly all of the columns that were
    projected with it. The steps can't see what little is left, until it is projected anew.
    """

    setup: AbsorbedSetup
    null: Null
    start: np.ndarray
    at_start: Sums
    solution: Solution
    bread: Bread
    rows: Rows  # with their slopes at the solution, unless the round was rough


def _search(
    problem: AbsorbedProblem, theta: np.ndarray, trace: list[float], distances: list[float]
) -> Search:
    loss, tol = problem.sums(theta, Detail.LOSS).loss, problem.tol
    return Search(problem, tol, len(trace), theta, loss, list(trace), list(distances))


def begun(
    objective: AbsorbedGlm,
    null: Null,
    tol: float,
    warm: np.ndarray | None,
    earlier: Interrupted | None,
) -> tuple[AbsorbedProblem, Search]:
    """After the stochastic pass, or from where `earlier` steps on the same columns had got to."""
    setup, start = objective.setup, first_pass.start(objective, null.intercept, warm)
    problem = AbsorbedProblem.of(objective, start.theta, start.sums, null, tol)
    if earlier and len(earlier.column_indices) == setup.p:
        theta = setup.on_projected(earlier.theta)
        return problem, _search(problem, theta, earlier.trace, earlier.distances)
    search = _search(problem, first_pass.first_pass(objective, start), [], [])
    del start
    at = problem.sums(search.theta, Detail.GRADIENT)
    gap, _ = problem.curvature(search.theta, at).solve(
        at.gradient, problem.accuracy(at, search.tol)
    )
    search.record(problem.distance(at, gap))
    return problem, search


def resumed(objective: AbsorbedGlm, end: End, tol: float) -> tuple[AbsorbedProblem, Search]:
    problem = AbsorbedProblem.of(objective, end.start, end.at_start, end.null, tol)
    return problem, _search(problem, end.solution.theta, end.solution.trace, end.solution.distances)


def ended(problem: AbsorbedProblem, search: Search, null: Null) -> End:
    """The fresh projection checks the distance, by arithmetic that the steps don't share."""
    objective, solution = problem.objective, search.solution()
    setup, information = objective.setup, search.ending().information
    assert isinstance(information, Information)
    last, bread, start = information.projected, information.bread, problem.start
    if last is None:
        rows = setup.projected.rows if objective.is_rough else objective.at(solution.theta).rows
        return End(setup, null, start, problem.at_start, solution, bread, rows)
    objective.forget()
    solution = replace(solution, theta=last.rebased(solution.theta), gap=last.rebased(solution.gap))
    start = last.rebased(start)
    setup = replace(setup, projected=setup.projected.then(last))
    point = Point.of(last.rows, objective.family, solution.theta, setup.p)
    seen = problem.in_errors(solution.at, bread.gain(point.coefficients_gradient))
    if not seen <= solution.distance and not solution.on_edge:
        is_within = solution.converged and seen < search.tol
        solution = replace(solution, distance=seen, converged=is_within)
    return End(setup, null, start, problem.at_start, solution, bread, point.rows)


def estimate_of(problem: AbsorbedProblem, end: End) -> Estimate:
    """Of the coefficients alone."""
    setup, inverse = end.setup, end.bread.inverse()
    solution = replace(
        end.solution,
        theta=setup.coefficients(end.solution.theta),
        gap=setup.coefficients(end.solution.gap),
        information=end.bread.matrix(),
        converged=end.solution.converged and setup.projected.certain,
    )
    # Inverting the information would lose digits that the bread has kept.
    run = replace(run_of(problem, solution), rate=inverse.times(setup.nobs))
    uncertainty = intervals.at_mle(problem, solution)
    if uncertainty.covariance.known:
        covariance = inverse.times(problem.dispersion(solution.at))
        uncertainty = replace(uncertainty, covariance=covariance)
    designs = (Design(setup.layout, setup.basis),)
    return estimate_at(problem, solution, run, uncertainty, problem.objective.family, designs)
