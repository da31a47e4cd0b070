"""The natural method's last resort: steps on all the rows at once, which the summary names.

Batches fail where a few rows decide the fit: a far-out value, or the rows that put the optimum on
the edge of the valid θ. Newton's method with a line search sees those rows in every step. An edge
is reached from inside, along the optima of the loss plus an ever weaker barrier.
"""

from dataclasses import replace

import numpy as np

from sgdglm._algebra.curvature import Solver
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.certificate import Certificate, formed, is_near
from sgdglm._solvers.line_search import SUFFICIENT_FALL, first_length
from sgdglm._solvers.problem import Problem
from sgdglm._solvers.search import Search

# A line search tries lengths from this to its inverse. Where the loss is nearly straight, as far
# out in a logistic tail, Newton's step can be too long by almost as much.
_SHORTEST = 2.0**-200
# Newton's step is dropped for the information's own if it has to be cut to less than this.
_TRUSTED = 2.0**-6
# The barrier's strength falls from the first to the last by the second, in units of the dispersion.
# Each row on the edge then leaves the loss that far above its least.
_STRONGEST, _WEAKENING, _WEAKEST = 0.1, 0.01, 1e-9


def _along(
    problem: Problem, theta: np.ndarray, at: Sums, step: np.ndarray, shortest: float
) -> np.ndarray | None:
    """A point along the step where the loss has fallen; None if there is none."""
    step = step * first_length(problem, -at.gradient @ step, at.weight)
    rounding, length = problem.rounding(at.loss), 1.0

    def loss(length: float) -> float:
        there = problem.sums(theta + length * step, Detail.LOSS)
        return there.loss if there.is_finite() else np.inf

    promised = SUFFICIENT_FALL * (at.gradient @ step)
    while not (least := loss(length)) <= at.loss + length * promised + rounding:
        length /= 2 if length > _TRUSTED else 16
        if length < shortest:
            return None
    # An exponential loss falls faster than a quadratic, whose fall is half of the slope's promise.
    steep = length == 1 and least - at.loss < 0.55 * (at.gradient @ step) - rounding
    while steep and length < 1 / _SHORTEST and (further := loss(2 * length)) < least - rounding:
        length, least = 2 * length, further
        steep = least > problem.rounding(problem.baseline)  # or else every row is separated
    return theta + length * step


def _step(
    problem: Problem, theta: np.ndarray, at: Sums, newton: Solver | None
) -> np.ndarray | None:
    """Newton's step if the Hessian in `at` allows it, and otherwise the information's."""
    if (
        newton
        and (moved := _along(problem, theta, at, -newton.solve(at.gradient), _TRUSTED)) is not None
    ):
        return moved
    if not problem.objective.traits.canonical:
        at = problem.sums(theta, Detail.INFORMATION)
    return _along(problem, theta, at, -at.information.cholesky.solve(at.gradient), _SHORTEST)


def _count(search: Search, distance: float) -> None:
    search.full_steps += 1
    search.record(distance)


def run(search: Search) -> None:
    problem = search.problem
    if problem.objective.with_barrier(0.0) is not None:
        _approach_edge(search)
    at = problem.sums(search.theta, Detail.HESSIAN)
    while not search.is_over and not search.on_edge and at.is_finite():
        theta = _step(problem, search.theta, at, at.information.factor())
        if theta is None or not (at := problem.sums(theta, Detail.HESSIAN)).is_finite():
            return
        stuck, gap = np.array_equal(theta, search.theta), at.information.cholesky.solve(at.gradient)
        search.move(theta, at.loss)
        _count(search, problem.distance(at, gap))
        if is_near(problem, at, gap, abs(at.gradient @ gap), search.tol):
            search.certify(at if problem.objective.traits.canonical else None)
        if stuck:
            return


def _centred(
    search: Search, barred: Problem, theta: np.ndarray, last: Solver | None, within: float
) -> tuple[np.ndarray, Sums] | None:
    """The optimum with a barrier, to a fall in loss of `within`; None if it is out of reach.

    The first step uses the `last` barrier's Hessian, which makes it the path's tangent.
    """
    while not search.is_over and (at := barred.sums(theta, Detail.HESSIAN)).is_finite():
        gap = at.information.cholesky.solve(at.gradient)
        if last is None and at.gradient @ gap < within:
            return theta, at
        moved, last = _step(barred, theta, at, last or at.information.factor()), None
        if moved is None:
            break
        theta = moved
        _count(search, barred.distance(at, gap))
    return None


def _approach_edge(search: Search) -> None:
    """Follow the barrier's optima. If they end on the edge, the search is over."""
    problem, last, path = search.problem, None, []
    theta = search.theta + _STRONGEST * (problem.start - search.theta)  # off the edge
    dispersion = problem.dispersion(problem.sums(search.theta, Detail.LOSS))
    if problem.objective.traits.estimates_dispersion:  # Pearson's is vast near some edges
        dispersion = min(dispersion, 2 * search.loss / max(problem.nobs - problem.p, 1))
    strength = _STRONGEST * max(dispersion, search.loss / problem.nobs)
    while strength > dispersion * min(_WEAKEST, search.tol**2 * 1e-5) / 2 > 0:
        objective = problem.objective.with_barrier(strength)
        assert objective is not None
        barred = replace(problem, objective=objective)
        if (found := _centred(search, barred, theta, last, strength / 100)) is None:
            break
        theta, at = found
        last, strength = at.information.cholesky, strength * _WEAKENING
        path.append((theta, problem.sums(theta, Detail.LOSS).loss, last.solve(at.gradient)))
        if path[-1][1] < search.loss or len(path) > 1:
            search.move(*path[-1][:2])
        # On the edge, each weakening takes some row most of the way that it has left.
        if len(path) > 2 and problem.sums(2 * theta - path[-2][0], Detail.LOSS).is_finite():
            return
    if len(path) > 2:
        (_, before, _), (theta, loss, gap) = path[-2:]
        at = formed(problem, theta)
        # The last weakening won all but that share of the fall that was left.
        distance = problem.in_errors(at, 2 * abs(before - loss) * _WEAKENING)
        separation = problem.objective.separation(theta, gap)
        search.on_edge = True
        search.certificate = Certificate(
            theta, at, 0 * gap, distance, distance < search.tol, separation
        )
