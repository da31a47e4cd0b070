"""A fit with Firth's penalty: rounds of the natural method, each at the last one's leverages."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.curvature import Inverse
from sgdglm._design.matrix.basis import user_variances
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate, Run, Uncertainty
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import DEFAULT_TOL, Options
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.prepared import Prepared
from sgdglm._fitting.preparing.response import describe_response
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import starting_at, user_start
from sgdglm._models.glm.model import completed
from sgdglm._objectives.objective import SMALL_DRIFT, Detail, Sums
from sgdglm._objectives.penalties.firth import Firth
from sgdglm._objectives.penalties.quadratic import Constrained, Springs
from sgdglm._solvers.certificate import largest_move
from sgdglm._solvers.problem import GlmProblem, Progress, Solution
from sgdglm._sources.source import Source

_MOST_PASSES = 2000
# Rounds close the gap by a steady ratio, which is taken to lie in this range. It is only estimated,
# so they go on until the gap seems to be this share of `tol`.
_RATIOS, _AIM = (0.5, 0.999), 0.1
_TIGHTEST = 1e-7  # the least `tol` of a round, below which rounding shows
_COLLAPSED = 0.4  # a robust error's share of the model's own
_REASON = "Wald, from the information at Firth's estimates. Under separation, prefer profile ones."


class _Anchored(NamedTuple):
    """The bound that touches at some θ, and Newton's step there by the information."""

    firth: Firth
    objective: Any  # the bound, with any springs
    at: Sums
    step: np.ndarray

    @classmethod
    def of(cls, problem: GlmProblem, theta: np.ndarray, springs: Springs | None) -> "_Anchored":
        firth = Firth(problem.objective, theta)
        objective = firth if springs is None else Constrained(firth, springs)
        plain = firth.plain if springs is None else springs.added(firth.plain, theta)
        at = objective.sums(theta, Detail.GRADIENT)
        return cls(firth, objective, at, plain.information.cholesky.solve(at.gradient))

    @property
    def length(self) -> float:
        """Of the step, in standard errors."""
        return float(np.sqrt(abs(self.at.gradient @ self.step)))


def solve_firth(
    problem: GlmProblem, options: Options, springs: Springs | None = None
) -> tuple[Firth, np.ndarray, Run]:
    """The objective whose anchor is the penalized optimum, the gap left, and the run."""
    here, tol = _Anchored.of(problem, problem.start, springs), options.tol
    most_passes, most_move = options.passes or _MOST_PASSES, SMALL_DRIFT * max(1, tol / DEFAULT_TOL)
    trace, distances, full_steps = [2 * here.firth.plain.loss], list[float](), 0
    while True:
        bound = replace(
            problem, objective=here.objective, start=here.firth.anchor, at_start=here.at
        )
        solution, run = solve(bound, replace(options, passes=most_passes - len(distances), tol=tol))
        before, here = here, _Anchored.of(problem, solution.theta, springs)
        # The steps that remain are a geometric series.
        steps_left = 1 / (1 - float(np.clip(here.length / (before.length or np.inf), *_RATIOS)))
        gap, distance, passes = here.step * steps_left, here.length * steps_left, run.passes or 1
        trace += [2 * here.firth.plain.loss] * passes
        distances += [distance] * passes
        full_steps += run.full_steps
        settled = largest_move(problem, gap) < most_move
        if (settled and distance < _AIM * options.tol) or len(distances) >= most_passes:
            break
        problem = replace(problem, warm=True)
        tol = max(min(options.tol, here.length / 100), _TIGHTEST)
    run = replace(
        run,
        rate=Inverse(here.firth.plain.information, problem.nobs),
        passes=len(distances),
        converged=settled and distance < options.tol,
        distance=distance,
        trace=trace,
        distances=distances,
        full_steps=full_steps,
    )
    return here.firth, gap, run


def prepare(source: Source, family: Family, name: str, progress: Progress) -> Prepared:
    source = source.laid_out(source.layout)
    response, scaling = describe_response(source, family, name), Scaling.of(source)
    return Prepared(aliasing.screen(source, scaling), scaling, response, progress)


def fit_firth(
    source: Source, family: Family, options: Options, name: str, progress: Progress
) -> tuple[Estimate, np.ndarray]:
    """The estimate, and θ minus the optimum. The deviance and likelihood have no penalty."""
    prepared = prepare(source, family, name, progress)
    problem, null = prepared.problem(family)
    names = [column.name for column in sorted(source.layout.columns)]
    if options.start is not None:
        problem = starting_at(problem, user_start(options.start, names))
    if not problem.at_start.is_finite():
        raise SgdglmError("The start gives some rows an infinite loss. Give another start=.")
    firth, gap, run = solve_firth(problem, options)
    at = firth.plain
    solution = Solution(
        firth.anchor,
        at,
        gap,
        run.passes,
        run.distance,
        run.converged,
        [],
        information=at.information,
    )
    uncertainty = Uncertainty(Inverse(at.information), _REASON)
    estimate = estimate_at(solution, problem, uncertainty, run, prepared.response, null)
    # The penalty is not a sum over rows, so add_rows can't go on from here.
    return completed(replace(estimate, history=None), prepared, source.layout, options), gap


def sandwich_warnings(estimate: Estimate, names: list[str]) -> list[str]:
    """The warning, if robust errors have collapsed, as they do on a column that separates."""
    assert estimate.information is not None
    covariances = estimate.uncertainty.covariance, estimate.information.inverse
    robust, own = (user_variances(estimate.basis, covariance) for covariance in covariances)
    collapsed = sorted(estimate.column_indices[robust < _COLLAPSED**2 * own])
    return [
        f"The robust errors of {listed(names[k] for k in collapsed)} are a fraction of the model's "
        "own. A sandwich sees no variation in rows that are separated, so it is too narrow there. "
        'Use conf_int(method="profile").'
    ] * bool(collapsed)
