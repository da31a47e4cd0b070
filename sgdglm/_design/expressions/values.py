"""The values that expressions work on: numbers, three-valued logic, text and factors."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from sgdglm._design.limits import EXACT
from sgdglm._design.reading.column_types import as_vector, plain
from sgdglm._errors import SgdglmError

_DATES = ("date", "datetime", "datetime64", "timedelta", "timedelta64", "time", "period")
# The key in `attrs` of a Series of timestamps that stand for dates, with no time of day.
WHOLE_DAYS = "whole days"


@dataclass(frozen=True)
class Factor:
    """Values to be treated as levels, with what the formula said about their coding."""

    values: pd.Series
    reference: Any = None
    contrast: Any = None


def series(value: Any) -> pd.Series:
    """A vector as a Series whose type depends on what it holds, and not on how that was stored."""
    if isinstance(value, Factor):
        return value.values
    column = value if isinstance(value, pd.Series) else pd.Series(as_vector("", value))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column
    column = plain(column)
    is_dates = column.dtype == object and _first_is(column, datetime.date)
    return _timestamps(column) if is_dates else column


def _first_is(column: pd.Series, kind: type) -> bool:
    return type(next((item for item in column.to_numpy() if pd.notna(item) is True), None)) is kind


def _timestamps(dates: pd.Series) -> pd.Series:
    """Python's dates as timestamps, which have `.dt` and can be compared with text."""
    codes, days = pd.factorize(dates)
    if set(map(type, days)) != {datetime.date}:
        return dates
    column = pd.Series(np.array([*days, None], "M8[s]")[codes], dates.index, name=dates.name)
    column.attrs[WHOLE_DAYS] = True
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
    if inferred in ("string", "unicode", "empty"):
        return "text"
    if inferred == "integer":  # too long for 64 bits
        return "number"
    return "date" if inferred in _DATES else "mixed"


def numbers(value: Any) -> np.ndarray:
    """As float64, with NaN for what is missing. Integers would overflow in a product."""
    if isinstance(value, pd.DataFrame):
        if (value.dtypes == np.float64).all():  # such as a spline's columns, which need no copy
            return value.to_numpy()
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
    exact = (np.abs(result) < EXACT).all() and (result == np.rint(result)).all()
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
    """The value in the rows' order, checked for its length. A Series goes by its labels."""
    if _has_labels(value, index):
        if value.index.is_unique and (index.is_unique or len(value) != len(index)):
            value = value.reindex(index)
        elif len(value) == len(index):
            raise _two_orders(what, "the labels repeat")
    if np.ndim(value) == 0 or len(value) != len(index):
        found = f"{len(value):,} values" if np.ndim(value) else repr(value)
        raise SgdglmError(f"{what} needs a value for each of {len(index):,} rows; got {found}.")
    return value.reset_index(drop=True) if isinstance(value, pd.Series | pd.DataFrame) else value


def unlabelled(value: Any, rows: int, what: str) -> Any:
    """A Series or a frame without its index, for data whose rows have no labels to match it by."""
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    if len(value) == rows and _has_labels(value, pd.RangeIndex(rows)):
        raise _two_orders(what, "the data have no labels")
    return value.array if isinstance(value, pd.Series) else value.to_numpy()


def _has_labels(value: Any, index: pd.Index) -> bool:
    """Whether it is a Series or a frame with all of these labels, but not in just this order."""
    if not isinstance(value, pd.Series | pd.DataFrame) or value.index.equals(index):
        return False
    return value.index.nlevels == index.nlevels and bool(index.isin(value.index).all())


def _two_orders(what: str, why: str) -> SgdglmError:
    return SgdglmError(
        f"{what} could be matched to the rows by position or by its index, which is in another "
        f"order, and {why}. Give its .to_numpy() to go by position, or make it a column."
    )
