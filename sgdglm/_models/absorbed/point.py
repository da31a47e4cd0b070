"""The loss and its derivatives at one value of the coefficients and effects."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sgdglm._family import Family
from sgdglm._kernels.evaluating import evaluate
from sgdglm._kernels.levels import add_by_level
from sgdglm._kernels.likelihood import row_codes
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._objectives.objective import Sums
from sgdglm._objectives.row_loss import add_barrier
from sgdglm._sources.held import zeros

# A row whose slope is under this is so deep in a tail that it has no say in the fit.
NO_SLOPE = 1e-30
# A piece's totals: its weight, loss, squared Pearson residuals and concave rows, then a gradient.
_FIGURES = 4


def _evaluated(family: Family, theta: np.ndarray, observed: bool, piece: Piece) -> Piece:
    m, p = piece.x.shape
    totals, slope = np.zeros(_FIGURES + p), np.empty(m)
    weight = np.empty(0 if family.is_linear else m)
    offset = np.empty(0) if piece.offset is None else piece.offset
    rows, codes = (piece.codes, piece.x, piece.y, piece.prior, offset), row_codes(*family.codes)
    evaluate(codes, rows, theta[:p], theta[p:], observed, slope, weight, totals[1:])
    weight = piece.prior if family.is_linear else weight
    totals[0] = weight.sum()
    return piece._replace(weight=weight, slope=slope, totals=totals)


def _with_barrier(family: Family, theta: np.ndarray, strength: float, piece: Piece) -> Piece:
    eta = piece.eta(theta)
    terms = family.terms(eta, piece.y, piece.prior)
    add_barrier(family, strength, terms, eta, piece.y)
    concave = terms.curvature < 0
    weight = np.where(concave, terms.weight, terms.curvature)
    figures = [each.sum() for each in (weight, terms.loss, terms.pearson, concave)]
    totals = np.r_[figures, terms.slope @ piece.x]
    return piece._replace(weight=weight, slope=terms.slope.copy(), totals=totals)


def _add_totals(piece: Piece, totals: np.ndarray) -> None:
    totals += piece.totals


def _add_slopes(piece: Piece, by_level: np.ndarray) -> None:
    add_by_level(piece.codes, piece.slope, by_level)


@dataclass(frozen=True, eq=False)
class Point:
    """θ is the coefficients and then the effects. `rows` have their slopes and weights there.

    `concave` counts the rows whose weight stands in for a negative curvature.
    """

    theta: np.ndarray
    rows: Rows
    sums: Sums
    concave: float
    coefficients_gradient: np.ndarray

    @classmethod
    def of(
        cls,
        rows: Rows,
        family: Family,
        theta: np.ndarray,
        p: int,
        fisher: bool = False,
        barrier: float = 0.0,
    ) -> "Point":
        """The rows' weights are their observed curvatures, or else Fisher's expected ones."""
        if barrier:
            rows = rows.map(partial(_with_barrier, family, theta, barrier))
        else:
            rows = rows.map(partial(_evaluated, family, theta, not (fisher or family.is_canonical)))
        (totals,) = rows.total(zeros(_FIGURES + p), _add_totals, share=0)
        weight, loss, pearson, concave = totals[:_FIGURES].tolist()
        return cls(theta, rows, Sums(loss, pearson, weight), concave, totals[_FIGURES:])

    @cached_property
    def gradient(self) -> np.ndarray:
        levels = len(self.theta) - len(self.coefficients_gradient)
        (of_effects,) = self.rows.total(zeros(levels), _add_slopes)
        return np.r_[self.coefficients_gradient, of_effects]
