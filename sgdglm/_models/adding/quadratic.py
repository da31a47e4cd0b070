"""Add rows to a fit that reached its optimum: minimize their loss plus the earlier quadratic."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate, Run
from sgdglm._fitting.finishing import separated_positions, with_reads
from sgdglm._fitting.history import History, MeanRows
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import DEFAULT_METHOD, Options
from sgdglm._fitting.preparing.start import is_one_sided
from sgdglm._fitting.variances.sandwich import fit_robustly
from sgdglm._models.adding import columns, drift, figures
from sgdglm._models.adding.earlier import Earlier
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.separated_rows import mean_rows, still_perfect
from sgdglm._models.adding.separation import separation
from sgdglm._models.adding.shape import Shaped, next_shape
from sgdglm._models.adding.widening import diagonal_size
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.penalties.penalty import WithEarlier
from sgdglm._solvers.problem import Problem, Solution

# An estimated shape has settled when a round moves it by this share of `tol` standard errors.
_SETTLED_SHAPE, _MOST_ROUNDS = 0.1, 50


class Merged(NamedTuple):
    """The optimum of the new rows, which are `glm`, and the `earlier` ones."""

    glm: Glm
    earlier: Earlier
    problem: Problem
    solution: Solution
    run: Run
    shaped: Shaped | None = None


def add(part: Part) -> Estimate:
    old, options = part.old.estimate, part.old.options
    earlier = Earlier.of(old, part.history, _meat(part))
    carried = columns.unchanged(part.before, part.rows.spec.layout)
    if carried is None:
        carried = columns.carried(part.before, earlier.gram(), part.rows.source, part.scaling)
        earlier = earlier.carried(carried.back, carried.forth, diagonal_size(*carried.design[:2]))
    source = part.source(*carried.design[:2])
    glm = Glm(source, old.family, is_one_sided(source, old.family, earlier.theta))
    if options.method != DEFAULT_METHOD:  # its passes and batches meant something else
        options = replace(options, method=DEFAULT_METHOD, passes=None, batch_size=None)

    earlier = earlier.drawn_back(part.null.mean_eta)
    last: list[Merged] = []

    def fit(options: Options) -> tuple[Estimate, WithEarlier, np.ndarray]:
        last[:] = [(_solve if old.shape_se is None else _with_shape)(part, glm, earlier, options)]
        return _estimate(part, last[0], carried), _scored(last[0]), last[0].solution.gap

    if options.is_robust:
        estimate = fit_robustly(fit, options, part.rows, part.rows.spec.names)
    else:
        estimate = fit(options)[0]
    return _with_history(part, last[0], carried, estimate)


def _meat(part: Part) -> CurvatureMatrix | None:
    """The earlier rows' share of a sandwich. A file of format 1 holds only the whole of it."""
    old, options = part.old.estimate, part.old.options
    if not options.is_robust or part.history.meat is not None:
        return part.history.meat
    assert old.information is not None
    if not old.uncertainty.covariance.known:  # the fit was exact, and so has no residuals
        return old.information.times(0)
    meat = old.information @ (old.information @ old.uncertainty.covariance.matrix()).T
    meat *= old.df_resid / old.nobs if options.cov_type == "HC1" else 1
    border = old.rank - diagonal_size(part.old.layout, old.basis)
    return CurvatureMatrix(meat[:, :border].copy(), meat.diagonal()[border:])


def _solve(part: Part, glm: Glm, earlier: Earlier, options: Options) -> Merged:
    objective = WithEarlier(glm, earlier.terms, earlier.meat, partial(separation, glm, earlier))
    problem = Problem(**part.settings(objective, earlier.theta))
    solution, run = solve(problem, options)
    if glm.family.estimates_dispersion and not glm.family.is_linear:
        pearson = solution.at.pearson + _pearson_change(glm, earlier, solution)
        solution = replace(solution, at=solution.at._replace(pearson=pearson))
    return Merged(glm, earlier, problem, solution, run)


def _block_variance_change(
    family: Family, theta: np.ndarray, step: np.ndarray, block: Block
) -> float:
    before, after = (family.means(block.eta(at)).variance for at in (theta - step, theta))
    return float(np.nansum(np.log(before / after)))


def _pearson_change(glm: Glm, earlier: Earlier, solution: Solution) -> float:
    """The earlier rows' squared residuals are now over other variances, as the new rows' show."""
    assert solution.information is not None
    pull = earlier.quadratic.sums(solution.theta, Detail.GRADIENT).gradient
    step = drift.informed(earlier, solution.information).solve(pull)
    total = glm.source.reduce(partial(_block_variance_change, glm.family, solution.theta, step))
    return float(earlier.quadratic.pearson * np.expm1(np.clip(total / glm.source.count, -1, 1)))


def _with_shape(part: Part, glm: Glm, earlier: Earlier, options: Options) -> Merged:
    """Alternate between the coefficients and the shape, which are orthogonal."""
    solved = _solve(part, glm, earlier, options)
    for _ in range(_MOST_ROUNDS):
        theta, shape = solved.solution.theta, solved.glm.family.shape
        shaped = next_shape(part, solved.glm, theta)
        assert shape is not None
        if abs(shaped.shape - shape) <= _SETTLED_SHAPE * options.tol * min(shaped.se, shape):
            return solved._replace(shaped=shaped)
        moved = replace(glm, family=replace(glm.family, shape=shaped.shape))
        before, after = (each.sums(theta, Detail.GRADIENT) for each in (glm, moved))
        multiple = part.old.estimate.nobs / part.scaling.observations
        reshaped = earlier.reshaped(moved.family, before, after, multiple)
        solved = _solve(part, moved, replace(reshaped, theta=theta), options)
    raise SgdglmError("theta did not settle. Give it, as in families.negative_binomial(1.5).")


def _scored(solved: Merged) -> WithEarlier:
    """The objective for a sandwich. A mean row counts as its rows, each of unit weight."""
    meat, means = solved.earlier.meat, solved.earlier.mean_loss
    if meat is not None and means is not None:
        slope = means.terms(solved.solution.theta).slope
        meat = meat + means.crossed(slope**2 / means.rows.weights)
    return WithEarlier(solved.glm, solved.earlier.terms, meat)


def _estimate(part: Part, solved: Merged, carried: columns.Carried) -> Estimate:
    glm, earlier, problem, solution, run, shaped = solved
    layout, basis, null_vector = carried.design
    family, at, exact = glm.family, solution.at, problem.is_exact(solution.at)
    deviance = 0.0 if exact else max(2 * float(at.loss), 0.0)
    before = figures.totals_of(part.old, part.history)
    if shaped is not None:
        before = figures.reshaped(before, part.old.estimate, earlier.deviance_ratio, shaped.fall)
    totals = figures.joined(before, part.totals(family), family, layout.intercept)
    separation = None if solution.separation is None else solution.separation.null_vector
    undefined = family.estimates_dispersion and problem.nobs <= problem.p
    return Estimate(
        family=family,
        column_indices=layout.column_indices,
        basis=basis,
        standard=part.standard(layout),
        theta=solution.theta,
        uncertainty=intervals.at_mle(problem, solution),
        separated=separated_positions(problem, basis, layout.column_indices, separation),
        null_vector=null_vector,
        grouped=part.old.estimate.grouped or part.response.boundary < problem.n,
        nobs=problem.nobs,
        deviance=deviance,
        null_deviance=totals.null_deviance,
        pearson=float(at.pearson),
        dispersion=np.nan if undefined else 0.0 if exact else float(problem.dispersion(at)),
        llf=totals.llf(family, deviance),
        run=run,
        warnings=[],
        information=solution.information,
        separation=separation,
        on_edge=solution.on_edge,
        shape_se=shaped and shaped.se,
        history=History(totals.weight, totals.null, solution.gap),
    )


def _with_history(
    part: Part, solved: Merged, carried: columns.Carried, estimate: Estimate
) -> Estimate:
    """The estimate with what the next part will need, and its distance to a fit of all the rows."""
    glm, earlier, problem, solution = solved[:4]
    assert estimate.history is not None and estimate.information is not None
    newest = WithEarlier(glm, earlier.terms[1:])
    found = drift.compared(newest, earlier, estimate, part.scaling.observations)
    scaled = glm.family.estimates_dispersion or part.old.options.is_robust
    exact = problem.is_exact(solution.at)
    history = replace(
        estimate.history,
        parts=part.history.parts + 1,
        newest=part.scaling.observations,
        meat=None if earlier.meat is None else _scored(solved).gradient_outer(estimate.theta),
        aliases=carried.aliases,
        perfect=_perfect(solved, estimate),
        drift=found.drift,
        change=None if exact else drift.tested(found.change, found.df, estimate, scaled),
    )
    missed = 0.0 if exact else drift.distance(found.drift, estimate)
    run = replace(with_reads(estimate.run, glm.source), distance=estimate.run.distance + missed)
    return replace(estimate, history=history, run=run)


def _perfect(solved: Merged, estimate: Estimate) -> MeanRows | None:
    earlier, theta, separation = solved.earlier, estimate.theta, estimate.separation
    if (
        separation is None
        or (found := mean_rows(solved.glm, theta, separation, earlier.perfect)) is None
    ):
        return None
    others = found.others + earlier.quadratic.information
    if (means := earlier.mean_loss) is not None:  # those that have come right join the quadratic
        settled = ~still_perfect(means.rows, separation)
        others = others + means.crossed(means.terms(theta).weight * settled)
    return found._replace(others=others)
