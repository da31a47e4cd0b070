"""A stronger preconditioner, for factors whose levels are linked in long chains.

Conjugate gradients reach one level further in each step, so a chain of 10,000 firms would take as
many steps. But such a graph is sparse enough to factor. Its nodes are the other factors' levels,
and each row links its level to its main level's anchor (see `curvature.py`).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._sources.held import Totals

# The graph and its factors may each have this many entries, beside a few for every level.
_MOST_ENTRIES, _ENTRIES_A_LEVEL = 4_000_000, 8
# This share of the diagonal makes the graph's matrix positive definite.
_RIDGE = 1e-11


def _no_links(size: int) -> Totals:
    """The one item is the matrix of links, or None once there are too many."""
    from scipy.sparse import csr_array

    holder = np.empty(1, dtype=object)
    holder[0] = csr_array((size, size))
    return (holder,)


def _most_entries(size: int) -> int:
    return _MOST_ENTRIES + _ENTRIES_A_LEVEL * size


def _add(holder: np.ndarray, more: Any) -> None:
    links = None if holder[0] is None or more is None else holder[0] + more
    holder[0] = None if links is None or links.nnz > _most_entries(links.shape[0]) else links


def _add_links(first: int, anchors: np.ndarray, piece: Piece, holder: np.ndarray) -> None:
    from scipy.sparse import csr_array

    if holder[0] is not None:
        levels, anchored = piece.codes[:, :-1], anchors[piece.codes[:, -1] - first]
        away = np.nonzero(levels != anchored)
        ends = levels[away], anchored[away]
        _add(holder, csr_array((piece.weight[away[0]], ends), (first, first)))


def _combine(first: Totals, second: Totals) -> Totals:
    _add(first[0], second[0][0])
    return first


def _ordering(links: Any) -> tuple[np.ndarray, str] | None:
    """An order of the levels and SuperLU's strategy, if the factors are sure to stay small."""
    from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

    size = links.shape[0]
    cycles = links.nnz // 2 - size + connected_components(links, directed=False)[0]
    if 2 * cycles**2 <= _most_entries(size):  # a tree but for a core of at most 2·cycles levels
        return np.arange(size), "MMD_AT_PLUS_A"
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    place, widths = np.argsort(order), np.zeros(size, dtype=np.intp)
    one, other = (place[ends] for ends in links.nonzero())
    np.maximum.at(widths, one, one - other)
    return (order, "NATURAL") if widths.sum() <= _most_entries(size) else None


def link_solver(
    rows: Rows, first: int, anchors: np.ndarray
) -> Callable[[np.ndarray], np.ndarray] | None:
    """The inverse of the graph's Laplacian, or None if that would not fit in a bounded space."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    add = partial(_add_links, first, anchors)
    links = rows.total(partial(_no_links, first), add, _combine)[0][0]
    if links is None or (found := _ordering(links := links + links.T)) is None:
        return None
    (order, strategy), degrees = found, links.sum(axis=0)
    order = order[degrees[order] > 0]  # a level with no link is explained by the main factor
    laplacian = (diags_array(degrees * (1 + _RIDGE)) - links).tocsr()[order][:, order]
    factors = splu(laplacian.tocsc(), strategy, 0.0, options={"SymmetricMode": True})

    def solve(right: np.ndarray) -> np.ndarray:
        solved = np.zeros_like(right)
        solved[order] = factors.solve(right[order])
        return solved

    return solve
