"""The working coordinates θ of a fit, and the linear map from them to the user's coefficients β."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.covariance import Covariance, variances


class Coordinates(Protocol):
    """A linear map β = Mθ. Its functions take a vector, or each column of a matrix."""

    @property
    def scale(self) -> np.ndarray:
        """βⱼ = θⱼ / scaleⱼ, except at the parameter indices in `mixed`."""

    @property
    def mixed(self) -> np.ndarray:
        """The indices at which β depends on several entries of θ, as the intercept does."""

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        """β = Mθ."""

    def from_user(self, beta: np.ndarray) -> np.ndarray:
        """θ = M⁻¹β."""

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """Mᵀg: a gradient or a contrast on β, as one on θ."""


def picking(basis: Coordinates, indices: np.ndarray) -> np.ndarray:
    """The contrasts on θ that give the user's coefficients at those parameter indices."""
    picks = np.zeros((len(basis.scale), len(indices)))
    picks[indices, np.arange(len(indices))] = 1
    return basis.pull_back(picks)


def user_variances(basis: Coordinates, covariance: Covariance) -> np.ndarray:
    """The variances of β, from the covariance of θ."""
    found = covariance.diagonal() / basis.scale**2
    found[basis.mixed] = variances(covariance, picking(basis, basis.mixed))
    return found


@dataclass(frozen=True, eq=False)
class Basis:
    """The coordinates of one linear predictor, whose design is ((X − center) / scale) @ rotation.

    A centre is non-zero only where column 0 is the intercept. `rotation` is upper triangular, and
    is for designs too ill-conditioned for XᵀWX. It covers the `dense` columns, or all of them.

    A block of rows has its dense columns standardized, but never its factors, which would stop
    being sparse. Only the row-by-row methods work on standardized factors, through `factors`. A
    finished fit is always in a basis without them, so its θ applies to a block as it is.
    """

    center: np.ndarray
    scale: np.ndarray
    dense: int
    rotation: np.ndarray | None = None

    @classmethod
    def identity(cls, size: int, dense: int) -> "Basis":
        return cls(np.zeros(size), np.ones(size), dense)

    @property
    def rotated(self) -> int:
        """How many of the first columns the rotation covers."""
        return 0 if self.rotation is None else len(self.rotation)

    @property
    def expands(self) -> bool:
        """Whether the rotation mixes factors in, so that a block is all dense columns."""
        return self.rotated > self.dense

    @property
    def mixed(self) -> np.ndarray:
        return np.arange(min(max(self.rotated, 1), len(self.scale)))

    @cached_property
    def factors(self) -> "Basis | None":
        """The map from θ to the coefficients of a block's columns; None if they are the same."""
        sparse = np.arange(len(self.scale)) >= self.dense
        rest = Basis(self.center * sparse, np.where(sparse, self.scale, 1.0), self.dense)
        return rest if rest.center.any() or (rest.scale != 1).any() else None

    def on_blocks(self) -> "Basis":
        """This basis with only the dense columns standardized, as they are in a block."""
        dense = np.arange(len(self.scale)) < self.dense
        scale = np.where(dense, self.scale, 1.0)
        return Basis(self.center * dense, scale, self.dense, self.rotation)

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        if self.rotation is not None:
            theta = np.concatenate([self.rotation @ theta[: self.rotated], theta[self.rotated :]])
        beta = (theta.T / self.scale).T
        beta[:1] -= self.center @ beta
        return beta

    def from_user(self, beta: np.ndarray) -> np.ndarray:
        theta = (beta.T * self.scale).T
        theta[:1] += self.center @ beta
        if self.rotation is not None:
            first = theta[: self.rotated]
            first[:] = solve_triangular(self.rotation, first, check_finite=False)
        return theta

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        pulled = ((gradient.T - gradient[:1].T * self.center) / self.scale).T
        if self.rotation is not None:
            pulled[: self.rotated] = self.rotation.T @ pulled[: self.rotated]
        return pulled
