"""Convert a column from any library to one of a few NumPy and pandas types.

Every route hands its columns to `as_vector`, so the same values always arrive as the same type:

    floats, decimals    a NumPy float, in which null is NaN too; float32 stays float32
    integers            a NumPy integer, or pandas' nullable one if some are missing
    true and false      bool, or pandas' "boolean" if some are missing
    text                one of pandas' types for text
    categories          a Categorical, ordered if it was declared so
    times               datetime64, in its own time zone
    dates               Python's dates, since NumPy can't tell them from times at midnight
"""

import sys
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from sgdglm._design.limits import has_long
from sgdglm._design.reading.level_order import Orders
from sgdglm._errors import SgdglmError

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def is_a(value: Any, module: str, *classes: str) -> bool:
    """isinstance, without the import: a library that isn't loaded has made no objects."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


def as_vector(name: str, values: Any) -> Any:
    """A column from Arrow or polars, or a list, as pandas holds it. Anything else is left alone."""
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(name, values)
    if is_a(values, "polars", "Series"):
        return _from_polars(name, values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1 and values.dtype.kind in "iu":
        return _nullable(values.data, np.ma.getmaskarray(values))
    if isinstance(values, list | tuple | range):
        column = pd.Series(values)
        rounded = column.dtype == float and has_long(column)  # as beside a None
        return _bare(plain(pd.Series(values, dtype=object)) if rounded else column)
    return values


def plain(column: pd.Series) -> pd.Series:
    """A pandas column in the types above. pandas can store each of them in several ways."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        values = _from_arrow(str(column.name), pa.array(column.array))
    elif isinstance(dtype, pd.Float64Dtype | pd.Float32Dtype):
        values = column.to_numpy(dtype.numpy_dtype, na_value=np.nan)
    elif isinstance(dtype, pd.SparseDtype):
        return plain(column.sparse.to_dense())
    elif dtype == np.object_ and not (len(column) and isinstance(column.array[0], str)):
        values = _from_objects(column)
    else:
        return column
    return pd.Series(values, column.index, values.dtype, column.name, copy=False)


def is_unordered_text(field: Any) -> bool:
    """Whether an Arrow field is a polars Categorical, whose order is only that of first use."""
    return any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())


def no_dates(rows: int) -> np.ndarray:
    """Dates that are all missing. As Python's objects, nothing would show that they are dates."""
    return np.full(rows, "NaT", "M8[s]")


def _bare(column: pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _nullable(values: np.ndarray, absent: np.ndarray) -> Any:
    """Integers or booleans. `values` may hold anything where they are absent."""
    if not absent.any():
        return values
    masked = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
    return masked(values, absent)


def _from_objects(column: pd.Series) -> Any:
    absent = column.isna().to_numpy()
    present = column.to_numpy()[~absent]
    inferred = types.infer_dtype(present)
    if inferred == "boolean":
        return _nullable(np.where(absent, False, column).astype(bool), absent)
    if inferred not in _NUMBERS:
        return _bare(column.infer_objects()) if inferred == "datetime" else column.to_numpy()
    floats = np.full(len(column), np.nan)
    try:
        floats[~absent] = present
    except OverflowError as error:
        raise SgdglmError(f"Column {column.name!r} holds a number past 1e308.") from error
    if inferred == "floating" or not has_long(floats):
        return floats.astype(np.int64) if inferred == "integer" and not absent.any() else floats
    if not all(isinstance(x, int | np.integer) or _is_whole_decimal(x) for x in present):
        return floats
    return _long_integers([int(x) for x in present], absent)


def _is_whole_decimal(number: Any) -> bool:
    return isinstance(number, Decimal) and number.is_finite() and number == int(number)


def _long_integers(present: list[int], absent: np.ndarray) -> Any:
    """In 64 bits if they fit, and otherwise as Python's own integers."""
    low, high = min(present), max(present)
    fitting = [
        t for t in (np.int64, np.uint64) if np.iinfo(t).min <= low and high <= np.iinfo(t).max
    ]
    values = np.zeros(len(absent), fitting[0]) if fitting else np.full(len(absent), None)
    values[~absent] = np.array(present, values.dtype)
    return _nullable(values, absent) if fitting else values


def _not_a_vector(name: str, held: Any) -> SgdglmError:
    return SgdglmError(f"Column {name!r} holds {held}, not one value in each row.")


def _from_arrow(name: str, values: Any) -> Any:
    import pyarrow as pa

    try:
        return _arrow_values(
            name, values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
        )
    except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
        if isinstance(error, SgdglmError | MemoryError):
            raise
        raise SgdglmError(f"Can't read column {name!r}, of {values.type}: {error}") from error


def _arrow_values(name: str, values: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    held, kinds = values.type, pa.types
    if kinds.is_run_end_encoded(held):
        return _arrow_values(name, pc.run_end_decode(values))
    if kinds.is_nested(held):
        raise _not_a_vector(name, held)
    if kinds.is_dictionary(held):
        return _arrow_categories(name, values)
    if kinds.is_null(held):
        return np.full(len(values), np.nan)
    if kinds.is_date(held) and values.null_count == len(values):
        return no_dates(len(values))
    if kinds.is_floating(held):
        return values.to_numpy()
    if kinds.is_integer(held) or kinds.is_boolean(held):
        if not values.null_count:
            return values.to_numpy()
        filled = values.fill_null(False if kinds.is_boolean(held) else 0)
        return _nullable(filled.to_numpy(), values.is_null().to_numpy())
    if kinds.is_decimal(held):
        # By way of text, since Arrow's direct cast is often one bit away from the nearest float.
        floats = values.cast(pa.string()).cast(pa.float64()).to_numpy()
        return _from_objects(values.to_pandas()) if has_long(floats) else floats
    if held in (pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        values = values.cast(pa.large_string())
    return _bare(values.to_pandas())


def _arrow_categories(name: str, values: Any) -> pd.Categorical:
    """Each of Arrow's chunks has a dictionary of its own, which may repeat a value or hold null."""
    import pyarrow as pa

    chunks = values.chunks or [pa.array([], values.type)]
    dictionaries = pa.chunked_array([chunk.dictionary for chunk in chunks])
    entries, levels = pd.factorize(pd.Series(_arrow_values(name, dictionaries)))
    codes, orders, start = [], Orders(), 0
    for chunk in chunks:
        own = np.append(entries[start : start + len(chunk.dictionary)], -1).astype(np.int32)
        codes.append(own[chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()])
        orders += Orders((levels[pd.unique(own[own >= 0])],))
        start += len(chunk.dictionary)
    order = orders.merged(values.type.ordered)
    ranks = np.append(order.get_indexer(levels), -1).astype(np.int32)
    return pd.Categorical.from_codes(ranks[np.concatenate(codes)], order, values.type.ordered)


def _from_polars(name: str, values: Any) -> Any:
    """Without pyarrow, which polars doesn't need."""
    pl, held = sys.modules["polars"], values.dtype
    if held.is_nested():
        raise _not_a_vector(name, held)
    if held == pl.Enum:
        codes = values.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, held.categories.to_list(), ordered=True)
    if held == pl.Decimal or str(held).endswith("Int128"):  # NumPy has no such types
        return _from_objects(pd.Series(values.to_list(), dtype=object))
    if (held.is_integer() or held == pl.Boolean) and values.null_count():
        filled = values.fill_null(False if held == pl.Boolean else 0)
        return _nullable(filled.to_numpy(), values.is_null().to_numpy())
    if held == pl.Date:
        return values.to_numpy().astype(object) if values.count() else no_dates(len(values))
    if held == pl.Datetime and held.time_zone:  # NumPy's values are in UTC
        return pd.array(values.to_numpy()).tz_localize("UTC").tz_convert(held.time_zone)
    if held in (pl.Categorical, pl.Binary):  # a Categorical's order is only that of first use
        try:
            values = values.cast(pl.String)
        except pl.exceptions.PolarsError as error:
            raise SgdglmError(f"Can't read column {name!r}, of {held}: {error}") from error
    return values.to_numpy()
