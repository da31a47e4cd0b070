"""xᵀΣx for each row x of a block, without expanding its factors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sgdglm._design.basis import Basis
from sgdglm._design.block import Block


def quadratic_form(basis: Basis, matrix: Any) -> Callable[[Block], np.ndarray]:
    """`matrix` is on the working coordinates, and may be a number that stands for itself × I."""
    # Each array gets a spare last entry, for the rows that have no column in a slot.
    if np.ndim(matrix):
        on_block = np.ascontiguousarray(basis.to_block(basis.to_block(matrix).T))
        return partial(_with_matrix, np.pad(on_block, (0, 1)))
    sparse = (np.arange(len(basis.scale)) >= basis.dense) & (basis.rotation is None)
    center, precision = basis.center * sparse, sparse / basis.scale**2
    return partial(_with_number, matrix, np.append(center, 0), np.append(precision, 0))


def _with_matrix(matrix: np.ndarray, block: Block) -> np.ndarray:
    d, columns, values = len(block.dense), block.columns, block.values
    total = np.einsum("ji,ji->i", block.dense, matrix[:d, :d] @ block.dense)
    for s, column in enumerate(columns):
        crossed = np.einsum("ij,ji->i", matrix[column, :d], block.dense)
        crossed += np.einsum("ti,ti->i", matrix[column, columns[:s]], values[:s])
        total += values[s] * (2 * crossed + values[s] * matrix[column, column])
    return total


def _with_number(
    variance: float, center: np.ndarray, precision: np.ndarray, block: Block
) -> np.ndarray:
    """Centring gives every dummy a value; a row's own dummies then correct that."""
    own = precision[block.columns] * block.values * (block.values - 2 * center[block.columns])
    dense = np.einsum("ji,ji->i", block.dense, block.dense)
    return variance * (dense + precision @ center**2 + own.sum(axis=0))
