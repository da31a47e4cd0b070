"""The steps of the pipeline that Cox's model and conditional logit share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sgdglm._algebra.null_space import dependent_columns, mixture
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting import findings, intervals
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.methods.natural import check_batch_size, run_of
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import user_start
from sgdglm._models.extras import Extras
from sgdglm._models.fitted import Fitted
from sgdglm._models.model import Model, Prepared, Request, Restriction, Round
from sgdglm._models.survival.objective import ConditionalLoss
from sgdglm._objectives.likelihoods.glm import GlmLikelihood
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.predictors import Design
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

# The information is a dense matrix, and each event or row adds to all of it.
MOST_COEFFICIENTS = 2000
# A sample of this many rows a column is tried first. If it has full rank, so have all the rows.
_SAMPLE_ROWS = 500
# A column's part in a null vector, relative to the lost column's, below which it is rounding.
_PART = 1e-6


@dataclass(frozen=True)
class Relative(GlmLikelihood):
    """A row's "mean" is exp(η), its relative hazard or odds. It has no deviance of its own."""

    def deviances(self, eta: np.ndarray, block: Block) -> np.ndarray:
        return np.zeros(eta.shape[1])


def centred(source: Source) -> tuple[Source, Scaling]:
    """With the dense columns centred and scaled. The centres cancel, so no intercept takes them."""
    layout = source.layout
    if layout.size > MOST_COEFFICIENTS:
        raise SgdglmError(
            f"The model has {layout.size:,} coefficients, past the limit of {MOST_COEFFICIENTS:,} "
            "for Cox's model and conditional logit. Put a large factor in strata()."
        )
    scaling, at = Scaling.of(source.laid_out(layout)), layout.column_indices
    scale = np.where(scaling.constant[at], 1 + np.abs(scaling.mean[at]), scaling.spread[at])
    return replace(source, basis=Basis(scaling.bulk[at], scale, layout.dense).on_blocks()), scaling


def extent_of(source: Source, scaling: Scaling) -> np.ndarray:
    return np.asarray(scaling.width[source.layout.column_indices] / source.basis.scale)


class ConditionalModel(Model):
    @abstractmethod
    def prepared(
        self, source: Source, spec: Spec, options: Options, progress: Progress
    ) -> "PreparedConditional":
        """On the source's columns, aliased or not."""

    def prepare(self, request: Request) -> Prepared:
        rows = request.rows
        return self.prepared(rows.source, rows.spec, request.options, request.progress).screened()

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        fitted, source = restriction.fitted, source.laid_out(restriction.columns()[0])
        return self.prepared(source, fitted.spec, fitted.options, Progress()).screened()

    def likelihood(
        self, family: Family, spec: Spec, dispersion: float, extras: Extras
    ) -> Likelihood:
        return Relative(Family("poisson", "log"))

    def conditioning(self, fitted: Fitted) -> dict[str, object]:
        factors = [sorted(part.text for part in f.parts) for f in fitted.spec.formula.absorbed]
        return {"strata or sets": factors, "ties=": fitted.options.ties}


@dataclass(frozen=True, eq=False)
class PreparedConditional(Prepared):
    """`depends` and `null_vector` are as in `aliasing.Screened`. `warm` is the last round's end."""

    family: ClassVar[Family]
    sets: ClassVar[str]  # what the rows are compared within
    separation: ClassVar[str]  # what separation means here
    # A column varies within the sets if it has this share of the information its spread allows.
    least_share: ClassVar[float]

    loss: ConditionalLoss
    scaling: Scaling
    names: list[str]
    nobs: int
    progress: Progress
    depends: tuple[tuple[int, list[int]], ...] = ()
    null_vector: np.ndarray | None = None
    warm: np.ndarray | None = None
    null_loss: float = np.nan

    @abstractmethod
    def keeping(self, source: Source, kept: np.ndarray) -> ConditionalLoss:
        """The loss on that source, whose columns are those at the parameter indices `kept`."""

    @abstractmethod
    def optimum(self, problem: Problem, options: Options) -> Solution: ...

    @abstractmethod
    def extras(self, estimate: Estimate) -> Extras: ...

    def screened(self) -> "PreparedConditional":
        """Without the columns that have no information, alone or beside earlier ones."""
        source, zero = self.loss.source, np.zeros(self.loss.size)
        layout, basis, at = source.layout, source.basis, source.layout.column_indices
        for batch in dict.fromkeys([source.sample(_SAMPLE_ROWS * (layout.size + 1)), None]):
            sums = self.loss.sums(zero, Detail.INFORMATION, batch)
            _check_start(sums.is_finite())
            information = sums.information.matrix()
            spread = self.scaling.spread[at] / basis.scale
            varies = information.diagonal() > self.least_share * sums.weight * spread**2
            varies &= ~self.scaling.constant[at]
            information = information * np.outer(varies, varies)
            lost, vectors = dependent_columns(information, np.argsort(at), information.diagonal())
            if len(lost) == 0:
                return self
        null_vector = np.zeros(len(self.names))
        null_vector[at] = vectors @ mixture(len(lost)) / basis.scale
        depends = tuple(
            (int(at[j]), sorted(set(at[np.abs(v) > _PART].tolist()) - {at[j]}))
            for j, v in zip(lost, vectors.T, strict=True)
        )
        layout = layout.select(np.delete(at, lost))
        kept = np.array([at.tolist().index(k) for k in layout.column_indices], dtype=int)
        basis = Basis(basis.center[kept], basis.scale[kept], layout.dense)
        loss = self.keeping(replace(source, layout=layout, basis=basis), kept)
        return replace(self, loss=loss, depends=depends, null_vector=null_vector)

    def solve(self, options: Options) -> Round:
        loss, source = self.loss, self.loss.source
        layout, start = source.layout, np.zeros(loss.size)
        basis = replace(source.basis, center=0 * source.basis.center)
        at = null = loss.sums(start, Detail.LOSS)
        if self.warm is not None:
            start = self.warm
        elif options.start is not None:
            start = basis.from_user(user_start(options.start, self.names)[layout.column_indices])
        if start.any():
            at = loss.sums(start, Detail.LOSS)
        _check_start(at.is_finite())
        check_batch_size(source.count, options)
        problem = Problem(
            objective=loss,
            start=start,
            at_start=at,
            baseline=null.loss,
            level=null.weight,
            reach=np.minimum(loss.extent, 1.0),
            extent=loss.extent,
            nobs=self.nobs,
            progress=self.progress,
            warm=self.warm is not None,
        )
        with np.errstate(all="ignore"):  # a step too far shows in the loss
            solution = self.optimum(problem, options)
        estimate = estimate_at(
            problem,
            solution,
            run_of(problem, solution),
            intervals.at_mle(problem, solution, "the inverse of the observed information"),
            self.family,
            (Design(layout, basis, self.null_vector),),
        )
        # Small weights can make the loss negative, which no other model's deviance is.
        estimate = replace(estimate, deviance=2 * solution.at.loss)
        return Round(estimate, replace(self, warm=solution.theta, null_loss=null.loss))

    def report(self, fitted: Fitted) -> Fitted:
        estimate, why = (
            fitted.estimate,
            f"constant within {self.sets}, alone or with earlier columns",
        )
        estimate = replace(
            estimate, llf=-estimate.deviance / 2, null_deviance=2 * self.null_loss, pearson=np.nan
        )
        estimate = estimate.having(findings.aliasing(dict(self.depends), self.names, why))
        estimate = estimate.having(findings.separation(estimate, self.names, self.separation))
        return replace(fitted, estimate=estimate, extras=self.extras(estimate))


def _check_start(is_finite: bool) -> None:
    if not is_finite:
        raise SgdglmError(
            "At the start, some rows' exp(η) is too large or small for a float. Check the offset "
            "and any start=."
        )
