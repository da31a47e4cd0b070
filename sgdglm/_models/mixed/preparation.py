"""From a source to the search's first point: checks, columns, a stochastic pass and a start."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import mixture
from sgdglm._design import limits
from sgdglm._design.coding.spec import Spec
from sgdglm._errors import SgdglmError, counted
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting.estimate import Run
from sgdglm._fitting.methods import natural
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing import aliasing
from sgdglm._fitting.preparing.glm_rows import GlmRows
from sgdglm._fitting.preparing.response import Response, describe_response
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import starting_at, user_start
from sgdglm._models.glm.shape import first_shape
from sgdglm._models.mixed import quadratics
from sgdglm._models.mixed.bounds import Bound, Bounds
from sgdglm._models.mixed.criterion import Criterion, Expansion, Point
from sgdglm._models.mixed.dispersion import Saturated
from sgdglm._models.mixed.pairs import Pattern
from sgdglm._models.mixed.plain_rows import PlainRows
from sgdglm._models.mixed.rows import Columns, Rows, Sums
from sgdglm._models.mixed.schur import Allowed, Probes, is_quick_to_factor
from sgdglm._models.mixed.search import Search
from sgdglm._models.mixed.structure import (
    Component,
    Factor,
    Structure,
    curves_of,
    factors_of,
    listed_names,
)
from sgdglm._objectives.penalties.penalty import Penalized
from sgdglm._objectives.penalties.quadratic import Quadratic
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

CONJUGATE = "of conjugate gradients, on the sums by pair of levels"
# The solver holds a number for every random effect and column, a few times over.
_MOST_VALUES = 300_000_000
# A variance stands for zero when it is this share of the one that would shrink its effects by half.
_FLOOR = 1e-8
# The first guess at a random effect's variance: as it is, or as a share of one row's.
_FIRST_VARIANCE = 0.3
# A smooth's is this many times the one that would shrink half of its coefficients by half.
_WIGGLY = 30
_FIRST_PROBES = 16
# At the first variances, each effect is fitted to about this share of its standard error.
_FIRST_SLACK = 0.1
# Less than this share of a sum of squares is rounding.
_NOTHING = 1e-10
_EXACT = "The terms fit every row exactly, so there is no variance to estimate."


class Setup(NamedTuple):
    """`glm` has X's columns that aren't aliased. `run` is the account of the stochastic pass."""

    glm: GlmRows
    columns: Columns
    run: Run
    search: Search


def _check_family(family: Family) -> None:
    hint = " For overdispersion, add (1 | row), with a level for each row." * (
        "quasi" in family.name
    )
    if family.name not in ("gaussian", "binomial", "poisson", "negative_binomial", "gamma"):
        raise SgdglmError(
            "Random effects and smooths are for the gaussian, binomial, poisson, negative_binomial "
            f"and gamma families, not {family.name}.{hint}"
        )
    if not (family.is_canonical or (family.name != "gaussian" and not family.has_edge)):
        raise SgdglmError(
            f"With random effects or smooths, the {family.name} family can't have the "
            f"{family.link} link, under which the effects need not have one mode inside its "
            f'range. Use link="{family.links[0]}".'
        )


def _check_factor(factor: Factor, family: Family, nobs: int, response: Response) -> None:
    text = " + ".join(dict.fromkeys(term.text for term in factor.terms))
    if factor.levels < 2:
        raise SgdglmError(f"{text} needs two levels or more, but {factor.name!r} has only one.")
    if family.is_binomial and factor.levels == nobs == response.weight and not response.not_binary:
        raise SgdglmError(
            f"{text} has a level for each row, and one binary outcome says nothing of a variance. "
            "Leave it out, or use a factor with several rows to a level."
        )
    if len(set(factor.columns)) < factor.width:
        twice = max(factor.columns, key=factor.columns.count)
        raise SgdglmError(
            f"{text} gives {factor.name!r} two effects for {twice!r}, whose variances can't be "
            f"told apart. For a slope without an intercept, write (0 + x | {factor.name})."
        )
    for term, layout in zip(factor.terms, factor.layouts, strict=True):
        count = factor.levels * (layout.size if term.correlated else 1)
        if family.is_linear and count >= nobs:
            raise SgdglmError(
                f"{term.text} has {counted(count, 'effect')} for {counted(nobs, 'row')}, so in a "
                "gaussian model its variance can't be told from the residual one. Leave it out, or "
                "use a factor with several rows to a level."
            )


def _standardizing(factor: Factor, source: Source) -> np.ndarray:
    """The map that scales a factor's columns, and centres those correlated with an intercept."""
    found, first = np.eye(factor.width), 0
    for term, layout in zip(factor.terms, factor.layouts, strict=True):
        if layout.size > layout.intercept:
            scaling, own = Scaling.of(source.laid_out(layout)), slice(first, first + layout.size)
            mean = scaling.mean * (term.correlated and term.intercept)
            mean[0] = 0
            size = np.hypot(scaling.mean - mean, scaling.spread)
            found[first, own] -= mean
            found[own, own] /= np.where(size > 0, size, 1)
        first += layout.size
    return found


def _check_slopes(factor: Factor, blocks: np.ndarray) -> None:
    """`blocks` are its levels' own of ZᵀWZ."""
    names, squares = factor.columns, blocks.diagonal(0, 1, 2)
    left, texts = (
        squares,
        [t.text for t, own in zip(factor.terms, factor.layouts, strict=True) for _ in own.columns],
    )
    if "Intercept" in names:
        sums = blocks[:, names.index("Intercept")]
        left = squares - sums**2 / np.maximum(
            sums[:, [names.index("Intercept")]], np.finfo(float).tiny
        )
    for name, text, within, total in zip(names, texts, left.sum(0), squares.sum(0), strict=True):
        if name != "Intercept" and within <= _NOTHING * total:
            raise SgdglmError(
                f"In {text}, {name!r} never varies within a level of {factor.name!r}, so it can't "
                "have a slope for each. Keep it as an ordinary term only."
            )


def _check_distinct(pattern: Pattern) -> None:
    for f, g, pairs, _ in pattern.pairs:
        first, second = pattern.factors[f], pattern.factors[g]
        if len(pairs) == first.levels == second.levels and {*first.columns} & {*second.columns}:
            text = " + ".join(dict.fromkeys(term.text for term in first.terms + second.terms))
            raise SgdglmError(
                f"In {text}, {first.name!r} and {second.name!r} divide the rows into the same "
                "groups, so their variances can't be told apart. Keep one of them."
            )


def _screened(source: Source, scaling: Scaling, penalized: list[int]) -> aliasing.Screened:
    """Only unpenalized columns can be aliased. The others keep the scale of their penalty."""
    everything = set(source.layout.column_indices.tolist())
    found = aliasing.screen(
        source.laid_out(source.layout.select(everything - set(penalized))), scaling
    )
    if not penalized:
        return found
    layout = source.layout.select([*found.source.layout.column_indices.tolist(), *penalized])
    basis, kept = scaling.sparse(layout), ~np.isin(layout.column_indices, penalized)
    basis = replace(basis, center=basis.center * kept, scale=np.where(kept, basis.scale, 1.0))
    return found._replace(
        source=replace(source, layout=layout, basis=basis), well_conditioned=False
    )


def _first_pass(
    glm: GlmRows, structure: Structure, family: Family, options: Options, names: list[str]
) -> tuple[np.ndarray, Run]:
    """θ by the default method, without the random effects and with the smooths half shrunk."""
    problem = glm.problem(family)[0]
    if options.start is not None:
        beta = np.zeros(len(glm.scaling.mean))
        beta[: len(names)] = user_start(options.start, names)
        problem = starting_at(problem, beta)
    if not problem.at_start.is_finite():
        raise SgdglmError("The start gives some rows no valid mean. Check start= and the offset.")
    solved, layout = (
        problem.with_objective(problem.objective, problem.start, problem.at_start),
        structure.layout,
    )
    if structure.curves:
        ridge, scaling = np.zeros(layout.size), glm.scaling
        for curve in structure.curves:
            typical = np.median(np.hypot(scaling.mean, scaling.spread)[curve.penalized] ** 2)
            ridge[structure.positions(curve.penalized)] = problem.at_start.weight * typical
        penalty = Quadratic(
            0 * ridge, CurvatureMatrix.zeros(layout.size, layout.diagonal).with_ridge(ridge)
        )
        solved = replace(
            solved, objective=Penalized(problem.objective, (penalty,), gives_errors=False)
        )
    solution, run = natural.solve(solved, replace(options, passes=options.passes or 1))
    return solution.theta, run


def _information(component: Component, sums: Sums) -> np.ndarray:
    """That of each of its effects that has any."""
    if component.factor is None:
        information = sums.dense.diagonal()[component.indices - len(sums.border)]
    else:
        information = sums.blocks[component.factor].diagonal(0, 1, 2)[:, component.columns]
    if not information.any():
        raise SgdglmError(f"The columns of {component.name} are zero in every row.")
    return np.asarray(information[information > 0])


def _start(criterion: Criterion, sums: Sums, glm: GlmRows) -> tuple[Bounds, np.ndarray]:
    bounds, parameters, structure = [], [], criterion.structure
    first = _FIRST_VARIANCE
    if structure.q and criterion.saturated.family.estimates_dispersion:  # Z's columns are scaled
        first *= criterion.saturated.nobs / sums.blocks[0][:, 0, 0].sum()
    for component in structure.components:
        information, is_smooth = _information(component, sums), component.factor is None
        unit = 1 / float(information.max() if is_smooth else np.median(information))
        variance = _WIGGLY / np.median(information) if is_smooth else first
        bounds.append(Bound(component, unit, _FLOOR * unit, is_smooth))
        parameters.append(component.coordinates(variance * np.eye(component.indices.shape[1])))
    if criterion.has_shape:  # α is bounded as a variance is, and is one: that of a gamma's factor
        own = Component("theta", np.zeros((1, 1), int), slice(structure.size, structure.size + 1))
        bounds.append(
            Bound(own, min(glm.response.weight / max(glm.response.total, 1), 1), 1 / LARGEST_THETA)
        )
        parameters.append(np.ones(1))
    return Bounds(bounds), np.concatenate(parameters)


def _check_estimable(point: Point, baseline: float) -> None:
    if point.family.estimates_dispersion and point.loss <= _NOTHING**2 * baseline:
        raise SgdglmError(_EXACT)
    structure = point.criterion.structure
    for component in structure.components[: len(structure.components) - len(structure.curves)]:
        if component.indices.size > structure.p:
            continue
        # With θ free, an effect that its columns span is left with just its prior variance.
        picks = np.zeros((len(point.u), 1))
        picks[component.indices, 0] = mixture(component.indices.size).reshape(
            component.indices.shape
        )
        kept = picks.T @ point.curvature.solve(
            picks, np.ones(structure.p, bool), Allowed(_NOTHING**2)
        )
        if kept[0, 0] > (1 - _NOTHING**0.75) * (picks**2).sum():
            raise SgdglmError(
                f"The ordinary terms have a coefficient for each effect of {component.name}, "
                "which leaves nothing to estimate its variance from. Keep one or the other."
            )


def set_up(
    source: Source, spec: Spec, family: Family, options: Options, progress: Progress
) -> Setup:
    _check_family(family)
    factors, curves, source = factors_of(spec), curves_of(spec), source.laid_out(source.layout)
    q, p = sum(factor.levels * factor.width for factor in factors), source.layout.size
    if p > limits.MATRIX_COEFFICIENTS or p * q > _MOST_VALUES:
        raise SgdglmError(
            f"The model has {p:,} coefficients and {q:,} random effects. The limits are "
            f"{limits.MATRIX_COEFFICIENTS:,} coefficients, and {_MOST_VALUES:,} for their product "
            "with the random effects. Make a large factor random, as (1 | g)."
        )
    response, scaling = (
        describe_response(source, family, spec.formula.response.text),
        Scaling.of(source),
    )
    for factor in factors:
        _check_factor(factor, family, scaling.observations, response)
    screened = _screened(source, scaling, [k for curve in curves for k in curve.penalized])
    glm, source = GlmRows(screened, scaling, response, progress), screened.source
    structure, first = Structure(factors, curves, source.layout), first_shape(family) or family
    if family.estimates_dispersion and scaling.observations <= (~structure.penalized).sum():
        raise SgdglmError(
            "There are no more rows than coefficients, so no variance can be estimated."
        )
    theta, run = _first_pass(glm, structure, first, options, listed_names(spec))

    columns = Columns(factors, tuple(_standardizing(factor, source) for factor in factors))
    rows = Rows.of(source, columns) if factors else PlainRows(source)
    effects = np.r_[np.zeros(q), theta]
    sums = rows.sums(first, effects)
    for factor, blocks in zip(factors, sums.blocks, strict=False):
        _check_slopes(factor, blocks)
    _check_distinct(rows.pattern)
    probes = None
    if not is_quick_to_factor(rows.pattern):
        probes = Probes(options.seed, _FIRST_PROBES, partial(progress.count, CONJUGATE))
    reml = options.reml and (family.is_linear or bool(curves))
    saturated = Saturated.of(source, family, scaling.observations)
    criterion = Criterion(structure, rows, saturated, reml, probes, progress)
    bounds, parameters = _start(criterion, sums, glm)
    at, within = Expansion(effects, sums), _FIRST_SLACK * np.sqrt(q) + options.tol / 4
    if family.is_linear:
        criterion = replace(criterion, expansion=at)
    elif not factors:
        parameters, effects = quadratics.started(criterion, bounds, parameters, at, options.tol)
    parameters = np.r_[parameters, effects[q:][criterion.outer]]
    point = criterion.at(parameters, effects, within, sums if effects is at.effects else None)
    if point is None and family.is_linear:  # with no residuals, no step is short in SEs
        raise SgdglmError(_EXACT)
    if point is None:
        raise SgdglmError(f'The effects have no mode under the {family.link} link. Try link="log".')
    _check_estimable(point, response.absolute**2 / response.weight)
    return Setup(glm, columns, run, Search(point, bounds))
