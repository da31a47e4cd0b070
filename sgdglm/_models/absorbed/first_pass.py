"""The start, and the first pass: stochastic gradient steps on disjoint random batches of rows.

    θ  ← θ − (information so far)⁻¹ · (the batch's gradient in θ)
    αₗ ← αₗ − (the batch's gradient in αₗ) / (level l's weight so far)

So the coefficients have a matrix rate, each level has a number, and both fall as 1/n.
"""

from functools import partial

import numpy as np

from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._kernels.levels import add_by_level
from sgdglm._models.absorbed.curvature import add_gram
from sgdglm._models.absorbed.objective import AbsorbedProblem, Point
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._sources.held import zeros

# Each rate starts as if this many average rows had been seen, so that one row can't throw it.
_PRIOR_ROWS = 3
# Where η has a natural unit, no effect moves by more than this in one step.
_LONGEST_MOVE = 1.0
# If the pass raised the loss, these shares of its move are tried before it is given up.
_SHARES = (1.0, 0.5, 0.125)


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


def start(problem: AbsorbedProblem, intercept: float) -> Point:
    """Each main level at its rows' mean or, where that is not valid, all at the null model's."""
    numbering, exposure = problem.numbering, problem.family.link == "log"
    totals = problem.rows.total(zeros(*[numbering.size] * 3), partial(_add_means, exposure))
    weight, y, offset = (total[numbering.others :] for total in totals)
    with np.errstate(all="ignore"):
        means = problem.family.eta(y / weight)
        if offset.any():
            means = means - (np.log(offset / weight) if exposure else offset / weight)
    for main in (np.where(np.isfinite(means), means, intercept), np.full(len(y), intercept)):
        point = problem.at(np.zeros(problem.p), np.r_[np.zeros(numbering.others), main], True)
        if np.isfinite(point.loss):
            return point
    raise SgdglmError(
        f"No start was found that gives every row a mean that the {problem.family.name} family can "
        f'have under the {problem.family.link} link. Check the offset, or use link="log".'
    )


def _add_batch(
    family: Family,
    theta: np.ndarray,
    alpha: np.ndarray,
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
    terms = family.terms(batch.eta(theta, alpha), piece.y.take(rows), piece.prior.take(rows))
    gradient += terms.slope @ batch.x
    add_gram(batch._replace(weight=terms.weight), information)
    add_by_level(batch.codes, terms.slope, slopes)
    add_by_level(batch.codes, terms.weight, weights)


def _add_start_weights(piece: Piece, weights: np.ndarray, count: np.ndarray) -> None:
    add_by_level(piece.codes[:, -1:].copy(), piece.weight, weights)
    count += len(piece.y), piece.prior.sum()


def first_pass(problem: AbsorbedProblem, begun: Point, gram: np.ndarray, batches: int) -> Point:
    """`gram` is the columns' sum of squares and products under the prior weights."""
    size, p = problem.numbering.size, problem.p
    weights, (count, prior) = begun.rows.total(zeros(size, 2), _add_start_weights)
    # The main levels start from all their rows, and their rates start as low as that warrants.
    seen = weights + _PRIOR_ROWS * weights.sum() / count
    information = gram * (weights.sum() / prior) * min(_PRIOR_ROWS * p / count, 1)
    # Every factor steps on the same residuals, so each leaves room for the others.
    damping = max(len(problem.numbering.counts) / 2 - 1, 0)
    limit = _LONGEST_MOVE if problem.has_unit_scale else np.inf
    theta, alpha = begun.theta, begun.alpha
    for number in range(batches):
        problem.progress.report("pass 1")
        add = partial(_add_batch, problem.family, theta, alpha, number)
        gradient, more, slopes, weights = problem.rows.total(
            zeros(p, (p, p), size, size), add, share=1 / batches
        )
        if not np.isfinite(slopes.sum() + more.sum()):
            break  # some row left the link's domain
        information, seen = information + more, seen + weights
        theta = theta - np.linalg.lstsq(information, gradient)[0]
        alpha = alpha - np.clip(slopes / (seen + damping * weights), -limit, limit)
    for share in _SHARES:
        point = problem.at(
            begun.theta + share * (theta - begun.theta), begun.alpha + share * (alpha - begun.alpha)
        )
        if point.loss <= begun.loss:
            return point
    return problem.at(begun.theta, begun.alpha)
