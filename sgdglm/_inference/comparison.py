"""statsmodels' MLE on the same design, for comparison only."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Unknown
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import NORMAL, STUDENT, Uncertainty
from sgdglm._fitting.variances.variance import variance_of, with_variance
from sgdglm._inference import coefficients
from sgdglm._inference.handle import Handle
from sgdglm._models.fitted import Fitted
from sgdglm._models.peer import Peer, PeerFailed

# Unasked, the comparison runs up to a few seconds' work and a few hundred megabytes.
_AUTO_WORK, _AUTO_VALUES = 2e9, 1e7
# statsmodels holds about ten copies of the design, so past this many values it won't fit in memory.
_MOST_VALUES = 2e8


@dataclass(frozen=True, eq=False)
class Mle:
    """By position in the formula. Where statsmodels failed, they are NaN and `failure` says how."""

    estimate: np.ndarray
    se: np.ndarray
    df: int | None
    failure: str | None = None


def _size(fitted: Fitted) -> tuple[int, int]:
    """The rows and the coefficients of statsmodels' model, dummies included."""
    return fitted.estimate.nobs, fitted.estimate.rank + fitted.estimate.absorbed


def _peer(fitted: Fitted) -> Peer | str:
    """The model's peer, or why statsmodels can't fit it."""
    (n, p), peer = _size(fitted), fitted.model.peer(fitted)
    if isinstance(peer, str) or max(n, p) * p <= _MOST_VALUES:
        return peer
    return (
        f"The data don't fit in memory for statsmodels: {peer.design} is {n:,} x {p:,}, past the "
        f"limit of {_MOST_VALUES:,.0f} values."
    )


def why_not_unasked(fitted: Fitted) -> str | None:
    """Why a summary leaves the comparison out by default, if it does."""
    (n, p), peer = _size(fitted), _peer(fitted)
    if isinstance(peer, str):
        return peer
    is_quick = n * p * p * peer.slowness <= _AUTO_WORK and n * p <= _AUTO_VALUES
    return None if is_quick else "not run on a design this large; summary(compare=True) runs it"


def fit_mle(fitted: Fitted, handle: Handle) -> Mle:
    """With the fit's own kind of errors."""
    if isinstance(peer := _peer(fitted), str):
        raise SgdglmError(peer)
    nothing = np.full(len(fitted.names), np.nan)
    with handle.open(fitted) as rows, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # its score is checked instead
        try:
            scores, variance = peer.fit(fitted, rows.source), variance_of(fitted.options, rows.spec)
            theirs = scores.estimate if variance is None else with_variance(scores, variance)
        except PeerFailed as where:
            failure = f"statsmodels failed to find the MLE: it stopped {where}."
            return Mle(nothing, nothing, None, failure)
        except SgdglmError:
            raise
        except (ValueError, IndexError, ArithmeticError, np.linalg.LinAlgError) as error:
            return Mle(nothing, nothing, None, f"statsmodels failed to fit this model: {error}")
    found = coefficients.table(replace(fitted, estimate=theirs))
    found.iloc[fitted.estimate.separated] = np.nan
    return Mle(found["estimate"].to_numpy(), found["se"].to_numpy(), theirs.uncertainty.df)


def comparison(fitted: Fitted, mle: Mle, alpha: float = 0.05) -> pd.DataFrame:
    table = coefficients.table(fitted, alpha)[["estimate", "se", "lower", "upper"]]
    distribution = Uncertainty(Unknown(0), "", NORMAL if mle.df is None else STUDENT, mle.df)
    half = coefficients.critical_value(distribution, alpha) * mle.se
    return table.assign(
        mle_estimate=mle.estimate,
        mle_se=mle.se,
        mle_lower=mle.estimate - half,
        mle_upper=mle.estimate + half,
        difference_in_se=(table["estimate"] - mle.estimate) / mle.se,
        width_ratio=(table["upper"] - table["lower"]) / (2 * half),
    )
