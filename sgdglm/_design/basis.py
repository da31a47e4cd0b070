"""The working coordinates θ of a fit, and the linear map from them to the user's coefficients β."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular


@dataclass(frozen=True, eq=False)
class Basis:
    """The working design is ((X − center) / scale) @ rotation, in a layout's order.

    A centre is non-zero only where column 0 is the intercept. The first `dense` columns are
    standardized as they are gathered. Those of factors stay sparse, and are standardized by
    algebra. `rotation` is upper triangular, and is for designs too ill-conditioned for XᵀWX.
    """

    center: np.ndarray
    scale: np.ndarray
    dense: int
    rotation: np.ndarray | None = None

    @classmethod
    def identity(cls, size: int, dense: int) -> "Basis":
        return cls(np.zeros(size), np.ones(size), dense)

    @cached_property
    def _slots(self) -> "Basis | None":
        """What is left to do to a gathered block."""
        sparse = np.arange(len(self.scale)) >= self.dense
        rest = Basis(self.center * sparse, np.where(sparse, self.scale, 1.0), self.dense)
        return (
            rest
            if self.rotation is None and (rest.center.any() or (rest.scale != 1).any())
            else None
        )

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        """β = Mθ, for a vector or for each column of a matrix."""
        beta = ((theta if self.rotation is None else self.rotation @ theta).T / self.scale).T
        beta[:1] -= self.center @ beta
        return beta

    def from_user(self, beta: np.ndarray) -> np.ndarray:
        """θ = M⁻¹β."""
        theta = (beta.T * self.scale).T
        theta[:1] += self.center @ beta
        return theta if self.rotation is None else solve_triangular(self.rotation, theta)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """Mᵀg: a gradient or a contrast on β, as one on θ."""
        pulled = ((gradient.T - gradient[:1].T * self.center) / self.scale).T
        return pulled if self.rotation is None else self.rotation.T @ pulled

    def to_block(self, theta: np.ndarray) -> np.ndarray:
        """θ as coefficients of a block's own columns."""
        return theta if self._slots is None else self._slots.to_user(theta)

    def from_block(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient on a block's own columns, as one on θ."""
        return gradient if self._slots is None else self._slots.pull_back(gradient)

    def of_block(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of `to_block`."""
        return coefficients if self._slots is None else self._slots.from_user(coefficients)

    def gradient_on_block(self, gradient: np.ndarray) -> np.ndarray:
        """The inverse of `from_block`."""
        slots = self._slots
        return gradient if slots is None else gradient * slots.scale + gradient[:1] * slots.center
