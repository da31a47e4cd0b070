"""From where the search ended to the covariance of θ, the effective df and the smooths' tests."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Basis, picking
from sgdglm._fitting.estimate import STUDENT, Uncertainty
from sgdglm._models.mixed.criterion import Point
from sgdglm._models.mixed.curvature import Curvature
from sgdglm._models.mixed.effects import Satterthwaite, SmoothTest
from sgdglm._models.mixed.search import Search
from sgdglm._models.mixed.significance import smooth_test

_RATE = "Plus or minus the learning rate, here the inverse"


@dataclass(frozen=True, eq=False)
class Errors:
    search: Search

    @cached_property
    def point(self) -> Point:
        """As in mgcv, a model with smooths takes its errors from the expected information."""
        point = self.search.point
        criterion, old = point.criterion, point.curvature
        if point.family.is_canonical or not criterion.structure.curves:
            return point
        sums = criterion.rows.sums(point.family, point.effects, expected=True)
        curvature = Curvature(
            criterion.rows.pattern, sums, old.root, old.penalized, criterion.probes, None
        )
        return replace(point, curvature=curvature)

    @cached_property
    def _inverse(self) -> np.ndarray:
        """H⁻¹'s columns for X."""
        curvature = self.point.curvature
        return curvature.lifted(curvature.dense_inverse(np.ones(len(curvature.dense), bool)))

    @cached_property
    def edf(self) -> float:
        """Of all the effects, with one for each unpenalized coefficient."""
        point = self.point
        structure, used = point.criterion.structure, 0.0
        for component in structure.components:
            used += np.trace(point.used(component))
        return float(used + (~structure.penalized).sum())

    @cached_property
    def dispersion(self) -> float:
        """The criterion's own, but for a gamma's with smooths, which as in mgcv is Pearson's."""
        point, criterion = self.point, self.point.criterion
        if point.family.name == "gamma" and not criterion.structure.q:
            return point.curvature.sums.pearson / max(criterion.saturated.nobs - self.edf, 1)
        return point.dispersion

    @cached_property
    def covariance(self) -> np.ndarray:
        point, criterion = self.point, self.point.criterion
        found, scales = (
            self.dispersion * point.curvature.dense_inverse(~criterion.outer),
            point.curvature.root.scales,
        )
        if criterion.outer.any():
            moves, own = point.following[criterion.structure.q :], slice(criterion.variances, None)
            found += moves @ self.search.covariance()[own, own] @ moves.T
        return np.asarray((found + found.T) / 2 * np.outer(scales, scales))

    @property
    def information(self) -> CurvatureMatrix:
        curvature = self.point.curvature
        return CurvatureMatrix.dense(curvature.dense / np.outer(*[curvature.root.scales] * 2))

    @cached_property
    def satterthwaite(self) -> Satterthwaite | None:
        """As in mgcv, each smoothness counts as known. A nearly straight curve's is so uncertain
        that it would leave t about 1 df."""
        point, criterion = self.point, self.point.criterion
        if not (point.family.is_linear and criterion.structure.q):
            return None
        root, covariance = point.curvature.root, self.covariance
        pulls = root.inverse.T @ self._inverse * root.scales
        slopes: list[np.ndarray] = []
        for component in criterion.structure.components:
            own = pulls[component.indices].swapaxes(0, 1)  # (column, level, coefficient)
            crossed = own.swapaxes(1, 2)[:, None] @ own
            slopes.extend(self.dispersion * np.tensordot(component.directions, crossed))
        along = np.array(slopes) + point.dispersion_slopes[:, None, None] * covariance
        along[criterion.structure.size - len(criterion.structure.curves) :] = 0
        sizes = (
            np.sqrt(np.abs((spread := self.search.covariance()).diagonal()))
            + np.finfo(float).tiny ** 0.25
        )
        values, vectors = np.linalg.eigh(spread / np.outer(sizes, sizes))
        found = np.tensordot(
            (sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))).T, along, 1
        )
        residual = covariance * np.sqrt(2 / (criterion.saturated.nobs - criterion.flat))
        return Satterthwaite(np.concatenate([found, residual[None]]))

    @property
    def _df_resid(self) -> float | None:
        criterion = self.point.criterion
        is_student = (
            criterion.reml and self.point.family.estimates_dispersion
        ) or self.point.family.is_linear
        return max(criterion.saturated.nobs - self.edf, 1) if is_student else None

    def uncertainty(self, basis: Basis) -> Uncertainty:
        criterion, covariance, df = self.point.criterion, Dense(self.covariance), self._df_resid
        reason = f"{_RATE} of the penalized information."
        if criterion.outer.any():
            reason = f"{_RATE} Hessian of Laplace's approximation, the variances included."
        free = np.flatnonzero(~criterion.structure.penalized[criterion.structure.q :])
        if self.satterthwaite is not None and len(free):
            df = self.satterthwaite.df(picking(basis, free), covariance).min()
            reason = (
                "That is the least of Satterthwaite's df, and serves predictions and margins. "
                f"Each coefficient has its own. {reason}"
            )
        return (
            Uncertainty(covariance, reason)
            if df is None
            else Uncertainty(covariance, reason, STUDENT, max(round(df), 1))
        )

    def smooth_tests(self) -> list[SmoothTest]:
        point, structure, found = self.point, self.point.criterion.structure, []
        for curve in structure.curves:
            own, shrunk = (
                structure.positions([*curve.free, *curve.penalized]),
                structure.positions(curve.penalized),
            )
            edf = len(own) - self._inverse[structure.q + shrunk, shrunk].sum()
            # With F the smoother's matrix, the test's df are tr(2F − F²), which counts some bias.
            rank = len(own) - np.square(self._inverse[structure.penalized][:, shrunk]).sum()
            square = np.ix_(own, own)
            matrices = self.covariance[square], point.curvature.sums.dense[square]
            test = smooth_test(point.effects[structure.q + own], *matrices, rank, self._df_resid)
            found.append(SmoothTest(curve.name, float(edf), *test))
        return found
