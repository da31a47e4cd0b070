"""How far the quadratics have led the fit from the MLE, and whether the newest rows differ.

A part's quadratic is right only near the θ at which it was formed. The earlier rows are gone, so
what their quadratic misses as θ moves on can't be summed. But the new rows show how much such a
move takes from a quadratic, and that is carried over in proportion to the information.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from sgdglm._adding.earlier import Earlier
from sgdglm._algebra.curvature import Bordered
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.history import Change, Drift
from sgdglm._objectives.objective import Detail, Objective

# Some rows say nothing of a direction in which they have less than this share of the information.
_UNINFORMED = 1e-9


class Compared(NamedTuple):
    """The earlier rows beside the new ones, at the θ of both."""

    drift: Drift
    change: float  # twice the loss that separate coefficients for the two would save
    df: int  # the directions that both inform


def _rank(part: Bordered, ridge: np.ndarray) -> int:
    """Each direction that a ridge alone holds up adds one to the trace of ridge × inverse."""
    return round(len(ridge) - ridge @ part.stable_factor(ridge).inverse().diagonal())


def compared(rows: Objective, earlier: Earlier, estimate: Estimate) -> Compared:
    """`estimate` is that of the earlier rows and the new `rows` together."""
    old, drift = earlier.quadratic.information, earlier.drift
    theta, whole = estimate.theta, estimate.information
    assert whole is not None
    ridge = _UNINFORMED * whole.main_diagonal() + np.finfo(float).tiny
    # Directions that the earlier rows don't inform, such as a new level's, are left as they are.
    pull, solver = (
        old @ (theta - earlier.quadratic.centre),
        (old + whole.times(_UNINFORMED)).cholesky,
    )
    move, lag = solver.solve(pull), solver.solve(drift.lag)

    at = rows.sums(theta, Detail.INFORMATION)
    missed = drift.missed
    if not rows.traits.linear:
        anchored = rows.sums(theta - move - lag, Detail.INFORMATION).information
        before = rows.sums(theta - move, Detail.GRADIENT).gradient
        remainder = at.gradient - before - anchored @ move
        if np.isfinite(remainder).all():
            missed = missed + old @ (anchored + old.times(1e-6)).stable_factor(ridge).solve(
                remainder
            )

    change = move @ pull + at.gradient @ at.information.stable_factor(ridge).solve(at.gradient)
    df = _rank(old, ridge) + _rank(at.information, ridge) - len(theta)
    return Compared(Drift(drift.lag + pull, missed), float(change), df)


def distance(drift: Drift, estimate: Estimate) -> float:
    """The estimated gap that the quadratics leave, in standard errors."""
    assert estimate.information is not None
    square = drift.missed @ estimate.information.cholesky.solve(drift.missed)
    return float(np.sqrt(abs(square) / estimate.dispersion)) if square else 0.0


def tested(change: float, df: int, estimate: Estimate, scaled: bool) -> Change | None:
    """The score test of equal coefficients. For a linear model it is Chow's F test."""
    pearson, df_resid = estimate.pearson, estimate.df_resid
    if df <= 0 or not np.isfinite(change):
        return None
    if not scaled:
        return Change(change, df, float(chdtrc(df, change)))
    if df_resid <= df or not pearson > change:
        return None
    statistic = change / df / ((pearson - change) / (df_resid - df))
    return Change(statistic, df, float(fdtrc(df, df_resid - df, statistic)))
