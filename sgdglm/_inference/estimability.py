"""Which rows have a mean that the data do not determine, through separation or aliasing."""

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
# A row is outside the span of the fitted ones when the witness of aliasing gives it this much.
_OUTSIDE_SPAN = 1e-5


class Moves(NamedTuple):
    """How far a direction moves each linear predictor, and the move that is only rounding."""

    by: np.ndarray  # (predictor, row)
    rounding: np.ndarray

    def beyond(self, other: np.ndarray | float = 0.0) -> np.ndarray:
        """The rows in which some move differs from `other`."""
        return np.asarray((np.abs(self.by - other) > self.rounding).any(axis=0))


@dataclass(frozen=True, eq=False)
class Direction:
    """A way to change the coefficients of some predictors that the data can't judge."""

    predictors: Sequence[Predictor]
    vector: np.ndarray
    on_columns: np.ndarray  # the same on the user's scale
    floor: float | None = None  # if given, the rounding of any move
    formula: tuple[Likelihood, np.ndarray] | None = None  # with θ, where predictors can cancel

    def rounding(self, block: Block, vector: np.ndarray) -> np.ndarray:
        """The size below which `block.times(vector)` is zero."""
        if self.floor is not None:
            return np.full(len(block.rows), self.floor)
        sizes = block.having(np.abs(block.dense), block.columns, np.abs(block.values))
        return CANCELLED * sizes.times(np.abs(vector))

    def moves(self, coded: CodedRows) -> Moves:
        """On the rows that are used."""
        found = [self._moves(each) for each in linear_blocks(self.predictors, coded, coded.used())]
        return Moves(*(np.hstack(parts) for parts in zip(*found, strict=True)))

    def _moves(self, linear: Linear) -> Moves:
        by = linear.times(self.vector)
        pairs = zip(linear.blocks, self.predictors, strict=True)
        rounding = np.array([self.rounding(block, self.vector[p.places]) for block, p in pairs])
        if (
            self.formula is not None
        ):  # thresholds that move with the linear predictor change nothing
            likelihood, theta = self.formula
            parts = likelihood.means(linear.eta(theta)).slopes * by
            net, size = np.abs(parts.sum(axis=1)), np.abs(parts).sum(axis=1)
            by = by * ~(net < CANCELLED * size).all(axis=0)
        return Moves(by, rounding)


class NonEstimable(NamedTuple):
    """A fit's undetermined directions. Each is None if the fit has no such thing."""

    separation: Direction | None  # along it, the likelihood rises for ever
    span: Direction | None  # it moves no fitted row, so a row that it moves can't be predicted
    aliased: Direction | None  # the aliased coefficients themselves


def _separation(fitted: Fitted) -> np.ndarray | None:
    """The witness of separation on the user's scale, with no rounding in the other columns.

    A fit that kept no witness is taken to have one in every separated column.
    """
    estimate = fitted.estimate
    if not estimate.separated:
        return None
    beta, places = np.zeros(estimate.rank), fitted.parameter_indices[estimate.separated]
    if estimate.separation is None:
        beta[places] = mixture(len(places)) / estimate.basis.scale[places]
    else:
        beta[places] = estimate.basis.to_user(estimate.separation)[places]
    return beta


def is_separated(fitted: Fitted, contrasts: np.ndarray) -> np.ndarray:
    """For each column, a contrast on θ: whether it has no finite estimate."""
    if (beta := _separation(fitted)) is None:
        return np.zeros(contrasts.shape[1], dtype=bool)
    vector = fitted.estimate.basis.from_user(beta)
    return np.asarray(np.abs(vector @ contrasts) > CANCELLED * (np.abs(vector) @ np.abs(contrasts)))


def non_estimable(fitted: Fitted) -> NonEstimable:
    separation, predictors, estimate = None, fitted.arrangement.predictors, fitted.estimate
    if (beta := _separation(fitted)) is not None:
        formula = (fitted.likelihood, estimate.theta) if len(predictors) > 1 else None
        separation = Direction(predictors, estimate.basis.from_user(beta), beta, formula=formula)
    return NonEstimable(separation, *_aliasing(fitted))


def outside_absorbed_span(fitted: Fitted, coded: CodedRows) -> int:
    """How many rows used break a tie between some aliased columns and the absorbed factors."""
    if fitted.effects is None or (aliasing := fitted.effects.aliasing) is None:
        return 0
    assert coded.absorbed is not None
    full = fitted.spec.layout
    predictor = Predictor("", full, Basis.identity(full.size, full.dense), slice(None), None)
    vector, codes = aliasing.columns[full.column_indices], coded.absorbed[:, coded.used()]
    explained = sum(effects[line] for effects, line in zip(aliasing.effects, codes, strict=True))
    moves = Direction([predictor], vector, vector, _OUTSIDE_SPAN).moves(coded)
    return int(moves.beyond(explained).sum())


def _aliasing(fitted: Fitted) -> tuple[Direction | None, Direction | None]:
    """Two directions over all the formula's columns, estimated or not."""
    predictors, null_vectors, lost, start = [], [], [], 0
    for spec, design in zip(fitted.specs, fitted.designs, strict=True):
        full = spec.layout
        if design.layout.size == full.size:
            continue
        places, start = slice(start, start + full.size), start + full.size
        predictors.append(Predictor("", full, Basis.identity(full.size, full.dense), places, None))
        lost.append(
            mixture(full.size) * ~np.isin(full.column_indices, design.layout.column_indices)
        )
        if design.null_vector is not None:
            null_vectors.append(design.null_vector[full.column_indices])
    if not predictors:
        return None, None
    aliased = Direction(predictors, np.concatenate(lost), np.concatenate(lost))
    if len(null_vectors) < len(predictors):  # absorbed factors explain those columns
        return None, aliased
    null_vector = np.concatenate(null_vectors)
    return Direction(predictors, null_vector, null_vector, _OUTSIDE_SPAN), aliased
