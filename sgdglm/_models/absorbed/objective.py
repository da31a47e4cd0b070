"""The loss of an absorbed model, and its value at given coefficients and effects."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._family import Family
from sgdglm._kernels.evaluating import evaluate
from sgdglm._kernels.levels import add_by_level
from sgdglm._kernels.likelihood import row_codes
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._solvers.problem import Progress
from sgdglm._sources.held import zeros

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
    theta_gradient: np.ndarray


def _evaluated(
    family: Family, theta: np.ndarray, alpha: np.ndarray, fisher: bool, piece: Piece
) -> Piece:
    m, totals = len(piece.y), np.zeros(3 + len(theta))
    slope, weight = np.empty(m), np.empty(0 if family.is_linear else m)
    offset = np.empty(0) if piece.offset is None else piece.offset
    rows, observed = (
        (piece.codes, piece.x, piece.y, piece.prior, offset),
        not (fisher or family.is_canonical),
    )
    evaluate(row_codes(*family.codes), rows, theta, alpha, observed, slope, weight, totals)
    return piece._replace(weight=weight if len(weight) else piece.prior, slope=slope, totals=totals)


def _add_totals(piece: Piece, totals: np.ndarray) -> None:
    totals += piece.totals


def _add_gradient(piece: Piece, of_alpha: np.ndarray) -> None:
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
        (totals,) = rows.total(zeros(3 + len(theta)), _add_totals, share=0)
        loss, pearson, concave = totals[:3].tolist()
        return Point(theta, alpha, rows, loss, pearson, concave, totals[3:])

    def gradient(self, point: Point) -> np.ndarray:
        (of_alpha,) = point.rows.total(zeros(self.numbering.size), _add_gradient)
        return np.r_[point.theta_gradient, of_alpha]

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
