"""The caller's names that a formula uses, when a fit leaves the process that made it."""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.formula.names import look_up
from sgdglm._errors import SgdglmError
from sgdglm._models.fitted import Fitted
from sgdglm._records.tagged import tagged

KINDS = ("constant", "function", "object", "rows")
# A constant with more values than this is a table of data, and is looked up like a function.
_MOST_VALUES = 1000
# Stands for a vector with a value a row. New data then supply a column of its name.
_NO_ROWS = np.empty(0)


def _is_by_row(value: Any, total: int) -> bool:
    if isinstance(value, dict):
        return any(_is_by_row(item, total) for item in value.values())
    sized = isinstance(value, list | tuple) or np.shape(value) != ()
    return value is _NO_ROWS or (sized and len(value) == total)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return sum(map(_size, value))
    return value.size if isinstance(value, np.ndarray | pd.Series) else 1


def _entry(value: Any, total: int) -> dict[str, Any]:
    if callable(value):
        return {"kind": "function"}
    if _is_by_row(value, total):
        return {"kind": "rows"}
    if _size(value) <= _MOST_VALUES:
        with suppress(TypeError):
            tagged(value)
            return {"kind": "constant", "value": value}
    return {"kind": "object"}


def described(fitted: Fitted) -> dict[str, dict[str, Any]]:
    """Each name's kind, and its value if it is a small constant."""
    return {name: _entry(v, fitted.total) for name, v in fitted.spec.formula.context.items()}


def restored(entries: Mapping[str, Any], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `described`, given what names mean to the caller now."""
    context = {}
    for name, entry in entries.items():
        kind = entry["kind"]
        if kind in ("constant", "rows"):
            context[name] = entry["value"] if kind == "constant" else _NO_ROWS
            continue
        with suppress(LookupError):
            context[name] = look_up(name, namespace)
        if name not in context or callable(context[name]) != (kind == "function"):
            raise SgdglmError(
                f"The formula uses your {kind} {name!r}, which a saved fit does not hold. Define "
                "or import it under that name before you call load()."
            )
    return context


def _with_context(fitted: Fitted, context: dict[str, Any]) -> Fitted:
    formula = replace(fitted.spec.formula, context=context)
    return replace(fitted, spec=replace(fitted.spec, formula=formula))


def detached(fitted: Fitted) -> tuple[Fitted, dict[str, bytes | None]]:
    """The fit without its names, and each of them pickled; None for a vector of rows."""
    import cloudpickle  # unlike pickle, it takes lambdas and modules

    names: dict[str, bytes | None] = {}
    for name, value in fitted.spec.formula.context.items():
        try:
            names[name] = None if _is_by_row(value, fitted.total) else cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError) as error:
            raise SgdglmError(
                f"The formula's {name!r} can't be pickled ({error}). Use save(), which keeps only "
                "its name."
            ) from error
    return _with_context(fitted, {}), names


def attached(fitted: Fitted, names: Mapping[str, bytes | None]) -> Fitted:
    """The inverse of `detached`."""
    context = {name: _NO_ROWS if v is None else pickle.loads(v) for name, v in names.items()}
    return _with_context(fitted, context)
