"""Sandwich covariances, as R's sandwich::vcovHC and vcovCL give them."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import scipy

from sgdglm._algebra.covariance import Covariance, Dense, Factored
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import CLUSTER, SECOND_CLUSTER
from sgdglm._errors import SgdglmError
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import STUDENT, Estimate, Uncertainty
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores

# With fewer coefficients than this, a whole matrix is small.
_LARGE = 300


class Variance(Protocol):
    """A way to measure the estimates' error that doesn't take the model's variance to be true."""

    def applied(self, scores: Scores) -> Estimate:
        """The scores' estimate, with this uncertainty in place of the model's, and any findings."""


@dataclass(frozen=True)
class Heteroskedastic:
    """HC0, HC1, HC2 or HC3: the rows are independent."""

    kind: str

    def applied(self, scores: Scores) -> Estimate:
        estimate = scores.estimate
        meat = scores.outer({"HC2": 1, "HC3": 2}.get(self.kind, 0))
        multiple = estimate.nobs / estimate.df_resid if self.kind == "HC1" else 1.0
        covariance, reason = (
            scores.sandwich(meat).times(multiple),
            f"Robust sandwich ({self.kind}).",
        )
        found = replace(estimate.uncertainty, covariance=covariance, reason=reason)
        return replace(estimate, uncertainty=found)


@dataclass(frozen=True)
class Clustered:
    """The clusters are independent. `codes` counts the labels of each line of the rows' clusters.

    With two columns it is V(a) + V(b) − V(a∩b), as in Cameron, Gelbach and Miller (2011).
    """

    kind: str
    names: tuple[str, ...]
    codes: tuple[int, ...]

    def applied(self, scores: Scores) -> Estimate:
        estimate, names = scores.estimate, self.names
        found = _factored(scores, self.codes[0]) if len(names) == 1 else None
        covariance, counts = (found, list(self.codes)) if found else self._whole(scores)
        fewest, name = min(zip(counts, names, strict=False))
        if fewest < 2:
            raise SgdglmError(f"Clustered errors need two clusters or more, but {name} has one.")
        multiple = fewest / (fewest - 1)
        if self.kind == "HC1":
            multiple *= (estimate.nobs - 1) / (estimate.nobs - scores.clustered_rank(len(names)))
        sizes = " and ".join(f"{count:,}" for count in counts[: len(names)])
        reason = (
            f"Sandwich ({self.kind}) clustered by {' and '.join(names)}, with {sizes} clusters."
        )
        uncertainty = Uncertainty(covariance.times(multiple), reason, STUDENT, fewest - 1)
        return replace(estimate, uncertainty=uncertainty).having(
            findings.few_clusters(fewest, name)
        )

    def _whole(self, scores: Scores) -> tuple[Covariance, list[int]]:
        """The sandwich as a whole matrix, and how many clusters of each way have rows."""
        size, counts = len(scores.bread.panel), [0] * len(self.codes)
        meat = np.zeros((size, size))
        for way, (codes, sign) in enumerate(zip(self.codes, (1, 1, -1), strict=False)):
            for lot in scores.by_cluster(way, codes):
                meat += sign * lot.outer()
                counts[way] += lot.present
        return scores.sandwich(CurvatureMatrix.dense(meat)), counts


def _factored(scores: Scores, count: int) -> Covariance | None:
    """The one-way sandwich beside a large factor's dummies, if it needs no whole matrix.

    It doesn't if the clusters are few, since its rank is their number. Nor does it if each cluster
    lies within one of the factor's levels, since the factor's share of the meat is then diagonal.
    """
    size, border = scores.bread.panel.shape
    if size < _LARGE or isinstance(scores.bread.inverse, Dense):
        return None
    lots = (lot.sparse() for lot in scores.by_cluster(0, count))
    if 2 * count < size:
        loadings = scores.bread.inverse @ scipy.sparse.vstack(list(lots)).T.toarray()
        return Factored(np.zeros(size), loadings, np.eye(count))
    meat = CurvatureMatrix.zeros(size, size - border)
    for lot in lots:
        levels = lot[:, border:]
        if (levels != 0).sum(axis=1).max() > 1:
            return None
        meat += CurvatureMatrix((lot.T @ lot[:, :border]).toarray(), levels.power(2).sum(axis=0))
    return scores.sandwich(meat)


def variance_of(options: Options, spec: Spec) -> Variance | None:
    """The one that the options ask for; None for the model's own."""
    kind = "HC0" if options.cov_type == "learning-rate" else options.cov_type
    if not options.clustered:
        return Heteroskedastic(kind) if options.is_robust else None
    names = tuple(
        "the array given" if node.text in (CLUSTER, SECOND_CLUSTER) else repr(node.text)
        for node in spec.formula.clusters
    )
    return Clustered(kind, names, tuple(map(len, spec.clusters)))


def with_variance(scores: Scores, variance: Variance) -> Estimate:
    """An estimate that has no errors by the model has no robust ones either."""
    estimate = scores.estimate
    if not estimate.uncertainty.covariance.known or estimate.rank == 0:
        return estimate
    if estimate.df_resid <= 0:
        raise SgdglmError("Robust errors need more rows than coefficients and absorbed effects.")
    return variance.applied(scores)
