"""The covariance under a stratified sample of clusters, as R's survey::svyglm gives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.reading.sample import Sample
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import STUDENT, Estimate, Uncertainty
from sgdglm._fitting.variances.cancelling import cancelling
from sgdglm._fitting.variances.scores import Scores


@dataclass(frozen=True, eq=False)
class Survey:
    """The meat is Σₕ nₕ/(nₕ − 1)·Σ(u − ūₕ)(u − ūₕ)ᵀ, over the scores u of stratum h's nₕ units.

    That takes the units to be drawn with replacement (Binder, 1983). A unit with no fitted row has
    a score of zero.
    """

    sample: Sample

    def __post_init__(self) -> None:
        labels, units, _ = self.sample
        if not (lonely := [labels[k] for k in np.flatnonzero(units == 1)]):
            return
        if lonely == [None]:
            raise SgdglmError(f"A survey needs two {self._unit}s or more, but this has one.")
        which = "stratum {} has" if len(lonely) == 1 else "strata {} each have"
        raise SgdglmError(
            f"A stratum's variance needs two {self._unit}s or more, but "
            f"{which.format(listed(lonely))} only one. Merge it with a similar stratum. To study "
            "part of a sample, pass all its rows and use subset=."
        )

    @property
    def _unit(self) -> str:
        return "row" if self.sample.strata is None else "cluster"

    def applied(self, scores: Scores) -> Estimate:
        labels, units, strata = self.sample
        meat, used = (self._of_rows(scores), units) if strata is None else self._of_clusters(scores)
        where = "" if labels == [None] else f" in {len(units):,} strat{'a' if labels[1:] else 'um'}"
        reason = f"From the survey's design, with {counted(int(units.sum()), self._unit)}{where}."
        df = int(units.sum()) - len(units)
        # The scores are centred in each stratum, and add up to zero over all of them.
        rank = int(min(np.minimum(used, units - 1).sum(), max(used.sum() - 1, 0)))
        unseen = tuple(sorted(cancelling(scores, meat, rank + 1)))
        uncertainty = Uncertainty(
            scores.sandwich(meat),
            reason,
            STUDENT,
            df,
            cancelling=unseen,
            sandwich="design-based",
            max_rank=rank,
        )
        estimate = replace(scores.estimate, uncertainty=uncertainty)
        return estimate.having(findings.in_few_clusters(int(used.sum()), int(units.sum())))

    def reported(self, estimate: Estimate, names: Sequence[str]) -> Estimate:
        """A weighted sample has no likelihood, and so no error for a shape either."""
        cause = f"a column varies in just one {self._unit}, or a subset lies in one"
        remedy = "Merge such levels, or study a larger part of the sample."
        estimate = estimate.having(findings.cancelling(estimate, names, cause, remedy))
        return replace(estimate, llf=math.nan, shape_se=estimate.shape_se and math.nan)

    def _of_clusters(self, scores: Scores) -> tuple[CurvatureMatrix, np.ndarray]:
        """The meat, and how many of each stratum's clusters have a score."""
        _, units, strata = self.sample
        assert strata is not None
        size, first, used = len(scores.bread.panel), 0, np.zeros_like(units)
        squares, totals = np.zeros((size, size)), scipy.sparse.csr_array((len(units), size))
        for lot in scores.by_cluster(0, len(strata)):
            own, sums = strata[first : first + len(lot.dense)], lot.sparse()
            first += len(own)
            squares += lot.scaled(np.sqrt(units / (units - 1))[own]).outer()
            members = np.ones(len(own)), (own, np.arange(len(own)))
            totals += scipy.sparse.csr_array(members, (len(units), len(own))) @ sums
            used += np.bincount(own[abs(sums).sum(axis=1) > 0], minlength=len(units))
        between = totals.T @ totals.multiply(1 / (units - 1)[:, None])
        return CurvatureMatrix.dense(squares - between.toarray()), used

    def _of_rows(self, scores: Scores) -> CurvatureMatrix:
        """The rows' `clusters` hold their strata. The scores of a lone stratum add up to zero."""
        units = self.sample.units
        if len(units) == 1:
            return scores.outer().times(units[0] / (units[0] - 1))
        meat, first = scores.weighted_outer(units / (units - 1)), 0
        for lot in scores.by_cluster(0, len(units)):
            own = units[first : first + len(lot.dense)]
            first += len(own)
            meat -= lot.scaled(1 / np.sqrt(own - 1)).outer()
        return CurvatureMatrix.dense(meat)
