"""The new rows beside the fit that they are added to, and what every way of adding them shares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.history import History
from sgdglm._fitting.preparing.response import Response, describe_response, log_likelihood
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import Null, fit_null, unit_of
from sgdglm._models.adding import figures
from sgdglm._models.adding.columns import Before, usable
from sgdglm._models.adding.figures import RowFigures
from sgdglm._models.adding.first_history import null_row
from sgdglm._models.adding.widening import places, widened
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.figures import separation
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source
from sgdglm._sources.table import Dropped, Opened

# A start that some new row rules out is moved half-way to the null model, at most so many times.
_RETREATS = 12
# Past this many standard errors from the MLE of all the rows, a warning says to fit them again.
_TOO_FAR = 0.5


@dataclass(frozen=True, eq=False)
class Part:
    """Rows to add to the fit `old`."""

    old: Fitted
    rows: Opened
    progress: Progress

    @cached_property
    def history(self) -> History:
        return self.old.estimate.history or figures.inferred_history(self.old)

    @cached_property
    def before(self) -> Before:
        return Before(self.old.spec.layout, self.old.designs[0], self.history.aliases)

    @cached_property
    def response(self) -> Response:
        name = self.old.spec.formula.response.text
        return describe_response(self.rows.source, self.old.estimate.family, name)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.rows.source)

    @cached_property
    def null(self) -> Null:
        return fit_null(self.rows.source, self.old.estimate.family, self.response)

    @property
    def nobs(self) -> int:
        """Of the old rows and the new."""
        return self.old.estimate.nobs + self.scaling.observations

    def source(self, layout: Layout, basis: Basis) -> Source:
        return replace(self.rows.source, layout=layout, basis=basis)

    def standard(self, layout: Layout) -> Basis:
        """The basis that a rate is stated on. An old column keeps its centre and scale."""
        others = Basis.identity(layout.size, layout.dense)
        if self.old.options.standardize:
            others = usable(self.scaling.standard(layout))
        return widened(self.old_standard, places(self.old.layout, layout), others)

    @property
    def old_standard(self) -> Basis:
        standard = self.old.estimate.standard
        assert isinstance(standard, Basis)  # as a GLM's is
        return standard

    def totals(self, family: Family) -> RowFigures:
        """Of the new rows alone."""
        source, response, nobs = self.rows.source, self.response, self.scaling.observations
        same = family == self.old.estimate.family
        null = self.null if same else fit_null(source, family, response)
        # A Tweedie's likelihood would need every row again, at the dispersion of them all.
        llf = np.nan if family.name == "tweedie" else log_likelihood(source, family, response, 1.0)
        saturated = figures.saturated(family, llf, 1.0, nobs, response.weight)
        deviance, row = max(null.deviance, 0.0), null_row(family, response, null)
        return RowFigures(nobs, float(response.weight), saturated, deviance, row)

    def problem(self, objective: Glm, start: np.ndarray) -> GlmProblem:
        """The new rows' loss, from that start or as near to it as is valid."""
        source, old = objective.source, self.old.estimate
        beta = np.zeros(objective.size)
        beta[: source.layout.intercept] = self.null.intercept
        for share in (*0.5 ** np.arange(_RETREATS), 0):
            theta = share * start + (1 - share) * source.basis.from_user(beta)
            if (at := objective.sums(theta, Detail.LOSS)).is_finite():
                break
        else:
            raise SgdglmError(
                f"The fit gives some new rows a mean that the {old.family.name} family can't have "
                f"under the {old.family.link} link. {findings.REFIT}"
            )
        reach, extent = self.scaling.sizes(source.layout, source.basis)
        reach[: source.basis.rotated] = 1
        reach = np.where(reach > 0, reach, 1.0)  # a column may be constant in the new rows
        return GlmProblem(
            objective=objective,
            start=theta,
            at_start=at,
            baseline=float(np.nansum([at.loss, old.null_deviance / 2])),
            level=self.null.level * self.nobs / self.scaling.observations,
            reach=reach,
            extent=np.maximum(extent, reach),
            nobs=self.nobs,
            progress=self.progress,
            warm=True,
            unit=unit_of(old.family, self.null.mean_eta),
            safe_eta=self.null.mean_eta,
        )

    def described(self, estimate: Estimate, before: RowFigures) -> Estimate:
        """A GLM's estimate with its figures and findings. `before` is of the earlier rows."""
        family, names, layout = estimate.family, self.rows.spec.names, estimate.designs[0].layout
        totals = figures.joined(before, self.totals(family), family, layout.intercept)
        estimate = replace(
            estimate,
            grouped=self.old.estimate.grouped or self.response.not_binary > 0,
            null_deviance=totals.null_deviance,
            llf=totals.llf(family, estimate.deviance),
            history=History(totals.weight, totals.null),
        )
        aliased = set(range(len(names))) - set(estimate.column_indices.tolist())
        return estimate.having(
            [
                *findings.aliasing({k: [] for k in aliased}, names),
                *separation(estimate, names),
                *findings.not_whole(family, self.response.fractional),
            ]
        )

    def joined(self, fitted: Fitted, estimate: Estimate, history: History) -> Fitted:
        """The fit of all the parts. `fitted` has the count and the checksums of this one alone."""
        old, left_out = self.old, self.old.total - self.earlier_rows
        history = replace(history, parts=self.history.parts + 1, newest=self.scaling.observations)
        return replace(
            fitted,
            estimate=replace(estimate, history=history).having(self._findings(estimate)),
            dropped=fitted.dropped + [Dropped(left_out, "from earlier parts")] * (left_out > 0),
            sampled=old.sampled,
            rows_checksum=hash((old.rows_checksum, fitted.rows_checksum)) % 2**32,
            total=old.total + fitted.total,
            incomplete=tuple(dict.fromkeys([*old.incomplete, *fitted.incomplete])),
            read_options=old.read_options,
        )

    @property
    def earlier_rows(self) -> int:
        """How many the old fit used, whatever their frequencies."""
        return self.old.total - sum(dropped.rows for dropped in self.old.dropped)

    def _findings(self, estimate: Estimate) -> Iterator[Finding]:
        run = estimate.run
        if self.rows.scan.checksum == self.old.checksum:
            yield Finding(
                "These are the very rows that were added last, so they now count twice. If that is "
                "not meant, go on from the fit before this one."
            )
        if run.certifies and run.converged and run.distance > _TOO_FAR:
            yield Finding(
                f"The estimates are about {run.distance:.2g} standard errors from a fit of all the "
                "rows, since they have moved far from where the earlier rows were summed up. "
                "Refit on all the rows."
            )
