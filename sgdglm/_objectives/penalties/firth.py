"""Firth's (1993) penalized loss: half the deviance, less half the log determinant of XᵀWX.

The penalty is no sum over rows. But it lies below −½·Σ hᵢ·log wᵢ(θ) plus a constant, and touches it
at the θ where the leverages h were taken. That bound is the loss of the same family on adjusted
rows, each with hᵢ/2 more events and, for the binomial, hᵢ/2 more non-events.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Scores, Step, Sums, Traits
from sgdglm._sources.source import Batch, Source, add_fields


def _block_sums(
    family: Family,
    anchor: np.ndarray,
    inverse: Covariance,
    theta: np.ndarray,
    detail: Detail,
    block: Block,
) -> Sums:
    y, weights = block.y, block.weights
    leverage = family.terms(block.eta(anchor), y, weights).weight * block.variances(inverse)
    adjusted = weights + leverage * family.is_binomial
    terms = family.terms(block.eta(theta), (weights * y + leverage / 2) / adjusted, adjusted)
    gradient = block.transposed(terms.slope) if detail >= Detail.GRADIENT else None
    information = block.information(terms.weight) if detail > Detail.GRADIENT else None
    return Sums(terms.loss.sum(), 0.0, terms.weight.sum(), gradient, information)


@dataclass(frozen=True, eq=False)
class Firth:
    """The bound that touches at `anchor`, and so has the penalized loss's own gradient there."""

    glm: Glm
    anchor: np.ndarray

    @property
    def source(self) -> Source:
        return self.glm.source

    @property
    def size(self) -> int:
        return self.glm.size

    @property
    def traits(self) -> Traits:
        return self.glm.traits

    @cached_property
    def plain(self) -> Sums:
        """The sums at the anchor without the penalty."""
        return self.glm.sums(self.anchor, Detail.INFORMATION)

    @property
    def penalized_loss(self) -> float:
        """At the anchor."""
        factor = self.plain.information.cholesky
        pivots = factor.upper.diagonal()
        log_determinant = 2 * np.log(pivots).sum() + np.log(factor.diagonal[len(pivots) :]).sum()
        return float(self.plain.loss - log_determinant / 2)

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        leverages = self.glm.family, self.anchor, self.plain.information.inverse
        function = partial(_block_sums, *leverages, theta, detail)
        total: Any = self.source.reduce(function, batch, combine=add_fields)
        return self.glm.sums(theta, detail, batch) if total is None else total

    def after(self, step: Step) -> tuple[Sums, float]:
        """No standard error comes from the bound's curvature, so it has no drift."""
        return self.sums(step.theta - step.move, Detail.GRADIENT), 0.0

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> None:
        """The adjusted rows are never fitted perfectly."""

    def with_barrier(self, strength: float) -> None:
        """The canonical links have no edge."""

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        return self.glm.gradient_outer(theta)

    def scores(self, theta: np.ndarray) -> Callable[[Block], Scores]:
        return self.glm.scores(theta)
