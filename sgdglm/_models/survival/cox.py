"""Cox's proportional hazards model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sgdglm._design.coding.spec import Spec
from sgdglm._design.expressions.survival import arguments_of
from sgdglm._design.matrix.block import Block
from sgdglm._errors import counted
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.options import EFRON, Options
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._fitting.variances.variance import variance_of
from sgdglm._models import limits
from sgdglm._models.curves import Curves, CurveVariances, checked_times
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.peer import Peer
from sgdglm._models.residuals import OpenRows, Residuals
from sgdglm._models.survival import peer
from sgdglm._models.survival.baseline import (
    Baseline,
    baseline_of,
    count_strata,
    read_baseline,
    write_baseline,
)
from sgdglm._models.survival.cancelling import ways_of, with_cancelling
from sgdglm._models.survival.cells import Cells, cells_of
from sgdglm._models.survival.concordance import concordance
from sgdglm._models.survival.curve_errors import curve_variances
from sgdglm._models.survival.model import ConditionalModel, PreparedConditional, centred, extent_of
from sgdglm._models.survival.partial_likelihood import (
    PartialLikelihood,
    observed_and_expected,
)
from sgdglm._models.survival.proportional import check_testable, proportional
from sgdglm._objectives.objective import Detail
from sgdglm._records.fields import Field
from sgdglm._solvers import newton
from sgdglm._solvers.natural.damping import Damping
from sgdglm._solvers.natural.method import MOST_PASSES, deal
from sgdglm._solvers.natural.update import Surrogate
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._solvers.progress import Progress
from sgdglm._solvers.search import Search
from sgdglm._sources.source import Source
from sgdglm._sources.table import Opened

_WHOLE_RISK_SETS = "of Newton's method, since a batch has only part of each risk set"
_OUT_OF_RANGE = Finding(
    "The rows' hazards may differ by more than a float can hold. Look for a column that is made "
    "from the follow-up time, and so orders the events perfectly, or one that differs far more "
    "between strata or periods than within them, which you can centre there."
)


def _block_offsets(block: Block) -> float:
    return 0.0 if block.offset is None else float(block.offset.sum())


def _likelihood(source: Source, extent: np.ndarray, cells: Cells, ties: str) -> PartialLikelihood:
    offsets = source.laid_out(source.layout.select([])).reduce(_block_offsets, in_place=True)
    shift = offsets / source.count
    return PartialLikelihood(cells.remembered(source), extent, cells, ties == EFRON, shift)


def likelihood_at(fitted: Fitted, source: Source, cells: Cells | None = None) -> PartialLikelihood:
    """In the fit's coordinates. `cells` are those of the rows, if they aren't the fitted ones."""
    source, scaling = centred(source.laid_out(fitted.layout))
    source = replace(source, basis=replace(source.basis, scale=fitted.designs[0].basis.scale))
    cells = cells or baseline_of(fitted.extras).cells
    return _likelihood(source, extent_of(source, scaling), cells, fitted.options.ties)


class CoxModel(ConditionalModel):
    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.COX, limits.CONDITIONAL)

    def prepared(
        self, source: Source, spec: Spec, options: Options, progress: Progress
    ) -> "PreparedCox":
        cells = cells_of(source, spec.formula.response, count_strata(spec))
        source, scaling = centred(source)
        loss = _likelihood(source, extent_of(source, scaling), cells, options.ties)
        return PreparedCox(loss, scaling, spec.names, scaling.observations, progress)

    def objective(self, fitted: Fitted, source: Source) -> PartialLikelihood:
        return likelihood_at(fitted, source)

    def saved(self, fitted: Fitted) -> dict[str, object]:
        return write_baseline(baseline_of(fitted.extras))

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        field.require(fitted.spec.formula.is_survival, "that of a formula with Surv()")
        return replace(fitted, extras=read_baseline(field, fitted.spec))

    def describe(self, fitted: Fitted) -> Description:
        baseline, formula = baseline_of(fitted.extras), fitted.spec.formula
        ties, strata = fitted.options.ties.capitalize(), count_strata(fitted.spec)
        times = counted(len(baseline.cells.times) - strata, "distinct time")
        event = f"{arguments_of(formula.response)[2]} is {baseline.cells.event}"
        name = formula.absorbed[0].name if formula.absorbed else ""
        return Description(
            title=f"Cox proportional hazards model: {ties}'s method for ties",
            ratio="Hazard ratio",
            on_rows=[
                (
                    "Events",
                    f"{baseline.events:,}, where {event}, at {times}" + " by stratum" * bool(name),
                ),
                ("Stratified by", name and f"{name}: {counted(strata, 'level')}"),
            ],
            optimum="the maximum of the partial likelihood",
            foot={
                "Events": f"{baseline.events:,}",
                "Family": "Cox",
                "Ties": ties,
                "Stratified by": name,
            },
            explained="",
            from_saturated=False,
        )

    def peer(self, fitted: Fitted) -> Peer | str:
        return peer.of_cox(fitted)

    def curves(self, fitted: Fitted, times: object, what: str) -> Curves:
        baseline = baseline_of(fitted.extras)
        return baseline.curves(baseline.steps() if times is None else checked_times(times))

    def curve_variances(self, fitted: Fitted, rows: Opened, curves: Curves) -> CurveVariances:
        loss, variance = likelihood_at(fitted, rows.source), variance_of(fitted.options, rows.spec)
        cells = baseline_of(fitted.extras).cells_at(curves.times)
        return curve_variances(loss, fitted.estimate, cells, variance, ways_of(rows.spec))

    def test_proportional(
        self, fitted: Fitted, open_rows: Callable[[], AbstractContextManager[Opened]]
    ) -> pd.DataFrame:
        check_testable(fitted.estimate)
        with open_rows() as rows:
            loss = likelihood_at(fitted, rows.source)
            return proportional(fitted, rows.source, loss, variance_of(fitted.options, rows.spec))

    def residuals(self, fitted: Fitted, kind: str, rows: OpenRows) -> Residuals:
        """Deviance residuals, from the martingale residual δ − expected."""
        with rows() as source:
            loss = likelihood_at(fitted, source)
            sets, basis = loss.risk_sets(fitted.estimate.theta), loss.source.basis
        hazard = sets.cumulative_hazard()

        def residuals(block: Block, eta: np.ndarray, error: np.ndarray) -> np.ndarray:
            block = Block(block.coded, block.layout, basis, block.rows)
            (_, _, is_event), expected = observed_and_expected(sets.risks, hazard, block)
            half = expected - is_event - np.log(np.where(is_event, expected, 1))
            size = np.sqrt(2 * np.maximum(half, 0) * block.weights / block.frequencies)
            return np.asarray(np.copysign(size, is_event - expected))

        return residuals

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        """The rows are compared among themselves, in risk sets of their own."""
        spec, theta, baseline = (
            fitted.spec,
            fitted.estimate.theta,
            baseline_of(fitted.extras),
        )
        cells = cells_of(source, spec.formula.response, count_strata(spec), baseline.cells.event)
        loss = likelihood_at(fitted, source, cells)
        own, null = (loss.sums(each, Detail.LOSS).loss for each in (theta, 0 * theta))
        figures = {"deviance": 2 * own, "null_deviance": 2 * null, "llf": -own}
        return lambda _: figures | {"concordance": concordance(loss, theta)}


@dataclass(frozen=True, eq=False)
class PreparedCox(PreparedConditional):
    family = Family("cox", "log")
    sets = "every risk set"
    separation = "some rows have no events, or have theirs before all the others"
    least_share = 1e-10

    loss: PartialLikelihood

    def keeping(self, source: Source, kept: np.ndarray) -> PartialLikelihood:
        return replace(self.loss, source=source, extent=self.loss.extent[kept], _last={})

    def optimum(self, problem: Problem, options: Options) -> Solution:
        """One pass of the natural method on the batches' own partial likelihoods, then Newton's."""
        most = options.passes or MOST_PASSES
        search = Search(problem, options.tol, most, problem.start, problem.at_start.loss)
        if problem.p and not problem.warm:
            surrogate = Surrogate(
                problem, deal(problem.n, problem.p, options.seed, options.batch_size)
            )
            theta, _ = surrogate.one_pass(problem.start, Damping(problem).ridge, Detail.INFORMATION)
            if search.improves(at := problem.sums(theta, Detail.INFORMATION)):
                search.move(theta, at.loss)
            gap = at.information.cholesky.solve(at.gradient) if at.is_finite() else None
            search.record(np.inf if gap is None else problem.distance(at, gap))
        if not search.is_over:
            newton.run(search, _WHOLE_RISK_SETS)
        return search.solution()

    def report(self, fitted: Fitted) -> Fitted:
        if not (fitted.estimate.run.converged or fitted.options.passes):
            fitted = replace(fitted, estimate=fitted.estimate.having([_OUT_OF_RANGE]))
        estimate = with_cancelling(fitted.estimate, self.loss.source, ways_of(fitted.spec))
        return super().report(replace(fitted, estimate=estimate))

    def scores(self, estimate: Estimate) -> Scores:
        return SourceScores(estimate, self.loss)

    def extras(self, estimate: Estimate) -> Baseline:
        loss, basis = self.loss, self.loss.source.basis
        hazard = loss.baseline_hazard(estimate.theta)
        shift = loss.shift + (basis.center / basis.scale) @ estimate.theta
        return Baseline(loss.cells, hazard, float(shift), int(loss.events().counts.sum()))
