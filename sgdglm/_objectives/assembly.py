"""A curvature in θ, put together from rows' second derivatives in several linear predictors.

The last predictor's largest factor stays diagonal, as in a GLM. No dummies are expanded.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sgdglm._algebra.curvature import Bordered
from sgdglm._design.block import Block
from sgdglm._objectives.predictors import Linear, Predictor

# Rows' gradients are formed about this many values at a time, but never for fewer rows than this.
_PIECE_VALUES, _FEWEST_ROWS = 200_000, 1024


def zeros(predictors: Sequence[Predictor]) -> Bordered:
    last = predictors[-1]
    return Bordered.zeros(last.places.stop, 0 if last.basis.expands else last.layout.diagonal)


def set_square(total: Bordered, predictor: Predictor, square: Bordered) -> None:
    """Write one predictor's curvature in its own coefficients."""
    start, stop = predictor.places.start, predictor.places.stop
    if stop == len(total.panel):
        total.panel[start:, start:], total.diagonal[:] = square.panel, square.diagonal
    else:
        total.panel[start:stop, start:stop] = square.matrix()


def from_pairs(
    linear: Linear, pairs: Iterable[tuple[int, int, np.ndarray]], rough: bool = False
) -> Bordered:
    """From (a, b, each row's second derivative in ηa and ηb), for a ≤ b. The rest are zero."""
    total, predictors, blocks = zeros(linear.predictors), linear.predictors, linear.blocks
    for a, b, weight in pairs:
        first, second = predictors[a], predictors[b]
        if not (blocks[a].size and blocks[b].size):
            continue
        if a == b:
            set_square(total, first, blocks[a].information(weight, rough))
        else:
            total.panel[second.places, first.places] = _crossed(blocks[b], blocks[a], weight)
    return total


def _crossed(left: Block, right: Block, weight: np.ndarray) -> np.ndarray:
    """XᵀWZ, where X is the left block and Z the right."""
    if len(left.columns) == len(right.columns) == 0:
        return left.dense @ (right.dense * weight).T
    if right.size == len(right.dense) == 1:
        return left.transposed(right.dense[0] * weight)[:, None]
    if left.dense is right.dense:
        return left.information(weight).matrix()
    both = _side_by_side([right, left], np.array([weight, np.ones(len(weight))]), slice(None))
    order = _dense_first([right, left])
    panel = _reordered(both.information(np.ones(len(weight))), order).panel
    return panel[right.size :, : right.size]


def outer(linear: Linear, slopes: np.ndarray, weights: np.ndarray, rough: bool = False) -> Bordered:
    """Σ weight·ggᵀ, where g is the gradient in θ of a row that has those slopes in η."""
    width = sum(len(block.dense) + 2 * len(block.columns) for block in linear.blocks)
    step, total = max(_PIECE_VALUES // max(width, 1), _FEWEST_ROWS), None
    for start in range(0, len(weights), step):
        rows = slice(start, start + step)
        piece = _side_by_side(linear.blocks, slopes, rows).information(weights[rows], rough)
        total = piece if total is None else total + piece
    assert total is not None
    return _reordered(total, _dense_first(linear.blocks))


def _side_by_side(blocks: Sequence[Block], slopes: np.ndarray, rows: slice) -> Block:
    """One block of all their columns times their slopes: the dense ones first, then the slots."""
    count = len(blocks[0].rows[rows])
    dense = np.empty((sum(len(block.dense) for block in blocks), count))
    columns, values, first_dense, size = [], [], 0, len(dense)
    for block, slope in zip(blocks, slopes[:, rows], strict=True):
        width, own = len(block.dense), block.columns[:, rows]
        np.multiply(block.dense[:, rows], slope, out=dense[first_dense : first_dense + width])
        columns.append(np.where(own < 0, own, own + (size - width)))
        values.append(block.values[:, rows] * slope)
        first_dense, size = first_dense + width, size + block.size - width
    return replace(
        blocks[-1],
        rows=blocks[-1].rows[rows],
        size=size,
        dense=dense,
        columns=np.concatenate(columns),
        values=np.concatenate(values),
    )


def _dense_first(blocks: Sequence[Block]) -> np.ndarray:
    """The place in θ of each column of `_side_by_side`."""
    in_slot = np.concatenate([np.arange(block.size) >= len(block.dense) for block in blocks])
    return np.argsort(in_slot, kind="stable")


def _reordered(curvature: Bordered, order: np.ndarray) -> Bordered:
    if (np.diff(order) > 0).all():
        return curvature
    back, panel = np.argsort(order), curvature.panel
    q = panel.shape[1]
    panel[:q] = np.tril(panel[:q]) + np.tril(panel[:q], -1).T
    return Bordered(panel[np.ix_(back, back[:q])], curvature.diagonal)
