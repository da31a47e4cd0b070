"""How much the coefficients' variances can still change; see `_objectives/drift.py`."""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._family import Family
from sgdglm._models.absorbed.information import Information
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._objectives.drift import excess_weight, may_drift
from sgdglm._objectives.objective import SMALL_DRIFT
from sgdglm._sources.held import zeros


def _add_excess(
    family: Family,
    theta: np.ndarray,
    gap: np.ndarray,
    whitening: np.ndarray,
    piece: Piece,
    total: np.ndarray,
) -> None:
    change = piece.times(gap)
    if len(suspects := may_drift(family, change)) == 0:
        return
    eta = piece.eta(theta)[suspects]
    excess = excess_weight(family, eta, change[suspects], piece.y[suspects], piece.prior[suspects])
    rows = np.flatnonzero(~(excess <= 0))
    total += excess[rows] @ np.square(piece.x[suspects[rows]] @ whitening).sum(axis=1)


def drift(information: Information, gap: np.ndarray) -> float:
    """Between the information's θ and θ − gap."""
    if (last := information.projected) is None:
        return 0.0
    theta, gap = last.rebased(information.point.theta), last.rebased(gap)
    whitening = solve_triangular(last.triangle, np.eye(len(last.triangle)))
    add = partial(_add_excess, information.family, theta, gap, whitening)
    return SMALL_DRIFT + float(last.rows.total(zeros(()), add)[0])
