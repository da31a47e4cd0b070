"""The handle that finds a fit's rows again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sgdglm._design.chunk import Chunk, read_chunk
from sgdglm._design.coded import CodedRows
from sgdglm._design.evaluate import Scope
from sgdglm._errors import SgdglmError
from sgdglm._fitting.fitted import Fitted
from sgdglm._sources.inputs import as_table
from sgdglm._sources.table import Opened, Table, opened


@dataclass(frozen=True, eq=False)
class Handle:
    """The user's own data and arrays. They aren't copied, so each use checks them for changes."""

    data: Any
    arrays: Mapping[str, Any]
    read_options: Mapping[str, Any] | None = None

    def table(self) -> Table:
        return as_table(self.data, self.arrays, self.read_options)

    @contextmanager
    def open(self, fitted: Fitted) -> Iterator[Opened]:
        with opened(self.table(), fitted.spec.model, fitted.options.seed) as rows:
            _check_unchanged(fitted, rows.survey.checksum)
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
        table, model, total = self.table(), fitted.spec.model, None
        try:
            table.prepare(model)
            for data in table.chunks(model.columns()):
                scope = Scope(model, data, table.arrays)
                chunk, survey = read_chunk(scope)
                total = survey if total is None else total + survey
                if table.in_memory:
                    _check_unchanged(fitted, total.checksum)
                if chunk.count:
                    yield scope, chunk
        finally:
            table.close()
        _check_unchanged(fitted, total.checksum if total else None)


def _check_unchanged(fitted: Fitted, checksum: int | None) -> None:
    if checksum != fitted.checksum:
        raise SgdglmError(
            "The data have changed since the fit, or are not the data that it was made on. "
            "Fit again, or pass the original rows as data=."
        )
