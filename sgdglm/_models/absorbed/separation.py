"""What it means if the last step, short as it was, still moved some rows' η a long way.

Either those rows are separated, by columns, by several factors or by both, and would move for ever.
Or they still have a hold on some coefficient, whose standard error has then not settled.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.null_space import mixture
from sgdglm._family import Family
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.objective import AbsorbedProblem
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.projection import project
from sgdglm._models.absorbed.steps import NO_SLOPE, FullDescent
from sgdglm._models.absorbed.uncertainty import Bread
from sgdglm._sources.held import zeros

# Along a separating direction each step moves η by about 1 (0.2 for probit), and never stops.
_STILL_MOVING = 0.05
# The standard errors are steady if rows that move so far have under this much leverage in all.
_LEVERAGE = 0.01
# The separated rows' losses add up to about the squared distance. This many times it has them all.
_PERFECT = 20
# Bounds on that loss, over the dispersion. A fit that stopped short must not count ordinary rows.
_LEAST_LOSS, _MOST_LOSS = 1e-9, 2e-3
# A coefficient whose standard error spans this much of η is not determined in any useful sense.
_UNDETERMINED = 10.0
# A column with this share of its length left, without the separated rows, has none.
_NOTHING_LEFT = 1e-12
# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-5


class Separated(NamedTuple):
    """`rows` can be fitted perfectly, along `directions` independent directions of the columns.

    `witness` mixes those directions, in the formula's order. It is zero for other columns.
    """

    rows: int
    directions: int
    null_vector: np.ndarray


def _marked(theta: np.ndarray, alpha: np.ndarray, piece: Piece) -> Piece:
    """`moving` is 1 where the step moved a row far and fitted it better, and −1 where worse."""
    move = piece.times(theta, alpha)
    far = np.flatnonzero(np.abs(move) > _STILL_MOVING)
    far = far[np.abs(piece.slope[far]) > NO_SLOPE * piece.prior[far]]
    moving = np.zeros(len(move), dtype=np.int8)
    moving[far] = np.sign(move[far] * piece.slope[far])
    return piece._replace(moving=moving)


def _add_moving(whitening: np.ndarray, piece: Piece, totals: np.ndarray) -> None:
    """The moving rows' leverage, and how many were fitted better and worse."""
    rows = np.flatnonzero(piece.moving)
    leverage = piece.weight[rows] @ np.square(piece.x[rows] @ whitening).sum(axis=1)
    better = np.count_nonzero(piece.moving[rows] > 0)
    totals += leverage, better, len(rows) - better


def _weigh_the_rest(
    family: Family, theta: np.ndarray, alpha: np.ndarray, limit: float, piece: Piece
) -> Piece:
    """A weight of 0 for the rows that are fitted perfectly, and 1 for the rest."""
    loss = family.terms(piece.eta(theta, alpha), piece.y, piece.prior).loss
    return piece._replace(weight=1.0 - (family.needs_infinite_eta(piece.y) & (loss < limit)))


def _count_weightless(piece: Piece, count: np.ndarray) -> None:
    count += np.count_nonzero(piece.weight == 0)


def _by_columns(problem: AbsorbedProblem, descent: FullDescent, transform: np.ndarray) -> Separated:
    """The separating directions are those that the rows not fitted perfectly leave undetermined."""
    point = descent.point
    limit = np.clip(_PERFECT * descent.distance**2, _LEAST_LOSS, _MOST_LOSS)
    limit = np.inf if descent.step is None else limit * problem.dispersion(point)
    rest = problem.rows.map(
        partial(_weigh_the_rest, problem.family, point.theta, point.alpha, limit)
    )
    floor = _NOTHING_LEFT * np.abs(transform.diagonal())
    null = transform @ project(AbsorbedCurvature.of(rest, problem.numbering, problem.p), floor).null
    null /= np.abs(null).max(axis=0)
    null[np.abs(null) < _PART] = 0
    rows = int(rest.total(zeros(()), _count_weightless)[0]) if null.size else 0
    return Separated(rows, null.shape[1], null @ mixture(null.shape[1]))


def last_moves(
    problem: AbsorbedProblem, descent: FullDescent, setup: AbsorbedSetup, near: bool
) -> tuple[Bread, Separated, bool]:
    """The information, any separation, and whether the standard errors are steady.

    The last two are looked into only if the fit is `near` the optimum.
    """
    point, p = descent.point, problem.p
    separated = Separated(0, 0, np.zeros(p))
    curvature, descent.curvature = descent.curvature, None
    if not (near and problem.has_unit_scale):
        return Bread.at(problem, point, setup, curvature), separated, True
    step = np.zeros(p + len(point.alpha)) if descent.step is None else descent.step
    marked = point.rows.map(partial(_marked, *np.split(step, [p])))
    bread = Bread.at(problem, point._replace(rows=marked), setup, curvature)
    whitening = solve_triangular(bread.triangle, np.eye(p))
    leverage, better, worse = bread.rows.total(zeros(3), partial(_add_moving, whitening))[0]

    if setup.response.boundary:
        spans = setup.scaling.width[setup.layout.column_indices] / setup.basis.scale
        spans *= np.linalg.norm(bread.root, axis=1) * np.sqrt(problem.dispersion(point))
        if p and (descent.step is None or spans.max() > _UNDETERMINED):
            separated = _by_columns(problem, descent, setup.transform)
        if not separated.directions and better > worse:  # then the factors alone separate them
            separated = separated._replace(rows=int(better))
    return bread, separated, bool(leverage < separated.directions + _LEVERAGE)
