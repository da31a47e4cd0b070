"""A curvature in θ, put together from rows' second derivatives in several linear predictors.

The last predictor's largest factor stays diagonal, as in a GLM. No dummies are expanded.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._kernels.crossing import add_crossed
from sgdglm._objectives.predictors import Linear, Predictor

# Rows' gradients are formed about this many values at a time, but never for fewer rows than this.
_PIECE_VALUES, _FEWEST_ROWS = 200_000, 1024

OneHots = tuple[np.ndarray, np.ndarray]  # as a block's `columns` and `values`


def zeros(predictors: Sequence[Predictor]) -> CurvatureMatrix:
    last = predictors[-1]
    return CurvatureMatrix.zeros(
        last.places.stop, 0 if last.basis.expands else last.layout.diagonal
    )


def set_square(total: CurvatureMatrix, predictor: Predictor, square: CurvatureMatrix) -> None:
    """Write one predictor's curvature in its own coefficients."""
    start, stop = predictor.places.start, predictor.places.stop
    if stop == len(total.panel):
        total.panel[start:, start:], total.diagonal[:] = square.panel, square.diagonal
    else:
        total.panel[start:stop, start:stop] = square.matrix()


def from_pairs(
    linear: Linear, pairs: Iterable[tuple[int, int, np.ndarray]], rough: bool = False
) -> CurvatureMatrix:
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
    found, weighted = np.zeros((left.size, right.size)), right.dense * weight
    found[: len(left.dense), : len(right.dense)] = left.dense @ weighted.T
    one_hots = right.columns, right.values * weight
    with_dense = _add_one_hots((left.columns, left.values), weighted, one_hots, found)
    found[:, : len(weighted)] += with_dense
    none = right.columns[:0], right.values[:0]
    found[: len(left.dense)] += _add_one_hots(
        one_hots, left.dense, none, np.empty((right.size, 0))
    ).T
    return found


def _add_one_hots(
    one_hots: OneHots, dense: np.ndarray, others: OneHots, out: np.ndarray
) -> np.ndarray:
    """Add the one-hot blocks' cross products to `out`, and give those with the dense columns."""
    with_dense = np.zeros((len(out), len(dense)))
    by_row = (np.array(lines.T, order="C") for lines in (*one_hots, dense, *others))
    add_crossed(*by_row, with_dense, out)
    return with_dense


def outer(
    linear: Linear, slopes: np.ndarray, weights: np.ndarray, rough: bool = False
) -> CurvatureMatrix:
    """Σ weight·ggᵀ, where g is the gradient in θ of a row that has those slopes in η."""
    total, roots, blocks = zeros(linear.predictors), slopes * np.sqrt(weights), linear.blocks
    starts, kind = [p.places.start for p in linear.predictors], np.float32 if rough else float
    places = np.concatenate(
        [k + np.arange(len(b.dense)) for k, b in zip(starts, blocks, strict=True)]
    )
    step, q = max(_PIECE_VALUES // max(len(places), 1), _FEWEST_ROWS), total.panel.shape[1]
    square, beside = np.zeros((len(places), len(places))), np.zeros((len(total.panel), len(places)))
    for first in range(0, len(weights), step):
        rows = slice(first, first + step)
        dense = _dense_gradients(blocks, roots, rows, kind)
        square += dense @ dense.T
        if any(len(block.columns) for block in blocks):
            one_hots = _one_hot_gradients(blocks, starts, roots, rows)
            beside += _add_one_hots(
                one_hots, dense.astype(float, copy=False), one_hots, total.panel
            )
            if len(total.diagonal):
                squares = np.bincount(
                    one_hots[0][-1] + 1, one_hots[1][-1] ** 2, len(total.panel) + 1
                )
                total.diagonal[:] += squares[q + 1 :]
    if len(places) == len(total.panel):
        return CurvatureMatrix.dense(square)
    total.panel[places] += beside[:q].T
    beside[places] = square
    total.panel[:, places] += beside
    return total


def _dense_gradients(
    blocks: Sequence[Block], slopes: np.ndarray, rows: slice, kind: type
) -> np.ndarray:
    slopes, first = slopes[:, None, rows].astype(kind), blocks[0].dense
    if all(block.dense is first for block in blocks):
        return (slopes * first[:, rows].astype(kind, copy=False)).reshape(-1, slopes.shape[2])
    lines = [block.dense[:, rows] * slope for block, slope in zip(blocks, slopes, strict=True)]
    return np.concatenate(lines, dtype=kind)


def _one_hot_gradients(
    blocks: Sequence[Block], starts: Sequence[int], slopes: np.ndarray, rows: slice
) -> OneHots:
    columns, values = [], []
    for block, start, slope in zip(blocks, starts, slopes, strict=True):
        own = block.columns[:, rows]
        columns.append(np.where(own < 0, own, own + start))
        values.append(block.values[:, rows] * slope[rows])
    return np.concatenate(columns), np.concatenate(values)
