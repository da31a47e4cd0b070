"""How far the quadratics have led the fit from the MLE, and whether the newest rows differ.

A part's quadratic is right only near the θ at which it was formed. The earlier rows are gone, so
what their quadratics miss as θ moves on can't be summed. But the new rows show how much the same
move makes a quadratic miss. That gives two estimates, of which the larger is reported:

- The miss in the new rows' gradient, carried over to the earlier rows in proportion to their
  information. This sees a rare level, if the new rows have it.
- The miss for each unit of squared move, times the earlier rows' squared moves. This holds even
  where the new rows are at other levels than the earlier ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from sgdglm._algebra.curvature import Cholesky, CurvatureMatrix
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.history import Change, Drift
from sgdglm._models.adding.earlier import Earlier
from sgdglm._objectives.objective import Detail, Objective, Sums

# Some rows say nothing of a direction in which they have less than this share of the information.
_UNINFORMED = 1e-9
# Where the new rows say little, this much of the earlier rows' information a row steadies them.
_STEADYING = 0.03
# For its size, a move misses at most this many times as much in the earlier rows as in the new.
_MOST_MISS = 2.0
# The second estimate fell to 0.7 of the true gap on flights that came carrier by carrier.
_MARGIN = 1.25
# Mean rows give their rows' gradient to within about this share.
_MEAN_ROWS_MISS = 0.1
# With fewer rows than this to a coefficient, a sum of their residuals is mostly noise.
_FEW_ROWS = 50


class Compared(NamedTuple):
    """The earlier rows beside the new ones, at the θ of both."""

    drift: Drift
    change: float  # twice the loss that separate coefficients for the two would save
    df: int  # the directions that both inform


class _Move(NamedTuple):
    """The earlier rows' view of an update. Directions that they don't inform have no part in it."""

    step: np.ndarray  # from their last estimate to the new one
    lag: np.ndarray  # from the mean θ of their quadratics to their last estimate
    ridge: np.ndarray  # small enough to matter only where some rows have no information
    steadying: CurvatureMatrix


def _rank(part: CurvatureMatrix, ridge: np.ndarray) -> int:
    """Each direction that a ridge alone holds up adds one to the trace of ridge × inverse."""
    return round(len(ridge) - ridge @ part.stable_factor(ridge).inverse().diagonal())


def are_few(rows: int, coefficients: int) -> bool:
    """Whether the new rows' residuals are too few to stand for the earlier rows'."""
    return rows < _FEW_ROWS * coefficients


def informed(earlier: Earlier, whole: CurvatureMatrix) -> Cholesky:
    """Solves with the earlier rows' information, leaving alone the directions that it lacks."""
    return (earlier.quadratic.information + whole.times(_UNINFORMED)).cholesky


def compared(rows: Objective, earlier: Earlier, estimate: Estimate, nobs: int) -> Compared:
    """`estimate` is that of the earlier rows together with the new `rows`, which number `nobs`."""
    old, drift, theta = earlier.quadratic.information, earlier.drift, estimate.theta
    whole = estimate.information
    assert whole is not None
    ridge = _UNINFORMED * np.abs(whole.main_diagonal()) + np.finfo(float).tiny
    pull = old @ (theta - earlier.quadratic.centre)
    solver = informed(earlier, whole)
    steadying = old.times(_STEADYING * nobs / (estimate.nobs - nobs))
    move = _Move(solver.solve(pull), solver.solve(drift.lag), ridge, steadying)

    at = rows.sums(theta, Detail.INFORMATION)
    own = at.gradient @ at.information.stable_factor(ridge).solve(at.gradient)
    df = _rank(old, ridge) + _rank(at.information, ridge) - len(theta)
    if not rows.traits.linear:
        with np.errstate(all="ignore"):
            drift = _drifted(rows, old, drift, move, theta, at, nobs)
    if earlier.mean_loss is not None:
        unsure = _MEAN_ROWS_MISS * earlier.mean_loss.sums(theta, Detail.GRADIENT).gradient
        drift = drift._replace(missed=drift.missed + unsure)
    spread = max(drift.spread + move.step @ (2 * drift.lag + pull), 0.0)
    drift = drift._replace(lag=drift.lag + pull, spread=float(spread))
    return Compared(drift, float(move.step @ pull + own), df)


def _drifted(
    rows: Objective,
    old: CurvatureMatrix,
    drift: Drift,
    move: _Move,
    theta: np.ndarray,
    at: Sums,
    nobs: int,
) -> Drift:
    """With `missed` and `bend` brought up to date."""
    step, lag, ridge, steadying = move
    anchors = [earlier := theta - step - lag, theta]
    by_hessian = not rows.traits.canonical and are_few(nobs, len(theta))
    if not (rows.traits.canonical or by_hessian):
        # The curvature then depends on the residuals, which balance only at a part's own optimum.
        anchors.insert(
            0, theta - (at.information + steadying).stable_factor(ridge).solve(at.gradient)
        )
    for anchor in anchors:  # the first that the new rows allow
        there = rows.sums(anchor, Detail.INFORMATION)
        start = rows.sums(anchor + lag, Detail.GRADIENT) if lag.any() else there
        end = at if anchor is earlier else rows.sums(anchor + lag + step, Detail.GRADIENT)
        if there.is_finite() and start.is_finite() and end.is_finite():
            break
    else:
        return drift._replace(missed=np.full(len(theta), np.inf))
    new = there.information
    solver = (new + steadying).stable_factor(ridge)
    # The observed curvature takes up the residuals' noise, and leaves only how the loss bends.
    curvature = rows.sums(anchor, Detail.HESSIAN).information if by_hessian else new

    def squared(v: np.ndarray, metric: CurvatureMatrix) -> float:
        return abs(float(v @ (metric @ v)))

    if not (squared(step, new) > 0 and squared(step, old) > 0):
        return drift
    # The move of η by which the new rows' quadratic errs, as coefficients.
    error = solver.solve(end.gradient - start.gradient - curvature @ step)
    sizes = [squared(error, metric) / squared(step, metric) for metric in (new, old)]
    error *= min(1.0, _MOST_MISS * np.sqrt(sizes[0] / sizes[1])) if sizes[1] > 0 else 1.0

    total, weight = lag + step, squared(step, old)
    whole_error = solver.solve(end.gradient - there.gradient - curvature @ total)
    bend = np.sqrt(squared(whole_error, new) * nobs) / squared(total, new)
    bend = (drift.bend * drift.spread + np.nan_to_num(bend) * weight) / (drift.spread + weight)
    return drift._replace(missed=drift.missed + old @ error, bend=float(bend))


def with_distance(estimate: Estimate, drift: Drift) -> Estimate:
    """With its distance now to the MLE of all the rows."""
    distance = estimate.run.distance + _distance(drift, estimate)
    return replace(estimate, run=replace(estimate.run, distance=distance))


def _distance(drift: Drift, estimate: Estimate) -> float:
    """The estimated gap that the quadratics leave, in standard errors."""
    assert estimate.information is not None
    if not np.isfinite(drift.missed).all():
        return np.inf
    carried = abs(drift.missed @ estimate.information.cholesky.solve(drift.missed))
    square = max(carried, (_MARGIN * drift.bend * drift.spread) ** 2 / estimate.nobs)
    return float(np.sqrt(square / estimate.dispersion)) if square else 0.0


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
