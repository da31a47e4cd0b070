"""The information at one point, as the shared solver asks for it.

Newton's step needs that of the coefficients and all the effects, which conjugate gradients solve.
The standard errors need only the coefficients' share of its inverse. By Frisch–Waugh–Lovell, that
is the inverse information of the columns once the factors are projected out of them.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import Accuracy, CurvatureMatrix, Solved
from sgdglm._family import Family
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.projection import PROJECTING, Projected, project

SOLVING = "of conjugate gradients, to solve for the absorbed effects"

# Far from the MLE a rough step does as well. It may leave this share of the squared residual.
_ROUGHEST = 1e-2
# The solve that certifies leaves an error of at most this share of the squared distance allowed.
_CERTIFYING = 0.25
# With concave rows the steps converge only linearly. Their ratio is taken to be at most this.
_SLOWEST = 0.999


def _enough(
    accuracy: Accuracy, gain: np.ndarray, error: np.ndarray, left: np.ndarray
) -> np.ndarray:
    """Stop once the error is certain to be small, or the step is clearly not the last."""
    is_fine = (gain > accuracy.allowed) & (left <= np.minimum(_ROUGHEST, accuracy.rough * gain))
    return is_fine | (error <= _CERTIFYING * accuracy.allowed)


class _Solve(NamedTuple):
    """A solve that is remembered, since the solver asks for it again to certify."""

    b: np.ndarray
    accuracy: Accuracy
    x: np.ndarray
    gain: float
    error: float

    def serves(self, accuracy: Accuracy) -> bool:
        return accuracy == self.accuracy or self.error <= _CERTIFYING * accuracy.allowed


class Bread(NamedTuple):
    """The coefficients' information, in the form that keeps most of its digits.

    The projected columns are the estimate's times `transform`, less what the factors explain.
    `triangle` is the R of their QR decomposition.
    """

    transform: np.ndarray
    triangle: np.ndarray

    @property
    def root(self) -> np.ndarray:
        """This times its transpose is the inverse."""
        return np.asarray(solve_triangular(self.triangle, self.transform.T, trans="T").T)

    def inverse(self) -> Dense:
        return Dense((root := self.root) @ root.T)

    def matrix(self) -> CurvatureMatrix:
        root = np.linalg.solve(self.transform.T, self.triangle.T)
        return CurvatureMatrix.dense(root @ root.T)

    def gain(self, gradient: np.ndarray) -> float:
        """gᵀH⁻¹g, for a gradient on the projected columns."""
        whitened = solve_triangular(self.triangle, gradient, trans="T", check_finite=False)
        return float(whitened @ whitened)


@dataclass(eq=False)
class Information:
    """A `Curvature`. Its steps use the rows' observed curvatures, and its inverse Fisher's.

    `earlier_gain` is the gᵀH⁻¹g of the step before. If it `is_rough`, its inverse is that of the
    first projection, which costs nothing.
    """

    setup: AbsorbedSetup
    family: Family
    point: Point
    is_rough: bool = False
    earlier_gain: float = np.inf
    _whole: AbsorbedCurvature | None = None
    _last: _Solve | None = None
    is_positive = True  # but for the constants that effects can trade, which move no row

    @property
    def gain(self) -> float:
        """That of the last solve that had any."""
        return (self._last and self._last.gain) or self.earlier_gain

    def _formed(self, point: Point) -> AbsorbedCurvature:
        return AbsorbedCurvature.of(point.rows, self.setup.numbering, self.setup.p)

    def solve(self, b: np.ndarray, accuracy: Accuracy) -> Solved:
        last = self._last
        if last is not None and not np.array_equal(b, last.b):
            self.earlier_gain, last = self.gain, None
        if last is None or not last.serves(accuracy):
            self._whole = self._whole or self._formed(self.point)
            count = partial(self.setup.progress.count, SOLVING)
            x, gain, error = self._whole.solve(b[:, None].copy(), partial(_enough, accuracy), count)
            last = self._last = _Solve(b, accuracy, x[:, 0], float(gain[0]), float(error[0]))
        if not self.point.concave:
            return Solved(last.x, last.error)
        # The steps still to come are a geometric series.
        ratio = min(np.sqrt(last.gain / self.earlier_gain), _SLOWEST)
        return Solved(last.x, (last.gain + last.error) / (1 - ratio) ** 2 - last.gain)

    @cached_property
    def projected(self) -> Projected | None:
        """The columns projected under Fisher's weights here; None if the first ones serve."""
        setup, point, family = self.setup, self.point, self.family
        if family.is_linear or setup.p == 0 or self.is_rough:
            return None
        whole, self._whole = self._whole, None  # the projection uses it up
        if not family.is_canonical:
            whole, point = None, Point.of(point.rows, family, point.theta, setup.p, fisher=True)
        count = partial(setup.progress.count, PROJECTING)
        return project(whole or self._formed(point), np.full(setup.p, -1.0), count)

    @cached_property
    def bread(self) -> Bread:
        setup, last = self.setup, self.projected
        if last is None:
            return Bread(setup.transform[setup.order], setup.projected.triangle)
        return Bread((setup.transform @ last.transform)[setup.order], last.triangle)

    @cached_property
    def inverse(self) -> Dense:
        """In the estimate's coordinates."""
        return self.bread.inverse()
