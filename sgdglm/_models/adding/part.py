"""The new rows beside the fit that they are added to, and what every way of adding them shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting.finishing import null_row
from sgdglm._fitting.history import History
from sgdglm._fitting.preparing.response import Response, describe_response, log_likelihood
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import Null, fit_null, unit_of
from sgdglm._models.adding import figures
from sgdglm._models.adding.columns import Before, usable
from sgdglm._models.adding.figures import RowFigures
from sgdglm._models.adding.widening import places, widened
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.objective import Detail, Objective
from sgdglm._solvers.problem import Progress
from sgdglm._sources.source import Source
from sgdglm._sources.table import Opened

# A start that some new row rules out is moved half-way to the null model, at most so many times.
_RETREATS = 12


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
        return widened(self.old.estimate.standard, places(self.old.layout, layout), others)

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

    def settings(self, objective: Objective, start: np.ndarray) -> dict[str, Any]:
        """The fields of a `Problem` that starts from the old estimate, or as near as is valid."""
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
                f"under the {old.family.link} link. Fit all the rows again."
            )
        reach, extent = self.scaling.sizes(source.layout, source.basis)
        reach[: source.basis.rotated] = 1
        reach = np.where(reach > 0, reach, 1.0)  # a column may be constant in the new rows
        return {
            "objective": objective,
            "start": theta,
            "at_start": at,
            "baseline": float(np.nansum([at.loss, old.null_deviance / 2])),
            "level": self.null.level * self.nobs / self.scaling.observations,
            "reach": reach,
            "extent": np.maximum(extent, reach),
            "nobs": self.nobs,
            "progress": self.progress,
            "warm": True,
            "unit": unit_of(old.family, self.null.mean_eta),
        }


def rows_left_out(fitted: Fitted) -> int:
    """Each of the fit's reasons for leaving rows out begins with their number."""
    return sum(int(reason.split()[0].replace(",", "")) for reason in fitted.dropped)
