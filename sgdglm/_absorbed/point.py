"""The loss of an absorbed model, and its value at given coefficients and effects."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._absorbed.numbering import Numbering
from sgdglm._absorbed.pieces import Piece, Rows
from sgdglm._family import Family
from sgdglm._kernels.levels import add_by_level
from sgdglm._solvers.problem import Progress
from sgdglm._sources.held import zeros

# Where a row's own curvature is negative, a step counts this share of its Fisher weight.
_LEAST_CURVATURE = 0.01
# Residuals whose squares are this small, relative to the response's, are rounding.
_EXACT = 1e-26
# How far rounding moves the loss, relative to the loss and to the size of its terms.
_LOSS_ROUNDING, _TERM_ROUNDING = 1e-13, 1e-15


class Point(NamedTuple):
    """Coefficients θ and effects α, with the rows' slopes and weights there.

    The loss is half the deviance, and NaN outside the link's domain. `concave` counts the rows
    whose weight stands in for a negative curvature.
    """

    theta: np.ndarray
    alpha: np.ndarray
    rows: Rows
    loss: float
    pearson: float
    concave: float


def _evaluated(
    family: Family, theta: np.ndarray, alpha: np.ndarray, fisher: bool, piece: Piece
) -> Piece:
    eta = piece.eta(theta, alpha)
    terms = family.terms(eta, piece.y, piece.prior)
    weight, concave = piece.prior if family.is_linear else terms.weight.copy(), 0
    if not (fisher or family.is_canonical):
        observed = terms.curvature
        concave = int(np.count_nonzero(observed < 0))
        weight = np.where(observed < 0, _LEAST_CURVATURE * weight, observed)
    totals = np.array([terms.loss.sum() + 0 * weight.sum(), terms.pearson.sum(), concave])
    return piece._replace(weight=weight, slope=terms.slope.copy(), totals=totals)


def _add_totals(piece: Piece, totals: np.ndarray) -> None:
    totals += piece.totals


def _add_gradient(piece: Piece, of_theta: np.ndarray, of_alpha: np.ndarray) -> None:
    of_theta += piece.slope @ piece.x
    add_by_level(piece.codes, piece.slope, of_alpha)


@dataclass(frozen=True, eq=False)
class AbsorbedProblem:
    """The loss of some rows, whose p columns have had the factors projected out.

    `level` is Σ w·ȳ²/V(ȳ) plus the null deviance: the size of the terms that make up the loss.
    """

    rows: Rows
    numbering: Numbering
    p: int
    family: Family
    df_resid: int
    level: float
    progress: Progress

    @property
    def has_unit_scale(self) -> bool:
        """Whether η has a natural unit, so that a move of much more than 1 is a long one."""
        return self.family.link_function.unitless

    def at(
        self, theta: np.ndarray, alpha: np.ndarray, fisher: bool = False, rows: Rows | None = None
    ) -> Point:
        """The rows' weights are their observed curvatures, or else Fisher's expected ones."""
        rows = (rows or self.rows).map(partial(_evaluated, self.family, theta, alpha, fisher))
        return Point(theta, alpha, rows, *rows.total(zeros(3), _add_totals, share=0)[0].tolist())

    def gradient(self, point: Point) -> np.ndarray:
        of_theta, of_alpha = point.rows.total(zeros(self.p, self.numbering.size), _add_gradient)
        return np.r_[of_theta, of_alpha]

    def is_exact(self, point: Point) -> bool:
        return self.family.estimates_dispersion and point.pearson <= _EXACT * self.level

    def dispersion(self, point: Point) -> float:
        """Pearson's estimate. With no degrees of freedom it only sets the scale for stopping."""
        return point.pearson / max(self.df_resid, 1) if self.family.estimates_dispersion else 1.0

    def rounding(self, point: Point) -> float:
        """How much of a change in the loss could be rounding."""
        if self.family.name == "gaussian":  # its terms are residuals, and not differences
            return _LOSS_ROUNDING * point.loss + _TERM_ROUNDING * np.sqrt(point.loss * self.level)
        return _LOSS_ROUNDING * abs(point.loss) + _TERM_ROUNDING * self.level
