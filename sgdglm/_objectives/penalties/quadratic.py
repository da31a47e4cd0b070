"""An objective with some of its coefficients held at given values, for profiles and tests."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._objectives.objective import Detail, Objective, Scores, Separation, Step, Sums, Traits
from sgdglm._sources.source import Batch, Source


class Springs(NamedTuple):
    """The loss ½·Σ stiffness·(contrast·θ − value)², over the columns of `contrasts`."""

    contrasts: np.ndarray
    values: np.ndarray
    stiffness: np.ndarray

    def added(self, at: Sums, theta: np.ndarray, share: float = 1.0) -> Sums:
        stretch = theta @ self.contrasts - self.values
        force = share * self.stiffness * stretch
        gradient = None if at.gradient is None else at.gradient + self.contrasts @ force
        if (information := at.information) is not None:
            q, weighted = information.panel.shape[1], share * self.stiffness * self.contrasts
            diagonal = (weighted * self.contrasts)[q:].sum(axis=1)
            information += CurvatureMatrix(weighted @ self.contrasts[:q].T, diagonal)
        loss = at.loss + force @ stretch / 2
        return at._replace(loss=loss, gradient=gradient, information=information)


@dataclass(frozen=True, eq=False)
class Constrained:
    """Stiff springs hold them, so θ keeps its coordinates. Each batch has a share of them."""

    inner: Objective
    springs: Springs

    @property
    def source(self) -> Source:
        return self.inner.source

    @property
    def size(self) -> int:
        return self.inner.size

    @cached_property
    def traits(self) -> Traits:
        return self.inner.traits

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        share = 1.0 if batch is None else batch.stop - batch.start
        return self.springs.added(self.inner.sums(theta, detail, batch), theta, share)

    def after(self, step: Step) -> tuple[Sums, float]:
        """Only the loss of such a fit is used, so its standard errors needn't have settled."""
        return self.sums(step.theta - step.move, Detail.GRADIENT), 0.0

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        return self.inner.separation(theta, gap)

    def with_barrier(self, strength: float) -> "Constrained | None":
        barred = self.inner.with_barrier(strength)
        return None if barred is None else replace(self, inner=barred)

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        return self.inner.gradient_outer(theta)

    def scores(self, theta: np.ndarray) -> Callable[[Block], Scores]:
        return self.inner.scores(theta)
