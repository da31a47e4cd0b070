"""The penalized curvature H = Λᵀ[Z X]ᵀW[Z X]Λ + I, where I is only on the penalized effects.

It is eliminated in three stages: the main factor, whose levels are independent; the other factors,
in `schur.py`; and last X's columns.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from sgdglm._kernels import random_effects as kernels
from sgdglm._models.mixed.pairs import Pattern
from sgdglm._models.mixed.rows import Sums
from sgdglm._models.mixed.schur import Allowed, Factored, Iterative, Probes, product
from sgdglm._models.mixed.structure import Root, times, transposed

_BORDER_ERROR = 1e-8


class EffectsCurvature:
    """The random effects' part of H. `probes` are given if the rest are too many to factor."""

    def __init__(
        self,
        pattern: Pattern,
        blocks: Sequence[np.ndarray],
        roots: Sequence[np.ndarray],
        probes: Probes | None,
    ) -> None:
        self.pattern, count = pattern, len(pattern.factors)
        blocks = pattern.scaled(blocks, [root.T for root in roots])
        self.own = [values + np.eye(values.shape[1]) for values in blocks[:count]]
        blocks[:count] = self.own
        main = self.own[0] if count else np.empty((0, 1, 1))
        # L⁻¹, where LLᵀ is the main factor's part. K is L⁻¹ times the part beside it.
        self.whitening = (
            main**-0.5 if main.shape[1] == 1 else np.linalg.inv(np.linalg.cholesky(main))
        )
        self.beside = [
            times(self.whitening[pattern.blocks[k].first], blocks[k]) for k in pattern.beside_main
        ]
        among = [blocks[k] for k in pattern.among_rest]
        rest = pattern.rest.having([*among, *among[count - 1 :]])
        self.border = pattern.border.having(self.beside)
        parts = pattern, rest, self.border
        self.schur = Factored(*parts) if probes is None else Iterative(*parts, probes)

    def _whitened(self, matrices: np.ndarray, x: np.ndarray) -> np.ndarray:
        return times(matrices, x.reshape(*matrices.shape[:2], x.shape[1])).reshape(x.shape)

    def _solved(
        self, right: np.ndarray, allowed: Allowed, guess: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The solution for each column, and the right side that the rest were solved for."""
        size, found = self.pattern.sizes[0], np.empty(right.shape)
        main, left = self._whitened(self.whitening, right[:size]), right[size:].copy()
        kernels.subtract_transposed(*self.border, main, left)
        found[size:] = self.schur.solve(left, allowed, None if guess is None else guess[size:])
        main -= product(self.border, found[size:])
        found[:size] = self._whitened(transposed(self.whitening), main)
        return found, left

    def solve(self, right: np.ndarray, allowed: Allowed, guess: np.ndarray | None) -> np.ndarray:
        return self._solved(right, allowed, guess)[0]

    def explained(
        self, right: np.ndarray, guess: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """H⁻¹·right, and rightᵀ·H⁻¹·right with an error of second order in the first one's."""
        found, left = self._solved(right, Allowed(_BORDER_ERROR), guess)
        rest = found[self.pattern.sizes[0] :]
        return found, right.T @ found + rest.T @ self.schur.residual(left, rest)

    def log_determinant(self) -> tuple[float, float]:
        """With its standard error."""
        value, error = self.schur.log_determinant()
        return value - 2 * float(np.log(self.whitening.diagonal(0, 1, 2)).sum()), error

    def _entries(self, pattern: Pattern, probes: slice) -> dict[int, np.ndarray]:
        """The blocks of KS⁻¹ and of S⁻¹, by their numbers."""
        beside, among = (
            [pattern.entries[k] for k in ks] for ks in (pattern.beside_main, pattern.among_rest)
        )
        border, known = self.border, [values.ravel() for values in self.beside]
        if pattern is not self.pattern and beside:  # a few rows' pairs need only a few of K's rows
            from scipy.sparse import csr_array

            used = np.unique(np.concatenate([rows for rows, _ in beside]))
            matrix = csr_array(border[::-1], shape=pattern.sizes)[used]
            border = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
            beside = [(used.searchsorted(rows).astype(np.int32), each) for rows, each in beside]
            known = [matrix[where] for where in beside]
        found = self.schur.entries(border, beside, known, among, probes)
        numbers, shapes = [*pattern.beside_main, *pattern.among_rest], pattern.shapes
        return {k: values.reshape(shapes[k]) for k, values in zip(numbers, found, strict=True)}

    def inverse(self, probes: slice = slice(None)) -> list[np.ndarray]:
        """The inverse's blocks, at this matrix's own pairs of levels."""
        if not self.pattern.factors:
            return []
        found, back = self._entries(self.pattern, probes), transposed(self.whitening)
        main = np.tile(np.eye(back.shape[1]), (len(back), 1, 1))  # I + KS⁻¹Kᵀ
        for k, values in zip(self.pattern.beside_main, self.beside, strict=True):
            for j in range(values.shape[2]):
                sides = (np.ascontiguousarray(each[:, :, j]) for each in (found[k], values))
                kernels.add_products(
                    self.pattern.blocks[k].first, np.ones(len(values)), *sides, main
                )
        found[0] = times(times(back, (main + transposed(main)) / 2), self.whitening)
        return self._listed(self.pattern, found)

    @cached_property
    def _main_inverse(self) -> np.ndarray:
        return self.inverse()[0]

    def inverse_at(self, pattern: Pattern) -> list[np.ndarray]:
        """The same at other pairs of levels."""
        return self._listed(pattern, {0: self._main_inverse, **self._entries(pattern, slice(None))})

    def _listed(self, pattern: Pattern, found: dict[int, np.ndarray]) -> list[np.ndarray]:
        for k in pattern.beside_main:
            found[k] = -times(transposed(self.whitening)[pattern.blocks[k].first], found[k])
        return [np.ascontiguousarray(found[k]) for k in sorted(found)]


class Curvature:
    """All of H. A mask `among` says which of X's columns take part. `guess` is at Λ·`fitted`."""

    def __init__(
        self,
        pattern: Pattern,
        sums: Sums,
        root: Root,
        penalized: np.ndarray,
        probes: Probes | None,
        guess: np.ndarray | None,
    ) -> None:
        self.sums, self.root, self.penalized, self.guess = sums, root, penalized, guess
        self.q, self.effects = (
            len(sums.border),
            EffectsCurvature(pattern, sums.blocks, root.matrices, probes),
        )

    @cached_property
    def _eliminated(self) -> tuple[np.ndarray, np.ndarray]:
        scales, border = self.root.scales, self.root.T @ self.sums.border
        guess = None if self.guess is None else self.root.inverse @ self.guess
        fitted, explained = self.effects.explained(border, guess)
        left = self.sums.dense - explained
        return fitted, (left + left.T) / 2 * np.outer(scales, scales) + np.diag(
            self.penalized[self.q :]
        )

    @property
    def fitted(self) -> np.ndarray:
        """The u that best fits each of X's columns, before they are scaled by Λ."""
        return self._eliminated[0]

    @property
    def dense(self) -> np.ndarray:
        """X's part of H, once the random effects are eliminated."""
        return self._eliminated[1]

    def dense_inverse(self, among: np.ndarray) -> np.ndarray:
        """With zeros for the columns that take no part."""
        found, some = np.zeros((len(among), len(among))), np.ix_(among, among)
        if among.any():
            found[some] = cho_solve(cho_factor(self.dense[some]), np.eye(among.sum()))
        return found

    def lifted(self, dense: np.ndarray) -> np.ndarray:
        """All the effects, where those of X are the columns given and the others follow them."""
        return np.vstack([self.fitted @ (-self.root.scales[:, None] * dense), dense])

    def solve(
        self,
        right: np.ndarray,
        among: np.ndarray,
        allowed: Allowed,
        guess: np.ndarray | None = None,
    ) -> np.ndarray:
        """For a vector or a matrix."""
        columns, q = right.reshape(len(right), -1), self.q
        found = np.zeros(columns.shape)
        found[:q] = self.effects.solve(columns[:q], allowed, None if guess is None else guess[:q])
        if among.any():
            left = columns[q:] - self.root.scales[:, None] * (self.fitted.T @ columns[:q])
            found += self.lifted(self.dense_inverse(among) @ left)
        return found.reshape(right.shape)

    def log_determinant(self, among: np.ndarray) -> tuple[float, float]:
        value, error = self.effects.log_determinant()
        return value + float(np.linalg.slogdet(self.dense[np.ix_(among, among)])[1]), error
