"""The order of a Categorical's levels, when parts of the data each declare only some of them.

Each part says which of its levels come before which. Together they determine the order if just one
order agrees with them all. Otherwise it is lost, and the levels are marked so.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pandas as pd

from sgdglm._design import limits
from sgdglm._design.limits import has_long

_PARTS_DIFFER = "the parts of the data declare different levels, or different orders"


@dataclass(frozen=True)
class LostOrder:
    """The mark of levels whose order isn't known.

    It is the `name` of their Index, so it stays with a Categorical until a formula lists them anew.
    """

    cause: str
    increasing: bool = False  # they are numbers or times, and may well have been in this order


def lost_order(levels: pd.Index | None) -> LostOrder | None:
    return levels.name if levels is not None and isinstance(levels.name, LostOrder) else None


@dataclass(frozen=True)
class Orders:
    """The lists of levels that the parts declare. Those of chunks add up."""

    lists: tuple[pd.Index, ...] = ()

    def __add__(self, other: "Orders") -> "Orders":
        if len(other.lists) == 1 and self.lists and self.lists[-1].equals(other.lists[0]):
            return self
        lists = self.lists + other.lists
        is_ids = any(len(own) > limits.LEVELS for own in other.lists)  # whose order nothing reads
        return Orders((union(lists),) if is_ids else lists)

    def merged(
        self, ranked: bool, cause: str = _PARTS_DIFFER, also: Sequence[pd.Index] = ()
    ) -> pd.Index:
        """All the levels, in their order or else marked as lost for that `cause`.

        `ranked` says whether the Categorical is an ordered one. `also` are lists of levels from
        parts that kept no order.
        """
        if len(self.lists) == 1 and not also:
            return self.lists[0]
        levels = union([*self.lists, *also])
        placed = [own for own in self.lists if not lost_order(own)]
        if (order := _only_order(levels, placed)) is not None:
            return order
        each_sorted = all(own.is_monotonic_increasing for own in self.lists)
        if not each_sorted or levels.inferred_type.startswith("mixed"):
            complete = (own for own in self.lists if len(own) == len(levels))
            return next(complete, levels).rename(LostOrder(cause))
        # Parts that each sorted their own levels, as astype("category") does, have lost nothing.
        mark = LostOrder(cause, increasing=levels.inferred_type != "string") if ranked else None
        return levels.sort_values().rename(mark)


def _only_order(levels: pd.Index, lists: Iterable[pd.Index]) -> pd.Index | None:
    """The levels in the order that agrees with every list, if there is exactly one.

    A topological order is the only one if some list has each of its neighbours side by side.
    """
    if len(levels) > limits.LEVELS:
        return None
    pairs = {pair for own in lists for pair in pairwise(levels.get_indexer(own).tolist())}
    graph: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(levels)), ()))
    for before, after in pairs:
        graph.add(after, before)
    try:
        order = list(graph.static_order())
    except CycleError:
        return None
    return levels[order] if pairs.issuperset(pairwise(order)) else None


def merged_order(first: pd.Index, second: pd.Index) -> pd.Index:
    """The levels of two parts together, for a use that doesn't rank them."""
    return Orders((first, second)).merged(ranked=False).rename(None)


def union(lists: Iterable[pd.Index]) -> pd.Index:
    """The distinct labels, in order of first use."""
    first, *others = lists
    joined = first.append(others)
    is_mixed = any(own.dtype != first.dtype for own in others)
    if is_mixed and joined.dtype == float and has_long(joined):  # as floats, long IDs would merge
        joined = pd.Index([label for own in (first, *others) for label in own], dtype=object)
    return joined.unique().rename(None)
