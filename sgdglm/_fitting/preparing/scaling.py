"""Each column's mean, spread and range, and the coordinates that solvers work in."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._kernels import products
from sgdglm._sources.source import Source

# R's glm drops a column when the columns before it leave less than this share of its length.
R_TOLERANCE = 1e-11
# Past this, or below its inverse, sums of squares and variances leave the range of a double.
LARGEST = 1e140
# Only a column of two values has the largest variance that its mean and range allow.
_TWO_VALUED = 0.999
# A value is far out if it has this share of its column's sum of squares.
_FAR_OUT = 0.2


class _Moments(NamedTuple):
    rows: int
    observations: float
    mean: np.ndarray
    squares: np.ndarray  # about the mean
    low: np.ndarray
    high: np.ndarray
    nonzero: np.ndarray

    def merge(self, other: "_Moments") -> "_Moments":
        count, step = self.rows + other.rows, other.mean - self.mean
        return _Moments(
            count,
            self.observations + other.observations,
            self.mean + step * (other.rows / count),
            self.squares + other.squares + step * step * (self.rows * other.rows / count),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.nonzero + other.nonzero,
        )


def _block_moments(block: Block) -> _Moments:
    out = np.zeros((5, block.size + 1))
    products.moments(*block.recipe, block.rows, out)
    return _Moments(len(block.rows), block.observations, *out[:, 1:])


def _block_medians(columns: np.ndarray, block: Block) -> np.ndarray:
    return np.median(block.dense[columns], axis=1)


def _first(first: np.ndarray, _: np.ndarray) -> np.ndarray:
    return first


@dataclass(frozen=True, eq=False)
class Scaling:
    """The size of each column, by position in the formula."""

    mean: np.ndarray
    spread: np.ndarray
    width: np.ndarray
    jump: np.ndarray  # a typical non-zero, for dummies and their like; zero for other columns
    bulk: np.ndarray  # the mean; or a median, where a few far-out values have dragged the mean away
    constant: np.ndarray
    observations: int  # the rows, each as often as it is repeated

    @classmethod
    def of(cls, source: Source) -> "Scaling":
        layout, n = source.layout, source.count
        found = source.reduce(_block_moments, combine=_Moments.merge, in_place=True)
        with np.errstate(all="ignore"):
            width, variance = found.high - found.low, np.maximum(found.squares, 0) / n
            if not np.isfinite(width + variance).all():
                name = layout.columns[int(np.argmin(np.isfinite(width + variance)))].name
                raise SgdglmError(f"{name!r} is too large to square: rescale it.")
            if (tiny := (width > 0) & (width < 1 / LARGEST)).any():
                name = layout.columns[int(np.argmax(tiny))].name
                raise SgdglmError(f"{name!r} is too small to square: rescale it.")
            most = (found.mean - found.low) * (found.high - found.mean)
            jump = np.where(variance >= _TWO_VALUED * most, width, 0.0)
            typical = np.sqrt((variance + found.mean**2) * n / np.maximum(found.nonzero, 1))
            jump[layout.dense :] = typical[layout.dense :]
        constant = width <= R_TOLERANCE * np.abs(found.mean)
        spread = np.where(constant, 0.0, np.where(variance > 0, np.sqrt(variance), width))
        bulk, farthest = (
            found.mean.copy(),
            np.maximum(found.high - found.mean, found.mean - found.low),
        )
        dragged = np.flatnonzero((farthest**2 > _FAR_OUT * found.squares)[: layout.dense])
        if len(dragged) and n > 4 / _FAR_OUT:
            medians = partial(_block_medians, dragged)
            sampled = source.reduce(medians, source.sample(256), combine=_first)
            bulk[dragged] = bulk[dragged] if sampled is None else sampled
        table = np.zeros((6, layout.column_indices.max(initial=0) + 1))
        table[:, layout.column_indices] = found.mean, spread, width, jump, bulk, constant
        return cls(
            table[0], table[1], table[2], table[3], table[4], table[5] == 1, int(found.observations)
        )

    def standard(self, layout: Layout) -> Basis:
        """Unit variance and zero mean; without an intercept, a mean square of one."""
        mean, spread = self.mean[layout.column_indices], self.spread[layout.column_indices]
        if not layout.intercept:
            return Basis(0 * mean, np.hypot(mean, spread), layout.dense)
        mean[0], spread[0] = 0.0, 1.0
        return Basis(mean, spread, layout.dense)

    def sparse(self, layout: Layout) -> Basis:
        """As `standard`, but factors are left alone. A matrix rate makes up for that."""
        standard = self.standard(layout)
        if layout.intercept:  # about a dragged mean, the other rows would all look alike
            standard.center[1:] = self.bulk[layout.column_indices[1:]]
        return standard.on_blocks()

    def sizes(self, layout: Layout, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
        """Each working column's typical non-zero, and its range."""
        at = layout.column_indices
        typical = np.where(self.jump[at] > 0, self.jump[at], self.standard(layout).scale)
        return typical / basis.scale, np.maximum(self.width[at], typical) / basis.scale
