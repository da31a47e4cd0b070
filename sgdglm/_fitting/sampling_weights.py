"""A check for a survey's weights that were given as `weights=`.

With a fixed dispersion, a weight counts as that many observations. Weights that add up to a
population then give the errors of a census.
"""

from collections.abc import Iterator

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._fitting.estimate import CAVEAT, Estimate, Finding
from sgdglm._fitting.options import Options
from sgdglm._sources.table import Opened

# The mean weight from which to say so. Whole weights are often counts, so they need the second.
_LEAST_MEAN, _LEAST_WHOLE_MEAN = 2, 100


def _block_weights(block: Block) -> np.ndarray:
    return np.array([block.weights.sum(), np.count_nonzero(block.weights % 1)])


def like_a_population(rows: Opened, estimate: Estimate, options: Options) -> Iterator[Finding]:
    family, source = estimate.family, rows.source
    counts_weights = estimate.uncertainty.has_intervals and not family.estimates_dispersion
    are_trials = family.is_binomial and estimate.grouped
    if rows.spec.formula.weights is None or options.is_robust or are_trials or not counts_weights:
        return
    total, fractional = source.laid_out(source.layout.select([])).reduce(_block_weights)
    mean = total / rows.scan.observations
    if mean >= (_LEAST_MEAN if fractional else _LEAST_WHOLE_MEAN):
        yield Finding(
            f"The errors count each row as {mean:,.0f} observations, on average, for its weight. "
            "If these are a survey's weights, the errors are far too small: give them as "
            "sampling_weights=. If they are counts of rows, give them as freq_weights=.",
            CAVEAT,
        )
