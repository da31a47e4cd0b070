"""The objective of a generalized linear model: half the deviance of one linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._design.matrix.block import Block, rough_error
from sgdglm._family import Family
from sgdglm._objectives.drift import block_excess
from sgdglm._objectives.objective import (
    SMALL_DRIFT,
    Detail,
    RowScores,
    Separation,
    Step,
    Sums,
    Traits,
)
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._objectives.separation import separation
from sgdglm._sources.source import Batch, Source, add_fields


def _block_after(loss: RowLoss, step: Step, block: Block) -> tuple[Any, ...]:
    if loss.family.is_linear:
        return *loss.sums(Detail.GRADIENT, block), 0.0
    sums, change = loss.sums_and_product(step.gap, block)
    return *sums, block_excess(loss, step, change, block)


@dataclass(frozen=True, eq=False)
class Glm:
    """A family on a source's columns. It alone converts between θ and a block's coefficients.

    If `one_sided`, θ is valid only where each η has its response's sign. That keeps a gaussian
    fit from crossing the inverse link's pole, beyond which the loss has false minima.
    """

    source: Source
    family: Family
    one_sided: bool = False
    barrier: float = 0.0  # see Objective.with_barrier

    @property
    def size(self) -> int:
        return self.source.layout.size

    @cached_property
    def traits(self) -> Traits:
        family = self.family
        return Traits(
            linear=family.is_linear,
            canonical=family.is_canonical,
            smooth=family.link_function.unitless and not family.has_edge,
            estimates_dispersion=family.estimates_dispersion,
            errors_from=Detail.INFORMATION,
            dense=self.source.layout.dense,
            rounding=rough_error(self.source.layout.dense),
        )

    def on_blocks(self) -> "Glm":
        """The same loss in the coordinates `to_block(theta)`, where a curvature keeps its form."""
        return replace(self, source=replace(self.source, basis=self.source.basis.on_blocks()))

    def to_block(self, theta: np.ndarray) -> np.ndarray:
        factors = self.source.basis.factors
        return theta if factors is None else factors.to_user(theta)

    def from_block(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient on a block's columns, or each column of a matrix of them, as one on θ."""
        factors = self.source.basis.factors
        return gradient if factors is None else factors.pull_back(gradient)

    def at(self, theta: np.ndarray) -> RowLoss:
        return RowLoss(self.family, self.to_block(theta), self.one_sided, self.barrier)

    def _curvature(self, on_block: CurvatureMatrix) -> CurvatureMatrix:
        if self.source.basis.factors is None:
            return on_block
        return CurvatureMatrix.dense(self.from_block(self.from_block(on_block.matrix()).T))

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        function = partial(self.at(theta).sums, detail)
        total: Sums | None = self.source.reduce(function, batch, combine=add_fields, in_place=True)
        if total is None:  # a small batch of many small parts
            diagonal = 0 if self.source.basis.expands else self.source.layout.diagonal
            empty = (
                CurvatureMatrix.zeros(self.size, diagonal)
                if detail > Detail.GRADIENT
                else NOT_FORMED
            )
            total = Sums(0.0, 0.0, 0.0, np.zeros(self.size), empty)
        if detail == Detail.LOSS or self.source.basis.factors is None:
            return total
        information = total.information and self._curvature(total.information)
        return total._replace(gradient=self.from_block(total.gradient), information=information)

    def information_times(self, theta: np.ndarray, v: np.ndarray) -> np.ndarray:
        """XᵀWXv, in a sweep that never forms the matrix."""
        function = partial(self.at(theta).information_times, self.to_block(v))
        return self.from_block(self.source.reduce(function, in_place=True))

    def after(self, step: Step) -> tuple[Sums, float]:
        assert self.source.basis.factors is None
        function = partial(_block_after, self.at(step.theta - step.move), step)
        *sums, excess = self.source.reduce(function, combine=add_fields)
        return Sums(*sums), SMALL_DRIFT + excess

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        if not self.family.needs_infinite_eta(np.array([0.0, 1.0])).any():
            return None
        fall = abs(self.sums(theta, Detail.GRADIENT).gradient @ gap)
        return separation(self.source, self.at(theta), gap, fall)

    def with_barrier(self, strength: float) -> "Glm | None":
        return replace(self, barrier=strength) if self.family.edges else None

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        return self._curvature(self.source.reduce(self.at(theta).outer))

    def scores(self, theta: np.ndarray) -> Callable[[Block], RowScores]:
        assert self.source.basis.factors is None
        return self.at(theta).scores
