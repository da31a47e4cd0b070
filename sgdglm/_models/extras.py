"""What a fit estimates beside its coefficients, such as the effects of absorbed factors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._objectives.predictors import Linear
from sgdglm._sources.memory import MemoryStore
from sgdglm._sources.source import Batch, RowsFunction, Source, Store


@dataclass(frozen=True, eq=False)
class Extras:
    """Most fits have none, which is this class. A model that has some subclasses it.

    They go to Dask's workers with the coefficients, so they hold no rows.
    """

    in_eta: ClassVar[bool] = False  # whether they are part of the linear predictor

    def added(self, coded: CodedRows) -> CodedRows:
        """The rows, with their share of η in the offset. Rows that have none are no longer used."""
        return coded

    def added_to_all(self, source: Source) -> Source:
        """The same for every row of a source."""
        return source

    @property
    def variables(self) -> frozenset[str]:
        """Those of the formula that their share of η depends on. It is linear in each."""
        return frozenset()

    @property
    def needs_levels(self) -> bool:
        """Whether rows must keep their grouping factors' levels while their columns are set."""
        return bool(self.variables)

    def variances(self, linear: Linear, slopes: np.ndarray, covariance: Covariance) -> np.ndarray:
        """As `Linear.variances`, but counting their own errors."""
        return linear.variances(slopes, covariance)

    @property
    def size(self) -> int:
        """How many effects in η have errors that only `Model.joint_variances` can count."""
        return 0

    def indices(self, coded: CodedRows, rows: np.ndarray | slice) -> np.ndarray:
        """The numbers of the effects that add up to each of those rows' share, as (term, row)."""
        raise NotImplementedError

    @property
    def rows_dropped(self) -> Mapping[str, int]:
        """How many complete rows the fit left out for their sake, by the factor at fault."""
        return {}

    @property
    def null_vector(self) -> np.ndarray | None:
        """If they are aliased with the formula's columns or each other, the columns' part."""
        return None

    def null_moves(self, coded: CodedRows) -> np.ndarray | float:
        """What `null_vector` adds to the η of each row used, if its prediction is estimable."""
        return 0.0


def _on_kept_rows(extras: Extras, task: RowsFunction, coded: CodedRows, rows: np.ndarray) -> Any:
    kept = extras.added(replace(coded, rows=rows))
    return task(kept, kept.used()) if kept.count else None


@dataclass(frozen=True, eq=False)
class _StoreWithExtras:
    """Another store, whose parts go through `Extras.added` as they are visited."""

    store: Store
    extras: Extras

    def fold(
        self, task: RowsFunction, combine: Callable[[Any, Any], Any], batch: Batch | None
    ) -> Any:
        return self.store.fold(partial(_on_kept_rows, self.extras, task), combine, batch)

    def shuffled(
        self, rng: np.random.Generator, replace: bool, size: int
    ) -> Iterator[tuple[CodedRows, np.ndarray]]:
        for coded, rows in self.store.shuffled(rng, replace, size):
            yield _on_kept_rows(self.extras, lambda *both: both, coded, rows) or (coded, rows[:0])

    def close(self) -> None:
        self.store.close()


def _count(_: CodedRows, rows: np.ndarray) -> int:
    return len(rows)


def source_with(source: Source, extras: Extras, drops_rows: bool = False) -> Source:
    """The source, with the extras in its offset. If they drop rows, those left are counted."""
    if isinstance(source.store, MemoryStore):  # worked out once, and not at every visit
        coded = extras.added(source.store.coded)
        return replace(source, store=MemoryStore(coded), count=coded.count)
    store = _StoreWithExtras(source.store, extras)
    count = store.fold(_count, int.__add__, None) if drops_rows else source.count
    return replace(source, store=store, count=count)
