"""The last step of a fit, and the proof that it ends at the optimum.

The information is formed over all rows at θ, and its inverse, which is the rate that the fit
reports, takes one step. A fit is certified if that step ends within `tol` standard errors of the
optimum, and if the standard errors at θ are those at the optimum.
"""

from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import Curvature, CurvatureMatrix
from sgdglm._objectives.objective import Detail, Separation, Step, Sums
from sgdglm._solvers.problem import DEFAULT_TOL, STILL_MOVING, Problem
from sgdglm._solvers.progress import ENDING

# No variance may differ from the optimum's by more than this share: 0.5% of a standard error.
_MOST_DRIFT = 0.01
# A standard error that spans this many units of η is a sign of separation.
UNDETERMINED = 10.0
# float32 may move a variance by this share, and so a standard error by 0.1%.
_ROUGH_SHARE = 0.002
# Rounding can leave a Hessian short of positive by this share of the information's diagonal.
_ROUNDING = 1e-10


class Certificate(NamedTuple):
    """A θ with its sums, and how far it is from the optimum. `holds` if it is certified."""

    theta: np.ndarray
    at: Sums
    information: Curvature  # which the standard errors come from
    gap: np.ndarray  # θ minus the optimum
    distance: float
    holds: bool = False
    separation: Separation | None = None
    gap_error: float = (
        0.0  # how far conjugate gradients may have left `gap` out, in standard errors
    )
    stepped: bool = False  # whether θ is the end of the last step


def rough_is_enough(information: CurvatureMatrix, error: float) -> bool:
    """Whether float32's worst rounding of the dense columns' products is harmless.

    It moves entry (j, k) by at most error·√(HⱼⱼHₖₖ), and so variance j by at most
    error·(Σₖ |Σⱼₖ|·√Hₖₖ)², to first order.
    """
    every, first = (np.arange(size) for size in information.panel.shape)
    inverse = information.inverse
    reach = np.abs(inverse.part(every, first)) @ np.sqrt(information.panel.diagonal())
    return bool((error * reach**2 <= _ROUGH_SHARE * inverse.diagonal()).all())


def _rough_may_do(problem: Problem, error: float) -> bool:
    """Whether `rough_is_enough` could pass. Even independent columns correlate by chance."""
    chance = np.sqrt(2 / np.pi / problem.n)  # the mean size of such a correlation
    return bool(error * (1 + problem.objective.traits.dense * chance) ** 2 <= _ROUGH_SHARE)


def formed(problem: Problem, theta: np.ndarray, rough: bool = False) -> Sums:
    """The sums at θ with the information for the errors, in float32 if `rough` and that will do."""
    traits = problem.objective.traits
    exact, error = traits.errors_from, traits.rounding
    if rough and exact == Detail.INFORMATION and _rough_may_do(problem, error):
        at = problem.sums(theta, Detail.ROUGH_INFORMATION)
        if not at.is_finite() or rough_is_enough(at.information, error):
            return at
    return problem.sums(theta, exact)


def _hessian(problem: Problem, theta: np.ndarray, at: Sums) -> CurvatureMatrix | None:
    """The observed curvature, or None if the information in `at` is just that."""
    traits = problem.objective.traits
    if traits.canonical or traits.errors_from == Detail.HESSIAN:
        return None
    hessian = problem.sums(theta, Detail.HESSIAN).information
    if hessian.is_positive:
        return hessian
    return hessian.with_ridge(_ROUNDING * at.information.main_diagonal())


def _may_be_separated(problem: Problem, here: Certificate) -> bool:
    variances = here.information.inverse.diagonal() * problem.dispersion(here.at)
    vague = problem.largest_move(np.sqrt(np.abs(variances))) > UNDETERMINED
    return vague or problem.is_exact(here.at) or problem.largest_move(here.gap) > STILL_MOVING


def certify(problem: Problem, theta: np.ndarray, tol: float, at: Sums | None = None) -> Certificate:
    """The end of the last step if that is certified, and otherwise θ itself.

    `at` is `formed(problem, theta)`, if the caller has it. It must be finite.
    """
    objective = problem.objective
    start = at if at is not None and at.information else formed(problem, theta)
    information, hessian = problem.curvature(theta, start), _hessian(problem, theta, start)

    def measured(theta: np.ndarray, at: Sums) -> tuple[Certificate, np.ndarray]:
        """The distance by the information's step, or by the true gap if greater; and that step."""
        move, error = information.solve(at.gradient, problem.accuracy(at, tol)._replace(rough=0.0))
        gap, squared = move, abs(at.gradient @ move) + error
        if hessian is not None and hessian.is_positive:
            gap = hessian.cholesky.solve(at.gradient)
            squared = max(squared, gap @ (start.information @ gap))
        at = at._replace(information=start.information)
        found = Certificate(theta, at, information, gap, problem.in_errors(at, squared))
        return found._replace(gap_error=problem.in_errors(at, error)), move

    here, move = measured(theta, start)
    is_within = here.distance < tol
    if is_within and not objective.traits.linear and _may_be_separated(problem, here):
        here = here._replace(separation=objective.separation(theta, here.gap))
    if problem.is_exact(start):
        return here._replace(holds=True)
    is_minimum = hessian is None or hessian.is_positive
    if not (is_minimum and (information.is_positive or here.separation)):
        return here

    problem.progress.report("checking")
    after, drift = objective.after(
        Step(theta, move, here.gap, information.inverse, here.separation)
    )
    if not drift <= _MOST_DRIFT * min(max(1, tol / DEFAULT_TOL), 10):
        return here
    if after.is_finite() and after.loss <= start.loss + problem.rounding(start.loss):
        if is_within and here.gap_error:  # a step can only gain, and to measure it is a whole solve
            there = here._replace(theta=theta - move, at=after, gap=here.gap - move)
        else:
            there = measured(theta - move, after)[0]
        if there.distance <= here.distance and there.distance < tol:
            problem.progress.count(ENDING)
            return there._replace(holds=True, separation=here.separation, stepped=True)
    return here._replace(holds=is_within)
