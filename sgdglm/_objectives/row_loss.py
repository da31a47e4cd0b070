"""A GLM's loss on one block of rows."""

from dataclasses import dataclass

import numpy as np

from sgdglm._algebra.curvature import Bordered
from sgdglm._design.block import Block
from sgdglm._family import Family, Terms
from sgdglm._objectives.objective import Detail, Scores, Sums


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A family at given coefficients of a block's columns. It is small enough to send anywhere.

    `one_sided` and `barrier` are as in `Glm`.
    """

    family: Family
    coefficients: np.ndarray
    one_sided: bool = False
    barrier: float = 0.0

    def terms(self, block: Block) -> Terms:
        eta, y = block.eta(self.coefficients), block.y
        terms = self.family.terms(eta, y, block.weights)
        if self.one_sided:
            terms.loss[eta * y < 0] = np.nan
        if self.barrier:
            self._add_barrier(terms, eta, y)
        return terms

    def _add_barrier(self, terms: Terms, eta: np.ndarray, y: np.ndarray) -> None:
        """−barrier·log|η − edge|, on the rows whose own loss does not keep them from that edge."""
        for mean, edge in self.family.edges:
            rows = y > 0 if mean == np.inf else (y == mean) | (self.family.name == "gaussian")
            slack = eta[rows] - edge
            terms.loss[rows] -= self.barrier * np.log(np.abs(slack))
            terms.slope[rows] -= self.barrier / slack
            terms.weight[rows] += self.barrier / slack**2
            terms.curvature[rows] += self.barrier / slack**2

    def sums(self, detail: Detail, block: Block) -> Sums:
        terms = self.terms(block)
        gradient = block.transposed(terms.slope) if detail >= Detail.GRADIENT else None
        information = None
        if detail >= Detail.ROUGH_INFORMATION:
            weight = terms.curvature if detail == Detail.HESSIAN else terms.weight
            information = block.information(weight, detail == Detail.ROUGH_INFORMATION)
        return Sums(
            terms.loss.sum(), terms.pearson.sum(), terms.weight.sum(), gradient, information
        )

    def information_times(self, v: np.ndarray, block: Block) -> np.ndarray:
        weight = block.weights if self.family.is_linear else self.terms(block).weight
        return block.transposed(weight * block.times(v))

    def outer(self, block: Block) -> Bordered:
        return block.information(self.terms(block).slope ** 2 / block.frequencies)

    def scores(self, block: Block) -> Scores:
        slope, places = self.terms(block).slope, np.arange(len(block.dense))
        return Scores(places, block.dense * slope, block.columns, block.values * slope)
