"""A fit's rows as penalties on a loss, in the coordinates that they share with the new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.history import Drift, History, MeanRows
from sgdglm._models.adding.separated_rows import MeanLoss, still_perfect
from sgdglm._models.adding.widening import as_curvature, as_sparse
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Separation, Sums
from sgdglm._objectives.penalties.penalty import Penalized, Penalty
from sgdglm._objectives.penalties.quadratic import Quadratic
from sgdglm._objectives.separation import separation

# A pull of this share of the information moves θ only where the information is flat.
_SLIGHT = 1e-8


@dataclass(frozen=True, eq=False)
class Earlier:
    """All the rows of a fit. `theta` is its estimate."""

    family: Family
    theta: np.ndarray
    quadratic: Quadratic
    perfect: MeanRows | None
    meat: CurvatureMatrix | None
    drift: Drift
    deviance_ratio: float = 1.0  # what a change of shape has multiplied their deviance by

    @classmethod
    def of(cls, estimate: Estimate, history: History, meat: CurvatureMatrix | None) -> "Earlier":
        assert estimate.information is not None
        theta, gap, perfect = estimate.theta, estimate.gap, history.perfect
        information = estimate.information if perfect is None else perfect.others
        fall = float(gap @ (information @ gap))
        deviance, pearson = estimate.deviance - fall, estimate.pearson - fall
        if perfect is not None:
            own = MeanLoss(estimate.family, perfect).sums(theta, Detail.LOSS)
            deviance, pearson = deviance - 2 * own.loss, pearson - own.pearson
        quadratic = Quadratic(theta - gap, information, max(deviance, 0) / 2, max(pearson, 0))
        drift = history.drift or Drift(np.zeros(len(theta)), np.zeros(len(theta)))
        return cls(estimate.family, theta, quadratic, perfect, meat, drift)

    @cached_property
    def mean_loss(self) -> MeanLoss | None:
        return None if self.perfect is None else MeanLoss(self.family, self.perfect)

    @property
    def penalties(self) -> tuple[Penalty, ...]:
        return (self.quadratic,) if self.mean_loss is None else (self.quadratic, self.mean_loss)

    def separation(self, glm: Glm, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        """Of these rows and the new ones, `glm`, together.

        Its direction must leave the quadratic flat, and must not harm the mean rows.
        """
        if not glm.family.needs_infinite_eta(np.array([0.0, 1.0])).any():
            return None
        fall = abs(Penalized(glm, self.penalties).sums(theta, Detail.GRADIENT).gradient @ gap)
        return separation(glm.source, glm.at(theta), gap, fall, _EarlierRows(self, theta))

    def drawn_back(self, eta: float) -> "Earlier":
        """With θ moved back along its separation, until the mean rows are near that η.

        Far out, rows that end a separation have a nearly straight loss, which is slow to descend.
        """
        if self.mean_loss is None:
            return self
        rows = self.mean_loss.rows
        weight = np.full(
            len(rows.y), _SLIGHT * self.quadratic.information.main_diagonal().max() or 1
        )
        curvature = self.quadratic.information + self.mean_loss.crossed(weight)
        pull = (weight * (eta - rows.design @ self.theta - rows.offset)) @ rows.design
        ridge = _SLIGHT * (curvature.main_diagonal() * _SLIGHT + weight[0])
        return replace(self, theta=self.theta + curvature.stable_factor(ridge).solve(pull))

    def reshaped(self, family: Family, before: Sums, after: Sums, multiple: float) -> "Earlier":
        """Under a family of another shape.

        `before` and `after` are the new rows' sums under the two shapes. The earlier rows, which
        are `multiple` times as many, are taken to change in proportion.
        """
        ratios = (b / a if a > 0 else 1.0 for a, b in zip(before[:3], after[:3], strict=True))
        loss, pearson, weight = map(float, ratios)
        old = self.quadratic
        information = old.information.times(weight)
        missed = self.drift.missed + multiple * (after.gradient - weight * before.gradient)
        return replace(
            self,
            family=family,
            quadratic=Quadratic(old.centre, information, old.loss * loss, old.pearson * pearson),
            drift=self.drift._replace(missed=missed),
            deviance_ratio=loss,
        )

    def gram(self) -> sparse.csr_array:
        """XᵀWX under weights that leave out no row."""
        total = self.quadratic.information
        if self.mean_loss is not None:
            total = total + self.mean_loss.crossed(self.mean_loss.rows.weights)
        return as_sparse(total)

    def carried(self, back: sparse.csr_array, forth: sparse.csr_array, diagonal: int) -> "Earlier":
        """In other coordinates; see `columns.Carried`."""

        def moved(curvature: CurvatureMatrix) -> CurvatureMatrix:
            return as_curvature(sparse.csr_array(back.T @ as_sparse(curvature) @ back), diagonal)

        information, perfect = moved(self.quadratic.information), self.perfect
        if perfect is not None:
            perfect = perfect._replace(design=perfect.design @ back, others=information)
        return Earlier(
            self.family,
            forth @ self.theta,
            replace(self.quadratic, centre=forth @ self.quadratic.centre, information=information),
            perfect,
            None if self.meat is None else moved(self.meat),
            self.drift._replace(lag=self.drift.lag @ back, missed=self.drift.missed @ back),
        )


class _EarlierRows(NamedTuple):
    """The earlier rows at θ, as the proof of a separation asks for them."""

    earlier: Earlier
    theta: np.ndarray

    def gram(self, bound: float, direction: np.ndarray | None) -> CurvatureMatrix:
        means, information = self.earlier.mean_loss, self.earlier.quadratic.information
        if means is None:
            return information
        if direction is None:
            return information + means.crossed(1.0 * (means.terms(self.theta).loss > bound))
        return information + means.crossed(1.0 * ~still_perfect(means.rows, direction))

    def verdicts(self, direction: np.ndarray) -> np.ndarray:
        means = self.earlier.mean_loss
        if means is None or not direction.any():
            return np.zeros(2, dtype=int)
        moved = still_perfect(means.rows, direction)
        towards = (means.rows.design @ direction > 0) == (means.rows.y > 0)
        return np.array([(moved & towards).sum(), (moved & ~towards).sum()])
