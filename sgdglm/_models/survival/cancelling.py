"""Strata and columns that lie within one cluster, so that a sandwich can't see their error.

Observed and expected events balance in each stratum, and in each level of a factor. A level's
scores then nearly cancel, but not exactly as a GLM's do, so it is found from the rows themselves.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._fitting.estimate import Estimate
from sgdglm._models.survival.cells import strata_of
from sgdglm._sources.source import Source


def ways_of(spec: Spec) -> int:
    """How many columns, of clusters or of times, the scores are summed by."""
    return len(spec.formula.clusters) or int(spec.formula.time is not None)


def _strata_ranges(strata: int, ways: int, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
    """The highest cluster code, and minus the lowest, as (2, way, stratum)."""
    assert coded.clusters is not None
    found, own = np.full((2, ways, strata), -np.inf), strata_of(coded, rows)
    for way in range(ways):
        codes = coded.clusters[way].take(rows).astype(float)
        np.maximum.at(found[0, way], own, codes)
        np.maximum.at(found[1, way], own, -codes)
    return found


def strata_in_one_cluster(source: Source, strata: int, ways: int) -> np.ndarray:
    """Which strata lie within one cluster, where the influences on their hazards add up to zero."""
    if strata == 1 or not ways:
        return np.zeros(strata, dtype=bool)
    ranges = source.store.fold(partial(_strata_ranges, strata, ways), np.maximum, None)
    return np.asarray((ranges.sum(axis=0) == 0).any(axis=0))


def _column_ranges(ways: int, block: Block) -> np.ndarray:
    """The same, as (2, way, column), over the rows where a column is not zero."""
    assert block.coded.clusters is not None
    codes = block.coded.clusters[:ways, block.rows].astype(float)
    present = block.matrix() != 0
    ends = [np.where(present, line, -np.inf).max(axis=1) for line in (*codes, *-codes)]
    return np.reshape(ends, (2, ways, -1))


def with_cancelling(estimate: Estimate, source: Source, ways: int) -> Estimate:
    """With no error for a column that is zero outside one cluster."""
    if not ways or not estimate.rank:
        return estimate
    uncentred = replace(source, basis=replace(source.basis, center=0 * source.basis.center))
    ranges = uncentred.reduce(partial(_column_ranges, ways), combine=np.maximum, expanded=True)
    found = estimate.column_indices[(ranges.sum(axis=0) == 0).any(axis=0)]
    cancelling = tuple(sorted({*estimate.uncertainty.cancelling, *found.tolist()}))
    return replace(estimate, uncertainty=replace(estimate.uncertainty, cancelling=cancelling))
