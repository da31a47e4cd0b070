"""polars frames, Arrow tables and dicts of arrays, of which only the columns used are converted."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.chunk import Survey
from sgdglm._design.evaluate import Scope
from sgdglm._design.model import Model
from sgdglm._design.values import aligned
from sgdglm._errors import SgdglmError, unknown
from sgdglm._sources.memory import MemoryTable
from sgdglm._sources.source import Store
from sgdglm._sources.table import Coder


def is_a(value: Any, module: str, *classes: str) -> bool:
    """isinstance, without the import: a library that isn't loaded has made no objects."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


class ColumnarTable:
    """It is a `MemoryTable` of the columns that `prepare` was told of."""

    in_memory = True
    arrays: Mapping[str, Any]

    def __init__(self, data: Any, arrays: Mapping[str, Any]) -> None:
        self._data, self._given = data, arrays
        self._names = _names(data)
        self.columns = [*self._names, *arrays]
        self.close()

    def prepare(self, model: Model, predicting: bool = False) -> None:
        used = [name for name in model.columns(predicting) if name not in self._given]
        # New data may have a column for a vector that the formula took from the caller.
        used += [name for name in model.context if name in self._names]
        frame = self._converted(used)
        self._memory = MemoryTable(frame, beside(frame, self._given))
        self.arrays = self._memory.arrays

    def _converted(self, names: Sequence[str]) -> pd.DataFrame:
        for name in names:
            if name not in self._names:
                raise unknown("column", name, self._names)
            if self._names.count(name) > 1:
                raise SgdglmError(f"The data have more than one column named {name!r}.")
        data, names = self._data, list(dict.fromkeys(names or self._names[:1]))  # for the length
        if isinstance(data, Mapping):
            data = {str(name): values for name, values in data.items()}
        elif is_a(data, "polars", "LazyFrame"):
            data = data.select(names).collect()
        columns = {name: _vector(name, data[name]) for name in names}
        for name, values in columns.items():
            if np.ndim(values) != 1:
                raise SgdglmError(f"Column {name!r} must be a vector, with one value in each row.")
            if len(values) != len(columns[names[0]]):
                raise SgdglmError(
                    f"Column {name!r} has {len(values):,} values, but {names[0]!r} has "
                    f"{len(columns[names[0]]):,}."
                )
        return pd.DataFrame(columns, copy=False)

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        if set(columns) <= set(self._memory.columns) and len(self._memory.data.columns):
            return self._memory.chunks(columns)
        return iter([self._converted([name for name in columns if name not in self._given])])

    def fold(
        self, function: Callable[[Scope, int], Any], model: Model, columns: Sequence[str]
    ) -> Any:
        return self._memory.fold(function, model, columns)

    def read(self, model: Model, seed: int) -> tuple[Survey, Callable[[Coder], Store]]:
        return self._memory.read(model, seed)

    def close(self) -> None:
        self._memory = MemoryTable(pd.DataFrame())
        self.arrays = {}


def beside(data: pd.DataFrame, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Weights, an offset and so on that were given as values, with one for each row."""
    roles = {name: name.strip("()") for name in arrays}
    return {n: aligned(_vector(role, arrays[n]), data.index, role) for n, role in roles.items()}


def _names(data: Any) -> list[str]:
    if isinstance(data, Mapping):
        return [str(name) for name in data]
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return [name for name in data.schema.names if not name.startswith("__index_level_")]
    return data.collect_schema().names()


def _vector(name: str, values: Any) -> Any:
    """One column as pandas would hold it."""
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return values.to_pandas(date_as_object=False).array
    if is_a(values, "polars", "Series"):
        return _from_polars(name, values)
    return pd.Series(values).array if isinstance(values, list | tuple | range) else values


def _from_polars(name: str, values: Any) -> Any:
    """Without pyarrow, which polars doesn't need."""
    polars = sys.modules["polars"]
    if values.dtype.is_nested():
        raise SgdglmError(f"Column {name!r} holds {values.dtype}, not one value in each row.")
    if values.dtype == polars.Enum:
        codes = values.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, values.dtype.categories.to_list())
    if values.dtype == polars.Categorical:  # its order is only that of first appearance
        values = values.cast(polars.String)
    elif str(values.dtype).endswith("Int128"):  # numpy has no such type
        values = values.cast(polars.Float64)
    return values.to_numpy()
