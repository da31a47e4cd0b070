"""Quadratic penalties: for rows that are no longer at hand, and to hold coefficients at a value."""

from dataclasses import dataclass

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._objectives.objective import Detail, Step, Sums
from sgdglm._objectives.penalties.penalty import share_of
from sgdglm._sources.source import Batch


@dataclass(frozen=True, eq=False)
class Quadratic:
    """loss + ½(θ − centre)ᵀH(θ − centre). Pearson's statistic rises as the deviance does."""

    centre: np.ndarray
    information: CurvatureMatrix
    loss: float = 0.0
    pearson: float = 0.0

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        gradient = self.information @ (theta - self.centre)
        rise = max(float(gradient @ (theta - self.centre)), 0.0)
        information = self.information if detail > Detail.GRADIENT else NOT_FORMED
        whole = Sums(self.loss + rise / 2, self.pearson + rise, 0.0, gradient, information)
        return share_of(whole, batch)

    def drift(self, step: Step) -> float:
        return 0.0


@dataclass(frozen=True, eq=False)
class Constraint:
    """½·Σ strength·(contrast·θ − value)², over the columns of `contrasts`.

    With a great strength it holds those contrasts at the value, and θ keeps its coordinates.
    `border` is how many columns of the curvature come before its diagonal block.
    """

    contrasts: np.ndarray
    value: float
    strengths: np.ndarray
    border: int

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        excess, information = theta @ self.contrasts - self.value, NOT_FORMED
        if detail > Detail.GRADIENT:
            q, weighted = self.border, self.strengths * self.contrasts
            diagonal = (weighted * self.contrasts)[q:].sum(axis=1)
            information = CurvatureMatrix(weighted @ self.contrasts[:q].T, diagonal)
        slopes = self.strengths * excess
        whole = Sums(slopes @ excess / 2, 0.0, 0.0, self.contrasts @ slopes, information)
        return share_of(whole, batch)

    def drift(self, step: Step) -> float:
        return 0.0
