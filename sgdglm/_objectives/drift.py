"""How much a GLM's standard errors can still change between some θ and the optimum.

Being within `tol` standard errors of the optimum is not enough. One far-out row can hold nearly all
the information on a coefficient, and lose it within a thousandth of a standard error. If no row's
weight changes by more than a share δ, then no variance does. A row that changes by more adds at
most its leverage times the excess.
"""

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._objectives.objective import SMALL_DRIFT, Step
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._objectives.separation import moves


def _sensitivity(family: Family) -> float:
    """A bound on how fast the log of a row's weight changes with η; inf if none is known."""
    if family.is_canonical and family.link_function.unitless:
        return 1.0
    if family.link == "log" and not family.has_edge:  # the weight is about μ^(2 − power)
        return max(2.0, family.codes[2] if family.name == "tweedie" else 0)
    return np.inf


def may_drift(family: Family, change: np.ndarray) -> np.ndarray:
    """The rows whose weight may change by more than SMALL_DRIFT, when η moves by `change`."""
    return np.flatnonzero(np.abs(change) > SMALL_DRIFT / _sensitivity(family))


def excess_weight(
    family: Family, eta: np.ndarray, change: np.ndarray, y: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """How much each row's weight changes beyond SMALL_DRIFT, between η and η − `change`."""
    before, after = (family.terms(at, y, prior).weight for at in (eta, eta - change))
    # A move of η counts by itself too, since the dispersion and robust errors depend on it.
    moved = np.abs(change) / (1 if family.link_function.unitless else np.abs(eta))
    return np.maximum(np.abs(after - before), before * moved) - SMALL_DRIFT * before


def block_excess(loss: RowLoss, step: Step, change: np.ndarray, block: Block) -> float:
    """The drift beyond SMALL_DRIFT that a block's rows can cause. `change` is X·gap."""
    if len(suspects := may_drift(loss.family, change)) == 0:
        return 0.0
    block, change = block.take(suspects), change[suspects]
    if step.separation is not None:
        change[moves(step.separation.direction, block) != 0] = 0
    excess = excess_weight(loss.family, block.eta(step.theta), change, block.y, block.weights)
    rows = np.flatnonzero(~(excess <= 0))
    return float(excess[rows] @ block.take(rows).variances(step.inverse)) if len(rows) else 0.0
