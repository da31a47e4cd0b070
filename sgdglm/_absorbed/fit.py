"""One fit with absorbed factors, start to finish."""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._absorbed import stochastic
from sgdglm._absorbed.effects import Effects, source_with_effects
from sgdglm._absorbed.point import AbsorbedProblem, Point
from sgdglm._absorbed.preparation import Setup, set_up
from sgdglm._absorbed.separation import Separated, find_separation
from sgdglm._absorbed.steps import Descent, descend
from sgdglm._absorbed.uncertainty import Bread, plain, robust
from sgdglm._algebra.covariance import Dense
from sgdglm._design.layout import DesignColumn, Layout
from sgdglm._design.spec import Spec
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._family import Family
from sgdglm._fitting import diagnosis
from sgdglm._fitting.estimate import Estimate, Run, Uncertainty
from sgdglm._fitting.options import DEFAULT_METHOD, DEFAULT_TOL, Options
from sgdglm._fitting.response import log_likelihood
from sgdglm._fitting.shape import estimate_shape
from sgdglm._fitting.start import Null, fit_null, user_start
from sgdglm._objectives.glm import Glm
from sgdglm._solvers.problem import Progress
from sgdglm._sources.source import Source

# The steps aim at this share of `tol`, which leaves room for robust errors to be a little smaller.
_AIM = 0.5
# Robust errors below this share of the model's own are rounding, and no fit gets within them.
_SMALLEST_ERRORS = 1e-4
_MOST_PASSES = 200
# An estimated theta has settled when a round moves it by this share of `tol` standard errors.
_SETTLED_SHAPE, _MOST_ROUNDS = 0.1, 50


class _Errors(NamedTuple):
    """`smallest` is the least ratio of a printed standard error to the model's own, if under 1."""

    bread: Bread
    uncertainty: Uncertainty
    warnings: list[str]
    smallest: float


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
    progress.sweep("absorbing the factors")
    setup = set_up(source, family, options, spec)
    if options.start is not None:
        warm = user_start(options.start, [column.name for column in sorted(source.layout.columns)])
    finds_shape = family.name == "negative_binomial" and family.shape is None
    family = replace(family, shape=1.0) if finds_shape else family

    null, p = _null(setup, family), setup.layout.size
    sizes = (setup.nobs - p - setup.effects.identified, null.level + null.deviance)
    problem = AbsorbedProblem(setup.projected.rows, setup.numbering, p, family, *sizes, progress)
    descent = _first_pass(setup, problem, null, warm)
    # Separation shows only near the MLE, so where it is possible a loose `tol` isn't taken up.
    target = _AIM * (min(options.tol, DEFAULT_TOL) if setup.response.boundary else options.tol)
    most_passes, shape_se = options.passes or _MOST_PASSES, None
    descend(problem, descent, target, most_passes)
    if finds_shape:
        problem, shape_se = _settle_shape(setup, problem, descent, options, target)
        null = _null(setup, problem.family)
    errors = _errors(setup, problem, descent.point, options, spec)
    if target >= descent.distance > options.tol * errors.smallest:
        descend(problem, descent, target * max(errors.smallest, _SMALLEST_ERRORS), most_passes)
        errors = _errors(setup, problem, descent.point, options, spec)

    separated = _separation(setup, problem, descent, errors.bread, target)
    estimate = _estimate(setup, problem, descent, errors, separated, options, null, shape_se)
    warnings = _warnings(setup, estimate, source.layout, separated, options) + errors.warnings
    return replace(estimate, warnings=warnings), setup.effects_at(descent.point)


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


def _null(setup: Setup, family: Family) -> Null:
    """The model with one constant in place of all the factors, as it would be with dummies."""
    constant = Layout.of([DesignColumn(0, "Intercept", -1, (), ())], setup.layout.level_counts)
    source = setup.source.laid_out(replace(constant, pinned=setup.layout.pinned))
    return fit_null(source, family, setup.response)


def _first_pass(
    setup: Setup, problem: AbsorbedProblem, null: Null, warm: np.ndarray | None
) -> Descent:
    begun = stochastic.start(problem, null.intercept)
    if warm is not None and problem.p:
        theta = np.empty(problem.p)
        theta[setup.order] = setup.basis.from_user(warm[setup.layout.positions])
        warmed = problem.at(solve_triangular(setup.transform, theta), begun.alpha, fisher=True)
        begun = warmed if warmed.loss < begun.loss else begun
    gram = setup.projected.triangle.T @ setup.projected.triangle
    point = stochastic.first_pass(problem, begun, gram, setup.batches)
    return Descent(point, [2 * begun.loss, 2 * point.loss])


def _settle_shape(
    setup: Setup, problem: AbsorbedProblem, descent: Descent, options: Options, target: float
) -> tuple[AbsorbedProblem, float]:
    """Alternate between the negative binomial's shape and all the rest, as MASS::glm.nb does."""
    columns = replace(setup.source, layout=setup.layout, basis=setup.basis)
    for _ in range(_MOST_ROUNDS):
        point, family = descent.point, problem.family
        source = source_with_effects(columns, setup.effects_at(point))
        fake = SimpleNamespace(
            source=source, family=family, objective=Glm(source, family), progress=problem.progress
        )
        shape, se = estimate_shape(fake, setup.theta(point))
        if abs(shape - family.codes[2]) <= _SETTLED_SHAPE * options.tol * min(se, shape):
            return problem, se
        problem = replace(problem, family=replace(family, shape=shape))
        descent.point = problem.at(point.theta, point.alpha)
        descend(problem, descent, target, options.passes or descent.passes + _MOST_PASSES)
    raise SgdglmError("theta did not settle. Give it, as in families.negative_binomial(1.5).")


def _errors(
    setup: Setup, problem: AbsorbedProblem, point: Point, options: Options, spec: Spec
) -> _Errors:
    problem.progress.sweep("standard errors")
    bread = Bread.at(problem, point, setup)
    own = plain(problem, point, bread)
    printed, warnings = robust(problem, bread, own, setup, options, spec)
    with np.errstate(all="ignore"):
        ratios = printed.covariance.diagonal() / own.covariance.diagonal()
    # A separated coefficient's sandwich is tiny beside its own variance, but is never printed.
    counted = (ratios > 0) & ~bread.vague
    return _Errors(bread, printed, warnings, float(np.sqrt(ratios.min(where=counted, initial=1))))


def _separation(
    setup: Setup, problem: AbsorbedProblem, descent: Descent, bread: Bread, target: float
) -> Separated:
    if not (setup.response.boundary and problem.has_unit_scale and descent.distance <= target):
        return Separated()
    return find_separation(problem, descent, setup.transform, bool(bread.vague.any()))


def _estimate(
    setup: Setup,
    problem: AbsorbedProblem,
    descent: Descent,
    errors: _Errors,
    separated: Separated,
    options: Options,
    null: Null,
    shape_se: float | None,
) -> Estimate:
    point, family, bread, positions = (
        descent.point,
        problem.family,
        errors.bread,
        setup.layout.positions,
    )
    exact, distance = problem.is_exact(point), descent.distance / errors.smallest
    deviance = 0.0 if exact else max(2 * point.loss, 0.0)
    undefined = family.estimates_dispersion and problem.df_resid <= 0
    runaway = None if separated.witness is None else separated.witness[setup.order]
    run = Run(
        method=options.method,
        rate=Dense(bread.root @ bread.root.T, setup.nobs),
        rate_origin="learnt",
        passes=descent.passes,
        converged=bool(distance <= options.tol and bread.certain),
        distance=distance,
        trace=descent.trace,
        certifies=True,
        distances=[*descent.distances, distance][: descent.passes],
        sweeps=problem.progress.sweeps,
        full_steps=descent.passes - 1,
    )
    return Estimate(
        family=family,
        positions=positions,
        basis=setup.basis,
        standard=setup.basis,
        theta=setup.theta(point),
        uncertainty=errors.uncertainty,
        separated=[] if runaway is None else sorted(positions[runaway != 0].tolist()),
        witness=None,
        grouped=setup.response.boundary < setup.source.count,
        nobs=setup.nobs,
        deviance=deviance,
        null_deviance=float(max(null.deviance, 0.0)),
        pearson=point.pearson,
        dispersion=np.nan if undefined else 0.0 if exact else problem.dispersion(point),
        llf=float(log_likelihood(setup.source, family, setup.response, deviance)),
        shape_se=shape_se,
        run=run,
        warnings=[],
        information=bread.information,
        runaway=runaway,
        absorbed=setup.effects.identified,
    )


def _warnings(
    setup: Setup, estimate: Estimate, full: Layout, separated: Separated, options: Options
) -> list[str]:
    """Those of any fit, but aliasing and separation are worded here, to name the factors."""
    names, found = {column.position: column.name for column in full.columns}, []
    factors = f"the absorbed {listed(setup.effects.names)}"
    if aliased := sorted(names.keys() - set(estimate.positions.tolist())):
        found.append(
            f"Aliased, so not estimated (explained by {factors}, alone or with earlier columns): "
            f"{listed((names[k] for k in aliased), None)}."
        )
    perfect = f"{counted(separated.rows, 'row')} can be fitted perfectly"
    if estimate.separated:
        found.append(
            f"Separation: together with {factors}, {perfect} by "
            f"{listed((names[k] for k in estimate.separated), None)}, for which no finite estimate "
            "exists. Drop those columns or rows; other estimates are not affected."
        )
    elif separated.rows:
        found.append(
            f"Separation: {perfect} by a combination of {factors}, so some of their effects are "
            "infinite. The coefficients are not affected."
        )
    rest = replace(estimate, separated=[])
    return found + diagnosis.warnings(rest, setup.layout, setup.response, options)
