"""A reference to the user's data, through which a fit reads its rows again when it needs them."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import Formula, Grouping
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk, Scan, read_chunk
from sgdglm._design.reading.column_types import is_a
from sgdglm._errors import SgdglmError
from sgdglm._models.fitted import Fitted
from sgdglm._sources.files.stream import FileStream
from sgdglm._sources.inputs import as_table, is_csv, is_dask, is_files, rereadable
from sgdglm._sources.source import folded
from sgdglm._sources.table import Opened, Table, opened
from sgdglm._sources.text_columns import level_types

Sum = TypeVar("Sum")  # anything that adds up with +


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

        A file with commas between its cells is normally read with decimal points. If these files
        have decimal commas as well, the separator is recorded, so that later ones are read alike.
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
            self.table(fitted), spec.formula, seed, None if fitted.has_checksum else spec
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
    def sweeping(self, fitted: Fitted, also: Sequence[str] = ()) -> Iterator["ChunkSweeper"]:
        """A way to sum over the fitted rows many times, for which a CSV is parsed only once.

        `also` are columns of labels that the scopes must have, though the model doesn't use them.
        """
        formula = fitted.spec.formula
        reading = also_reading(formula, also)
        # With more columns a file is cut into other chunks, which would give another checksum.
        if recut := is_files(self.data) and not set(also) <= set(formula.columns()):
            self.check(fitted)
        check = None if recut else partial(self._check_unchanged, fitted)
        with closing(self.table(fitted)) as table:
            table.prepare(reading)
            yield ChunkSweeper(table, formula, reading.columns(), check)

    def _check_unchanged(self, fitted: Fitted, scan: Scan) -> None:
        if not fitted.has_checksum:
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


def also_reading(formula: Formula, labels: Sequence[str]) -> Formula:
    """The formula, as if it used those columns of labels too."""
    more = [Grouping(name, (Node("column", name, (), name),)) for name in labels]
    return replace(formula, absorbed=(*formula.absorbed, *more))


class ChunkSweeper(NamedTuple):
    """Adds up function(scope, chunk) over the chunks that have a fitted row, where the rows are."""

    table: Table
    formula: Formula
    columns: list[str]
    check: Callable[[Scan], None] | None  # raises if the rows are not the fitted ones

    def __call__(self, function: Callable[[Scope, Chunk], Sum | None]) -> Sum | None:
        swept = self.table.fold(partial(_sweep_chunk, function), self.formula, self.columns)
        if self.check is not None:
            self.check(folded(swept.scans if swept else [], operator.add) or Scan())
        return swept.total


@dataclass(frozen=True)
class _Swept(Generic[Sum]):
    """A sum over some chunks. Their scans stay apart, since checksums must be added in order."""

    total: Sum | None
    scans: list[Scan]

    def __add__(self, other: "_Swept[Sum]") -> "_Swept[Sum]":
        return _Swept(folded([self.total, other.total], operator.add), self.scans + other.scans)


def _sweep_chunk(
    function: Callable[[Scope, Chunk], Sum | None], scope: Scope, number: int
) -> _Swept[Sum]:
    chunk, scan = read_chunk(scope)
    counts = Scan(
        observations=scan.observations,
        checksum=scan.checksum,
        older_checksum=scan.older_checksum,
    )
    return _Swept(function(scope, chunk) if chunk.count else None, [counts])
