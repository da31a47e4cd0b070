"""One fit, start to finish."""

from dataclasses import replace

import numpy as np

from sgdglm._design import limits
from sgdglm._design.basis import Coordinates
from sgdglm._design.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting import aliasing, diagnosis
from sgdglm._fitting.estimate import Estimate, Run
from sgdglm._fitting.keeping import first_history
from sgdglm._fitting.methods import METHODS, forms_matrix
from sgdglm._fitting.methods.task import Singular
from sgdglm._fitting.options import Options
from sgdglm._fitting.prepared import Prepared, Solved, solve
from sgdglm._fitting.response import describe_response, log_likelihood
from sgdglm._fitting.scaling import Scaling
from sgdglm._fitting.shape import Shape, first_shape, next_shape
from sgdglm._rates.information import NARROW
from sgdglm._solvers.problem import Problem, Progress
from sgdglm._sources.source import Source

__all__ = ["Prepared", "fit", "separated_positions", "with_reads"]

# An estimated shape has settled when a round moves it by this share of `tol` standard errors.
_SETTLED_SHAPE, _MOST_ROUNDS = 0.1, 50
# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-6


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
        absorb = ", or absorb large factors after a bar, as in 'y ~ x | a + b'" * bool(layout.slots)
        raise SgdglmError(
            f"The model has {layout.size:,} coefficients, past the limit of "
            f"{limits.MATRIX_COEFFICIENTS:,} for a method or rate that holds a p×p matrix. "
            f'Use method="implicit", whose rate is a number{absorb}.'
        )
    diagnosis.warn_if_slow(layout)


def _estimate(
    prepared: Prepared, full: Layout, family: Family, options: Options, warm: np.ndarray | None
) -> Estimate:
    shape_se = None
    if (shape := first_shape(family)) is not None:
        solved, shape_se = _solve_with_shape(prepared, full, family, shape, options, warm)
    else:
        solved = solve(prepared, full, family, options, warm)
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
    return replace(estimate, warnings=[*warnings, *outcome.warnings])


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
        solved = solve(prepared, full, replace(family, shape=shape.value), options, warm)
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
