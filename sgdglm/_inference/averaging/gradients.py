"""Gradients in θ of many quantities at once, as the lines of a sparse matrix, and their variances.

A quantity for each level of a large factor depends on that level's coefficient and on a few that
all levels share. So these matrices grow with the levels, and not with their square.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sgdglm._algebra.covariance import Covariance, variances
from sgdglm._design.matrix.basis import Coordinates, picking
from sgdglm._design.matrix.block import Block

# Variances are worked out this many at a time, from the part of the covariance that they touch.
_LINES = 256
# If they touch more coefficients than this, the covariance multiplies them and no part is formed.
_MOST_TOUCHED = 1000


def by_rows(columns: np.ndarray, values: np.ndarray, size: int) -> Any:
    """A sparse (row, size) matrix, from each row's columns and values. Column −1 is no entry."""
    width, count = columns.shape
    entries = (values * (columns >= 0)).T.ravel(), np.maximum(columns, 0).T.ravel()
    return sparse.csr_array((*entries, width * np.arange(count + 1)), shape=(count, size))


class GroupedGradient:
    """A running sum of Xᵀr, with a line for each group of rows and within it for each outcome."""

    def __init__(self, groups: np.ndarray | None, count: int, outcomes: int, size: int) -> None:
        self.groups, shape = groups, (count * outcomes, size)
        self.total = np.zeros(shape) if groups is None else sparse.csr_array(shape)

    def add(self, block: Block, r: np.ndarray, start: int = 0) -> None:
        """`r` is (outcome, row). The block's columns are those from `start` on."""
        if self.groups is None:
            lines = self.total[:, start : start + block.size]
            if len(block.columns) == 0:
                lines += r @ block.dense.T
            else:
                lines += [block.transposed(np.ascontiguousarray(line)) for line in r]
            return
        count, size = self.total.shape
        dense = np.broadcast_to(np.arange(len(block.dense))[:, None], block.dense.shape)
        columns = np.vstack([dense, block.columns])
        design = by_rows(
            np.where(columns < 0, -1, columns + start), np.vstack([block.dense, block.values]), size
        )
        line = self.groups[block.rows] * len(r) + np.arange(len(r))[:, None]
        self.total = self.total + by_rows(line, r, count).T.tocsr() @ design

    def matrix(self) -> Any:
        return sparse.csr_array(self.total)


def on_theta(basis: Coordinates, places: np.ndarray) -> Any:
    """A line for each of those coefficients on the user's scale: its gradient in θ."""
    mixed, size = np.isin(places, basis.mixed), len(basis.scale)
    plain = by_rows(np.where(mixed, -1, places)[None], 1 / basis.scale[places][None], size)
    picks = sparse.csr_array(picking(basis, places[mixed]).T)
    order = np.where(mixed, np.cumsum(mixed) - 1, -1)
    if not mixed.any():
        return plain
    return plain + by_rows(order[None], np.ones((1, len(places))), picks.shape[0]) @ picks


def delta_variances(covariance: Covariance, gradients: Any) -> np.ndarray:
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
