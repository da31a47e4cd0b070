"""XᵀWX, stored and solved so that the largest factor costs its levels and not their square."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack


@dataclass(frozen=True, eq=False)
class Information:
    """The symmetric matrix [[A, Bᵀ], [B, diag(d)]].

    `panel` is A above B, and only A's lower triangle is read. `diagonal` is d.
    """

    panel: np.ndarray
    diagonal: np.ndarray

    def __add__(self, other: "Information") -> "Information":
        return Information(self.panel + other.panel, self.diagonal + other.diagonal)

    def __sub__(self, other: "Information") -> "Information":
        return Information(self.panel - other.panel, self.diagonal - other.diagonal)

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        q = self.panel.shape[1]
        square, below = self.panel[:q], self.panel[q:]
        top = blas.dsymv(1.0, square.T, x[:q]) if q else x[:0]
        if len(below) == 0:
            return top
        return np.concatenate([top + x[q:] @ below, below @ x[:q] + self.diagonal * x[q:]])

    def main_diagonal(self) -> np.ndarray:
        return np.concatenate([self.panel.diagonal(), self.diagonal])

    def matrix(self) -> np.ndarray:
        p, q = self.panel.shape
        full = np.zeros((p, p))
        full[:, :q] = np.tril(self.panel, -1)
        full += full.T
        np.fill_diagonal(full, self.main_diagonal())
        return full

    def factor(self, ridge: np.ndarray | float = 0.0) -> "Cholesky | None":
        """The factorization with `ridge` added to the diagonal, or None if that is singular."""
        q = self.panel.shape[1]
        diagonal = self.main_diagonal() + ridge
        if not (diagonal > 0).all():
            return None
        complement = self.panel[:q].copy()
        np.fill_diagonal(complement, diagonal[:q])
        eliminated = self.panel[q:] / diagonal[q:, None]
        if len(eliminated):
            complement -= self.panel[q:].T @ eliminated
        upper, failed = (
            lapack.dpotrf(complement.T, overwrite_a=True, clean=False) if q else (complement, 0)
        )
        if failed or not np.isfinite(upper.diagonal()).all():
            return None
        return Cholesky(upper, eliminated, diagonal)

    def stable_factor(self, ridge: np.ndarray | float = 0.0) -> "Cholesky":
        """As `factor`, but with as much more ridge as rounding makes necessary."""
        if factor := self.factor(ridge):
            return factor
        size = np.abs(self.main_diagonal())
        size += _JITTERS[0] * size.max() + np.finfo(float).tiny
        for jitter in _JITTERS:
            if factor := self.factor(ridge + jitter * size):
                return factor
        raise np.linalg.LinAlgError("the information is not finite")


_JITTERS = 10.0 ** np.arange(-15, 4, 2)


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The Cholesky factor of the Schur complement A − Bᵀdiag(d)⁻¹B, with diag(d)⁻¹B."""

    upper: np.ndarray
    eliminated: np.ndarray
    diagonal: np.ndarray  # of the whole matrix

    def solve(self, b: np.ndarray) -> np.ndarray:
        q = len(self.upper)
        top = lapack.dpotrs(self.upper, b[:q] - b[q:] @ self.eliminated)[0] if q else b[:0]
        return np.concatenate([top, b[q:] / self.diagonal[q:] - self.eliminated @ top])

    def inverse(self) -> np.ndarray:
        p, q = len(self.diagonal), len(self.upper)
        inverse = np.zeros((p, p))
        if q:
            top = np.triu(lapack.dpotri(self.upper)[0])
            inverse[:q, :q] = top + np.triu(top, 1).T
            inverse[q:, :q] = -self.eliminated @ inverse[:q, :q]
            inverse[:q, q:] = inverse[q:, :q].T
            inverse[q:, q:] = -inverse[q:, :q] @ self.eliminated.T
        inverse[range(q, p), range(q, p)] += 1 / self.diagonal[q:]
        return inverse

    def smallest_pivot(self) -> float:
        """The least share of a column's sum of squares that the columns before it leave."""
        return float((self.upper.diagonal() ** 2 / self.diagonal[: len(self.upper)]).min(initial=1))
