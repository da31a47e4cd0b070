"""A model's peer: statsmodels' fit of the same rows, which the summary sets beside ours."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Dense
from sgdglm._fitting.estimate import NORMAL, STUDENT, Estimate, Uncertainty
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._objectives.objective import Scored, Sums
from sgdglm._sources.source import Source

if TYPE_CHECKING:
    from sgdglm._models.fitted import Fitted

# statsmodels has failed if it stops further than this from the maximum, in standard errors.
_FAILED = 0.05


class Peer(NamedTuple):
    """`fit` gives the scores of our estimate with the peer's θ and covariance in place of its own.

    From those, the peer gets the same kind of errors as the fit has.
    """

    fit: Callable[[Fitted, Source], Scores]
    slowness: float = 1.0  # its time over that of its GLM, on a design of the same size
    design: str = "the design"  # what it must hold in memory, for a message


class PeerFailed(Exception):
    """Where statsmodels stopped, if that is not the maximum."""


def check_distance(at: Sums, dispersion: float) -> None:
    if not at.is_finite():
        raise PeerFailed("outside the link's domain")
    gap = np.linalg.lstsq(at.information.matrix(), at.gradient, rcond=None)[0]
    distance = np.sqrt(abs(at.gradient @ gap) / dispersion) if dispersion > 0 else 0.0
    if distance > _FAILED:
        raise PeerFailed(f"{distance:.3g} standard errors from the maximum")


def in_place_of(estimate: Estimate, theta: np.ndarray, covariance: np.ndarray) -> Estimate:
    df = estimate.df_resid if estimate.family.estimates_dispersion else None
    uncertainty = Uncertainty(Dense(covariance), "", NORMAL if df is None else STUDENT, df)
    return replace(estimate, theta=theta, uncertainty=uncertainty)


def checked_scores(
    estimate: Estimate, objective: Scored, theta: np.ndarray, covariance: np.ndarray
) -> Scores:
    """At the peer's θ, which must be the maximum of our own objective."""
    at = objective.sums(theta, objective.traits.errors_from)
    check_distance(at, estimate.dispersion)
    if estimate.separation is None and at.loss > estimate.deviance / 2 + estimate.dispersion:
        raise PeerFailed("at a lower maximum of the likelihood")
    theirs = replace(in_place_of(estimate, theta, covariance), information=at.information)
    return SourceScores(theirs, objective)
