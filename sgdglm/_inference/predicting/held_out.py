"""The rows to score, held out or fitted, as a source that is coded as the fit's own was."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import FREQUENCIES, OFFSET, RESPONSE, WEIGHTS, Formula
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk, Scan
from sgdglm._errors import SgdglmError, counted, listed, unknown, warn
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.new_rows import (
    column_node,
    table_of,
    warn_if_across_rows,
    with_offset,
    without_unseen,
)
from sgdglm._kernels.threads import serial_blas
from sgdglm._models.extras import Extras
from sgdglm._models.fitted import Fitted
from sgdglm._sources.source import Batch, RowsFunction, Source, Store
from sgdglm._sources.table import Table, dropped


def _coded(spec: Spec, extras: Extras, remedy: str | None, chunk: Chunk) -> CodedRows:
    """A store keeps every row, so those that can't be predicted are marked by a weight of zero."""
    coded = spec.code(without_unseen(spec, chunk, remedy)[0])
    if (predicted := extras.added(coded)).count == chunk.count:
        return coded
    kept = np.zeros(chunk.size, dtype=bool)
    kept[predicted.used()] = True
    weights = np.where(kept, 1.0 if coded.weights is None else coded.weights, 0.0)
    return replace(coded, rows=chunk.rows, weights=weights)


def _on_weighted(task: RowsFunction, coded: CodedRows, rows: np.ndarray) -> Any:
    rows = rows if coded.weights is None else rows[coded.weights[rows] > 0]
    return task(coded, rows) if len(rows) else None


@dataclass(frozen=True, eq=False)
class _Weighted:
    """Another store, without its rows of weight zero."""

    store: Store

    def fold(
        self, task: RowsFunction, combine: Callable[[Any, Any], Any], batch: Batch | None
    ) -> Any:
        return self.store.fold(partial(_on_weighted, task), combine, batch)

    def shuffled(self, rng: np.random.Generator, replace: bool, size: int) -> Any:
        raise AssertionError("Held-out rows are only summed over.")

    def close(self) -> None:
        self.store.close()


def _count(_: CodedRows, rows: np.ndarray) -> int:
    return len(rows)


@contextmanager
def _opened(fitted: Fitted, spec: Spec, table: Table, unseen: str, own: bool) -> Iterator[Source]:
    remedy = 'To leave such rows out, use unseen="nan".' if unseen == "error" else None
    with closing(table), serial_blas():
        table.prepare(spec.formula)
        scan, make_store = table.read(spec.formula, fitted.options.seed)
        _check(spec, scan)
        with closing(_Weighted(make_store(partial(_coded, spec, fitted.extras, remedy)))) as store:
            count = store.fold(_count, operator.add, None) or 0
            if (lost := scan.used - count) and not own:
                why = f"{counted(lost, 'row')} had a level for which the fit has no estimate"
                if count == 0:
                    raise SgdglmError(f"No rows are left to score: {why}.")
                warn(f"The score leaves out some of the data: {why}.")
            layout = spec.layout
            yield Source(store, count, layout, Basis.identity(layout.size, layout.dense))


def _check(spec: Spec, scan: Scan) -> None:
    """The rows must hold the kinds of values that the fitted ones did."""
    if scan.used == 0:
        why = "".join(f"; {cause}" for cause in dropped(scan))
        raise SgdglmError(
            f"No rows are left to score: the data have {counted(scan.total, 'row')}{why}."
        )
    outcomes, name = spec.outcomes, spec.formula.response.text
    numeric = outcomes is None or all(isinstance(outcome, bool) for outcome in outcomes)
    if (RESPONSE in scan.levels and outcomes is None) or not (numeric or RESPONSE in scan.levels):
        had = "numbers" if outcomes is None else f"the labels {listed(outcomes)}"
        raise SgdglmError(f"The response {name!r} held {had} in the fit, but does not here.")
    for name, variable in spec.variables.items():
        if (name in scan.levels) != (variable.levels is not None):
            had = "numbers" if variable.levels is None else "labels"
            raise SgdglmError(f"{name!r} held {had} in the fit, but does not here.")


def _weighted(formula: Formula, weights: Any, table: Table) -> Formula:
    """The formula with the new rows' weights. Rows without the fit's frequencies count once."""
    if isinstance(weights, Real):
        if weights != 1:
            raise SgdglmError("weights= takes a column's name, an array, or 1 for no weights.")
        formula = replace(formula, weights=None)
    elif weights is not None:
        name = weights if isinstance(weights, str) else WEIGHTS
        if name not in table.columns:
            raise unknown("column", weights, table.columns)
        formula = replace(formula, weights=column_node(name))
    elif formula.weights is not None and formula.weights.value not in table.columns:
        raise SgdglmError(
            "The fit had weights, so the new rows need theirs. Give weights=, as a column's name "
            "or an array, or 1 for none."
        )
    counts = formula.frequencies
    if counts is not None and (counts.value == FREQUENCIES or counts.value not in table.columns):
        formula = replace(formula, frequencies=None)
    return formula


@contextmanager
def scored_rows(
    fitted: Fitted,
    rows: Callable[[], Handle],
    data: Any,
    offset: Any = None,
    weights: Any = None,
    unseen: str = "error",
    read_options: Mapping[str, Any] | None = None,
) -> Iterator[Source]:
    """The rows of `data` that the fit can predict, or without it the fitted rows.

    As in `predict`, the fit's `subset` does not apply to new rows. Its extras are not added.
    """
    if data is None:
        if any(value is not None for value in (offset, weights, read_options)):
            raise SgdglmError("offset=, weights= and read_options= are for new rows.")
        handle = rows()
        handle.check(fitted)
        spec, table = fitted.spec, handle.table()
    else:
        spec = with_offset(fitted, offset)
        table = table_of(fitted, data, {OFFSET: offset, WEIGHTS: weights}, read_options)
        formula = replace(_weighted(spec.formula, weights, table), subset=None, subset_columns=())
        formula = replace(formula, cluster=None, second_cluster=None, strata=None, time=None)
        formula = replace(formula, folds=None, is_survey=False, instruments=None)
        spec = replace(spec, formula=formula, mean_weight=1.0)
        warn_if_across_rows(spec)
    with _opened(fitted, replace(spec, clusters=()), table, unseen, data is None) as source:
        yield source
