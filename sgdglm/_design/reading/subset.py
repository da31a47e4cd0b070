"""`subset=`: the rows that a mask or a pandas query chooses."""

import ast
import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.values import aligned, kind_of, numbers
from sgdglm._design.formula.binding import SUBSET, Formula
from sgdglm._design.limits import has_long
from sgdglm._errors import SgdglmError

# What a Series offers that gives each row a value from that row alone.
_ROW_BY_ROW = {
    *("isna", "isnull", "notna", "notnull", "fillna", "isin", "between", "clip", "abs", "round"),
    *("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "div", "truediv", "floordiv"),
    *("mod", "pow", "astype", "map", "apply", "pipe", "replace", "where", "mask", "combine_first"),
    *("str", "dt", "cat", "values", "array", "to_numpy", "index"),
}
# What stands for the @ before one of the caller's names, so that Python can parse a query.
_CALLERS = "_callers_"
_TEXT = r"""(?:'[^']*'|"[^"]*")"""


def in_subset(scope: Scope) -> np.ndarray:
    """Whether each row is chosen. A row whose answer is missing is not."""
    query = scope.formula.subset
    if query is None:
        return np.ones(len(scope.data), dtype=bool)
    if query == SUBSET:
        return _as_mask(scope.column(SUBSET))
    frame = scope.data.copy(deep=False)
    for name in dict.fromkeys(scope.formula.subset_columns):
        frame[name] = _for_query(scope.column(name))
    return _as_mask(aligned(_evaluated(scope.formula, frame), frame.index, "subset"))


def _as_mask(answer: Any) -> np.ndarray:
    if np.ndim(answer) != 1 or kind_of(answer) != "logical":
        raise SgdglmError("subset must be a boolean mask, or a query that gives one.")
    return numbers(answer) == 1


def _evaluated(formula: Formula, frame: pd.DataFrame) -> Any:
    names = {name: _with_timestamps(value) for name, value in formula.context.items()}
    query = str(formula.subset)
    try:
        for name in formula.subset_columns:
            if frame[name].dtype.kind == "M":
                query = _dates_named(query, name, frame[name].dt.tz, names)
        with np.errstate(all="ignore"):
            answer = frame.eval(query, engine="python", local_dict=names, global_dict={"np": np})
    except Exception as error:
        raise SgdglmError(f"Can't work out subset={formula.subset!r}: {error}") from error
    return answer if np.ndim(answer) == 1 else _as_mask(answer)


def _dates_named(query: str, column: str, zone: Any, names: dict[str, Any]) -> str:
    """The query, with each text that it compares to a column of times put in `names` as a time.

    Left as text, pandas would find it equal to no row, and wouldn't give it the column's time zone.
    """

    def named(text: re.Match[str]) -> str:
        time, key = pd.Timestamp(text[0][1:-1]), f"_time_{len(names)}"
        names[key] = time.tz_localize(zone) if time.tz is None else time
        return f"@{key}"

    own = rf"(?<![\w.@])`?{re.escape(column)}`?(?![\w])"
    texts = rf"(?:{_TEXT}|[\[(]\s*(?:{_TEXT}\s*,?\s*)+[\])])"
    compares = r"\s*(?:[=!<>]=|[<>]|(?:not\s+)?in\b|\.isin\()\s*"
    for pattern in (own + compares + texts, _TEXT + compares + own + r"(?!\.)"):
        query = re.sub(pattern, lambda found: re.sub(_TEXT, named, found[0]), query)
    return query


def _with_timestamps(value: Any) -> Any:
    """A column of dates is held as timestamps, which pandas won't compare with a date."""
    if type(value) in (list, tuple, set):
        return type(value)(map(_with_timestamps, value))
    return pd.Timestamp(value) if type(value) is datetime.date else value


def _for_query(column: pd.Series) -> pd.Series:
    """The column as a query sees it: with wide integers, which don't overflow, and NaN for a gap.

    To pandas, NaN != 1 is true while NA != 1 is unknown, and which of them a gap is depends only on
    where the rows came from.
    """
    kind = kind_of(column)
    if column.dtype.kind in "iu":
        if column.hasnans:
            return _objects(column) if has_long(column) else column.astype(float)
        return column.astype(np.uint64 if (column > np.iinfo(np.int64).max).any() else np.int64)
    if kind == "text" and getattr(column.dtype, "na_value", None) is not np.nan:
        return _objects(column).infer_objects() if column.count() else column.astype("string")
    return column


def _objects(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), np.nan)


def refuse_subset_across_rows(scope: Scope) -> None:
    """For a chunk of the data: a query such as x > x.mean() would see only the chunk's own rows."""
    query = scope.formula.subset
    if query is None or query == SUBSET:
        return
    try:
        tree = ast.parse(re.sub("`[^`]*`", "column", query).replace("@", _CALLERS).strip())
    except (SyntaxError, ValueError):  # pandas will say what is wrong with it
        return
    calls_callers_code = _CALLERS in ast.dump(tree) and ast.Call in map(type, ast.walk(tree))
    by_form = any(map(_reads_other_rows, ast.walk(tree)))
    if by_form or (calls_callers_code and _depends_on_other_rows(scope)):
        raise SgdglmError(
            f"subset={query!r} depends on other rows than its own, so it can't be worked out chunk "
            "by chunk. Work that part out first and write its value, or add it as a column."
        )


def _has_column(tree: ast.AST) -> bool:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called)
    return any(not name.id.startswith(_CALLERS) for name in names)


def _is_accessor(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("str", "dt", "cat")


def _reads_other_rows(node: ast.AST) -> bool:
    """Whether this is, by its form, one of x.mean(), x[0], z in x, z.isin(x) and np.mean(x)."""
    match node:
        case ast.Attribute(value, name):
            return _has_column(value) and not _is_accessor(value) and name not in _ROW_BY_ROW
        case ast.Subscript(value):
            return _has_column(value) and not _is_accessor(value)
        case ast.Compare(_, operators, sides):
            pairs = zip(operators, sides, strict=True)
            return any(isinstance(op, ast.In | ast.NotIn) and _has_column(s) for op, s in pairs)
        case ast.Call(ast.Attribute(_, "isin"), [*_, choices]):
            return _has_column(choices)
        case ast.Call(ast.Attribute(owner, name), arguments) if not _has_column(owner):
            summarizes = hasattr(pd.Series, name) and name not in {*_ROW_BY_ROW, "get", "divide"}
            return summarizes and any(map(_has_column, arguments))
    return False


def _depends_on_other_rows(scope: Scope) -> bool:
    """Whether a chosen row or a rejected one gets another answer when it is alone, or doubled."""
    chosen = in_subset(scope)
    for row in np.unique(chosen, return_index=True)[1]:
        for rows in ([row], [row, row]):
            try:
                again = in_subset(Scope(scope.formula, scope.data.iloc[rows]))
            except SgdglmError:
                return True
            if (again != chosen[row]).any():
                return True
    return False
