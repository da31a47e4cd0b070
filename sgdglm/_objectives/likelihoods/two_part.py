"""Counts with a second model for their zeros: the zero-inflated and the hurdle models.

The predictors are the log shape, for the negative binomial; the count's log μ; and the zero part's
log odds ζ. In both models a count above zero has the count's distribution cut off at zero. They
differ only in P(y > 0): (1 − π)·P(count > 0) with extra zeros, and π behind a hurdle, for
π = logistic(ζ).
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import logit

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.block import Block
from sgdglm._objectives.assembly import from_pairs
from sgdglm._objectives.joint import JointLikelihood, RowTerms, logistic, softplus
from sgdglm._objectives.likelihoods import counts
from sgdglm._objectives.likelihoods.likelihood import (
    Arrangement,
    Coefficient,
    Sloped,
    coefficients_of,
)
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.predictors import Design, Linear, Predictor
from sgdglm._objectives.stacked import Stacked


def _pairs(second: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    for a, b in combinations_with_replacement(range(len(second)), 2):
        if second[a, b].any():
            yield a, b, second[a, b]


def _floored(eta: np.ndarray) -> np.ndarray:
    """The count's predictors, with μ kept from underflowing, where P(count > 0) would be zero."""
    return np.maximum(eta[:-1], -counts.LARGEST_LOG)


@dataclass(frozen=True)
class TwoPart(JointLikelihood):
    """What the two models share. With `has_shape` the count is negative binomial."""

    has_shape: bool
    outcomes = None
    scales = ("response", "link", "zero")

    def specs(self, spec: Spec) -> tuple[Spec, ...]:
        return spec, spec.zero

    def coefficients(self, spec: Spec) -> list[Coefficient]:
        return coefficients_of(spec, "count") + coefficients_of(spec.zero, "zero", "zero_", 1)

    def arranged(self, spec: Spec, designs: Sequence[Design]) -> Arrangement:
        count, zero = designs
        start, named = int(self.has_shape), len(spec.columns)
        middle = start + count.layout.size
        links = (
            Predictor("count", *count[:2], slice(start, middle)),
            Predictor("zero", *zero[:2], slice(middle, middle + zero.layout.size), "zero_offset"),
        )
        predictors = (Predictor.constant("log theta", 0),) * start + links
        unnamed = np.full(start, named + len(spec.zero.columns))
        positions = np.concatenate(
            [unnamed, count.layout.column_indices, named + zero.layout.column_indices]
        )
        return Arrangement(positions, Stacked(predictors), predictors, links)

    def constants(self, values: np.ndarray, totals: np.ndarray, offset: float) -> np.ndarray:
        log_mean = np.log(values @ totals / totals[1:].sum()) - offset
        odds = self.zero_sign * logit(totals[0] / totals.sum())
        return np.array([0.0] * self.has_shape + [log_mean, odds])

    @property
    @abstractmethod
    def zero_sign(self) -> int:
        """1 if ζ makes a zero likelier, and −1 if it makes one rarer."""

    @abstractmethod
    def _log_positive(self, eta: np.ndarray, count: counts.Jet) -> tuple[np.ndarray, np.ndarray]:
        """log P(y > 0) and its slopes, given the same for the count alone."""

    def _parts(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, counts.Jet]:
        count = counts.log_positive(counts.log_probability(_floored(eta)))
        return *self._log_positive(eta, count), count

    def zero(self, eta: np.ndarray) -> Sloped:
        positive, slopes, _ = self._parts(eta)
        return Sloped(-np.expm1(positive)[None], -(np.exp(positive) * slopes)[None])

    def _inflation(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(y = k) / P(count = k), the same for all k > 0, and the slopes of its log."""
        positive, slopes, count = self._parts(eta)
        slopes[:-1] -= count.slopes
        return np.exp(positive - count.value), slopes

    def means(self, eta: np.ndarray) -> Sloped:
        ratio, slopes = self._inflation(eta)
        mean = ratio * np.exp(self._count(eta)[-1])
        slopes[-2] += 1
        return Sloped(mean[None], (mean * slopes)[None])

    def _count(self, eta: np.ndarray) -> np.ndarray:
        return eta[:-1]

    def variance(self, eta: np.ndarray) -> np.ndarray:
        ratio, (mu, variance) = self._inflation(eta)[0], counts.mean_and_variance(self._count(eta))
        return ratio * variance + ratio * mu * (1 - ratio) * mu

    def cdf(self, eta: np.ndarray, y: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        ratio = self._inflation(eta)[0]
        below, up_to = (
            np.where(k < 0, 0, 1 - ratio * counts.survival(self._count(eta), np.maximum(k, 0)))
            for k in (np.ceil(y) - 1, np.floor(y))
        )
        return below, up_to


@dataclass(frozen=True)
class ZeroInflated(TwoPart):
    """A zero with probability π, and otherwise a count, which may be zero too."""

    convex = False
    zero_sign = 1

    def _log_positive(self, eta: np.ndarray, count: counts.Jet) -> tuple[np.ndarray, np.ndarray]:
        return count.value - softplus(eta[-1]), np.vstack([count.slopes, -logistic(eta[-1])[0]])

    def _losses(self, zeta: np.ndarray, count: np.ndarray, y: np.ndarray) -> np.ndarray:
        either = np.maximum(zeta, count) + softplus(-np.abs(zeta - count))
        return softplus(zeta) - np.where(y == 0, either, count)

    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._losses(eta[-1], counts.log_probability(eta[:-1], y).value, y)

    def terms(self, linear: Linear, eta: np.ndarray, detail: Detail) -> RowTerms:
        y, zeta = linear.block.y, eta[-1]
        count, (pi, rest) = counts.log_probability(eta[:-1], y), logistic(zeta)
        # The chances, now that y is known, that the row is an extra zero and that it is a count.
        extra, counted = logistic(np.where(y == 0, zeta - count.value, -np.inf))
        slopes, curvature = np.vstack([-counted * count.slopes, pi * counted - extra * rest]), None
        if detail == Detail.HESSIAN:
            apart = np.vstack([count.slopes, -np.ones(len(y))])
            second = -extra * counted * apart[:, None] * apart
            second[:-1, :-1] -= counted * count.second
            second[-1, -1] += pi * rest
        elif detail > Detail.GRADIENT:
            second = self._information(eta, count, y)
        if detail > Detail.GRADIENT:
            pairs = _pairs(second * linear.block.weights)
            curvature = from_pairs(linear, pairs, detail == Detail.ROUGH_INFORMATION)
        return RowTerms(self._losses(zeta, count.value, y), slopes, curvature)

    def _information(self, eta: np.ndarray, count: counts.Jet, y: np.ndarray) -> np.ndarray:
        """That of whether y is zero, plus that of how far above zero it is."""
        zero = counts.log_probability(_floored(eta))
        above = counts.log_positive(zero)
        positive, slopes = self._log_positive(eta, above)
        second = slopes[:, None] * slopes / np.maximum(np.expm1(-positive), np.finfo(float).tiny)
        second[:-1, :-1] += (y > 0) * counts.truncated_information(eta[:-1], count, zero, above)
        return second

    def undecided(self, linear: Linear, eta: np.ndarray, tiny: float) -> CurvatureMatrix:
        y, least = linear.block.y, tiny / linear.block.weights
        zero, (pi, rest) = counts.log_probability(eta[:-1]).value, logistic(eta[-1])
        extra, counted = logistic(eta[-1] - zero)
        doubted = (y > 0) | (-np.expm1(zero) * rest > least)  # a zero may be certain either way
        on_count = doubted & ((y > 0) | (counted > least))
        on_zero = doubted & (np.where(y > 0, pi, extra) > least)
        lines = [on_count] * (len(eta) - 1) + [on_zero]
        return from_pairs(linear, ((a, a, 1.0 * line) for a, line in enumerate(lines)))


@dataclass(frozen=True)
class Hurdle(TwoPart):
    """Above zero with probability π, and then a count that is not zero."""

    zero_sign = -1

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return not self.has_shape

    def _count(self, eta: np.ndarray) -> np.ndarray:
        return _floored(eta)

    def _log_positive(self, eta: np.ndarray, count: counts.Jet) -> tuple[np.ndarray, np.ndarray]:
        return -softplus(-eta[-1]), np.vstack([0 * count.slopes, logistic(eta[-1])[1]])

    def _rows(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, tuple[counts.Jet, ...]]:
        floored = _floored(eta)
        count, zero = counts.log_probability(floored, y), counts.log_probability(floored)
        above = counts.log_positive(zero)
        size = above.value - count.value + (y - 1) * (floored[-1] - eta[-2])
        losses = softplus(np.where(y > 0, -eta[-1], eta[-1])) + np.where(y > 0, size, 0)
        return losses, (count, zero, above)

    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._rows(eta, y)[0]

    def terms(self, linear: Linear, eta: np.ndarray, detail: Detail) -> RowTerms:
        y, (pi, rest), curvature = linear.block.y, logistic(eta[-1]), None
        losses, (count, zero, above) = self._rows(eta, y)
        slopes = np.vstack([(y > 0) * (above.slopes - count.slopes), np.where(y > 0, -rest, pi)])
        if detail > Detail.GRADIENT:
            second = np.zeros((len(eta), *eta.shape))
            second[-1, -1] = pi * rest
            second[:-1, :-1] = (y > 0) * (
                above.second - count.second
                if detail == Detail.HESSIAN
                else counts.truncated_information(eta[:-1], count, zero, above)
            )
            pairs = _pairs(second * linear.block.weights)
            curvature = from_pairs(linear, pairs, detail == Detail.ROUGH_INFORMATION)
        return RowTerms(losses, slopes, curvature)

    def undecided(self, linear: Linear, eta: np.ndarray, tiny: float) -> CurvatureMatrix:
        y, least, (pi, rest) = linear.block.y, tiny / linear.block.weights, logistic(eta[-1])
        count, _, above = self._rows(eta, y)[1]
        on_count = 1.0 * ((y > 0) & (above.value - count.value > least))
        second = np.zeros((len(eta), *eta.shape))
        second[-2, -2], second[-1, -1] = on_count, np.where(y > 0, rest, pi) > least
        if self.has_shape:  # as the shape nears zero, only μ over the shape matters
            vanishing = np.exp(eta[0, 0]) < tiny
            second[0, 0], second[0, 1] = on_count, -on_count * vanishing
        return from_pairs(linear, _pairs(second))
