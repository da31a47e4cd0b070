"""Read rows out of a data frame's own columns, which are never copied whole.

A kernel can't take thousands of arrays cheaply, so it takes a table of their addresses.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from sgdglm._kernels.jit import inlined, kernel, summing

# The types that are read in place. Any other is converted first.
READABLE = {np.dtype(code): kind for kind, code in enumerate(["f8", "f4", "i8", "i1", "?"])}
_FLOAT64, _FLOAT32, _INT64 = range(3)


def address_table(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Each column's address, stride and type. The caller keeps the columns alive."""
    table = [(c.ctypes.data, c.strides[0], READABLE[c.dtype]) for c in columns]
    return np.array(table, dtype=np.int64).reshape(-1, 3)


@intrinsic
def _load(_: Any, address: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer), align=1)

    return dtype.instance_type(types.int64, dtype), generate


@inlined
def _value(address: int, kind: int) -> float:
    if kind == _FLOAT64:
        return _load(address, np.float64)
    if kind == _FLOAT32:
        return _load(address, np.float32)
    if kind == _INT64:
        return _load(address, np.int64)
    return _load(address, np.int8)


@kernel
def gather(
    table: np.ndarray,
    products: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[j] = (the product of the columns products[j] − center[j]) / scale[j], at sorted rows.

    `products` is padded with −1, and the empty product is the intercept.
    """
    m = len(rows)
    consecutive = True
    for i in range(m):
        consecutive &= rows[i] == rows[0] + i
    for j in range(len(products)):
        first, shift, factor = products[j, 0], center[j], 1 / scale[j]
        plain = first >= 0 and products[j, 1] < 0 and table[first, 2] == _FLOAT64
        if plain and consecutive and table[first, 1] == 8:
            start = table[first, 0] + 8 * rows[0]
            for i in range(m):
                out[j, i] = (_load(start + 8 * i, np.float64) - shift) * factor
        elif plain:
            start, stride = table[first, 0], table[first, 1]
            for i in range(m):
                out[j, i] = (_load(start + stride * rows[i], np.float64) - shift) * factor
        else:
            for i in range(m):
                out[j, i] = 1.0
            for k in range(products.shape[1]):
                c = products[j, k]
                if c >= 0:
                    start, stride, kind = table[c, 0], table[c, 1], table[c, 2]
                    for i in range(m):
                        out[j, i] *= _value(start + stride * rows[i], kind)
            for i in range(m):
                out[j, i] = (out[j, i] - shift) * factor


@kernel
def scan(table: np.ndarray, n: int, finite: np.ndarray, checksum: np.ndarray) -> None:
    """Whether each column is finite throughout, and a checksum of its values in their order."""
    exponent = 0x7FF << 52
    for j in range(len(table)):
        start, stride, kind = table[j, 0], table[j, 1], table[j, 2]
        bad, total = 0, 0
        if kind == _FLOAT64 and stride == 8:
            for i in range(n):
                bits = _load(start + 8 * i, np.int64)
                bad += (bits & exponent) == exponent
                total += (bits ^ (bits >> 32)) * (2 * i + 1)
        else:
            for i in range(n):
                bits = int(np.float64(_value(start + stride * i, kind)).view(np.int64))
                bad += (bits & exponent) == exponent
                total += (bits ^ (bits >> 32)) * (2 * i + 1)
        finite[j], checksum[j] = bad == 0, total


@summing
def moments(x: np.ndarray, out: np.ndarray) -> None:
    """The mean, sum of squared deviations, minimum and maximum of each row of x."""
    m = x.shape[1]
    for j in range(len(x)):
        total, low, high = 0.0, x[j, 0], x[j, 0]
        for i in range(m):
            total += x[j, i]
            low = x[j, i] if x[j, i] < low else low
            high = x[j, i] if x[j, i] > high else high
        mean, squares = total / m, 0.0
        for i in range(m):
            squares += (x[j, i] - mean) * (x[j, i] - mean)
        out[0, j], out[1, j], out[2, j], out[3, j] = mean, squares, low, high


@kernel
def deal_rows(block: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """out[places] = blockᵀ, eight columns at a time so that each write fills a cache line."""
    d = len(block)
    for first in range(0, d, 8):
        for i in range(len(places)):
            for j in range(first, min(first + 8, d)):
                out[np.uintp(places[i]), np.uintp(j)] = block[np.uintp(j), i]
