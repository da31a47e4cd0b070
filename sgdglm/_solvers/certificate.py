"""The last step of a fit, and the proof that it ends at the optimum.

The information is formed over all rows at θ, and its inverse, which is the rate that the fit
reports, takes one step. A fit is certified if that step ends within `tol` standard errors of the
optimum, and if the standard errors at θ are those at the optimum.
"""

from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import ROUGH_ERROR
from sgdglm._objectives.objective import Detail, Separation, Step, Sums
from sgdglm._solvers.problem import Problem

# No variance may differ from the optimum's by more than this share: 0.5% of a standard error.
_MOST_DRIFT = 0.01
# A certificate is worth its two sweeps once no column alone has the first of these left to move η,
# nor all together the second, in root mean square. Standard errors are then within about 0.05%.
_NEAR_MOVE, _NEAR_SPREAD = 0.002, 0.0015
# A looser `tol` than this loosens those two bounds in proportion.
_USUAL_TOL = 0.01
# Signs of separation. Along it Newton's step always moves η by about 1 (0.1 under the probit),
# unless the information has vanished, and then a standard error spans many units of η.
_STILL_MOVING, _UNDETERMINED = 0.02, 10.0
# float32 may move a variance by this share, and so a standard error by 0.1%.
_ROUGH_SHARE = 0.002
# Rounding can leave a Hessian short of positive by this share of the information's diagonal.
_ROUNDING = 1e-10


class Certificate(NamedTuple):
    """A θ with its sums, and how far it is from the optimum. `holds` if it is certified."""

    theta: np.ndarray
    at: Sums  # with the information that the standard errors come from
    gap: np.ndarray  # θ minus the optimum
    distance: float
    holds: bool
    separation: Separation | None = None


def largest_move(problem: Problem, gap: np.ndarray) -> float:
    """How far closing the gap in any one coefficient could move a row's η, in its own units."""
    return float((np.abs(gap) * problem.extent).max(initial=0)) / problem.unit


def is_near(problem: Problem, at: Sums, gap: np.ndarray, squared: float, tol: float) -> bool:
    """Whether to try for a certificate. `squared` is gapᵀ·information·gap."""
    if problem.objective.traits.linear or problem.is_exact(at):
        return True
    slack, move = max(1, tol / _USUAL_TOL), largest_move(problem, gap)
    if move > _STILL_MOVING and squared < tol**2 * problem.dispersion(at):
        return True  # separation, or a far-out row that may not matter
    spread = _NEAR_SPREAD * slack * problem.unit
    return move < _NEAR_MOVE * slack and squared < spread**2 * at.weight


def rough_is_enough(information: CurvatureMatrix) -> bool:
    """Whether float32's worst rounding of the dense columns' products is harmless.

    It moves entry (j, k) by at most ROUGH_ERROR·√(HⱼⱼHₖₖ), and so variance j by at most
    ROUGH_ERROR·(Σₖ |Σⱼₖ|·√Hₖₖ)², to first order.
    """
    every, first = (np.arange(size) for size in information.panel.shape)
    inverse = information.inverse
    reach = np.abs(inverse.part(every, first)) @ np.sqrt(information.panel.diagonal())
    return bool((ROUGH_ERROR * reach**2 <= _ROUGH_SHARE * inverse.diagonal()).all())


def formed(problem: Problem, theta: np.ndarray, rough: bool = False) -> Sums:
    """The sums at θ with the information for the errors, in float32 if `rough` and that will do."""
    exact = problem.objective.traits.errors_from
    if rough and exact == Detail.INFORMATION:
        at = problem.sums(theta, Detail.ROUGH_INFORMATION)
        if not at.is_finite() or rough_is_enough(at.information):
            return at
    return problem.sums(theta, exact)


def _may_be_separated(problem: Problem, at: Sums, gap: np.ndarray) -> bool:
    variances = at.information.inverse.diagonal() * problem.dispersion(at)
    vague = largest_move(problem, np.sqrt(np.abs(variances))) > _UNDETERMINED
    return vague or problem.is_exact(at) or largest_move(problem, gap) > _STILL_MOVING


def certify(problem: Problem, theta: np.ndarray, tol: float, at: Sums | None = None) -> Certificate:
    """The end of the last step if that is certified, and otherwise θ itself.

    `at` is `formed(problem, theta)`, if the caller has it. It must be finite.
    """
    objective, traits = problem.objective, problem.objective.traits
    at = formed(problem, theta) if at is None or at.information is None else at
    information: CurvatureMatrix = at.information
    hessian, rate = information, information.cholesky
    if not traits.canonical and traits.errors_from != Detail.HESSIAN:
        hessian = problem.sums(theta, Detail.HESSIAN).information
    newton: Any = rate if hessian is information else hessian.factor()
    newton = newton or hessian.factor(_ROUNDING * information.main_diagonal())

    def measured(theta: np.ndarray, at: Sums) -> Certificate:
        """The distance by the information's own step, or by the true gap if that is greater."""
        move = rate.solve(at.gradient)
        gap = move if newton in (None, rate) else newton.solve(at.gradient)
        squared = max(abs(at.gradient @ move), gap @ (information @ gap))
        at = at._replace(information=information)
        return Certificate(theta, at, gap, problem.in_errors(at, squared), False)

    here = measured(theta, at)
    if here.distance < tol and not traits.linear and _may_be_separated(problem, at, here.gap):
        here = here._replace(separation=objective.separation(theta, here.gap))
    if problem.is_exact(at):
        return here._replace(holds=True)
    if newton is None or (rate.jittered and here.separation is None):  # no proper minimum
        return here

    problem.progress.report("checking")
    step = Step(theta, rate.solve(at.gradient), here.gap, information.inverse, here.separation)
    after, drift = objective.after(step)
    if not drift <= _MOST_DRIFT * min(max(1, tol / _USUAL_TOL), 10):
        return here
    if after.is_finite() and after.loss <= at.loss + problem.rounding(at.loss):
        there = measured(theta - step.move, after)
        if there.distance < min(here.distance, tol):
            return there._replace(holds=True, separation=here.separation)
    return here._replace(holds=here.distance < tol)
