"""Steps on all the rows at once: Newton's method with a line search. The summary counts them.

They fit absorbed factors, and they are the natural method's last resort. Batches fail where a few
rows decide the fit: a far-out value, or the rows that put the optimum on the edge of the valid θ.
An edge is reached from inside, along the optima of the loss plus an ever weaker barrier.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import Curvature
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.certificate import Certificate, formed
from sgdglm._solvers.line_search import MUCH_SHORTER, extended, line_search
from sgdglm._solvers.problem import Problem
from sgdglm._solvers.search import Search

# A line search tries lengths from 2 to minus this power, up to 2 to this power. Where the loss is
# nearly straight, as far out in a logistic tail, Newton's step can be too long by almost as much.
_DOUBLINGS = 200
# A quadratic falls by half of what its slope promises. A loss that falls by this share is on an
# exponential tail, where a longer step gains more. Such a tail is how separation shows.
_STEEP = 0.57
# The barrier's strength falls from the first to the last by the second, in units of the dispersion.
# Each row on the edge then leaves the loss that far above its least.
_STRONGEST, _WEAKENING, _WEAKEST = 0.1, 0.01, 1e-9


class _Newton(NamedTuple):
    """Newton's step from θ is minus `gap`. `squared` bounds its square, as the Hessian measures."""

    theta: np.ndarray
    at: Sums
    gap: np.ndarray
    squared: float
    is_downhill: bool  # whether the Hessian is positive definite


def _newton(
    problem: Problem, theta: np.ndarray, tol: float, hessian: Curvature | None = None
) -> _Newton | None:
    """By the Hessian at θ, unless another is given. None if θ is not valid."""
    if not (at := problem.sums(theta, Detail.HESSIAN)).is_finite():
        return None
    hessian = hessian or problem.curvature(theta, at)
    gap, error = hessian.solve(at.gradient, problem.accuracy(at, tol))
    squared = abs(at.gradient @ gap) + error
    problem.inspect(theta, at, gap, squared)
    return _Newton(theta, at, gap, squared, hessian.is_positive)


def _loss(problem: Problem, theta: np.ndarray, step: np.ndarray, length: float) -> float:
    there = problem.sums(theta + length * step, Detail.LOSS)
    return there.loss if there.is_finite() else np.inf


def _along(problem: Problem, here: _Newton, step: np.ndarray, shortest: float) -> np.ndarray | None:
    """A point along the step where the loss has fallen; None if there is none."""
    theta, at, rounding = here.theta, here.at, problem.rounding(here.at.loss)
    trials = problem.trial_steps(theta, at, step)
    for trial in trials:
        loss_at, slope = partial(_loss, problem, theta, trial), at.gradient @ trial
        least = shortest if trial is trials[-1] else 1 / 4
        if (found := line_search(loss_at, at.loss, slope, rounding, least)) is None:
            continue
        if found.length == 1 and found.loss - at.loss < _STEEP * slope - rounding:
            nothing = problem.rounding(problem.baseline)  # then every row is separated
            lengths = 2.0 ** np.arange(1, _DOUBLINGS + 1)
            found = extended(loss_at, found, lengths, rounding, nothing)
        return theta + found.length * trial
    return None


def _step(problem: Problem, here: _Newton) -> np.ndarray | None:
    """Newton's step, unless it must be cut very short, and otherwise the information's."""
    traits, shortest = problem.objective.traits, 2.0**-_DOUBLINGS
    if traits.canonical:
        return _along(problem, here, -here.gap, shortest)
    if here.is_downhill and (moved := _along(problem, here, -here.gap, MUCH_SHORTER)) is not None:
        return moved
    at = problem.sums(here.theta, Detail.INFORMATION)
    return _along(problem, here, -at.information.cholesky.solve(at.gradient), shortest)


def _count(search: Search, problem: Problem, here: _Newton, purpose: str) -> None:
    problem.progress.count(purpose, is_pass=True)
    search.record(problem.distance(here.at, here.gap))


def run(search: Search, purpose: str) -> None:
    """Step until θ is certified. `purpose` is what the summary says the steps were for."""
    problem, tol = search.problem, search.tol
    if problem.objective.with_barrier(0.0) is not None:
        _approach_edge(search, purpose)
    here = None if search.on_edge else _newton(problem, search.theta, tol)
    stuck = False
    while here is not None:
        if search.trace and problem.is_near(here.at, here.gap, here.squared, tol):
            search.certify(here.at if problem.objective.traits.canonical else None)
        if search.is_over or stuck or (theta := _step(problem, here)) is None:
            return
        stuck, search.certificate = np.array_equal(theta, search.theta), None
        if (here := _newton(problem, theta, tol)) is not None:
            search.move(theta, here.at.loss)
            _count(search, problem, here, purpose)


def _centred(
    search: Search,
    barred: Problem,
    theta: np.ndarray,
    last: Curvature | None,
    within: float,
    purpose: str,
) -> _Newton | None:
    """The optimum with a barrier, to a fall in loss of `within`; None if it is out of reach.

    The first step uses the `last` barrier's Hessian, which makes it the path's tangent.
    """
    tol = min(search.tol, np.sqrt(within / barred.dispersion(barred.at_start)))
    while not search.is_over and (here := _newton(barred, theta, tol, last)) is not None:
        if last is None and here.squared < within:
            return here
        if (moved := _step(barred, here)) is None:
            break
        theta, last = moved, None
        _count(search, barred, here, purpose)
    return None


def _approach_edge(search: Search, purpose: str) -> None:
    """Follow the barrier's optima. If they end on the edge, the search is over."""
    problem, last, path = search.problem, None, []
    theta = search.theta + _STRONGEST * (problem.start - search.theta)  # off the edge
    dispersion = problem.dispersion(problem.sums(search.theta, Detail.LOSS))
    if problem.objective.traits.estimates_dispersion:  # Pearson's is vast near some edges
        dispersion = min(dispersion, 2 * search.loss / max(problem.df_resid, 1))
    strength = _STRONGEST * max(dispersion, search.loss / problem.nobs)
    while strength > dispersion * min(_WEAKEST, search.tol**2 * 1e-5) / 2 > 0:
        objective = problem.objective.with_barrier(strength)
        assert objective is not None
        barred = replace(problem, objective=objective)
        if (found := _centred(search, barred, theta, last, strength / 100, purpose)) is None:
            break
        theta, last = found.theta, barred.curvature(found.theta, found.at)
        strength *= _WEAKENING
        path.append((theta, problem.sums(theta, Detail.LOSS).loss, found.gap))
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
        verdict = distance, distance < search.tol, problem.objective.separation(theta, gap)
        search.on_edge = True
        search.certificate = Certificate(theta, at, problem.curvature(theta, at), 0 * gap, *verdict)
