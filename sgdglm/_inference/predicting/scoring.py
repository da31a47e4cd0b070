"""How well a fit predicts rows whose response is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from sgdglm._design.matrix.block import Block
from sgdglm._errors import choose, warn
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.held_out import scored_rows
from sgdglm._inference.predicting.means import MeanFunction
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.predictors import Linear
from sgdglm._sources.source import add_fields

# Past this many rows, probabilities whose log odds agree to `_TIE` count as tied in the AUC. Log
# odds stop at ±`_SURE`, so that far fewer are left.
_MOST_RANKED, _TIE, _SURE = 4_000_000, 1e-4, 40


@dataclass(frozen=True, eq=False)
class _Ranking:
    """Pieces of (log odds, weight of events, weight of the rest), for the AUC."""

    pieces: list[np.ndarray]
    size: int

    def __add__(self, other: "_Ranking") -> "_Ranking":
        both = _Ranking(self.pieces + other.pieces, self.size + other.size)
        if both.size <= _MOST_RANKED:
            return both
        odds, events, rest = np.hstack(both.pieces)
        merged = _tied(np.rint(np.clip(odds, -_SURE, _SURE) / _TIE) * _TIE, events, rest)
        return _Ranking([merged], merged.shape[1])

    def auc(self) -> float:
        """The chance that an event is ranked above a non-event. A tie counts half."""
        _, events, rest = _tied(*np.hstack(self.pieces))
        pairs = events.sum() * rest.sum()
        return float(events @ (np.cumsum(rest) - rest / 2) / pairs) if pairs else np.nan


def _tied(odds: np.ndarray, events: np.ndarray, rest: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(odds, return_inverse=True)
    return np.array([distinct, np.bincount(which, events), np.bincount(which, rest)])


class _Sums(NamedTuple):
    nobs: float
    weight: float
    deviance: float
    squared: float | None  # errors of the predicted probability, by trial
    ranking: _Ranking | None


def _block_sums(means: MeanFunction, binary: bool, block: Block) -> _Sums:
    eta = means.eta(Linear.beside(means.predictors, block))
    y, weights, likelihood = block.y, block.weights, means.likelihood
    squared = ranking = None
    if binary:
        mu = np.clip(likelihood.means(eta).value[0], 0, 1)
        squared = float(weights @ (y * (1 - mu) ** 2 + (1 - y) * mu**2))
        ranking = _Ranking([np.array([logit(mu), weights * y, weights * (1 - y)])], len(y))
    deviance = likelihood.deviances(eta, block).sum()
    return _Sums(block.observations, weights.sum(), deviance, squared, ranking)


def score(
    fitted: Fitted,
    rows: Callable[[], Handle],
    data: Any = None,
    *,
    offset: Any = None,
    weights: Any = None,
    unseen: str = "error",
    read_options: Mapping[str, Any] | None = None,
) -> pd.Series:
    """The figures of the same names that a fit has, for its predictions of these rows."""
    fitted.require(limits.SCORE)
    unseen = choose("unseen", unseen, ["error", "nan"])
    estimate, family, means = fitted.estimate, fitted.estimate.family, MeanFunction.of(fitted)
    binary = family.is_binomial and not (family.estimates_dispersion and estimate.grouped)
    with scored_rows(fitted, rows, data, offset, weights, unseen, read_options) as source:
        scorer = fitted.model.scorer(fitted, source)
        sums = fitted.working(source).reduce(
            partial(_block_sums, means, binary), combine=add_fields
        )
        if not np.isfinite(deviance := max(sums.deviance, 0.0)):
            warn(
                "The deviance is not finite: for some of these rows, the fit predicts a mean that "
                f"can't give their response, or that the {family.name} family can't have."
            )
        with np.errstate(all="ignore"):
            figures = {"nobs": sums.nobs, "deviance": deviance} | scorer(deviance)
    if binary:
        figures |= {"auc": sums.ranking.auc(), "brier": sums.squared / sums.weight}
    return pd.Series(figures, dtype=float)


class Predicted(NamedTuple):
    """Responses beside their predictions, as (outcome, row). The rows are in no fixed order."""

    observed: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    outcomes: tuple[Any, ...] | None


def _block_compared(means: MeanFunction, block: Block) -> list[np.ndarray]:
    predicted = means.likelihood.means(means.eta(Linear.beside(means.predictors, block))).value
    one = means.likelihood.outcomes is None
    observed = block.y if one else block.y == np.arange(len(predicted))[:, None]
    return [np.vstack([observed, predicted, block.weights])]


def observed_and_predicted(
    fitted: Fitted, rows: Callable[[], Handle], data: Any = None
) -> Predicted:
    """On any rows, or on the fitted ones. Those at a new level are left out, with a warning."""
    fitted.require(limits.CALIBRATION_PLOT)
    means = MeanFunction.of(fitted)
    with scored_rows(fitted, rows, data, unseen="nan") as source:
        fitted.model.scorer(fitted, source)  # for its check of the response
        found = np.hstack(fitted.working(source).reduce(partial(_block_compared, means)))
    observed, predicted = np.split(found[:-1], 2)
    return Predicted(observed, predicted, found[-1], means.likelihood.outcomes)
