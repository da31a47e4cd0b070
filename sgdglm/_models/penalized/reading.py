"""The losses and gradients of a model and all its folds, in one read of the rows.

The fits' linear predictors are one matrix product, and their gradients another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block, blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._family import Family
from sgdglm._kernels import one_hot, skinny
from sgdglm._kernels.folds import split, split_glm
from sgdglm._kernels.likelihood import row_codes
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._models.penalized.folds import Folds, Moments
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.joint import Joint, JointLikelihood
from sgdglm._objectives.likelihoods.kinds import joint_likelihood, likelihood_of
from sgdglm._objectives.likelihoods.likelihood import Arrangement
from sgdglm._objectives.objective import Detail, Scored
from sgdglm._objectives.predictors import Design
from sgdglm._solvers.proximal.descent import Reading
from sgdglm._solvers.proximal.rates import MatrixRate
from sgdglm._sources.held import Held, Totals, add_totals, hold, zeros
from sgdglm._sources.source import Batch, Source

# A fit's matrix has at most this many coefficients, and all the fits' this many entries together.
_LARGEST_MATRIX, _MATRIX_ENTRIES = 1500, 30_000_000
# No curvature counts as less than this share of a column's at the start, so steps stay finite.
_FLATTEST = 1e-10


class Piece(NamedTuple):
    """A block's arrays, with each row's fold."""

    dense: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    folds: np.ndarray

    @classmethod
    def of(cls, block: Block, folds: Folds, rough: bool = False) -> "Piece":
        numbers = folds.numbers(block.coded, block.rows)
        dense = skinny.padded(block.dense) if rough else block.dense
        return cls(
            dense, block.columns, block.values, block.y, block.weights, block.offset, numbers
        )

    @property
    def is_rough(self) -> bool:
        return self.dense.dtype == np.float32


def _rough_pieces(design: Design, folds: Folds, coded: CodedRows, rows: np.ndarray) -> list[Piece]:
    def made(own: slice) -> list[Piece]:
        each = blocks(coded, design.layout, design.basis, rows[own])
        return [Piece.of(block, folds, rough=True) for block in each]

    return [piece for run in in_parallel(made, shares(len(rows), 64)) for piece in run]


class _Trial(NamedTuple):
    """Some fits at their θ. `coefficients` has a line for each fit and linear predictor."""

    loss: Family | JointLikelihood
    held_out: np.ndarray
    thresholds: np.ndarray
    coefficients: np.ndarray
    used: np.ndarray  # the dense columns, but for the intercept, that move any η
    intercept: int
    dense: int

    def _eta(self, piece: Piece) -> np.ndarray:
        """The intercept is added in double precision, since it can dwarf the rest."""
        eta = np.empty((len(self.coefficients), len(piece.y)))
        eta[:] = self.coefficients[:, :1] if self.intercept else 0
        if piece.is_rough:
            skinny.add_by_row(
                piece.dense, self.used, self.coefficients.take(self.used, axis=1), eta
            )
        else:
            dense = slice(self.intercept, self.dense)
            eta += self.coefficients[:, dense] @ piece.dense[dense]
        if len(piece.columns):
            for own, line in zip(self.coefficients, eta, strict=True):
                one_hot.add_product(piece.columns, piece.values, np.append(0.0, own), line)
        return eta if piece.offset is None else eta + piece.offset

    def _slopes(self, piece: Piece, losses: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Add to the losses and the thresholds' gradients, and give the training rows' slopes."""
        eta, size = self._eta(piece), len(piece.y)
        if isinstance(self.loss, Family):
            rows = piece.y, piece.weights, piece.folds
            split_glm(
                *row_codes(*self.loss.codes), eta, *rows, self.held_out, losses, np.empty((5, size))
            )
            return eta
        linear: Any = SimpleNamespace(block=piece)  # slopes need only its response and weights
        for k, lines in enumerate(eta.reshape(len(self.held_out), -1, size)):
            own = np.vstack([np.repeat(self.thresholds[k, :, None], size, axis=1), lines])
            by_row, slopes, _ = self.loss.terms(linear, own, Detail.GRADIENT)
            slopes = np.ascontiguousarray(slopes * piece.weights)
            split(by_row * piece.weights, slopes, piece.folds, self.held_out[k], losses[k])
            cuts[k] += slopes[: cuts.shape[1]].sum(axis=1)
            lines[:] = slopes[cuts.shape[1] :]
        return eta

    def add(self, piece: Piece, losses: np.ndarray, cuts: np.ndarray, lines: np.ndarray) -> None:
        """Add to the fits' losses, and their gradients in the thresholds and the coefficients."""
        slopes = self._slopes(piece, losses, cuts)
        if piece.is_rough:
            skinny.add_by_column(piece.dense, slopes, lines, 1)
        else:
            lines[:, 1 : self.dense + 1] += (piece.dense @ slopes.T).T
        if len(piece.columns):
            for own, line in zip(slopes, lines, strict=True):
                one_hot.add_transposed(piece.columns, piece.values, own, line)


def _block_totals(trial: _Trial, start: Callable[[], Totals], folds: Folds, block: Block) -> Totals:
    totals = start()
    trial.add(Piece.of(block, folds), *totals)
    return totals


@dataclass(frozen=True, eq=False)
class FoldLosses:
    """The `Losses` of a model and its folds. `source` has all the columns, in working coordinates.

    θ is any thresholds, and then each linear predictor's coefficients. `weight` is a row's mean
    information at the start.
    """

    source: Source
    spec: Spec
    family: Family
    folds: Folds
    moments: Moments
    weight: float = 1.0

    @cached_property
    def design(self) -> Design:
        return Design(self.source.layout, self.source.basis)

    @cached_property
    def arrangement(self) -> Arrangement:
        return self._arranged(self.design)

    def _arranged(self, design: Design) -> Arrangement:
        return likelihood_of(self.family, self.spec).arranged(self.spec, [design])

    @cached_property
    def thresholds(self) -> int:
        return sum(predictor.is_constant for predictor in self.arrangement.predictors)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each coefficient's column of the source. A threshold's is the intercept."""
        size, predictors = self.source.layout.size, self.arrangement.predictors[self.thresholds :]
        own = [np.arange(size - predictor.layout.size, size) for predictor in predictors]
        return np.concatenate([np.zeros(self.thresholds, int), *own])

    @cached_property
    def _parameter_indices(self) -> np.ndarray:
        return np.argsort(self.arrangement.column_indices)

    @cached_property
    def _rough_rows(self) -> Held:
        """One copy of the rows in single precision, which all the folds read."""
        layout, basis = self.arrangement.predictors[-1][1:3]
        return hold(self.source.store, partial(_rough_pieces, Design(layout, basis), self.folds))

    @property
    def largest_matrix(self) -> int:
        return min(_LARGEST_MATRIX, int((_MATRIX_ENTRIES / (self.folds.count + 1)) ** 0.5))

    def diagonal(self, fit: int) -> np.ndarray:
        """About the information's, at the start."""
        squares = self.moments.squares[fit, self.columns]
        return self.weight * np.where(squares > 0, squares, 1.0)

    def objective(self, fit: int = 0, design: Design | None = None) -> Scored:
        """That fit's loss as a sum over its rows, on all the columns or on those of a design."""
        arrangement = self.arrangement if design is None else self._arranged(design)
        layout, basis = arrangement.predictors[-1][1:3]
        source = replace(self.folds.training(self.source, fit), layout=layout, basis=basis)
        if self.family.is_glm:
            return Glm(source, self.family)
        return Joint(source, joint_likelihood(self.family, self.spec), arrangement)

    def restricted(self, indices: np.ndarray) -> tuple[Design, np.ndarray]:
        """The columns of those coefficients, and the indices of all that those columns have."""
        full, basis = self.design[:2]
        chosen = np.unique(self.columns[indices])
        layout = Layout.of([full.columns[k] for k in chosen.tolist()], full.level_counts)
        dense = chosen[: layout.dense]  # only those are standardized, and they keep their order
        center, scale = np.zeros(layout.size), np.ones(layout.size)
        center[: layout.dense], scale[: layout.dense] = basis.center[dense], basis.scale[dense]
        design = Design(layout, Basis(center, scale, layout.dense))
        return design, self._parameter_indices[self._arranged(design).column_indices]

    def rate(
        self, fit: int, theta: np.ndarray, indices: np.ndarray, batch: Batch | None = None
    ) -> MatrixRate | None:
        if len(indices) > self.largest_matrix:
            return None
        design, indices = self.restricted(indices)
        if not 0 < len(indices) <= self.largest_matrix:
            return None
        sums = self.objective(fit, design).sums(theta[indices], Detail.INFORMATION, batch)
        matrix = sums.information.matrix() / self._weights(batch)[fit]
        # A batch may have missed a rare column.
        least = self.diagonal(fit)[indices] * (_FLATTEST if batch is None else 0.1)
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), least))
        return MatrixRate(indices, np.ascontiguousarray(matrix))

    def _weights(self, batch: Batch | None) -> np.ndarray:
        return self.moments.weights * (1 if batch is None else batch.stop - batch.start)

    def read(
        self, fits: Sequence[int], thetas: Sequence[np.ndarray], rough: bool, batch: Batch | None
    ) -> list[Reading]:
        objective, count = self.objective(), self.thresholds
        layout, stacked = objective.source.layout, np.array(thetas)
        predictors = len(self.arrangement.predictors) - count
        lines = stacked[:, count:].reshape(len(fits) * predictors, layout.size)
        dense = slice(int(layout.intercept), layout.dense)
        used = dense.start + np.flatnonzero(lines[:, dense].any(axis=0))
        trial = _Trial(
            objective.likelihood if isinstance(objective, Joint) else self.family,
            np.array(fits, np.int32),
            stacked[:, :count],
            lines,
            used,
            dense.start,
            dense.stop,
        )
        start = zeros((len(fits), 2), (len(fits), count), (len(lines), layout.size + 1))
        if rough and batch is None:
            self.source.reads.total += 1
            totals = self._rough_rows.total(start, trial.add)
        else:
            function = partial(_block_totals, trial, start, self.folds)
            totals = objective.source.reduce(function, batch, combine=add_totals) or start()
        losses, weights = totals[0], self._weights(batch)[list(fits)]
        gradients = np.hstack([totals[1], totals[2][:, 1:].reshape(len(fits), -1)])
        gradients /= weights[:, None]
        losses[~np.isfinite(gradients.sum(axis=1)), 0] = np.nan
        return list(map(Reading, thetas, losses[:, 0] / weights, gradients, losses[:, 1]))
