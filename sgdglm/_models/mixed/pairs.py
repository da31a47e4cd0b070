"""ZᵀWZ by its blocks: one for each level, and one for each pair of levels that share a row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sgdglm._kernels import random_effects as kernels
from sgdglm._models.mixed.structure import Factor, by_level, times, transposed


class Pairs(NamedTuple):
    """The pairs of levels that occur, of factor f and a later factor g, in order."""

    f: int
    g: int
    first: np.ndarray
    second: np.ndarray


class Sparse(NamedTuple):
    """Where a sparse matrix has entries, by compressed rows. `order` puts values in that order."""

    starts: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    order: np.ndarray | slice

    @classmethod
    def of(cls, parts: Sequence[tuple[np.ndarray, np.ndarray]], height: int) -> "Sparse":
        rows, columns = (_joined((part[k] for part in parts), np.int32) for k in (0, 1))
        keys = pair_keys(rows, columns)
        order = slice(None) if (keys[1:] > keys[:-1]).all() else np.argsort(keys, kind="stable")
        starts = np.r_[0, np.bincount(rows, minlength=height).cumsum()]
        return cls(starts, rows[order], columns[order], order)

    def having(self, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix of those values, as kernels take it."""
        return self.starts, self.columns, _joined(blocks, np.float64)[self.order]


def _joined(arrays: Iterable[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *(array.ravel() for array in arrays)], dtype=dtype)


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which blocks there are. A list of blocks has each factor's own, and then those of `pairs`.

    The *rest* are the effects of all the factors but the main one, numbered from zero.
    """

    factors: tuple[Factor, ...]
    pairs: tuple[Pairs, ...]

    @classmethod
    def of(cls, factors: tuple[Factor, ...], keys: Sequence[np.ndarray]) -> "Pattern":
        """From the sorted `pair_keys` of each two factors."""
        both = zip(combinations(range(len(factors)), 2), keys, strict=True)
        pairs = (Pairs(f, g, (k >> 32).astype(np.int32), k.astype(np.int32)) for (f, g), k in both)
        return cls(factors, tuple(pairs))

    @cached_property
    def blocks(self) -> list[Pairs]:
        """The levels of every block."""
        levels = (np.arange(factor.levels, dtype=np.int32) for factor in self.factors)
        return [*(Pairs(f, f, each, each) for f, each in enumerate(levels)), *self.pairs]

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        return [
            (len(b.first), self.factors[b.f].width, self.factors[b.g].width) for b in self.blocks
        ]

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """How many effects the main factor has, and how many the rest."""
        counts = [factor.levels * factor.width for factor in self.factors]
        return sum(counts[:1]), sum(counts[1:])

    @cached_property
    def entries(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each block's rows and columns, among the main factor's effects or among the rest."""
        numbers = by_level(
            self.factors, np.concatenate([*map(np.arange, self.sizes)], dtype=np.int32)
        )
        found = []
        for f, g, first, second in self.blocks:
            rows, columns = np.broadcast_arrays(numbers[f][first], transposed(numbers[g][second]))
            found.append((rows.flatten(), columns.flatten()))
        return found

    @cached_property
    def beside_main(self) -> list[int]:
        """The numbers of the blocks between the main factor and the rest."""
        return [k for k, block in enumerate(self.blocks) if block.f == 0 < block.g]

    @cached_property
    def among_rest(self) -> list[int]:
        return [k for k, block in enumerate(self.blocks) if block.f > 0]

    @cached_property
    def border(self) -> Sparse:
        return Sparse.of([self.entries[k] for k in self.beside_main], self.sizes[0])

    @cached_property
    def rest(self) -> Sparse:
        """It takes the blocks `among_rest`, and then those of two factors again, mirrored."""
        parts = [self.entries[k] for k in self.among_rest]
        return Sparse.of(
            [*parts, *(part[::-1] for part in parts[len(self.factors) - 1 :])], self.sizes[1]
        )

    def scaled(self, blocks: Sequence[np.ndarray], by: Sequence[np.ndarray]) -> list[np.ndarray]:
        """M·B·Mᵀ, where M has one matrix for all of a factor's levels."""
        both = zip(self.blocks, blocks, strict=True)
        return [times(times(by[f], values), by[g].T) for (f, g, _, _), values in both]

    def product(self, blocks: Sequence[np.ndarray], effects: np.ndarray) -> np.ndarray:
        """The matrix of those blocks, times a vector or a matrix."""
        found, parts = (
            np.empty(effects.shape),
            by_level(self.factors, np.ascontiguousarray(effects)),
        )
        out = by_level(self.factors, found)
        for (f, g, first, second), values in zip(self.blocks, blocks, strict=True):
            if f == g:
                out[f][:] = times(values, parts[f])
            else:
                kernels.add_pair_products(first, second, values, parts[f], parts[g], out[f], out[g])
        return found
