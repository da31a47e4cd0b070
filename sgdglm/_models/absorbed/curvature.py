"""The information of the coefficients and all the effects, which is solved but never formed.

It is [x D]ᵀW[x D], for the columns x and the dummies D. A vector holds the coefficients, then the
other factors' effects, then the main factor's. The main factor's share of the matrix is diagonal,
so its effects are eliminated exactly. Conjugate gradients solve for the rest, the *reduced* vector,
and each of their steps reads only the rows' codes and weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.conjugate_gradients import Bounded, Enough, Preconditioner, conjugate_gradients
from sgdglm._kernels import eliminating, levels
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._models.absorbed.preconditioner import link_solver
from sgdglm._sources.held import Totals, add_totals, zeros

# The matrix is singular, since effects can trade a constant. This share of its diagonal is added,
# so that rounding in such a direction can't grow. It is just above the rounding of a product.
_RIDGE = 1e-13
# In exact arithmetic the steps are at most the unknowns. Rounding can take several times that.
_STEPS_AN_UNKNOWN, _SPARE_STEPS = 10, 200


def _inverse(values: np.ndarray) -> np.ndarray:
    """Zero for a level without weight, which is then never moved."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def _add_columns(piece: Piece, cross: np.ndarray, gram: np.ndarray) -> None:
    levels.add_columns(piece.codes, piece.weight, piece.x, cross, gram)


def add_gram(piece: Piece, gram: np.ndarray) -> None:
    no_codes = np.empty((len(piece.x), 0), dtype=np.int32)
    levels.add_columns(no_codes, piece.weight, piece.x, gram[:0], gram)


def _add_product(kernel: str, given: tuple[np.ndarray, ...], piece: Piece, out: np.ndarray) -> None:
    """The kernel goes by name. Dask would send its code with each task, to be compiled again."""
    getattr(eliminating, kernel)(piece.codes, piece.weight, *given, out)


class _Sums(NamedTuple):
    """All that one sweep finds. `anchors` are the other codes of each main level's heaviest row."""

    weights: np.ndarray
    cross: np.ndarray
    gram: np.ndarray
    heaviest: np.ndarray
    anchors: np.ndarray
    lightest: np.ndarray


def _no_sums(numbering: Numbering, p: int) -> Totals:
    size, main = numbering.size, numbering.size - numbering.others
    anchors = np.zeros((main, len(numbering.counts) - 1), dtype=np.int32)
    return *zeros(size, (size, p), (p, p), main)(), anchors, np.full(1, np.inf)


def _add_sums(first: int, piece: Piece, *totals: np.ndarray) -> None:
    sums, weight = _Sums(*totals), piece.weight
    levels.add_by_level(piece.codes, weight, sums.weights)
    levels.note_heaviest(piece.codes, weight, first, sums.heaviest, sums.anchors)
    least = weight.min()
    least = least if least > 0 else weight.min(where=weight > 0, initial=np.inf)
    np.minimum(sums.lightest, least, out=sums.lightest)
    _add_columns(piece, sums.cross, sums.gram)


def _combine_sums(first: Totals, second: Totals) -> Totals:
    a, b = _Sums(*first), _Sums(*second)
    np.copyto(a.anchors, b.anchors, where=(b.heaviest > a.heaviest)[:, None])
    added = add_totals(first[:3], second[:3])
    return *added, np.maximum(a.heaviest, b.heaviest), a.anchors, np.minimum(a.lightest, b.lightest)


def _add_away(first: int, anchors: np.ndarray, piece: Piece, *totals: np.ndarray) -> None:
    levels.add_away_from_anchors(piece.codes, piece.weight, first, anchors, *totals)


def _reduced_diagonal(
    rows: Rows, first: int, weights: np.ndarray, anchors: np.ndarray
) -> np.ndarray:
    """About the diagonal that is left once the main factor is eliminated.

    A worker who never leaves a firm tells nothing about that firm, so counting all of a firm's rows
    would make a poor preconditioner. Each main level is *anchored* at the levels of its heaviest
    row. Its part in the anchor's entry is worked out exactly, and its other rows count in full.
    """
    if first == 0:
        return np.zeros(0)
    away, diagonal = rows.total(zeros(anchors.shape, first), partial(_add_away, first, anchors))
    away *= 1 - away * _inverse(weights[first:, None])
    return diagonal + np.bincount(anchors.ravel(), away.ravel(), first)


@dataclass(frozen=True, eq=False)
class AbsorbedCurvature:
    """`weights` is the diagonal of DᵀWD, `cross` is DᵀWx and `gram` is xᵀWx.

    `diagonal` and `anchors` are as in `_reduced_diagonal`. `lightest` is the least row's share of
    the weight.
    """

    rows: Rows
    numbering: Numbering
    weights: np.ndarray
    diagonal: np.ndarray
    anchors: np.ndarray
    lightest: float
    cross: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, rows: Rows, numbering: Numbering, p: int) -> "AbsorbedCurvature":
        first, start = numbering.others, partial(_no_sums, numbering, p)
        sums = _Sums(*rows.total(start, partial(_add_sums, first), _combine_sums))
        diagonal = _reduced_diagonal(rows, first, sums.weights, sums.anchors)
        share = float(sums.lightest[0]) / (float(sums.weights[first:].sum()) or 1.0)
        return cls(
            rows, numbering, sums.weights, diagonal, sums.anchors, share, sums.cross, sums.gram
        )

    def with_columns(self, rows: Rows, p: int) -> "AbsorbedCurvature":
        """For rows with the same weights, and p other columns."""
        shapes = (self.numbering.size, p), (p, p)
        cross, gram = rows.total(zeros(*shapes), _add_columns) if p else zeros(*shapes)()
        return replace(self, rows=rows, cross=cross, gram=gram)

    def effects_only(self) -> "AbsorbedCurvature":
        return replace(self, cross=np.empty((self.numbering.size, 0)), gram=np.empty((0, 0)))

    @property
    def total_weight(self) -> float:
        return float(self.weights[self.numbering.others :].sum())

    @cached_property
    def _main_inverse(self) -> np.ndarray:
        return _inverse(self.weights[self.numbering.others :, None])

    @cached_property
    def _ridge(self) -> np.ndarray:
        return _RIDGE * np.r_[self.gram.diagonal(), self.weights[: self.numbering.others]][:, None]

    @cached_property
    def _rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The preconditioner: a matrix for the coefficients, and a number for each other level."""
        p, main = len(self.gram), self.cross[self.numbering.others :]
        within, no_codes = self.gram.copy(), np.empty((len(main), 0), dtype=np.int32)
        levels.add_columns(no_codes, -self._main_inverse[:, 0], main, within[:0], within)
        scale = _inverse(np.sqrt(self.gram.diagonal()))
        values, vectors = np.linalg.eigh(within * scale * scale[:, None])
        vectors *= scale[:, None] / np.sqrt(np.maximum(values, 0) + _RIDGE)
        diagonal = self.diagonal[:, None]
        # A level with nothing left is explained by the main factor, and stays where it is.
        return vectors @ vectors.T, _inverse(diagonal + self._ridge[p:] * (diagonal > 0))

    def _precondition(self, reduced: np.ndarray) -> np.ndarray:
        p, (matrix, numbers) = len(self.gram), self._rates
        return np.concatenate([matrix @ reduced[:p], numbers * reduced[p:]])

    def _stronger(self) -> Preconditioner | None:
        """With the links between levels in place of `diagonal`. Only the ridge is then a floor."""
        p, solve = len(self.gram), link_solver(self.rows, self.numbering.others, self.anchors)
        if solve is None:
            return None
        return Preconditioner(
            lambda reduced: np.concatenate([self._rates[0] @ reduced[:p], solve(reduced[p:])]),
            lambda _: _RIDGE,
        )

    def _smallest(self, steps: int) -> float:
        """A floor for the preconditioned eigenvalues.

        The worst case is two halves of the levels joined only by a path of the lightest rows.
        Conjugate gradients reach one level further in each step, so the steps stand for its length.
        """
        return max(self.lightest / (1 + steps), _RIDGE)

    def _effects(self, reduced: np.ndarray) -> np.ndarray:
        """All the effects, the main factor's being those that best offset the reduced vector."""
        p, first = len(self.gram), self.numbering.others
        start = zeros((self.numbering.size, reduced.shape[1]))
        add = partial(_add_product, "add_to_main", (reduced[p:],))
        (effects,) = self.rows.total(start, add) if first else start()
        if p:
            effects[first:] += self.cross[first:] @ reduced[:p]
        effects[first:] *= -self._main_inverse
        effects[:first] = reduced[p:]
        return effects

    def _reduced_product(self, theta: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The matrix times a whole vector, without the main factor's lines."""
        first = self.numbering.others
        start = zeros((first, effects.shape[1]))
        add = partial(_add_product, "add_to_others", (effects,))
        (others,) = self.rows.total(start, add) if first else start()
        if len(theta) == 0:
            return others
        others += self.cross[:first] @ theta
        return np.concatenate([self.gram @ theta + self.cross.T @ effects, others])

    def _times(self, count: Callable[[], None], reduced: np.ndarray) -> np.ndarray:
        count()
        if self.rows.whole_levels and self.numbering.others:
            product = self._times_in_one_read(np.ascontiguousarray(reduced))
        else:
            product = self._reduced_product(reduced[: len(self.gram)], self._effects(reduced))
        return product + self._ridge * reduced

    def _times_in_one_read(self, reduced: np.ndarray) -> np.ndarray:
        p, inverse = len(self.gram), self._main_inverse[:, 0]
        if reduced.shape[1] > 1:
            assert p == 0
            add = partial(_add_product, "add_reduced_columns", (inverse, reduced))
            return self.rows.total(zeros(reduced.shape), add)[0]
        vector, cross = reduced[:, 0], np.ascontiguousarray(self.cross)
        add = partial(_add_product, "add_reduced_vector", (inverse, cross, vector))
        (product,) = self.rows.total(zeros(len(vector)), add)
        of_others = cross[: self.numbering.others]
        product[:p] += self.gram @ vector[:p] + vector[p:] @ of_others
        product[p:] += of_others @ vector[:p]
        return product[:, None]

    def solve(self, right: np.ndarray, enough: Enough, count: Callable[[], None]) -> Bounded:
        """The matrix's inverse times each column of `right`, which is overwritten.

        `count` is called at each step.
        """
        p, first = len(self.gram), self.numbering.others
        reduced, effects = right[: p + first].copy(), right[p:]
        known = np.einsum("ij,ij,i->j", effects[first:], effects[first:], self._main_inverse[:, 0])
        effects[:first] = 0
        effects[first:] *= self._main_inverse
        reduced -= self._reduced_product(np.zeros_like(right[:p]), effects)
        x, gain, error = conjugate_gradients(
            partial(self._times, count),
            Preconditioner(self._precondition, self._smallest),
            self._stronger,
            reduced,
            lambda gain, error, left: enough(known + gain, error, left),
            _STEPS_AN_UNKNOWN * len(reduced) + _SPARE_STEPS,
        )
        right[:p] = x[:p]
        effects += self._effects(x)
        return Bounded(right, known + gain, error)
