"""The elastic net of Zou and Hastie (2005). It has no gradient at zero, so steps are proximal."""

from typing import NamedTuple

import numpy as np

from sgdglm._kernels.coordinate_descent import least_subgradient, penalty_value


class ElasticNet(NamedTuple):
    """Σ l1·|θ| + l2·θ²/2. An infinite `l1` holds its coefficient at zero."""

    l1: np.ndarray
    l2: np.ndarray

    @classmethod
    def of(cls, scales: np.ndarray, strength: float, l1_ratio: float) -> "ElasticNet":
        """`scales` are the columns' standard deviations: 0 to be free, infinite to be held at 0."""
        if strength == np.inf:
            return cls(np.where(scales > 0, np.inf, 0.0), np.zeros(len(scales)))
        with np.errstate(invalid="ignore"):
            found = cls(strength * l1_ratio * scales, strength * (1 - l1_ratio) * scales**2)
        held = np.flatnonzero(scales == np.inf)
        found.l1[held], found.l2[held] = np.inf, 0.0
        return found

    def take(self, indices: np.ndarray) -> "ElasticNet":
        return ElasticNet(self.l1[indices], self.l2[indices])

    def value(self, theta: np.ndarray) -> float:
        return penalty_value(self.l1, self.l2, theta)

    def violation(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The least subgradient of the loss plus the penalty. It is zero only at the optimum."""
        found = np.empty(len(theta))
        least_subgradient(self.l1, self.l2, theta, gradient, found)
        return found
