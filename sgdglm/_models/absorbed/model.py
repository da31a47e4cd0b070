"""A GLM with absorbed factors: a stochastic first pass, then rounds of Newton's method."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.layout import DesignColumn, Layout
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.start import Null, fit_null, user_start
from sgdglm._models import limits
from sgdglm._models.absorbed import description, peer
from sgdglm._models.absorbed.effects import SeparatingDirection, effects_of, source_with_effects
from sgdglm._models.absorbed.findings import absorbed_findings, with_separated
from sgdglm._models.absorbed.objective import AbsorbedGlm
from sgdglm._models.absorbed.preparation import AbsorbedSetup, set_up
from sgdglm._models.absorbed.rounds import End, Interrupted, begun, ended, estimate_of, resumed
from sgdglm._models.absorbed.saved import read_effects, write_effects
from sgdglm._models.absorbed.scores import AbsorbedScores
from sgdglm._models.absorbed.separation import SeparatedRows
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.figures import with_figures
from sgdglm._models.glm.model import GlmModel
from sgdglm._models.glm.shape import first_shape, next_shape
from sgdglm._models.model import JointVariances, Prepared, Request, Restriction, Round
from sgdglm._models.outer_loop import SETTLED
from sgdglm._models.peer import Peer
from sgdglm._objectives.glm import Glm
from sgdglm._records.fields import Field
from sgdglm._solvers import newton
from sgdglm._solvers.natural.method import MOST_PASSES
from sgdglm._solvers.progress import Progress
from sgdglm._solvers.search import Search
from sgdglm._sources.source import Source
from sgdglm._sources.table import Opened

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEWTON = "of Newton's method, to fit the absorbed effects"
# After this many steps the columns are projected again, at most that many times.
_STEPS, _MOST_RESTARTS = 25, 12
# With the restarts, these leave some of the outer loop's rounds for the standard errors.
_MOST_ROUGH_ROUNDS = 30


class AbsorbedModel(GlmModel):
    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.ABSORBING, *super().names(family))

    def prepare(self, request: Request) -> Prepared:
        rows, family, options, progress, _ = request
        first = first_shape(family)
        warm = request.warm if options.start is None else user_start(options.start, rows.spec.names)
        return PreparedAbsorbed(
            rows.source, rows.spec, first or family, first is not None, progress, warm
        )

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        """An estimated shape is held, as in R. Separated rows stay out."""
        (layout, warm), fitted = restriction.columns(), restriction.fitted
        source, family = source.laid_out(layout), fitted.estimate.family
        separations = effects_of(fitted.extras).separations
        return PreparedAbsorbed(source, fitted.spec, family, False, Progress(), warm, separations)

    def describe(self, fitted: Fitted) -> Description:
        return description.describe(fitted, effects_of(fitted.extras))

    def joint_variances(
        self, fitted: Fitted, rows: Opened, gradients: "csr_array"
    ) -> JointVariances:
        from sgdglm._models.absorbed.joint_errors import JointErrors

        return JointErrors.of(fitted, rows).variances(gradients)

    def peer(self, fitted: Fitted) -> Peer | str:
        return peer.PEER

    def saved(self, fitted: Fitted) -> dict[str, object]:
        return write_effects(effects_of(fitted.extras))

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        effects = read_effects(field, fitted.spec)
        estimate = replace(fitted.estimate, absorbed=effects.identified)
        return replace(fitted, estimate=estimate, extras=effects)


@dataclass(frozen=True, eq=False)
class PreparedAbsorbed(Prepared):
    """`warm` is a guess at the user's coefficients, by column index. `end` is the last round's.

    The rows are set up in the first round, and again whenever separated ones are found.
    """

    source: Source
    spec: Spec
    family: Family  # with its shape so far
    estimates_shape: bool
    progress: Progress
    warm: np.ndarray | None
    separations: tuple[SeparatingDirection, ...] = ()
    interrupted: Interrupted | None = None
    estimable: frozenset[int] = frozenset()  # the columns not aliased before any separation
    end: End | None = None
    restarts: int = 0
    changes: tuple[float, ...] = ()  # of the shape, in each round so far

    def solve(self, options: Options) -> Round:
        with np.errstate(all="ignore"):  # a step too far shows in the loss
            found = self._round(options)
            while isinstance(found, PreparedAbsorbed):
                found = found._round(options)
        if not self.estimates_shape or found.change:
            return found
        assert isinstance(found.prepared, PreparedAbsorbed)
        return found.prepared._with_next_shape(found, self._is_rough(options.tol))

    def prepared_rows(self, options: Options) -> AbsorbedSetup:
        self.progress.report("absorbing the factors")
        return set_up(self.source, self.family, options, self.spec, self.progress, self.separations)

    def _is_rough(self, tol: float) -> bool:
        """No standard errors are needed until the shape, whose changes shrink steadily, settles."""
        if not self.estimates_shape or len(self.changes) >= _MOST_ROUGH_ROUNDS:
            return False
        if not self.changes:
            return True
        before, last = (0.0, *self.changes)[-2:]
        return last**2 > SETTLED * tol * max(before, last)

    def _round(self, options: Options) -> "Round | PreparedAbsorbed":
        """Or, if it finds separated rows, the model without them."""
        is_rough = self._is_rough(options.tol)
        if self.end is None:
            setup = self.prepared_rows(options)
            null, objective = _null(setup, self.family), AbsorbedGlm(setup, self.family, is_rough)
            problem, search = begun(objective, null, options.tol, self.warm, self.interrupted)
        else:
            null, objective = self.end.null, AbsorbedGlm(self.end.setup, self.family, is_rough)
            problem, search = resumed(objective, self.end, options.tol)
        has_barrier = objective.with_barrier(0.0) is not None
        search.most_passes += MOST_PASSES if has_barrier else _STEPS
        search.most_passes = min(search.most_passes, options.passes or search.most_passes)
        try:
            newton.run(search, NEWTON)
        except SeparatedRows as found:
            return self._without(found, objective.setup, search)
        end = ended(problem, search, null)
        estimate, going_on = estimate_of(problem, end), replace(self, end=end)
        is_spent = end.solution.passes == options.passes or self.restarts == _MOST_RESTARTS
        if not (end.solution.converged or is_spent or has_barrier):
            return Round(estimate, replace(going_on, restarts=self.restarts + 1), np.inf)
        return Round(estimate, going_on, gap_error=end.solution.gap_error)

    def _without(
        self, found: SeparatedRows, setup: AbsorbedSetup, search: Search
    ) -> "PreparedAbsorbed":
        columns, theta = (
            frozenset(setup.layout.column_indices.tolist()),
            setup.unprojected(found.theta),
        )
        return replace(
            self,
            separations=(*self.separations, found.direction),
            interrupted=Interrupted(columns, theta, search.trace, search.distances),
            estimable=self.estimable | columns,
            end=None,
        )

    def _with_next_shape(self, found: Round, is_rough: bool) -> Round:
        """A rough round is never the last."""
        assert self.end is not None
        setup, estimate = self.end.setup, found.estimate
        columns = replace(setup.source, layout=setup.layout, basis=setup.basis)
        source = source_with_effects(columns, setup.effects_at(self.end.solution.theta))
        shape = next_shape(Glm(source, self.family), estimate.theta, self.progress)
        return found._replace(
            estimate=replace(estimate, shape_se=shape.se),
            prepared=replace(self, family=shape.family, changes=(*self.changes, shape.change)),
            change=np.inf if is_rough else shape.change,
        )

    def scores(self, estimate: Estimate) -> AbsorbedScores:
        assert self.end is not None
        return AbsorbedScores(estimate, self.end.setup, self.end.rows, self.end.bread)

    def report(self, fitted: Fitted) -> Fitted:
        assert self.end is not None
        setup = self.end.setup
        effects = setup.effects_at(self.end.solution.theta)
        lost = self.estimable - set(setup.layout.column_indices.tolist())
        estimate = with_separated(fitted.estimate, setup, lost)
        estimate = estimate.having(absorbed_findings(estimate, fitted.names, effects, lost))
        fitted = replace(fitted, estimate=estimate, extras=effects)
        null = _null(setup, estimate.family) if self.estimates_shape else self.end.null
        glm = Glm(fitted.working(self.source), estimate.family)
        return with_figures(fitted, glm, setup.response, null)


def _null(setup: AbsorbedSetup, family: Family) -> Null:
    """The model with one constant in place of all the factors, as it would be with dummies."""
    constant = Layout.of([DesignColumn(0, "Intercept", -1, (), ())], setup.layout.level_counts)
    source = setup.source.laid_out(replace(constant, pinned=setup.layout.pinned))
    return fit_null(source, family, setup.response)
