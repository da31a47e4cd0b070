"""The one test of whether the data determine a prediction, a margin, an effect or a contrast.

The data can't tell β from β + t·v in two cases. Under aliasing, v is a null vector of the design,
and changes no fitted row. Under separation, the likelihood rises for ever along v. A quantity is
estimable if it stays the same along v. Where there are several such directions, v is a mixture of
them with arbitrary weights, so whatever one of them changes, v changes too.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.null_space import mixture
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.predictors import Linear, Predictor, linear_blocks

# Terms have cancelled when their sum is below this share of the sum of their sizes.
CANCELLED = 1e-6
# A null vector is scaled to move η by about 1 in a row that is one standard deviation away from
# the span of the fitted rows. So a smaller move than this is rounding.
_LEAST_MOVE = 1e-5
# So is an entry of a null vector that is this small, on a standardized column.
_LEAST_ENTRY = 1e-7


class Moves(NamedTuple):
    """How far a direction moves each linear predictor, and how much of that may be rounding."""

    by: np.ndarray  # (predictor, row)
    rounding: np.ndarray

    def beyond(self, other: np.ndarray | float = 0.0) -> np.ndarray:
        """The rows in which some move differs from `other`."""
        return np.asarray((np.abs(self.by - other) > self.rounding).any(axis=0))


@dataclass(frozen=True, eq=False)
class Direction:
    """A direction v that the data can't judge. It has a predictor for each of the likelihood's."""

    predictors: Sequence[Predictor]
    vector: np.ndarray  # in the predictors' coordinates
    on_columns: np.ndarray  # the same on the user's scale, with exact zeros where v has no part
    on_coefficients: np.ndarray  # the same again, in the order of `params`
    floor: float | None = None  # the rounding in any move, if that is the same for all rows
    # With θ, for a model whose predictors can move together and leave the means as they were.
    cancelling: tuple[Likelihood, np.ndarray] | None = None

    def rounding(self, block: Block, vector: np.ndarray) -> np.ndarray:
        """The size below which `block.times(vector)` is zero."""
        if self.floor is not None:
            return np.full(len(block.rows), self.floor)
        return rounding_in(block, vector)

    def moves(self, coded: CodedRows) -> Moves:
        """On the rows that are used."""
        found = [self._moves(each) for each in linear_blocks(self.predictors, coded, coded.used())]
        return Moves(*(np.hstack(parts) for parts in zip(*found, strict=True)))

    def _moves(self, linear: Linear) -> Moves:
        by = linear.times(self.vector)
        pairs = zip(linear.blocks, self.predictors, strict=True)
        rounding = np.array([self.rounding(block, self.vector[p.places]) for block, p in pairs])
        if self.cancelling is not None:
            likelihood, theta = self.cancelling
            slopes = likelihood.jacobian(linear.eta(theta))[1]
            net, size = np.abs(slopes.times(by)), slopes.sizes().times(np.abs(by))
            by = by * ~(net < CANCELLED * size).all(axis=0)
        return Moves(by, rounding)

    def changes(self, combinations: np.ndarray) -> np.ndarray:
        """Whether v changes each linear combination of `params`, which is a row of the matrix."""
        net = np.abs(combinations @ self.on_coefficients)
        return np.asarray(net > CANCELLED * (np.abs(combinations) @ np.abs(self.on_coefficients)))


def rounding_in(block: Block, vector: np.ndarray) -> np.ndarray:
    """For each row, the size below which the terms of `block.times(vector)` have cancelled."""
    sizes = block.having(np.abs(block.dense), block.columns, np.abs(block.values))
    return CANCELLED * sizes.times(np.abs(vector))


class NonEstimable(NamedTuple):
    """A fit's two non-estimable directions. Each is None if the fit has no such trouble."""

    separation: Direction | None
    aliasing: Direction | None


def non_estimable(fitted: Fitted) -> NonEstimable:
    return NonEstimable(_separation(fitted), _aliasing(fitted))


def _separation(fitted: Fitted) -> Direction | None:
    """A fit that did not keep the direction is taken to have one in every separated column."""
    estimate, predictors = fitted.estimate, fitted.arrangement.predictors
    if not estimate.separated:
        return None
    beta, indices = np.zeros(estimate.rank), fitted.parameter_indices[estimate.separated]
    if estimate.separation is None:
        beta[indices] = mixture(len(indices)) / estimate.basis.scale[indices]
    else:
        beta[indices] = estimate.basis.to_user(estimate.separation)[indices]
    return Direction(
        predictors,
        estimate.basis.from_user(beta),
        beta,
        estimate.spread(beta, len(fitted.names), 0.0),
        cancelling=(fitted.likelihood, estimate.theta) if len(predictors) > 1 else None,
    )


def _null_vectors(fitted: Fitted) -> list[np.ndarray]:
    """One for each of the fit's designs, by column index. It is zero if none is aliased."""
    found = []
    for spec, design in zip(fitted.specs, fitted.designs, strict=True):
        vector = fitted.extras.null_vector
        vector = design.null_vector if vector is None else vector
        if vector is None:  # a saved fit may lack it, so assume that each aliased column was zero
            vector = mixture(spec.layout.size)
            vector[design.layout.column_indices] = 0
        found.append(vector)
    return found


def _without_rounding(fitted: Fitted, null_vectors: list[np.ndarray]) -> list[np.ndarray]:
    """With exact zeros for the estimated columns that have no part in the aliasing."""
    scales = [np.full(len(vector), np.inf) for vector in null_vectors]
    for coefficient, index in zip(fitted.coefficients, fitted.parameter_indices, strict=True):
        if coefficient.column is not None and index >= 0:
            scale = fitted.estimate.standard.scale[index]
            scales[coefficient.design][coefficient.column.column_index] = scale
    pairs = zip(null_vectors, scales, strict=True)
    return [np.where(np.abs(vector) < _LEAST_ENTRY / scale, 0, vector) for vector, scale in pairs]


def _aliasing(fitted: Fitted) -> Direction | None:
    """The direction over all of the formula's columns, estimated or not."""
    if fitted.parameter_indices.min(initial=0) >= 0 and fitted.extras.null_vector is None:
        return None
    null_vectors = _null_vectors(fitted)
    cleaned, own = _without_rounding(fitted, null_vectors), fitted.arrangement.predictors
    # Each list of terms has a predictor. Any further ones, as of outcomes, share the last list.
    lists = np.minimum(np.cumsum([not p.is_constant for p in own]), len(cleaned)) - 1
    layouts = [spec.layout for spec in fitted.specs]
    bases = [Basis.identity(layout.size, layout.dense) for layout in layouts]
    predictors, parts, start = [], [], 0
    for predictor, k in zip(own, lists, strict=True):
        if predictor.is_constant:
            predictors.append(Predictor.constant("", start))
            parts.append(np.zeros((2, 1)))
        else:
            indices = slice(start, start + layouts[k].size)
            predictors.append(Predictor("", layouts[k], bases[k], indices, None))
            parts.append(np.array([null_vectors[k], cleaned[k]])[:, layouts[k].column_indices])
        start = predictors[-1].places.stop
    vector, on_columns = np.hstack(parts)
    return Direction(predictors, vector, on_columns, _by_coefficient(fitted, cleaned), _LEAST_MOVE)


def _by_coefficient(fitted: Fitted, null_vectors: list[np.ndarray]) -> np.ndarray:
    """In the order of `params`.

    Outcomes that share a column can each move along the null vector alone, so each gets a weight
    of its own. A threshold stands for minus the intercept.
    """
    found, weights = np.empty(len(fitted.names)), mixture(len(fitted.arrangement.predictors))
    uses: Counter[tuple[int, int]] = Counter()
    for k, coefficient in enumerate(fitted.coefficients):
        vector = null_vectors[coefficient.design]
        if coefficient.column is None:
            found[k] = -weights[0] * vector[0]
        else:
            key = coefficient.design, coefficient.column.column_index
            found[k] = weights[uses[key]] * vector[key[1]]
            uses[key] += 1
    return found


def outside_span(fitted: Fitted, aliasing: Direction, coded: CodedRows) -> np.ndarray:
    """Which of the rows used have a prediction that aliasing leaves undetermined."""
    return aliasing.moves(coded).beyond(fitted.extras.null_moves(coded))
