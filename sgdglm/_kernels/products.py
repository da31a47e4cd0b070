"""XᵀWX and the columns' moments, read in place a segment at a time."""

from typing import Any

import numpy as np

from sgdglm._kernels.gather import load
from sgdglm._kernels.jit import (
    borrowed,
    compact,
    inlined,
    kernel,
    piece,
    reinterpreted,
    reordering,
    wide_vectors,
)
from sgdglm._kernels.segments import LONGEST, START, locate

# So many columns stay in the cache while all the others meet them. It is a multiple of 4 and of 3.
_BAND = 96


@inlined
def _less(value: float, shift: float) -> float:
    """A difference that the caller's freedom to reorder sums does not reach."""
    return value - shift


@inlined
def _add_three(panel: np.ndarray, d: int, j: int, k: int, a: float, b: float, c: float) -> None:
    """Add to three entries from (j, k) on, as far as they are in the lower triangle of d × d."""
    if k <= j < d:
        panel[np.uintp(j + 1), np.uintp(k + 1)] += a
    if k + 1 <= j < d:
        panel[np.uintp(j + 1), np.uintp(k + 2)] += b
    if k + 2 <= j < d:
        panel[np.uintp(j + 1), np.uintp(k + 3)] += c


@reordering
def _add_tiles(root: np.ndarray, m: int, j: int, left: int, panel: np.ndarray) -> None:
    """Add four lines' products with a band of others, in 4 × 3 sums that stay in registers."""
    wide_vectors()
    d, real, start, step = len(root), root.dtype.type, np.int64(root.ctypes.data), root.strides[0]
    w, last = start + step * j, start + step * (d - 1)
    x, y, z = min(w + step, last), min(w + 2 * step, last), min(w + 3 * step, last)
    for k in range(left, min(j + 4, d, left + _BAND), 3):
        t = start + step * k
        u, v = min(t + step, last), min(t + 2 * step, last)
        a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = real(0)
        for i in range(m):
            a, b, c, e = load(w, i, real), load(x, i, real), load(y, i, real), load(z, i, real)
            p, q, r = load(t, i, real), load(u, i, real), load(v, i, real)
            a0, a1, a2 = a0 + a * p, a1 + a * q, a2 + a * r
            b0, b1, b2 = b0 + b * p, b1 + b * q, b2 + b * r
            c0, c1, c2 = c0 + c * p, c1 + c * q, c2 + c * r
            d0, d1, d2 = d0 + e * p, d1 + e * q, d2 + e * r
        _add_three(panel, d, j, k, a0, a1, a2)
        _add_three(panel, d, j + 1, k, b0, b1, b2)
        _add_three(panel, d, j + 2, k, c0, c1, c2)
        _add_three(panel, d, j + 3, k, d0, d1, d2)


@piece
def _add_square(root: np.ndarray, m: int, panel: np.ndarray) -> None:
    """Add root·rootᵀ over m rows. BLAS is slower at this, as it must first pack its input."""
    compact()
    for left in range(0, len(root), _BAND):
        for j in range(left, len(root), 4):
            _add_tiles(root, m, j, left, panel)


@piece
def _add_one_hots(
    recipe: Any, space: Any, weight: Any, work: Any, panel: Any, diagonal: Any
) -> None:
    """Add each one-hot block's products with itself, the dense columns and the earlier blocks.

    Dense columns go two at a time, because a sum must wait for the previous row's when both rows
    have the same level. An odd column out is paired with itself, times zero.
    """
    compact()
    (addresses, entries, values), m, real = space[:3], len(weight), np.float64
    d, center, scale = len(recipe[1]), recipe[2], recipe[3]
    for s in range(len(entries)):
        own, value = entries[s], values[s]
        for i in range(m):
            work[i] = weight[i] * value[i]
            diagonal[own[i]] += work[i] * value[i]
        for j in range(0, d, 2):
            k = min(j + 1, d - 1)
            first, a, f, u = addresses[j], center[j], 1 / scale[j], np.uintp(j + 1)
            second, b, g, v = addresses[k], center[k], (k - j) / scale[k], np.uintp(k + 1)
            for i in range(m):
                line, share = own[i], work[i]
                panel[line, u] += share * ((load(first, i, real) - a) * f)
                panel[line, v] += share * ((load(second, i, real) - b) * g)
        for t in range(s):
            other, its = entries[t], values[t]
            for i in range(m):
                panel[own[i], other[i]] += work[i] * its[i]


@kernel
def cross(
    recipe: Any,
    space: Any,
    rows: np.ndarray,
    weight: np.ndarray,
    root: np.ndarray,
    most: int,
    panel: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Add XᵀWX to `panel`, below its diagonal, and one-hot columns' squares to `diagonal`.

    Both have a spare entry in front. `root` is room for the dense columns times √w, and sets the
    precision of their products. Those are formed `most` rows at a time, or fewer.
    """
    wide_vectors()
    recipe, space, rows, weight = borrowed((recipe, space, rows, weight))
    root, panel, diagonal = borrowed((root, panel, diagonal))
    work, first, held = space[4][0], START, START
    while first < len(rows):
        own = weight[first : first + locate(recipe, rows, first, space)]
        for i in range(len(own)):
            work[i] = np.sqrt(own[i])
        for j in range(len(root)):
            address, center, factor = space[0][j], recipe[2][j], 1 / recipe[3][j]
            target = root[j][held:]
            for i in range(len(own)):
                target[i] = (load(address, i, np.float64) - center) * factor * work[i]
        _add_one_hots(recipe, space, own, work, panel, diagonal)
        first, held = first + len(own), held + len(own)
        if held + LONGEST > most or first == len(rows):
            _add_square(root, held, panel)
            held = START


@inlined
def _ranked(bits: int) -> int:
    """A double's bits as an integer in the same order, and back. Only those run as vectors."""
    return bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)


@reordering
def _add_moments(address: int, m: int, origin: float, out: np.ndarray, c: int) -> None:
    wide_vectors()
    low, high = (
        _ranked(reinterpreted(out[2, c], np.int64)),
        _ranked(reinterpreted(out[3, c], np.int64)),
    )
    total, squares = 0.0, 0.0
    for i in range(m):
        x, rank = _less(load(address, i, np.float64), origin), _ranked(load(address, i, np.int64))
        total, squares, low, high = total + x, squares + x * x, min(low, rank), max(high, rank)
    out[0, c], out[1, c], out[4, c] = out[0, c] + total, out[1, c] + squares, out[4, c] + m
    out[2, c], out[3, c] = (
        reinterpreted(_ranked(low), np.float64),
        reinterpreted(_ranked(high), np.float64),
    )


@kernel
def moments(recipe: Any, space: Any, rows: np.ndarray, out: np.ndarray) -> None:
    """Fill the five lines of `out`, which start at zero and have a spare entry in front.

    They are each raw column's mean, sum of squared deviations, least and greatest value, and count.
    """
    compact()
    recipe, space, rows, out = borrowed((recipe, space, rows, out))
    d, first, origin = len(recipe[1]), START, space[5][0]
    while first < len(rows):
        m = locate(recipe, rows, first, space)
        for j in range(d):
            address, c = space[0][j], j + 1
            if first == 0:  # sums about a value of the column's own lose few digits
                origin[j] = out[2, c] = out[3, c] = load(address, 0, np.float64)
            _add_moments(address, m, origin[j], out, c)
        for s in range(len(space[1])):
            entries, values = space[1][s], space[2][s]
            for i in range(m):
                e, x = entries[i], values[i]
                out[0, e], out[1, e], out[4, e] = out[0, e] + x, out[1, e] + x * x, out[4, e] + 1
                out[2, e], out[3, e] = min(out[2, e], x), max(out[3, e], x)
        first += m
    for c in range(1, out.shape[1]):
        mean = out[0, c] / len(rows)
        out[0, c], out[1, c] = (
            mean + (origin[c - 1] if c <= d else 0.0),
            out[1, c] - mean * out[0, c],
        )
