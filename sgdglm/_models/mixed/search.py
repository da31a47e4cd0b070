"""The steps on the criterion's parameters, and the certificate that ends them.

A step is ψ ← ψ − rate·gradient, within the bounds. The rate is the inverse of the average
information. Where that is slow, or where standard errors rest on it, differences of the gradient
correct it to the Hessian. Where probes estimate the gradient, this is stochastic gradient descent.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from sgdglm._models.mixed.bounds import Bounds
from sgdglm._models.mixed.criterion import Point
from sgdglm._models.mixed.schur import can_factor
from sgdglm._solvers.line_search import line_search
from sgdglm._solvers.problem import AIM

VARIANCES = "to estimate the variances and smoothness"
# Shares of `Bounds.sizes`: the step of a finite difference; how far a Hessian serves from where it
# was taken; a step short enough for the Hessian to beat the information; and the longest step.
_DIFFERENCE, _STALE, _NEAR, _LONGEST = 3e-3, 0.03, 0.3, 100.0
# Steps are slow if each leaves this share of the distance.
_SLOW = 0.35
# A linear model's Satterthwaite df rest on the Hessian only if some variance is this uncertain.
_UNCERTAIN = 0.1
# The effects are fitted to this share of the distance that is left.
_WITHIN = 0.02
# The probes' noise is measured between this many parts of them. A variance has no printed error,
# so the noise in the variances may be this many times `tol`.
_PARTS, _LOOSER, _MOST_PROBES = 4, 10, 512
# Noise under this share of `tol` needn't be measured on all the parts.
_FAINT = 0.2
# Where the curvature can be factored, an estimate of `llf` may have at most this standard error.
_LLF_ERROR = 0.01
_SHORTEST, _SLACK = 1e-4, 1e-9


@dataclass
class Search:
    """`correction` takes the information to the Hessian, as it was at `corrected`.

    That has the parameters then, and the information's diagonal.
    """

    point: Point
    bounds: Bounds
    distances: list[float] = field(default_factory=list)
    deviances: list[float] = field(default_factory=list)
    correction: np.ndarray | float = 0.0
    corrected: tuple[np.ndarray, np.ndarray] | None = None
    gap: np.ndarray = field(default_factory=lambda: np.empty(0))  # the parameters minus the optimum
    noise: float = 0.0  # what the probes add to the distance

    @property
    def hessian(self) -> np.ndarray:
        return np.asarray(self.point.information + self.correction)

    def covariance(self) -> np.ndarray:
        """Of the parameters, with any variance that is zero held there."""
        free = self.bounds.free(self.point.parameters)
        matrices = (free.T @ each @ free for each in (self.hessian, self.point.information))
        return np.asarray(free @ np.linalg.inv(_first_positive(*matrices)) @ free.T)

    def _proposed(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The rate's inverse, its step, and the step's length in standard errors."""
        point, rate = self.point, self.hessian
        if np.ndim(self.correction) and not _is_positive(rate):
            # At a bound, the Hessian need be positive only in the directions that are free.
            free = self.bounds.free(point.parameters)
            rate = point.information + free @ free.T @ self.correction @ free @ free.T
        rate = _first_positive(rate, point.information)
        step = self.bounds.step(point.parameters, point.gradient, rate)
        return rate, step, float(np.sqrt(step @ rate @ step))

    def _drift(self) -> float:
        """How far the parameters are from where the Hessian was taken.

        For a coefficient it is the share by which its error has changed, as under separation.
        """
        if self.corrected is None:
            return np.inf
        point, (parameters, diagonal) = self.point, self.corrected
        ratios = (point.information.diagonal() / diagonal)[point.criterion.variances :]
        moved = self.bounds.share(point.parameters, parameters - point.parameters)
        return float(np.abs(np.log(ratios) / 2).max(initial=moved))

    def _errors_need_hessian(self) -> bool:
        point = self.point
        if not (point.family.is_linear and point.criterion.structure.q):
            return bool(point.criterion.outer.any())
        sizes = self.bounds.sizes(point.parameters)
        return bool((point.information.diagonal() * (_UNCERTAIN * sizes) ** 2 < 1).any())

    def _needs_hessian(self, step: np.ndarray, distance: float, aim: float) -> bool:
        if self._drift() < _STALE:
            return False
        share = self.bounds.share(self.point.parameters, step)
        is_slow = len(self.distances) > 1 and distance > max(aim, _SLOW * self.distances[-1])
        is_ending = share < _STALE or distance < aim
        return (is_slow and share < _NEAR) or (is_ending and self._errors_need_hessian())

    def _moved(self, change: np.ndarray, within: float) -> Point | None:
        point, sizes = self.point, self.bounds.sizes(self.point.parameters)
        damped = change.copy()  # effects level off as their variance grows
        damped[: len(sizes)] /= 1 + max((change[: len(sizes)] / sizes).max(), 0)
        try:
            for start in (point.effects + point.moves(damped), point.effects):
                if found := point.criterion.at(
                    point.parameters + change, start, within, last=point
                ):
                    return found if np.isfinite(found.gradient).all() else None
        except np.linalg.LinAlgError:  # a variance so large that the penalty is lost to rounding
            pass
        return None

    def _correct(self) -> None:
        point, count = self.point, self.point.criterion.variances
        steps = _DIFFERENCE * self.bounds.sizes(point.parameters)
        within = _WITHIN * (steps * np.sqrt(point.information.diagonal()[:count])).min()
        if point.slack > within:
            point = self.point = self._moved(0 * point.parameters, within) or point
        hessian = point.information.copy()
        self.corrected = point.parameters, point.information.diagonal()
        for j, step in enumerate(steps):
            if (there := self._moved(step * np.eye(len(hessian))[j], within)) is None:
                return
            hessian[:, j] = (there.gradient - point.gradient) / step
        hessian[:count, count:] = hessian[count:, :count].T
        if point.criterion.outer.any():
            hessian[count:, count:] += point.coefficients_bend()
        self.correction = (hessian + hessian.T) / 2 - point.information

    def _measured_noise(self, rate: np.ndarray, tol: float) -> float:
        """How far the probes' noise moves the optimum, as a root mean square of standard errors."""
        point, squares = self.point, np.zeros(2)
        q, dense = point.curvature.q, point.curvature.dense / point.dispersion
        for k in range(_PARTS):
            error = replace(point, probes=slice(k, None, _PARTS)).gradient - point.gradient
            change = self.bounds.step(point.parameters, point.gradient + error, rate) + self.gap
            moved = point.moves(change)[q:] / point.curvature.root.scales
            squares += moved @ dense @ moved, change @ rate @ change / _LOOSER**2
            noise = float(np.sqrt(squares.max() / (k + 1) / (_PARTS - 1)))
            if k and noise < _FAINT * tol:
                break
        return noise

    def _sharpened(self, factor: float, within: float) -> bool:
        """Go on with the curvature factored if it can be, or with that many times the probes."""
        point, criterion, probes = self.point, self.point.criterion, self.point.criterion.probes
        if probes is None:
            return False
        if can_factor(criterion.rows.pattern):
            criterion = replace(criterion, probes=None)
        elif probes.count < _MOST_PROBES:
            probes.count = min(probes.count << max(math.ceil(math.log2(factor)), 1), _MOST_PROBES)
        else:
            return False
        self.point = criterion.at(point.parameters, point.effects, within, last=point) or point
        self.noise = 0.0
        return self.point is not point

    def advance(self, tol: float) -> bool:
        """Measure the distance, and step if it is too far. Gives whether to go on."""
        if self._drift() > _NEAR:
            self.correction = 0.0
        aim, (rate, step, distance) = AIM * tol, self._proposed()
        if self._needs_hessian(step, distance, aim):
            self._correct()
            rate, step, distance = self._proposed()
        point, self.gap = self.point, -step
        self.distances.append(float(np.hypot(distance, point.slack)))
        self.deviances.append(point.deviance)
        within = max(_WITHIN * distance, aim / 4)
        zeros = self.bounds.zeros(point.parameters)
        if self.distances[-1] >= aim or zeros != self.bounds.zeros(point.parameters + step):
            step = self.bounds.step(point.parameters, point.gradient, rate, distance)
            step /= max(self.bounds.share(point.parameters, step) / _LONGEST, 1)
            return self._take(step, within) or self._sharpened(4, within)
        if point.criterion.probes is None:
            return False
        self.noise = self._measured_noise(rate, tol)
        is_noisy = np.hypot(self.noise, self.distances[-1]) >= tol
        if not is_noisy and can_factor(point.criterion.rows.pattern):
            is_noisy = point.value[1] > _LLF_ERROR
        return is_noisy and self._sharpened(1 + (self.noise / aim) ** 2 / 2, within)

    def _take(self, step: np.ndarray, within: float) -> bool:
        point = self.point
        tried: list[Point | None] = []
        slope, is_exact = float(point.gradient @ step), point.criterion.probes is None

        def rise(length: float) -> float:
            """Probes give no determinant cheaply, so there the slopes are integrated."""
            tried[:] = [there := self._moved(length * step, within)]
            if there is None:
                return np.inf
            if is_exact:
                return there.value[0] - point.value[0]
            return length * (slope + float(there.gradient @ step)) / 2

        point.criterion.progress.count(VARIANCES)
        rounding = point.slack**2 + within**2 + (_SLACK * abs(point.value[0]) if is_exact else 0)
        if line_search(rise, 0.0, slope, rounding, _SHORTEST) is None or tried[0] is None:
            return False
        self.point = tried[0]
        return True


def _is_positive(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _first_positive(hessian: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The Hessian or else the information, with as large a ridge as rounding calls for."""
    ridges = (
        information + share * np.diag(np.abs(information.diagonal()))
        for share in 10.0 ** np.arange(-8, 9)
    )
    return next(each for each in chain([hessian, information], ridges) if _is_positive(each))
