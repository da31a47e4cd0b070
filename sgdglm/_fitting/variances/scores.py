"""What a sandwich is made from: the information, and sums of the rows' scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix, sandwich
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError, counted
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.variances.cluster_sums import (
    ClusterScores,
    block_weighted_outer,
    cluster_scores,
)
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Scored
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._sources.source import add_fields

# A leverage this near to 1 is 1 but for rounding.
ALL_LEVERAGE = 1 - 1e-8
# The same, allowing for an information that was formed just before the last step.
_NEARLY_ALL_LEVERAGE = 0.98


@dataclass(frozen=True, eq=False)
class Scores(ABC):
    """A model's scores at its estimate. They and `bread` may be in coordinates of their own."""

    estimate: Estimate

    @property
    def bread(self) -> CurvatureMatrix:
        assert self.estimate.information is not None
        return self.estimate.information

    @abstractmethod
    def outer(self, power: int = 0) -> CurvatureMatrix:
        """Σ ggᵀ / (1 − leverage)^power, over the rows' scores g. Only a GLM takes a power."""

    @abstractmethod
    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        """In lots, by line `way` of the rows' `clusters`, whose codes are below `codes`."""

    def weighted_outer(self, weights: np.ndarray) -> np.ndarray:
        """Σ w·ggᵀ, where a row's w is the entry of `weights` for its first cluster code."""
        raise SgdglmError(
            "This model can't take strata= without cluster=. Give a cluster= that numbers the rows."
        )

    def sandwich(self, meat: CurvatureMatrix) -> Covariance:
        """In the estimate's coordinates."""
        return sandwich(self.bread, meat)

    def on_theta(self, matrix: CurvatureMatrix) -> CurvatureMatrix:
        """A bread or a meat, in the estimate's coordinates."""
        information = self.estimate.information
        assert information is not None
        if self.bread is information:
            return matrix
        return CurvatureMatrix.dense(information @ (information @ self.sandwich(matrix).matrix()).T)

    def uncancelled(self) -> CurvatureMatrix:
        """The meat if no score cancelled another, nor was fitted away."""
        return self.outer()

    def clustered_rank(self, ways: int) -> int:
        """K in the clustered HC1's correction, given how many cluster columns there are."""
        return self.estimate.rank


def _block_inflated(
    loss: RowLoss, inverse: Covariance, power: int, block: Block
) -> tuple[CurvatureMatrix, int]:
    terms = loss.terms(block)
    leverage = terms.weight / block.frequencies * block.variances(inverse)
    outer = block.information(terms.slope**2 / block.frequencies / (1 - leverage) ** power)
    return outer, int((leverage > ALL_LEVERAGE).sum())


def _block_saturated(loss: RowLoss, inverse: Covariance, block: Block) -> CurvatureMatrix:
    weight = loss.term("weight", block)
    leverage = weight / block.frequencies * block.variances(inverse)
    return block.information(weight * (leverage > _NEARLY_ALL_LEVERAGE))


@dataclass(frozen=True, eq=False)
class SourceScores(Scores):
    """Of an objective on a source's blocks. `earlier` is the meat of rows that are gone.

    A row's leverage comes from `hat`, where that is not the inverse of the bread.
    """

    objective: Scored
    earlier: CurvatureMatrix | None = None
    hat: Covariance | None = None

    def outer(self, power: int = 0) -> CurvatureMatrix:
        objective, theta = self.objective, self.estimate.theta
        if power == 0:
            outer = objective.gradient_outer(theta)
            return outer if self.earlier is None else outer + self.earlier
        assert isinstance(objective, Glm)
        function = partial(
            _block_inflated, objective.at(theta), self.hat or self.bread.inverse, power
        )
        outer, saturated = objective.source.reduce(function, combine=add_fields)
        if saturated:
            raise SgdglmError(
                f"HC{power + 1} divides by one minus the leverage, which is zero in "
                f'{counted(saturated, "row")}, as for a level with one row. Use cov_type="HC1".'
            )
        return outer

    def uncancelled(self) -> CurvatureMatrix:
        """A row whose leverage is one has no residual, so the model's variance stands for it."""
        objective, estimate = self.objective, self.estimate
        if not isinstance(objective, Glm):
            return self.outer()
        function = partial(_block_saturated, objective.at(estimate.theta), self.bread.inverse)
        return self.outer() + objective.source.reduce(function).times(estimate.dispersion)

    def weighted_outer(self, weights: np.ndarray) -> np.ndarray:
        objective = self.objective
        scores = objective.scores(self.estimate.theta)
        function = partial(block_weighted_outer, scores, objective.size, weights)
        return np.asarray(objective.source.reduce(function))

    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        return cluster_scores(self.objective, self.estimate.theta, way, codes)
