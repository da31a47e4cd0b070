"""How ½·log|H| moves with the rows' weights, which in all but a linear model follow η.

Its slope in a row's weight is half the row's leverage, h = [z x]·H⁻¹·[z x]ᵀ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from sgdglm._family import Family
from sgdglm._kernels import random_effects as kernels
from sgdglm._models.mixed.plain_rows import PlainRows
from sgdglm._models.mixed.rows import Piece, Rows, Spread
from sgdglm._models.mixed.structure import Factor, times

# The step in η by which a weight is differenced.
_STEP = 1e-3


def _weight_slopes(family: Family, eta: np.ndarray, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    """The first two derivatives in η of each row's observed weight."""
    if family.is_canonical and family.link in ("log", "logit"):
        terms = family.terms(eta, piece.y, piece.prior)
        if family.link == "log":
            return terms.weight, terms.weight
        mu = piece.y + terms.slope / piece.prior
        return terms.weight * (1 - 2 * mu), terms.weight * (1 - 6 * terms.weight / piece.prior)
    step = _STEP * (1.0 if family.link_function.unitless else eta)
    low, at, high = (
        family.terms(eta + k * step, piece.y, piece.prior).curvature for k in (-1, 0, 1)
    )
    return (high - low) / (2 * step), (high - 2 * at + low) / step**2


class Slopes(NamedTuple):
    """The gradient of ½·log|H| in the effects, and what a negative binomial's α = 1/theta needs."""

    effects: np.ndarray
    pull: np.ndarray  # the slope in α of the loss's gradient
    saturated: float
    alpha: float  # the criterion's slope in α, with the effects held
    information: float

    def in_effects_alone(self) -> "Slopes":
        """For steps that hold α."""
        return self._replace(pull=0 * self.pull, alpha=0.0)


def _add_slopes(
    factors: Sequence[Factor],
    family: Family,
    effects: np.ndarray,
    spread: Spread,
    piece: Piece,
    *totals: np.ndarray,
) -> None:
    eta, leverage = piece.eta(factors, effects), piece.variances(factors, spread)
    piece.add_transposed(factors, leverage * _weight_slopes(family, eta, piece)[0] / 2, totals[0])
    if len(totals[1]):
        _add_shape_slopes(factors, family, eta, leverage, piece, *totals[1:])


def _add_shape_slopes(
    factors: Sequence[Factor],
    family: Family,
    eta: np.ndarray,
    leverage: np.ndarray,
    piece: Piece,
    pull: np.ndarray,
    figures: np.ndarray,
) -> None:
    theta, mu, y, prior = family.codes[2], np.exp(eta), piece.y, piece.prior
    terms, damped = family.terms(eta, y, prior), mu / (1 + mu / theta)
    score = digamma(y + theta) - digamma(theta) + (mu - y) / (mu + theta) - np.log1p(mu / theta)
    share, score = leverage * terms.curvature, theta**2 * score
    piece.add_transposed(factors, -damped * terms.slope, pull)
    figures += (
        family.saturated(y, prior, prior),
        prior @ score + share @ (y / (1 + y / theta) - 2 * damped) / 2,
        prior @ (score**2 + (damped * (1 - share)) ** 2 / 2) / 2,
    )


def slopes(
    rows: Rows | PlainRows, family: Family, effects: np.ndarray, spread: Spread, shape: bool
) -> Slopes:
    shapes = [len(effects), len(effects) * shape, 3]
    found, pull, figures = rows.total(shapes, _add_slopes, family, effects, spread)
    return Slopes(found, pull, *figures)


def _add_bend(
    factors: Sequence[Factor],
    family: Family,
    effects: np.ndarray,
    spread: Spread,
    pushed: np.ndarray,
    moves: np.ndarray,
    piece: Piece,
    bend: np.ndarray,
    *by_factor: np.ndarray,
) -> None:
    first, second = _weight_slopes(family, piece.eta(factors, effects), piece)
    along = piece.times(factors, moves)
    weight = piece.variances(factors, spread) * second / 2 - piece.times(factors, pushed) * first
    bend += along.T @ (weight[:, None] * along)
    for codes, z, out in zip(piece.slots, piece.slopes(factors), by_factor, strict=False):
        squares = (z[:, :, None] * z[:, None]).reshape(len(z), -1)
        kernels.add_products(codes, first, squares, along, out)


def bend(
    rows: Rows | PlainRows,
    family: Family,
    effects: np.ndarray,
    spread: Spread,
    pushed: np.ndarray,
    moves: np.ndarray,
    conditional: Sequence[np.ndarray],
) -> np.ndarray:
    """The second derivatives of ½·log|H| as the effects follow the columns of `moves`.

    `pushed` is H⁻¹ times `Slopes.effects`. In the term −½·tr(H⁻¹ḢH⁻¹Ḣ), H⁻¹ is taken to be each
    level's `conditional` covariance. That is exact for one factor. For several, it errs in a term
    of the order of the squared leverages.
    """
    factors, count = rows.pattern.factors, moves.shape[1]
    shapes = [(count, count), *((f.levels, f.width**2, count) for f in factors)]
    found, *by_factor = rows.total(shapes, _add_bend, family, effects, spread, pushed, moves)
    for factor, own, change in zip(factors, conditional, by_factor, strict=True):
        d = factor.width
        half = times(own, change.reshape(-1, d, d * count)).reshape(-1, d, d, count)
        found -= half.reshape(-1, count).T @ half.swapaxes(1, 2).reshape(-1, count) / 2
    return found
