"""What the shared Newton's method must know about a model with very many effects."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sgdglm._family import Family
from sgdglm._fitting.preparing.start import Null, unit_of
from sgdglm._models.absorbed.information import Information
from sgdglm._models.absorbed.objective import AbsorbedGlm
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._models.absorbed.point import NO_SLOPE
from sgdglm._models.absorbed.separation import SeparatedRows, fading_gain, separating_direction
from sgdglm._objectives.objective import Sums
from sgdglm._solvers.problem import AIM, DEFAULT_TOL, STILL_MOVING, Problem
from sgdglm._sources.held import Totals, zeros

# Residuals whose squares are this small, relative to the response's, are rounding.
_EXACT = 1e-26
# How far rounding moves the loss, relative to the loss and to the size of its terms.
_LOSS_ROUNDING, _TERM_ROUNDING = 1e-13, 1e-15
# In units of η: the most that a step may move one effect, and one row, without a second look.
_LONGEST_EFFECT, _LONGEST_ROW = 2.0, 4.0
# Separation is looked into once fading rows give this share of a step's gain. After a false alarm,
# the gain must fall to that share of itself.
_MOSTLY, _LOOK_AGAIN = 0.9, 0.1
# A null deviance below this a row makes standard errors too wide a measure for separation to show.
_SMALL_DEVIANCE = 0.01


def _note_longest(family: Family, step: np.ndarray, piece: Piece, longest: np.ndarray) -> None:
    """A row that only an infinite η fits can't overshoot, nor matter once its slope is gone."""
    move = piece.times(step)
    far = np.flatnonzero(np.abs(move) > _LONGEST_ROW)
    move, slope = move[far], piece.slope[far]
    harmless = family.needs_infinite_eta(piece.y[far]) & (
        (move * slope < 0) | (np.abs(slope) < NO_SLOPE * piece.prior[far])
    )
    np.maximum(longest, np.abs(move[~harmless]).max(initial=0), out=longest)


def _longer(first: Totals, second: Totals) -> Totals:
    return (np.maximum(first[0], second[0]),)


@dataclass(frozen=True, eq=False)
class AbsorbedProblem(Problem):
    objective: AbsorbedGlm
    tol: float = field(kw_only=True)
    false_alarms: list[float] = field(default_factory=list)  # the gain at each

    @classmethod
    def of(
        cls, objective: AbsorbedGlm, start: np.ndarray, at_start: Sums, null: Null, tol: float
    ) -> "AbsorbedProblem":
        """Separation shows only near the MLE, so where it is possible `tol` may be tightened."""
        setup = objective.setup
        if setup.response.boundary:
            share = null.deviance / setup.nobs / _SMALL_DEVIANCE
            is_small = 0 < share < 1 and not objective.family.estimates_dispersion
            tol = min(tol, DEFAULT_TOL * (share**0.5 if is_small else 1))
        extent = np.r_[setup.widths, np.ones(setup.numbering.size)]
        return cls(
            objective=objective,
            start=start,
            at_start=at_start,
            baseline=null.deviance / 2,
            level=null.level + null.deviance,
            reach=extent,
            extent=extent,
            nobs=setup.nobs,
            progress=setup.progress,
            unit=unit_of(objective.family, null.mean_eta),
            tol=tol,
        )

    @property
    def df_resid(self) -> int:
        return self.objective.setup.df_resid

    def curvature(self, theta: np.ndarray, at: Sums) -> Information:
        return self.objective.information(theta)

    def is_near(self, at: Sums, gap: np.ndarray, squared: float, tol: float) -> bool:
        """A certificate costs a projection of the columns, so it is tried only within `tol`."""
        return self.objective.traits.linear or self.in_errors(at, squared) <= AIM * tol

    def inspect(self, theta: np.ndarray, at: Sums, gap: np.ndarray, squared: float) -> None:
        """Raise `SeparatedRows` if Newton's step shows some."""
        setup, family, gain = self.objective.setup, self.objective.family, at.gradient @ gap
        if not (setup.response.boundary and family.link_function.unitless):
            return
        moves = np.r_[setup.coefficients(gap), gap[setup.p :]]
        is_new = gain < _LOOK_AGAIN * min(self.false_alarms, default=np.inf)
        if not (is_new and self.largest_move(moves) > STILL_MOVING):
            return
        point, is_last = self.objective.at(theta), self.is_near(at, gap, squared, self.tol)
        if fading_gain(family, point, -gap) > (0 if is_last else _MOSTLY * gain):
            if direction := separating_direction(setup, family, point, -gap):
                raise SeparatedRows(direction, theta)
            self.false_alarms.append(gain)

    def trial_steps(self, theta: np.ndarray, at: Sums, step: np.ndarray) -> list[np.ndarray]:
        """Among millions of levels some always ask for far too long a step.

        The total loss would not notice. They are first cut short one by one, so that they don't
        hold back the rest.
        """
        family, p = self.objective.family, self.objective.setup.p
        if not family.link_function.unitless or np.abs(step[p:]).max() <= _LONGEST_EFFECT:
            return [step]
        note = partial(_note_longest, family, step)
        (longest,) = self.objective.at(theta).rows.total(zeros(()), note, _longer)
        if longest <= _LONGEST_ROW:
            return [step]
        clipped = np.r_[step[:p], np.clip(step[p:], -_LONGEST_EFFECT, _LONGEST_EFFECT)]
        return [clipped, step * (_LONGEST_ROW / longest)]

    def is_exact(self, at: Sums) -> bool:
        return self.objective.traits.estimates_dispersion and at.pearson <= _EXACT * self.level

    def rounding(self, loss: float) -> float:
        if self.objective.family.name == "gaussian":  # its terms are residuals, not differences
            return _LOSS_ROUNDING * loss + _TERM_ROUNDING * float(np.sqrt(loss * self.level))
        return _LOSS_ROUNDING * abs(loss) + _TERM_ROUNDING * self.level
