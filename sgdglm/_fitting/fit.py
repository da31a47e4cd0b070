"""One fit, start to finish."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Covariance
from sgdglm._design import limits
from sgdglm._design.basis import Basis, Coordinates
from sgdglm._design.layout import Layout
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import Family
from sgdglm._fitting import aliasing, diagnosis
from sgdglm._fitting.estimate import Estimate, Run
from sgdglm._fitting.keeping import first_history
from sgdglm._fitting.methods import METHODS, forms_matrix
from sgdglm._fitting.methods.task import Outcome, Singular, Task
from sgdglm._fitting.options import DEFAULT_TOL, Options
from sgdglm._fitting.response import Response, describe_response, log_likelihood
from sgdglm._fitting.scaling import Scaling
from sgdglm._fitting.shape import Shape, first_shape, next_shape
from sgdglm._fitting.start import (
    Null,
    default_start,
    fit_null,
    is_one_sided,
    starting_at,
    unit_of,
    user_start,
)
from sgdglm._objectives.glm import Glm
from sgdglm._solvers.certificate import largest_move
from sgdglm._solvers.natural import natural
from sgdglm._solvers.problem import GlmProblem, Problem, Progress, Solution
from sgdglm._sources.source import Source

# Up to this many columns, a p×p matrix costs less than choosing a scalar rate does, so every
# method looks for aliasing and separation with one. Wider designs do so only if F is singular.
NARROW = 300

# An estimated shape has settled when a round moves it by this share of `tol` standard errors.
_SETTLED_SHAPE, _MOST_ROUNDS = 0.1, 50
# Along a separation, Newton's step always moves η by more than this.
_MAY_BE_SEPARATED = 0.05
# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-6


class Solved(NamedTuple):
    problem: GlmProblem
    null: Null
    outcome: Outcome
    runaway: np.ndarray | None  # see Separation.witness


@dataclass(frozen=True, eq=False)
class Prepared:
    """What doesn't change with the family's shape or the start."""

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


def fit(
    source: Source,
    family: Family,
    options: Options,
    *,
    response_name: str = "y",
    warm: np.ndarray | None = None,
    progress: Progress | None = None,
) -> Estimate:
    """Fit the columns of `source.layout`.

    `warm` is a guess at the user's coefficients, by position in the formula. It is used only if it
    is better than the default start.
    """
    layout = source.layout
    _check_size(layout, options)
    source = source.laid_out(layout)
    response = describe_response(source, family, response_name)
    scaling = Scaling.of(source)
    if forms_matrix(options) or layout.size <= NARROW or source.count <= layout.size:
        screened = aliasing.screen(source, scaling)
    else:
        screened = aliasing.without_constants(source, scaling)
    prepared = Prepared(screened, scaling, response, progress or Progress())
    try:
        return _estimate(prepared, layout, family, options, warm)
    except Singular:
        if NARROW < layout.size <= limits.MATRIX_COEFFICIENTS:
            rescreened = aliasing.screen(source, scaling)
            if rescreened.source.layout.size < screened.source.layout.size:
                try:
                    return _estimate(
                        replace(prepared, screened=rescreened), layout, family, options, warm
                    )
                except Singular:
                    pass
        hint = "" if options.standardize else "standardize=True or "
        raise SgdglmError(
            f'The information is singular, or nearly so, and method="{options.method}" can\'t step '
            "along its flattest direction. Columns may be collinear or separated. Use "
            f'{hint}method="natural".'
        ) from None


def _check_size(layout: Layout, options: Options) -> None:
    if forms_matrix(options) and layout.size > limits.MATRIX_COEFFICIENTS:
        raise SgdglmError(
            f"The model has {layout.size:,} coefficients, past the limit of "
            f"{limits.MATRIX_COEFFICIENTS:,} for a method or rate that holds a p×p matrix. "
            'Use method="implicit", whose rate is a number.'
        )


def _estimate(
    prepared: Prepared, full: Layout, family: Family, options: Options, warm: np.ndarray | None
) -> Estimate:
    shape_se = None
    if (shape := first_shape(family)) is not None:
        solved, shape_se = _solve_with_shape(prepared, full, family, shape, options, warm)
    else:
        solved = _solve(prepared, full, family, options, warm)
    problem, null, outcome, runaway = solved
    basis, solution, uncertainty, run = outcome[:4]
    source, at = problem.source, solution.at
    exact = problem.is_exact(at)
    deviance = 0.0 if exact else max(2 * at.loss, 0.0)
    undefined = family.estimates_dispersion and problem.nobs <= problem.p
    estimate = Estimate(
        family=problem.family,
        positions=source.layout.positions,
        basis=basis,
        standard=prepared.standard(options.standardize),
        theta=solution.theta,
        uncertainty=uncertainty,
        separated=separated_positions(problem, basis, source.layout.positions, runaway),
        witness=prepared.screened.witness if prepared.screened.witness.any() else None,
        grouped=prepared.response.boundary < problem.n,
        nobs=problem.nobs,
        deviance=float(deviance),
        null_deviance=float(max(null.deviance, 0.0)),
        pearson=float(at.pearson),
        dispersion=np.nan if undefined else 0.0 if exact else float(problem.dispersion(at)),
        llf=float(log_likelihood(source, problem.family, prepared.response, deviance)),
        shape_se=shape_se,
        run=with_reads(run, source),
        warnings=[],
        information=solution.information,
        runaway=runaway,
        on_edge=solution.on_edge,
        history=first_history(problem.family, prepared.response, null, solution.gap),
    )
    names = {column.position: column.name for column in full.columns}
    warnings = diagnosis.aliasing_warning(prepared.screened.depends, names)
    warnings += diagnosis.warnings(estimate, full, prepared.response, options)
    return replace(estimate, warnings=warnings)


def with_reads(run: Run, source: Source) -> Run:
    """The run with all the reads of the data counted, including the one that checked its values."""
    return replace(run, sweeps=max(1 + round(source.reads.total) - run.passes - run.warm_ups, 0))


def separated_positions(
    problem: Problem, basis: Coordinates, positions: np.ndarray, witness: np.ndarray | None
) -> list[int]:
    """The positions of the user's coefficients that have a part in a separation's witness."""
    if witness is None:
        return []
    parts = np.abs(basis.to_user(witness)) * problem.extent * basis.scale
    return sorted(positions[parts > _PART * parts.max()].tolist())


def _solve_with_shape(
    prepared: Prepared,
    full: Layout,
    family: Family,
    shape: Shape,
    options: Options,
    warm: np.ndarray | None,
) -> tuple[Solved, float]:
    """Alternate between the coefficients and the shape, as MASS::glm.nb does."""
    for _ in range(_MOST_ROUNDS):
        solved = _solve(prepared, full, replace(family, shape=shape.value), options, warm)
        source, theta = solved.problem.source, solved.outcome.solution.theta
        before, shape = shape.value, next_shape(solved.problem.objective, theta, prepared.progress)
        if abs(shape.value - before) <= _SETTLED_SHAPE * options.tol * min(shape.se, shape.value):
            break
        if METHODS[options.method].certifies and options.passes is None:
            warm = np.zeros(len(prepared.scaling.mean))
            warm[source.layout.positions] = source.basis.to_user(theta)
            options = replace(options, start=None)
    else:
        raise SgdglmError(
            "The family's theta or power did not settle. Give it, as in "
            "families.negative_binomial(1.5) or families.tweedie(1.5)."
        )
    return solved, shape.se


def _solve(
    prepared: Prepared, full: Layout, family: Family, options: Options, warm: np.ndarray | None
) -> Solved:
    layout = prepared.screened.source.layout
    names = [column.name for column in sorted(full.columns)]
    if layout.size == 0:  # nothing to step along, as in y ~ 0 + offset(x)
        options = Options(seed=options.seed)
    problem, null = prepared.problem(
        family, prepared.standard(options.standardize) if METHODS[options.method].by_row else None
    )
    if options.start is not None:
        problem = starting_at(problem, user_start(options.start, names))
    elif warm is not None:
        warmed = replace(starting_at(problem, warm), warm=True)
        problem = warmed if warmed.at_start.loss < problem.at_start.loss else problem
    if not np.isfinite(problem.at_start.loss + problem.at_start.weight):
        raise SgdglmError(
            f"The start gives some rows a mean that the {family.name} family can't have under the "
            f"{family.link} link. Give another start=, or check the offset."
        )
    if np.ndim(options.learning_rate) == 2:
        options = replace(options, learning_rate=_rate_matrix(options.learning_rate, names, layout))

    @cache
    def at_mle() -> tuple[GlmProblem, Solution]:
        own = prepared.problem(family)[0]
        return own, natural(own, seed=options.seed, tol=DEFAULT_TOL)

    def optimum() -> np.ndarray:
        own, solution = at_mle()
        return problem.source.basis.from_user(own.source.basis.to_user(solution.theta))

    outcome = _on_blocks(METHODS[options.method].fit(Task(problem, options, optimum)))
    problem = replace(problem, objective=problem.objective.on_blocks())
    solution = outcome.solution
    runaway = None if solution.separation is None else solution.separation.witness
    # A fit that stops short of the optimum can't show a separation, so one that doesn't is made.
    short = not (outcome.run.certifies and outcome.run.converged and options.tol <= DEFAULT_TOL)
    moving = short and largest_move(problem, solution.gap) > _MAY_BE_SEPARATED
    affordable = outcome.run.certifies or layout.size <= NARROW
    if runaway is None and prepared.response.boundary and moving and affordable:
        own, found = at_mle()
        if found.separation is not None:
            runaway = outcome.basis.from_user(own.source.basis.to_user(found.separation.witness))
    return Solved(problem, null, outcome, runaway)


def _on_blocks(outcome: Outcome) -> Outcome:
    """The outcome in coordinates that apply to a block as they are."""
    basis, solution, uncertainty, run = outcome[:4]
    if (factors := basis.factors) is None:
        return outcome

    def mapped(covariance: Covariance) -> Covariance:
        return covariance.explicit().mapped(factors.scale, factors.center)

    return outcome._replace(
        basis=basis.on_blocks(),
        solution=replace(
            solution, theta=factors.to_user(solution.theta), gap=factors.to_user(solution.gap)
        ),
        uncertainty=replace(uncertainty, covariance=mapped(uncertainty.covariance)),
        run=run if isinstance(run.rate, float) else replace(run, rate=mapped(run.rate)),
    )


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
    matrix = matrix[np.ix_(layout.positions, layout.positions)]
    symmetric = np.isfinite(matrix).all() and np.allclose(
        matrix, matrix.T, atol=1e-8 * np.abs(matrix).max()
    )
    if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise SgdglmError("A matrix learning_rate must be symmetric and positive definite.")
    return (matrix + matrix.T) / 2
