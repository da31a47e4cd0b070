"""The ends of the information's spectrum, and the size of a row, without a p×p matrix."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._objectives.glm import RowLoss
from sgdglm._solvers.problem import GlmProblem

# The least Ritz value is accepted once its residual is this share of it. Its own error is about
# the square of that.
_RESIDUAL, _MOST_PRODUCTS = 0.08, 300
# An eigenvalue that lies apart takes up to the first number of products to show itself. Fewer will
# do if one at the second share of the least Ritz value would have shown by then, unless the random
# start had under the third share of its usual part in it.
_ENOUGH_PRODUCTS, _APART, _UNLUCKY = 8, 0.85, 0.03
# A least eigenvalue below this share of the greatest suggests that columns are aliased.
_SINGULAR = 1e-9
# Rows that the size of a typical one is taken from.
_SAMPLE_ROWS = 2000


class Spectrum(NamedTuple):
    """The least and greatest eigenvalues of F. Unless `settled`, the least may be far lower."""

    smallest: float
    largest: float
    settled: bool

    @property
    def singular(self) -> bool:
        return not self.smallest > _SINGULAR * self.largest


def lanczos(times: Callable[[np.ndarray], np.ndarray], guess: np.ndarray) -> Spectrum:
    """Inverse power iteration without the inverse, from products with F.

    Each product is a sweep over the data, so this stops at the first one that suffices. scipy's
    eigsh looks only at its restarts, and takes two to three times as many. With shorter restarts it
    comes close on independent columns, but not on correlated ones. Every vector is orthogonalized
    against all before it, twice.

    The start is a random vector plus as much of `guess`, a likely flat direction or zeros.
    """
    size = len(guess)
    vector = np.random.default_rng(0).standard_normal(size)
    vector += guess * np.sqrt(size / (guess @ guess or 1))
    most, unlucky = min(size, _MOST_PRODUCTS), _UNLUCKY**2 / (vector @ vector)
    vectors, diagonal, beside = np.empty((most, size)), [], []  # type: ignore[var-annotated]
    for k in range(most):
        vectors[k] = vector / np.linalg.norm(vector)
        vector = times(vectors[k])
        diagonal.append(vectors[k] @ vector)
        if not np.isfinite(diagonal[-1]):
            return Spectrum(np.nan, np.nan, False)
        for _ in range(2):
            vector -= (vectors[: k + 1] @ vector) @ vectors[: k + 1]
        values, ritz = eigh_tridiagonal(diagonal, beside)
        beside.append(float(np.linalg.norm(vector)))
        found = Spectrum(max(values[0], 0.0), values[-1], True)
        spanned = k + 1 == size or beside[-1] <= _SINGULAR * values[-1]
        accurate = beside[-1] * abs(ritz[-1, 0]) <= _RESIDUAL * values[0]
        if spanned or found.singular:
            return found
        hidden = _most_weight_below(_APART * values[0], values, beside)
        if accurate and (k + 1 >= _ENOUGH_PRODUCTS or hidden < unlucky):
            return found
    return found._replace(settled=False)


def _most_weight_below(point: float, values: np.ndarray, beside: list[float]) -> float:
    """A bound on the start's squared length along the eigenvalues under a point below `values`.

    The next Lanczos vector has length 1, and is the start times Π(F − values)/Π beside. See van
    Dorsselaer, Hochstenbach and van der Vorst (2000).
    """
    return float(np.prod(np.divide(beside, values - point)) ** 2)


def _block_curvatures(
    loss: RowLoss, factors: Basis | None, matrix: np.ndarray | None, block: Block
) -> np.ndarray:
    weight = loss.terms(block).weight
    z = block.matrix() if factors is None else factors.pull_back(block.matrix())
    return weight * np.einsum("ji,ji->i", z, z if matrix is None else matrix @ z)


def curvatures(
    problem: GlmProblem, theta: np.ndarray, matrix: np.ndarray | None = None
) -> np.ndarray:
    """w·zᵀΓz on a sample of rows. The mean is tr(ΓF); a step above 2 over one overshoots."""
    source = problem.source
    function = partial(_block_curvatures, problem.objective.at(theta), source.basis.factors, matrix)
    return source.reduce(function, source.sample(_SAMPLE_ROWS), combine=np.append, expanded=True)
