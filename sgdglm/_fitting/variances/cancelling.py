"""Coefficients whose scores cancel within the clusters, so that a sandwich can't see their error.

The scores add up to zero at the estimate. So a column that is non-zero in just one cluster has a
score of zero in every cluster, however noisy its rows are. The usual case is clustering on a factor
that is in the model. Where each row is its own cluster, it is a row whose leverage is one.
"""

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._fitting.variances.scores import Scores

# A share of the information below which the rest is rounding.
_ROUNDING = 1e-11
# Scores have cancelled only if the rows' own squares are this many times what may be left of them.
_CLEARLY = 10
# With fewer coefficients than this, every combination of columns is looked at, and not only each.
_FEW = 300
# A coefficient has no error if the sandwich can't see this share of its variance under the model.
_UNSEEN = 0.1


def cancelling(scores: Scores, meat: CurvatureMatrix, clusters: int) -> set[int]:
    """Their column indices. `meat` is the sum over that many clusters of ggᵀ, or its diagonal."""
    estimate = scores.estimate
    bread, meat = scores.on_theta(scores.bread), scores.on_theta(meat)
    # Short of the optimum, the scores add up to this much, for each unit of information.
    left = estimate.dispersion * (2 * estimate.run.distance**2 + _ROUNDING)
    columns = meat.main_diagonal() <= left * bread.main_diagonal()
    directions = np.empty((estimate.rank, 0))
    if estimate.rank < _FEW:
        directions, variation = _generalized_eigenvectors(meat, bread)
        # Few clusters leave directions unseen by their mere number, which does no harm.
        is_structural = 2 * np.count_nonzero(variation > left) < clusters
        whole, directions = directions, directions[:, (variation <= left) & is_structural]
    if not (columns.any() or directions.size):
        return set()

    # Rows that all have one response have nothing to cancel: their variance is truly seen as zero.
    by_row = scores.on_theta(scores.uncancelled())
    columns &= by_row.main_diagonal() > _CLEARLY * left * bread.main_diagonal()
    if directions.size:
        variation, turn = np.linalg.eigh(directions.T @ (by_row @ directions))
        unseen = directions @ turn[:, variation > _CLEARLY * left]
        part, total = (np.square(estimate.basis.to_user(v)).sum(axis=1) for v in (unseen, whole))
        columns |= part > _UNSEEN * total
    return set(estimate.column_indices[columns].tolist())


def _generalized_eigenvectors(
    meat: CurvatureMatrix, bread: CurvatureMatrix
) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated directions of unit information, as columns, and the meat along each."""
    scale = np.sqrt(np.maximum(bread.main_diagonal(), np.finfo(float).tiny))[:, None]
    sizes, axes = np.linalg.eigh(bread.matrix() / scale / scale.T)
    kept = sizes > _ROUNDING  # a separation has no information
    units = axes[:, kept] / np.sqrt(sizes[kept]) / scale
    variation, turn = np.linalg.eigh(units.T @ (meat @ units))
    return units @ turn, variation
