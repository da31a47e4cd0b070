"""Numbers as people wrote them: rounding to decimals, and the decimal behind a float32."""

from typing import Any

import numpy as np

from sgdglm._design.expressions.values import keep_whole, numbers

_FLOAT32_DIGITS = range(6, 10)  # every float32 is told from its neighbours by nine digits or fewer
_FLOAT64_DIGITS = 15


def _exponent(x: np.ndarray) -> np.ndarray:
    return np.floor(np.log10(np.abs(x), where=np.isfinite(x) & (x != 0), out=np.zeros(x.shape)))


def _rounded(x: np.ndarray, places: Any) -> np.ndarray:
    """R's rule: the nearer of the two decimals around x, as doubles, and at a tie the even one."""
    size = np.abs(x)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)  # both are exact
    scaled = size * up / down
    below, above = np.floor(scaled) / up * down, np.ceil(scaled) / up * down
    odd = np.floor(scaled) % 2 == 1
    rises = (above - size < size - below) | ((above - size == size - below) & odd)
    has_no_more_digits = (places + _exponent(x) >= _FLOAT64_DIGITS) | ~np.isfinite(scaled)
    return np.where(has_no_more_digits, x, np.copysign(np.where(rises, above, below), x))


def round_(x: Any, digits: Any = 0) -> np.ndarray:
    places = np.floor(numbers(digits) + 0.5)
    rounded = _rounded(numbers(x), places) if places.any() else np.rint(numbers(x))
    return rounded if (places > 0).any() else keep_whole(rounded)


def signif(x: Any, digits: Any = 6) -> np.ndarray:
    x = numbers(x)
    places = np.maximum(np.rint(numbers(digits)), 1) - 1 - _exponent(x)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.rint(x * up / down) / up * down


def is_float32(column: Any) -> bool:
    return column.dtype.kind == "f" and column.dtype.itemsize == 4


def as_written(x: np.ndarray) -> np.ndarray:
    """Each value that a float32 can hold becomes the shortest decimal that gives that float32.

    The float32 nearest to 0.2 is 0.20000000298, which would pass the test `> 0.2`.
    """
    result = np.array(x, dtype=float, ndmin=1)
    narrow = result.astype(np.float32)
    left = np.flatnonzero((narrow == result) & (result != np.rint(result)))
    for digits in _FLOAT32_DIGITS:
        short = signif(result.flat[left], digits)
        same = short.astype(np.float32) == narrow.flat[left]
        result.flat[left[same]] = short[same]
        left = left[~same]
    return result.reshape(np.shape(x))
