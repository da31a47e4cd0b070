"""A fit's rows as terms of a loss, in the coordinates that they share with the new rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._family import Family, Terms
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.history import Drift, History, MeanRows
from sgdglm._models.adding.separated_rows import still_perfect
from sgdglm._models.adding.widening import as_curvature, as_sparse
from sgdglm._objectives.objective import Detail, Step, Sums
from sgdglm._objectives.penalties.penalty import Quadratic, Term

# A pull of this share of the information moves θ only where the information is flat.
_SLIGHT = 1e-8


@dataclass(frozen=True, eq=False)
class MeanLoss:
    """The loss of the mean rows that stand for a separation's perfect rows."""

    family: Family
    rows: MeanRows

    def terms(self, theta: np.ndarray) -> Terms:
        rows = self.rows
        eta = rows.design @ theta + rows.offset
        halves = (
            self.family.terms(eta + s * rows.spread, rows.y, rows.weights / 2) for s in (1, -1)
        )
        return Terms(*(np.add(*pair) for pair in zip(*halves, strict=True)))

    def crossed(self, weight: np.ndarray) -> CurvatureMatrix:
        """ZᵀWZ. A mean row may hold shares of several levels of the factor whose block is diagonal.

        It then counts as that many rows, which keeps the block diagonal and the whole positive.
        """
        design, border = self.rows.design, self.rows.others.panel.shape[1]
        weighted, levels = sparse.diags_array(weight) @ design, abs(design[:, border:])
        diagonal = (weight * levels.sum(axis=1)) @ levels
        return CurvatureMatrix((weighted.T @ design[:, :border]).toarray(), diagonal)

    def sums(self, theta: np.ndarray, detail: Detail) -> Sums:
        terms = self.terms(theta)
        information = self.crossed(terms.weight) if detail > Detail.GRADIENT else None
        gradient = terms.slope @ self.rows.design
        return Sums(terms.loss.sum(), terms.pearson.sum(), 0.0, gradient, information)

    def drift(self, step: Step) -> float:
        moved = still_perfect(self.rows, step.separation and step.separation.direction)
        return float(np.abs(self.rows.design @ step.gap)[~moved].max(initial=0))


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
        theta, gap, perfect = estimate.theta, history.gap, history.perfect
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
    def terms(self) -> tuple[Term, ...]:
        return (self.quadratic,) if self.mean_loss is None else (self.quadratic, self.mean_loss)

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
