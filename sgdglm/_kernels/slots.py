"""Products with the columns of factors, which are never expanded into dummies.

A slot is a set of design columns of which each row has at most one non-zero. `columns[s, i]` is
that column and `values[s, i]` its value. A row with none has column −1, which lands, without a
branch, in a spare last entry of each vector and matrix here.
"""

import numpy as np

from sgdglm._kernels.jit import kernel


@kernel
def look_up(
    codes: np.ndarray,
    factors: np.ndarray,
    strides: np.ndarray,
    tables: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Each row's column in each slot, from the cell that its factors' codes pick."""
    for s in range(len(factors)):
        for i in range(len(rows)):
            columns[s, i] = starts[s]
        for k in range(factors.shape[1]):
            f, stride = factors[s, k], strides[s, k]
            if f >= 0:
                for i in range(len(rows)):
                    columns[s, i] += stride * codes[f, np.uintp(rows[i])]
        for i in range(len(rows)):
            columns[s, i] = tables[np.uintp(columns[s, i])]


@kernel
def add_product(
    columns: np.ndarray, values: np.ndarray, theta: np.ndarray, eta: np.ndarray
) -> None:
    """η += Xθ."""
    for s in range(len(columns)):
        for i in range(len(eta)):
            eta[i] += values[s, i] * theta[columns[s, i]]


@kernel
def add_transposed(columns: np.ndarray, values: np.ndarray, r: np.ndarray, out: np.ndarray) -> None:
    """out += Xᵀr."""
    # Slots are the inner loop, so that sorted rows don't wait on one sum.
    for i in range(len(r)):
        for s in range(len(columns)):
            out[columns[s, i]] += values[s, i] * r[i]


@kernel
def add_crossed(
    dense: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    panel: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Cross-tabulate the slots' share of XᵀWX: `panel` takes what lies below the diagonal."""
    for i in range(len(weight)):
        for s in range(len(columns)):
            c, weighted = columns[s, i], weight[i] * values[s, i]
            diagonal[c] += weighted * values[s, i]
            for j in range(len(dense)):
                panel[c, j] += weighted * dense[j, i]
            for t in range(s):
                panel[c, columns[t, i]] += weighted * values[t, i]


@kernel
def moments(columns: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Add to each column's sum, sum of squares, minimum, maximum and count of entries."""
    for i in range(columns.shape[1]):
        for s in range(len(columns)):
            c, value = columns[s, i], values[s, i]
            out[0, c] += value
            out[1, c] += value * value
            out[2, c] = min(out[2, c], value)
            out[3, c] = max(out[3, c], value)
            out[4, c] += 1
