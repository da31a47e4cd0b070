"""How well a fit predicts rows whose response is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from sgdglm._design.block import Block
from sgdglm._design.layout import DesignColumn, Layout
from sgdglm._errors import choose
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.response import describe_response
from sgdglm._fitting.start import fit_null
from sgdglm._inference.handle import Handle
from sgdglm._inference.held_out import scored_rows
from sgdglm._inference.means import Means
from sgdglm._objectives.predictors import Linear
from sgdglm._sources.source import Source, add_fields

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
    llf: float
    squared: float | None  # errors of the predicted probability, by trial
    ranking: _Ranking | None


def _block_sums(means: Means, binary: bool, repeats: bool, block: Block) -> _Sums:
    """With `repeats`, the likelihood counts a prior weight as that many rows."""
    eta = means.eta(Linear.beside(means.predictors, block))
    y, weights, likelihood = block.y, block.weights, means.likelihood
    squared = ranking = None
    if binary:
        mu = np.clip(likelihood.means(eta).value[0], 0, 1)
        squared = float(weights @ (y * (1 - mu) ** 2 + (1 - y) * mu**2))
        ranking = _Ranking([np.array([logit(mu), weights * y, weights * (1 - y)])], len(y))
    counted = block
    if repeats:
        counted = replace(block, coded=replace(block.coded, frequencies=block.coded.weights))
    deviance, llf = likelihood.deviances(eta, block), likelihood.log_densities(eta, counted)
    return _Sums(
        block.frequencies.sum(), weights.sum(), deviance.sum(), llf.sum(), squared, ranking
    )


def _block_sizes(block: Block) -> np.ndarray:
    return np.array([block.weights.sum(), block.frequencies.sum()])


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
    """On the fitted rows, the figures are the fit's own."""
    unseen = choose("unseen", unseen, ["error", "nan"])
    estimate, family, means = fitted.estimate, fitted.estimate.family, Means.of(fitted)
    binary = family.name == "binomial" or (family.is_binomial and not estimate.grouped)
    repeats = family.name in ("gamma", "inverse_gaussian")  # as R's logLik has it
    with scored_rows(fitted, rows, data, offset, weights, unseen, read_options) as source:
        null, working = _null_deviance(fitted, source), fitted.working(source)
        if repeats or family.name == "gaussian":  # logLik's dispersion is the mean deviance
            weight = np.divide(*working.reduce(_block_sizes)) if repeats else 1
            dispersion = estimate.deviance / (estimate.nobs * weight)
            means = replace(means, likelihood=replace(means.likelihood, dispersion=dispersion))
        sums = working.reduce(partial(_block_sums, means, binary, repeats), combine=add_fields)
    figures = {"nobs": sums.nobs, "deviance": sums.deviance, "null_deviance": null, "llf": sums.llf}
    if binary:
        figures |= {"auc": sums.ranking.auc(), "brier": sums.squared / sums.weight}
    return pd.Series(figures, dtype=float)


def _null_deviance(fitted: Fitted, source: Source) -> float:
    """With only an intercept, fitted to these rows, and their offset."""
    family, model = fitted.estimate.family, fitted.spec.model
    response = describe_response(source, family, model.response.text)
    columns = [DesignColumn(0, "Intercept", -1, (), ())] * model.spans_constant
    null = fit_null(source.laid_out(Layout.of(columns, ())), family, response)
    return max(float(null.deviance), 0.0)


class Compared(NamedTuple):
    """Responses beside their predictions, as (outcome, row). The rows are in no fixed order."""

    observed: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    outcomes: tuple[Any, ...] | None


def _block_compared(means: Means, block: Block) -> list[np.ndarray]:
    predicted = means.likelihood.means(means.eta(Linear.beside(means.predictors, block))).value
    one = means.likelihood.outcomes is None
    observed = block.y if one else block.y == np.arange(len(predicted))[:, None]
    return [np.vstack([observed, predicted, block.weights])]


def observed_and_predicted(
    fitted: Fitted, rows: Callable[[], Handle], data: Any = None
) -> Compared:
    """On any rows, or on the fitted ones. Those at a new level are left out, with a warning."""
    means = Means.of(fitted)
    with scored_rows(fitted, rows, data, unseen="nan") as source:
        if fitted.family.is_glm:
            describe_response(source, fitted.estimate.family, fitted.spec.model.response.text)
        found = np.hstack(fitted.working(source).reduce(partial(_block_compared, means)))
    observed, predicted = np.split(found[:-1], 2)
    return Compared(observed, predicted, found[-1], means.likelihood.outcomes)
