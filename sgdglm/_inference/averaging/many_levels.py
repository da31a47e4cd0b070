"""A GLM's totals at every level of a factor, in a few sweeps however many levels it has.

With all rows at level l, ηᵢ = aᵢ + Σₛ vₛᵢ·Bₛₗ. Here a is the share of the other terms, s runs over
the factor's terms, and v is whatever numbers multiply the factor in each. Rows are first split by
the other factors in those terms, so that B is the same for all of them.

Where no number multiplies the factor, a level only shifts η, and the totals are interpolated as in
shifts.py. Otherwise each level is worked out, but from one reading of the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sgdglm._design.matrix.block import Block, blocks, gathered
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._inference.averaging.gradients import by_rows
from sgdglm._inference.averaging.level_shifts import POINTS, at_each_level, interpolated
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.averaging.totals import ORDINARY, SEPARATED, ScenarioSums, mean_totals
from sgdglm._inference.estimability import CANCELLED, Direction
from sgdglm._objectives.predictors import Predictor

# Up to this many levels, a sweep for each is quicker.
_FEW_LEVELS = 8
# The most pairs of a row and a level that are judged at once.
_PAIRS = 500_000


def level_totals(rows: Scenario, name: str, levels: Sequence[Any]) -> ScenarioSums:
    """The totals with a variable at each of those levels in turn."""
    spec, predictors = rows.means.spec, rows.means.predictors
    if (
        len(levels) > _FEW_LEVELS
        and len(predictors) == 1
        and spec.variables[name].coding is None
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
    """Some rows on a predictor's columns, apart from the terms of one factor."""

    coded: CodedRows
    rows: np.ndarray
    predictor: Predictor
    factor: int

    @property
    def own(self) -> np.ndarray:
        """Which slots hold the factor's terms."""
        return np.asarray((self.predictor.layout.one_hot_factors == self.factor).any(axis=1))

    def blocks(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks of the other terms, each with v."""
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
) -> ScenarioSums:
    means, shape = rows.means, (len(codes), rows.count)
    (predictor,) = means.predictors
    size = predictor.layout.size
    shared = np.flatnonzero([factor not in dict(c.levels) for c in predictor.layout.columns])
    sums, flags = np.zeros((*shape, 1 + len(shared))), np.zeros((*shape, 4), dtype=bool)
    entries = []
    for members in cells:
        cell = _Cell(rows.coded, members, predictor, factor)
        group, columns = 0 if rows.groups is None else rows.groups[members[0]], cell.columns(codes)
        found = _cell_sums(rows, cell, shared, np.append(means.theta, 0)[columns])
        sums[:, group] += found[:, : sums.shape[2]]
        flags[:, group] |= _cell_flags(rows, cell, codes)
        slopes = np.broadcast_to(found[:, sums.shape[2] :].T, columns.shape)
        term, level = np.nonzero(columns >= 0)
        entries.append((slopes[term, level], level * rows.count + group, columns[term, level]))
    flat = sums.reshape(-1, sums.shape[2])
    values, lines, places = map(np.concatenate, zip(*entries, strict=True))
    gradient = by_rows(shared[:, None].repeat(len(flat), axis=1), flat[:, 1:].T, size)
    gradient += sparse.csr_array((values, (lines, places)), shape=gradient.shape)
    weight = np.tile(rows.by_group(rows.weights), len(codes))
    return ScenarioSums(weight, flat[:, 0], gradient, flags.reshape(-1, 4))


def _cell_sums(rows: Scenario, cell: _Cell, shared: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each level: the total, its gradient on the shared columns, and its slopes in B."""
    means, layout = rows.means, cell.predictor.layout
    is_shift = layout.one_hot_products[cell.own].max(initial=-1) < 0
    among_shared = np.full(layout.size + 1, -1)
    among_shared[shared] = np.arange(len(shared))

    def sums_at(points: np.ndarray) -> np.ndarray:
        found = np.zeros((points.shape[1], 1 + len(shared) + len(points)))
        gradient = found[:, 1 : 1 + len(shared)]
        for block, v in cell.blocks():
            a, weights = means.bounded(block.eta(means.theta)), block.weights
            v = np.ones((1, len(a))) if is_shift else v
            dense, weighted = (block.dense * weights).T, (v * weights).T
            one_hots = by_rows(among_shared[block.columns], block.values * weights, len(shared))
            for first in range(0, len(found), POINTS):
                at = slice(first, first + POINTS)
                eta = a + points[:, at].T @ v
                mu, slope = (
                    x.reshape(eta.shape) for x in means.likelihood.means(eta.reshape(1, -1))
                )
                found[at, 0] += mu @ weights
                gradient[at, : len(block.dense)] += slope @ dense
                if one_hots.nnz:
                    gradient[at] += slope @ one_hots
                found[at, 1 + len(shared) :] += slope @ weighted
        return found

    if not is_shift:
        return sums_at(b)
    return interpolated(lambda points: sums_at(points[None]), b.sum(axis=0), [0, -1])


def _cell_flags(rows: Scenario, cell: _Cell, codes: np.ndarray) -> np.ndarray:
    """For each level, as `totals.flags_of` gives them."""
    flags = np.zeros((len(codes), 4), dtype=bool)
    flags[:, ORDINARY] = True
    pairs = zip(rows.means.non_estimable, (rows.observed or rows).moves, strict=True)
    for k, (direction, before) in enumerate(pairs):
        if direction is not None and before is not None:
            along = replace(cell, predictor=direction.predictors[0])
            flags[:, k], unmoved = _moved(direction, along, codes, before.by[0, cell.rows])
            if k == SEPARATED:
                flags[:, ORDINARY] = unmoved
    return flags


def _moved(
    direction: Direction, cell: _Cell, codes: np.ndarray, before: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each level: whether the direction moves some row anew, and whether it leaves some alone.

    Most rows and most levels are alike to it, so only one of each kind is judged.
    """
    vector = direction.vector
    b, which = np.unique(np.append(vector, 0)[cell.columns(codes)], axis=1, return_inverse=True)
    active, parts, rounding = b.any(axis=1), [], 0.0
    for block, v in cell.blocks():
        parts.append(np.vstack([block.times(vector), v[active]]))
        rounding = max(rounding, direction.rounding(block, vector).max())
    kinds = np.vstack([before, np.hstack(parts)])
    kinds[:2][np.abs(kinds[:2]) <= rounding] = 0
    kinds = kinds[:, np.lexsort(kinds.astype(np.float32))]
    kinds = kinds[:, np.append(True, np.diff(kinds.astype(np.float32)).any(axis=0))]
    anew, alone = np.zeros((2, b.shape[1]), dtype=bool)
    for piece in np.array_split(kinds, 1 + kinds.shape[1] * b.shape[1] // _PAIRS, axis=1):
        now = piece[1] + b[active].T @ piece[2:]
        noise = rounding + CANCELLED * np.abs(b[active].T) @ np.abs(piece[2:])
        moved = np.abs(now) > noise
        anew |= (moved & (np.abs(now - piece[0]) > noise)).any(axis=1)
        alone |= ~moved.all(axis=1)
    return anew[which.ravel()], alone[which.ravel()]
