"""A descent where it stopped, made ready for new rows and for levels that came after its first."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Covariance, Dense, Factored, Unknown
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.layout import Layout
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.widening import places, widened
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.row_by_row import Descent, Schedule

# Late levels get this many passes of their own before the descent goes on.
OWN_PASSES = 2


class State(NamedTuple):
    """A descent, in the coordinates that it steps in. The rate is `rate` times `matrix`, if any."""

    basis: Basis
    theta: np.ndarray
    gap: np.ndarray
    rate: float
    matrix: np.ndarray | None
    covariance: Covariance
    rows: int
    steps: int
    squares: np.ndarray  # the earlier rows' information on each late level; zero elsewhere
    arriving: np.ndarray  # the new rows'
    late_rows: int = 0  # the new rows at late levels, which may say nothing of the other columns


def stopped(part: Part) -> State:
    old, options, history = part.old.estimate, part.old.options, part.history
    rows, rate, none = part.earlier_rows, old.run.rate, np.zeros(old.rank)
    steps = history.steps or old.run.passes * -(-rows // min(options.batch_size or 1, rows))
    counts = rows, steps, none if history.squares is None else history.squares, none
    theta, gap, covariance = old.theta, old.gap, old.uncertainty.covariance
    basis, standard = old.designs[0].basis, part.old_standard
    if not isinstance(rate, float):
        return State(basis, theta, gap, 1.0, rate.matrix(), covariance, *counts)
    if (factors := standard.factors) is not None:
        theta, gap = factors.from_user(theta), factors.from_user(gap)
    if covariance.known:  # it is a number, on the standardized columns
        variance = covariance.diagonal()[-1] * (standard.scale / basis.scale)[-1] ** 2
        covariance = Factored.number(variance, old.rank)
    return State(standard, theta, gap, rate, None, covariance, *counts)


def _block_squares(loss: RowLoss, block: Block) -> np.ndarray:
    """Each factor column's information. A one-hot block has at most one non-zero a row."""
    terms = loss.term("weight", block) * block.values**2
    return np.bincount(block.columns.ravel() + 1, terms.ravel(), block.size + 1)[1:]


def _block_rows_at(late: np.ndarray, block: Block) -> int:
    return int(np.append(late, False)[block.columns].any(axis=0).sum())


def with_late_levels(part: Part, state: State, layout: Layout) -> State:
    """On the columns of `layout`, with a rate for each late level that suits its own rows.

    A rate is also the width of an interval. A late level's must cover twice the variance of its own
    mean, which leaves room for the noise of the steps, and the error of the intercept too.
    """
    size, at = layout.size, places(part.old.layout, layout)
    theta, gap, squares = (np.bincount(at, v, size) for v in (*state[1:3], state.squares))
    late = (squares > 0) | ~np.isin(np.arange(size), at)
    if not late.any():
        return state
    basis = widened(state.basis, at, Basis.identity(size, layout.dense))
    glm = Glm(part.source(layout, basis), part.old.estimate.family)
    arriving = glm.source.reduce(partial(_block_squares, glm.at(theta))) * late
    own = 2 * (state.rows + glm.source.count) / (squares + arriving)[late]
    late_rows = glm.source.reduce(partial(_block_rows_at, late))
    state = state._replace(squares=squares, arriving=arriving, late_rows=late_rows)
    covariance = state.covariance if state.covariance.known else Unknown(size)

    if state.matrix is None:  # there is one rate for all, so the columns are scaled to suit it
        scale = basis.scale.copy()
        intercept = 1 + np.square(basis.center / scale)[layout.dense :].sum()
        scale[late] = (own / state.rate + intercept) ** -0.5
        theta, gap = theta * scale / basis.scale, gap * scale / basis.scale
        if covariance.known:
            covariance = Factored.number(covariance.diagonal()[0], size)
        basis = replace(basis, scale=scale)
        return state._replace(basis=basis, theta=theta, gap=gap, covariance=covariance)

    def with_diagonal(square: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        wide = np.zeros((size, size))
        wide[np.ix_(at, at)], wide[late, late] = square, diagonal
        return wide

    rates = own + state.matrix[0, 0]
    if covariance.known:
        ratio = (covariance.diagonal() / state.matrix.diagonal()).max()
        covariance = Dense(with_diagonal(covariance.matrix(), ratio * rates))
    matrix = with_diagonal(state.matrix, rates)
    return state._replace(basis=basis, theta=theta, gap=gap, matrix=matrix, covariance=covariance)


def settled(problem: GlmProblem, state: State, rng: np.random.Generator) -> np.ndarray:
    """The start, with the late levels fitted by themselves, as the steps are now too short to."""
    source, arrived = problem.source, state.arriving > 0
    if not arrived.any():
        return problem.start
    layout = source.layout
    known, alone = (layout.select(layout.column_indices[which]) for which in (~arrived, arrived))
    beta, at = source.basis.to_user(problem.start), places(alone, layout)
    alone = replace(alone, pinned=(known, beta[places(known, layout)]))
    units = Basis(np.zeros(alone.size), np.sqrt(state.arriving[at] / problem.n), 0)
    small = replace(
        problem, objective=Glm(replace(source, layout=alone, basis=units), problem.family)
    )
    found = units.from_user(beta[at])
    for k in range(OWN_PASSES):
        found = Descent(small, found, Schedule(1, k * problem.n / 4), True).one_pass(rng)
    share = state.arriving[at] / (state.squares + state.arriving)[at]
    beta[at] += share * (units.to_user(found) - beta[at])
    return source.basis.from_user(beta)
