"""Profile-likelihood intervals, as R's confint gives them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sgdglm._algebra.covariance import variances
from sgdglm._design.matrix.basis import picking
from sgdglm._errors import SgdglmError, listed, warn
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.handle import Handle
from sgdglm._inference.testing.refits import Refitter, check_likelihood, refitting
from sgdglm._models.fitted import Fitted

# The root of the deviance is all but straight, so one more secant step from this near is exact.
_CLOSE = 0.01
_MOST_STEPS = 25
# A step goes at most this many times as far out as the last, in case the profile is flat.
_GROWTH = 3


def _limit(refitter: Refitter, index: int, beta: float, unit: float, target: float) -> float:
    """Where the signed root of the deviance reaches the target, in steps of `unit` from beta."""
    inside, outside, last, at = 0.0, np.inf, (0.0, 0.0), target
    for _ in range(_MOST_STEPS):
        try:
            rise = refitter.pinned(index, beta + at * unit).criterion - refitter.full.criterion
        except SgdglmError:  # past the edge of the link's domain
            outside, at = at, (inside + at) / 2
            continue
        root = np.sqrt(max(rise, 0) / refitter.scale)
        inside, outside = (at, outside) if root < target else (inside, at)
        slope = (root - last[1]) / (at - last[0])
        following = at + (target - root) / slope if slope > 0 else np.inf
        if abs(root - target) < _CLOSE and slope > 0:
            return float(beta + following * unit)
        last, following = (at, root), min(following, _GROWTH * at)
        at = following if inside < following < outside else (inside + outside) / 2
    return np.nan


def profile_intervals(fitted: Fitted, handle: Handle, alpha: float) -> pd.DataFrame:
    """Like R, it takes the normal quantile even where the dispersion is estimated."""
    target = -float(ndtri(check_alpha(alpha) / 2))
    check_likelihood(fitted, "A profile interval")
    estimate, names = fitted.estimate, fitted.names
    beta = estimate.basis.to_user(estimate.theta)
    limits, failed = np.full((len(names), 2), np.nan), []
    with refitting(fitted, handle) as refitter:
        for index, column in enumerate(estimate.column_indices):
            if column in estimate.separated or column >= len(names):
                continue
            variance = variances(refitter.inverse, picking(estimate.basis, np.array([index])))
            se = np.sqrt(estimate.dispersion * variance[0])
            limits[column] = [_limit(refitter, index, beta[index], u, target) for u in (-se, se)]
            if np.isnan(limits[column]).any():
                failed.append(names[column])
    if failed:
        warn(f"The profile of {listed(failed)} does not reach the interval's limit, so it is NaN.")
    return pd.DataFrame(limits, names, ["lower", "upper"])
