"""Add rows to a fit by implicit or explicit SGD: the descent goes on from its step count.

Nothing is known of the earlier rows but the estimate and its gap to their MLE. Where their
information F is needed, to estimate the new gap and their deviance, the new rows' stands in.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.null_space import mixture
from sgdglm._design.matrix.layout import Layout
from sgdglm._fitting.estimate import STUDENT, Estimate
from sgdglm._fitting.finishing import estimate_at, on_blocks
from sgdglm._fitting.methods.task import FALSE_ALARM, check_divergence
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.adding import columns, drift, figures
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.resuming import OWN_PASSES, State, settled, stopped, with_late_levels
from sgdglm._models.fitted import Fitted
from sgdglm._models.model import Prepared, Request, Round
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._objectives.predictors import Design
from sgdglm._solvers.distance import newton_gap
from sgdglm._solvers.problem import GlmProblem, Solution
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


def prepare(request: Request, old: Fitted) -> Prepared:
    part = Part(old, request.rows, request.progress)
    layout = _columns(part)
    state = with_late_levels(part, stopped(part), layout)
    glm = Glm(part.source(layout, state.basis), old.estimate.family)
    return _Prepared(part, state, part.problem(glm, state.theta))


@dataclass(frozen=True, eq=False)
class _Prepared(Prepared):
    """`state` is where the old fit stopped. The solve gives `steps` and `saved`; see `_judged`."""

    part: Part
    state: State
    problem: GlmProblem
    steps: int = 0
    saved: float | None = None

    def solve(self, options: Options) -> Round:
        part, state, problem = self.part, self.state, self.problem
        rng = np.random.default_rng([options.seed, part.history.parts])
        start, implicit = settled(problem, state, rng), IS_IMPLICIT[options.method]
        schedule = Schedule(state.rate, part.old.estimate.run.delay + state.steps)
        descent = Descent(problem, start, schedule, implicit, state.matrix, options.batch_size or 1)
        trace = [2 * problem.at_start.loss]
        for _ in range(options.passes or 1):
            theta = descent.one_pass(rng, options.replace)
            sums = problem.sums(theta, Detail.GRADIENT)
            trace.append(2 * sums.loss)
        check_divergence(problem, options.method, sums, implicit)
        estimate, saved = _judged(part, problem, state, theta, sums, trace)
        return Round(on_blocks(estimate), replace(self, steps=descent.steps, saved=saved))

    def scores(self, estimate: Estimate) -> Scores:
        raise NotImplementedError  # a descent is refused robust errors when it is first fitted

    def report(self, fitted: Fitted) -> Fitted:
        part, state, problem = self.part, self.state, self.problem
        standard = state.basis if state.matrix is None else part.standard(problem.source.layout)
        estimate = replace(fitted.estimate, standard=standard)
        estimate = part.described(estimate, figures.totals_of(part.old, part.history))
        change, squares = None, state.squares + state.arriving
        if self.saved is not None:
            scaled = problem.family.estimates_dispersion
            change = drift.tested(self.saved, problem.p, estimate, scaled)
        assert estimate.history is not None
        history = replace(
            estimate.history,
            steps=state.steps + self.steps,
            change=change,
            squares=squares if squares.any() else None,
        )
        return part.joined(fitted, estimate, history)


def _judged(
    part: Part, problem: GlmProblem, state: State, theta: np.ndarray, at: Sums, trace: list[float]
) -> tuple[Estimate, float | None]:
    """The estimate of all the rows, in the descent's coordinates, given the new rows' sums at θ.

    With it comes the deviance that coefficients of their own would save them, if that can be told.
    """
    old, layout = part.old.estimate, problem.source.layout
    n, rows = problem.n, state.rows + problem.n
    # Few rows say little of F, so as many more as there are columns are given its least eigenvalue.
    least = 1 / state.rate if state.matrix is None else 1 / np.linalg.norm(state.matrix, 2)
    ridge = least * problem.p / n if n < _ROWS_TO_TEST * problem.p else 1e-6 * least

    def square(v: np.ndarray) -> float:
        return float(v @ problem.fisher_product(theta, v))

    own_gap = newton_gap(
        lambda v: problem.fisher_product(theta, v) + ridge * v, at.gradient / n, least
    )
    old_gap = theta - state.theta + state.gap
    # A level that came late has its own share of the information in the earlier rows.
    late = state.squares + state.arriving > 0
    share = np.full(problem.p, state.rows / rows)
    share[late] = state.squares[late] / (state.squares + state.arriving)[late]
    thinning = np.sqrt(np.minimum(share * n / np.maximum(1 - share, 1e-9) / state.rows, 1))
    gap = share * old_gap + (1 - share) * own_gap
    rise = state.rows * (square(old_gap * thinning) - square(state.gap * thinning))
    at = at._replace(
        loss=at.loss + (old.deviance + rise) / 2, pearson=at.pearson + old.pearson + rise
    )
    dispersion = problem.dispersion(at)
    covariance = state.covariance
    if covariance.known:
        covariance = covariance.times(
            state.rows / (rows - state.late_rows) * dispersion / old.dispersion
        )
    errors = np.sqrt(covariance.diagonal())
    near = not (np.abs(gap) > -ndtri(FALSE_ALARM / problem.p / 2) * errors).any()
    converged = near and (covariance.known or old.run.converged)
    squared = state.rows * square(gap * thinning) + n * square(gap)
    distance = float(np.sqrt(squared / dispersion)) if dispersion > 0 else 0.0
    run = replace(
        old.run,
        rate=state.rate if state.matrix is None else Dense(state.matrix),
        converged=converged,
        distance=distance,
        trace=trace,
        warm_ups=OWN_PASSES * bool(state.arriving.any()),
    )
    solution = Solution(theta, at, gap, run.passes, distance, converged, trace[1:])
    df = problem.df_resid if old.uncertainty.distribution == STUDENT else None
    uncertainty = replace(old.uncertainty, covariance=covariance, df=df)
    design = Design(layout, state.basis, _null_vector(part, layout))
    estimate = estimate_at(problem, solution, run, uncertainty, problem.family, (design,))
    if n < _ROWS_TO_TEST * problem.p or late.any():
        return estimate, None
    return estimate, n * state.rows / rows * square(old_gap - own_gap)


def _null_vector(part: Part, layout: Layout) -> np.ndarray | None:
    full = part.rows.spec.layout
    if layout.size == full.size:
        return None
    null_vector = columns.moved_null_vector(part.before, full)
    empty = np.setdiff1d(np.flatnonzero(null_vector == 0), layout.column_indices)
    null_vector[empty] = mixture(len(empty))
    return null_vector
