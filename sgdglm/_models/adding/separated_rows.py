"""Sum up the rows that a separation fits perfectly, so that later rows can undo it.

Rows that the separation moves by the same amount, such as those of one level, make a group.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._family import Family, Terms
from sgdglm._fitting.history import MeanRows
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Step, Sums
from sgdglm._objectives.penalties.penalty import share_of
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._sources.source import Batch

# Moves are compared to this many decimals, as shares of the separation's largest coordinate.
_DECIMALS = 7
# With more groups than this a coefficient, the separation is along a numeric column. Its groups
# would be the rows themselves, which a fit never keeps.
_MOST_GROUPS = 2


class _Groups(NamedTuple):
    """Weighted sums by group: of the design's rows, and of 1, the offset and the tail exp(∓η)."""

    keys: np.ndarray  # the move and the response of each group
    design: scipy.sparse.csr_array
    totals: np.ndarray


class _Split(NamedTuple):
    """Some rows, divided. `groups` has the perfect ones, or is None if there are too many."""

    groups: list[_Groups] | None
    others: CurvatureMatrix


def _merged(known: list[_Groups]) -> list[_Groups] | None:
    keys, group = np.unique(np.vstack([part.keys for part in known]), axis=0, return_inverse=True)
    design = scipy.sparse.vstack([part.design for part in known], format="csr")
    if len(keys) > _MOST_GROUPS * design.shape[1]:
        return None
    rows = np.arange(design.shape[0])
    member = scipy.sparse.csr_array(
        (np.ones(len(rows)), (group.ravel(), rows)), (len(keys), len(rows))
    )
    return [_Groups(keys, member @ design, member @ np.vstack([part.totals for part in known]))]


def _joined(first: _Split, second: _Split) -> _Split:
    others = first.others + second.others
    if first.groups is None or second.groups is None:
        return _Split(None, others)
    groups = first.groups + second.groups
    return _Split(groups if len(groups) < 2 else _merged(groups), others)


def _moves(products: np.ndarray, separation: np.ndarray) -> np.ndarray:
    return np.round(products / np.abs(separation).max(), _DECIMALS)


def _tail(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What a perfect row's loss is proportional to, under the log and logit links."""
    return np.exp(np.where(y > 0, -eta, eta))


def _sparse_rows(block: Block, rows: np.ndarray) -> scipy.sparse.csr_array:
    first = np.broadcast_to(np.arange(len(block.dense))[:, None], (len(block.dense), len(rows)))
    columns = np.vstack([first, block.columns[:, rows]])
    values = np.vstack([block.dense[:, rows], block.values[:, rows]])
    present = columns >= 0
    at = np.nonzero(present)[1], columns[present]
    return scipy.sparse.csr_array((values[present], at), (len(rows), block.size))


def _block_split(loss: RowLoss, separation: np.ndarray, block: Block) -> _Split:
    moves = _moves(block.times(separation), separation) * loss.family.on_boundary(block.y)
    rows = np.flatnonzero(moves)
    others = block.information(loss.term("weight", block) * (moves == 0))
    if len(rows) == 0:
        return _Split([], others)
    y, weights, eta = block.y[rows], block.weights[rows], block.eta(loss.coefficients)[rows]
    offset = np.zeros(len(rows)) if block.offset is None else block.offset[rows]
    groups = _Groups(
        np.column_stack([moves[rows], y]),
        scipy.sparse.diags_array(weights) @ _sparse_rows(block, rows),
        np.column_stack([weights, weights * offset, weights * _tail(eta, y)]),
    )
    return _Split(_merged([groups]), others)


def still_perfect(earlier: MeanRows, separation: np.ndarray | None) -> np.ndarray:
    """Which of the mean rows a separation moves."""
    if separation is None:
        return np.zeros(len(earlier.y), dtype=bool)
    return _moves(earlier.design @ separation, separation) != 0


def _regrouped(earlier: MeanRows, theta: np.ndarray, separation: np.ndarray) -> _Groups:
    rows = np.flatnonzero(still_perfect(earlier, separation))
    design, y, weights = earlier.design[rows], earlier.y[rows], earlier.weights[rows]
    offset = earlier.offset[rows]
    tail = _tail(design @ theta + offset, y) * np.cosh(earlier.spread[rows])
    return _Groups(
        np.column_stack([_moves(design @ separation, separation), y]),
        scipy.sparse.diags_array(weights) @ design,
        np.column_stack([weights, weights * offset, weights * tail]),
    )


def mean_rows(
    glm: Glm, theta: np.ndarray, separation: np.ndarray, earlier: MeanRows | None = None
) -> MeanRows | None:
    """The perfect rows of `glm`, with any earlier ones; None if there are too many groups.

    `others` is the information of the other rows of `glm` alone.
    """
    function = partial(_block_split, glm.at(theta), separation)
    found, others = glm.source.reduce(function, combine=_joined)
    with np.errstate(all="ignore"):  # a tail may be too small for a double
        if found is not None and earlier is not None:
            found = _merged([*found, _regrouped(earlier, theta, separation)])
        if not found:
            return None
        (groups,) = found
        weights, offset, tail = groups.totals.T
        design = scipy.sparse.csr_array(scipy.sparse.diags_array(1 / weights) @ groups.design)
        y, offset = groups.keys[:, 1], offset / weights
        # The spread at which a group's two halves have the same tail as its rows.
        excess = tail / weights / _tail(design @ theta + offset, y)
        spread = np.arccosh(np.where(np.isfinite(excess), np.maximum(excess, 1), 1))
    return MeanRows(design, y, weights, offset, spread, others)


@dataclass(frozen=True, eq=False)
class MeanLoss:
    """A penalty: the loss of the mean rows that stand for a separation's perfect rows."""

    family: Family
    rows: MeanRows

    def terms(self, theta: np.ndarray) -> Terms:
        rows = self.rows
        eta = rows.design @ theta + rows.offset
        halves = (
            self.family.terms(eta + s * rows.spread, rows.y, rows.weights / 2) for s in (1, -1)
        )
        return Terms(*(np.add(*pair) for pair in zip(*halves, strict=True)))

    def crossed(self, weight: np.ndarray) -> CurvatureMatrix:
        """ZᵀWZ. A mean row may hold shares of several levels of the factor whose block is diagonal.

        It then counts as that many rows, which keeps the block diagonal and the whole positive.
        """
        design, border = self.rows.design, self.rows.others.panel.shape[1]
        weighted, levels = scipy.sparse.diags_array(weight) @ design, abs(design[:, border:])
        diagonal = (weight * levels.sum(axis=1)) @ levels
        return CurvatureMatrix((weighted.T @ design[:, :border]).toarray(), diagonal)

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        terms = self.terms(theta)
        information = self.crossed(terms.weight) if detail > Detail.GRADIENT else NOT_FORMED
        gradient = terms.slope @ self.rows.design
        whole = Sums(terms.loss.sum(), terms.pearson.sum(), 0.0, gradient, information)
        return share_of(whole, batch)

    def drift(self, step: Step) -> float:
        moved = still_perfect(self.rows, step.separation and step.separation.direction)
        return float(np.abs(self.rows.design @ step.gap)[~moved].max(initial=0))
