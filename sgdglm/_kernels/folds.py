"""Splitting each fit's rows into those that it trains on and those that it holds out."""

import numpy as np

from sgdglm._kernels.jit import kernel, reordering, wide_vectors
from sgdglm._kernels.likelihood import row_terms


@reordering
def _add_losses(losses: np.ndarray, folds: np.ndarray, held_out: int, totals: np.ndarray) -> None:
    wide_vectors()
    training, held = 0.0, 0.0
    for i in range(len(folds)):
        loss = losses[i]
        training += 0.0 if folds[i] == held_out else loss
        held += loss if folds[i] == held_out else 0.0
    totals[0] += training
    totals[1] += held


@kernel
def split(
    losses: np.ndarray, slopes: np.ndarray, folds: np.ndarray, held_out: int, totals: np.ndarray
) -> None:
    """Add to one fit's training and held-out `totals`, and zero the held-out rows' slopes."""
    wide_vectors()
    _add_losses(losses, folds, held_out, totals)
    for k in range(len(slopes)):
        line = slopes[k]
        for i in range(len(folds)):
            line[i] = 0.0 if folds[i] == held_out else line[i]


@kernel
def split_glm(
    link: int,
    kind: int,
    shape: float | None,
    eta: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray,
    folds: np.ndarray,
    held_out: np.ndarray,
    totals: np.ndarray,
    terms: np.ndarray,
) -> None:
    """`split` for each fit of a GLM. The slopes replace `eta`, and `terms` is spare room."""
    for f in range(len(held_out)):
        line, slopes = eta[f], terms[1]
        row_terms(link, kind, shape, line, y, prior, terms)
        _add_losses(terms[0], folds, held_out[f], totals[f])
        for i in range(len(folds)):
            slope = slopes[i]
            line[i] = 0.0 if folds[i] == held_out[f] else slope
