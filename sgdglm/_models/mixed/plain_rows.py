"""Without random effects the rows need no working copy: a GLM's own kernels read them in place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Dense
from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._models.mixed.pairs import Pattern
from sgdglm._models.mixed.rows import Spread, Sums
from sgdglm._models.mixed.structure import Factor
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail
from sgdglm._sources.held import Totals, add_totals, zeros
from sgdglm._sources.source import Source


class _AsPiece(NamedTuple):
    """A block, with what the sums over leverages ask of a `Piece`."""

    block: Block
    y: np.ndarray
    prior: np.ndarray
    slots: tuple[()] = ()

    def slopes(self, _: Sequence[Factor]) -> list[np.ndarray]:
        return []

    def eta(self, _: Sequence[Factor], theta: np.ndarray) -> np.ndarray:
        return self.block.eta(theta)

    def times(self, _: Sequence[Factor], theta: np.ndarray) -> np.ndarray:
        return np.apply_along_axis(self.block.times, 0, theta)

    def add_transposed(self, _: Sequence[Factor], values: np.ndarray, out: np.ndarray) -> None:
        out += self.block.transposed(values)

    def variances(self, _: Sequence[Factor], spread: Spread) -> np.ndarray:
        return self.block.variances(Dense(spread.root @ spread.root.T))


def _block_totals(shapes: Sequence[Any], add: Callable[..., None], block: Block) -> Totals:
    totals = zeros(*shapes)()
    add(_AsPiece(block, block.y, block.weights), *totals)
    return totals


@dataclass(frozen=True, eq=False)
class PlainRows:
    """Offers what `Rows` does."""

    source: Source
    pattern = Pattern((), ())

    def total(self, shapes: Sequence[Any], add: Callable[..., None], *arguments: Any) -> Totals:
        function = partial(_block_totals, shapes, partial(add, (), *arguments))
        return tuple(self.source.reduce(function, combine=add_totals))

    def sums(self, family: Family, effects: np.ndarray, expected: bool = False) -> Sums:
        detail = Detail.INFORMATION if expected or family.is_canonical else Detail.HESSIAN
        at, none = Glm(self.source, family).sums(effects, detail), np.empty((0, len(effects)))
        return Sums(at.loss, at.pearson, at.gradient, [], none, at.information.matrix())
