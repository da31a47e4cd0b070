"""Solving again: until what a solve holds fixed has settled, and until the printed errors agree."""

from dataclasses import replace

import numpy as np

from sgdglm._design.matrix.basis import user_variances
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.variance import Variance, with_variance
from sgdglm._models.model import Prepared, Round

# What is held fixed has settled when a round moves it by this share of `tol` standard errors.
SETTLED = 0.1
# A robust error below this share of the model's is zero but for rounding.
_NO_ERROR = 1e-4
_MOST_TIGHTENINGS = 3


def _within(estimate: Estimate, distance: float, tol: float) -> Estimate:
    """The estimate, if it is also that far from the optimum by another measure."""
    run, distance = estimate.run, max(estimate.run.distance, distance)
    return replace(
        estimate, run=replace(run, distance=distance, converged=distance < tol and run.converged)
    )


def settled(prepared: Prepared, options: Options) -> Round:
    """The outer loop: solve in rounds, moving what is held fixed after each."""
    for _ in range(prepared.most_rounds):
        found = prepared.solve(options)
        if found.change <= SETTLED * options.tol:
            return found
        prepared = found.prepared
    return found._replace(estimate=_within(found.estimate, found.change, SETTLED * options.tol))


def _worst_gap(found: Round, robust: Estimate) -> float:
    """The largest of the coefficients' gaps to the optimum, each in its own robust error."""
    basis = robust.basis
    own, printed = (
        user_variances(basis, e.uncertainty.covariance) for e in (found.estimate, robust)
    )
    gaps = np.abs(basis.to_user(robust.gap)) + found.gap_error * np.sqrt(np.abs(own))
    # A separated coefficient has no optimum, and a negative variance gives no interval.
    shown = ~np.isin(robust.column_indices, robust.separated) & (printed >= 0) & (own > 0)
    errors = np.sqrt(np.maximum(printed, _NO_ERROR**2 * own)[shown])
    return float((gaps[shown] / errors).max(initial=0))


def certified(prepared: Prepared, variance: Variance | None, options: Options) -> Round:
    """A fit with that variance, within `tol` of the optimum in the errors that it prints.

    Robust errors can be far smaller than the model's. The fit then goes on to a tighter `tol`.
    """
    found = settled(prepared, options)
    if variance is None:
        return found
    for left in reversed(range(_MOST_TIGHTENINGS)):
        robust = with_variance(found.prepared.scores(found.estimate), variance)
        worst, plain = _worst_gap(found, robust), found.estimate
        if worst < options.tol or not plain.run.converged or not left:
            break
        tighter = replace(options, tol=plain.run.distance * options.tol / worst / 10)
        found = settled(found.prepared, tighter)
        found = found._replace(estimate=found.estimate.having(plain.findings))
    return found._replace(estimate=_within(robust, worst, options.tol))
