"""The multinomial logit: P(y = k) ∝ exp(ηₖ), where the first outcome's η is zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._objectives.assembly import outer, set_square
from sgdglm._objectives.joint import JointLikelihood, RowTerms
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.likelihoods.likelihood import (
    Arrangement,
    Coefficient,
    Sloped,
    coefficients_of,
)
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.predictors import Design, Linear, Predictor
from sgdglm._objectives.stacked import Stacked


def _softmax(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every outcome's probability, and the log of the sum of exp(η)."""
    top = eta.max(axis=0, initial=0)
    odds = np.empty((len(eta) + 1, len(top)))
    odds[0] = -top
    np.subtract(eta, top, out=odds[1:])
    total = np.exp(odds, out=odds).sum(axis=0)
    odds *= 1 / total
    return odds, top + np.log(total)


def _curvature(linear: Linear, p: np.ndarray, weights: np.ndarray, rough: bool) -> CurvatureMatrix:
    """Σ w·(diag(p) − ppᵀ) ⊗ xxᵀ, over the outcomes after the first."""
    total = outer(linear, p[1:], weights, rough).times(-1)
    for predictor, block, own in zip(linear.predictors, linear.blocks, p[1:], strict=True):
        set_square(total, predictor, block.information(weights * own * (1 - own), rough))
    return total


@dataclass(frozen=True)
class Multinomial(JointLikelihood):
    outcomes: tuple[Any, ...]
    scales = ("response", "link", "class")

    def coefficients(self, spec: Spec) -> list[Coefficient]:
        return [c for k in self.outcomes[1:] for c in coefficients_of(spec, str(k), f"{k}:")]

    def arranged(self, spec: Spec, designs: Sequence[Design]) -> Arrangement:
        ((layout, basis, _),) = designs
        size, labels = layout.size, self.outcomes[1:]
        predictors = tuple(
            Predictor(str(label), layout, basis, slice(k * size, (k + 1) * size), None)
            for k, label in enumerate(labels)
        )
        positions = np.add.outer(len(spec.columns) * np.arange(len(labels)), layout.column_indices)
        return Arrangement(positions.ravel(), Stacked(predictors), predictors, predictors)

    def constants(self, values: np.ndarray, totals: np.ndarray, offset: float) -> np.ndarray:
        return np.log(totals[1:] / totals[0])

    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _softmax(eta)[1] - _observed(eta, y)

    def terms(self, linear: Linear, eta: np.ndarray, detail: Detail) -> RowTerms:
        y, weights, (p, log_total) = linear.block.y, linear.block.weights, _softmax(eta)
        slopes = p[1:] - (y == np.arange(1, len(p))[:, None])
        curvature = None
        if detail > Detail.GRADIENT:
            curvature = _curvature(linear, p, weights, detail == Detail.ROUGH_INFORMATION)
        return RowTerms(log_total - _observed(eta, y), slopes, curvature)

    def undecided(self, linear: Linear, eta: np.ndarray, tiny: float) -> CurvatureMatrix:
        possible = _softmax(eta)[0] * linear.block.weights > tiny
        possible[linear.block.y.astype(int), np.arange(eta.shape[1])] = True
        return _curvature(linear, possible / possible.sum(axis=0), np.ones(eta.shape[1]), False)

    def means(self, eta: np.ndarray) -> Sloped:
        p, slopes = self.jacobian(eta)
        return Sloped(p, slopes.array())

    def jacobian(self, eta: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        p, k = _softmax(eta)[0], np.arange(len(eta))
        return p, Jacobian((len(p), len(eta)), k + 1, k, p[1:], ((-p, p[1:]),))

    def cdf(self, eta: np.ndarray, y: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        raise SgdglmError("A multinomial response has no order, and so no quantiles.")


def _observed(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The η of each row's own outcome."""
    return (y > 0) * eta.take((y.astype(int) - 1) * len(y) + np.arange(len(y)))
