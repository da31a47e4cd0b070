"""Separation: a direction in which the likelihood rises for ever, so that no estimate is finite.

The rows that such a direction moves end up fitted perfectly, so it lies in what the other rows
leave undetermined. That gives a candidate. It is reported only once every row has been seen to stay
where it is or to move towards its own response, which is the definition.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sgdglm._algebra.curvature import Bordered
from sgdglm._algebra.null_space import NullSpace, mixture
from sgdglm._design.block import Block
from sgdglm._objectives.objective import Separation
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._sources.source import Source

# The separated rows' losses add up to about the fall that Newton's step promises. This many times
# it takes them all in, as does any loss under the second number.
_PERFECT, _NO_LOSS = 20, 1e-9
# A move of a row's η below this share of the largest that its columns allow is rounding.
_ROUNDING = 1e-8


def moves(direction: np.ndarray, block: Block) -> np.ndarray:
    """How far each row's η moves along a direction, with rounding made zero."""
    move = block.times(direction)
    if len(rows := np.flatnonzero(move)):
        own = block if len(rows) == len(move) else block.take(rows)
        size = np.abs(own.dense).sum(axis=0) + np.abs(own.values).sum(axis=0)
        move[rows] *= np.abs(move[rows]) > _ROUNDING * size * np.abs(direction).max()
    return move


def _perfect(loss: RowLoss, bound: float, block: Block) -> np.ndarray:
    perfect = loss.term("loss", block) <= bound
    perfect[perfect] = loss.family.needs_infinite_eta(block.take(perfect).y)
    return perfect


def _block_others(left_out: Callable[[Block], np.ndarray], block: Block) -> Bordered:
    return block.information(1.0 * (left_out(block) == 0))


def _block_verdicts(loss: RowLoss, bound: float, direction: np.ndarray, block: Block) -> np.ndarray:
    """How many rows the direction improves for ever, how many it harms, and how many it misses."""
    family, move = loss.family, moves(direction, block)
    missed = _perfect(loss, bound, block) & (move == 0)
    y, move = block.take(move != 0).y, move[move != 0]
    improved = family.needs_infinite_eta(y) & (np.where(family.eta(y) > 0, move, -move) > 0)
    return np.array([improved.sum(), (~improved).sum(), missed.sum()])


def separation(source: Source, loss: RowLoss, gap: np.ndarray, fall: float) -> Separation | None:
    """`fall` is the gradient times the gap, at the coefficients that `loss` holds."""
    bound = max(_PERFECT * fall, _NO_LOSS)
    free = NullSpace.of(source.reduce(partial(_block_others, partial(_perfect, loss, bound))))
    if free.dimension == 0:
        return None
    for direction in (free.nearest(loss.coefficients), free.nearest(-gap)):
        improved, harmed, missed = source.reduce(partial(_block_verdicts, loss, bound, direction))
        if improved and not harmed:
            if missed:  # they only happen to be fitted well, and do determine something
                free = NullSpace.of(
                    source.reduce(partial(_block_others, partial(moves, direction)))
                )
            return Separation(direction, free.nearest(mixture(len(gap))))
    return None
