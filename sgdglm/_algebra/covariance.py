"""Covariances, and learning rates, that form a p×p matrix only when one is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

# `Factored.entries` works through its rows in pieces of about this many values.
_PIECE_VALUES = 1_000_000


class Covariance(Protocol):
    """A symmetric p×p matrix Σ, of which a reader takes only the part that it needs."""

    @property
    def known(self) -> bool:
        """False where the fit has no covariance. Every part of it is then NaN."""

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        """Σx, for a vector or a matrix."""

    def diagonal(self) -> np.ndarray: ...

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Σ[rows[i], columns[i]] for each i."""

    def part(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The matrix of those rows and columns."""

    def times(self, factor: float) -> "Covariance":
        """The multiple. It shares this one's arrays."""

    def matrix(self) -> np.ndarray: ...

    def explicit(self) -> "Unknown | Dense | Factored":
        """The same matrix, in a form that needs no solving."""


def variances(covariance: Covariance, contrasts: np.ndarray) -> np.ndarray:
    """cᵀΣc for each column c."""
    return np.einsum("ji,ji->i", contrasts, covariance @ contrasts)


@dataclass(frozen=True)
class Unknown:
    """The covariance of a fit that has none."""

    size: int
    known = False

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        return np.full(x.shape, np.nan)

    def diagonal(self) -> np.ndarray:
        return np.full(self.size, np.nan)

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full(len(rows), np.nan)

    def part(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full((len(rows), len(columns)), np.nan)

    def times(self, factor: float) -> "Unknown":
        return self

    def matrix(self) -> np.ndarray:
        return np.full((self.size, self.size), np.nan)

    def explicit(self) -> "Unknown":
        return self

    def mapped(self, scale: np.ndarray, center: np.ndarray) -> "Unknown":
        return self


@dataclass(frozen=True, eq=False)
class Dense:
    """multiple × values."""

    values: np.ndarray
    multiple: float = 1.0
    known = True

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        return self.multiple * (self.values @ x)

    def diagonal(self) -> np.ndarray:
        return self.multiple * self.values.diagonal()

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.multiple * self.values[rows, columns]

    def part(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.multiple * self.values[np.ix_(rows, columns)]

    def times(self, factor: float) -> "Dense":
        return replace(self, multiple=self.multiple * factor)

    def matrix(self) -> np.ndarray:
        return self.multiple * self.values

    def explicit(self) -> "Dense":
        return self

    def mapped(self, scale: np.ndarray, center: np.ndarray) -> "Dense":
        """The covariance of β = θ / scale, with center · β then taken from its first entry."""
        values = self.values / scale / scale[:, None]
        values[0] -= center @ values
        values[:, 0] -= values @ center
        return replace(self, values=values)


@dataclass(frozen=True, eq=False)
class Factored:
    """multiple × (diag(own) + loadings @ core @ loadingsᵀ), for loadings of few columns.

    A large factor's covariance has this form, and so has a scalar learning rate's.
    """

    own: np.ndarray
    loadings: np.ndarray
    core: np.ndarray
    multiple: float = 1.0
    known = True

    @classmethod
    def number(cls, value: float, size: int) -> "Factored":
        """That number times the identity."""
        return cls(np.ones(size), np.empty((size, 0)), np.empty((0, 0)), float(value))

    @cached_property
    def _weighted(self) -> np.ndarray:
        return self.loadings @ self.core

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        return self.multiple * ((self.own * x.T).T + self._weighted @ (self.loadings.T @ x))

    def diagonal(self) -> np.ndarray:
        return self.multiple * (self.own + np.einsum("ij,ij->i", self._weighted, self.loadings))

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found, step = self.own[rows] * (rows == columns), _PIECE_VALUES // (len(self.core) + 1)
        for first in range(0, len(rows), step):
            at = slice(first, first + step)
            found[at] += np.einsum("ij,ij->i", self._weighted[rows[at]], self.loadings[columns[at]])
        return self.multiple * found

    def part(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found = self._weighted[rows] @ self.loadings[columns].T
        i, j = np.nonzero(rows[:, None] == columns)
        found[i, j] += self.own[rows[i]]
        found *= self.multiple
        return found

    def times(self, factor: float) -> "Factored":
        return replace(self, multiple=self.multiple * factor)

    def matrix(self) -> np.ndarray:
        every = np.arange(len(self.own))
        return self.part(every, every)

    def explicit(self) -> "Factored":
        return self

    def mapped(self, scale: np.ndarray, center: np.ndarray) -> "Factored":
        """As `Dense.mapped`. Moving the first entry adds two columns to the loadings."""
        own, loadings = self.own / scale**2, self.loadings / scale[:, None]
        loadings[0] -= center @ loadings
        loadings = np.column_stack([loadings, np.eye(len(own), 1), own * center])
        core = np.pad(self.core, (0, 2))
        core[-2:, -2:] = [[own @ center**2, -1], [-1, 0]]
        return Factored(own, loadings, core, self.multiple)
