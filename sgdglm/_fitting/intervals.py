"""Plus or minus the learning rate: the covariance that a rate earns, or why it earns none."""

import numpy as np

from sgdglm import theory
from sgdglm._algebra.covariance import Covariance, Dense, Factored, Unknown
from sgdglm._algebra.curvature import Inverse
from sgdglm._fitting.estimate import STUDENT, Uncertainty
from sgdglm._objectives.objective import Sums
from sgdglm._solvers.problem import Problem, Solution

# λmin(ΓF) is estimated, so one this near to ½ can't be told from one below it.
_TOO_SMALL = 0.52


def _scaled(problem: Problem, at: Sums, unit: Covariance, reason: str) -> Uncertainty:
    """φ times `unit`, with t statistics if φ is estimated."""
    if not problem.objective.traits.estimates_dispersion:
        return Uncertainty(unit, reason)
    if problem.df_resid <= 0:
        why = "There are no residual degrees of freedom, so the dispersion and the standard errors"
    elif problem.is_exact(at):
        why = "The fit is exact, so the dispersion is zero and the standard errors"
    else:
        return Uncertainty(unit.times(problem.dispersion(at)), reason, STUDENT, problem.df_resid)
    return Uncertainty(Unknown(len(unit.diagonal())), f"{why} can't be estimated.")


def at_mle(
    problem: Problem, solution: Solution, inverse: str = "the inverse Fisher information"
) -> Uncertainty:
    reason = (
        f"Plus or minus the learning rate, here {inverse}, so they are the MLE's Wald intervals."
    )
    assert solution.information is not None
    return _scaled(problem, solution.at, Inverse(solution.information), reason)


def _drawn(draws: int | None) -> tuple[float, str]:
    """k passes with replacement add their own noise to the MLE's."""
    if draws is None:
        return 1.0, ""
    return (
        1 + 1 / draws,
        f" The variance is times 1 + 1/{draws}, since rows were drawn with replacement.",
    )


def scalar_rate(
    problem: Problem, at: Sums, rate: float, smallest: float, settled: bool, draws: int | None
) -> Uncertainty:
    """`smallest` is γ₁·λmin."""
    if not settled:
        return Uncertainty(
            Unknown(problem.p),
            "The design is too ill-conditioned to find lambda_min, on which a scalar rate's "
            'interval rests. Use method="natural".',
        )
    if smallest <= _TOO_SMALL:
        return Uncertainty(
            Unknown(problem.p),
            f"The learning rate {rate:.3g} is too small for any valid interval: it is not above "
            f"1/(2 lambda_min) = {rate / smallest / 2:.3g}. Use {rate / smallest:.3g} or more, or "
            '"auto".',
        )
    reason = "Plus or minus the learning rate."
    if smallest < 1:
        reason = (
            "Widened to SGD's greatest asymptotic variance, since the learning rate is below "
            f"1/lambda_min = {rate / smallest:.3g}."
        )
        rate *= smallest / (2 * smallest - 1)
    inflation, note = _drawn(draws)
    return _scaled(
        problem, at, Factored.number(inflation * rate / problem.n, problem.p), reason + note
    )


def matrix_rate(
    problem: Problem,
    at: Sums,
    rate: np.ndarray,
    information: np.ndarray | None,
    smallest: float,
    draws: int | None,
) -> Uncertainty:
    """`information` is F, or None if the rate is known to be F⁻¹. `smallest` is λmin(ΓF)."""
    if smallest <= _TOO_SMALL:
        return Uncertainty(
            Unknown(problem.p),
            "The learning rate is too small for any valid interval: lambda_min(rate x "
            f"information) is {smallest:.3g}, and "
            'must be above 1/2. Scale it up, or use "min-variance-matrix".',
        )
    reason = "Plus or minus the matrix learning rate."
    if information is not None and smallest < 1:
        reason = (
            "Widened to SGD's asymptotic covariance, since lambda_min(rate x information) = "
            f"{smallest:.3g} is below 1."
        )
        rate = theory.asymptotic_covariance(information, information, rate)
    inflation, note = _drawn(draws)
    return _scaled(problem, at, Dense(rate, inflation / problem.n), reason + note)
