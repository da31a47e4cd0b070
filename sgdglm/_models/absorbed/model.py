"""A GLM with absorbed factors: a stochastic first pass, then rounds of Newton's method."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.layout import DesignColumn, Layout
from sgdglm._family import Family
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.methods.natural import run_of
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.start import Null, fit_null, user_start
from sgdglm._models import limits
from sgdglm._models.absorbed import description, first_pass, peer
from sgdglm._models.absorbed.effects import effects_of, source_with_effects
from sgdglm._models.absorbed.findings import absorbed_findings
from sgdglm._models.absorbed.information import Bread, Information
from sgdglm._models.absorbed.objective import AbsorbedGlm
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup, set_up
from sgdglm._models.absorbed.problem import AbsorbedProblem
from sgdglm._models.absorbed.projection import Projected
from sgdglm._models.absorbed.saved import read_effects, write_effects
from sgdglm._models.absorbed.scores import AbsorbedScores
from sgdglm._models.absorbed.separation import Separated
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.figures import with_figures
from sgdglm._models.glm.model import GlmModel
from sgdglm._models.glm.shape import first_shape, next_shape
from sgdglm._models.model import Prepared, Request, Restriction, Round
from sgdglm._models.peer import Peer
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._objectives.predictors import Design
from sgdglm._records.fields import Field
from sgdglm._solvers import newton
from sgdglm._solvers.natural.method import MOST_PASSES
from sgdglm._solvers.problem import DEFAULT_TOL, Solution
from sgdglm._solvers.progress import Progress
from sgdglm._solvers.search import Search
from sgdglm._sources.source import Source

NEWTON = "of Newton's method, to fit the absorbed effects"
# After this many steps the columns are projected again, at most that many times.
_STEPS, _MOST_RESTARTS = 25, 12


class AbsorbedModel(GlmModel):
    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.ABSORBING, *super().names(family))

    def prepare(self, request: Request) -> Prepared:
        rows, family, options, progress, _ = request
        warm = request.warm if options.start is None else user_start(options.start, rows.spec.names)
        return PreparedAbsorbed.of(rows.source, rows.spec, family, options, progress, warm)

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        """An estimated shape is held, as in R."""
        (layout, warm), fitted = restriction.columns(), restriction.fitted
        source, family = source.laid_out(layout), fitted.estimate.family
        return PreparedAbsorbed.of(source, fitted.spec, family, Options(), Progress(), warm)

    def describe(self, fitted: Fitted) -> Description:
        return description.describe(fitted, effects_of(fitted.extras))

    def peer(self, fitted: Fitted) -> Peer | str:
        return peer.PEER

    def saved(self, fitted: Fitted) -> dict[str, object]:
        return write_effects(effects_of(fitted.extras))

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        effects = read_effects(field, fitted.spec)
        estimate = replace(fitted.estimate, absorbed=effects.identified)
        return replace(fitted, estimate=estimate, extras=effects)


class _End(NamedTuple):
    """Where a round ended. `point` is there too, but on any columns `projected` anew."""

    solution: Solution
    start: np.ndarray
    at_start: Sums
    projected: Projected | None
    bread: Bread
    point: Point
    separated: Separated | None


@dataclass(frozen=True, eq=False)
class PreparedAbsorbed(Prepared):
    """`warm` is a guess at the user's coefficients, by column index. `end` is the last round's."""

    setup: AbsorbedSetup
    family: Family  # with its shape so far
    estimates_shape: bool
    null: Null
    warm: np.ndarray | None
    end: _End | None = None
    restarts: int = 0

    @classmethod
    def of(
        cls,
        source: Source,
        spec: Spec,
        family: Family,
        options: Options,
        progress: Progress,
        warm: np.ndarray | None,
    ) -> "PreparedAbsorbed":
        progress.report("absorbing the factors")
        setup, first = set_up(source, family, options, spec, progress), first_shape(family)
        return cls(setup, first or family, first is not None, _null(setup, first or family), warm)

    def solve(self, options: Options) -> Round:
        # Separation shows only near the MLE, so where it is possible a loose `tol` is not used.
        tol = min(options.tol, DEFAULT_TOL) if self.setup.response.boundary else options.tol
        with np.errstate(all="ignore"):  # a step too far shows in the loss
            problem, search = self._resumed(self.end, tol) if self.end else self._begun(tol)
            steps = _STEPS if problem.objective.with_barrier(0.0) is None else MOST_PASSES
            search.most_passes = options.passes or len(search.trace) + steps
            newton.run(search, NEWTON)
            end = _ended(problem, search)
        estimate = _estimate(problem, end)
        going_on = replace(self, setup=problem.objective.setup, end=end)
        has_passes = end.solution.passes != options.passes and self.restarts < _MOST_RESTARTS
        if not end.solution.converged and has_passes and steps == _STEPS:
            return Round(estimate, replace(going_on, restarts=self.restarts + 1), np.inf)
        if not self.estimates_shape:
            return Round(estimate, going_on, gap_error=end.solution.gap_error)
        shape = next_shape(going_on._with_effects(estimate), estimate.theta, problem.progress)
        estimate = replace(estimate, shape_se=shape.se)
        going_on = replace(going_on, family=shape.family)
        return Round(estimate, going_on, shape.change, end.solution.gap_error)

    def _begun(self, tol: float) -> tuple[AbsorbedProblem, Search]:
        """After the stochastic pass."""
        objective = AbsorbedGlm(self.setup, self.family)
        begun = first_pass.start(objective, self.null.intercept, self.warm)
        problem = AbsorbedProblem.of(objective, begun.theta, begun.sums, self.null)
        theta = first_pass.first_pass(objective, begun)
        del begun
        at = problem.sums(theta, Detail.GRADIENT)
        search = Search(problem, tol, 1, theta, at.loss)
        gap = problem.curvature(theta, at).solve(at.gradient, problem.accuracy(at, tol)).x
        search.record(problem.distance(at, gap))
        return problem, search

    def _resumed(self, end: _End, tol: float) -> tuple[AbsorbedProblem, Search]:
        """From the same η, but with the columns as they were last projected.

        Once a far-out row has lost its weight, the factors explain nearly all of the columns that
        were projected with it. The steps can't see what little is left, until it is projected anew.
        """
        setup, start, theta = self.setup, end.start, end.point.theta
        if end.projected is not None:
            setup = replace(setup, projected=setup.projected.then(end.projected))
            start = end.projected.rebased(start)
        problem = AbsorbedProblem.of(
            AbsorbedGlm(setup, self.family), start, end.at_start, self.null
        )
        record = list(end.solution.trace), list(end.solution.distances)
        return problem, Search(
            problem, tol, 1, theta, problem.sums(theta, Detail.LOSS).loss, *record
        )

    def _with_effects(self, estimate: Estimate) -> Glm:
        assert self.end is not None
        setup = self.setup
        columns = replace(setup.source, layout=setup.layout, basis=setup.basis)
        effects = setup.effects_at(self.end.solution.theta)
        return Glm(source_with_effects(columns, effects), estimate.family)

    def scores(self, estimate: Estimate) -> AbsorbedScores:
        assert self.end is not None
        return AbsorbedScores(estimate, self.setup, self.end.point.rows, self.end.bread)

    def report(self, fitted: Fitted) -> Fitted:
        assert self.end is not None
        setup, estimate = self.setup, fitted.estimate
        effects = setup.effects_at(self.end.solution.theta)
        found = absorbed_findings(estimate, fitted.names, effects, self.end.separated)
        fitted = replace(fitted, estimate=estimate.having(found), extras=effects)
        null = _null(setup, estimate.family) if self.estimates_shape else self.null
        glm = Glm(fitted.working(setup.source), estimate.family)
        return with_figures(fitted, glm, setup.response, null)


def _null(setup: AbsorbedSetup, family: Family) -> Null:
    """The model with one constant in place of all the factors, as it would be with dummies."""
    constant = Layout.of([DesignColumn(0, "Intercept", -1, (), ())], setup.layout.level_counts)
    source = setup.source.laid_out(replace(constant, pinned=setup.layout.pinned))
    return fit_null(source, family, setup.response)


def _ended(problem: AbsorbedProblem, search: Search) -> _End:
    """The fresh projection checks the distance, by arithmetic that the steps don't share."""
    objective, solution = problem.objective, search.solution()
    information = search.ending().information
    assert isinstance(information, Information)
    last, bread = information.projected, information.bread
    if last is None:
        point = objective.at(solution.theta)
    else:
        point = Point.of(
            last.rows, objective.family, last.rebased(solution.theta), len(last.triangle)
        )
        seen = problem.in_errors(solution.at, bread.gain(point.coefficients_gradient))
        if seen > solution.distance and not solution.on_edge:
            is_within = solution.converged and seen < search.tol
            solution = replace(solution, distance=seen, converged=is_within)
    return _End(solution, problem.start, problem.at_start, last, bread, point, objective.separated)


def _estimate(problem: AbsorbedProblem, end: _End) -> Estimate:
    """Of the coefficients alone."""
    setup, inverse = problem.objective.setup, end.bread.inverse()
    is_precise = setup.projected.certain and (end.projected is None or end.projected.certain)
    solution = replace(
        end.solution,
        theta=setup.coefficients(end.solution.theta),
        gap=setup.coefficients(end.solution.gap),
        information=end.bread.matrix(),
        converged=end.solution.converged and is_precise,
    )
    # Inverting the information would lose digits that the bread has kept.
    run = replace(run_of(problem, solution), rate=inverse.times(setup.nobs))
    uncertainty = intervals.at_mle(problem, solution)
    if uncertainty.covariance.known:
        uncertainty = replace(
            uncertainty, covariance=inverse.times(problem.dispersion(solution.at))
        )
    designs = (Design(setup.layout, setup.basis),)
    return estimate_at(problem, solution, run, uncertainty, problem.objective.family, designs)
