"""Errors that count those of a fit's extras, such as absorbed effects, from its rows read again."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from sgdglm._inference import withheld
from sgdglm._inference.handle import Handle
from sgdglm._kernels.threads import serial_blas
from sgdglm._models.fitted import Fitted

# Each figure takes a solve on all the rows, and has a gradient in all the effects. So there are
# limits on the figures, and on their products with the fitted rows and with the effects.
_MOST_FIGURES, _MOST_BY_ROWS, _MOST_BY_EFFECTS = 10_000, 1_000_000_000, 50_000_000

FittedRows = Callable[[], Handle]


def most_figures(fitted: Fitted) -> int:
    most = _MOST_BY_ROWS // fitted.estimate.nobs, _MOST_BY_EFFECTS // fitted.extras.size
    return max(min(_MOST_FIGURES, *most), 1)


def past_the_limit(fitted: Fitted) -> str:
    return (
        "Each one's error takes a solve for the absorbed effects, and for a fit of this size the "
        f"limit is {most_figures(fitted):,} in a call. Ask for fewer at a time."
    )


def joint_variances(
    fitted: Fitted, rows: FittedRows, gradients: csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """For lines of gradients in θ and the extras: the variances, and whose scores cancel."""
    finite = np.isfinite(gradients.sum(axis=1))
    variances, cancelling = np.full(len(finite), np.nan), np.zeros(len(finite), dtype=bool)
    if finite.any():
        with rows().open(fitted) as opened, serial_blas():
            found = fitted.model.joint_variances(fitted, opened, gradients[np.flatnonzero(finite)])
        collapsed = withheld.is_cancelling(fitted, found.variances, lambda _: found.by_model)
        variances[finite], cancelling[finite] = found.variances, found.cancelling | collapsed
    return variances, cancelling
