"""A source: rows of a design that can be summed over."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block, blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._kernels.threads import in_parallel, shares

T = TypeVar("T")

# Fewer values than this are summed before another thread would wake.
_THREAD_VALUES = 250_000


class Batch(NamedTuple):
    """The rows from fraction `start` to `stop` of the random order that `seed` gives.

    A store may deal short runs of neighbouring rows together, unless `singly`.
    """

    seed: int
    start: float
    stop: float
    singly: bool = False


RowsFunction = Callable[[CodedRows, np.ndarray], Any]


class Store(Protocol):
    """Coded rows, wherever they are. Parts come in the data's order."""

    def fold(
        self, task: RowsFunction, combine: Callable[[Any, Any], Any], batch: Batch | None
    ) -> Any:
        """Combine task(coded, sorted positions) over a batch or all rows; None if it has none."""

    def shuffled(
        self, rng: np.random.Generator, replace: bool, size: int
    ) -> Iterator[tuple[CodedRows, np.ndarray]]:
        """One pass in random order, as positions in parts, about `size` or more at a time."""

    def close(self) -> None: ...


def folded(results: Iterable[T | None], combine: Callable[[T, T], T]) -> T | None:
    total = None
    for result in results:
        if result is not None:
            total = result if total is None else combine(total, result)
    return total


def _over_blocks(
    layout: Layout,
    basis: Basis,
    function: Callable[[Block], T],
    combine: Callable[[T, T], T],
    expanded: bool,
    in_place: bool,
    coded: CodedRows,
    rows: np.ndarray,
) -> T | None:
    def share(part: slice) -> T | None:
        with np.errstate(all="ignore"):  # outside the link's domain, the loss says so
            return folded(
                map(function, blocks(coded, layout, basis, rows[part], expanded, in_place)), combine
            )

    least = _THREAD_VALUES // (layout.dense + 2 * layout.one_hots + 8) + 1
    return folded(in_parallel(share, shares(len(rows), least)), combine)


@dataclass
class Reads:
    """How many times the predictors have been read, in whole sweeps of the rows."""

    total: float = 0.0


@dataclass(frozen=True, eq=False)
class Source:
    """The `count` rows of a store, as the columns of `layout` in the coordinates of `basis`."""

    store: Store
    count: int
    layout: Layout
    basis: Basis
    reads: Reads = field(default_factory=Reads)  # shared with the sources made from this one

    def laid_out(self, layout: Layout) -> "Source":
        """Other columns of the same rows, not standardized."""
        return replace(self, layout=layout, basis=Basis.identity(layout.size, layout.dense))

    def reduce(
        self,
        function: Callable[[Block], Any],
        batch: Batch | None = None,
        *,
        combine: Callable[[Any, Any], Any] = operator.add,
        expanded: bool = False,
        in_place: bool = False,
    ) -> Any:
        """Combine function(block) over a batch, or over all rows in their order.

        The function may run on another thread or machine, and must not keep the block's arrays.
        It may call `block.matrix()` only if `expanded`. One that is `in_place` gathers nothing,
        and gets longer blocks.
        """
        if self.layout.size > self.layout.intercept:
            self.reads.total += 1 if batch is None else batch.stop - batch.start
        task = partial(_over_blocks, self.layout, self.basis, function, combine, expanded, in_place)
        return self.store.fold(task, combine, batch)

    def sample(self, rows: int) -> Batch | None:
        """A fixed random batch of about that many rows."""
        return None if 2 * rows > self.count else Batch(0, 0.0, rows / self.count)


def add_fields(first: Any, second: Any) -> Any:
    """Combine two tuples of sums, field by field."""
    sums = [None if a is None else a + b for a, b in zip(first, second, strict=True)]
    return type(first)(*sums) if hasattr(first, "_fields") else tuple(sums)
