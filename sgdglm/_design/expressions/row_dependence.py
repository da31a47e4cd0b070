"""Whether a row's value of an expression depends on the other rows, as that of x - x.mean() does.

Such an expression would mean something else in each chunk of a file, and again in a prediction.
Some are known by their form. The caller's own code is run again on samples of the rows, and depends
on the others if any row then gets another value.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope, calls_python
from sgdglm._design.expressions.text import as_character
from sgdglm._design.expressions.values import kind_of, missing, numbers, series
from sgdglm._design.formula.binding import columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import SgdglmError

# Methods of a Series, and functions of NumPy or pandas, whose result draws on a whole column.
_OF_ALL_ROWS = re.compile(
    "(nan)?(mean|median|sum|prod|std|var|quantile|percentile)|(nan|idx|arg)?(min|max)|cum.*"
    "|sem|mode|average|ptp|count|size|n?unique|value_counts|rank|(arg)?sort|sort_values|qcut"
    "|shift|roll|diff|pct_change|[fb]fill|interpolate|rolling|expanding|ewm|groupby|duplicated"
    "|factorize|iloc|head|tail|sample"
)
# A trial takes this many rows from all over the frame, and as many of those with missing values.
_TRIAL_ROWS = 200


def looks_across_rows(scope: Scope, node: Node, value: Any) -> bool:
    """Whether the expression depends on other rows. `value` is its value on all of them."""
    if node.kind == "column":
        return False
    if any(_takes_a_whole_column(scope, part) for part in node.walk()):
        return True
    if not any(_is_opaque(scope, part) for part in node.walk()) or len(scope.data) == 0:
        return False
    names = list(dict.fromkeys(columns_of(node)))
    for rows, frame, must_work in _trials(scope, names):
        try:
            tried = replace(scope, data=frame).variable(node)
        except SgdglmError:
            if must_work:
                return True
        else:
            if not _same(_rows_of(tried, np.arange(len(rows))), _rows_of(value, rows)):
                return True
    return False


def _takes_a_whole_column(scope: Scope, node: Node) -> bool:
    def is_column(part: Node) -> bool:
        made_here = not calls_python(part) and all(p.value != "cbind" for p in part.walk())
        return made_here and part.kind != "list" and scope.reads_rows(part)

    if node.kind == "infix" and node.value in ("%in%", "not in"):
        return scope.reads_rows(node.args[1])
    if node.kind == "keyword" and node.value in ("levels", "exclude"):
        return scope.reads_rows(node)
    if node.kind == "attribute":
        return bool(_OF_ALL_ROWS.fullmatch(node.value)) and is_column(node.args[0])
    if node.kind == "call" and node.args[0].kind == "context" and len(node.args) > 1:
        module, _, name = node.args[0].value.rpartition(".")
        known = module in ("np", "numpy", "pd") and bool(_OF_ALL_ROWS.fullmatch(name))
        return known and is_column(node.args[1])
    return False


def _is_opaque(scope: Scope, node: Node) -> bool:
    """Whether it is Python code that may do anything. A ufunc such as np.log works row by row."""
    if node.kind == "call" and node.args[0].kind == "context":
        return not isinstance(scope.formula.context.get(node.args[0].value), np.ufunc)
    return node.kind in ("call", "index", "attribute")


def _trials(scope: Scope, names: list[str]) -> Iterator[tuple[np.ndarray, pd.DataFrame, bool]]:
    """Samples to run an expression on: the rows' numbers, and a frame that starts with those rows.

    The flag says whether an error on that sample shows a dependence. On a single row or on made-up
    values, even code that works row by row may fail.
    """
    size, columns = len(scope.data), {name: scope.column(name) for name in names}
    data = scope.data[[name for name in names if name in scope.data.columns]]
    ranked = {n: numbers(c) for n, c in columns.items() if kind_of(c) == "number"}
    gaps = [np.flatnonzero(missing(column))[:_TRIAL_ROWS] for column in columns.values()]
    ends = [[np.nanargmin(x), np.nanargmax(x)] for x in ranked.values() if not np.isnan(x).all()]
    spread = np.linspace(0, size - 1, _TRIAL_ROWS)
    rows = np.unique(np.concatenate([spread, *gaps, *ends]).astype(int))
    if ranked:  # so that the two halves have very different means
        rows = rows[np.argsort(next(iter(ranked.values()))[rows], kind="stable")]
    half = len(rows) // 2
    for part in (rows[:half], rows[half:][::-1]):
        if len(part):
            yield part, data.iloc[part], len(part) > 1
    for row in {int(rows[half]), *(int(gap[0]) for gap in gaps if len(gap))}:
        yield np.array([row]), data.iloc[[row]], False
    # Rows unlike any here, for a chunk in which a column is constant, or wholly missing.
    own = data.iloc[rows]
    made_up = own.copy()
    for name in ranked.keys() & own.columns:
        made_up[name] = own[name].fillna(1) * 3 + 1
    yield rows, pd.concat([own, made_up[::-1]], ignore_index=True), False


def _rows_of(value: Any, rows: np.ndarray) -> Any:
    if getattr(value, "ndim", 1) == 2:
        return np.asarray(value)[rows].astype(float)
    return series(value).iloc[rows]


def _same(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return False
    if first.ndim == 2 or {kind_of(first), kind_of(second)} <= {"number", "logical"}:
        return np.allclose(numbers(first), numbers(second), 1e-9, 0, equal_nan=True)
    return bool(as_character(first).equals(as_character(second)))
