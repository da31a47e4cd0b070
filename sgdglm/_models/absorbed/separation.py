"""Separation beside absorbed factors: by columns, by several factors, or by both together.

A direction separates rows if it moves each of them towards a response that only an infinite η
fits, and moves no other row. Newton's step suggests one, since it would take all of such a row's
residual away at every step. The suggestion is projected on what the other rows leave undetermined,
and then checked on every row. None of this depends on the response's unit.
"""

from functools import partial

import numpy as np

from sgdglm._family import Family
from sgdglm._kernels.levels import add_by_level
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.dropping import ends_of
from sgdglm._models.absorbed.effects import SEPARATED_MOVE, SeparatingDirection
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.projection import project
from sgdglm._solvers.problem import STILL_MOVING
from sgdglm._sources.held import Totals, zeros

CHECKING = "of conjugate gradients, to check for separation"

# A row is fading if the step takes the first share of its residual, and a candidate at the second.
_FADING, _CANDIDATE = 0.5, 0.05
# The separated rows' slopes add up to about the step's gain. This many times it takes them all in.
_PERFECT = 20
# A row that a direction moves by less than this is not moved.
_NO_MOVE = SEPARATED_MOVE / 100
# A column with this share of its length left, without the candidates, has none.
_NOTHING_LEFT = 1e-12
# Each solve leaves this share of its squared residual, and there are at most that many.
_RESIDUAL, _MOST_SOLVES = 1e-10, 3
# Candidates that a direction harms are put with the other rows, at most this often.
_MOST_TRIES = 5


class SeparatedRows(Exception):
    """The loss has no minimum. `theta` is where that was seen."""

    def __init__(self, direction: SeparatingDirection, theta: np.ndarray) -> None:
        self.direction, self.theta = direction, theta


def _takes(share: float, family: Family, move: np.ndarray, piece: Piece) -> np.ndarray:
    """The rows at an end of the range of whose residual that move takes the share."""
    gained = ends_of(family, piece.y) * move
    return np.asarray((gained > 0) & (gained * piece.weight >= share * np.abs(piece.slope)))


def _add_fading(family: Family, step: np.ndarray, piece: Piece, gain: np.ndarray) -> None:
    move = piece.times(step)
    rows = np.flatnonzero(_takes(_FADING, family, move, piece))
    gain -= move[rows] @ piece.slope[rows]


def fading_gain(family: Family, point: Point, step: np.ndarray) -> float:
    """The part of −gradient·step that comes from rows that look separated."""
    return float(point.rows.total(zeros(()), partial(_add_fading, family, step))[0])


def _without_candidates(family: Family, step: np.ndarray, tiny: float, piece: Piece) -> Piece:
    """A weight of 0 for the rows that the step fades or whose slope is `tiny`, and else of 1."""
    perfect = (ends_of(family, piece.y) != 0) & (np.abs(piece.slope) <= tiny)
    perfect |= _takes(_CANDIDATE, family, piece.times(step), piece)
    return piece._replace(weight=1.0 - perfect)


def _with_harmed(family: Family, direction: np.ndarray, piece: Piece) -> Piece:
    harmed = ends_of(family, piece.y) * piece.times(direction) < -_NO_MOVE
    return piece._replace(weight=np.maximum(piece.weight, harmed))


def _add_moves(direction: np.ndarray, piece: Piece, by_level: np.ndarray, most: np.ndarray) -> None:
    move = piece.weight * piece.times(direction)
    add_by_level(piece.codes, move, by_level)
    np.maximum(most, np.abs(move).max(), out=most)


def _combine_moves(first: Totals, second: Totals) -> Totals:
    return first[0] + second[0], np.maximum(first[1], second[1])


def _add_verdicts(family: Family, direction: np.ndarray, piece: Piece, counts: np.ndarray) -> None:
    gained = ends_of(family, piece.y) * piece.times(direction)
    separated = gained > SEPARATED_MOVE
    rows = separated.sum() if piece.frequency is None else piece.frequency[separated].sum()
    counts += rows, (gained > STILL_MOVING).sum(), (gained < -_NO_MOVE).sum()


def _is_solved(gain: np.ndarray, error: np.ndarray, left: np.ndarray) -> np.ndarray:
    return (left <= _RESIDUAL) | (error <= _NO_MOVE**2)


def _moving_none(setup: AbsorbedSetup, rest: Rows, guess: np.ndarray) -> np.ndarray | None:
    """A direction near the guess that moves none of the rows that have weight."""
    p, direction = setup.p, guess.copy()
    whole = AbsorbedCurvature.of(rest, setup.numbering, p)
    effects_only, count = whole.effects_only(), partial(setup.progress.count, CHECKING)
    if guess[:p].any():
        floor = _NOTHING_LEFT * np.abs(setup.transform.diagonal())
        null = project(whole, floor, count, rough=True).null
        direction[:p] = null @ np.linalg.lstsq(null, guess[:p])[0]
    for solves_left in reversed(range(_MOST_SOLVES + 1)):
        totals, add = zeros(setup.numbering.size, ()), partial(_add_moves, direction)
        by_level, most = rest.total(totals, add, _combine_moves)
        if most <= _NO_MOVE:
            return direction
        if solves_left:
            solved = effects_only.solve(by_level[:, None], _is_solved, count).x[:, 0]
            direction = np.r_[direction[:p], direction[p:] - solved]
    return None


def _proved(
    setup: AbsorbedSetup, family: Family, rest: Rows, guess: np.ndarray
) -> SeparatingDirection | None:
    for _ in range(_MOST_TRIES):
        if (direction := _moving_none(setup, rest, guess)) is None:
            break
        (counts,) = rest.total(zeros(3), partial(_add_verdicts, family, direction))
        rows, clearly_moved, harmed = counts
        if not clearly_moved:
            break
        if not harmed:
            return setup.separating(direction, int(rows))
        rest = rest.map(partial(_with_harmed, family, direction))
    return None


def separating_direction(
    setup: AbsorbedSetup, family: Family, point: Point, step: np.ndarray
) -> SeparatingDirection | None:
    """One that Newton's step from the point suggests, if it can be proved."""
    rest = point.rows.map(partial(_without_candidates, family, step, 0.0))
    if (np.abs(setup.coefficients(step)) * setup.widths).max(initial=0) < STILL_MOVING:
        found = _proved(setup, family, rest, np.r_[np.zeros(setup.p), step[setup.p :]])
    else:
        found = _proved(setup, family, rest, step)
    if found:
        return found
    # The step ignores rows that have lost their weight, and may harm them. θ has come past them.
    tiny = _PERFECT * abs(point.gradient @ step)
    rest = point.rows.map(partial(_without_candidates, family, step, tiny))
    return _proved(setup, family, rest, point.theta)
