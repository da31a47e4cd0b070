"""Separation: a direction in which the likelihood rises for ever, so that no estimate is finite.

The rows that such a direction moves end up fitted perfectly, so it lies in what the other rows
leave undetermined. That gives a candidate. It is reported only once every row has been seen to stay
where it is or to move towards its own response, which is the definition.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import NullSpace, mixture
from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._objectives.objective import Separation
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._sources.source import Source, add_fields

# The separated rows' losses add up to about the fall that Newton's step promises. This many times
# it takes them all in, as does any loss under the second number.
_PERFECT, _NO_LOSS = 20, 1e-9
# A move of a row's η below this share of the terms that add up to it is rounding.
_ROUNDING = 1e-8


def perfect_loss(fall: float) -> float:
    """The most loss that a separated row can have, where Newton's step promises that fall."""
    return max(_PERFECT * fall, _NO_LOSS)


def moves(direction: np.ndarray, block: Block) -> np.ndarray:
    """How far each row's η moves along a direction, with rounding made zero."""
    move = block.times(direction)
    if len(rows := np.flatnonzero(move)):
        own = block if len(rows) == len(move) else block.take(rows)
        sizes = own.having(np.abs(own.dense), own.columns, np.abs(own.values))
        move[rows] *= np.abs(move[rows]) > _ROUNDING * sizes.times(np.abs(direction))
    return move


def _perfect(loss: RowLoss, bound: float, block: Block) -> np.ndarray:
    perfect = loss.term("loss", block) <= bound
    perfect[perfect] = loss.family.needs_infinite_eta(block.take(perfect).y)
    return perfect


def _block_split(
    left_out: Callable[[Block], np.ndarray], block: Block
) -> tuple[CurvatureMatrix, np.ndarray, int]:
    """XᵀX of the rows that are not left out; and the others' sums of squares, and count."""
    out = left_out(block) != 0
    count = int(out.sum())
    squares = block.take(out).information(np.ones(count)).main_diagonal() if count else 0.0
    return block.information(1.0 - out), squares + np.zeros(block.size), count


def _block_verdicts(family: Family, direction: np.ndarray, block: Block) -> np.ndarray:
    """How many rows the direction improves for ever, and how many it harms."""
    move = moves(direction, block)
    y, move = block.take(move != 0).y, move[move != 0]
    improved = family.needs_infinite_eta(y) & (np.where(family.eta(y) > 0, move, -move) > 0)
    return np.array([improved.sum(), (~improved).sum()])


class Summarized(Protocol):
    """More rows that are known only in summary, as those of an earlier fit are."""

    def gram(self, bound: float, direction: np.ndarray | None) -> CurvatureMatrix:
        """XᵀX without those that `direction` moves, or else whose loss is within `bound`."""

    def verdicts(self, direction: np.ndarray) -> np.ndarray:
        """How many the direction improves for ever, and how many it harms."""


def separation(
    source: Source, loss: RowLoss, gap: np.ndarray, fall: float, more: Summarized | None = None
) -> Separation | None:
    """`fall` is the gradient times the gap, at the coefficients that `loss` holds."""
    bound = perfect_loss(fall)

    def undetermined(direction: np.ndarray | None) -> tuple[NullSpace, np.ndarray, int]:
        out = partial(_perfect, loss, bound) if direction is None else partial(moves, direction)
        gram, squares, count = source.reduce(partial(_block_split, out), combine=add_fields)
        gram = gram if more is None else gram + more.gram(bound, direction)
        sizes = np.sqrt((gram.main_diagonal() + squares) / source.count)
        return NullSpace.of(gram), np.where(sizes > 0, sizes, 1), count

    free, sizes, perfect = undetermined(None)
    if free.dimension == 0:
        return None
    for direction in (free.nearest(loss.coefficients), free.nearest(-gap)):
        verdicts = source.reduce(partial(_block_verdicts, loss.family, direction))
        improved, harmed = verdicts if more is None else verdicts + more.verdicts(direction)
        if improved and not harmed:
            if improved < perfect or more is not None:  # some may only happen to be fitted well
                free = undetermined(direction)[0]
            return Separation(direction, free.nearest(mixture(len(gap)) / sizes))
    return None
