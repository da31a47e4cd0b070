"""The loops of a penalized fit: its proximal step, and the split of rows between folds."""

import numpy as np

from sgdglm._kernels.jit import kernel, reordering, wide_vectors


@kernel
def descend(
    matrix: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    theta: np.ndarray,
    gradient: np.ndarray,
    sweeps: int,
    enough: float,
) -> float:
    """Cyclic coordinate descent on a quadratic plus Σ l1·|θ| + l2·θ²/2, in place.

    `gradient` is the quadratic's at θ. The result is the last sweep's Σ curvature·move², and the
    descent stops once that is `enough`. See Friedman, Hastie and Tibshirani (2010), section 2.2.
    """
    wide_vectors()
    moved = 0.0
    for _ in range(sweeps):
        moved = 0.0
        for j in range(len(theta)):
            line = matrix[j]
            pull, curvature = line[j] * theta[j] - gradient[j], line[j] + l2[j]
            excess = abs(pull) - l1[j]
            value = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
            move, theta[j] = value - theta[j], value
            if move != 0:
                moved += curvature * move * move
                for k in range(len(theta)):
                    gradient[k] += move * line[k]
        if moved <= enough:
            break
    return moved


@kernel
def add_and_subtract_outer(matrix: np.ndarray, added: np.ndarray, taken: np.ndarray) -> None:
    """matrix += added·addedᵀ − taken·takenᵀ."""
    wide_vectors()
    for j in range(len(added)):
        line, first, second = matrix[j], added[j], taken[j]
        for k in range(len(added)):
            line[k] += first * added[k] - second * taken[k]


@reordering
def _add_losses(losses: np.ndarray, folds: np.ndarray, held_out: int, totals: np.ndarray) -> None:
    wide_vectors()
    training, held = 0.0, 0.0
    for i in range(len(folds)):
        training += 0.0 if folds[i] == held_out else losses[i]
        held += losses[i] if folds[i] == held_out else 0.0
    totals[0] += training
    totals[1] += held


@kernel
def split(
    losses: np.ndarray,
    slopes: np.ndarray,
    folds: np.ndarray,
    held_out: np.ndarray,
    kept: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each fit's losses on its training and its held-out rows to its line of `totals`.

    `slopes` is (fit, predictor, row). `kept` gets them on the training rows, and zero elsewhere.
    """
    wide_vectors()
    for f in range(len(held_out)):
        own = held_out[f]
        _add_losses(losses[f], folds, own, totals[f])
        for line in range(slopes.shape[1]):
            slope, out = slopes[f, line], kept[f, line]
            for i in range(len(folds)):
                out[i] = 0.0 if folds[i] == own else slope[i]
