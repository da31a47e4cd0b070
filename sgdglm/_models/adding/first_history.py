"""Make the history of a first fit, while its rows are still at hand."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.layout import Layout
from sgdglm._family import Family
from sgdglm._fitting.history import History, NullRow
from sgdglm._fitting.preparing.response import Response
from sgdglm._fitting.preparing.start import Null
from sgdglm._models.adding.separated_rows import mean_rows
from sgdglm._models.adding.widening import as_curvature, as_sparse, diagonal_size, places, widened
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.glm import Glm
from sgdglm._sources.source import Source

# A column with less than this share of an aliased column's length has no part in it.
_ROUNDING = 1e-13


def first_history(fitted: Fitted, glm: Glm, response: Response, null: Null) -> History:
    """It takes a sweep each for aliasing, separation and robust errors."""
    estimate, options, full = fitted.estimate, fitted.options, fitted.spec.layout
    history = History(float(response.weight), null_row(estimate.family, response, null))
    if estimate.information is None or options.clustered:
        return history
    if 0 < estimate.rank < full.size:
        history = replace(history, aliases=_first_aliases(glm.source, full))
    if estimate.separation is not None:
        history = replace(history, perfect=mean_rows(glm, estimate.theta, estimate.separation))
    if options.cov_type in ("HC0", "HC1"):
        history = replace(history, meat=glm.gradient_outer(estimate.theta))
    return history


def null_row(family: Family, response: Response, null: Null) -> NullRow:
    """It is exact without an offset, and for a linear model, and for counts with an exposure."""
    mean = float(response.total / response.weight)
    if not response.offsets:
        return NullRow(mean, float(response.weight))
    if family.link_function.unitless and family.on_boundary(np.array([mean]))[0]:
        return NullRow(mean, float(response.exposure if mean == 0 else response.weight))
    with np.errstate(all="ignore"):
        mu, slope, variance = family.means(np.array([null.intercept]))
        return NullRow(float(mu[0]), float(null.at.weight * variance[0] / slope[0] ** 2))


def block_gram(block: Block) -> CurvatureMatrix:
    return block.information(np.ones(len(block.rows)))


def _first_aliases(source: Source, full: Layout) -> scipy.sparse.csr_array:
    at = places(source.layout, full)
    basis = widened(source.basis, at, Basis.identity(full.size, full.dense))
    gram = as_sparse(replace(source, layout=full, basis=basis).reduce(block_gram))
    lost = aliased_places(full, at)
    return mixes(gram, at, lost, diagonal_size(source.layout, source.basis))


def aliased_places(full: Layout, kept: np.ndarray) -> np.ndarray:
    """The places in `full` that are not among `kept`, in the formula's order."""
    order = np.argsort(full.column_indices)
    return order[~np.isin(order, kept)]


def mixes(
    gram: scipy.sparse.csr_array, kept: np.ndarray, lost: np.ndarray, diagonal: int
) -> scipy.sparse.csr_array:
    """Each lost column as a mix of the kept ones, by least squares from their XᵀX."""
    lengths = np.sqrt(np.abs(gram.diagonal()))
    present = np.flatnonzero(lengths[lost])  # most are the empty cells of an interaction
    if len(present) == 0:
        return scipy.sparse.csr_array((len(kept), len(lost)))
    inverse = as_curvature(gram[kept][:, kept], diagonal).inverse
    found = inverse @ gram[kept][:, lost[present]].toarray()
    found[np.abs(found) * lengths[kept, None] < _ROUNDING * lengths[lost[present]]] = 0
    rows, columns = np.nonzero(found)
    return scipy.sparse.csr_array(
        (found[rows, columns], (rows, present[columns])), (len(kept), len(lost))
    )
