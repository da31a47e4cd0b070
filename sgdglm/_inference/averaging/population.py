"""The rows of `margins(newdata=)`: another population to average over, which needs no response."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope, blaming
from sgdglm._design.expressions.values import numbers
from sgdglm._design.formula.binding import OFFSET, WEIGHTS, columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.chunk import Chunk
from sgdglm._errors import SgdglmError, counted, warn
from sgdglm._inference.handle import Sum, also_reading
from sgdglm._inference.predicting.new_rows import table_of, warn_if_across_rows, without_unseen
from sgdglm._models.fitted import Fitted
from sgdglm._sources.source import folded
from sgdglm._sources.table import Table

_REMEDY = "Leave such rows out of newdata."


@dataclass(frozen=True, eq=False)
class Population:
    """`filled` has values for each column in at= that the table lacks. Any of them will do."""

    table: Table
    filled: Mapping[str, pd.Series] = field(default_factory=dict)

    @classmethod
    def of(cls, fitted: Fitted, newdata: object) -> "Population":
        if OFFSET in fitted.spec.formula.columns(predicting=True):
            raise SgdglmError(
                "The fit's offset was an array, which newdata lacks. Fit with a column as offset=."
            )
        warn_if_across_rows(fitted.spec)
        return cls(table_of(fitted, newdata, {}, None))

    @contextmanager
    def sweeping(self, fitted: Fitted, also: Sequence[str] = ()) -> Iterator[Callable[..., Any]]:
        """As `Handle.sweeping`. A warning at the end counts the rows that were left out."""
        formula, weights = fitted.spec.formula, self._weights(fitted)
        # A prediction reads the offsets' columns as numbers, and so it will the weights'.
        reading = replace(also_reading(formula, also), offsets=(*formula.offsets, *weights))
        columns = [name for name in reading.columns(predicting=True) if name not in self.filled]
        rows: Counter[str] = Counter()
        with closing(self.table):
            self.table.prepare(reading, predicting=True)
            yield partial(self._sweep, fitted, columns, rows)
        if lost := rows["read"] - rows["used"]:
            warn(f"The average leaves out {counted(lost, 'row')} of newdata, {_why(fitted)}.")

    def _weights(self, fitted: Fitted) -> list[Node]:
        """Whichever of the fit's weights, frequencies and trials the table has."""
        formula, present = fitted.spec.formula, set(self.table.columns)
        trials = formula.response if formula.response.value == "cbind" else None
        nodes = filter(None, (formula.weights, formula.frequencies, trials))
        return [node for node in nodes if columns_of(node) and set(columns_of(node)) <= present]

    def _sweep(
        self,
        fitted: Fitted,
        columns: list[str],
        rows: Counter[str],
        function: Callable[[Scope, Chunk], Sum | None],
    ) -> Sum:
        spec, total = fitted.spec, None
        rows.clear()
        for data in self.table.chunks(columns):
            firsts = np.zeros(len(data), dtype=int)
            filled = {k: v.take(firsts).set_axis(data.index) for k, v in self.filled.items()}
            scope = Scope(spec.formula, data := data.assign(**filled) if filled else data)
            chunk = without_unseen(spec, spec.read_new_rows(data, {}), _REMEDY)[0]
            weights = _product(scope, self._weights(fitted))
            kept = np.flatnonzero(chunk.kept() & (weights > 0))
            chunk = replace(chunk, numbers=chunk.numbers | {WEIGHTS: (weights,)}, rows=kept)
            rows["read"] += int(np.count_nonzero(weights))
            rows["used"] += fitted.extras.added(spec.code(chunk)).count if len(kept) else 0
            total = folded([total, function(scope, chunk) if len(kept) else None], operator.add)
        if total is None:
            why = f": it has only rows {_why(fitted)}" if rows["read"] else ""
            raise SgdglmError(f"newdata has no row to average over{why}.")
        return total


def _why(fitted: Fitted) -> str:
    return "with a missing value" + " or an effect that the fit lacks" * bool(fitted.extras.size)


def _product(scope: Scope, nodes: list[Node]) -> np.ndarray:
    """Each row's weight, or NaN. The trials are the sum of cbind's columns."""
    product = np.ones(len(scope.data))
    for node in nodes:
        with blaming(node):
            values = numbers(scope.variable(node))
        if len(bad := values[(values < 0) | np.isinf(values)]):
            raise SgdglmError(
                f"{node.text!r} weights the rows of newdata, so it can't be negative or infinite, "
                f"but is in {counted(len(bad), 'row')}, such as {bad[0]:g}."
            )
        product *= values if values.ndim == 1 else values.sum(axis=1)
    return product
