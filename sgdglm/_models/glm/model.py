"""One fit, start to finish."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import with_reads
from sgdglm._fitting.methods import METHODS, forms_matrix
from sgdglm._fitting.methods.task import Singular, Task
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.prepared import Prepared
from sgdglm._fitting.preparing.response import describe_response, log_likelihood
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import starting_at, user_start
from sgdglm._models.glm.shape import Shape, first_shape, next_shape
from sgdglm._objectives.glm import Glm
from sgdglm._rates.information import NARROW
from sgdglm._solvers.problem import Progress
from sgdglm._sources.source import Source

# An estimated shape has settled when a round moves it by this share of `tol` standard errors.
_SETTLED_SHAPE, _MOST_ROUNDS = 0.1, 50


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
    # A design too wide for a p×p matrix is searched for aliased columns only if F is singular.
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


def _estimate(
    prepared: Prepared, full: Layout, family: Family, options: Options, warm: np.ndarray | None
) -> Estimate:
    if (shape := first_shape(family)) is not None:
        estimate = _solve_with_shape(prepared, full, family, shape, options, warm)
    else:
        estimate = _solve(prepared, full, family, options, warm)
    return completed(estimate, prepared, full, options)


def completed(estimate: Estimate, prepared: Prepared, full: Layout, options: Options) -> Estimate:
    """With what no solver knows: the aliased columns, the log-likelihood and the warnings."""
    screened, response = prepared.screened, prepared.response
    llf = log_likelihood(screened.source, estimate.family, response, estimate.deviance)
    estimate = replace(
        estimate,
        standard=prepared.standard(options.standardize),
        null_vector=screened.null_vector if screened.null_vector.any() else None,
        llf=float(llf),
        run=with_reads(estimate.run, screened.source),
    )
    names = {column.column_index: column.name for column in full.columns}
    warnings = findings.aliasing_warning(screened.depends, names)
    warnings += findings.warnings(estimate, full, response, options)
    return replace(estimate, warnings=warnings + estimate.warnings)


def _solve(
    prepared: Prepared, full: Layout, family: Family, options: Options, warm: np.ndarray | None
) -> Estimate:
    """Run the method that the options name, under a family whose shape is known."""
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
    return METHODS[options.method].fit(Task(prepared, problem, null, options))


def _solve_with_shape(
    prepared: Prepared,
    full: Layout,
    family: Family,
    shape: Shape,
    options: Options,
    warm: np.ndarray | None,
) -> Estimate:
    """Alternate between the coefficients and the shape, as MASS::glm.nb does."""
    for _ in range(_MOST_ROUNDS):
        estimate = _solve(prepared, full, replace(family, shape=shape.value), options, warm)
        objective = Glm(replace(prepared.screened.source, basis=estimate.basis), estimate.family)
        before, shape = shape.value, next_shape(objective, estimate.theta, prepared.progress)
        if abs(shape.value - before) <= _SETTLED_SHAPE * options.tol * min(shape.se, shape.value):
            return replace(estimate, shape_se=shape.se)
        if METHODS[options.method].certifies and options.passes is None:
            warm = estimate.spread(
                estimate.basis.to_user(estimate.theta), len(prepared.scaling.mean), 0.0
            )
            options = replace(options, start=None)
    raise SgdglmError(
        "The family's theta or power did not settle. Give it, as in "
        "families.negative_binomial(1.5) or families.tweedie(1.5)."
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
    matrix = matrix[np.ix_(layout.column_indices, layout.column_indices)]
    symmetric = np.isfinite(matrix).all() and np.allclose(
        matrix, matrix.T, atol=1e-8 * np.abs(matrix).max()
    )
    if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise SgdglmError("A matrix learning_rate must be symmetric and positive definite.")
    return (matrix + matrix.T) / 2
