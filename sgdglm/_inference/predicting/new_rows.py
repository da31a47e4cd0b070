"""New rows, read and coded as the fitted ones were."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.coding.spec import Spec
from sgdglm._design.expressions.evaluate import Scope, blaming
from sgdglm._design.expressions.values import numbers
from sgdglm._design.formula.binding import OFFSET, columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk
from sgdglm._design.reading.levels import unseen_levels
from sgdglm._errors import SgdglmError, counted, listed, unknown, warn
from sgdglm._inference.handle import Handle
from sgdglm._models.fitted import Fitted
from sgdglm._sources.inputs import as_table
from sgdglm._sources.table import Table

# Coded rows with their labels, which are of all the rows or of those that are used.
Parts = Iterator[tuple[pd.Index, CodedRows]]


def fitted_rows(fitted: Fitted, handle: Handle) -> Parts:
    """The rows that the fit used, a chunk at a time, with any extras in their offset."""
    for scope, chunk in handle.chunks(fitted):
        coded, index = fitted.extras.added(fitted.spec.code(chunk)), scope.data.index
        if coded.count:
            yield index if coded.rows is None else index[coded.rows], coded


def column_node(name: str) -> Node:
    return Node("column", name, (), name)


def table_of(
    fitted: Fitted, data: Any, arrays: Mapping[str, Any], read_options: Mapping[str, Any] | None
) -> Table:
    """New data, beside those of `arrays` that are values and not None or a column's name."""
    given = {k: v for k, v in arrays.items() if not (v is None or isinstance(v, str | Real))}
    given = {
        k: pd.Series(v).to_numpy() if isinstance(v, list | tuple) else v for k, v in given.items()
    }
    return as_table(data, given, read_options, inherited=fitted.read_options)


def warn_if_across_rows(spec: Spec) -> None:
    if spec.across_rows:
        warn(
            f"{listed(spec.across_rows)} depends on other rows, so it is worked out afresh on the "
            "new data."
        )


def without_unseen(spec: Spec, chunk: Chunk, remedy: str | None) -> tuple[Chunk, dict[str, int]]:
    """The chunk without its rows at new levels, and how many each factor cost.

    If a `remedy` is given, a new level is an error that ends with it.
    """
    masks = spec.unseen(chunk)
    if not masks:
        return chunk, {}
    if remedy is not None:
        name, mask = next(iter(masks.items()))
        raise SgdglmError(f"{_unseen_level(spec, chunk, name, mask)} {remedy}")
    counts, kept = {}, np.zeros(chunk.size, dtype=bool)
    kept[slice(None) if chunk.rows is None else chunk.rows] = True
    for name, mask in masks.items():
        counts[name] = int((mask & kept).sum())
        kept &= ~mask
    return replace(chunk, rows=np.flatnonzero(kept)), counts


def _unseen_level(spec: Spec, chunk: Chunk, name: str, mask: np.ndarray) -> str:
    if name in spec.factors and name in chunk.codes:
        found = chunk.levels[name][np.unique(chunk.codes[name][mask])]
        if len(found := found[~found.isin(spec.factors[name])]):
            return unseen_levels(name, found.tolist(), spec.factors[name])
    key = next(k for k, grouping in spec.formula.groupings().items() if grouping.name == name)
    found = chunk.levels[key].index()[np.unique(chunk.codes[key][mask])]
    return f"{name!r} has a level that the fit never saw: {listed(found.tolist())}."


@dataclass
class _Lost:
    """The rows so far that have all their values and still no prediction."""

    unseen: Counter[str] = field(default_factory=Counter)
    without_effect: int = 0

    def warn(self) -> None:
        causes = []
        if unseen := +self.unseen:
            by_factor = ", ".join(f"{name}: {count:,}" for name, count in unseen.most_common(6))
            rows = counted(unseen.total(), "row")
            causes.append(f"{rows} with a level that the fit never saw ({by_factor})")
        if self.without_effect:
            causes.append(
                f"{counted(self.without_effect, 'row')} whose absorbed effect the fit does not "
                "have, since it dropped the level, or no chain of fitted rows connects the levels, "
                "or they break a relation that holds among the factors in every fitted row, or "
                "separation makes the linear predictor infinite"
            )
        if causes:
            warn(f"The result is NaN for {', and for '.join(causes)}.")


def read_new(
    fitted: Fitted,
    spec: Spec,
    table: Table,
    unseen: str,
    weights: Any = None,
) -> Parts:
    """New rows, a chunk at a time. Those that can't be predicted are not among a part's `rows`.

    `weights` is a number or a column's name.
    """
    reading = spec.formula
    if isinstance(weights, str):
        if weights not in table.columns:
            raise unknown("column", weights, table.columns)
        # A prediction reads the offsets' columns as numbers, and so it will this one.
        reading = replace(reading, offsets=(*reading.offsets, column_node(weights)))
    warn_if_across_rows(spec)
    remedy = 'To get NaN for such rows, use unseen="nan".' if unseen == "error" else None

    def parts() -> Parts:
        lost = _Lost()
        with closing(table):
            table.prepare(reading, predicting=True)
            for data in table.chunks(reading.columns(predicting=True)):
                chunk, counts = without_unseen(spec, spec.read_new_rows(data, table.arrays), remedy)
                lost.unseen.update(counts)
                coded = fitted.extras.added(spec.code(chunk))
                lost.without_effect += chunk.count - coded.count
                if weights is not None:
                    scope = Scope(reading, data, table.arrays)
                    coded = replace(coded, weights=_weights(scope, weights))
                yield data.index, coded
        lost.warn()

    return parts()


def own_weights(fitted: Fitted, columns: list[str]) -> str | None:
    """The column that weighted the fit. A new response's spread depends on its weight."""
    formula = fitted.spec.formula
    has_trials = fitted.family.is_binomial and formula.response.value == "cbind"
    if not has_trials and formula.weights is None:
        return None
    if not has_trials and formula.weights is not None and formula.weights.value in columns:
        return str(formula.weights.value)
    what = "number of trials" if fitted.family.is_binomial else "prior weight"
    raise SgdglmError(
        f"A prediction interval needs each new row's {what}. Give weights=, as a number, a "
        "column's name or an array."
    )


def _weights(scope: Scope, weights: Any) -> np.ndarray:
    if isinstance(weights, str):
        with blaming(column_node(weights)):
            weights = numbers(scope.column(weights))
    elif abs(weights) > sys.float_info.max:  # an integer too large to convert
        weights = np.inf
    values = np.full(len(scope.data), weights, dtype=float)
    if len(bad := values[(values <= 0) | np.isinf(values)]):
        raise SgdglmError(
            f"weights must be positive and finite, but are not in {counted(len(bad), 'row')}, "
            f"such as {bad[0]:g}."
        )
    return values


def with_offset(fitted: Fitted, offset: Any) -> Spec:
    """The specification with `offset` in place of the fit's own offset= argument."""
    formula = fitted.spec.formula
    given = [node for node in formula.offsets if node.kind == "column"]
    if offset is None:
        if any(OFFSET in columns_of(node) for node in given):
            raise SgdglmError(
                "The fit's offset was an array, so a prediction needs offset= for the new rows."
            )
        return fitted.spec
    if not given:
        where = (
            "is in its formula, and is taken from the new data" if formula.offsets else "is none"
        )
        raise SgdglmError(f"offset= can't be used: the fit's offset {where}.")
    name = offset if isinstance(offset, str) else OFFSET
    offsets = (*formula.offsets[:-1], column_node(name))
    return replace(fitted.spec, formula=replace(formula, offsets=offsets))
