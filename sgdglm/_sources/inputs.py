"""From whatever the user passed as data to a table."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from sgdglm._errors import SgdglmError
from sgdglm._sources.columnar import ColumnarTable, beside, is_a
from sgdglm._sources.files.table import FileTable
from sgdglm._sources.memory import MemoryTable
from sgdglm._sources.table import Table


def as_table(
    data: Any, arrays: Mapping[str, Any], read_options: Mapping[str, Any] | None = None
) -> Table:
    """`arrays` are weights, an offset and so on that were given as values and not by name."""
    if isinstance(data, str | os.PathLike):
        _refuse_arrays(arrays, "files")
        return FileTable(data, read_options)
    if read_options is not None:
        raise SgdglmError("read_options is for CSV files, but the data are not a path.")
    if isinstance(data, pd.DataFrame):
        return MemoryTable(data, beside(data, arrays))
    if is_a(data, "dask.dataframe", "DataFrame"):
        from sgdglm._sources.dask_table import DaskTable  # it imports dask, which is optional

        _refuse_arrays(arrays, "a Dask frame")
        return DaskTable(data)
    if (
        isinstance(data, Mapping)
        or is_a(data, "polars", "DataFrame", "LazyFrame")
        or is_a(data, "pyarrow", "Table", "RecordBatch")
    ):
        return ColumnarTable(data, arrays)
    raise SgdglmError(
        "data must be a data frame (pandas, polars or Dask), an Arrow table, a dict of arrays, or "
        f"the path of CSV or Parquet files; got {type(data).__name__}."
    )


def _refuse_arrays(arrays: Mapping[str, Any], source: str) -> None:
    for role in (name.strip("()") for name in arrays):
        remedy = "a query on the columns, such as 'x > 0'" if role == "subset" else "a column name"
        raise SgdglmError(f"With {source}, {role}= can't be an array. Give {remedy}.")
