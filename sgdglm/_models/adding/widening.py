"""A fit's coordinates and curvatures, on a layout with more columns."""

from __future__ import annotations

import numpy as np
import scipy

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout


def places(layout: Layout, wider: Layout) -> np.ndarray:
    """Where each of the layout's columns is in the wider one, going by its name."""
    index = {column.name: k for k, column in enumerate(wider.columns)}
    return np.array([index[column.name] for column in layout.columns], dtype=int)


def widened(basis: Basis, at: np.ndarray, others: Basis) -> Basis:
    """`basis` for the columns at those places, and `others` for the rest.

    If the places are out of order, a rotation is no longer triangular.
    """
    center, scale = others.center.copy(), others.scale.copy()
    center[at], scale[at] = basis.center, basis.scale
    if basis.rotation is None:
        return Basis(center, scale, others.dense)
    rotation, rotated = np.eye(len(scale) if basis.expands else others.dense), at[: basis.rotated]
    rotation[np.ix_(rotated, rotated)] = basis.rotation
    return Basis(center, scale, others.dense, rotation)


def as_sparse(curvature: CurvatureMatrix) -> scipy.sparse.csr_array:
    below = scipy.sparse.csr_array(np.tril(curvature.panel, -1))
    below.resize(len(curvature.panel), len(curvature.panel))
    return scipy.sparse.csr_array(
        below + below.T + scipy.sparse.diags_array(curvature.main_diagonal())
    )


def as_curvature(matrix: scipy.sparse.csr_array, diagonal: int) -> CurvatureMatrix:
    """A symmetric matrix whose last `diagonal` columns are those of one factor."""
    border = matrix.shape[0] - diagonal
    return CurvatureMatrix(matrix[:, :border].toarray(), matrix.diagonal()[border:])


def diagonal_size(layout: Layout, basis: Basis) -> int:
    """How many columns are in the diagonal block of a curvature in those coordinates."""
    return 0 if basis.expands else layout.diagonal
