"""The errors of figures that depend on both the coefficients and the baseline hazard.

Under the model, the hazard at a fixed θ is independent of the estimate of θ (Tsiatis, 1981), as in
R's survfit. Otherwise each row's influence on a figure is a score, for the fit's own sandwich.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from sgdglm._algebra.covariance import variances
from sgdglm._design.matrix.block import Block
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.variances.variance import Variance
from sgdglm._models.curves import CurveVariances
from sgdglm._models.survival.cancelling import strata_in_one_cluster
from sgdglm._models.survival.cells import strata_of
from sgdglm._models.survival.influence import robust_covariance
from sgdglm._models.survival.partial_likelihood import (
    PartialLikelihood,
    ScoreResiduals,
    accumulated,
    dense_scores,
)
from sgdglm._objectives.objective import RowScores

# A sandwich is formed for this many figures at a time.
_LINES = 200
# A figure has no error if the sandwich can't see this share of its variance under the model.
_UNSEEN = 0.1


@dataclass(frozen=True, eq=False)
class _Influence:
    """Each row's influence on some figures. `cells` are the hazards', as (stratum, time)."""

    scores: ScoreResiduals
    cells: np.ndarray
    by_event: np.ndarray  # what an event adds to its cell's hazard
    by_risk: np.ndarray  # by line, what a unit of risk takes from the cumulative hazard
    on_scores: np.ndarray
    on_hazards: csr_array

    def __call__(self, block: Block) -> RowScores:
        risks, (count, times) = self.scores.risks, (len(block.rows), self.cells.shape[1])
        (entry, last, is_event), lines = risks.events.locate(block)
        strata = strata_of(block.coded, block.rows)
        until = self.cells[strata].T
        taken = self.by_risk[np.where(last <= until, lines, until)]
        if entry is not None:
            taken -= self.by_risk[np.minimum(entry, until)]
        added = (last <= until) * (is_event * self.by_event[last])
        own = block.weights * (added - np.exp(risks.eta(block)) * taken)
        places = (times * strata[:, None] + np.arange(times)).ravel()
        by_row = own.T.ravel(), places, times * np.arange(count + 1)
        found = (self.on_hazards @ csr_array(by_row, (count, self.cells.size)).T).toarray()
        return dense_scores(found - self.on_scores @ self.scores(block).dense)


def curve_variances(
    loss: PartialLikelihood,
    estimate: Estimate,
    cells: np.ndarray,
    variance: Variance | None,
    ways: int,
) -> CurveVariances:
    """For gradients in θ and in the log cumulative hazard at those cells."""
    sets, starts, p = loss.risk_sets(estimate.theta, True), loss.cells.starts, estimate.rank
    scores, at, basis = ScoreResiduals.of(sets), cells.ravel(), loss.source.basis
    hazard, steps = scores.hazard[at], sets.hazard_variance()
    inverse = np.divide(1, hazard, out=np.zeros(len(at)), where=hazard > 0)
    slopes = scores.weighted_means[at] + np.outer(hazard, basis.center / basis.scale)
    of_hazards = accumulated(starts, steps.copy())[at]

    def found(gradient: csr_array) -> tuple[np.ndarray, np.ndarray]:
        on_hazards = csr_array(gradient[:, p:].multiply(inverse))
        on_theta = gradient[:, :p].toarray() - on_hazards @ slopes
        own = on_hazards.power(2) @ of_hazards  # a figure is for one time, in independent strata
        if variance is None:
            by_model = own + variances(estimate.uncertainty.covariance, on_theta.T)
            return by_model, np.zeros(len(own), dtype=bool)
        assert estimate.information is not None
        events, on_scores = sets.risks.events, (estimate.information.inverse @ on_theta.T).T
        by_event = sets.hazard() / np.where(events.weights > 0, events.weights, 1)
        by_risk = events.by_line(steps, sets.for_ties(steps, 4, 3))
        influence, parts = partial(_Influence, scores, cells, by_event, by_risk), []
        for lines in (slice(k, k + _LINES) for k in range(0, len(on_scores), _LINES)):
            each, count = influence(on_scores[lines], on_hazards[lines]), len(on_scores[lines])
            parts.append(robust_covariance(loss, estimate, variance, each, count).diagonal())
        by_model = own + (on_scores * on_theta).sum(axis=1)
        if estimate.uncertainty.cancelling:  # the baseline's error rests on every coefficient's
            return np.concatenate(parts), by_model > 0
        is_unseen = strata_in_one_cluster(loss.source, len(cells), ways).repeat(cells.shape[1])
        unseen = on_hazards.power(2) @ (of_hazards * is_unseen)
        return np.concatenate(parts), unseen > _UNSEEN * by_model

    return found
