"""Curvatures: the second derivatives of a loss, such as XᵀWX, and how to solve with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas, lapack

from sgdglm._algebra.covariance import Covariance, Dense, Factored
from sgdglm._kernels.threads import serial_blas

# Ridges to try in turn, as shares of the diagonal, on a matrix that is not positive definite.
_JITTERS = 10.0 ** np.arange(-15, 4, 2)


class Accuracy(NamedTuple):
    """How well to solve Hx = b, for a curvature that is solved by iteration.

    `allowed` is the bᵀH⁻¹b below which a fit may stop, so an error well under it doesn't matter.
    A larger step needn't be exact: it may leave `rough` × bᵀH⁻¹b of the squared residual.
    """

    allowed: float = 0.0
    rough: float = 0.0


class Solved(NamedTuple):
    """H⁻¹b is within a squared distance `error` of x, as H measures it."""

    x: np.ndarray
    error: float = 0.0


class Curvature(Protocol):
    """What a step on all the rows needs of second derivatives H, stored or not."""

    @property
    def is_positive(self) -> bool:
        """Whether H is positive definite."""

    def solve(self, b: np.ndarray, accuracy: Accuracy) -> Solved: ...

    @property
    def inverse(self) -> Covariance:
        """The part of H⁻¹ that belongs to the coefficients that a fit reports."""


@dataclass(frozen=True, eq=False)
class CurvatureMatrix:
    """A stored curvature, or any sum of rows' outer products: [[A, Bᵀ], [B, diag(d)]].

    The diagonal block is the largest factor's, which so costs its levels and not their square.
    `panel` is A above B, and only A's lower triangle is read. `diagonal` is d, and is empty for a
    dense matrix.
    """

    panel: np.ndarray
    diagonal: np.ndarray

    @classmethod
    def dense(cls, matrix: np.ndarray) -> "CurvatureMatrix":
        return cls(matrix, np.empty(0))

    @classmethod
    def zeros(cls, size: int, diagonal: int = 0) -> "CurvatureMatrix":
        return cls(np.zeros((size, size - diagonal)), np.zeros(diagonal))

    def times(self, factor: float) -> "CurvatureMatrix":
        return CurvatureMatrix(self.panel * factor, self.diagonal * factor)

    # BLAS rounds otherwise on several threads, and a loaded fit must give the same digits.
    @cached_property
    def _plain_factor(self) -> "Cholesky | None":
        with serial_blas():
            return self.factor()

    @cached_property
    def cholesky(self) -> "Cholesky":
        with serial_blas():
            return self._plain_factor or self.stable_factor()

    @property
    def is_positive(self) -> bool:
        return self._plain_factor is not None

    def solve(self, b: np.ndarray, accuracy: Accuracy) -> Solved:
        """Exactly, whatever accuracy is asked for."""
        return Solved(self.cholesky.solve(b))

    @cached_property
    def inverse(self) -> Dense | Factored:
        with serial_blas():
            return self.cholesky.inverse()

    def __add__(self, other: "CurvatureMatrix") -> "CurvatureMatrix":
        return CurvatureMatrix(self.panel + other.panel, self.diagonal + other.diagonal)

    def __sub__(self, other: "CurvatureMatrix") -> "CurvatureMatrix":
        return CurvatureMatrix(self.panel - other.panel, self.diagonal - other.diagonal)

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        """Hx, for a vector or a matrix."""
        q = self.panel.shape[1]
        square, below = self.panel[:q], self.panel[q:]
        product = blas.dsymv if x.ndim == 1 else blas.dsymm
        top = product(1.0, square.T, x[:q]) if x[:q].size else x[:q]
        if len(below) == 0:
            return top
        return np.concatenate([top + below.T @ x[q:], below @ x[:q] + (self.diagonal * x[q:].T).T])

    def with_ridge(self, ridge: np.ndarray | float) -> "CurvatureMatrix":
        """With `ridge` added to the diagonal."""
        panel, diagonal = self.panel.copy(), self.main_diagonal() + ridge
        np.fill_diagonal(panel, diagonal[: panel.shape[1]])
        return CurvatureMatrix(panel, diagonal[panel.shape[1] :])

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
        size += _JITTERS[0] * size.max(initial=0) + np.finfo(float).tiny
        # The last makes the diagonal outweigh all else, which is enough for any finite matrix.
        dominant = 2 * (np.abs(self.panel).sum() + size)
        for extra in chain((jitter * size for jitter in _JITTERS), [dominant]):
            if factor := self.factor(ridge + extra):
                return factor
        raise np.linalg.LinAlgError("the information is not finite")


class _NotFormed(CurvatureMatrix):
    """Stands for a curvature that was not asked for. It is false, and its sums are itself."""

    def __bool__(self) -> bool:
        return False

    def __add__(self, other: CurvatureMatrix) -> CurvatureMatrix:
        return self

    def times(self, factor: float) -> CurvatureMatrix:
        return self


NOT_FORMED: CurvatureMatrix = _NotFormed(np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The Cholesky factor of the Schur complement A − Bᵀdiag(d)⁻¹B, with diag(d)⁻¹B."""

    upper: np.ndarray
    eliminated: np.ndarray
    diagonal: np.ndarray  # of the whole matrix

    def solve(self, b: np.ndarray) -> np.ndarray:
        q = len(self.upper)
        if q == len(b) > 0:
            return self._solve_complement(b)
        top = self._solve_complement(b[:q] - b[q:] @ self.eliminated) if q else b[:0]
        return np.concatenate([top, b[q:] / self.diagonal[q:] - self.eliminated @ top])

    def _solve_complement(self, b: np.ndarray) -> np.ndarray:
        if b.ndim == 2:
            return lapack.dpotrs(self.upper, b)[0]
        return blas.dtrsv(self.upper, blas.dtrsv(self.upper, b, trans=1))  # which packs nothing

    def inverse(self) -> Dense | Factored:
        """Factored, if that takes less room than the whole matrix."""
        p, q = len(self.diagonal), len(self.upper)
        upper = lapack.dpotri(self.upper)[0] if q else self.upper
        core = np.ascontiguousarray(np.where(np.tri(q, dtype=bool), upper.T, upper))
        if p == q:
            return Dense(core)
        own = np.concatenate([np.zeros(q), 1 / self.diagonal[q:]])
        factored = Factored(own, np.vstack([np.eye(q), -self.eliminated]), core)
        return factored if 3 * q < p else Dense(factored.matrix())

    def log_determinant(self) -> float:
        pivots = self.upper.diagonal()
        return float(2 * np.log(pivots).sum() + np.log(self.diagonal[len(pivots) :]).sum())

    def smallest_pivot(self) -> float:
        """The least share of a column's sum of squares that the columns before it leave."""
        return float((self.upper.diagonal() ** 2 / self.diagonal[: len(self.upper)]).min(initial=1))


@dataclass(frozen=True, eq=False)
class Inverse:
    """The covariance multiple × curvature⁻¹. Its multiples share one factorization."""

    curvature: CurvatureMatrix
    multiple: float = 1.0
    known = True

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        return self.multiple * (self.curvature.inverse @ x)

    def diagonal(self) -> np.ndarray:
        return self.multiple * self.curvature.inverse.diagonal()

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.multiple * self.curvature.inverse.entries(rows, columns)

    def part(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.multiple * self.curvature.inverse.part(rows, columns)

    def times(self, factor: float) -> "Inverse":
        return replace(self, multiple=self.multiple * factor)

    def matrix(self) -> np.ndarray:
        return self.explicit().matrix()

    def explicit(self) -> Dense | Factored:
        return self.curvature.inverse.times(self.multiple)


def sandwich(bread: CurvatureMatrix, meat: CurvatureMatrix) -> Covariance:
    """bread⁻¹ · meat · bread⁻¹. It stays factored if both have the same diagonal block."""
    inverse = bread.inverse
    if isinstance(inverse, Dense) or meat.panel.shape != bread.panel.shape:
        product = inverse @ (inverse @ meat.matrix()).T
        return Dense((product + product.T) / 2)
    own, loadings, core = inverse.own, inverse.loadings, inverse.core
    spread = meat @ loadings
    inner = core @ (loadings.T @ spread) @ core
    return Factored(
        own**2 * meat.main_diagonal(),
        np.hstack([loadings, own[:, None] * spread]),
        np.block([[(inner + inner.T) / 2, core], [core, np.zeros_like(core)]]),
    )
