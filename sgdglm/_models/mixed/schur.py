"""S = R − KᵀK: what is left of the other factors' curvature once the main factor is eliminated.

With few effects in it, S is factored. With many it is never formed: conjugate gradients solve with
it, and random probes estimate its inverse's entries and its determinant.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from sgdglm._algebra.conjugate_gradients import Preconditioner, conjugate_gradients
from sgdglm._kernels import random_effects as kernels
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._models.mixed.pairs import Pattern
from sgdglm._sources.held import stable_order

Matrix = tuple[np.ndarray, np.ndarray, np.ndarray]  # in compressed rows
Entries = tuple[np.ndarray, np.ndarray]  # rows and columns

# S can be factored if it has at most this many effects, and KᵀK takes at most that many products.
DENSE_EFFECTS, _DENSE_PRODUCTS = 2000, 2e9
# With more effects than this, probes are tried first, since they are usually quicker.
_FEW_EFFECTS = 400
_MOST_STEPS = 2000
# Probes are solved for, and multiplied by K, this many at a time.
_AT_ONCE = 16
_PROBE_ERROR = 1e-7
# Fewer entries of a sparse matrix than this aren't worth a thread.
_THREAD_ENTRIES = 30_000
# Lanczos quadrature stops when its last few steps have moved the logarithm by less than this.
_LANCZOS_STEPS, _LANCZOS_SETTLED = 4, 0.005


def can_factor(pattern: Pattern) -> bool:
    products = np.square(np.diff(pattern.border.starts), dtype=float).sum()
    return pattern.sizes[1] <= DENSE_EFFECTS and products <= _DENSE_PRODUCTS


def is_quick_to_factor(pattern: Pattern) -> bool:
    return pattern.sizes[1] <= _FEW_EFFECTS and can_factor(pattern)


class Allowed(NamedTuple):
    """The squared error that a solve may leave, as S measures it: a share of the solution's square,
    or an amount, whichever is larger."""

    share: float
    amount: float = 0.0


def _runs_of_rows(matrix: Matrix) -> list[slice]:
    """One for each thread, with about as many entries."""
    starts = matrix[0]
    cuts = [starts.searchsorted(own.start) for own in shares(starts[-1], _THREAD_ENTRIES)]
    return list(map(slice, cuts, [*cuts[1:], len(starts) - 1]))


def _some_rows(matrix: Matrix, rows: slice) -> Matrix:
    return matrix[0][rows.start : rows.stop + 1], *matrix[1:]


def product(matrix: Matrix, x: np.ndarray) -> np.ndarray:
    found, x = np.empty((len(matrix[0]) - 1, x.shape[1])), np.ascontiguousarray(x)
    in_parallel(
        lambda rows: kernels.sparse_product(*_some_rows(matrix, rows), x, found[rows]),
        _runs_of_rows(matrix),
    )
    return found


def _product_entries(border: Matrix, matrix: np.ndarray, where: Entries) -> np.ndarray:
    found, order = np.empty(len(where[0])), stable_order(where[1])
    in_parallel(
        lambda own: kernels.product_entries(*border, matrix, *where, order[own], found),
        shares(len(found), _THREAD_ENTRIES),
    )
    return found


def _add_paired_dots(a: np.ndarray, b: np.ndarray, where: Entries, out: np.ndarray) -> None:
    in_parallel(
        lambda own: kernels.add_paired_dots(a, b, where[0][own], where[1][own], out[own]),
        shares(len(out), _THREAD_ENTRIES),
    )


class Factored:
    """S by its Cholesky factor."""

    upper: np.ndarray

    def __init__(self, pattern: Pattern, rest: Matrix, border: Matrix) -> None:
        size = pattern.sizes[1]
        matrix = np.zeros((size, size))
        matrix[pattern.rest.rows, pattern.rest.columns] = rest[2]
        kernels.subtract_gram(*border, matrix)
        self.upper, failed = (
            lapack.dpotrf(matrix.T, overwrite_a=True, clean=False) if size else (matrix, 0)
        )
        if failed:
            raise np.linalg.LinAlgError("the effects' curvature is lost to rounding")

    def solve(self, right: np.ndarray, allowed: Allowed, guess: np.ndarray | None) -> np.ndarray:
        return np.asarray(lapack.dpotrs(self.upper, right)[0] if right.size else right)

    def residual(self, right: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.zeros(right.shape)

    def log_determinant(self) -> tuple[float, float]:
        """With its standard error."""
        return 2 * float(np.log(self.upper.diagonal()).sum()), 0.0

    @cached_property
    def _inverse(self) -> np.ndarray:
        inverse = lapack.dpotri(self.upper)[0].T
        kernels.mirror_lower(inverse)
        return np.asarray(inverse)

    def entries(
        self,
        border: Matrix,
        beside: Sequence[Entries],
        known: Sequence[np.ndarray],
        among: Sequence[Entries],
        probes: slice,
    ) -> list[np.ndarray]:
        """Of KS⁻¹ at `beside`, where K's own entries are `known`, and then of S⁻¹ at `among`.

        `border` has the rows of K that `beside` refers to.
        """
        found = [_product_entries(border, self._inverse, where) for where in beside]
        return [*found, *(self._inverse[where] for where in among)]


@dataclass
class Probes:
    """Columns of random signs. They stay the same from step to step, so that the steps converge."""

    seed: int
    count: int
    on_step: Callable[[], None]  # told of each step of conjugate gradients
    solved: np.ndarray | None = None  # by the last S, as a guess for the next

    def signs(self, size: int, first: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, first])
        return rng.integers(2, size=(size, _AT_ONCE), dtype=np.int8) * 2.0 - 1


class Iterative:
    """With D = diag(S), S⁻¹ is estimated as D⁻¹ + mean((S⁻¹ − D⁻¹)·zzᵀD⁻¹), where z = √D·signs.

    That is Hutchinson's estimator, with only the part that D misses left to chance.
    """

    def __init__(self, pattern: Pattern, rest: Matrix, border: Matrix, probes: Probes) -> None:
        self.border, self.probes, size = border, probes, pattern.sizes[1]
        own, squares = pattern.rest.rows == pattern.rest.columns, border[2] ** 2
        self.diagonal = (rest[2][own] - np.bincount(border[1], squares, size))[:, None]
        # A row of K with one entry only lowers the diagonal. In a panel, most rows are such.
        alone = border[0][:-1][np.diff(border[0]) == 1]
        self.rest = *rest[:2], rest[2].copy()
        self.rest[2][own] -= np.bincount(border[1][alone], squares[alone], size)

    def _times(self, x: np.ndarray) -> np.ndarray:
        self.probes.on_step()
        x = np.ascontiguousarray(x)

        def part(rows: slice) -> np.ndarray:
            found = np.zeros(x.shape) if rows.start else product(self.rest, x)
            kernels.subtract_squared(*_some_rows(self.border, rows), x, found)
            return found

        return reduce(iadd, in_parallel(part, _runs_of_rows(self.border)))

    def solve(self, right: np.ndarray, allowed: Allowed, guess: np.ndarray | None) -> np.ndarray:
        # S is at least the identity, which bounds the preconditioned eigenvalues from below.
        floor, scale = 1 / self.diagonal.max(), 1 / self.diagonal
        goal = np.maximum(allowed.share * (right**2 * scale).sum(axis=0), allowed.amount)
        jacobi = Preconditioner(lambda x: x * scale, lambda _: floor)
        left = right if guess is None else right - self._times(guess)
        x = conjugate_gradients(
            self._times, jacobi, lambda: None, left, lambda _, error, __: error <= goal, _MOST_STEPS
        ).x
        return x if guess is None else guess + x

    def residual(self, right: np.ndarray, x: np.ndarray) -> np.ndarray:
        return right - self._times(x)

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray]:
        """(S⁻¹ − D⁻¹)z and D⁻¹z."""
        probes, root, plain, solved = self.probes, np.sqrt(self.diagonal), [], []
        for first in range(0, probes.count, _AT_ONCE):
            signs, known = probes.signs(len(root), first), probes.solved
            plain.append(signs / root)
            guess = plain[-1]
            if known is not None and first < known.shape[1]:
                guess = guess + known[:, first : first + _AT_ONCE]
            solved.append(self.solve(signs * root, Allowed(_PROBE_ERROR), guess) - plain[-1])
        probes.solved = np.hstack(solved)
        return probes.solved, np.hstack(plain)

    def entries(
        self,
        border: Matrix,
        beside: Sequence[Entries],
        known: Sequence[np.ndarray],
        among: Sequence[Entries],
        probes: slice,
    ) -> list[np.ndarray]:
        scale, (a, b) = 1 / self.diagonal[:, 0], (each[:, probes] for each in self._solved)
        found = [
            values * scale[columns] for (_, columns), values in zip(beside, known, strict=True)
        ]
        found += [(rows == columns) * scale[rows] for rows, columns in among]
        for first in range(0, a.shape[1], _AT_ONCE):
            some = a[:, first : first + _AT_ONCE], b[:, first : first + _AT_ONCE]
            left, right = np.hstack(some), np.hstack(some[::-1]) / (2 * a.shape[1])
            sides = [product(border, left)] * len(beside) + [left] * len(among)
            for side, where, out in zip(sides, [*beside, *among], found, strict=True):
                _add_paired_dots(side, right, where, out)
        return found

    def log_determinant(self) -> tuple[float, float]:
        """By stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017), on D^(−½)·S·D^(−½)."""
        firsts = range(0, self.probes.count, _AT_ONCE)
        found = np.ravel(
            [self._quadrature(self.probes.signs(len(self.diagonal), k)) for k in firsts]
        )
        return float(np.log(self.diagonal).sum() + found.mean()), found.std(ddof=1) / len(
            found
        ) ** 0.5

    def _quadrature(self, signs: np.ndarray) -> np.ndarray:
        """zᵀ·log(A)·z for each column z, less zᵀ(A − I)z, which is noise of mean zero."""
        size, scale = len(signs), self.diagonal**-0.5
        before, v, alphas, betas = 0 * signs, signs / size**0.5, [], [np.zeros(signs.shape[1])]
        found = np.full(signs.shape[1], np.inf)
        for step in range(1, _MOST_STEPS):
            w = scale * self._times(scale * v) - betas[-1] * before
            alphas.append(np.einsum("ij,ij->j", w, v))
            w -= alphas[-1] * v
            betas.append(np.sqrt(np.einsum("ij,ij->j", w, w)))
            before, v = v, w / np.maximum(betas[-1], 1e-12)
            if step % _LANCZOS_STEPS == 0:
                rules = map(eigh_tridiagonal, np.transpose(alphas), np.transpose(betas[1:-1]))
                last = found
                found = size * np.array(
                    [u[0] ** 2 @ np.log(np.maximum(x, 1e-300)) for x, u in rules]
                )
                if abs((found - last).mean()) < _LANCZOS_SETTLED:
                    break
        return np.asarray(found - size * (alphas[0] - 1))
