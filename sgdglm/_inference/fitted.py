"""A finished fit as plain values, and the handle that finds its rows again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.chunk import Chunk, read_chunk
from sgdglm._design.coded import CodedRows
from sgdglm._design.evaluate import Scope
from sgdglm._design.layout import Layout
from sgdglm._design.model import Model
from sgdglm._design.spec import Spec
from sgdglm._errors import SgdglmError, warn
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.fit import fit
from sgdglm._fitting.options import Options
from sgdglm._fitting.response import check_response_kind
from sgdglm._inference.robust import is_robust, with_sandwich
from sgdglm._solvers.problem import Progress
from sgdglm._sources.inputs import as_table
from sgdglm._sources.source import Source
from sgdglm._sources.table import Opened, Table, dropped, opened


@dataclass(frozen=True, eq=False)
class Fitted:
    """`family` is as it was asked for: the estimate's own has any theta that was estimated."""

    spec: Spec
    family: Family
    options: Options
    estimate: Estimate
    dropped: list[str]  # why rows were left out
    sampled: tuple[str, ...]  # transforms that learnt from a sample
    checksum: int  # of all that was read
    rows_checksum: int  # of the rows used, their response and their weights
    total: int  # rows read, used or not
    incomplete: tuple[str, ...]  # columns whose missing values cost rows
    read_options: Mapping[str, Any] | None = None

    @property
    def layout(self) -> Layout:
        """The columns that were estimated, in the working order."""
        full = self.spec.layout
        return full if self.estimate.rank == full.size else full.select(self.estimate.positions)

    def by_name(self, values: np.ndarray) -> pd.Series:
        """A vector in the working order as a Series on all the columns, NaN where aliased."""
        return pd.Series(self.estimate.spread(values, len(self.spec.names)), self.spec.names)

    def working(self, source: Source) -> Source:
        """The rows in the coordinates of the estimate."""
        return Source(source.store, source.count, self.layout, self.estimate.basis)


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


def fit_model(
    table: Table,
    model: Model,
    family: Family,
    options: Options,
    progress: Progress,
    guess: pd.Series | None = None,
) -> Fitted:
    """Read the rows, fit, and give the fit's warnings. `guess` is a warm start, by name."""
    progress.report("reading")
    with opened(table, model, options.seed) as rows:
        survey, name = rows.survey, model.response.text
        check_response_kind(rows.spec, survey, rows.source, family)
        warm = None if guess is None else np.nan_to_num(guess.reindex(rows.spec.names).to_numpy())
        estimate = fit(
            rows.source, family, options, response_name=name, warm=warm, progress=progress
        )
        fitted = Fitted(
            spec=rows.spec,
            family=family,
            options=options,
            estimate=estimate,
            dropped=dropped(survey),
            sampled=rows.sampled,
            checksum=survey.checksum,
            rows_checksum=survey.rows_checksum,
            total=survey.total,
            incomplete=tuple(survey.missing),
        )
        if is_robust(options):
            progress.report("robust errors")
            estimate = with_sandwich(estimate, fitted.working(rows.source), options, rows)
    for message in estimate.warnings:
        warn(message)
    return replace(fitted, estimate=estimate)
