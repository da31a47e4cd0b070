"""The path of a penalized fit: its strengths, and the held-out deviance at each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Finding
from sgdglm._fitting.shrinkage import ONE_SE, Shrinkage
from sgdglm._models.extras import Extras

# The deviance is still falling if its last fall is over this share of its standard error.
_FALLING = 0.01
_PAST_THE_EDGE = (
    "some held-out row gets a mean that the family can't have. Use a link that has no edge, such "
    "as log or logit."
)


@dataclass(frozen=True, eq=False)
class Path(Extras):
    """The arrays have an entry for each strength, largest first. `chosen` is the fit's.

    `traces` are the standardized coefficients along the path, of the fit's largest few.
    """

    strengths: np.ndarray
    nonzero: np.ndarray
    cv_deviance: np.ndarray
    cv_se: np.ndarray
    chosen: int
    folds: int
    traces: dict[str, np.ndarray]

    @property
    def strength(self) -> float:
        return float(self.strengths[self.chosen])

    def table(self) -> pd.DataFrame:
        columns = {"strength": self.strengths, "nonzero": self.nonzero}
        return pd.DataFrame(columns | {"cv_deviance": self.cv_deviance, "cv_se": self.cv_se})

    def findings(self) -> Iterator[Finding]:
        """A warning if a smaller strength might have been better, but could not be judged."""
        deviance, best = self.cv_deviance, int(np.argmin(self.cv_deviance))
        strength, beyond = self.strengths[best], deviance[best + 1 :]
        if len(beyond):
            if np.isinf(beyond[0]):
                yield Finding(
                    f"The best strength, {strength:.3g}, may be too large: at the next smaller "
                    f"one, {_PAST_THE_EDGE}"
                )
        elif best and strength and deviance[-2] - deviance[-1] > _FALLING * self.cv_se[-1]:
            yield Finding(
                f"The best strength is the smallest one tried, {strength:.3g}, and the "
                "held-out deviance is still falling. Give strength= a list that goes lower."
            )


def path_of(extras: Extras) -> Path:
    if not isinstance(extras, Path):
        raise SgdglmError('Only a fit with a penalty has a path. Fit with penalty="lasso".')
    return extras


def held_out_deviance(losses: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row's mean and its standard error, from losses by strength and fold, and folds' weights.

    It is infinite at a strength that gives some held-out row a mean that it can't have.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        by_fold, shares = 2 * losses / weights, weights / weights.sum()
        mean = by_fold @ shares
        se = np.sqrt((by_fold - mean[:, None]) ** 2 @ shares / (len(weights) - 1))
    return np.where(np.isnan(mean), np.inf, mean), se


def choice(deviance: np.ndarray, se: np.ndarray, shrinkage: Shrinkage) -> int:
    best = int(np.argmin(deviance))
    if np.isinf(deviance[best]):
        raise SgdglmError(f"At every strength, {_PAST_THE_EDGE}")
    within = se[best] if shrinkage.strength == ONE_SE else 0.0
    return int(np.argmax(deviance <= deviance[best] + within))
