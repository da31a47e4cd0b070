"""A GLM's loss on one block of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._family import Family, Terms
from sgdglm._kernels.likelihood import row_codes
from sgdglm._kernels.sweep import sweep
from sgdglm._objectives.objective import NO_GRADIENT, Detail, RowScores, Sums

_NONE = np.empty(0)


def add_barrier(
    family: Family, strength: float, terms: Terms, eta: np.ndarray, y: np.ndarray
) -> None:
    """Add −strength·log|η − edge| to the rows whose own loss does not keep them from that edge."""
    for mean, edge in family.edges:
        rows = y > 0 if mean == np.inf else (y == mean) | (family.name == "gaussian")
        slack = eta[rows] - edge
        terms.loss[rows] -= strength * np.log(np.abs(slack))
        terms.slope[rows] -= strength / slack
        terms.weight[rows] += strength / slack**2
        terms.curvature[rows] += strength / slack**2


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
            add_barrier(self.family, self.barrier, terms, eta, y)
        return terms

    def has_kernel(self, block: Block) -> bool:
        """Whether the compiled sweep can read these rows where they lie."""
        return block.is_plain and not self.one_sided and not self.barrier

    def _sweep(
        self, block: Block, with_gradient: bool, v: np.ndarray | None, kept: int, out: np.ndarray
    ) -> Sums:
        vectors = np.zeros((1 if v is None else 2, block.size + 1))
        vectors[:, 1:] = self.coefficients if v is None else (self.coefficients, v)
        total, coded = np.zeros(block.size + 1 if with_gradient else 0), block.coded
        by_row = tuple(_NONE if a is None else a for a in (coded.y, coded.weights, coded.offset))
        codes = row_codes(*self.family.codes)
        loss, pearson, weight = sweep(
            *block.recipe, block.rows, codes, by_row, vectors, total, kept, out
        )
        return Sums(loss, pearson, weight, total[1:])

    def _read(self, block: Block, with_gradient: bool, wanted: Any) -> tuple[Sums, np.ndarray]:
        """The sums, and by row what is `wanted`: a field of `Terms`, X times a vector, or None."""
        v = wanted if isinstance(wanted, np.ndarray) else None
        if not self.has_kernel(block):
            terms = self.terms(block)
            totals = terms.loss.sum(), terms.pearson.sum(), terms.weight.sum()
            gradient = block.transposed(terms.slope) if with_gradient else NO_GRADIENT
            found = getattr(terms, wanted or "loss") if v is None else block.times(v)
            return Sums(*totals, gradient), found
        found = np.empty(0 if wanted is None else len(block.rows))
        kept = Terms._fields.index(wanted) if isinstance(wanted, str) else 0
        return self._sweep(block, with_gradient, v, kept, found), found

    def term(self, name: str, block: Block) -> np.ndarray:
        """One field of `terms`, which is quicker to get."""
        return self._read(block, False, name)[1]

    def sums(self, detail: Detail, block: Block) -> Sums:
        if detail <= Detail.GRADIENT:
            return self._read(block, detail == Detail.GRADIENT, None)[0]
        sums, weight = self._read(
            block, True, "curvature" if detail == Detail.HESSIAN else "weight"
        )
        information = block.information(weight, detail == Detail.ROUGH_INFORMATION)
        return sums._replace(information=information)

    def sums_and_product(self, v: np.ndarray, block: Block) -> tuple[Sums, np.ndarray]:
        """The sums up to the gradient, and Xv, in one read."""
        return self._read(block, True, v)

    def information_times(self, v: np.ndarray, block: Block) -> np.ndarray:
        if self.has_kernel(block):
            return self._sweep(block, True, v, 0, _NONE).gradient
        weight = block.weights if self.family.is_linear else self.terms(block).weight
        return block.transposed(weight * block.times(v))

    def outer(self, block: Block) -> CurvatureMatrix:
        return block.information(self.term("slope", block) ** 2 / block.frequencies)

    def scores(self, block: Block) -> RowScores:
        slope, places = self.terms(block).slope, np.arange(len(block.dense))
        return RowScores(places, block.dense * slope, block.columns, block.values * slope)
