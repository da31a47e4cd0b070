"""The design's columns in the order that kernels want: dense ones first, then one-hot blocks.

A dense column is a column of numbers, or a product of several. A one-hot block is a set of columns
of which a row has at most one non-zero, such as a factor's dummies or their products with a number.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np


class DesignColumn(NamedTuple):
    """A product of numeric columns, and of indicators that a factor is at a level."""

    column_index: int  # in the formula's order
    name: str
    term: int  # −1 for the intercept
    numeric: tuple[int, ...]  # indices into `CodedRows.numeric`
    levels: tuple[tuple[int, int], ...]  # each factor's number, and its level's code


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns in the order of θ, and the tables from which kernels compute them.

    The largest one-hot block comes last: its share of XᵀWX is diagonal, and is stored as such.
    Tables have a line for each dense column or block, padded with −1.
    """

    columns: tuple[DesignColumn, ...]
    level_counts: tuple[int, ...]
    products: np.ndarray  # the numeric columns that each dense column multiplies
    one_hot_products: np.ndarray  # the same for each block's non-zero value
    one_hot_factors: np.ndarray  # the factors that each block crosses
    one_hot_strides: np.ndarray  # a row's cell is the sum of its codes times these
    one_hot_tables: np.ndarray  # from a cell to a column, or −1; for all the blocks, end to end
    one_hot_starts: np.ndarray  # where each block's table starts
    diagonal: int  # how many columns the last block has
    pinned: "tuple[Layout, np.ndarray] | None" = None  # columns with known coefficients

    @classmethod
    def of(cls, columns: Iterable[DesignColumn], level_counts: Sequence[int]) -> "Layout":
        dense: list[DesignColumn] = []
        grouped: dict[tuple, list[DesignColumn]] = {}
        for column in sorted(columns):
            if column.levels:
                key = (next(zip(*column.levels, strict=True)), column.numeric)
                grouped.setdefault(key, []).append(column)
            else:
                dense.append(column)
        one_hots = sorted(grouped.items(), key=lambda one_hot: len(one_hot[1]))

        ordered, strides, tables = list(dense), [], []
        for (factors, _), members in one_hots:
            sizes = [level_counts[factor] for factor in factors]
            strides.append([math.prod(sizes[:k]) for k in range(len(sizes))])
            table = np.full(math.prod(sizes), -1, dtype=np.int32)
            cells = np.array([[level for _, level in column.levels] for column in members])
            table[cells @ strides[-1]] = len(ordered) + np.arange(len(members))
            tables.append(table)
            ordered.extend(members)
        return cls(
            columns=tuple(ordered),
            level_counts=tuple(level_counts),
            products=_padded([column.numeric for column in dense]),
            one_hot_products=_padded([numeric for (_, numeric), _ in one_hots]),
            one_hot_factors=_padded([factors for (factors, _), _ in one_hots]),
            one_hot_strides=_padded(strides),
            one_hot_tables=np.concatenate([*tables, np.empty(0, dtype=np.int32)]),
            one_hot_starts=np.cumsum([0, *map(len, tables)]),
            diagonal=len(one_hots[-1][1]) if one_hots else 0,
        )

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def dense(self) -> int:
        return len(self.products)

    @property
    def one_hots(self) -> int:
        return len(self.one_hot_factors)

    @property
    def intercept(self) -> bool:
        """Whether there is one. It is then column 0."""
        return self.size > 0 and self.columns[0].term < 0

    @cached_property
    def column_indices(self) -> np.ndarray:
        """Where each column stands in the formula's order."""
        return np.array([column.column_index for column in self.columns], dtype=int)

    def select(self, column_indices: Iterable[int]) -> "Layout":
        """The layout of a model with only those columns."""
        wanted = set(column_indices)
        kept = [column for column in self.columns if column.column_index in wanted]
        return replace(Layout.of(kept, self.level_counts), pinned=self.pinned)

    def pin(self, column_index: int, value: float) -> "Layout":
        """The layout with one coefficient fixed, its column having become part of the offset."""
        others = self.select(set(self.column_indices.tolist()) - {column_index})
        return replace(others, pinned=(self.select([column_index]), np.array([value], dtype=float)))


def _padded(rows: Sequence[Sequence[int]]) -> np.ndarray:
    width = max(2, max(map(len, rows), default=0))
    filler = (-1,) * width
    padded = [k for row in rows for k in (*row, *filler)[:width]]
    return np.array(padded, dtype=np.int64).reshape(-1, width)
