"""One fit with absorbed factors, start to finish."""

from dataclasses import replace

import numpy as np

from sgdglm._algebra.covariance import Dense
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.layout import DesignColumn, Layout
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Run
from sgdglm._fitting.finishing import with_reads
from sgdglm._fitting.options import DEFAULT_METHOD, Options
from sgdglm._fitting.preparing.response import log_likelihood
from sgdglm._fitting.preparing.start import Null, fit_null, user_start
from sgdglm._models.absorbed.effects import Effects
from sgdglm._models.absorbed.objective import AbsorbedProblem
from sgdglm._models.absorbed.preparation import AbsorbedSetup, set_up
from sgdglm._models.absorbed.separation import Separated
from sgdglm._models.absorbed.solve import AbsorbedSolver, Certified
from sgdglm._models.glm.shape import first_shape
from sgdglm._solvers.problem import Progress
from sgdglm._sources.source import Source

# A warning names every column at fault, up to this many.
_MOST_NAMES = 200


def fit_absorbed(
    source: Source,
    family: Family,
    options: Options,
    spec: Spec,
    *,
    warm: np.ndarray | None = None,
    progress: Progress | None = None,
) -> tuple[Estimate, Effects]:
    """Fit the columns of `source.layout` beside the absorbed factors of `spec`.

    The estimate has the errors that the options ask for, robust ones included. `warm` is a guess at
    the user's coefficients, by position in the formula.
    """
    _check(options)
    progress = progress or Progress()
    progress.report("absorbing the factors")
    setup = set_up(source, family, options, spec)
    if options.start is not None:
        warm = user_start(options.start, [column.name for column in sorted(source.layout.columns)])
    shape = first_shape(family)
    family = family if shape is None else replace(family, shape=shape.value)

    null, p = _null(setup, family), setup.layout.size
    sizes = (setup.nobs - p - setup.effects.identified, null.level + null.deviance)
    problem = AbsorbedProblem(setup.projected.rows, setup.numbering, p, family, *sizes, progress)
    solver = AbsorbedSolver.after_first_pass(setup, options, problem, null.intercept, warm)
    solver.reach(solver.target)
    shape_se = None
    if shape is not None:
        shape_se = solver.settle_shape()
        null = _null(setup, solver.problem.family)
    end = solver.certify(spec)

    estimate = _estimate(solver, end, null, shape_se)
    warnings = _warnings(setup, estimate, source.layout, end.separated, options) + end.warnings
    return replace(estimate, warnings=warnings), solver.setup.effects_at(solver.descent.point)


def _check(options: Options) -> None:
    if options.method != DEFAULT_METHOD:
        raise SgdglmError(
            f'Absorbed factors need method="{DEFAULT_METHOD}", which learns its own learning_rate: '
            f'a level has too few rows for method="{options.method}" to settle its effect. Leave '
            "out method= and learning_rate=, or write the factors before the |."
        )
    if options.cov_type in ("HC2", "HC3"):
        raise SgdglmError(
            f"{options.cov_type} needs each row's leverage, which absorbed factors leave unknown. "
            'Use cov_type="HC1" or cluster=.'
        )


def _null(setup: AbsorbedSetup, family: Family) -> Null:
    """The model with one constant in place of all the factors, as it would be with dummies."""
    constant = Layout.of([DesignColumn(0, "Intercept", -1, (), ())], setup.layout.level_counts)
    source = setup.source.laid_out(replace(constant, pinned=setup.layout.pinned))
    return fit_null(source, family, setup.response)


def _estimate(
    solver: AbsorbedSolver, end: Certified, null: Null, shape_se: float | None
) -> Estimate:
    setup, problem, descent = solver.setup, solver.problem, solver.descent
    point, family, positions = descent.point, problem.family, setup.layout.column_indices
    exact = problem.is_exact(point)
    deviance = 0.0 if exact else max(2 * point.loss, 0.0)
    undefined = family.estimates_dispersion and problem.df_resid <= 0
    separation = end.separated.null_vector[setup.order]
    run = Run(
        method=solver.options.method,
        rate=Dense(end.bread.root @ end.bread.root.T, setup.nobs),
        rate_origin="learnt",
        passes=descent.passes,
        converged=end.converged,
        distance=end.distance,
        trace=descent.trace,
        certifies=True,
        distances=[*descent.distances, end.distance][: descent.passes],
        full_steps=descent.passes - 1,
    )
    return Estimate(
        family=family,
        column_indices=positions,
        basis=setup.basis,
        standard=setup.basis,
        theta=setup.theta(point),
        uncertainty=end.uncertainty,
        separated=sorted(positions[separation != 0].tolist()),
        null_vector=None,
        grouped=setup.response.boundary < setup.source.count,
        nobs=setup.nobs,
        deviance=deviance,
        null_deviance=float(max(null.deviance, 0.0)),
        pearson=point.pearson,
        dispersion=np.nan if undefined else 0.0 if exact else problem.dispersion(point),
        llf=float(log_likelihood(setup.source, family, setup.response, deviance)),
        shape_se=shape_se,
        run=with_reads(run, setup.source),
        warnings=[],
        information=end.bread.information,
        separation=separation if separation.any() else None,
        on_edge=solver.on_edge,
        absorbed=setup.effects.identified,
    )


def _warnings(
    setup: AbsorbedSetup, estimate: Estimate, full: Layout, separated: Separated, options: Options
) -> list[str]:
    """Those of any fit, but aliasing and separation are worded here, to name the factors."""
    names, found = {column.column_index: column.name for column in full.columns}, []
    factors = f"the absorbed {listed(setup.effects.names)}"
    if aliased := sorted(names.keys() - set(estimate.column_indices.tolist())):
        found.append(
            f"Aliased, so not estimated (explained by {factors}, alone or with earlier columns): "
            f"{listed((names[k] for k in aliased), _MOST_NAMES)}."
        )
    perfect = f"{counted(separated.rows, 'row')} can be fitted perfectly"
    if estimate.separated:
        found.append(
            f"Separation: together with {factors}, {perfect} by "
            f"{listed((names[k] for k in estimate.separated), _MOST_NAMES)}, for which no finite "
            "estimate exists. Drop those columns or rows; other estimates are not affected."
        )
    elif separated.rows:
        found.append(
            f"Separation: {perfect} by a combination of {factors}, so some of their effects are "
            "infinite. The coefficients are not affected."
        )
    rest = replace(estimate, separated=[])
    return found + findings.warnings(rest, setup.layout, setup.response, options)
