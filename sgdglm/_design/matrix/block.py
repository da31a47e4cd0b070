"""Blocks: cache-sized pieces of the design matrix, gathered from coded rows as they are needed."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._kernels import one_hot, products
from sgdglm._kernels.gather import gather
from sgdglm._kernels.segments import LONGEST, Recipe, space_for

# A block holds about this many values, so that it is still in the cache when it is used again.
_BLOCK_VALUES = 250_000
# Fewer rows than this waste the memory's prefetching, and BLAS's speed.
_FEWEST_ROWS = 1024
# The vectors that a row carries beside its columns: response, weight, η, slope and so on.
_ROW_EXTRAS = 8
# A block of very wide rows gives up speed to stay within this many values.
_MOST_VALUES = 4_000_000
# A block that is read in place needs no room, so it is this many times as long, to save calls.
_IN_PLACE = 3
# Each such block's share of XᵀWX is a matrix of its own. Its rows have this many times the values.
_OUTWEIGH = 16

# float32 products are summed over at most this many rows before they are added up in float64.
# Past so many columns their errors add up to too much, so the sums are half as long.
_ROUGH_ROWS, _MANY_COLUMNS = 2 * LONGEST, 1200

_SPARE = np.zeros(1)  # the entry in front of θ; see _kernels/one_hot.py
# Shared by all blocks, so never written to. numba would compile anew for a read-only array.
_ONES = np.ones(_BLOCK_VALUES // 2)


def _ones(count: int) -> np.ndarray:
    return _ONES[:count] if count <= len(_ONES) else np.ones(count)


def block_rows(width: int) -> int:
    fewest = max(1, min(_FEWEST_ROWS, _MOST_VALUES // max(width, 1)))
    return max(fewest, _BLOCK_VALUES // (width + _ROW_EXTRAS))


def blocks(
    coded: CodedRows,
    layout: Layout,
    basis: Basis,
    rows: np.ndarray,
    expanded: bool = False,
    in_place: bool = False,
) -> Iterator["Block"]:
    """The rows as blocks of bounded size, each of which reuses the memory of the last.

    They are shorter if they will be `expanded` to dummies, and longer if only read `in_place`.
    """
    step = block_rows(
        layout.size if expanded or basis.expands else layout.dense + 2 * layout.one_hots
    )
    if in_place and basis.rotation is None:
        entries = (layout.size - layout.diagonal) * layout.size // (layout.dense + 8)
        step = max(_IN_PLACE * step, min(_OUTWEIGH * entries, _MOST_VALUES // (layout.dense + 8)))
    count = -(-len(rows) // step)
    step = -(-len(rows) // max(count, 1))  # evened out
    step += -step % LONGEST if step > LONGEST else 0  # so that runs of neighbours stay whole
    space = _Buffer.take((max(step, _ROUGH_ROWS) + 48) * layout.dense)
    try:
        for start in range(0, len(rows), max(step, 1)):
            yield Block(coded, layout, basis, rows[start : start + step], space)
    finally:
        _Buffer.give(space)


def gathered(coded: CodedRows, layout: Layout, basis: Basis, rows: np.ndarray) -> "Block":
    """One block of those rows, in any order."""
    return Block(coded, layout, basis, rows)


class _Buffer:
    """One buffer a thread, since fresh memory costs a page fault for every 512 values."""

    local = threading.local()

    @classmethod
    def take(cls, size: int) -> np.ndarray:
        space = cls.local.__dict__.pop("space", None)
        if space is not None and len(space) >= size:
            return space
        space = np.empty(size + 8)
        # Vectors load fastest from the start of a cache line.
        return space[-space.ctypes.data % 64 // 8 :]

    @classmethod
    def give(cls, space: np.ndarray) -> None:
        cls.local.space = space


@dataclass(eq=False, slots=True)
class Block:
    """Some rows of the design X, by column: dense columns, standardized, and one-hot blocks.

    Nothing is gathered until it is asked for, since the commonest sums read the rows in place.
    """

    coded: CodedRows
    layout: Layout
    basis: Basis
    rows: np.ndarray
    space: np.ndarray | None = None  # room for the dense columns
    _dense: np.ndarray | None = None
    _one_hots: tuple[np.ndarray, np.ndarray] | None = None
    _offset: tuple[np.ndarray | None] | None = None  # in place of the rows' own

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def recipe(self) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
        """What a kernel needs to read these rows in place: a `Recipe` and a `Space`."""
        layout, basis, coded = self.layout, self.basis, self.coded
        dense = (coded.table, layout.products, basis.center, basis.scale)
        recipe = Recipe(*dense, coded.codes, layout.one_hot_products, *self._cells)
        return tuple(recipe), space_for(layout.dense, layout.one_hots)

    @property
    def _cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        layout = self.layout
        return (
            layout.one_hot_factors,
            layout.one_hot_strides,
            layout.one_hot_tables,
            layout.one_hot_starts,
        )

    def _room(self, lines: int, length: int, kind: Any = np.float64) -> np.ndarray:
        spare = self.space is not None and self._dense is None and lines * length <= len(self.space)
        space: Any = self.space if spare else np.empty(lines * length, kind)
        return space.view(kind)[: lines * length].reshape(lines, length)

    @property
    def dense(self) -> np.ndarray:
        """The dense columns, a line each."""
        if self._dense is None:
            layout, basis = self.layout, self.basis
            dense = self._room(layout.dense, len(self.rows))
            gather(self.coded.table, layout.products, self.rows, basis.center, basis.scale, dense)
            if basis.expands:
                dense = _expanded(dense, *self._gather_one_hots(), layout.size)
            self._dense = dense if basis.rotation is None else basis.rotation.T @ dense
        return self._dense

    def _gather_one_hots(self) -> tuple[np.ndarray, np.ndarray]:
        if self._one_hots is None:
            coded, made = self.coded, self.layout.one_hot_products
            k, m = self.layout.one_hots, len(self.rows)
            columns, values = np.empty((k, m), dtype=np.int32), _ones(k * m).reshape(k, m)
            if k and made.max() >= 0:
                values = np.empty((k, m))
                gather(coded.table, made, self.rows, np.zeros(k), np.ones(k), values)
            if k:
                one_hot.look_up(coded.codes, *self._cells, self.rows, columns)
            self._one_hots = columns, values
        return self._one_hots

    @property
    def columns(self) -> np.ndarray:
        """Each row's column in each one-hot block, or −1; see _kernels/one_hot.py."""
        return self._gather_one_hots()[0][: 0 if self.basis.expands else None]

    @property
    def values(self) -> np.ndarray:
        """Each row's value in that column."""
        return self._gather_one_hots()[1][: 0 if self.basis.expands else None]

    @property
    def offset(self) -> np.ndarray | None:
        if self._offset is not None:
            return self._offset[0]
        if self.layout.pinned is None:
            return None if self.coded.offset is None else self.coded.offset.take(self.rows)
        pinned, coefficients = self.layout.pinned
        known = Block(self.coded, pinned, Basis.identity(pinned.size, pinned.dense), self.rows)
        return known.eta(coefficients)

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
    def observations(self) -> float:
        """The rows, each as often as it is repeated."""
        return len(self.rows) if self.coded.frequencies is None else self.frequencies.sum()

    @property
    def trials(self) -> np.ndarray:
        """As R counts them: cbind's totals, or else the weight of one repeat of the row."""
        if self.coded.trials is not None:
            return self._taken(self.coded.trials)
        return self.weights if self.coded.frequencies is None else self.weights / self.frequencies

    @property
    def is_plain(self) -> bool:
        """Whether a kernel can find η in place: with no rotation, and the rows' own offset."""
        return self.basis.rotation is None and self.layout.pinned is None and self._offset is None

    def with_offset(self, offset: np.ndarray | None) -> "Block":
        """The same columns, gathered once for both, with another offset."""
        return replace(
            self, _dense=self.dense, _one_hots=self._gather_one_hots(), _offset=(offset,)
        )

    def having(self, dense: np.ndarray, columns: np.ndarray, values: np.ndarray) -> "Block":
        """These rows with other values in X. `information` would still read the original ones."""
        return replace(self, _dense=dense, _one_hots=(columns, values))

    def take(self, which: np.ndarray) -> "Block":
        """A block of only some of these rows."""
        offset = self._offset and (None if self._offset[0] is None else self._offset[0][which],)
        return Block(self.coded, self.layout, self.basis, self.rows[which], _offset=offset)

    def times(self, theta: np.ndarray) -> np.ndarray:
        """Xθ."""
        product = theta[: len(self.dense)] @ self.dense
        if len(self.columns):
            one_hot.add_product(self.columns, self.values, np.concatenate([_SPARE, theta]), product)
        return product

    def eta(self, theta: np.ndarray) -> np.ndarray:
        offset = self.offset
        return self.times(theta) if offset is None else self.times(theta) + offset

    def transposed(self, r: np.ndarray) -> np.ndarray:
        """Xᵀr."""
        if len(self.columns) == 0:
            return self.dense @ r
        product = np.zeros(self.size + 1)
        product[1 : len(self.dense) + 1] = self.dense @ r
        one_hot.add_transposed(self.columns, self.values, r, product)
        return product[1:]

    def information(self, weight: np.ndarray, single: bool = False) -> CurvatureMatrix:
        """XᵀWX. With `single`, the dense columns' products may be formed in float32."""
        if self.basis.expands:
            return CurvatureMatrix.dense((self.dense * weight) @ self.dense.T)
        d, q = self.layout.dense, self.size - self.layout.diagonal
        signed = weight.min(initial=0) < 0  # such weights have no root
        most = _rough_rows(d) if single else _ROUGH_ROWS * 3 // 4
        length = most + 48  # whole cache lines, and no power of two
        root = self._room(0 if signed else d, length, np.float32 if single else np.float64)
        panel, diagonal = np.zeros((self.size + 1, q + 1)), np.zeros(self.size + 1)
        products.cross(*self.recipe, self.rows, weight, root, most, panel, diagonal)
        panel = panel[1:, 1:]
        if q > d:
            np.fill_diagonal(panel[d:q, d:], diagonal[d + 1 : q + 1])
        rotated = self.basis.rotation is not None  # the kernel has read the columns before that
        for j in range(d if rotated and len(self.columns) else 0):
            panel[d:, j] = self.transposed(weight * self.dense[j])[d:]
        if signed or rotated:
            panel[:d, :d] = (self.dense * weight) @ self.dense.T
        return CurvatureMatrix(panel, diagonal[q + 1 :])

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
        return _expanded(self.dense, self.columns, self.values, self.size)


def _rough_rows(dense: int) -> int:
    return _ROUGH_ROWS if dense <= _MANY_COLUMNS else LONGEST


def rough_error(dense: int) -> float:
    """The worst relative error of float32's products of so many columns.

    A sum of k products, each of two rounded numbers, errs by at most k + 2 roundings of its terms.
    """
    return (_rough_rows(dense) + 2) * 2.0**-24


def _expanded(dense: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    if len(columns) == 0:
        return dense
    full = np.zeros((size + 1, dense.shape[1]))
    full[: len(dense)] = dense
    full[columns, np.arange(dense.shape[1])] = values
    return full[:-1]
