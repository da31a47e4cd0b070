"""Two stages without absorbed factors. X̂ is WΠ, so the second stage is a fit on W of γ = Πθ."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Basis, picking
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.layout import Layout
from sgdglm._family import Terms
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.methods import natural
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.variances.cluster_sums import ClusterScores
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.model import PreparedGlm, check_size
from sgdglm._models.instruments.first_stage import PROJECTING, Columns, FirstStage
from sgdglm._models.instruments.two_stages import TwoStages
from sgdglm._models.model import Request, Round
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import SMALL_DRIFT, Detail, Step, Sums, Traits
from sgdglm._objectives.predictors import Design
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._sources.source import Batch, Source


@dataclass(frozen=True, eq=False)
class _ColumnLoss(RowLoss):
    column: Layout = field(kw_only=True)

    def terms(self, block: Block) -> Terms:
        own = Block(block.coded, self.column, Basis.identity(1, self.column.dense), block.rows)
        eta = block.times(self.coefficients)
        return self.family.terms(eta, own.times(np.ones(1)), block.weights)

    def has_kernel(self, block: Block) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class _ColumnOnW(Glm):
    """Least squares with one column of the design as the response, and no offset."""

    column: Layout = field(kw_only=True)

    def at(self, theta: np.ndarray) -> RowLoss:
        return _ColumnLoss(self.family, theta, column=self.column)


@dataclass(frozen=True, eq=False)
class _SecondStage:
    """An `Objective`: that of least squares on W, at the coefficients Πθ."""

    on_w: Glm
    projection: np.ndarray  # Π

    @property
    def source(self) -> Source:
        return self.on_w.source

    @property
    def size(self) -> int:
        return int(self.projection.shape[1])

    @property
    def traits(self) -> Traits:
        return self.on_w.traits

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        pi = self.projection
        at = self.on_w.sums(pi @ theta, detail, batch)
        if detail >= Detail.GRADIENT:
            at = at._replace(gradient=at.gradient @ pi)
        if detail > Detail.GRADIENT:
            at = at._replace(information=CurvatureMatrix.dense(pi.T @ (at.information @ pi)))
        return at

    def after(self, step: Step) -> tuple[Sums, float]:
        return self.sums(step.theta - step.move, Detail.GRADIENT), SMALL_DRIFT

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> None:
        return None

    def with_barrier(self, strength: float) -> None:
        return None


@dataclass(frozen=True, eq=False)
class _ScoresOnW(Scores):
    """In W's coordinates, where a factor's dummies are still sparse. `root` is (X̂ᵀX̂)⁻¹Πᵀ."""

    on_w: SourceScores
    root: np.ndarray

    @property
    def bread(self) -> CurvatureMatrix:
        return CurvatureMatrix.dense(self.on_w.bread.matrix())

    def outer(self, power: int = 0) -> CurvatureMatrix:
        return self.on_w.outer(power)

    def weighted_outer(self, weights: np.ndarray) -> np.ndarray:
        return self.on_w.weighted_outer(weights)

    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        return self.on_w.by_cluster(way, codes)

    def sandwich(self, meat: CurvatureMatrix) -> Dense:
        product = self.root @ (meat @ self.root.T)
        return Dense((product + product.T) / 2)


@dataclass(frozen=True, eq=False)
class PlainStages(TwoStages):
    """`linear` is the least-squares model of the same columns, and `w` has the rows as W."""

    linear: PreparedGlm
    w: Source
    projection: np.ndarray

    @classmethod
    def of(cls, request: Request) -> "PlainStages":
        rows, family, options, progress, _ = request
        name = rows.spec.formula.response.text
        linear = PreparedGlm.of(rows.source, family, options, progress, request.warm, name)
        x = linear.rows.screened.source
        columns = Columns.of(rows.spec).keeping(set(x.layout.column_indices.tolist()))
        w = rows.source.laid_out(columns.layout(columns.ordinary, columns.instruments))
        check_size(w.layout, options)
        screened = aliasing.screen(w, Scaling.of(w))
        w, (columns, found) = screened.source, columns.without(screened.depends)

        progress.count(PROJECTING)
        fits = [_ColumnOnW(w, family, column=columns.layout([c])) for c in columns.instrumented]
        zero = np.zeros(w.layout.size)
        gram = Glm(w, family).sums(zero, Detail.INFORMATION).information
        gradients = np.array([fit.sums(zero, Detail.GRADIENT).gradient for fit in fits]).T
        gamma = -(gram.inverse @ gradients)
        squares = [fit.sums(g, Detail.LOSS).pearson for fit, g in zip(fits, gamma.T, strict=True)]
        picks = picking(w.basis, np.flatnonzero(w.layout.column_indices >= len(rows.spec.columns)))
        first = FirstStage(columns, gram, gamma, np.array(squares), picks, found)

        # An ordinary column is one of W's own, and an instrumented one has its first stage.
        to_user, at = x.basis.to_user(np.eye(x.layout.size)), x.layout.column_indices
        ordinary = np.equal.outer(w.layout.column_indices, at) @ to_user
        instrumented = np.equal.outer([c.column_index for c in columns.instrumented], at) @ to_user
        projection = w.basis.from_user(ordinary) + gamma @ instrumented
        return cls(first, np.zeros(len(fits)), linear, w, projection)

    @property
    def _on_w(self) -> Glm:
        """With Vb in the offset."""
        w, columns = self.w, self.first.columns
        if not self.held.any():
            return Glm(w, self.linear.family)
        both = columns.layout(w.layout.columns, columns.instrumented)
        beta = np.zeros(both.column_indices.max() + 1)
        beta[w.layout.column_indices] = -w.basis.to_user(self.first.coefficients @ self.held)
        beta[[c.column_index for c in columns.instrumented]] = self.held
        layout = replace(w.layout, pinned=(both, beta[both.column_indices]))
        return Glm(replace(w, layout=layout), self.linear.family)

    def second_stage(self, options: Options) -> Round:
        (problem, null), linear = self.linear.problem(options), self.linear
        objective, x = _SecondStage(self._on_w, self.projection), problem.source
        start = problem.start
        if linear.is_resumed and linear.warm is not None:
            start = x.basis.from_user(linear.warm[x.layout.column_indices])
        second = problem.with_objective(objective, start, objective.sums(start, Detail.LOSS))
        second = replace(second, well_conditioned=False, warm=problem.warm or linear.is_resumed)
        solution, run = natural.solve(second, options)
        uncertainty, designs = intervals.at_mle(second, solution), (Design(x.layout, x.basis),)
        estimate = estimate_at(second, solution, run, uncertainty, linear.family, designs)
        warm = estimate.spread(x.basis.to_user(estimate.theta), linear.source.layout.size, 0.0)
        linear = replace(linear, warm=warm, is_resumed=True, null=null)
        return Round(estimate, replace(self, linear=linear))

    def scores(self, estimate: Estimate) -> Scores:
        """For HC2 and HC3, a row's leverage is that of X̂."""
        assert estimate.information is not None
        pi = self.projection
        root = estimate.information.inverse @ pi.T
        on_w = self.first.like(estimate, pi @ estimate.theta, estimate.deviance)
        return _ScoresOnW(estimate, SourceScores(on_w, self._on_w, hat=Dense(pi @ root)), root)

    def first_scores(self, first: Estimate, column: int) -> Scores:
        own = self.first.columns.layout([self.first.columns.instrumented[column]])
        return SourceScores(first, _ColumnOnW(self.w, self.linear.family, column=own))

    def moments(self, estimate: Estimate) -> np.ndarray:
        return self._on_w.sums(self.projection @ estimate.theta, Detail.GRADIENT).gradient

    def linear_report(self, fitted: Fitted) -> Fitted:
        return self.linear.described(fitted)
