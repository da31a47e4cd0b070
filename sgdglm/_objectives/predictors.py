"""A model's linear predictors: where each one's coefficients are in θ, and its value on some rows.

A GLM has one. A multinomial model has one for each outcome but the first. A threshold, or the log
of a shape, is a predictor too, whose only column is a constant.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block, blocks, gathered
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import DesignColumn, Layout

# Some arrays have a value for each row and pair of predictors. They stay within about this many.
_PAIR_VALUES = 2_000_000


class Design(NamedTuple):
    """The columns of one list of terms that were estimated, and their working coordinates.

    `null_vector` is there if some columns are aliased; see `aliasing.Screened`.
    """

    layout: Layout
    basis: Basis
    null_vector: np.ndarray | None = None


class Predictor(NamedTuple):
    """η = Xθ[places] + offset, where X is the columns of `layout` as `basis` standardizes them."""

    name: str
    layout: Layout
    basis: Basis
    places: slice
    offset: str | None = "offset"  # the field of the coded rows that holds it

    @classmethod
    def constant(cls, name: str, place: int) -> "Predictor":
        return cls(name, _ONLY_ONES, _UNSCALED, slice(place, place + 1), None)

    @property
    def is_constant(self) -> bool:
        return self.layout is _ONLY_ONES


_ONLY_ONES = Layout.of([DesignColumn(0, "Intercept", -1, (), ())], ())
_UNSCALED = Basis.identity(1, 1)


@dataclass(frozen=True, eq=False)
class Linear:
    """A block for each predictor, all of the same rows. Predictors may share a block.

    Arrays have a line for each predictor, and the rows along their last axis.
    """

    predictors: Sequence[Predictor]
    blocks: Sequence[Block]

    @classmethod
    def beside(cls, predictors: Sequence[Predictor], last: Block) -> "Linear":
        """From a block of the last predictor's columns."""
        coded, rows = last.coded, last.rows
        made = {(id(predictors[-1].layout), id(predictors[-1].basis)): last}
        found: dict[tuple, Block] = {}
        keys = [(id(p.layout), id(p.basis), p.offset) for p in predictors]
        for key, (_, layout, basis, _, role) in zip(keys, predictors, strict=True):
            if key[:2] not in made:
                made[key[:2]] = gathered(coded, layout, basis, rows)
            if key not in found:
                offset = None if role is None else getattr(coded, role)
                offset = None if offset is None else offset.take(rows)
                found[key] = made[key[:2]].with_offset(offset)
        return cls(predictors, [found[key] for key in keys])

    @property
    def block(self) -> Block:
        """One of the blocks, for what they share: `rows`, `y`, `weights` and so on."""
        return self.blocks[-1]

    def _each(self) -> Iterator[tuple[slice, Block]]:
        return zip((predictor.places for predictor in self.predictors), self.blocks, strict=True)

    def _sharing(self) -> Iterator[tuple[Block, slice, slice]]:
        """Runs of predictors that have the same columns: a block, their lines and their places."""
        stop = 0
        for _, run in groupby(self.blocks, lambda block: id(block.dense)):
            start, stop = stop, stop + len(list(run))
            first, last = self.predictors[start].places, self.predictors[stop - 1].places
            yield self.blocks[start], slice(start, stop), slice(first.start, last.stop)

    def eta(self, theta: np.ndarray) -> np.ndarray:
        eta = self.times(theta)
        for line, block in zip(eta, self.blocks, strict=True):
            if block.offset is not None:
                line += block.offset
        return eta

    def times(self, v: np.ndarray) -> np.ndarray:
        """How far each η moves when θ moves by v."""
        found = np.empty((len(self.blocks), len(self.block.rows)))
        for block, lines, places in self._sharing():
            parts = v[places].reshape(lines.stop - lines.start, block.size)
            if len(block.columns) or len(parts) == 1:
                found[lines] = [block.times(part) for part in parts]
            else:  # in one read of the columns
                np.dot(parts, block.dense, out=found[lines])
        return found

    def transposed(self, slopes: np.ndarray, size: int) -> np.ndarray:
        """The gradient in θ of a sum over the rows, from each row's slopes in η."""
        gradient, slopes = np.zeros(size), np.ascontiguousarray(slopes, dtype=float)
        for block, lines, places in self._sharing():
            if len(block.columns):
                gradient[places] = np.ravel([block.transposed(slope) for slope in slopes[lines]])
            else:
                gradient[places] = (slopes[lines] @ block.dense.T).ravel()
        return gradient

    def variances(self, slopes: np.ndarray, covariance: Covariance) -> np.ndarray:
        """By the delta method, for quantities whose slopes in η are (quantity, predictor, row)."""
        if len(self.blocks) == 1 and self.predictors[0].places.start == 0:
            return slopes[:, 0] ** 2 * self.block.variances(covariance)
        by_row = slopes.transpose(2, 0, 1)
        return np.einsum("iqa,iqa->qi", by_row @ self.covariances(covariance), by_row)

    def covariances(self, covariance: Covariance) -> np.ndarray:
        """The covariance of each row's η, as (row, predictor, predictor)."""
        m, n = len(self.blocks), len(self.block.rows)
        places, dense, columns, values = self.entries(np.ones((m, n)))
        dense_owner = np.repeat(np.arange(m), [len(block.dense) for block in self.blocks])
        one_hot_owner = np.repeat(np.arange(m), [len(block.columns) for block in self.blocks])
        dense_sum, one_hot_sum = np.eye(m)[:, dense_owner], np.eye(m)[:, one_hot_owner]
        columns, values = np.maximum(columns, 0), values * (columns >= 0)
        square, found = covariance.part(places, places), np.zeros((m, m, n))
        for a in range(m):
            mine = dense_owner == a
            found[a] += dense_sum @ (square[:, mine] @ dense[mine] * dense)
        for a, column, value in zip(one_hot_owner.tolist(), columns, values, strict=True):
            present, which = np.unique(column, return_inverse=True)
            crossed = value * (dense_sum @ (covariance.part(present, places)[which].T * dense))
            found[a] += crossed
            found[:, a] += crossed
            pairs = covariance.entries(np.tile(column, len(columns)), columns.ravel())
            found[a] += value * (one_hot_sum @ (pairs.reshape(columns.shape) * values))
        return found.transpose(2, 0, 1)

    def entries(self, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's gradient in θ, from its slopes in η, as the fields of `Scores`."""
        parts = [
            (
                places.start + np.arange(len(block.dense)),
                block.dense * slope,
                np.where(block.columns < 0, -1, block.columns + places.start),
                block.values * slope,
            )
            for (places, block), slope in zip(self._each(), slopes, strict=True)
        ]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))


def linear_blocks(
    predictors: Sequence[Predictor], coded: CodedRows, rows: np.ndarray
) -> Iterator[Linear]:
    """The predictors on those rows, a few at a time. Each may reuse the memory of the last."""
    last = predictors[-1]
    step = max(len(rows), 1) if len(predictors) == 1 else _PAIR_VALUES // len(predictors) ** 2 + 1
    for start in range(0, len(rows), step):
        for block in blocks(coded, last.layout, last.basis, rows[start : start + step]):
            yield Linear.beside(predictors, block)
