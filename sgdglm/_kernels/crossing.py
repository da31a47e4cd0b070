"""Cross-products of two linear predictors' columns. one_hot.py says what a one-hot block is."""

import numpy as np

from sgdglm._kernels.jit import kernel


@kernel
def add_crossed(
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    other_columns: np.ndarray,
    other_values: np.ndarray,
    with_dense: np.ndarray,
    with_one_hots: np.ndarray,
) -> None:
    """Add the products of one linear predictor's blocks with another's dense columns and blocks.

    The inputs have a line for each row. Columns past the width of `with_one_hots` are left out.
    """
    for i in range(len(columns)):
        for s in range(columns.shape[1]):
            c, value = columns[i, s], values[i, s]
            if c < 0:
                continue
            line, row = with_dense[c], dense[i]
            for j in range(len(row)):
                line[j] += value * row[j]
            for t in range(other_columns.shape[1]):
                if 0 <= other_columns[i, t] < with_one_hots.shape[1]:
                    with_one_hots[c, other_columns[i, t]] += value * other_values[i, t]
