"""The handle that finds a fit's rows again."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from sgdglm._design.coding.columns import is_a
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import Grouping
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk, Scan, read_chunk
from sgdglm._errors import SgdglmError
from sgdglm._models.fitted import Fitted
from sgdglm._sources.files.stream import FileStream
from sgdglm._sources.inputs import as_table, is_csv, is_dask, is_files, rereadable
from sgdglm._sources.source import folded
from sgdglm._sources.table import Opened, Table, opened
from sgdglm._sources.text_columns import level_types

ChunkFunction = Callable[[Scope, Chunk], Any]


class LazyRowsChanged(SgdglmError):
    """A lazy frame gave other rows, or the same in another order, when its query was run again."""


@dataclass(frozen=True, eq=False)
class Handle:
    """The user's own data and arrays. They aren't copied, so each use checks them for changes.

    Data that can be read only once are the exception: `data` then becomes a temporary copy.
    """

    data: Any
    arrays: Mapping[str, Any]
    read_options: Mapping[str, Any] | None = None
    inherited: Mapping[str, Any] | None = None  # the read_options of an earlier fit

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", rereadable(self.data, self.read_options, self.inherited))

    @classmethod
    def again(
        cls, data: Any, arrays: Mapping[str, Any], read_options: Mapping[str, Any] | None
    ) -> "Handle":
        """A handle on a fit's rows, given anew. Its `read_options` hold if the rows are in CSV."""
        data = rereadable(data, inherited=read_options)
        return cls(data, arrays, read_options if is_csv(data) else None)

    def table(self, fitted: Fitted | None = None) -> Table:
        """The data as a table. Give the fit if they are its own rows."""
        types = None if fitted is None else level_types(fitted.spec)
        return as_table(self.data, self.arrays, self.read_options, self.inherited, types)

    def options_to_keep(self) -> Mapping[str, Any] | None:
        """The `read_options` that a fit records for its later files.

        Commas between cells normally mean decimal points. Files where they don't are noted.
        """
        options = self.read_options
        if options and options.get("decimal") == "," and is_csv(self.data):
            dialects = FileStream(self.data, options).reader.dialects
            if all(dialect.sep == "," for dialect in dialects):
                return {**options, "sep": ","}
        return options

    @contextmanager
    def open(self, fitted: Fitted) -> Iterator[Opened]:
        """The fitted rows as a source, while the block lasts."""
        spec, seed = fitted.spec, fitted.options.seed
        with opened(
            self.table(fitted), spec.formula, seed, spec if _in_parts(fitted) else None
        ) as rows:
            self._check_unchanged(fitted, rows.scan)
            yield rows

    def check(self, fitted: Fitted) -> None:
        """Raise if the data have changed."""
        for _ in self.chunks(fitted):
            pass

    def coded(self, fitted: Fitted) -> Iterator[tuple[pd.Index, CodedRows]]:
        """The fitted rows in the data's order, a chunk at a time, with their labels."""
        for scope, chunk in self.chunks(fitted):
            index = scope.data.index
            yield index if chunk.rows is None else index[chunk.rows], fitted.spec.code(chunk)

    def chunks(self, fitted: Fitted) -> Iterator[tuple[Scope, Chunk]]:
        """The raw columns and the model's variables, for each chunk that has a fitted row."""
        table, formula, total = self.table(fitted), fitted.spec.formula, None
        try:
            table.prepare(formula)
            for data in table.chunks(formula.columns()):
                scope = Scope(formula, data, table.arrays)
                chunk, scan = read_chunk(scope)
                total = scan if total is None else total + scan
                if table.in_memory:
                    self._check_unchanged(fitted, total)
                if chunk.count:
                    yield scope, chunk
        finally:
            table.close()
        self._check_unchanged(fitted, total or Scan())

    @contextmanager
    def sweeping(
        self, fitted: Fitted, also: Sequence[str] = ()
    ) -> Iterator[Callable[[ChunkFunction], Any]]:
        """A function that adds up function(scope, chunk) over the chunks that have a fitted row.

        It works where the rows are, and may be called often: a CSV is parsed only once. `also` are
        columns of labels that the scopes must have, though the model doesn't use them.
        """
        formula = fitted.spec.formula
        more = [Grouping(name, (Node("column", name, (), name),)) for name in also]
        reading = replace(formula, absorbed=(*formula.absorbed, *more))
        # With more columns a file is cut into other chunks, which would give another checksum.
        if recut := is_files(self.data) and not set(also) <= set(formula.columns()):
            self.check(fitted)

        def sweep(function: ChunkFunction) -> Any:
            swept = table.fold(partial(_sweep_chunk, function), formula, reading.columns())
            if not recut:
                scans = swept.scans if swept else []
                self._check_unchanged(fitted, folded(scans, operator.add) or Scan())
            return swept.total

        with closing(self.table(fitted)) as table:
            table.prepare(reading)
            yield sweep

    def _check_unchanged(self, fitted: Fitted, scan: Scan) -> None:
        if _in_parts(fitted):  # a checksum depends on where the rows were cut, so none is known
            if scan.observations != fitted.estimate.nobs:
                raise SgdglmError(
                    f"data= has {scan.observations:,} usable rows, but the fit's parts have "
                    f"{fitted.estimate.nobs:,}. Pass all of them."
                )
        elif fitted.checksum not in (scan.checksum, scan.older_checksum):
            raise self._changed()

    def _changed(self) -> SgdglmError:
        if is_dask(self.data) or is_a(self.data, "polars", "LazyFrame"):
            return LazyRowsChanged(
                "The data have changed since the fit, or are not the data that it was made on, or "
                "the lazy frame gives its rows in no fixed order. If so, sort, collect or persist "
                "it, and fit again."
            )
        return SgdglmError(
            "The data have changed since the fit, or are not the data that it was made on. "
            "Fit again, or pass the original rows as data=."
        )


@dataclass(frozen=True)
class _Swept:
    """A sum over some chunks. Their surveys stay apart, as checksums must be added one by one."""

    total: Any
    scans: list[Scan]

    def __add__(self, other: "_Swept") -> "_Swept":
        return _Swept(folded([self.total, other.total], operator.add), self.scans + other.scans)


def _sweep_chunk(function: ChunkFunction, scope: Scope, number: int) -> _Swept:
    chunk, scan = read_chunk(scope)
    counts = Scan(
        observations=scan.observations,
        checksum=scan.checksum,
        older_checksum=scan.older_checksum,
    )
    return _Swept(function(scope, chunk) if chunk.count else None, [counts])


def _in_parts(fitted: Fitted) -> bool:
    """Whether rows were added to the fit after it was first made."""
    history = fitted.estimate.history
    return history is not None and history.parts > 1
