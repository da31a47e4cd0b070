"""The rows as the solver holds them, and the sums over them that a step needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._family import Family
from sgdglm._kernels import random_effects as kernels
from sgdglm._kernels.threads import shares
from sgdglm._models.mixed.pairs import Pattern, pair_keys
from sgdglm._models.mixed.structure import Factor, by_level
from sgdglm._sources.held import Held, Totals, hold, on_threads, stable_order, zeros
from sgdglm._sources.source import Reads, Source

# Dummies make a frame's working copy far larger than the frame. Past this it goes to disk.
_MEMORY_VALUES = 1 << 27
# Sums by level of more values than this are slow to visit out of order, so the rows are sorted.
_CACHED_VALUES = 1 << 17
_ONES = np.ones((1 << 15, 1))


class Spread(NamedTuple):
    """The covariance of the effects, over φ: some blocks for b, plus `root`·`root`ᵀ."""

    blocks: list[np.ndarray]
    root: np.ndarray


class Piece(NamedTuple):
    """Some rows. `slots` has a line for each of a `Pattern`'s blocks, and begins with the codes.

    `z` has the factors' columns, as one (row, column) matrix after another.
    """

    slots: np.ndarray
    z: np.ndarray
    x: np.ndarray
    y: Any = None
    prior: Any = None
    offset: Any = None

    def slopes(self, factors: Sequence[Factor]) -> list[np.ndarray]:
        found, first, m = [], 0, len(self.x)
        for factor in factors:
            own = self.z[first * m : (first := first + factor.width) * m]
            found.append(own.reshape(m, factor.width))
        return found

    def times(self, factors: Sequence[Factor], effects: np.ndarray) -> np.ndarray:
        """[Z X] times a vector, or times a matrix."""
        found = self.x @ effects[len(effects) - self.x.shape[1] :]
        parts = zip(self.slots, self.slopes(factors), by_level(factors, effects), strict=False)
        for codes, z, part in parts:
            if effects.ndim == 1:
                kernels.add_forms(codes, z, part, _ones(len(z)), found)
            else:
                kernels.add_lines(codes, z, part, found)
        return np.asarray(found)

    def eta(self, factors: Sequence[Factor], effects: np.ndarray) -> np.ndarray:
        eta = self.times(factors, effects)
        return eta if self.offset is None else eta + self.offset

    def add_transposed(
        self, factors: Sequence[Factor], values: np.ndarray, out: np.ndarray
    ) -> None:
        """out += [Z X]ᵀ·values."""
        for codes, z, part in zip(
            self.slots, self.slopes(factors), by_level(factors, out), strict=False
        ):
            kernels.add_products(codes, values, z, _ones(len(z)), part)
        out[len(out) - self.x.shape[1] :] += values @ self.x

    def forms(self, factors: Sequence[Factor], blocks: Sequence[np.ndarray]) -> np.ndarray:
        """zᵀBz for each row, for the symmetric matrix B of those blocks."""
        z, own, paired = self.slopes(factors), np.zeros(len(self.x)), np.zeros(len(self.x))
        for slots, (f, g), values in zip(self.slots, _sides(len(factors)), blocks, strict=True):
            kernels.add_forms(slots, z[f], values, z[g], own if f == g else paired)
        return own + 2 * paired

    def variances(self, factors: Sequence[Factor], spread: Spread) -> np.ndarray:
        """Of each row's η."""
        found = self.forms(factors, spread.blocks)
        if spread.root.shape[1]:
            moves = self.times(factors, spread.root)
            found += np.einsum("ij,ij->i", moves, moves)
        return found


def _ones(count: int) -> np.ndarray:
    return _ONES[:count] if count <= len(_ONES) else np.ones((count, 1))


def _sides(count: int) -> list[tuple[int, int]]:
    """The two factors of each block."""
    return [*((f, f) for f in range(count)), *combinations(range(count), 2)]


@dataclass(frozen=True, eq=False)
class Columns:
    """How rows become pieces. Each factor's columns are standardized by its matrix in `maps`."""

    factors: tuple[Factor, ...]
    maps: tuple[np.ndarray, ...]

    def piece(self, coded: CodedRows, rows: np.ndarray, x: np.ndarray) -> Piece:
        """Without the slots of pairs. A level that the fit never saw gets columns of zeros."""
        codes, z = np.empty((len(self.factors), len(rows)), np.int32), [np.empty(0)]
        for line, factor, matrix in zip(codes, self.factors, self.maps, strict=True):
            assert coded.absorbed is not None
            values, line[:] = factor.values(coded, rows), coded.absorbed[factor.line].take(rows)
            values = values * matrix if len(matrix) == 1 else values @ matrix
            if line.min(initial=0) < 0:
                values[line < 0], line[:] = 0, np.maximum(line, 0)
            z.append(values.ravel())
        return Piece(codes, np.concatenate(z), x)


def _pieces(
    columns: Columns, layout: Layout, basis: Basis, coded: CodedRows, rows: np.ndarray
) -> Iterator[Piece]:
    main = columns.factors[0]
    if main.levels * main.width * layout.size > _CACHED_VALUES:
        assert coded.absorbed is not None
        rows = rows[stable_order(coded.absorbed[main.line].take(rows))]

    def made(share: slice) -> list[Piece]:
        return [
            columns.piece(coded, block.rows, block.matrix().T.copy())._replace(
                y=block.y, prior=block.weights, offset=block.offset
            )
            for block in blocks(coded, layout, basis, rows[share], expanded=True)
        ]

    for first in range(0, len(rows), step := _MEMORY_VALUES // 16 // (layout.size + 8)):
        parts = shares(min(step, len(rows) - first), 10_000)
        for run in on_threads(made, [slice(first + s.start, first + s.stop) for s in parts]):
            yield from run


def keys_of(piece: Piece) -> list[np.ndarray]:
    """Each row's pair of levels, for each two factors."""
    return [pair_keys(first, second) for first, second in combinations(piece.slots, 2)]


def distinct(keys: np.ndarray) -> np.ndarray:
    """As np.unique, which hashes, and so takes several times as long."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]


def _no_keys(count: int) -> Totals:
    return tuple(np.array([np.empty(0, np.int64), None], dtype=object) for _ in range(count))


def _add_keys(piece: Piece, *totals: np.ndarray) -> None:
    """A total holds the keys merged so far, and a list that is merged once it is as long."""
    for total, keys in zip(totals, keys_of(piece), strict=True):
        total[1] = [*(total[1] or ()), keys]
        if sum(map(len, total[1])) > 2 * len(total[0]) + (1 << 20):
            total[0], total[1] = _merged(total), None


def _merged(*totals: np.ndarray) -> np.ndarray:
    return distinct(np.concatenate([keys for t in totals for keys in (t[0], *(t[1] or ()))]))


def _both_keys(first: Totals, second: Totals) -> Totals:
    for total, more in zip(first, second, strict=True):
        total[0], total[1] = _merged(total, more), None
    return first


def _found(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where the keys are among the sorted `known` ones. Looking in order spares the cache."""
    order, places = np.argsort(keys), np.empty(len(keys), np.int32)
    places[order] = known.searchsorted(keys[order])
    return places


def with_slots(known: Sequence[np.ndarray], piece: Piece) -> Piece:
    slots = [_found(own, keys) for own, keys in zip(known, keys_of(piece), strict=True)]
    return piece._replace(slots=np.vstack([piece.slots, *slots], dtype=np.int32))


class Sums(NamedTuple):
    """The loss at some effects, its gradient, and its curvature: ZᵀWZ, ZᵀWX and XᵀWX."""

    loss: float
    pearson: float
    gradient: np.ndarray
    blocks: list[np.ndarray]
    border: np.ndarray
    dense: np.ndarray

    def product(self, pattern: Pattern, effects: np.ndarray) -> np.ndarray:
        """The curvature, times a vector or a matrix."""
        b, theta = effects[: len(self.border)], effects[len(self.border) :]
        top = pattern.product(self.blocks, b) + self.border @ theta
        return np.concatenate([top, self.border.T @ b + self.dense @ theta])

    def moved(self, pattern: Pattern, step: np.ndarray) -> "Sums":
        """After a step, if the loss is quadratic."""
        gradient = self.gradient + self.product(pattern, step)
        change = float((self.gradient + gradient) @ step / 2)
        pearson = self.pearson + 2 * change
        return self._replace(loss=self.loss + change, pearson=pearson, gradient=gradient)


def _add_sums(
    factors: Sequence[Factor],
    family: Family,
    effects: np.ndarray,
    expected: bool,
    piece: Piece,
    *totals: np.ndarray,
) -> None:
    figures, gradient, border, dense, *blocks = totals
    terms, z = (
        family.terms(piece.eta(factors, effects), piece.y, piece.prior),
        piece.slopes(factors),
    )
    weight = terms.weight if expected else terms.curvature
    figures += terms.loss.sum(), terms.pearson.sum()
    piece.add_transposed(factors, terms.slope, gradient)
    for slots, (f, g), out in zip(piece.slots, _sides(len(factors)), blocks, strict=True):
        kernels.add_products(slots, weight, z[f], z[g], out)
    for codes, own, out in zip(piece.slots, z, by_level(factors, border), strict=False):
        kernels.add_products(codes, weight, own, piece.x, out)
    root = piece.x * np.sqrt(weight)[:, None]
    dense += root.T @ root


@dataclass(frozen=True, eq=False)
class Rows:
    """Held pieces, every sweep of which is counted among the fit's reads of the data."""

    held: Held
    pattern: Pattern
    p: int
    reads: Reads

    @classmethod
    def of(cls, source: Source, columns: Columns) -> "Rows":
        on_disk = source.count * source.layout.size > _MEMORY_VALUES
        held = hold(source.store, partial(_pieces, columns, source.layout, source.basis), on_disk)
        count, keys = len(_sides(len(columns.factors))) - len(columns.factors), []
        if count:
            keys = list(map(_merged, held.total(partial(_no_keys, count), _add_keys, _both_keys)))
            held = held.map(partial(with_slots, keys))
        source.reads.total += 1
        return cls(held, Pattern.of(columns.factors, keys), source.layout.size, source.reads)

    def total(self, shapes: Sequence[Any], add: Callable[..., None], *arguments: Any) -> Totals:
        """Call add(factors, *arguments, piece, *totals) on each piece."""
        self.reads.total += 1
        return self.held.total(zeros(*shapes), partial(add, self.pattern.factors, *arguments))

    def sums(self, family: Family, effects: np.ndarray, expected: bool = False) -> Sums:
        """With the observed curvature, which Laplace's approximation takes, unless `expected`."""
        q, p = len(effects) - self.p, self.p
        shapes = [2, q + p, (q, p), (p, p), *self.pattern.shapes]
        figures, gradient, border, dense, *blocks = self.total(
            shapes, _add_sums, family, effects, expected
        )
        return Sums(float(figures[0]), float(figures[1]), gradient, blocks, border, dense)
