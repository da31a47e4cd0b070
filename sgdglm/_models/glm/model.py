"""The generalized linear model, fitted by any of the methods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.matrix.layout import DesignColumn, Layout
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.methods import METHODS, forms_matrix
from sgdglm._fitting.methods.task import Singular, Task
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.glm_rows import GlmRows
from sgdglm._fitting.preparing.response import describe_response, log_likelihood
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import Null, fit_null, starting_at, user_start
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._models.adding import account
from sgdglm._models.adding.first_history import first_history
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm import description, peer, quantiles, residuals
from sgdglm._models.glm.figures import separation, with_figures
from sgdglm._models.glm.shape import first_shape, next_shape
from sgdglm._models.limits import QUASI
from sgdglm._models.model import Model, Prepared, Request, Restriction, Round
from sgdglm._models.peer import Peer
from sgdglm._models.residuals import OpenRows, Residuals
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.predictors import Linear
from sgdglm._rates.information import NARROW
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source


class GlmModel(Model):
    def names(self, family: Family) -> tuple[str, ...]:
        return (QUASI,) * family.name.startswith("quasi")

    def prepare(self, request: Request) -> Prepared:
        rows, family, options, progress, _ = request
        name = rows.spec.formula.response.text
        return PreparedGlm.of(rows.source, family, options, progress, request.warm, name)

    def extend(self, request: Request, earlier: Fitted) -> Prepared:
        from sgdglm._models.adding import descent, quadratic

        way = quadratic if earlier.estimate.run.certifies else descent
        return way.prepare(request, earlier)

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        """An estimated shape is held, as in R."""
        (layout, warm), family = restriction.columns(), restriction.fitted.estimate.family
        return PreparedGlm.of(source.laid_out(layout), family, Options(), Progress(), warm)

    def objective(self, fitted: Fitted, source: Source) -> Glm:
        return Glm(fitted.working(source), fitted.estimate.family)

    def describe(self, fitted: Fitted) -> Description:
        return account.with_parts(description.describe(fitted), fitted.estimate)

    def peer(self, fitted: Fitted) -> Peer | str:
        return peer.PEER

    def residuals(self, fitted: Fitted, kind: str, rows: OpenRows) -> Residuals:
        return residuals.residuals(fitted, kind, rows)

    def prediction_limits(
        self, fitted: Fitted, linear: Linear, eta: np.ndarray, se: np.ndarray, z: float
    ) -> np.ndarray:
        return quantiles.prediction_limits(fitted.estimate, eta[0], se, linear.block.trials, z)

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        """The null model has an intercept if this one has it or absorbs it."""
        family, formula = fitted.estimate.family, fitted.spec.formula
        response = describe_response(source, family, formula.response.text)
        constant = [DesignColumn(0, "Intercept", -1, (), ())] * formula.spans_constant

        def figures(deviance: float) -> dict[str, float]:
            null = fit_null(source.laid_out(Layout.of(constant, ())), family, response)
            llf = -deviance
            if np.isfinite(deviance):
                llf = log_likelihood(source, family, response, deviance)
            return {"null_deviance": max(null.deviance, 0), "llf": llf}

        return figures


@dataclass(frozen=True, eq=False)
class PreparedGlm(Prepared):
    """`source` has all the columns, and `rows` those that aren't aliased.

    `warm` is a guess at the user's coefficients, by column index. It is used only if it is better
    than the default start.
    """

    source: Source
    rows: GlmRows
    family: Family  # with its shape so far
    estimates_shape: bool
    warm: np.ndarray | None
    is_resumed: bool = False  # whether `warm` is the last round's end, and so replaces start=
    null: Null | None = None  # the last round's

    @classmethod
    def of(
        cls,
        source: Source,
        family: Family,
        options: Options,
        progress: Progress,
        warm: np.ndarray | None = None,
        response_name: str = "y",
    ) -> "PreparedGlm":
        layout = source.layout
        check_size(layout, options)
        source = source.laid_out(layout)
        response, scaling = describe_response(source, family, response_name), Scaling.of(source)
        # A design too wide for a p×p matrix is searched for aliased columns only if F is singular.
        if forms_matrix(options) or layout.size <= NARROW or source.count <= layout.size:
            screened = aliasing.screen(source, scaling)
        else:
            screened = aliasing.without_constants(source, scaling)
        rows, first = GlmRows(screened, scaling, response, progress), first_shape(family)
        return cls(source, rows, first or family, first is not None, warm)

    def solve(self, options: Options) -> Round:
        try:
            estimate, null = self._by_method(options)
        except Singular:
            return self._screened_again(options).solve(options)
        going_on, change = replace(self, null=null), 0.0
        if METHODS[options.method].certifies and options.passes is None:
            beta = estimate.basis.to_user(estimate.theta)
            warm = estimate.spread(beta, len(self.rows.scaling.mean), 0.0)
            going_on = replace(going_on, warm=warm, is_resumed=True)
        if self.estimates_shape:
            shape = next_shape(self.objective(estimate), estimate.theta, self.rows.progress)
            estimate, change = replace(estimate, shape_se=shape.se), shape.change
            going_on = replace(going_on, family=shape.family)
        return Round(estimate, going_on, change)

    def problem(self, options: Options) -> tuple[GlmProblem, Null]:
        """From the start that the options or the warm guess give."""
        rows, family = self.rows, self.family
        by_row = METHODS[options.method].by_row
        problem, null = rows.problem(family, rows.standard(options.standardize) if by_row else None)
        if options.start is not None and not self.is_resumed:
            problem = starting_at(problem, user_start(options.start, self._names))
        elif self.warm is not None:
            warmed = replace(starting_at(problem, self.warm), warm=True)
            problem = warmed if warmed.at_start.loss < problem.at_start.loss else problem
        if not problem.at_start.is_finite():
            raise SgdglmError(
                f"The start gives some rows a mean that the {family.name} family can't have under "
                f"the {family.link} link. Give another start=, or check the offset."
            )
        return problem, null

    @property
    def _names(self) -> list[str]:
        return [column.name for column in sorted(self.source.layout.columns)]

    def _by_method(self, options: Options) -> tuple[Estimate, Null]:
        layout = self.rows.screened.source.layout
        if layout.size == 0:  # nothing to step along, as in y ~ 0 + offset(x)
            options = Options(seed=options.seed)
        problem, null = self.problem(options)
        if np.ndim(options.learning_rate) == 2:
            rate = _rate_matrix(options.learning_rate, self._names, layout)
            options = replace(options, learning_rate=rate)
        return METHODS[options.method].fit(Task(self.rows, problem, options)), null

    def _screened_again(self, options: Options) -> "PreparedGlm":
        """Without the aliased columns that made a wide design's information singular."""
        if NARROW < self.source.layout.size <= limits.MATRIX_COEFFICIENTS:
            screened = aliasing.screen(self.source, self.rows.scaling)
            if screened.source.layout.size < self.rows.screened.source.layout.size:
                return replace(self, rows=replace(self.rows, screened=screened))
        hint = "" if options.standardize else "standardize=True or "
        raise SgdglmError(
            f'The information is singular, or nearly so, and method="{options.method}" can\'t step '
            "along its flattest direction. Columns may be collinear or separated. Use "
            f'{hint}method="natural".'
        ) from None

    def objective(self, estimate: Estimate) -> Glm:
        layout, basis, _ = estimate.designs[0]
        return Glm(replace(self.source, layout=layout, basis=basis), estimate.family)

    def scores(self, estimate: Estimate) -> Scores:
        return SourceScores(estimate, self.objective(estimate))

    def described(self, fitted: Fitted) -> Fitted:
        """The report, but for the history."""
        assert self.null is not None
        screened, (design,) = self.rows.screened, fitted.estimate.designs
        null_vector = screened.null_vector if screened.null_vector.any() else None
        estimate = replace(
            fitted.estimate,
            designs=(design._replace(null_vector=null_vector),),
            standard=self.rows.standard(fitted.options.standardize),
        )
        estimate = estimate.having(findings.aliasing(screened.depends, fitted.names))
        fitted = replace(fitted, estimate=estimate.having(separation(estimate, fitted.names)))
        return with_figures(fitted, self.objective(estimate), self.rows.response, self.null)

    def report(self, fitted: Fitted) -> Fitted:
        assert self.null is not None
        fitted = self.described(fitted)
        history = first_history(
            fitted, self.objective(fitted.estimate), self.rows.response, self.null
        )
        return replace(fitted, estimate=replace(fitted.estimate, history=history))


def check_size(layout: Layout, options: Options) -> None:
    if not forms_matrix(options):
        return
    if layout.size > limits.MATRIX_COEFFICIENTS:
        absorb = ", or absorb large factors after a bar, as in 'y ~ x | a + b'" * bool(
            layout.one_hots
        )
        raise SgdglmError(
            f"The model has {layout.size:,} coefficients, past the limit of "
            f"{limits.MATRIX_COEFFICIENTS:,} for a method or rate that holds a p×p matrix. "
            f'Use method="implicit", whose rate is a number{absorb}.'
        )
    findings.warn_if_slow(layout)


def _rate_matrix(rate: Any, names: list[str], layout: Layout) -> np.ndarray:
    """The user's matrix, on the columns that aren't aliased, in the working order."""
    if isinstance(rate, pd.DataFrame) and set(rate.index) == set(rate.columns) == set(names):
        rate = rate.loc[names, names]
    matrix = np.asarray(rate, dtype=float)
    if matrix.shape != (len(names), len(names)):
        raise SgdglmError(
            f"learning_rate must be {len(names)}×{len(names)}, for {listed(names)}; got shape "
            f"{matrix.shape}."
        )
    matrix = matrix[np.ix_(layout.column_indices, layout.column_indices)]
    symmetric = np.isfinite(matrix).all() and np.allclose(
        matrix, matrix.T, atol=1e-8 * np.abs(matrix).max()
    )
    if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise SgdglmError("A matrix learning_rate must be symmetric and positive definite.")
    return (matrix + matrix.T) / 2
