"""The start, and the first pass: stochastic gradient steps on disjoint random batches of rows.

    θ  ← θ − (information so far)⁻¹ · (the batch's gradient in θ)
    αₗ ← αₗ − (the batch's gradient in αₗ) / (level l's weight so far)

So the coefficients have a matrix rate, each level has a number, and both fall as 1/n.
"""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._kernels.levels import add_by_level
from sgdglm._models.absorbed.curvature import add_gram
from sgdglm._models.absorbed.objective import AbsorbedGlm
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._models.absorbed.point import Point
from sgdglm._solvers.line_search import line_search
from sgdglm._sources.held import zeros

# Each rate starts as if this many average rows had been seen, so that one row can't throw it.
_PRIOR_ROWS = 3
# Where η has a natural unit, no effect moves by more than this in one step.
_LONGEST_MOVE = 1.0
# If the pass raised the loss, its move is cut down to this share before it is given up.
_SHORTEST = 1 / 8


def _add_means(
    exposure: bool, piece: Piece, weight: np.ndarray, y: np.ndarray, offset: np.ndarray
) -> None:
    main = piece.codes[:, -1:].copy()
    add_by_level(main, piece.prior, weight)
    add_by_level(main, piece.prior * piece.y, y)
    if piece.offset is not None:
        add_by_level(
            main, piece.prior * (np.exp(piece.offset) if exposure else piece.offset), offset
        )


def _at_means(objective: AbsorbedGlm, intercept: float) -> Point:
    """Each main level at its rows' mean or, where that is not valid, all at the null model's."""
    setup, family = objective.setup, objective.family
    numbering, rows, exposure = setup.numbering, setup.projected.rows, family.link == "log"
    totals = rows.total(zeros(*[numbering.size] * 3), partial(_add_means, exposure))
    weight, y, offset = (total[numbering.others :] for total in totals)
    means = family.eta(y / weight)
    if offset.any():
        means = means - (np.log(offset / weight) if exposure else offset / weight)
    for main in (np.where(np.isfinite(means), means, intercept), np.full(len(y), intercept)):
        theta = np.r_[np.zeros(setup.p + numbering.others), main]
        if (point := Point.of(rows, family, theta, setup.p, fisher=True)).sums.is_finite():
            return point
    raise SgdglmError(
        f"No start was found that gives every row a mean that the {family.name} family can "
        f'have under the {family.link} link. Check the offset, or use link="log".'
    )


def start(objective: AbsorbedGlm, intercept: float, warm: np.ndarray | None) -> Point:
    """`warm` is a guess at the user's coefficients, used only if it lowers the start's loss."""
    setup, begun = objective.setup, _at_means(objective, intercept)
    if warm is None or setup.p == 0:
        return begun
    guess = np.empty(setup.p)
    guess[setup.order] = setup.basis.from_user(warm[setup.layout.column_indices])
    theta = np.r_[solve_triangular(setup.transform, guess), begun.theta[setup.p :]]
    warmed = Point.of(setup.projected.rows, objective.family, theta, setup.p, fisher=True)
    return warmed if warmed.sums.loss < begun.sums.loss else begun


def _add_batch(
    family: Family,
    theta: np.ndarray,
    number: int,
    piece: Piece,
    gradient: np.ndarray,
    information: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
) -> None:
    rows = np.flatnonzero(piece.batch == number)
    batch = piece._replace(
        codes=piece.codes.take(rows, axis=0),
        x=piece.x.take(rows, axis=0),
        offset=None if piece.offset is None else piece.offset.take(rows),
    )
    terms = family.terms(batch.eta(theta), piece.y.take(rows), piece.prior.take(rows))
    gradient += terms.slope @ batch.x
    add_gram(batch._replace(weight=terms.weight), information)
    add_by_level(batch.codes, terms.slope, slopes)
    add_by_level(batch.codes, terms.weight, weights)


def _add_start_weights(piece: Piece, weights: np.ndarray, count: np.ndarray) -> None:
    add_by_level(piece.codes[:, -1:].copy(), piece.weight, weights)
    count += len(piece.y), piece.prior.sum()


def first_pass(objective: AbsorbedGlm, begun: Point) -> np.ndarray:
    """The θ that it ends at."""
    setup, family = objective.setup, objective.family
    size, p = setup.numbering.size, setup.p
    rows, triangle = setup.projected.rows, setup.projected.triangle
    weights, (count, prior) = begun.rows.total(zeros(size, 2), _add_start_weights)
    # The main levels start from all their rows, and their rates start as low as that warrants.
    seen = weights + _PRIOR_ROWS * weights.sum() / count
    information = triangle.T @ triangle * (weights.sum() / prior) * min(_PRIOR_ROWS * p / count, 1)
    # Every factor steps on the same residuals, so each leaves room for the others.
    damping = max(len(setup.numbering.counts) / 2 - 1, 0)
    limit = _LONGEST_MOVE if family.link_function.unitless else np.inf
    theta = begun.theta
    for number in range(setup.batches):
        setup.progress.report("pass 1")
        add, totals = partial(_add_batch, family, theta, number), zeros(p, (p, p), size, size)
        gradient, more, slopes, weights = rows.total(totals, add, share=1 / setup.batches)
        if not np.isfinite(slopes.sum() + more.sum()):
            break  # some row left the link's domain
        information, seen = information + more, seen + weights
        effects_step = np.clip(slopes / (seen + damping * weights), -limit, limit)
        theta = theta - np.r_[np.linalg.lstsq(information, gradient)[0], effects_step]
    move = theta - begun.theta

    def loss_at(length: float) -> float:
        return objective.at(begun.theta + length * move).sums.loss

    found = line_search(loss_at, begun.sums.loss, 0.0, 0.0, _SHORTEST)
    return begun.theta if found is None else begun.theta + found.length * move
