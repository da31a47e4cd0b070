"""statsmodels' fit of a GLM with a dummy for each absorbed level, for comparison only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import dependent_columns
from sgdglm._fitting.variances.cluster_sums import ClusterScores
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.peer import Arrays, statsmodels_glm
from sgdglm._models.peer import Peer, check_distance, in_place_of
from sgdglm._objectives.objective import Sums
from sgdglm._sources.source import Source


def _dummies(factors: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """A column for each level that occurs, less those that the others span."""
    dummies = 1.0 * np.hstack([codes[:, None] == np.unique(codes) for codes in factors])
    gram = dummies.T @ dummies
    return np.delete(dummies, dependent_columns(gram, np.arange(len(gram)), gram.diagonal())[0], 1)


def _is_nested(codes: np.ndarray, clusters: np.ndarray) -> bool:
    return np.unique([codes, clusters], axis=1).shape[1] == len(np.unique(codes))


@dataclass(frozen=True, eq=False)
class DummyScores(Scores):
    """For a fit with dummies. `influence` is each row's on the terms' coefficients."""

    data: Arrays
    influence: np.ndarray

    @property
    def bread(self) -> CurvatureMatrix:
        return CurvatureMatrix.dense(np.eye(self.influence.shape[1]))

    def outer(self, power: int = 0) -> CurvatureMatrix:
        each = self.influence / self.data.frequencies[:, None]
        return CurvatureMatrix.dense(self.influence.T @ each)

    def weighted_outer(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(self.influence.T * weights[self.data.clusters[:, 0]] @ self.influence)

    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        clusters = self.data.clusters[:, way]
        totals = np.array([np.bincount(clusters, column, codes) for column in self.influence.T])
        yield ClusterScores.of_dense(totals.T, len(np.unique(clusters)))

    def clustered_rank(self, ways: int) -> int:
        clusters, absorbed = self.data.clusters.T[:ways], self.data.absorbed.T
        apart = [codes for codes in absorbed if not any(_is_nested(codes, c) for c in clusters)]
        return self.influence.shape[1] + (_dummies(apart).shape[1] if apart else 1)


def _fit(fitted: Fitted, source: Source) -> Scores:
    """Our effects are in the offset, which the dummies span."""
    estimate, data, p = fitted.estimate, Arrays.of(fitted.working(source)), fitted.layout.size
    data = data._replace(x=np.hstack([data.x, _dummies(data.absorbed.T)]))
    theta, covariance = statsmodels_glm(data, estimate.family)
    terms = estimate.family.terms(data.x @ theta + data.offset, data.y, data.weights)
    information = CurvatureMatrix.dense(data.x.T * terms.weight @ data.x)
    at = Sums(terms.loss.sum(), 0.0, 0.0, terms.slope @ data.x, information)
    check_distance(at, estimate.dispersion)
    influence = data.x @ (information.inverse @ np.eye(len(theta), p)) * terms.slope[:, None]
    return DummyScores(in_place_of(estimate, theta[:p], covariance[:p, :p]), data, influence)


PEER = Peer(_fit, design="the design with dummies for the absorbed factors")
