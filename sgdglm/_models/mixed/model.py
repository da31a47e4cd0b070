"""A GLM with random effects or smooths. Each round of the outer loop moves their variances."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Dense
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis, picking
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.start import fit_null
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models import limits
from sgdglm._models.description import Description
from sgdglm._models.extras import Extras
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.model import GlmModel
from sgdglm._models.mixed import description, tables
from sgdglm._models.mixed.effects import RandomEffects, Shrunk, ShrunkEstimate, shrunk_of
from sgdglm._models.mixed.errors import Errors
from sgdglm._models.mixed.pairs import Pattern
from sgdglm._models.mixed.preparation import Setup, set_up
from sgdglm._models.mixed.saved import read_shrunk, write_shrunk
from sgdglm._models.mixed.search import Search
from sgdglm._models.mixed.separation import checked_for_separation
from sgdglm._models.mixed.structure import listed_names
from sgdglm._models.model import Prepared, Request, Restriction, Round
from sgdglm._models.outer_loop import settled
from sgdglm._models.peer import Peer
from sgdglm._objectives.likelihoods.glm import GlmLikelihood
from sgdglm._objectives.likelihoods.likelihood import Coefficient, Likelihood
from sgdglm._objectives.predictors import Design
from sgdglm._records.fields import Field
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

# At this multiple of the variance that shrinks effects by half, the shrinkage is lost to rounding.
_UNSHRUNK = 1e10


class _WithoutSmooths(GlmLikelihood):
    """`params` has only the unpenalized terms."""

    def coefficients(self, spec: Spec) -> list[Coefficient]:
        return super().coefficients(spec)[: len(self.names(spec))]

    def names(self, spec: Spec) -> list[str]:
        return listed_names(spec)


class MixedModel(GlmModel):
    is_marginal = True

    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.SHRINKING,)

    def prepare(self, request: Request) -> Prepared:
        rows, family, options, progress, _ = request
        return PreparedMixed(set_up(rows.source, rows.spec, family, options, progress))

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        return _by_ml(restriction.fitted, source.laid_out(restriction.columns()[0]))

    def penalty(self, fitted: Fitted, source: Source) -> float:
        """With the deviance, it makes −2 × the log-likelihood, by ML."""
        llf = fitted.estimate.llf
        if shrunk_of(fitted.extras).reml:
            found = settled(_by_ml(fitted, source), Options(seed=fitted.options.seed))
            llf = -(found.estimate.deviance + found.penalty) / 2
        return -2 * llf - fitted.estimate.deviance

    def is_restricted(self, fitted: Fitted) -> bool:
        return shrunk_of(fitted.extras).reml

    def describe(self, fitted: Fitted) -> Description:
        return description.describe(fitted, shrunk_of(fitted.extras))

    def likelihood(
        self, family: Family, spec: Spec, dispersion: float, extras: Extras
    ) -> Likelihood:
        return _WithoutSmooths(family, dispersion)

    def df(self, fitted: Fitted, contrasts: np.ndarray | None) -> np.ndarray | None:
        estimate, satterthwaite = fitted.estimate, shrunk_of(fitted.extras).satterthwaite
        if satterthwaite is None:
            return None
        if contrasts is not None:
            return satterthwaite.df(contrasts, estimate.uncertainty.covariance)
        each = satterthwaite.df(
            picking(estimate.basis, np.arange(estimate.rank)), estimate.uncertainty.covariance
        )
        return estimate.spread(each, len(fitted.names))

    def shrunk_effects(self, fitted: Fitted, kind: str) -> dict[str, pd.DataFrame]:
        if kind == "smooths":
            return tables.curves(fitted)
        return tables.effects_with_errors(fitted) if fitted.spec.formula.random else {}

    def peer(self, fitted: Fitted) -> Peer | str:
        return "statsmodels fits few such models by this criterion, and those slowly."

    def saved(self, fitted: Fitted) -> dict[str, object]:
        return write_shrunk(fitted)

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        return read_shrunk(field, fitted)


def _log_scale(basis: Basis) -> float:
    """log|dθ/dβ|. REML integrates over the user's coefficients β, as R does, and not over θ."""
    turned = 0.0 if basis.rotation is None else np.log(np.abs(basis.rotation.diagonal())).sum()
    return float(np.log(basis.scale).sum() - turned)


def _check_residual_variance(search: Search) -> None:
    """Variances are multiples of the dispersion, so they grow without end as it falls to zero."""
    for bound in search.bounds.each:
        if bound.spectrum(search.point.parameters)[0][-1] > _UNSHRUNK * bound.unit:
            raise SgdglmError(
                f"With {bound.component.name}, the terms fit every row exactly, so there is no "
                "residual variance. If the response is the same within each level, fit one row for "
                "each level, without that term."
            )


def _by_ml(fitted: Fitted, source: Source) -> "PreparedMixed":
    options = Options(seed=fitted.options.seed, reml=False)
    return PreparedMixed(set_up(source, fitted.spec, fitted.family, options, Progress()))


@dataclass(frozen=True, eq=False)
class PreparedMixed(Prepared):
    """The search in `setup` moves on with each round."""

    setup: Setup
    errors: Errors | None = None  # once it has ended
    most_rounds = 100

    def solve(self, options: Options) -> Round:
        search = self.setup.search
        self.setup.glm.progress.report("estimating the variances")
        with np.errstate(all="ignore"):  # a step too far shows in the criterion
            if search.advance(options.tol) and len(search.distances) < self.most_rounds:
                return Round(cast(Estimate, None), self, np.inf)  # only the last one's is read
            estimate = self._estimate(errors := Errors(search), options.tol)
        return Round(
            estimate, replace(self, errors=errors), penalty=-2 * estimate.llf - estimate.deviance
        )

    def _estimate(self, errors: Errors, tol: float) -> Estimate:
        (glm, _, run, search), point = self.setup, self.setup.search.point
        criterion, (layout, basis) = (
            point.criterion,
            (glm.screened.source.layout, glm.screened.source.basis),
        )
        structure, nobs = criterion.structure, criterion.saturated.nobs
        distance = float(np.hypot(search.distances[-1], search.noise))
        if distance >= tol and point.family.estimates_dispersion:
            _check_residual_variance(search)
        deviance = point.deviance
        shape_se = None
        if criterion.has_shape:
            alpha, variance = (
                point.parameters[structure.size],
                search.covariance().diagonal()[structure.size],
            )
            shape_se = float(np.sqrt(variance) / alpha**2) or np.inf
        null_vector = glm.screened.null_vector if glm.screened.null_vector.any() else None
        estimate = Estimate(
            family=point.family,
            column_indices=layout.column_indices,
            designs=(Design(layout, basis, null_vector),),
            basis=basis,
            standard=glm.standard(True),
            theta=point.effects[structure.q :].copy(),
            gap=point.moves(search.gap)[structure.q :],
            uncertainty=errors.uncertainty(basis),
            separated=[],
            grouped=glm.response.not_binary > 0,
            nobs=nobs,
            deviance=deviance,
            null_deviance=np.nan,
            pearson=deviance if point.family.is_linear else point.curvature.sums.pearson,
            dispersion=errors.dispersion,
            llf=float(-point.value[0] - criterion.reml * _log_scale(basis)),
            run=replace(
                run,
                rate=Dense(errors.covariance, nobs / errors.dispersion),
                converged=distance < tol,
                distance=distance,
                trace=[*run.trace, *search.deviances[:-1], deviance],
                distances=[*search.distances[:-1], distance],
                last_step=False,
            ),
            information=errors.information,
            shape_se=shape_se,
        )
        return ShrunkEstimate.of(
            estimate, errors.edf, int((~structure.penalized).sum()) + structure.size
        )

    def scores(self, estimate: Estimate) -> Scores:
        raise NotImplementedError  # `limits.py` refuses a sandwich

    def _random(self, errors: Errors) -> RandomEffects:
        point, search = errors.point, self.setup.search
        structure, curvature = point.criterion.structure, point.curvature
        covariances = [np.zeros((factor.width,) * 2) for factor in structure.factors]
        effects = point.effects.copy()
        for bound in search.bounds.each:
            (values, vectors, zero), component = bound.spectrum(point.parameters), bound.component
            if component.factor is not None:  # what stood for zero becomes zero
                own, kept = component.columns, vectors[:, ~zero]
                covariances[component.factor][own, own] = kept * values[~zero] @ kept.T
                if zero.any():
                    effects[component.indices] = effects[component.indices] @ kept @ kept.T
        return RandomEffects(
            columns=self.setup.columns,
            values=effects[: structure.q],
            covariances=covariances,
            roots=curvature.root.matrices,
            pattern=Pattern(structure.factors, point.criterion.rows.pattern.pairs),
            blocks=curvature.sums.blocks,
            following=-(curvature.root @ curvature.fitted),
        )

    def report(self, fitted: Fitted) -> Fitted:
        assert self.errors is not None
        (glm, _, _, search), estimate = self.setup, fitted.estimate
        errors, criterion, family = self.errors, search.point.criterion, estimate.family
        random = self._random(errors) if criterion.structure.q else None
        shrunk = Shrunk(
            random=random,
            smooths=errors.smooth_tests(),
            satterthwaite=errors.satterthwaite,
            dispersion=estimate.dispersion,
            reml=criterion.reml,
            llf_error=float(search.point.value[1]),
            probes=criterion.probes.count if criterion.probes else 0,
        )
        fitted, names = replace(fitted, extras=shrunk), fitted.names
        estimate, separated = checked_for_separation(fitted, glm, criterion.structure)
        depends = {
            k: [j for j in others if j < len(names)]
            for k, others in glm.screened.depends.items()
            if k < len(names)
        }
        found = [
            *findings.aliasing(depends, names),
            *separated,
            *findings.not_whole(family, glm.response.fractional),
        ]
        if random is not None:
            found += description.singular(random, search.bounds.zeros(search.point.parameters))
            found += description.laplace_bias(random, family, glm.response)
            found += description.few_levels(random, family)
        null = fit_null(glm.screened.source, family, glm.response)
        return replace(
            fitted, estimate=replace(estimate, null_deviance=max(null.deviance, 0.0)).having(found)
        )
