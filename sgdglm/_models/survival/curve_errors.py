"""The errors of figures that depend on both the coefficients and the baseline hazard.

Under the model, the hazard at a fixed θ is independent of the estimate of θ (Tsiatis, 1981), as in
R's survfit. Otherwise each row's influence on a figure is a score, for the fit's own sandwich.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from sgdglm._algebra.covariance import variances
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.variances.scores import SourceScores
from sgdglm._fitting.variances.variance import Variance
from sgdglm._models.curves import CurveVariances
from sgdglm._models.survival.cells import strata_of
from sgdglm._models.survival.partial_likelihood import (
    PartialLikelihood,
    ScoreResiduals,
    accumulated,
    dense_scores,
)
from sgdglm._objectives.objective import RowScores

# A sandwich is formed for this many figures at a time.
_LINES = 200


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


@dataclass(frozen=True, eq=False)
class _Figures(PartialLikelihood):
    """The likelihood with the influences on some figures in place of its scores."""

    influence: _Influence | None = None

    @property
    def size(self) -> int:
        assert self.influence is not None
        return len(self.influence.on_scores)

    def scores(self, theta: np.ndarray) -> Callable[[Block], RowScores]:
        assert self.influence is not None
        return self.influence


def curve_variances(
    loss: PartialLikelihood, estimate: Estimate, cells: np.ndarray, variance: Variance | None
) -> CurveVariances:
    """For gradients in θ and in the log cumulative hazard at those cells."""
    sets, starts, p = loss.risk_sets(estimate.theta, True), loss.cells.starts, estimate.rank
    scores, at, basis = ScoreResiduals.of(sets), cells.ravel(), loss.source.basis
    hazard, steps = scores.hazard[at], sets.hazard_variance()
    inverse = np.divide(1, hazard, out=np.zeros(len(at)), where=hazard > 0)
    slopes = scores.weighted_means[at] + np.outer(hazard, basis.center / basis.scale)

    def found(gradient: csr_array) -> np.ndarray:
        on_hazards = csr_array(gradient[:, p:].multiply(inverse))
        on_theta = gradient[:, :p].toarray() - on_hazards @ slopes
        if variance is None:  # a figure is for one time, and the strata are independent
            own = on_hazards.power(2) @ accumulated(starts, steps.copy())[at]
            return np.asarray(own + variances(estimate.uncertainty.covariance, on_theta.T))
        assert estimate.information is not None
        events, on_scores = sets.risks.events, (estimate.information.inverse @ on_theta.T).T
        by_event = sets.hazard() / np.where(events.weights > 0, events.weights, 1)
        by_risk = events.by_line(steps, sets.for_ties(steps, 4, 3))
        influence, parts = partial(_Influence, scores, cells, by_event, by_risk), []
        for own in (slice(k, k + _LINES) for k in range(0, len(on_scores), _LINES)):
            figures = _Figures(**vars(loss), influence=influence(on_scores[own], on_hazards[own]))
            unit = replace(estimate, information=CurvatureMatrix.dense(np.eye(figures.size)))
            robust = variance.applied(SourceScores(unit, figures))
            parts.append(robust.uncertainty.covariance.diagonal())
        return np.concatenate(parts)

    return found
