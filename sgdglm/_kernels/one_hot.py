"""Products with the columns of factors, which are never expanded into dummies.

A one-hot block is a set of design columns of which each row has at most one non-zero. In block s,
`columns[s, i]` is that column and `values[s, i]` its value. A row with none has column −1. θ and
the gradient have a spare entry in front for it, which saves a branch that can't be predicted.
"""

import numpy as np

from sgdglm._kernels.jit import inlined, kernel


@inlined
def _entry(column: int) -> np.uintp:
    return np.uintp(column + 1)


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
    """Each row's column in each block, from the cell that its factors' codes pick."""
    for s in range(len(factors)):
        table, first, out = tables[starts[s] :], codes[factors[s, 0]], columns[s]
        if factors[s, 1] < 0:
            for i in range(len(rows)):
                out[i] = table[np.uintp(first[np.uintp(rows[i])])]
            continue
        for i in range(len(rows)):
            cell = 0
            for k in range(factors.shape[1]):
                if factors[s, k] >= 0:
                    cell += strides[s, k] * codes[factors[s, k], rows[i]]
            out[i] = table[cell]


@kernel
def add_product(
    columns: np.ndarray, values: np.ndarray, theta: np.ndarray, eta: np.ndarray
) -> None:
    """η += Xθ."""
    for s in range(len(columns)):
        for i in range(len(eta)):
            eta[i] += values[s, i] * theta[_entry(columns[s, i])]


@kernel
def add_transposed(columns: np.ndarray, values: np.ndarray, r: np.ndarray, out: np.ndarray) -> None:
    """out += Xᵀr."""
    # Blocks are the inner loop, so that sorted rows don't wait on one sum.
    for i in range(len(r)):
        for s in range(len(columns)):
            out[_entry(columns[s, i])] += values[s, i] * r[i]
