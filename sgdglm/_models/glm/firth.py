"""A GLM with Firth's penalty: rounds of the natural method, each at the last one's leverages."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import Inverse
from sgdglm._design.matrix.basis import user_variances
from sgdglm._errors import listed
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate, Finding, Uncertainty
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.methods.natural import run_of, solve
from sgdglm._fitting.options import DEFAULT_TOL, Options
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models import limits
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.model import GlmModel, PreparedGlm
from sgdglm._models.model import Prepared, Request, Restriction, Round
from sgdglm._models.peer import Peer
from sgdglm._objectives.objective import SMALL_DRIFT, Detail, Sums
from sgdglm._objectives.penalties.firth import Firth
from sgdglm._objectives.penalties.penalty import Penalized
from sgdglm._objectives.penalties.quadratic import Constraint
from sgdglm._objectives.predictors import Design
from sgdglm._solvers.problem import GlmProblem, Solution
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

_MOST_PASSES = 2000
# Rounds close the gap by a steady ratio, which is taken to lie in this range.
_RATIOS = 0.5, 0.999
_TIGHTEST = 1e-7  # the least `tol` of a round, below which rounding shows
_COLLAPSED = 0.4  # a robust error's share of the model's own
_REASON = "Wald, from the information at Firth's estimates. Under separation, prefer profile ones."


class FirthModel(GlmModel):
    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.FIRTH,)

    def prepare(self, request: Request) -> Prepared:
        rows, family, options, progress, _ = request
        glm = PreparedGlm.of(
            rows.source, family, options, progress, None, rows.spec.formula.response.text
        )
        problem, null = glm.problem(options)
        return _Prepared(
            replace(glm, null=null), problem, (), _Anchored.of(problem, problem.start, ())
        )

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        """It keeps the full model's penalty, as in Heinze and Schemper (2002)."""
        working, family = restriction.fitted.working(source), restriction.fitted.family
        glm = PreparedGlm.of(working, family, Options(), Progress())
        problem = replace(glm.rows.problem(family, working.basis)[0], warm=True)
        held = (restriction.constraint(),)
        return _Prepared(glm, problem, held, _Anchored.of(problem, restriction.start(), held))

    def penalty(self, fitted: Fitted, source: Source) -> float:
        return 2 * Firth(self.objective(fitted, source), fitted.estimate.theta).value

    def describe(self, fitted: Fitted) -> Description:
        plain = super().describe(fitted)
        return replace(
            plain,
            title=f"{plain.title}, with Firth's penalty",
            optimum="the penalized maximum",
            foot={**plain.foot, "Penalty": "Firth"},
        )

    def peer(self, fitted: Fitted) -> Peer | str:
        return "statsmodels has no model with Firth's penalty."


class _Anchored(NamedTuple):
    """The penalized loss with its leverages taken at some θ, and Newton's step from that θ."""

    firth: Firth
    objective: Penalized
    at: Sums
    step: np.ndarray

    @classmethod
    def of(
        cls, problem: GlmProblem, theta: np.ndarray, held: tuple[Constraint, ...]
    ) -> "_Anchored":
        firth = Firth(problem.objective, theta)
        objective = Penalized(problem.objective, (firth, *held), gives_errors=False)
        at = objective.added(firth.plain, theta, Detail.GRADIENT, None)
        plain = Penalized(problem.objective, held).added(firth.plain, theta, Detail.HESSIAN, None)
        return cls(firth, objective, at, plain.information.cholesky.solve(at.gradient))

    @property
    def length(self) -> float:
        """Of the step, in standard errors."""
        return float(np.sqrt(abs(self.at.gradient @ self.step)))


@dataclass(frozen=True, eq=False)
class _Prepared(Prepared):
    """`problem` has no penalty. `last` is where the rounds so far have ended."""

    glm: PreparedGlm
    problem: GlmProblem
    held: tuple[Constraint, ...]
    here: _Anchored
    last: Solution | None = None

    most_rounds = _MOST_PASSES

    def solve(self, options: Options) -> Round:
        problem, before, last = self.problem, self.here, self.last
        trace, distances = (last.trace, last.distances) if last else ([], [])
        left = max((options.passes or _MOST_PASSES) - len(trace), 1)
        tol = max(min(options.tol, before.length / 100), _TIGHTEST) if last else options.tol
        bound = problem.with_objective(before.objective, before.firth.anchor, before.at)
        bound = replace(bound, warm=problem.warm or bool(last))
        found = solve(bound, replace(options, passes=left, tol=tol))[0]

        here = _Anchored.of(problem, found.theta, self.held)
        # The steps that remain are a geometric series.
        steps_left = 1 / (1 - float(np.clip(here.length / (before.length or np.inf), *_RATIOS)))
        gap, distance, at = here.step * steps_left, here.length * steps_left, here.firth.plain
        is_steady = problem.largest_move(gap) < SMALL_DRIFT * max(1, options.tol / DEFAULT_TOL)
        solution = replace(
            found,
            at=at,
            gap=gap,
            passes=len(trace) + found.passes,
            distance=distance,
            converged=is_steady and distance < options.tol,
            trace=trace + [2 * at.loss] * found.passes,
            distances=distances + [distance] * found.passes,
            information=at.information,
        )
        uncertainty = Uncertainty(Inverse(at.information), _REASON)
        design, run = Design(problem.source.layout, problem.source.basis), run_of(problem, solution)
        return Round(
            estimate_at(problem, solution, run, uncertainty, problem.family, (design,)),
            replace(self, here=here, last=solution),
            change=0.0 if found.passes >= left else distance if is_steady else np.inf,
            penalty=2 * here.firth.value,
            constraints=sum(len(each.strengths) for each in self.held),
        )

    def scores(self, estimate: Estimate) -> Scores:
        return self.glm.scores(estimate)

    def report(self, fitted: Fitted) -> Fitted:
        """The deviance and the likelihood have no penalty."""
        fitted = self.glm.described(fitted)
        if not fitted.options.is_robust:
            return fitted
        return replace(fitted, estimate=fitted.estimate.having(_collapsed(fitted)))


def _collapsed(fitted: Fitted) -> Iterator[Finding]:
    """Robust errors collapse on a column that separates."""
    estimate = fitted.estimate
    assert estimate.information is not None
    covariances = estimate.uncertainty.covariance, estimate.information.inverse
    robust, own = (user_variances(estimate.basis, covariance) for covariance in covariances)
    if collapsed := sorted(estimate.column_indices[robust < _COLLAPSED**2 * own]):
        yield Finding(
            f"The robust errors of {listed(fitted.names[k] for k in collapsed)} are a fraction of "
            "the model's own. A sandwich sees no variation in rows that are separated, so it is "
            'too narrow there. Use conf_int(method="profile").'
        )
