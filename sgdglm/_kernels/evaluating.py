"""An absorbed model's loss and its derivatives, in one read of the rows."""

from typing import Any

import numpy as np

from sgdglm._kernels.jit import kernel
from sgdglm._kernels.lanes import DOUBLE, LANES, add_to, address_of, load, plus, zero
from sgdglm._kernels.levels import predictor
from sgdglm._kernels.likelihood import row_terms

# This many rows' columns are still in the nearest cache when their slopes are known.
_SEGMENT = 256
# Where a row's own curvature is negative, a step counts this share of its Fisher weight.
_LEAST_CURVATURE = 0.01


@kernel
def evaluate(
    family: Any,
    rows: Any,
    theta: np.ndarray,
    alpha: np.ndarray,
    observed: bool,
    slope: np.ndarray,
    weight: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill in each row's slope in η, and its weight unless `weight` is empty.

    `rows` are the codes, the columns, the response, the prior weights and an offset, which may be
    empty. A weight is Fisher's, or the `observed` curvature. `totals` gets the loss, the squared
    Pearson residuals, the count of negative curvatures, and then the gradient in θ.
    """
    codes, x, y, prior, offset = rows
    space, terms, line = np.empty(_SEGMENT), np.empty((5, _SEGMENT)), DOUBLE * len(theta)
    for first in range(0, len(y), _SEGMENT):
        last = min(first + _SEGMENT, len(y))
        eta, own = space[: last - first], weight[first:last]
        predictor(codes[first:last], x[first:last], theta, alpha, eta)
        for i in range(len(eta) if len(offset) else 0):
            eta[i] += offset[np.uintp(first + i)]
        row_terms(family[0], family[1], family[2], eta, y[first:last], prior[first:last], terms)
        loss, pearson, concave, weights = 0.0, 0.0, 0, 0.0
        for i in range(len(eta)):
            slope[np.uintp(first + i)] = terms[1, i]
            loss, pearson = loss + terms[0, i], pearson + terms[3, i]
        for i in range(len(own)):
            bends_down = observed and terms[4, i] < 0
            own[i] = _LEAST_CURVATURE * terms[2, i] if bends_down else terms[2 + 2 * observed, i]
            concave, weights = concave + bends_down, weights + own[i]
        totals[0] += loss + 0 * weights  # NaN if some weight is not finite
        totals[1] += pearson
        totals[2] += concave
        for j in range(0, len(theta), LANES):
            n, of_x, gradient = len(theta) - j, address_of(x, j) + line * first, zero()
            for i in range(len(eta)):
                gradient = plus(gradient, terms[1, i], load(of_x + line * i, n))
            add_to(address_of(totals, 3 + j), n, 1.0, gradient)
