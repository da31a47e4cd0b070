"""The fit's own sandwich for figures other than its coefficients, from each row's influence."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.variances.scores import SourceScores
from sgdglm._fitting.variances.variance import Variance
from sgdglm._models.survival.partial_likelihood import PartialLikelihood
from sgdglm._objectives.objective import RowScores

Influence = Callable[[Block], RowScores]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Figures(PartialLikelihood):
    """The likelihood with the influences on `count` figures in place of its scores."""

    influence: Influence
    count: int

    @property
    def size(self) -> int:
        return self.count

    def scores(self, theta: np.ndarray) -> Influence:
        return self.influence


class _FigureScores(SourceScores):
    def on_theta(self, matrix: CurvatureMatrix) -> CurvatureMatrix:
        """These say nothing of θ, so the search for coefficients whose scores cancel finds none."""
        return CurvatureMatrix.dense(np.eye(self.estimate.rank))


def robust_covariance(
    loss: PartialLikelihood,
    estimate: Estimate,
    variance: Variance,
    influence: Influence,
    count: int,
) -> Covariance:
    """Of `count` figures, each of whose errors is the sum of the rows' influences on it."""
    figures = _Figures(**vars(loss), influence=influence, count=count)
    unit = replace(estimate, information=CurvatureMatrix.dense(np.eye(count)))
    return variance.applied(_FigureScores(unit, figures)).uncertainty.covariance
