"""Firth's (1993) penalty: minus half the log determinant of XᵀWX.

It is no sum over rows, so batches can't step on it. But it lies below −½·Σ hᵢ·log wᵢ(θ) plus a
constant, and touches that bound at the θ where the leverages h were taken. The bound is a sum over
rows: each gains hᵢ/2 events and, for the binomial, hᵢ/2 non-events.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import NOT_FORMED
from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import NO_GRADIENT, Detail, Step, Sums
from sgdglm._sources.source import Batch, add_fields


def _block_sums(
    family: Family,
    anchor: np.ndarray,
    inverse: Covariance,
    theta: np.ndarray,
    detail: Detail,
    block: Block,
) -> Sums:
    anchored, eta = block.eta(anchor), block.eta(theta)
    leverage = family.terms(anchored, block.y, block.weights).weight * block.variances(inverse)
    if family.is_binomial:
        loss, slope, weight = family.terms(eta, np.full(len(eta), 0.5), leverage)[:3]
    else:  # the Poisson's log weight is η itself
        loss, slope, weight = leverage * (anchored - eta) / 2, -leverage / 2, 0 * leverage
    gradient = block.transposed(slope) if detail >= Detail.GRADIENT else NO_GRADIENT
    information = block.information(weight) if detail > Detail.GRADIENT else NOT_FORMED
    return Sums(loss.sum(), 0.0, 0.0, gradient, information)


@dataclass(frozen=True, eq=False)
class Firth:
    """The bound on the penalty that touches it at `anchor`, and so has its gradient there."""

    glm: Glm
    anchor: np.ndarray

    @cached_property
    def plain(self) -> Sums:
        """The rows' own sums at the anchor."""
        return self.glm.sums(self.anchor, Detail.INFORMATION)

    @property
    def value(self) -> float:
        """The penalty itself, at the anchor."""
        return -self.plain.information.cholesky.log_determinant() / 2

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        leverages = self.glm.family, self.anchor, self.plain.information.inverse
        function = partial(_block_sums, *leverages, theta, detail)
        total: Sums | None = self.glm.source.reduce(function, batch, combine=add_fields)
        return self.glm.sums(theta, detail, batch) if total is None else total  # an empty batch

    def drift(self, step: Step) -> float:
        return 0.0
