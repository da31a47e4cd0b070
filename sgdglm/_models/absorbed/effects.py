"""The estimated effects of absorbed factors, and what other layers ask of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._design.reading.ids import Ids
from sgdglm._errors import SgdglmError
from sgdglm._models.extras import Extras, source_with
from sgdglm._sources.source import Source

# The two reasons to drop a level, as columns of `Effects.dropped`.
SINGLE, INFINITE = range(2)
# A row breaks `Effects.relation` if its sum is further than this from zero.
BROKEN = 1e-6
# A separating direction moves its own rows' η by about 1, and others' by far less than this.
SEPARATED_MOVE = 1e-4


class Components(NamedTuple):
    """How the levels of two factors fall into sets that no row joins.

    `factors` are the two factors' numbers. `labels` gives, for each of the two, every level's
    connected component, or −1 for a level that was dropped.
    """

    factors: tuple[int, int]
    labels: tuple[np.ndarray, np.ndarray]

    @property
    def number(self) -> int:
        return int(self.labels[0].max()) + 1


class Aliasing(NamedTuple):
    """A mix of the columns, by column index, that equals a sum of `effects` on every fitted row.

    A new row on which the two differ has a prediction that the data don't determine.
    """

    columns: np.ndarray
    effects: tuple[np.ndarray, ...]


class SeparatingDirection(NamedTuple):
    """A mix of the layout's columns, by column index, and of effects, that fits `rows` perfectly.

    Those rows are dropped. It moves none that are kept, and a new row that it moves has no finite
    prediction. A level that had been dropped already has NaN.
    """

    layout: Layout
    columns: np.ndarray
    effects: tuple[np.ndarray, ...]
    rows: int

    def moves(self, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
        """A mask of those rows."""
        assert coded.absorbed is not None
        move, layout = np.zeros(len(rows)), self.layout
        for effects, line in zip(self.effects, coded.absorbed, strict=True):
            move += effects.take(line.take(rows))
        if self.columns.any() and len(rows):
            basis = Basis.identity(layout.size, layout.dense)
            vector = self.columns[layout.column_indices]
            move += np.concatenate([b.times(vector) for b in blocks(coded, layout, basis, rows)])
        return np.abs(move) > SEPARATED_MOVE


def not_separated(
    separations: Sequence[SeparatingDirection], coded: CodedRows, rows: np.ndarray
) -> np.ndarray:
    for direction in separations:
        rows = rows[~direction.moves(coded, rows)]
    return rows


@dataclass(frozen=True, eq=False)
class Effects(Extras):
    """Every absorbed factor's effects, in the formula's order.

    `values` has an array for each factor, by the level's code, with NaN for a dropped level.
    `dropped` counts rows, with a line for each factor and the columns SINGLE and INFINITE.
    `components` has an entry for each pair of factors that is not connected.
    `identified` is how many effects the rows determine: exact for two factors, at most for more.
    `separations` say which rows were dropped as separated.
    """

    names: tuple[str, ...]
    values: tuple[np.ndarray, ...]
    dropped: np.ndarray
    components: tuple[Components, ...]
    identified: int
    aliasing: Aliasing | None = None
    relation: tuple[np.ndarray, ...] | None = None  # see `relations.py`
    separations: tuple[SeparatingDirection, ...] = ()

    in_eta = True

    @property
    def separated_rows(self) -> int:
        return sum(direction.rows for direction in self.separations)

    @property
    def drops_rows(self) -> bool:
        return bool(self.dropped.any() or self.separations)

    @property
    def exact(self) -> bool:
        return len(self.names) <= 2

    @property
    def levels(self) -> tuple[int, ...]:
        """How many levels of each factor were kept."""
        return tuple(int(np.count_nonzero(~np.isnan(values))) for values in self.values)

    def offset(self, codes: np.ndarray) -> np.ndarray:
        """Each row's sum of effects, or NaN where the fit doesn't determine it."""
        total = np.zeros(codes.shape[1])
        for values, line in zip(self.values, codes, strict=True):
            total += values.take(line)
        if codes.min(initial=0) < 0:
            total[(codes < 0).any(axis=0)] = np.nan
        for components in self.components:
            total[_apart(components, codes)] = np.nan
        if self.relation is not None:
            total[np.abs(sum(map(np.take, self.relation, codes))) > BROKEN] = np.nan
        return total

    def added(self, coded: CodedRows) -> CodedRows:
        return coded if coded.absorbed is None else with_effects(coded, self)

    def added_to_all(self, source: Source) -> Source:
        return source_with_effects(source, self)

    @property
    def size(self) -> int:
        return sum(map(len, self.values))

    def indices(self, coded: CodedRows, rows: np.ndarray | slice) -> np.ndarray:
        assert coded.absorbed is not None
        starts = np.cumsum([0, *map(len, self.values[:-1])])
        return np.asarray(coded.absorbed[:, rows] + starts[:, None])

    @property
    def rows_dropped(self) -> Mapping[str, int]:
        """A level dropped from one factor can leave another's alone, so all are named."""
        rows = self.dropped.sum(axis=1).tolist()
        by_factor = dict(zip(self.names, rows, strict=True)) if any(rows) else {}
        return by_factor | ({"separation": self.separated_rows} if self.separations else {})

    @property
    def null_vector(self) -> np.ndarray | None:
        return None if self.aliasing is None else self.aliasing.columns

    def null_moves(self, coded: CodedRows) -> np.ndarray | float:
        if self.aliasing is None or coded.absorbed is None:
            return 0.0
        pairs = zip(self.aliasing.effects, coded.absorbed[:, coded.used()], strict=True)
        return sum(effects[codes] for effects, codes in pairs)


def effects_of(extras: Extras) -> Effects:
    if not isinstance(extras, Effects):
        raise SgdglmError("The fit has no absorbed factors. They follow a |, as in 'y ~ x | g'.")
    return extras


def _apart(components: Components, codes: np.ndarray) -> np.ndarray:
    first, second = (components.labels[k].take(codes[components.factors[k]]) for k in (0, 1))
    return first != second


def with_effects(coded: CodedRows, effects: Effects) -> CodedRows:
    """The rows with their effects added to the offset. Those with none, or separated, go unused."""
    assert coded.absorbed is not None
    offset, rows = effects.offset(coded.absorbed), coded.rows
    if not (known := ~np.isnan(offset)).all():
        rows = np.flatnonzero(known) if rows is None else rows[known[rows]]
    if effects.separations:
        rows = not_separated(effects.separations, coded, coded.used() if rows is None else rows)
    return replace(
        coded, rows=rows, offset=offset if coded.offset is None else offset + coded.offset
    )


def source_with_effects(source: Source, effects: Effects) -> Source:
    """The source of the rows that were kept, with their effects in the offset."""
    return source_with(source, effects, effects.drops_rows)


def fixed_effects(effects: Effects, labels: Sequence[Ids]) -> dict[str, pd.Series]:
    """For each factor, the effects of the levels that were kept."""
    found = {}
    for name, values, ids in zip(effects.names, effects.values, labels, strict=True):
        kept = ~np.isnan(values)
        index = ids.take(kept).index()
        columns = [name] if index.nlevels == 1 else re.split("[:^]", name)
        if len(columns) == index.nlevels:
            index.names = columns
        found[name] = pd.Series(values[kept], index, name=name)
    return found
