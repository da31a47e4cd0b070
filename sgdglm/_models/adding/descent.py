"""Add rows to a fit by implicit or explicit SGD: the descent goes on from its step count.

Nothing is known of the earlier rows but the estimate and its gap to their MLE. Where their
information F is needed, to estimate the new gap and their deviance, the new rows' stands in.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.null_space import mixture
from sgdglm._design.matrix.layout import Layout
from sgdglm._fitting.estimate import STUDENT, Estimate
from sgdglm._fitting.finishing import on_blocks, with_reads
from sgdglm._fitting.history import History
from sgdglm._fitting.methods.task import FALSE_ALARM, check_divergence
from sgdglm._models.adding import columns, drift, figures
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.resuming import OWN_PASSES, State, settled, stopped, with_late_levels
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.distance import newton_gap
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.row_by_row import Descent, Schedule

# The methods that can go on, and whether their steps are implicit.
IS_IMPLICIT = {"implicit": True, "explicit": False}
# The newest rows are tested against the earlier ones only if there are this many to a column.
_ROWS_TO_TEST = 10


def _columns(part: Part) -> Layout:
    """The old columns, and the new levels' that some row has."""
    layout = columns.without_aliased(part.before, part.rows.source, part.scaling)
    at = columns.checked_places(part.old.layout, layout)
    present = (part.scaling.width > 0) | (part.scaling.mean != 0)
    kept = present[layout.column_indices]
    kept[at] = True
    return layout if kept.all() else layout.select(layout.column_indices[kept])


def add(part: Part) -> Estimate:
    old, options, layout = part.old.estimate, part.old.options, _columns(part)
    rng = np.random.default_rng([options.seed, part.history.parts])
    state = with_late_levels(part, stopped(part), layout)
    glm = Glm(part.source(layout, state.basis), old.family)
    problem = GlmProblem(**part.settings(glm, state.theta), safe_eta=part.null.mean_eta)
    start = settled(problem, state, rng)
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
    estimate = _judged(part, problem, state, theta, sums)
    assert estimate.history is not None
    run = replace(estimate.run, trace=trace, warm_ups=OWN_PASSES * bool(state.arriving.any()))
    history = replace(estimate.history, steps=state.steps + descent.steps)
    return on_blocks(replace(estimate, run=with_reads(run, glm.source), history=history))


def _judged(part: Part, problem: GlmProblem, state: State, theta: np.ndarray, at: Sums) -> Estimate:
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
    # A level that came late has its own share of the information in the earlier rows.
    late = state.squares + state.arriving > 0
    share = np.full(problem.p, state.rows / rows)
    share[late] = state.squares[late] / (state.squares + state.arriving)[late]
    thinning = np.sqrt(np.minimum(share * n / np.maximum(1 - share, 1e-9) / state.rows, 1))
    gap = share * old_gap + (1 - share) * own_gap
    rise = state.rows * (square(old_gap * thinning) - square(state.gap * thinning))
    deviance, pearson = old.deviance + rise + 2 * at.loss, old.pearson + rise + at.pearson
    dispersion = problem.dispersion(at._replace(pearson=pearson))
    covariance = state.covariance
    if covariance.known:
        covariance = covariance.times(
            state.rows / (rows - state.late_rows) * dispersion / old.dispersion
        )
    errors = np.sqrt(covariance.diagonal())
    near = not (np.abs(gap) > -ndtri(FALSE_ALARM / problem.p / 2) * errors).any()
    totals = figures.totals_of(part.old, part.history)
    totals = figures.joined(totals, part.totals(family), family, layout.intercept)
    df = part.nobs - problem.p if old.uncertainty.distribution == STUDENT else None
    estimate = replace(
        old,
        column_indices=layout.column_indices,
        basis=state.basis,
        standard=state.basis if state.matrix is None else part.standard(layout),
        theta=theta,
        uncertainty=replace(old.uncertainty, covariance=covariance, df=df),
        null_vector=_null_vector(part, layout),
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
            distance=float(
                np.sqrt((state.rows * square(gap * thinning) + n * square(gap)) / dispersion)
            )
            if dispersion > 0
            else 0.0,
        ),
        warnings=[],
    )
    change = None
    if n >= _ROWS_TO_TEST * problem.p and not late.any():
        saved = n * state.rows / rows * square(old_gap - own_gap)
        change = drift.tested(saved, problem.p, estimate, family.estimates_dispersion)
    squares = state.squares + state.arriving if late.any() else None
    parts, newest = part.history.parts + 1, part.scaling.observations
    return replace(
        estimate,
        history=History(
            totals.weight, totals.null, gap, parts, newest, change=change, squares=squares
        ),
    )


def _null_vector(part: Part, layout: Layout) -> np.ndarray | None:
    full = part.rows.spec.layout
    if layout.size == full.size:
        return None
    null_vector = columns.moved_null_vector(part.before, full)
    empty = np.setdiff1d(np.flatnonzero(null_vector == 0), layout.column_indices)
    null_vector[empty] = mixture(len(empty))
    return null_vector
