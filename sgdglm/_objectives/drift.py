"""How much a GLM's standard errors can still change between some θ and the optimum.

Being within `tol` standard errors of the optimum is not enough. One far-out row can hold nearly all
the information on a coefficient, and lose it within a thousandth of a standard error. If no row's
weight changes by more than a share δ, then no variance does. A row that changes by more adds at
most its leverage times the excess.
"""

import numpy as np

from sgdglm._design.block import Block
from sgdglm._objectives.objective import SMALL_DRIFT, Step
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._objectives.separation import moves


def block_excess(loss: RowLoss, step: Step, block: Block) -> float:
    """The drift beyond SMALL_DRIFT that a block's rows can cause."""
    family, link = loss.family, loss.family.link_function
    change = block.times(step.gap)
    if step.separation is not None:
        change[moves(step.separation.direction, block) != 0] = 0
    if family.is_canonical and link.unitless:  # a log weight then moves no faster than η
        suspects = np.flatnonzero(np.abs(change) > SMALL_DRIFT)
        if len(suspects) == 0:
            return 0.0
        block, change = block.take(suspects), change[suspects]
    eta = block.eta(step.theta)
    before, after = (family.terms(at, block.y, block.weights).weight for at in (eta, eta - change))
    # A move of η counts by itself too, since the dispersion and robust errors depend on it.
    moved = np.abs(change) / (1 if link.unitless else np.abs(eta))
    excess = np.maximum(np.abs(after - before), before * moved) - SMALL_DRIFT * before
    rows = np.flatnonzero(~(excess <= 0))
    return float(excess[rows] @ block.take(rows).variances(step.inverse)) if len(rows) else 0.0
