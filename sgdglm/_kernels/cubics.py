"""Many piecewise cubics at once, as a smooth's columns are."""

import numpy as np

from sgdglm._kernels.jit import kernel


@kernel
def piecewise_cubics(
    x: np.ndarray, starts: np.ndarray, coefficients: np.ndarray, out: np.ndarray
) -> None:
    """out[j, i] = Σₖ coefficients[piece, j, k]·(x[i] − starts[piece])ᵏ.

    The piece is the last that starts at or below x[i], or else the first.
    """
    for i in range(len(x)):
        piece = 0
        for k in range(1, len(starts)):  # counting has no branch to mispredict, as a search has
            piece += x[i] >= starts[k]
        t, c = x[i] - starts[piece], coefficients[piece]
        for j in range(len(out)):
            out[j, i] = c[j, 0] + t * (c[j, 1] + t * (c[j, 2] + t * c[j, 3]))
