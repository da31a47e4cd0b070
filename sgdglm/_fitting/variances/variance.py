"""Sandwich covariances, as R's sandwich::vcovHC and vcovCL give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from sgdglm._algebra.covariance import Covariance, Dense, Factored
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import ARRAY_COLUMNS
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import SgdglmError
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import STUDENT, Estimate, Uncertainty
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.cancelling import cancelling
from sgdglm._fitting.variances.scores import Scores
from sgdglm._fitting.variances.serial import Serial, in_time_order
from sgdglm._fitting.variances.survey import Survey

# With fewer coefficients than this, a whole matrix is small.
_LARGE = 300


class Variance(Protocol):
    """A way to measure the estimates' error that doesn't take the model's variance to be true."""

    def applied(self, scores: Scores) -> Estimate:
        """The scores' estimate, with this uncertainty in place of the model's, and any findings."""

    def reported(self, estimate: Estimate, names: Sequence[str]) -> Estimate:
        """The finished estimate, with the findings that name coefficients."""


@dataclass(frozen=True)
class Heteroskedastic:
    """HC0, HC1, HC2 or HC3: the rows are independent."""

    kind: str

    def applied(self, scores: Scores) -> Estimate:
        estimate = scores.estimate
        meat = scores.outer({"HC2": 1, "HC3": 2}.get(self.kind, 0))
        multiple = estimate.nobs / estimate.df_resid if self.kind == "HC1" else 1.0
        found = replace(
            estimate.uncertainty,
            covariance=scores.sandwich(meat).times(multiple),
            reason=f"Robust sandwich ({self.kind}).",
            cancelling=tuple(sorted(cancelling(scores, meat, estimate.nobs))),
            sandwich=f"robust ({self.kind})",
        )
        return replace(estimate, uncertainty=found)

    def reported(self, estimate: Estimate, names: Sequence[str]) -> Estimate:
        cause = "a row is fitted exactly, as when a level has only one"
        remedy = "Merge such levels, or use the model's own errors."
        return estimate.having(findings.cancelling(estimate, names, cause, remedy))


class _Sandwich(NamedTuple):
    """A clustered covariance, before any small-sample correction."""

    covariance: Covariance
    counts: list[int]  # for each way, the clusters that have rows
    cancelling: set[int]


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
        covariance, counts, cancelled = found or self._whole(scores)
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
        uncertainty = Uncertainty(
            covariance.times(multiple),
            reason,
            STUDENT,
            fewest - 1,
            cancelling=tuple(sorted(cancelled)),
            sandwich="clustered",
            max_rank=fewest - 1,  # the clusters' scores add up to zero
        )
        return replace(estimate, uncertainty=uncertainty).having(
            findings.few_clusters(fewest, name)
        )

    def reported(self, estimate: Estimate, names: Sequence[str]) -> Estimate:
        cause = "a column varies in just one cluster, as a clustered factor's own dummies do"
        remedy = "Absorb that factor after a bar, or cluster by something finer."
        estimate = estimate.having(findings.cancelling(estimate, names, cause, remedy))
        return estimate.having(findings.negative_variances(estimate, names))

    def _whole(self, scores: Scores) -> _Sandwich:
        """As a whole matrix."""
        size, counts, cancelled = len(scores.bread.panel), [0] * len(self.codes), set()
        meat = np.zeros((size, size))
        for way, codes in enumerate(self.codes):
            own = np.zeros((size, size))
            for lot in scores.by_cluster(way, codes):
                own += lot.outer()
                counts[way] += lot.present
            if way < len(self.names):
                meat += own
                cancelled |= cancelling(scores, CurvatureMatrix.dense(own), counts[way])
            else:  # the two columns' intersection
                meat -= own
        return _Sandwich(scores.sandwich(CurvatureMatrix.dense(meat)), counts, cancelled)


def _factored(scores: Scores, count: int) -> _Sandwich | None:
    """The one-way sandwich beside a large factor's dummies, if it needs no whole matrix.

    It doesn't if the clusters are few, since its rank is their number. Nor does it if each cluster
    lies within one of the factor's levels, since the factor's share of the meat is then diagonal.
    """
    size, border = scores.bread.panel.shape
    if size < _LARGE or isinstance(scores.bread.inverse, Dense):
        return None
    lots = (lot.sparse() for lot in scores.by_cluster(0, count))
    if 2 * count < size:
        sums = scipy.sparse.vstack(list(lots)).T.toarray()
        covariance = Factored(np.zeros(size), scores.bread.inverse @ sums, np.eye(count))
        diagonal = CurvatureMatrix(np.empty((size, 0)), np.einsum("ij,ij->i", sums, sums))
        return _Sandwich(covariance, [count], cancelling(scores, diagonal, count))
    meat = CurvatureMatrix.zeros(size, size - border)
    for lot in lots:
        levels = lot[:, border:]
        if (levels != 0).sum(axis=1).max() > 1:
            return None
        meat += CurvatureMatrix((lot.T @ lot[:, :border]).toarray(), levels.power(2).sum(axis=0))
    return _Sandwich(scores.sandwich(meat), [count], cancelling(scores, meat, count))


def _named(node: Node) -> str:
    return "the array given" if node.text in ARRAY_COLUMNS else repr(node.text)


def variance_of(options: Options, spec: Spec) -> Variance | None:
    """The one that the options ask for; None for the model's own."""
    if spec.sample is not None:
        return Survey(spec.sample)
    if spec.formula.time is not None:
        name = _named(spec.formula.time)
        return Serial(name, in_time_order(spec.clusters[0], name), options.lags)
    kind = "HC0" if options.cov_type == "learning-rate" else options.cov_type
    if not options.clustered:
        return Heteroskedastic(kind) if options.is_robust else None
    names = tuple(map(_named, spec.formula.clusters))
    return Clustered(kind, names, tuple(map(len, spec.clusters)))


def with_variance(scores: Scores, variance: Variance) -> Estimate:
    """An estimate that has no errors by the model has no robust ones either."""
    estimate = scores.estimate
    if not estimate.uncertainty.covariance.known or estimate.rank == 0:
        return estimate
    if estimate.df_resid <= 0:
        raise SgdglmError("Robust errors need more rows than coefficients and absorbed effects.")
    return variance.applied(scores)
