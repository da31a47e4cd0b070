"""The columns of a model with several linear predictors, made ready for the natural method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design import limits
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Run
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._models.joint.tally import Tally
from sgdglm._objectives.joint import Joint, JointLikelihood
from sgdglm._objectives.likelihoods.two_part import Hurdle
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.predictors import Design, Predictor
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Batch, RowsFunction, Source, Store


class JointOptimum(NamedTuple):
    """A problem with several linear predictors, its solution, and how that was reached."""

    objective: Joint  # without any penalty
    problem: Problem
    solution: Solution
    run: Run


class ScreenedTerms(NamedTuple):
    """One list of terms, screened for aliasing. `sizes` are `Problem.reach` and `.extent`."""

    design: Design
    sizes: np.ndarray
    depends: dict[int, list[int]]
    well_conditioned: bool
    observations: int

    @classmethod
    def of(cls, source: Source, layout: Layout) -> "ScreenedTerms":
        source = source.laid_out(layout)
        scaling = Scaling.of(source)
        found = aliasing.screen(source, scaling)
        layout, basis = found.source.layout, found.source.basis
        design = Design(layout, basis, found.null_vector if found.null_vector.any() else None)
        sizes = _sizes(scaling, design)
        return cls(design, sizes, found.depends, found.well_conditioned, scaling.observations)

    @classmethod
    def known(cls, source: Source, design: Design) -> "ScreenedTerms":
        scaling = Scaling.of(source.laid_out(design.layout))
        return cls(design, _sizes(scaling, design), {}, False, scaling.observations)

    @classmethod
    def intercept_of(cls, layout: Layout, observations: int) -> "ScreenedTerms":
        layout = layout.select([0] * layout.intercept)
        design = Design(layout, Basis.identity(layout.size, layout.size))
        return cls(design, np.ones((2, layout.size)), {}, False, observations)


def _sizes(scaling: Scaling, design: Design) -> np.ndarray:
    sizes = np.array(scaling.sizes(design.layout, design.basis))
    sizes[0, : design.basis.rotated] = 1
    return sizes


def _on_positive_rows(task: RowsFunction, coded: CodedRows, rows: np.ndarray) -> Any:
    assert coded.y is not None
    rows = rows[coded.y[rows] > 0]
    return task(coded, rows) if len(rows) else None


class _Positive(NamedTuple):
    """The rows of a store whose response is above zero, for sums only."""

    store: Store

    def fold(self, task: RowsFunction, combine: Callable, batch: Batch | None) -> Any:
        return self.store.fold(partial(_on_positive_rows, task), combine, batch)


def count_rows(source: Source, likelihood: JointLikelihood, tally: Tally) -> Source:
    """The rows that bear on the formula's terms. Behind a hurdle, the zeros don't."""
    if not isinstance(likelihood, Hurdle):
        return source
    store: Any = _Positive(source.store)
    return replace(source, store=store, count=int(tally.rows[tally.values > 0].sum()))


class _Sample(NamedTuple):
    """The first share of a store's rows in a random order, for sums only."""

    store: Store
    share: float

    def fold(self, task: RowsFunction, combine: Callable, batch: Batch | None) -> Any:
        start, stop = (0, 1) if batch is None else (batch.start, batch.stop)
        return self.store.fold(task, combine, Batch(0, start * self.share, stop * self.share))


@dataclass(frozen=True, eq=False)
class JointSetup:
    """What is the same for every likelihood and start that a fit tries."""

    source: Source
    spec: Spec
    columns: tuple[ScreenedTerms, ...]
    tally: Tally
    progress: Progress

    @classmethod
    def of(
        cls,
        source: Source,
        spec: Spec,
        likelihood: JointLikelihood,
        layouts: Sequence[Layout],
        tally: Tally,
        progress: Progress,
    ) -> "JointSetup":
        if (size := len(likelihood.coefficients(spec))) > limits.MATRIX_COEFFICIENTS:
            raise SgdglmError(
                f"The model has {size:,} coefficients over all its outcomes or parts, past the "
                f"limit of {limits.MATRIX_COEFFICIENTS:,}. Merge some levels or outcomes."
            )
        columns = [ScreenedTerms.of(source, layouts[-1])] * len(layouts)
        first = count_rows(source, likelihood, tally)
        if first is not source or layouts[0] is not layouts[-1]:
            columns[0] = ScreenedTerms.of(first, layouts[0])
        return cls(source, spec, tuple(columns), tally, progress)

    @classmethod
    def of_fit(
        cls, source: Source, spec: Spec, designs: Sequence[Design], tally: Tally
    ) -> "JointSetup":
        """In the coordinates of a finished fit."""
        columns = tuple(ScreenedTerms.known(source, design) for design in designs)
        return cls(source, spec, columns, tally, Progress())

    @classmethod
    def of_constants(
        cls, source: Source, spec: Spec, likelihood: JointLikelihood, tally: Tally
    ) -> "JointSetup":
        """For the null model."""
        parts = likelihood.specs(spec)
        columns = tuple(ScreenedTerms.intercept_of(part.layout, source.count) for part in parts)
        source = source if tally.has_offsets else tally.in_place_of(source)
        return cls(source, spec, columns, tally, Progress())

    @cached_property
    def designs(self) -> tuple[Design, ...]:
        return tuple(columns.design for columns in self.columns)

    def sampled(self, rows: int) -> "JointSetup":
        """On about that many of the rows."""
        store: Any = _Sample(self.source.store, rows / self.source.count)
        columns = tuple(c._replace(observations=rows) for c in self.columns)
        source = Source(store, rows, self.source.layout, self.source.basis)
        return replace(
            self, source=source, columns=columns, progress=Progress(self.progress.report)
        )

    def objective(self, likelihood: JointLikelihood) -> Joint:
        arrangement = likelihood.arranged(self.spec, self.designs)
        _, layout, basis, _, _ = arrangement.predictors[-1]
        return Joint(replace(self.source, layout=layout, basis=basis), likelihood, arrangement)

    def _sizes(self, predictor: Predictor) -> np.ndarray:
        if predictor.is_constant:
            return np.ones((2, 1))
        sizes = self.columns[predictor.offset == "zero_offset"].sizes
        return sizes[:, sizes.shape[1] - predictor.layout.size :]  # thresholds take the intercept

    def _constant_start(self, objective: Joint) -> np.ndarray:
        _, basis, predictors, _ = objective.arrangement
        values, totals, _, offset, _ = self.tally
        constants = objective.likelihood.constants(values, totals, offset / totals.sum())
        beta = np.zeros(objective.size)
        for predictor, constant in zip(predictors, constants, strict=True):
            beta[predictor.places][: predictor.layout.intercept] = constant
        return basis.from_user(beta)

    def problem(self, likelihood: JointLikelihood, start: np.ndarray | None = None) -> Problem:
        """From the given θ, or from predictors that are constant."""
        objective = self.objective(likelihood)
        theta = self._constant_start(objective) if start is None else start
        at = objective.sums(theta, Detail.LOSS)
        reach, extent = np.hstack([self._sizes(p) for p in objective.arrangement.predictors])
        values, totals = self.tally[:2]
        return Problem(
            objective=objective,
            start=theta,
            at_start=at,
            baseline=at.loss,
            level=float(totals @ (1 + values * np.log1p(values))),
            reach=reach,
            extent=extent,
            nobs=self.columns[-1].observations,
            progress=self.progress,
            well_conditioned=all(columns.well_conditioned for columns in self.columns),
            warm=start is not None,
        )

    def solve(
        self, likelihood: JointLikelihood, options: Options, start: np.ndarray | None = None
    ) -> JointOptimum:
        problem = self.problem(likelihood, start)
        if not problem.at_start.is_finite():
            raise SgdglmError("No start gives every row a probability. Check the offset.")
        return JointOptimum(self.objective(likelihood), problem, *solve(problem, options))
