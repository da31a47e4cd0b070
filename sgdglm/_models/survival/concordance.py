"""Harrell's concordance, as R's survival::concordance gives it."""

from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._kernels import risk_sets
from sgdglm._models.survival.cells import Cells
from sgdglm._models.survival.partial_likelihood import PartialLikelihood

# η is rounded to this many decimals, since BLAS may round two equal rows differently.
_DECIMALS = 12


def _block_rows(cells: Cells, theta: np.ndarray, block: Block) -> list[np.ndarray]:
    entry, last, is_event = cells.locate(block.coded, block.rows)
    if entry is None:
        entry = cells.starts[np.searchsorted(cells.starts, last, "right") - 1]
    return [np.array([entry, last, is_event, block.weights, block.eta(theta)])]


def concordance(loss: PartialLikelihood, theta: np.ndarray) -> float:
    """Of the pairs of an event and a row that outlasts it, the share where the event's η is higher.

    It holds a few numbers for each row.
    """
    rows = np.hstack(loss.source.reduce(partial(_block_rows, loss.cells, theta)))
    (entry, last, is_event), weights, eta = rows[:3].astype(np.int64), rows[3], rows[4]
    ranks = np.unique(eta.round(_DECIMALS), return_inverse=True)[1] + 1
    every, events = np.arange(len(eta)), np.flatnonzero(is_event)
    # In each cell the events leave, then they are compared, and then the rest enter or leave.
    when = np.r_[3 * entry + 2, 3 * last + 2 - 2 * is_event, 3 * last[events] + 1]
    order = np.argsort(when, kind="stable")
    who, changes = np.r_[every, every, events][order], np.repeat([1, -1, 0], len(eta))[order]
    tree = np.zeros(ranks.max() + 1)
    pairs = (np.cumsum(changes * weights[who]) * weights[who]) @ (changes == 0)
    return risk_sets.concordant(who, changes, ranks, weights, tree) / pairs if pairs > 0 else np.nan
