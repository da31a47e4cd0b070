"""Gradients in θ of many quantities at once, as the lines of a sparse matrix, and their variances.

A quantity for each level of a large factor depends on that level's coefficient and on a few that
all levels share. So these matrices grow with the levels, and not with their square.
"""

import numpy as np
from scipy.sparse import csr_array

from sgdglm._algebra.covariance import Covariance, variances
from sgdglm._design.matrix.basis import Coordinates, picking
from sgdglm._design.matrix.block import Block
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.predictors import Linear

# Variances are worked out this many at a time, from the part of the covariance that they touch.
_LINES = 256
# If they touch more coefficients than this, the covariance multiplies them and no part is formed.
_MOST_TOUCHED = 1000
# The sums are a dense array while they have up to this many values.
_MOST_DENSE = 250_000
# Up to this many groups, it is quicker to take each group's rows apart than to use sparse products.
_FEW_GROUPS = 16


def by_rows(columns: np.ndarray, values: np.ndarray, size: int) -> csr_array:
    """A sparse (row, size) matrix, from each row's columns and values. Column −1 is no entry."""
    width, count = columns.shape
    entries = (values * (columns >= 0)).T.ravel(), np.maximum(columns, 0).T.ravel()
    return csr_array((*entries, width * np.arange(count + 1)), shape=(count, size))


class GroupedGradient:
    """The gradient of a sum over rows, with a line for each group and within it for each outcome.

    `groups` numbers each row's group, of `count` in all, and is None for one group.
    """

    def __init__(self, groups: np.ndarray | None, count: int, outcomes: int, size: int) -> None:
        self.groups, self.count, self.outcomes = groups, count, outcomes
        shape = count * outcomes, size
        self.is_dense = groups is None or (count <= _FEW_GROUPS and np.prod(shape) <= _MOST_DENSE)
        self.total = np.zeros(shape) if self.is_dense else csr_array(shape)

    def add(self, linear: Linear, slopes: Jacobian) -> None:
        """Add some rows' terms by the chain rule, given their slopes in those linear predictors."""
        for k, (predictor, block) in enumerate(zip(linear.predictors, linear.blocks, strict=True)):
            own = slopes.predictors == k
            self._add(block, predictor.places, slopes.quantities[own], slopes.entries[own])
        for left, right in slopes.outer:
            self._add_outer(linear, left, right)

    def _add(self, block: Block, indices: slice, outcomes: np.ndarray, r: np.ndarray) -> None:
        """Add Xᵀr at those parameter indices. `r` has a line for each of those outcomes."""
        if not self.is_dense:
            columns = np.where(block.columns < 0, -1, block.columns + indices.start)
            dense_indices = indices.start + np.arange(len(block.dense))
            design = self._design(dense_indices, block.dense, columns, block.values)
            return self._add_sparse(block.rows, outcomes, r, design)
        for group in range(self.count):
            own = r if self.groups is None else r * (self.groups[block.rows] == group)
            lines = group * self.outcomes + outcomes
            if len(block.columns) == 0:
                self.total[lines, indices] += own @ block.dense.T
            else:
                self.total[lines, indices] += [block.transposed(line) for line in own]

    def _add_outer(self, linear: Linear, left: np.ndarray, right: np.ndarray) -> None:
        """Every outcome depends on every predictor here, so one matrix product does them all."""
        rows, (indices, dense, columns, values) = linear.block.rows, linear.entries(right)
        if not self.is_dense:
            design = self._design(indices, dense, columns, values)
            return self._add_sparse(rows, np.arange(self.outcomes), left, design)
        for group, lines in enumerate(np.split(self.total, self.count)):
            own = slice(None) if self.groups is None else self.groups[rows] == group
            lines[:, indices] += left[:, own] @ dense[:, own].T
            if len(columns):
                lines += left[:, own] @ by_rows(columns[:, own], values[:, own], lines.shape[1])

    def _design(
        self, indices: np.ndarray, dense: np.ndarray, columns: np.ndarray, values: np.ndarray
    ) -> csr_array:
        """Dense columns at those parameter indices, and one-hot ones, as one sparse matrix."""
        every = np.vstack([np.broadcast_to(indices[:, None], dense.shape), columns])
        return by_rows(every, np.vstack([dense, values]), self.total.shape[1])

    def _add_sparse(
        self, rows: np.ndarray, outcomes: np.ndarray, r: np.ndarray, design: csr_array
    ) -> None:
        assert self.groups is not None
        lines = self.groups[rows] * self.outcomes + outcomes[:, None]
        self.total = self.total + by_rows(lines, r, self.total.shape[0]).T.tocsr() @ design

    def matrix(self) -> csr_array:
        return csr_array(self.total)


def on_theta(basis: Coordinates, indices: np.ndarray) -> csr_array:
    """A line for the user's coefficient at each of those parameter indices: its gradient in θ."""
    mixed, size = np.isin(indices, basis.mixed), len(basis.scale)
    plain = by_rows(np.where(mixed, -1, indices)[None], 1 / basis.scale[indices][None], size)
    if not mixed.any():
        return plain
    picks = csr_array(picking(basis, indices[mixed]).T)
    order = np.where(mixed, np.cumsum(mixed) - 1, -1)
    return plain + by_rows(order[None], np.ones((1, len(indices))), picks.shape[0]) @ picks


def delta_variances(covariance: Covariance, gradients: csr_array) -> np.ndarray:
    """gᵀΣg for each line g."""
    found = np.empty(gradients.shape[0])
    for first in range(0, len(found), _LINES):
        at = slice(first, first + _LINES)
        lines = gradients[at]
        touched = np.unique(lines.indices)
        if len(touched) > _MOST_TOUCHED:
            found[at] = variances(covariance, lines.toarray().T)
        else:
            lines = lines[:, touched].toarray()
            found[at] = np.einsum("ij,ij->i", lines @ covariance.part(touched, touched), lines)
    return found
