"""Preconditioned conjugate gradients, stopped by an upper bound on the error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# A stronger preconditioner is worth its cost once this many steps leave that share of the error.
_PATIENCE, _SLOW = 40, 1e-4


class Bounded(NamedTuple):
    """A solution x of Ax = b, with an entry of `gain` and `error` for each column of b.

    bᵀA⁻¹b is at least `gain`, and at most `gain + error`. The squared distance from x to the exact
    solution, measured by A, is at most `error`.
    """

    x: np.ndarray
    gain: np.ndarray
    error: np.ndarray


# Whether to stop, given the gain, the error and the share left of the first squared residual.
Enough = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Preconditioner(NamedTuple):
    """`smallest(steps)` is a floor for the eigenvalues of the preconditioned matrix."""

    apply: Callable[[np.ndarray], np.ndarray]
    smallest: Callable[[int], float]


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", first, second))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)


def conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    weak: Preconditioner,
    stronger: Callable[[], Preconditioner | None],
    right: np.ndarray,
    enough: Enough,
    most_steps: int,
) -> Bounded:
    """Solve for every column of `right` at once.

    A small residual proves nothing by itself: a direction that few rows determine hides a large
    error behind one. So the error is bounded by 1 / (λ·Σₖ 1/ρₖ), over the squared residuals ρₖ of
    all the steps so far, where λ is below the preconditioned eigenvalues of A.
    """
    x, residual = np.zeros_like(right), right.copy()
    precondition, smallest = weak
    direction = precondition(residual)
    first = size = pooled = _dots(residual, direction)
    gain, earlier, is_quick = np.zeros_like(size), pooled, True
    for step in range(most_steps + 1):
        error = pooled / smallest(step)
        done = enough(gain, error, _ratio(size, first)) | (size <= 0)
        if step == most_steps or done.all():
            break
        if is_quick and step and step % _PATIENCE == 0:
            is_quick, earlier = bool((done | (pooled < _SLOW * earlier)).all()), pooled
            if not is_quick and (strong := stronger()) is not None:
                precondition, smallest = strong
                direction = precondition(residual)
                before, size = size, _dots(residual, direction)
                first, pooled = first * _ratio(size, before), size
        product = times(direction)
        length = _ratio(size, _dots(direction, product))
        x += length * direction
        residual -= length * product
        gain = gain + length * size
        scaled = precondition(residual)
        before, size = size, _dots(residual, scaled)
        direction = scaled + _ratio(size, before) * direction
        pooled = pooled * _ratio(size, pooled + size)
    return Bounded(x, gain, error)
