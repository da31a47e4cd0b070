"""Separation beside absorbed factors: by columns, by several factors, or by both together."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.null_space import mixture
from sgdglm._family import Family
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.information import Information
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._models.absorbed.point import NO_SLOPE
from sgdglm._models.absorbed.projection import project
from sgdglm._objectives.separation import perfect_loss
from sgdglm._solvers.certificate import UNDETERMINED
from sgdglm._sources.held import zeros

# Along a separating direction each step moves η by about 1 (0.2 for probit), and never stops.
_STILL_MOVING = 0.05
# A column with this share of its length left, without the separated rows, has none.
_NOTHING_LEFT = 1e-12
# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-5


class Separated(NamedTuple):
    """`rows` can be fitted perfectly, along `directions` independent directions of the columns.

    `null_vector` mixes those directions, on the estimate's coefficients.
    """

    rows: int
    directions: int
    null_vector: np.ndarray


def _count_moving(gap: np.ndarray, piece: Piece, counts: np.ndarray) -> None:
    """How many rows Newton's step moves far and fits better, and how many worse."""
    move = piece.times(gap)
    far = np.flatnonzero(np.abs(move) > _STILL_MOVING)
    far = far[np.abs(piece.slope[far]) > NO_SLOPE * piece.prior[far]]
    better = np.count_nonzero(move[far] * piece.slope[far] > 0)
    counts += better, len(far) - better


def _weigh_the_rest(family: Family, theta: np.ndarray, limit: float, piece: Piece) -> Piece:
    """A weight of 0 for the rows that are fitted perfectly, and 1 for the rest."""
    loss = family.terms(piece.eta(theta), piece.y, piece.prior).loss
    return piece._replace(weight=1.0 - (family.needs_infinite_eta(piece.y) & (loss <= limit)))


def _count_weightless(piece: Piece, count: np.ndarray) -> None:
    count += np.count_nonzero(piece.weight == 0)


def _by_columns(information: Information, limit: float) -> Separated:
    """The separating directions are those that the rows not fitted perfectly leave undetermined."""
    setup, point = information.setup, information.point
    rest = point.rows.map(partial(_weigh_the_rest, information.family, point.theta, limit))
    floor = _NOTHING_LEFT * np.abs(setup.transform.diagonal())
    whole = AbsorbedCurvature.of(rest, setup.numbering, setup.p)
    null = (setup.transform @ project(whole, floor, setup.progress).null)[setup.order]
    null /= np.abs(null).max(axis=0)
    null[np.abs(null) < _PART] = 0
    rows = int(rest.total(zeros(()), _count_weightless)[0])
    return Separated(rows, null.shape[1], null @ mixture(null.shape[1]))


def find_separated(information: Information, gap: np.ndarray) -> Separated | None:
    """Near the optimum, where Newton's step is minus `gap`."""
    setup, family, point = information.setup, information.family, information.point
    if not (setup.response.boundary and family.link_function.unitless):
        return None
    scale = point.sums.pearson / max(setup.df_resid, 1) if family.estimates_dispersion else 1.0
    spans = setup.widths * np.sqrt(information.inverse.diagonal() * scale)
    is_exact = point.sums.pearson <= _NOTHING_LEFT * setup.response.absolute
    if setup.p and (is_exact or spans.max() > UNDETERMINED):
        limit = np.inf if is_exact else scale * perfect_loss(abs(point.gradient @ gap) / scale)
        if (found := _by_columns(information, limit)).directions:
            return found
    better, worse = point.rows.total(zeros(2), partial(_count_moving, gap))[0]
    return Separated(int(better), 0, np.zeros(setup.p)) if better > worse else None
