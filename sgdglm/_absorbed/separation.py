"""Separation that dropping levels doesn't remove: by columns, by several factors, or by both."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._absorbed.pieces import Piece
from sgdglm._absorbed.point import AbsorbedProblem
from sgdglm._absorbed.projection import project
from sgdglm._absorbed.steps import Descent
from sgdglm._family import Family
from sgdglm._sources.held import zeros

# Along a separating direction each step moves η by about 1 (0.2 for probit), and never stops.
_STILL_MOVING = 0.05
# The separated rows' losses add up to about the squared distance. This many times it has them all.
_PERFECT = 20
# Bounds on that loss, over the dispersion. A fit that stopped short must not count ordinary rows.
_LEAST_LOSS, _MOST_LOSS = 1e-9, 2e-3
# A column with this share of its length left, without the separated rows, has none.
_NOTHING_LEFT = 1e-8
# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-5


class Separated(NamedTuple):
    """How many rows are fitted perfectly, and `Estimate.runaway` if columns have a part in that."""

    rows: int = 0
    witness: np.ndarray | None = None


def _is_perfect(
    family: Family, theta: np.ndarray, alpha: np.ndarray, limit: float, piece: Piece
) -> np.ndarray:
    loss = family.terms(piece.eta(theta, alpha), piece.y, piece.prior).loss
    return np.asarray(family.needs_infinite_eta(piece.y) & (loss < limit))


def _count_moving(theta: np.ndarray, alpha: np.ndarray, piece: Piece, counts: np.ndarray) -> None:
    """The rows that the step moves far: those it fits better, and those it fits worse."""
    towards = piece.times(theta, alpha) * np.sign(piece.slope)
    counts += np.count_nonzero(towards > _STILL_MOVING), np.count_nonzero(towards < -_STILL_MOVING)


def _weigh_the_rest(is_perfect: partial[np.ndarray], piece: Piece) -> Piece:
    return piece._replace(weight=1.0 - is_perfect(piece))


def _count_weightless(piece: Piece, count: np.ndarray) -> None:
    count += np.count_nonzero(piece.weight == 0)


def find_separation(
    problem: AbsorbedProblem, descent: Descent, transform: np.ndarray, vague: bool
) -> Separated:
    """`transform` maps the problem's coefficients to those of the columns, standardized.

    `vague` says whether any coefficient has so large a standard error that it may be separated.
    The separating directions are those that the rows not fitted perfectly leave undetermined.
    """
    point, family, p = descent.point, problem.family, problem.p
    better = worse = 0
    if descent.step is not None:
        add = partial(_count_moving, *np.split(descent.step, [p]))
        better, worse = point.rows.total(zeros(2), add)[0]
    if better <= worse and not vague:
        return Separated()
    limit = np.clip(_PERFECT * descent.distance**2, _LEAST_LOSS, _MOST_LOSS)
    limit = np.inf if descent.step is None else limit * problem.dispersion(point)
    is_perfect = partial(_is_perfect, family, point.theta, point.alpha, limit)
    rest = problem.rows.map(partial(_weigh_the_rest, is_perfect))
    if vague:
        floor = _NOTHING_LEFT * np.abs(transform.diagonal())
        null = transform @ project(rest, problem.numbering, floor).null
        if null.shape[1]:
            null /= np.abs(null).max(axis=0)
            null[np.abs(null) < _PART] = 0
            mixture = np.random.default_rng(0).uniform(1, 2, null.shape[1])  # which can't cancel
            return Separated(int(rest.total(zeros(()), _count_weightless)[0]), null @ mixture)
    return Separated(int(better) if better > worse else 0)
