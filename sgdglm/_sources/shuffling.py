"""A source's rows in random order, stored by row, as the row-by-row methods read them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._design.matrix.block import block_rows, blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._kernels.gather import gather_rows
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._sources.held import stable_order
from sgdglm._sources.source import Source

# Rows are gathered about this many values at a time, unless the store asks for more.
_PIECE_VALUES = 2_000_000
# With more values than this, a pass waits on memory, and takes half as long on half the bytes.
_CACHED_VALUES = 500_000
# Each piece costs a read of the whole frame. So many in float32 take a sixth of its memory.
_ROUGH_PIECES = 3


class ShuffledRows(NamedTuple):
    """Some rows, as they lie in the data, and the random `order` in which to step through them.

    `columns` and `values` are the factors' one-hot blocks, as in _kernels/one_hot.py.
    """

    dense: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    order: np.ndarray


def shuffled(
    source: Source, rng: np.random.Generator, replace: bool = False, rough: bool = False
) -> Iterator[ShuffledRows]:
    """One pass over the rows in random order. Each piece reuses the memory of the last.

    If `rough`, the dense columns of a large source are rounded to float32, once standardized.
    """
    layout, space = source.layout, np.empty(0)
    assert source.basis.rotation is None
    source.reads.total += 1
    kind = np.float32 if rough and source.count * layout.dense > _CACHED_VALUES else np.float64
    size = 1 + _PIECE_VALUES // (layout.dense + 2 * layout.one_hots + 4)
    if kind is np.float32:
        size = max(size, -(-source.count // _ROUGH_PIECES))
    for coded, positions in source.store.shuffled(rng, replace, size):
        m = len(positions)
        if len(space) < m * layout.dense:
            space = np.empty(m * layout.dense, kind)
        ranks, order = stable_order(positions), np.empty(m, dtype=np.int64)
        order[ranks] = np.arange(m)
        dense = space[: m * layout.dense].reshape(m, layout.dense)
        one_hots = np.empty((m, layout.one_hots), dtype=np.int32), np.empty((m, layout.one_hots))
        piece = ShuffledRows(dense, *one_hots, np.empty(m), np.empty(m), np.zeros(m), order)
        fill = partial(_fill, piece, source, coded, positions[ranks])
        in_parallel(fill, shares(m, block_rows(layout.dense)))
        yield piece


def _fill(
    piece: ShuffledRows, source: Source, coded: CodedRows, rows: np.ndarray, part: slice
) -> None:
    layout, basis = source.layout, source.basis
    rows, at = rows[part], slice(part.start, part.start)
    gather_rows(coded.table, layout.products, rows, basis.center, basis.scale, piece.dense[part])
    for block in blocks(coded, layout, basis, rows, in_place=True):
        at = slice(at.stop, at.stop + len(block.rows))
        piece.y[at], piece.weights[at] = block.y, block.weights
        piece.columns[at], piece.values[at] = block.columns.T, block.values.T
        if block.offset is not None:
            piece.offset[at] = block.offset
