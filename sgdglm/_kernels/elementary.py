"""exp and log in plain arithmetic. A loop that calls the C library's cannot be vectorized."""

import math

import numpy as np

from sgdglm._kernels.jit import inlined, reinterpreted

# Well past where exp overflows or underflows, but half of it is within a double's exponent.
_EXP_LIMIT = 1400.0

# ln 2 in two parts; the first has few enough bits that an integer times it is exact.
_LN2_HIGH = float(np.float32(math.log(2)))
_LN2_LOW = -1.904654299957768e-09
_LOG2_E = 1 / math.log(2)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Highest power first, in multiples of four terms.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(15, -1, -1))
_ATANH_SERIES = tuple(1 / k for k in range(31, 0, -2))  # enough up to 1/3


@inlined
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Horner's rule in x⁴, on four sums that don't wait for one another."""
    square = x * x
    fourth, (p, q, r, s) = square * square, c[:4]
    for k in range(4, len(c), 4):
        p, q, r, s = (
            p * fourth + c[k],
            q * fourth + c[k + 1],
            r * fourth + c[k + 2],
            s * fourth + c[k + 3],
        )
    return (p * x + q) * square + (r * x + s)


@inlined
def _power_of_two(k: int) -> float:
    return reinterpreted((k + 1023) << 52, np.float64)


@inlined
def exp(x: float) -> float:
    """2ᵏ·eʳ with |r| ≤ ln 2 / 2. 2ᵏ comes in two halves, so that the product can be 0 or inf."""
    x = min(max(x, -_EXP_LIMIT), _EXP_LIMIT)
    k = np.floor(x * _LOG2_E + 0.5)
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    half = int(np.int32(k)) >> 1
    return (
        _polynomial(_EXP_SERIES, r) * _power_of_two(half) * _power_of_two(int(np.int32(k)) - half)
    )


@inlined
def atanh(s: float) -> float:
    """The inverse hyperbolic tangent, for |s| ≤ 1/3."""
    return s * _polynomial(_ATANH_SERIES, s * s)


@inlined
def log(x: float) -> float:
    """k·ln 2 + 2·atanh((m − 1)/(m + 1)) for x = 2ᵏ·m. It is finite, and meaningless, at x ≤ 0."""
    bits = reinterpreted(x, np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = reinterpreted(bits - (k << 52), np.float64)
    s = (m - 1) / (m + 1)
    return np.int32(k) * (_LN2_HIGH + _LN2_LOW) + 2 * atanh(s)
