"""A GLM's rows, with the response checked and the columns scaled and of full rank."""

from dataclasses import dataclass, replace

from sgdglm._design.matrix.basis import Basis
from sgdglm._family import Family
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.response import Response
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import (
    Null,
    default_start,
    fit_null,
    is_one_sided,
    unit_of,
)
from sgdglm._objectives.glm import Glm
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.progress import Progress


@dataclass(frozen=True, eq=False)
class GlmRows:
    """What is known of the rows whatever the family's shape and the start."""

    screened: aliasing.Screened
    scaling: Scaling
    response: Response
    progress: Progress

    def standard(self, standardize: bool) -> Basis:
        layout = self.screened.source.layout
        return (
            self.scaling.standard(layout)
            if standardize
            else Basis.identity(layout.size, layout.dense)
        )

    def problem(self, family: Family, basis: Basis | None = None) -> tuple[GlmProblem, Null]:
        """The problem from the default start, and the null model."""
        source = self.screened.source
        source = source if basis is None else replace(source, basis=basis)
        null = fit_null(source, family, self.response)
        start, at = default_start(source, family, null)
        reach, extent = self.scaling.sizes(source.layout, source.basis)
        reach[: source.basis.rotated] = 1
        problem = GlmProblem(
            objective=Glm(source, family, is_one_sided(source, family, start)),
            start=start,
            at_start=at,
            baseline=at.loss,
            level=null.level,
            reach=reach,
            extent=extent,
            nobs=self.scaling.observations,
            progress=self.progress,
            well_conditioned=self.screened.well_conditioned,
            unit=unit_of(family, null.mean_eta),
            safe_eta=null.mean_eta,
        )
        return problem, null
