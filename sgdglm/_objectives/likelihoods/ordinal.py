"""The cumulative link model for ranks: P(y ≤ k) = F(cutₖ − η). The thresholds come first in θ."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._links import LINKS
from sgdglm._objectives.assembly import from_pairs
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


class Tails(NamedTuple):
    """A distribution at some points: log F, log(1 − F), log f, and the slope of log f."""

    below: np.ndarray
    above: np.ndarray
    density: np.ndarray
    bend: np.ndarray


def _logistic(z: np.ndarray) -> Tails:
    shared = np.log1p(np.exp(-np.abs(z)))
    below, above = np.minimum(z, 0) - shared, np.minimum(-z, 0) - shared
    return Tails(below, above, below + above, 2 * np.exp(above) - 1)


def _normal(z: np.ndarray) -> Tails:
    small = log_ndtr(-np.abs(z))
    large, left = np.log1p(-np.exp(small)), z < 0
    density = -(z * z + np.log(2 * np.pi)) / 2
    return Tails(np.where(left, small, large), np.where(left, large, small), density, -z)


def _extreme_value(z: np.ndarray) -> Tails:
    hazard = np.exp(np.minimum(z, _LARGEST_LOG))
    below = np.where(z < -_LARGEST_LOG, z, np.log(-np.expm1(-hazard)))
    return Tails(below, -hazard, z - hazard, 1 - hazard)


_LARGEST_LOG = 300.0  # whose exponential can still be squared
DISTRIBUTIONS: dict[str, Callable[[np.ndarray], Tails]] = {
    "logit": _logistic,
    "probit": _normal,
    "cloglog": _extreme_value,
}


def _log_between(low: Tails, high: Tails) -> np.ndarray:
    """log(F(high) − F(low)), from whichever tail is the smaller."""
    left = high.below < low.above
    outer = np.where(left, high.below, low.above)
    return outer + np.log(-np.expm1(np.where(left, low.below, high.above) - outer))


@dataclass(frozen=True, eq=False)
class Thresholds:
    """`Coordinates` in which the thresholds take up the centring of the columns.

    `parts` maps θ as if there were none, and `center` has each column's mean.
    """

    parts: Stacked
    center: np.ndarray

    @property
    def _count(self) -> int:
        return len(self.parts.predictors) - 1

    @property
    def scale(self) -> np.ndarray:
        return self.parts.scale

    @cached_property
    def mixed(self) -> np.ndarray:
        return self.parts.mixed

    def _shifted(self, beta: np.ndarray, sign: int) -> np.ndarray:
        cuts, slopes = beta[: self._count], beta[self._count :]
        return np.concatenate([cuts + sign * (self.center @ slopes), slopes])

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        return self._shifted(self.parts.to_user(theta), 1)

    def from_user(self, beta: np.ndarray) -> np.ndarray:
        return self.parts.from_user(self._shifted(beta, -1))

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        cuts, slopes = gradient[: self._count], gradient[self._count :]
        slopes = slopes + np.multiply.outer(self.center, cuts.sum(axis=0))
        return self.parts.pull_back(np.concatenate([cuts, slopes]))


@dataclass(frozen=True)
class Ordinal(JointLikelihood):
    outcomes: tuple[Any, ...]
    link: str
    scales = ("response", "link", "class")
    every_theta_is_valid = False

    def _cuts(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.outcomes)]

    def coefficients(self, spec: Spec) -> list[Coefficient]:
        cuts = [Coefficient(name, "thresholds", None, None) for name in self._cuts()]
        return cuts + coefficients_of(spec, "coefficients")[1:]

    def arranged(self, spec: Spec, designs: Sequence[Design]) -> Arrangement:
        """The design has an intercept, for the sake of aliasing. The thresholds replace it."""
        ((layout, basis, _),) = designs
        cuts = [Predictor.constant(name, k) for k, name in enumerate(self._cuts())]
        layout, count = layout.select(layout.column_indices[1:]), len(cuts)
        rotation = None if basis.rotation is None else basis.rotation[1:, 1:]
        basis = Basis(basis.center[1:], basis.scale[1:], basis.dense - 1, rotation)
        centred = Predictor("", layout, basis, slice(count, count + layout.size))
        plain = centred._replace(basis=replace(basis, center=0 * basis.center))
        positions = np.concatenate([np.arange(count), count - 1 + layout.column_indices])
        coordinates = Thresholds(Stacked((*cuts, plain)), basis.center)
        return Arrangement(positions, coordinates, (*cuts, centred), (plain,))

    def constants(self, values: np.ndarray, totals: np.ndarray, offset: float) -> np.ndarray:
        return np.append(LINKS[self.link].apply(np.cumsum(totals)[:-1] / totals.sum()) + offset, 0)

    def _ends(self, eta: np.ndarray, y: np.ndarray) -> tuple[Tails, Tails]:
        """The distribution at the thresholds below and above each row's outcome."""
        cuts, rank = np.concatenate([[0], eta[:-1, 0], [0]]), y.astype(int)
        low, high = (DISTRIBUTIONS[self.link](cuts.take(rank + k) - eta[-1]) for k in (0, 1))
        first, last = np.flatnonzero(rank == 0), np.flatnonzero(rank == len(cuts) - 2)
        low.below[first], low.above[first], low.density[first] = -np.inf, 0, -np.inf
        high.below[last], high.above[last], high.density[last] = 0, -np.inf, -np.inf
        return low, high

    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -_log_between(*self._ends(eta, y)) + _unless_ordered(eta)

    def terms(self, linear: Linear, eta: np.ndarray, detail: Detail) -> RowTerms:
        y, weights = linear.block.y, linear.block.weights
        low, high = self._ends(eta, y)
        log_p = _log_between(low, high)
        down, up = np.exp(low.density - log_p), np.exp(high.density - log_p)
        curvature = None
        if detail > Detail.GRADIENT:
            second = weights * [down * (down + low.bend), -down * up, up * (up - high.bend)]
            pairs = _pairs(y, len(eta) - 1, *second)
            curvature = from_pairs(linear, pairs, detail == Detail.ROUGH_INFORMATION)
        ranks = y == np.arange(len(eta))[:, None]
        slopes = np.vstack([ranks[1:] * down - ranks[:-1] * up, up - down])
        return RowTerms(_unless_ordered(eta) - log_p, slopes, curvature)

    def undecided(self, linear: Linear, eta: np.ndarray, tiny: float) -> CurvatureMatrix:
        y, least = linear.block.y, np.log(tiny / linear.block.weights)
        low, high = self._ends(eta, y)
        down, up = 1.0 * (low.below > least), 1.0 * (high.above > least)
        return from_pairs(linear, _pairs(y, len(eta) - 1, down, 0 * down, up))

    def means(self, eta: np.ndarray) -> Sloped:
        p, slopes = self.jacobian(eta)
        return Sloped(p, slopes.array())

    def jacobian(self, eta: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        at, cuts = DISTRIBUTIONS[self.link](eta[:-1] - eta[-1]), len(eta) - 1
        low, high = Tails(*(x[:-1] for x in at)), Tails(*(x[1:] for x in at))
        p = np.exp(np.vstack([at.below[:1], _log_between(low, high), at.above[-1:]]))
        density, k = np.exp(at.density), np.arange(cuts)
        entries = np.vstack([density, -density, -np.diff(density, axis=0, prepend=0, append=0)])
        quantities = np.concatenate([k, k + 1, np.arange(cuts + 1)])
        predictors = np.concatenate([k, k, np.full(cuts + 1, cuts)])
        return p, Jacobian((len(p), len(eta)), quantities, predictors, entries)

    def cdf(self, eta: np.ndarray, y: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._ends(eta, y)
        return np.exp(low.below), np.exp(high.below)


def _unless_ordered(eta: np.ndarray) -> float:
    """NaN if the thresholds are out of order, which a batch without some outcome would not show."""
    return 0.0 if (np.diff(eta[:-1, 0]) > 0).all() else np.nan


def _pairs(
    y: np.ndarray, cuts: int, down: np.ndarray, both: np.ndarray, up: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """From each row's second derivatives in the thresholds below and above it."""
    for k in range(cuts):
        under, over = y == k, y == k + 1
        yield k, k, under * up + over * down
        yield k, cuts, -(under * (up + both) + over * (down + both))
        if k:
            yield k - 1, k, under * both
    yield cuts, cuts, np.maximum(down + 2 * both + up, 0)
