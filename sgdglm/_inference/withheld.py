"""The warnings for figures that are withheld, or that are given although they may not hold."""

from collections.abc import Callable

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import Inverse
from sgdglm._errors import warn
from sgdglm._models.fitted import Fitted

# A robust error below this share of the model's own has lost most of what it should measure.
_COLLAPSED = 0.5
_ALIASED = "depends on an aliased coefficient, which the data could not estimate."


def is_negative(fitted: Fitted, variances: np.ndarray) -> np.ndarray:
    """Only a two-way clustered variance can be below zero by more than rounding."""
    return (variances < 0) & (len(fitted.spec.formula.clusters) > 1)


def standard_errors(fitted: Fitted, variances: np.ndarray) -> np.ndarray:
    """NaN where a variance is negative."""
    return np.where(is_negative(fitted, variances), np.nan, np.sqrt(np.maximum(variances, 0)))


def is_cancelling(
    fitted: Fitted, variances: np.ndarray, under: Callable[[Covariance], np.ndarray]
) -> np.ndarray:
    """Which figures rest on coefficients whose scores cancel, as their collapsed variances show.

    `under` gives the same figures' variances under another covariance.
    """
    estimate = fitted.estimate
    if not estimate.uncertainty.cancelling or estimate.information is None:
        return np.zeros(variances.shape, dtype=bool)
    own = under(Inverse(estimate.information, estimate.dispersion))
    return np.asarray(variances < _COLLAPSED**2 * own)


def warn_of_cancelling(what: str) -> None:
    warn(
        f"There is no robust error, interval or p-value for {what}: the scores cancel for some of "
        "the coefficients or absorbed effects behind it, as they do for a level within one cluster."
    )


def warn_of_negative(what: str) -> None:
    warn(
        f"Two-way clustering gives a negative variance, and so no interval, for {what}. Cluster "
        "by one column."
    )


def warn_of_aliasing(what: str) -> None:
    warn(f"There is no estimate of {what}: it {_ALIASED}")


def warn_of_aliased_as_zero(what: str) -> None:
    """For a figure that is given all the same, as R gives it."""
    warn(f"The {what} {_ALIASED} It is taken as zero.")


def warn_of_separation(what: str) -> None:
    warn(
        f"Because of separation, there is no standard error, interval or p-value for {what}: some "
        "of the coefficients behind it have no finite estimate."
    )


def warn_of_edge(fitted: Fitted) -> None:
    if fitted.estimate.on_edge:
        warn(
            "The fit's maximum is on the edge of the link's range, where Wald intervals such as "
            "these don't hold."
        )
