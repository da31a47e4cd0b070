"""Conditional logit: logistic regression within matched sets, given each set's count of events."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._errors import counted
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.methods import natural
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models import limits
from sgdglm._models.description import Description
from sgdglm._models.extras import Extras
from sgdglm._models.fitted import Fitted
from sgdglm._models.peer import Peer
from sgdglm._models.survival import peer
from sgdglm._models.survival.matched_sets import ConditionalLikelihood, SetScores, gathered_sets
from sgdglm._models.survival.model import ConditionalModel, PreparedConditional, centred, extent_of
from sgdglm._objectives.objective import Scored
from sgdglm._records.fields import Field
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source


@dataclass(frozen=True, eq=False)
class SetCounts(Extras):
    """The sets that were used, and those that were dropped for having only one outcome."""

    sets: int
    events: int
    largest: int
    dropped_sets: int
    dropped_rows: int


def _counts(fitted: Fitted) -> SetCounts:
    assert isinstance(fitted.extras, SetCounts)
    return fitted.extras


class ConditionalLogitModel(ConditionalModel):
    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.CONDITIONAL_LOGIT, limits.CONDITIONAL)

    def prepared(
        self, source: Source, spec: Spec, options: Options, progress: Progress
    ) -> "PreparedSets":
        source, scaling = centred(source)
        names = spec.formula.response.text, spec.formula.absorbed[0].name
        sets = gathered_sets(source, scaling.observations, *names, options.seed)
        loss = ConditionalLikelihood(source, extent_of(source, scaling), sets)
        return PreparedSets(loss, scaling, spec.names, len(sets.y), progress)

    def objective(self, fitted: Fitted, source: Source) -> Scored:
        raise NotImplementedError  # a row has no score of its own, and a fit keeps its information

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        raise NotImplementedError  # `limits.py` refuses it

    def saved(self, fitted: Fitted) -> dict[str, object]:
        return asdict(_counts(fitted))

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        field.require(len(fitted.spec.formula.absorbed) == 1, "that of a formula with sets")
        used = (field[key].count(1) for key in ("sets", "events", "largest"))
        dropped = (field[key].count() for key in ("dropped_sets", "dropped_rows"))
        return replace(fitted, extras=SetCounts(*used, *dropped))

    def describe(self, fitted: Fitted) -> Description:
        counts, spec = _counts(fitted), fitted.spec
        name, event = spec.formula.absorbed[0].name, spec.outcomes[1] if spec.outcomes else 1
        dropped = (
            f"; dropped {counted(counts.dropped_sets, 'set')} with only one outcome "
            f"({counted(counts.dropped_rows, 'row')})"
        )
        return Description(
            title="Conditional logit: the exact conditional likelihood",
            ratio="Odds ratio",
            on_rows=[
                ("Events", f"{counts.events:,}, where {spec.formula.response.text} is {event!r}"),
                ("Sets", f"{name}: {counts.sets:,} used" + dropped * bool(counts.dropped_sets)),
            ],
            optimum="the maximum of the conditional likelihood",
            foot={
                "Events": f"{counts.events:,}",
                "Matched sets": f"{counts.sets:,}",
                "Family": "conditional logit",
            },
            explained="McFadden's R-squared",
            from_saturated=False,
        )

    def peer(self, fitted: Fitted) -> Peer | str:
        def loss_on(source: Source) -> ConditionalLikelihood:
            source = source.laid_out(fitted.layout)
            return self.prepared(source, fitted.spec, fitted.options, Progress()).loss

        counts = _counts(fitted)
        return peer.of_sets(fitted, counts.sets, counts.largest, loss_on)


@dataclass(frozen=True, eq=False)
class PreparedSets(PreparedConditional):
    family = Family("conditional_logit", "logit")
    sets = "every set"
    separation = "within their sets, some rows are fitted perfectly"
    least_share = 1e-22  # since the rows are centred in their sets

    loss: ConditionalLikelihood

    def keeping(self, source: Source, kept: np.ndarray) -> ConditionalLikelihood:
        sets = self.loss.sets._replace(x=self.loss.sets.x.take(kept, axis=1))
        return ConditionalLikelihood(source, self.loss.extent[kept], sets)

    def optimum(self, problem: Problem, options: Options) -> Solution:
        return natural.solve(problem, options)[0]

    def scores(self, estimate: Estimate) -> Scores:
        return SetScores(estimate, self.loss)

    def extras(self, estimate: Estimate) -> SetCounts:
        sets, sizes = self.loss.sets, np.diff(self.loss.sets.starts)
        dropped = sets.dropped_sets, sets.dropped_rows
        return SetCounts(len(sizes), sets.events, int(sizes.max()), *dropped)

    def report(self, fitted: Fitted) -> Fitted:
        """Without the sets' labels, which no prediction needs. A new set is then no new level."""
        return replace(super().report(fitted), spec=replace(fitted.spec, absorbed=()))
