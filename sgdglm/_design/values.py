"""The values that expressions work on: numbers, three-valued logic, text and factors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from sgdglm._errors import SgdglmError

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_DATES = ("date", "datetime", "datetime64", "timedelta", "timedelta64", "time", "period")


@dataclass(frozen=True)
class Factor:
    """Values to be treated as levels, with what the formula said about their coding."""

    values: pd.Series
    reference: Any = None
    contrast: Any = None


def series(value: Any) -> pd.Series:
    """A vector as a Series in which numbers have a numeric type, however they were stored."""
    if isinstance(value, Factor):
        return value.values
    column = value if isinstance(value, pd.Series) else pd.Series(value)
    if column.dtype.kind in "fiub":
        return column
    if column.dtype == object and len(column) and isinstance(column.array[0], str):
        return column
    if column.dtype == object or str(column.dtype).startswith(("decimal", "null")):
        inferred = types.infer_dtype(column.dropna())
        if inferred == "boolean":
            return column.astype("boolean")
        if inferred in _NUMBERS:
            whole = inferred == "integer" and not column.hasnans
            return column.astype(object).where(column.notna()).astype("i8" if whole else "f8")
    if str(column.dtype).startswith("dictionary"):  # Arrow's categorical
        return column.array.__arrow_array__().to_pandas().set_axis(column.index)
    return column


def kind_of(value: Any) -> str:
    """One of number, logical, text, factor, date or mixed."""
    if isinstance(value, Factor):
        return "factor"
    dtype = getattr(value, "dtype", None)
    if dtype is None or dtype.kind not in "fiub":
        value = series(value)
        dtype = value.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "factor"
    if dtype.kind in "fiub":
        return "logical" if dtype.kind == "b" else "number"
    if types.infer_dtype(value) == "string":  # much quicker than looking for gaps first
        return "text"
    inferred = "date" if dtype.kind in "mM" else types.infer_dtype(value.dropna())
    if inferred in ("string", "unicode", "empty") or str(dtype).endswith("string[pyarrow]"):
        return "text"
    return "date" if inferred in _DATES else "mixed"


def numbers(value: Any) -> np.ndarray:
    """As float64, with NaN for what is missing. Integers would overflow in a product."""
    if isinstance(value, pd.DataFrame):
        return np.column_stack([numbers(column) for _, column in value.items()])
    if kind_of(value) not in ("number", "logical"):
        example = series(value).dropna().iloc[:1].tolist()
        raise SgdglmError(f"it needs numbers, but got a {kind_of(value)} value, {example}")
    if isinstance(value, np.ndarray | int | float | np.generic):
        return np.asarray(value, dtype=float)
    return series(value).to_numpy(dtype=float, na_value=np.nan)


def is_whole(value: Any) -> bool:
    if isinstance(value, int):
        return True
    return hasattr(value, "dtype") and value.dtype.kind in "iub"


def keep_whole(result: np.ndarray) -> np.ndarray:
    """Integers again where that is exact, so that factor(year - 2000) has no level 13.0."""
    exact = (np.abs(result) < 2**53).all() and (result == np.rint(result)).all()
    return result.astype(np.int64) if exact else result


def missing(value: Any) -> Any:
    absent = np.asarray(pd.isna(value.values if isinstance(value, Factor) else value))
    return absent.any(axis=1) if absent.ndim == 2 else absent


def logical(truth: Any, unknown: Any) -> Any:
    """R's logical vector, which is NA where `unknown`."""
    truth, unknown = np.broadcast_arrays(np.asarray(truth, dtype=bool), unknown)
    if not unknown.any():
        return truth.copy()
    return np.nan if truth.ndim == 0 else pd.arrays.BooleanArray(truth.copy(), unknown.copy())


def aligned(value: Any, index: pd.Index, what: str) -> Any:
    """One value for each row. A Series that has the rows' labels is matched by them."""
    labelled = isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index)
    if labelled and value.index.is_unique and index.isin(value.index).all():
        value = value.reindex(index)
    if np.ndim(value) == 0 or len(value) != len(index):
        found = f"{len(value):,} values" if np.ndim(value) else repr(value)
        raise SgdglmError(f"{what} needs a value for each of {len(index):,} rows; got {found}.")
    return value.reset_index(drop=True) if isinstance(value, pd.Series | pd.DataFrame) else value
