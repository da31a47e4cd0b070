"""Blocks: cache-sized pieces of the design matrix, gathered from coded rows as they are needed."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import Bordered
from sgdglm._design.basis import Basis
from sgdglm._design.coded import CodedRows
from sgdglm._design.layout import Layout
from sgdglm._kernels import slots
from sgdglm._kernels.gather import gather

# A block holds about this many values, so that it is still in the cache when it is used again.
_BLOCK_VALUES = 250_000
# Fewer rows than this waste the memory's prefetching, and BLAS's speed.
_FEWEST_ROWS = 1024
# The vectors that a row carries beside its columns: response, weight, η, slope and so on.
_ROW_EXTRAS = 8
# A block of very wide rows gives up speed to stay within this many values.
_MOST_VALUES = 4_000_000

# float32 products are summed over at most this many rows before they are added up in float64. A
# sum of k of them, each of two rounded numbers, errs by at most k + 2 roundings of its terms.
_ROUGH_ROWS = 1024
ROUGH_ERROR = (_ROUGH_ROWS + 2) * 2.0**-24

_SPARE = np.zeros(1)  # see _kernels/slots.py
# Shared by all blocks, so never written to. numba would compile anew for a read-only array.
_ONES = np.ones(_BLOCK_VALUES // 2)


def _ones(count: int) -> np.ndarray:
    return _ONES[:count] if count <= len(_ONES) else np.ones(count)


def block_rows(width: int) -> int:
    fewest = max(1, min(_FEWEST_ROWS, _MOST_VALUES // max(width, 1)))
    return max(fewest, _BLOCK_VALUES // (width + _ROW_EXTRAS))


def blocks(
    coded: CodedRows, layout: Layout, basis: Basis, rows: np.ndarray, expanded: bool = False
) -> Iterator["Block"]:
    """Blocks of bounded size, shorter if `expanded`. Each reuses the last's memory."""
    wide = expanded or basis.expands
    step = block_rows(layout.size if wide else layout.dense + 2 * layout.slots)
    count = -(-len(rows) // step)
    step = -(-len(rows) // max(count, 1))  # evened out
    space = _Spare.take(step * layout.dense)
    try:
        for start in range(0, len(rows), max(step, 1)):
            yield gathered(coded, layout, basis, rows[start : start + step], space)
    finally:
        _Spare.give(space)


def gathered(
    coded: CodedRows,
    layout: Layout,
    basis: Basis,
    rows: np.ndarray,
    space: np.ndarray | None = None,
) -> "Block":
    m, d, k = len(rows), layout.dense, layout.slots
    dense = (np.empty(d * m) if space is None else space[: d * m]).reshape(d, m)
    gather(coded.table, layout.products, rows, basis.center, basis.scale, dense)
    columns, values = np.empty((k, m), dtype=np.int32), _ones(k * m).reshape(k, m)
    if k and layout.slot_products.max() >= 0:
        values = np.empty((k, m))
        gather(coded.table, layout.slot_products, rows, np.zeros(k), np.ones(k), values)
    if k:
        cells = (
            layout.slot_factors,
            layout.slot_strides,
            layout.slot_tables,
            layout.slot_starts,
        )
        slots.look_up(coded.codes, *cells, rows, columns)
    offset = None if coded.offset is None else coded.offset.take(rows)
    if layout.pinned is not None:
        pinned, coefficients = layout.pinned
        known = gathered(coded, pinned, Basis.identity(pinned.size, pinned.dense), rows)
        offset = known.eta(coefficients)
    block = Block(coded, rows, layout.size, layout.diagonal, dense, columns, values, offset)
    if basis.rotation is None:
        return block
    if not basis.expands:
        return replace(block, dense=basis.rotation.T @ dense)
    rotated = basis.rotation.T @ block.matrix()
    return Block(coded, rows, layout.size, 0, rotated, columns[:0], values[:0], offset)


class _Spare:
    """One buffer a thread, since fresh memory costs a page fault for every 512 values."""

    local = threading.local()

    @classmethod
    def take(cls, size: int) -> np.ndarray:
        space = cls.local.__dict__.pop("space", None)
        return np.empty(size) if space is None or len(space) < size else space

    @classmethod
    def give(cls, space: np.ndarray) -> None:
        cls.local.space = space


@dataclass(eq=False, slots=True)
class Block:
    """Some rows of the design X, by column: dense columns standardized, and factors as slots."""

    coded: CodedRows
    rows: np.ndarray
    size: int
    diagonal: int
    dense: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    offset: np.ndarray | None

    def _taken(self, vector: np.ndarray | None) -> np.ndarray:
        return _ones(len(self.rows)) if vector is None else vector.take(self.rows)

    @property
    def y(self) -> np.ndarray:
        return self._taken(self.coded.y)

    @property
    def weights(self) -> np.ndarray:
        return self._taken(self.coded.weights)

    @property
    def frequencies(self) -> np.ndarray:
        """How many times each row is repeated. The weights include this."""
        return self._taken(self.coded.frequencies)

    @property
    def trials(self) -> np.ndarray:
        """As R counts them: cbind's totals, or else the weight of one repeat of the row."""
        if self.coded.trials is not None:
            return self._taken(self.coded.trials)
        return self.weights if self.coded.frequencies is None else self.weights / self.frequencies

    def take(self, places: np.ndarray) -> "Block":
        """A block of only some of these rows."""
        dense, columns, values = (
            a.take(places, 1) for a in (self.dense, self.columns, self.values)
        )
        offset = None if self.offset is None else self.offset[places]
        rows = self.rows[places]
        return Block(self.coded, rows, self.size, self.diagonal, dense, columns, values, offset)

    def times(self, theta: np.ndarray) -> np.ndarray:
        """Xθ."""
        product = theta[: len(self.dense)] @ self.dense
        if len(self.columns):
            slots.add_product(self.columns, self.values, np.concatenate([_SPARE, theta]), product)
        return product

    def eta(self, theta: np.ndarray) -> np.ndarray:
        return self.times(theta) if self.offset is None else self.times(theta) + self.offset

    def transposed(self, r: np.ndarray) -> np.ndarray:
        """Xᵀr."""
        if len(self.columns) == 0:
            return self.dense @ r
        product = np.zeros(self.size + 1)
        product[1 : len(self.dense) + 1] = self.dense @ r
        slots.add_transposed(self.columns, self.values, r, product)
        return product[1:]

    def information(self, weight: np.ndarray, single: bool = False) -> Bordered:
        """XᵀWX. With `single`, the dense columns' products may be formed in float32."""
        d, q = len(self.dense), self.size - self.diagonal
        if weight.min(initial=0) < 0:
            square = (self.dense * weight) @ self.dense.T
        else:  # BLAS takes half the time over a matrix times its own transpose
            root = self.dense * np.sqrt(weight)
            root = root.astype(np.float32) if single else root
            square = root @ root.T
        if len(self.columns) == 0:
            return Bordered(square.astype(float, copy=False), np.empty(0))
        panel, diagonal = np.zeros((self.size + 1, q + 1)), np.zeros(self.size + 1)
        slots.add_crossed(self.dense, self.columns, self.values, weight, panel, diagonal)
        panel, diagonal = panel[1:, 1:], diagonal[1:]
        np.fill_diagonal(panel[:q], diagonal[:q])
        panel[:d, :d] = square
        return Bordered(panel, diagonal[q:])

    def variances(self, covariance: Covariance) -> np.ndarray:
        """xᵀΣx for each row x."""
        first = np.arange(len(self.dense))
        total = np.einsum("ji,ji->i", self.dense, covariance.part(first, first) @ self.dense)
        columns, values = np.maximum(self.columns, 0), self.values * (self.columns >= 0)
        for s, column in enumerate(columns):
            present, which = np.unique(column, return_inverse=True)
            crossed = np.einsum("ij,ji->i", covariance.part(present, first)[which], self.dense)
            for t in range(s):
                crossed += covariance.entries(column, columns[t]) * values[t]
            own = covariance.entries(present, present)[which]
            total += values[s] * (2 * crossed + values[s] * own)
        return total

    def matrix(self) -> np.ndarray:
        """Xᵀ in full, dummies and all. Ask for `expanded` blocks, which are short enough for it."""
        if len(self.columns) == 0:
            return self.dense
        full = np.zeros((self.size + 1, len(self.rows)))
        full[: len(self.dense)] = self.dense
        full[self.columns, np.arange(len(self.rows))] = self.values
        return full[:-1]
