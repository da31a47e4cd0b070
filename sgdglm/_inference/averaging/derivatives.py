"""The derivative of a formula's expression in one of its columns, row by row.

An expression may be any Python function, and may bend on any scale: log(v) does so on each row's
own. So each row's step shrinks until the slopes on both sides, at two steps, all agree.
"""

from collections.abc import Callable

import numpy as np

# The first step, as a share of the column's spread, and what each round divides it by.
_FIRST_STEP, _SHRINK = 1e-4, 16
# When one-sided slopes agree to this share, a central one is right to about its square.
_AGREEMENT = 2e-4
# No step is less than this share of the value, which leaves it three digits.
_LEAST_STEP = 1e-13
# At zero, no step is less than this share of the column's smallest other value.
_LEAST_AT_ZERO = 1e-8
_ROUNDING = 8 * np.finfo(float).eps

# From some rows' indices and their values of x, to the expression there, as (column, row).
Expression = Callable[[np.ndarray, np.ndarray], np.ndarray]


def derivative(f: Expression, x: np.ndarray, here: np.ndarray) -> np.ndarray:
    """f′(x), given `here` = f(x). It is zero where x is missing, and NaN where it is infinite."""
    found, rows = np.zeros(here.shape), np.flatnonzero(np.isfinite(x))
    if len(rows) == 0:
        return found
    sizes = np.abs(x[rows])
    spread = x[rows].std() if np.ptp(x[rows]) else sizes.max() or 1.0
    least = np.where(
        sizes > 0, _LEAST_STEP * sizes, _LEAST_AT_ZERO * sizes[sizes > 0].min(initial=1)
    )
    step = np.maximum(_FIRST_STEP * spread, _SHRINK * least)
    wide = _sides(f, rows, x[rows], here[:, rows], step)
    while len(rows):
        step = step / _SHRINK
        narrow = _sides(f, rows, x[rows], here[:, rows], step)
        slopes, noise = np.concatenate([wide, narrow]), _ROUNDING * np.abs(here[:, rows]) / step
        allowed = _AGREEMENT * np.abs(slopes).max(axis=0) + noise
        smooth = np.ptp(slopes, axis=0).sum(axis=0) <= allowed.sum(axis=0)
        smooth &= np.isfinite(slopes).all(axis=(0, 1))
        found[:, rows[smooth]] = wide[..., smooth].mean(axis=0)
        last = ~smooth & (step <= _SHRINK * least)
        found[:, rows[last]] = _at_a_break(wide[..., last], narrow[..., last], noise[:, last])
        left = ~smooth & ~last
        rows, step, least, wide = rows[left], step[left], least[left], narrow[..., left]
    return found


def _sides(
    f: Expression, rows: np.ndarray, x: np.ndarray, here: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """The slopes ahead and behind, over the steps that x can really take."""
    return np.array([(f(rows, moved) - here) / (moved - x) for moved in (x + step, x - step)])


def _at_a_break(wide: np.ndarray, narrow: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """At a kink or a jump: the mean of the sides that have a slope, or zero if both jump."""
    steady = np.abs(narrow) <= 1.1 * np.abs(wide) + noise
    jumps = np.abs(narrow) >= 0.9 * _SHRINK * np.abs(wide)
    mean = np.where(steady, narrow, 0).sum(axis=0) / steady.sum(axis=0)
    return np.where(~steady.any(axis=0) & jumps.all(axis=0), 0, mean)
