"""Add rows to a fit by implicit or explicit SGD: the descent goes on from its step count.

Nothing is known of the earlier rows but the estimate and its gap to their MLE. Where their
information F is needed, to estimate the new gap and their deviance, the new rows' stands in.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sgdglm._adding import columns, drift, figures
from sgdglm._adding.part import Part, rows_left_out
from sgdglm._algebra.covariance import Covariance, Dense, Factored, Unknown
from sgdglm._algebra.null_space import mixture
from sgdglm._design.basis import Basis
from sgdglm._design.block import Block
from sgdglm._design.layout import Layout
from sgdglm._fitting.estimate import STUDENT, Estimate
from sgdglm._fitting.fit import with_reads
from sgdglm._fitting.history import History
from sgdglm._fitting.methods.task import FALSE_ALARM, check_divergence
from sgdglm._fitting.widening import widened
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._solvers.descent import Descent, Schedule
from sgdglm._solvers.distance import newton_gap
from sgdglm._solvers.problem import GlmProblem

# The methods that can go on, and whether their steps are implicit.
IS_IMPLICIT = {"implicit": True, "explicit": False}
# The newest rows are tested against the earlier ones only if there are this many to a column.
_ROWS_TO_TEST = 10
# A new level's coefficient gets this many passes of its own before the descent goes on.
_OWN_PASSES = 2


class _State(NamedTuple):
    """The descent where it stopped, in the coordinates that it steps in."""

    basis: Basis
    theta: np.ndarray
    gap: np.ndarray
    rate: float
    matrix: np.ndarray | None
    covariance: Covariance
    rows: int
    steps: int


def _stopped(part: Part) -> _State:
    old, options, history = part.old.estimate, part.old.options, part.history
    rows, rate = part.old.total - rows_left_out(part.old), old.run.rate
    steps = history.steps or old.run.passes * -(-rows // min(options.batch_size or 1, rows))
    theta, gap, covariance = old.theta, history.gap, old.uncertainty.covariance
    if not isinstance(rate, float):
        return _State(old.basis, theta, gap, 1.0, rate.matrix(), covariance, rows, steps)
    if (factors := old.standard.factors) is not None:
        theta, gap = factors.from_user(theta), factors.from_user(gap)
    if covariance.known:  # it is a number, on the standardized columns
        variance = covariance.diagonal()[-1] * (old.standard.scale / old.basis.scale)[-1] ** 2
        covariance = Factored.number(variance, old.rank)
    return _State(old.standard, theta, gap, rate, None, covariance, rows, steps)


def _block_squares(loss: RowLoss, block: Block) -> np.ndarray:
    """Each factor column's information. A slot has at most one non-zero a row."""
    terms = loss.terms(block).weight * block.values**2
    return np.bincount(block.columns.ravel() + 1, terms.ravel(), block.size + 1)[1:]


def _widened(part: Part, state: _State, layout: Layout, at: np.ndarray) -> _State:
    """With the new levels' columns, each scaled so that the rate suits its few rows.

    The rate is also the width of the interval. That must cover twice the variance of a level's own
    mean, which leaves room for the noise of the steps, and the error of the intercept too.
    """
    size, new = layout.size, np.setdiff1d(np.arange(layout.size), at)

    def spread(values: np.ndarray) -> np.ndarray:
        return np.bincount(at, values, size)

    def bordered(square: np.ndarray, corner: float) -> np.ndarray:
        wide = np.diag(np.full(size, corner))
        wide[np.ix_(at, at)] = square
        return wide

    basis = widened(state.basis, at, Basis.identity(size, layout.dense))
    glm = Glm(part.source(layout, basis), part.old.estimate.family)
    own = glm.source.reduce(partial(_block_squares, glm.at(spread(state.theta))))[new]
    intercept = 1 + np.square(basis.center / basis.scale)[layout.dense :].sum()
    intercept = intercept if state.matrix is None else state.matrix[0, 0]
    basis.scale[new] = (
        2 * (state.rows + glm.source.count) / (state.rate * own) + intercept
    ) ** -0.5
    covariance = state.covariance if state.covariance.known else Unknown(size)
    if state.matrix is None and covariance.known:
        covariance = Factored.number(covariance.diagonal()[0], size)
    elif state.matrix is not None and covariance.known:
        ratio = (covariance.diagonal() / state.matrix.diagonal()).max()
        covariance = Dense(bordered(covariance.matrix(), ratio))
    return state._replace(
        basis=replace(basis),
        theta=spread(state.theta),
        gap=spread(state.gap),
        matrix=None if state.matrix is None else bordered(state.matrix, 1.0),
        covariance=covariance,
    )


def _settled(
    part: Part, problem: GlmProblem, new: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The start, with the new levels fitted by themselves, as late steps are too short to."""
    layout, basis, family = problem.source.layout, problem.source.basis, problem.family
    known = layout.select(np.delete(layout.positions, new))
    by_name = dict(zip([c.name for c in layout.columns], basis.to_user(problem.start), strict=True))
    pinned = known, np.array([by_name[column.name] for column in known.columns])
    alone = replace(layout.select(layout.positions[new]), pinned=pinned)
    at = columns.checked_places(alone, layout)
    glm = Glm(part.rows.source.laid_out(alone), family)
    own = glm.source.reduce(partial(_block_squares, glm.at(np.zeros(alone.size))))
    units = Basis(np.zeros(alone.size), np.sqrt(own / problem.n), 0)
    small = replace(problem, objective=Glm(part.source(alone, units), family))
    found = np.zeros(alone.size)
    for k in range(_OWN_PASSES):
        found = Descent(small, found, Schedule(1, k * problem.n / 4), True).one_pass(rng)
    theta = problem.start.copy()
    theta[at] = units.to_user(found) * basis.scale[at]
    return theta


def _columns(part: Part) -> Layout:
    """The old columns, and the new levels' that some row has."""
    layout = columns.without_aliased(part.before, part.rows.source, part.scaling)
    at = columns.checked_places(part.old.layout, layout)
    present = (part.scaling.width > 0) | (part.scaling.mean != 0)
    kept = present[layout.positions]
    kept[at] = True
    return layout if kept.all() else layout.select(layout.positions[kept])


def add(part: Part) -> Estimate:
    old, options, state, layout = (
        part.old.estimate,
        part.old.options,
        _stopped(part),
        _columns(part),
    )
    at = columns.checked_places(part.old.layout, layout)
    new = np.setdiff1d(np.arange(layout.size), at)
    if len(new):
        state = _widened(part, state, layout, at)
    glm = Glm(part.source(layout, state.basis), old.family)
    problem = GlmProblem(**part.settings(glm, state.theta), safe_eta=part.null.mean_eta)
    rng = np.random.default_rng([options.seed, part.history.parts])
    start = _settled(part, problem, new, rng) if len(new) else problem.start
    schedule, implicit = (
        Schedule(state.rate, old.run.delay + state.steps),
        IS_IMPLICIT[options.method],
    )
    descent = Descent(problem, start, schedule, implicit, state.matrix, options.batch_size or 1)
    trace = [2 * problem.at_start.loss]
    for _ in range(options.passes or 1):
        theta = descent.one_pass(rng, options.replace)
        sums = problem.sums(theta, Detail.GRADIENT)
        trace.append(2 * sums.loss)
    check_divergence(problem, options.method, sums, implicit)
    estimate = _judged(part, problem, state, theta, sums, new)
    assert estimate.history is not None
    run = replace(estimate.run, trace=trace, warm_ups=_OWN_PASSES * bool(len(new)))
    history = replace(estimate.history, steps=state.steps + descent.steps)
    return _on_blocks(replace(estimate, run=with_reads(run, glm.source), history=history))


def _judged(
    part: Part, problem: GlmProblem, state: _State, theta: np.ndarray, at: Sums, new: np.ndarray
) -> Estimate:
    """The estimate, in the descent's coordinates."""
    old, family, layout = part.old.estimate, problem.family, problem.source.layout
    n, rows = problem.n, state.rows + problem.n
    # Few rows say little of F, so as many more as there are columns are given its least eigenvalue.
    least = 1 / state.rate if state.matrix is None else 1 / np.linalg.norm(state.matrix, 2)
    ridge = least * problem.p / n if n < _ROWS_TO_TEST * problem.p else 1e-6 * least

    def square(v: np.ndarray) -> float:
        return float(v @ problem.fisher_product(theta, v))

    own_gap = newton_gap(problem, theta, at, least, ridge)
    old_gap = theta - state.theta + state.gap
    own_gap[new] = old_gap[new] = 0
    gap = (state.rows * old_gap + n * own_gap) / rows
    rise = state.rows * (square(old_gap) - square(state.gap))
    deviance, pearson = old.deviance + rise + 2 * at.loss, old.pearson + rise + at.pearson
    dispersion = problem.dispersion(at._replace(pearson=pearson))
    covariance = state.covariance
    if covariance.known:
        covariance = covariance.times(state.rows / rows * dispersion / old.dispersion)
    errors = np.sqrt(covariance.diagonal())
    near = not (np.abs(gap) > -ndtri(FALSE_ALARM / problem.p / 2) * errors).any()
    totals = figures.totals_of(part.old, part.history)
    totals = figures.joined(totals, part.totals(family), family, layout.intercept)
    df = part.nobs - problem.p if old.uncertainty.distribution == STUDENT else None
    estimate = replace(
        old,
        positions=layout.positions,
        basis=state.basis,
        standard=state.basis if state.matrix is None else part.standard(layout),
        theta=theta,
        uncertainty=replace(old.uncertainty, covariance=covariance, df=df),
        witness=_witness(part, layout),
        grouped=old.grouped or part.response.boundary < n,
        nobs=part.nobs,
        deviance=float(deviance),
        null_deviance=totals.null_deviance,
        pearson=float(pearson),
        dispersion=float(dispersion),
        llf=totals.llf(family, deviance),
        run=replace(
            old.run,
            rate=state.rate if state.matrix is None else Dense(state.matrix),
            converged=near and (covariance.known or old.run.converged),
            distance=float(np.sqrt(rows * square(gap) / dispersion)) if dispersion > 0 else 0.0,
        ),
        warnings=[],
    )
    change = None
    if n >= _ROWS_TO_TEST * problem.p and not len(new):
        saved = n * state.rows / rows * square(old_gap - own_gap)
        change = drift.tested(saved, problem.p, estimate, family.estimates_dispersion)
    parts, newest = part.history.parts + 1, part.scaling.observations
    return replace(
        estimate, history=History(totals.weight, totals.null, gap, parts, newest, change=change)
    )


def _witness(part: Part, layout: Layout) -> np.ndarray | None:
    full = part.rows.spec.layout
    if layout.size == full.size:
        return None
    witness = columns.moved_witness(part.before, full)
    empty = np.setdiff1d(np.flatnonzero(witness == 0), layout.positions)
    witness[empty] = mixture(len(empty))
    return witness


def _on_blocks(estimate: Estimate) -> Estimate:
    """In the coordinates that apply to a block as they are."""
    factors, history, rate = estimate.basis.factors, estimate.history, estimate.run.rate
    if factors is None:
        return estimate
    assert history is not None

    def mapped(covariance: Covariance) -> Covariance:
        return covariance.explicit().mapped(factors.scale, factors.center)

    return replace(
        estimate,
        basis=estimate.basis.on_blocks(),
        theta=factors.to_user(estimate.theta),
        uncertainty=replace(
            estimate.uncertainty, covariance=mapped(estimate.uncertainty.covariance)
        ),
        run=estimate.run if isinstance(rate, float) else replace(estimate.run, rate=mapped(rate)),
        history=replace(history, gap=factors.to_user(history.gap)),
    )
