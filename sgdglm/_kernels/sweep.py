"""A GLM's loss and gradient in one read of the rows, a segment at a time.

Four dense columns are read at once, which keeps the memory busy.
"""

from typing import Any

import numpy as np

from sgdglm._kernels.gather import load
from sgdglm._kernels.jit import borrowed, compact, inlined, kernel, piece, reordering, wide_vectors
from sgdglm._kernels.likelihood import row_terms
from sgdglm._kernels.segments import START, locate


@inlined
def _four(values: np.ndarray, j: int) -> Any:
    return values[j], values[j + 1], values[j + 2], values[j + 3]


@inlined
def _centred(at: Any, center: Any, i: int) -> tuple[float, float, float, float]:
    """Never reordered, since a column such as 1.7e9 ± 100 must lose its centre first."""
    real = np.float64
    first = load(at[0], i, real) - center[0], load(at[1], i, real) - center[1]
    return first[0], first[1], load(at[2], i, real) - center[2], load(at[3], i, real) - center[3]


@reordering
def _add_products(space: Any, center: Any, dense: Any, vectors: Any, m: int, lines: Any) -> None:
    """lines[k] += X·vectors[k], on m rows. `dense` is the vectors over the dense columns' scales.

    The second vector finds each four columns still in the cache.
    """
    wide_vectors()
    for j in range(0, len(space[0]), 4):
        at, shifts = _four(space[0], j), _four(center, j)
        for k in range(len(vectors)):
            (e, f, g, h), out = _four(dense[k], j), lines[k]
            for i in range(m):
                a, b, c, d = _centred(at, shifts, i)
                out[i] += a * e + b * f + c * g + d * h
    for s in range(len(space[1])):
        for k in range(len(vectors)):
            entries, values, theta, out = space[1][s], space[2][s], vectors[k], lines[k]
            for i in range(m):
                out[i] += values[i] * theta[entries[i]]


@reordering
def _add_transposed(space: Any, center: Any, r: np.ndarray, dense: Any, out: np.ndarray) -> None:
    """Add Xᵀr: the dense columns' share to `dense`, before their scales, and the rest to `out`."""
    wide_vectors()
    for j in range(0, len(space[0]), 4):
        at, shifts, (e, f, g, h) = _four(space[0], j), _four(center, j), _four(dense, j)
        for i in range(len(r)):
            a, b, c, d = _centred(at, shifts, i)
            e, f, g, h = e + a * r[i], f + b * r[i], g + c * r[i], h + d * r[i]
        dense[j], dense[j + 1], dense[j + 2], dense[j + 3] = e, f, g, h
    for s in range(len(space[1])):
        entries, values = space[1][s], space[2][s]
        for i in range(len(r)):
            out[entries[i]] += values[i] * r[i]


@reordering
def _total(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@piece
def _take(vector: np.ndarray, rows: np.ndarray, absent: float, out: np.ndarray) -> None:
    for i in range(len(rows)):
        out[i] = vector[np.uintp(rows[i])] if len(vector) else absent


@kernel
def sweep(
    recipe: Any,
    space: Any,
    rows: np.ndarray,
    family: Any,
    by_row: Any,
    vectors: np.ndarray,
    gradient: np.ndarray,
    kept: int,
    out: np.ndarray,
) -> tuple[float, float, float]:
    """The sums of the loss, the squared Pearson residuals and the weights, at θ = vectors[0].

    `by_row` is the response, the prior weights and the offset, each empty if there is none. The
    gradient is added to `gradient` unless that is empty. It and `vectors` have a spare entry in
    front. `out` gets X·vectors[1] if there is one, or else line `kept` of `row_terms`, if any.
    With a second vector and an empty `out`, XᵀWX·vectors[1] is added to `gradient` instead.
    """
    compact()
    recipe, space, rows, by_row = borrowed((recipe, space, rows, by_row))
    vectors, gradient, out = borrowed((vectors, gradient, out))
    d, scale, padded = len(recipe[1]), recipe[3], space[5]
    center, total, dense = padded[0], padded[1], padded[2:]
    for j in range(len(center)):
        center[j], total[j] = recipe[2][j] if j < d else 0.0, 0.0
        for k in range(len(vectors)):
            dense[k, j] = vectors[k, j + 1] / scale[j] if j < d else 0.0
    terms, work = space[4][:5], space[4][5:]
    loss, pearson, weight, first = 0.0, 0.0, 0.0, START
    while first < len(rows):
        m = locate(recipe, rows, first, space)
        for k in range(3):
            _take(by_row[k], rows[first : first + m], 1.0 if k == 1 else 0.0, work[k])
        y, prior, eta, own = work[0][:m], work[1][:m], work[2][:m], out[first : first + m]
        product = work[3]
        for i in range(m if len(vectors) > 1 else 0):
            product[i] = 0.0
        _add_products(space, center, dense, vectors, m, work[2:])
        row_terms(family[0], family[1], family[2], eta, y, prior, terms)
        loss, weight = loss + _total(terms[0][:m]), weight + _total(terms[2][:m])
        pearson += _total(terms[3][:m])
        slope = terms[1][:m]
        wanted = terms[kept] if len(vectors) == 1 else product
        for i in range(len(own)):
            own[i] = wanted[i]
        if len(vectors) > 1 and len(out) == 0:  # WXv stands in for the slopes
            for i in range(m):
                slope[i] = terms[2, i] * product[i]
        if len(gradient):
            _add_transposed(space, center, slope, total, gradient)
        first += m
    for j in range(d if len(gradient) else 0):
        gradient[j + 1] += total[j] / scale[j]
    return loss, pearson, weight
