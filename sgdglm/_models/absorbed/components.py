"""Which effects the rows identify.

Two factors' levels are the nodes of a graph, with an edge for each row. In each connected
component of that graph, a constant can be moved from one factor to the other.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from sgdglm._kernels.levels import join
from sgdglm._models.absorbed.effects import Components
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._sources.held import Totals


def singletons(size: int) -> Totals:
    return (np.arange(size, dtype=np.int32),)


def _join_rows(first: int, second: int, piece: Piece, parent: np.ndarray) -> None:
    join(piece.codes, first, second, parent)


def join_forests(first: Totals, second: Totals) -> Totals:
    join(np.column_stack([*singletons(len(second[0])), second[0]]), 0, 1, first[0])
    return first


def roots(parent: np.ndarray) -> np.ndarray:
    while ((above := parent[parent]) != parent).any():
        parent = above
    return parent


def _components(
    rows: Rows, numbering: Numbering, kept: np.ndarray, pair: tuple[int, int]
) -> Components:
    add = partial(_join_rows, *numbering.columns[list(pair)].tolist())
    root = roots(rows.total(partial(singletons, numbering.size), add, join_forests)[0])
    first, second = map(numbering.span, pair)
    is_root = np.zeros(numbering.size, dtype=bool)
    is_root[root[first][kept[first]]] = True
    labels = np.where(kept, np.cumsum(is_root, dtype=np.int32)[root] - 1, np.int32(-1))
    return Components(pair, (labels[first].copy(), labels[second].copy()))


def find_components(rows: Rows, numbering: Numbering, kept: np.ndarray) -> list[Components]:
    """The connected components of every pair of factors."""
    pairs = combinations(range(len(numbering.counts)), 2)
    return [_components(rows, numbering, kept, pair) for pair in pairs]


def _tree(pairs: Sequence[Components], factors: Sequence[int]) -> Iterator[Components]:
    """Link each later factor to an earlier one, with the most components in all (Prim's method).

    Each link comes with the factor that was already reached first.
    """
    reached, left = set(factors[:1]), set(factors[1:])
    links = [*pairs, *(Components(pair[::-1], labels[::-1]) for pair, labels in pairs)]
    while left:
        usable = (link for link in links if link.factors[0] in reached and link.factors[1] in left)
        yield (link := max(usable, key=lambda link: link.number))
        reached.add(link.factors[1])
        left.remove(link.factors[1])


def identified(pairs: Sequence[Components], levels: Sequence[int], factors: Sequence[int]) -> int:
    """The rank of those factors' dummies: exact for two factors, and an upper bound for more."""
    return sum(levels[k] for k in factors) - sum(link.number for link in _tree(pairs, factors))


def set_references(values: Sequence[np.ndarray], pairs: Sequence[Components]) -> None:
    """Shift the effects, in place, so that a later factor's first level in a component is zero."""
    for link in reversed(list(_tree(pairs, range(len(values))))):
        (earlier, later), (of_earlier, of_later) = link
        found, firsts = np.unique(of_later, return_index=True)
        shift = values[later][firsts[found >= 0]]
        values[later][:] -= shift[of_later]
        values[earlier][:] += shift[of_earlier]
