"""A GLM's totals at every level of a factor, in a few sweeps however many levels it has.

With all rows at level l, ηᵢ = aᵢ + Σₛ vₛᵢ·Bₛₗ. Here a is the share of the other terms, s runs over
the factor's terms, and v is whatever numbers multiply the factor in each. Rows are first split by
the other factors in those terms, so that B is the same for all of them.

Where no number multiplies the factor, a level only shifts η, and the totals are interpolated as in
level_shifts.py. Otherwise each level is worked out, but from one reading of the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sgdglm._design.matrix.block import Block, blocks, gathered
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._inference.averaging.gradients import by_rows
from sgdglm._inference.averaging.level_shifts import POINTS, at_each_level, interpolated
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.averaging.totals import (
    ALIASED,
    FLAGS,
    ORDINARY,
    SEPARATED,
    Totals,
    mean_totals,
)
from sgdglm._inference.estimability import CANCELLED, Direction
from sgdglm._objectives.predictors import Predictor

# Up to this many levels, a sweep for each is quicker.
_FEW_LEVELS = 8
# The most pairs of a row and a level that are judged at once.
_PAIRS = 500_000


def level_totals(rows: Scenario, name: str, levels: Sequence[Any]) -> Totals:
    """The totals with a variable at each of those levels in turn."""
    spec, predictors = rows.means.spec, rows.means.predictors
    if (
        len(levels) > _FEW_LEVELS
        and not rows.means.in_extras
        and len(predictors) == 1
        and spec.variables[name].coding is None
        and name not in rows.means.extras.variables
        and not predictors[0].basis.expands
    ):
        factor = list(spec.factors).index(name)
        if len(cells := _cells(rows, factor)) <= len(levels):
            return _at_all_levels(rows, factor, spec.factors[name].get_indexer(levels), cells)
    return at_each_level(rows, name, levels, mean_totals)


def _cells(rows: Scenario, factor: int) -> list[np.ndarray]:
    """The rows, split by group and by the factors that interact with this one."""
    one_hots = rows.means.spec.layout.one_hot_factors
    partners = set(one_hots[(one_hots == factor).any(axis=1)].ravel()) - {factor, -1}
    keys = [rows.coded.codes[k] for k in partners] + [rows.groups] * (rows.groups is not None)
    if not keys:
        return [np.arange(rows.chunk.size)]
    order = np.lexsort(keys)
    return np.split(order, 1 + np.flatnonzero(np.diff(np.array(keys)[:, order]).any(axis=0)))


@dataclass(frozen=True, eq=False)
class _Cell:
    """Rows that have the same B at each level of `factor`, on a predictor's columns."""

    coded: CodedRows
    rows: np.ndarray
    predictor: Predictor
    factor: int

    @property
    def own(self) -> np.ndarray:
        """Which one-hot blocks hold the factor's terms."""
        return np.asarray((self.predictor.layout.one_hot_factors == self.factor).any(axis=1))

    def blocks(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks of the terms that lack the factor, each with its rows' v."""
        own, (_, layout, basis, _, _) = self.own, self.predictor
        for block in blocks(self.coded, layout, basis, self.rows):
            others = block.having(block.dense, block.columns[~own], block.values[~own])
            yield others, block.values[own]

    def columns(self, codes: np.ndarray) -> np.ndarray:
        """Each level's column in each of the factor's terms, or −1."""
        first, count = self.rows[:1], len(codes)
        every = self.coded.codes[:, first].repeat(count, axis=1)
        every[self.factor] = codes
        numeric = tuple(column[first].repeat(count) for column in self.coded.numeric)
        copies = CodedRows(count, numeric, np.ascontiguousarray(every), *[None] * 5)
        _, layout, basis, _, _ = self.predictor
        return gathered(copies, layout, basis, np.arange(count)).columns[self.own]


def _at_all_levels(
    rows: Scenario, factor: int, codes: np.ndarray, cells: list[np.ndarray]
) -> Totals:
    """The totals at the factor's levels of those codes, added up over the cells."""
    means, shape = rows.means, (len(codes), rows.count)
    (predictor,) = means.predictors
    size = predictor.layout.size
    shared = np.flatnonzero([factor not in dict(c.levels) for c in predictor.layout.columns])
    sums, null_slope = np.zeros((*shape, 1 + len(shared))), np.zeros(shape)
    flags, entries = np.zeros((*shape, len(FLAGS)), dtype=bool), []
    for members in cells:
        cell = _Cell(rows.coded, members, predictor, factor)
        group, columns = 0 if rows.groups is None else rows.groups[members[0]], cell.columns(codes)
        own_flags, null_moves = _cell_flags(rows, cell, codes)
        found = _cell_sums(rows, cell, shared, np.append(means.theta, 0)[columns], null_moves.rows)
        own_sums, in_b, in_null = np.split(found, [sums.shape[2], -len(null_moves.rows)], axis=1)
        sums[:, group] += own_sums
        flags[:, group] |= own_flags
        null_slope[:, group] += own_flags[:, ALIASED] * (in_null * null_moves.levels.T).sum(axis=1)
        slopes, (term, level) = np.broadcast_to(in_b.T, columns.shape), np.nonzero(columns >= 0)
        entries.append((slopes[term, level], level * rows.count + group, columns[term, level]))
    flat = sums.reshape(-1, sums.shape[2])
    values, lines, indices = map(np.concatenate, zip(*entries, strict=True))
    gradient = by_rows(shared[:, None].repeat(len(flat), axis=1), flat[:, 1:].T, size)
    gradient += sparse.csr_array((values, (lines, indices)), shape=gradient.shape)
    weight = np.tile(rows.by_group(rows.weights), len(codes))
    return Totals(weight, flat[:, 0], gradient, null_slope.ravel(), flags.reshape(len(flat), -1))


def _cell_sums(
    rows: Scenario, cell: _Cell, shared: np.ndarray, b: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """A line for each level: the total of the means, and then its derivatives.

    Those are in the `shared` columns' coefficients, in B, and along each line of `moves` in η.
    """
    means, layout = rows.means, cell.predictor.layout
    is_shift = layout.one_hot_products[cell.own].max(initial=-1) < 0
    among_shared = np.full(layout.size + 1, -1)
    among_shared[shared] = np.arange(len(shared))

    def sums_at(points: np.ndarray) -> np.ndarray:
        found = np.zeros((points.shape[1], 1 + len(shared) + len(points) + len(moves)))
        gradient, done = found[:, 1 : 1 + len(shared)], 0
        for block, v in cell.blocks():
            a, weights = means.bounded(block.eta(means.theta)), block.weights
            v = np.ones((1, len(a))) if is_shift else v
            along, done = np.vstack([v, moves[:, done : done + len(a)]]), done + len(a)
            dense, weighted = (block.dense * weights).T, (along * weights).T
            one_hots = by_rows(among_shared[block.columns], block.values * weights, len(shared))
            for first in range(0, len(found), POINTS):
                at = slice(first, first + POINTS)
                eta = a + points[:, at].T @ v
                mu, slopes = means.at(eta.reshape(1, -1))
                mu, slope = mu.reshape(eta.shape), slopes.entries.reshape(eta.shape)
                found[at, 0] += mu @ weights
                gradient[at, : len(block.dense)] += slope @ dense
                if one_hots.nnz:
                    gradient[at] += slope @ one_hots
                found[at, 1 + len(shared) :] += slope @ weighted
        return found

    if not is_shift:
        return sums_at(b)
    return interpolated(lambda points: sums_at(points[None]), b.sum(axis=0), [0, 1 + len(shared)])


class _LevelMoves(NamedTuple):
    """How far a direction moves a cell's row i at level l: Σₛ rows[s, i]·levels[s, l].

    The first s is for the terms that lack the factor, and so `levels` is 1 there.
    """

    rows: np.ndarray
    levels: np.ndarray
    rounding: float = 0.0

    @classmethod
    def of(cls, direction: Direction, cell: _Cell, codes: np.ndarray) -> "_LevelMoves":
        vector, cell = direction.vector, replace(cell, predictor=direction.predictors[0])
        b = np.append(vector, 0)[cell.columns(codes)]
        active, parts, rounding = b.any(axis=1), [], 0.0
        for block, v in cell.blocks():
            parts.append(np.vstack([block.times(vector), v[active]]))
            rounding = max(rounding, direction.rounding(block, vector).max())
        return cls(np.hstack(parts), np.vstack([np.ones(len(codes)), b[active]]), rounding)

    def judged(self, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each level: whether some row's move is new, and whether some row is not moved.

        A move is new if it is neither zero nor the row's `observed` one, at its own level. Most
        rows and most levels have the same moves as many others, so only one of each is tested.
        """
        b, which = np.unique(self.levels[1:], axis=1, return_inverse=True)
        kinds = np.vstack([observed, self.rows])
        kinds[:2][np.abs(kinds[:2]) <= self.rounding] = 0
        kinds = kinds[:, np.lexsort(kinds.astype(np.float32))]
        kinds = kinds[:, np.append(True, np.diff(kinds.astype(np.float32)).any(axis=0))]
        new, unmoved = np.zeros((2, b.shape[1]), dtype=bool)
        for piece in np.array_split(kinds, 1 + kinds.shape[1] * b.shape[1] // _PAIRS, axis=1):
            now = piece[1] + b.T @ piece[2:]
            noise = self.rounding + CANCELLED * np.abs(b.T) @ np.abs(piece[2:])
            moved = np.abs(now) > noise
            new |= (moved & (np.abs(now - piece[0]) > noise)).any(axis=1)
            unmoved |= ~moved.all(axis=1)
        return new[which.ravel()], unmoved[which.ravel()]


def _cell_flags(rows: Scenario, cell: _Cell, codes: np.ndarray) -> tuple[np.ndarray, _LevelMoves]:
    """A line of `Totals.flags` for each level, and the moves along the null vector of aliasing."""
    flags = np.zeros((len(codes), len(FLAGS)), dtype=bool)
    flags[:, ORDINARY] = True
    null_moves = _LevelMoves(np.zeros((1, len(cell.rows))), np.ones((1, len(codes))))
    separation, aliasing = rows.means.non_estimable
    separating, aliased = rows.own_moves
    if separation is not None and separating is not None:
        moves = _LevelMoves.of(separation, cell, codes)
        flags[:, SEPARATED], flags[:, ORDINARY] = moves.judged(separating.by[0, cell.rows])
    if aliasing is not None and aliased is not None:
        null_moves = _LevelMoves.of(aliasing, cell, codes)
        null_moves.rows[0] -= aliased.by[0, cell.rows]  # see `Scenario.null_moves`
        flags[:, ALIASED] = null_moves.judged(np.zeros(len(cell.rows)))[0]
    return flags, null_moves
