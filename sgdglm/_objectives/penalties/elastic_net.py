"""The elastic net of Zou and Hastie (2005). It has no gradient at zero, so steps are proximal."""

from typing import NamedTuple

import numpy as np


class ElasticNet(NamedTuple):
    """Σ l1·|θ| + l2·θ²/2. An infinite `l1` holds its coefficient at zero."""

    l1: np.ndarray
    l2: np.ndarray

    @classmethod
    def of(cls, scales: np.ndarray, strength: float, l1_ratio: float) -> "ElasticNet":
        """`scales` are the columns' standard deviations: 0 to be free, infinite to be held at 0."""
        if strength == np.inf:
            return cls(np.where(scales > 0, np.inf, 0.0), np.zeros(len(scales)))
        is_held = np.isinf(scales)
        finite = np.where(is_held, 0.0, scales)
        l1 = np.where(is_held, np.inf, strength * l1_ratio * finite)
        return cls(l1, strength * (1 - l1_ratio) * finite**2)

    def take(self, indices: np.ndarray) -> "ElasticNet":
        return ElasticNet(self.l1[indices], self.l2[indices])

    def value(self, theta: np.ndarray) -> float:
        used = np.flatnonzero(theta != 0)
        size = np.abs(theta[used])
        return float(size @ (self.l1[used] + self.l2[used] * size / 2))

    def violation(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The least subgradient of the loss plus the penalty. It is zero only at the optimum."""
        found = gradient - np.minimum(np.maximum(gradient, -self.l1), self.l1)
        used = np.flatnonzero(theta != 0)
        pull = np.copysign(self.l1[used], theta[used]) + self.l2[used] * theta[used]
        found[used] = gradient[used] + pull
        return found
