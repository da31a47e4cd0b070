"""The columns that Hive's `key=value` folders give their files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sgdglm._sources.files.csv_missing import MissingValues
from sgdglm._sources.files.csv_types import CsvColumn
from sgdglm._sources.files.paths import DataFile


def key_cells(name: str, files: Sequence[DataFile]) -> pa.Array:
    """The key's text for each file."""
    return pa.array([file.keys[name] for file in files], pa.string())


def key_values(
    name: str,
    files: Sequence[DataFile],
    verbatim: bool,
    note: Mapping[str, Any] | None = None,
    na: MissingValues | None = None,
) -> pa.Array:
    """The key's value for each file. `note` is pandas' record of the column, if pandas wrote it.

    With no note they are numbers or booleans if they all read so. In text, a word such as NA is a
    value like any other, since Hive has a spelling of its own for a missing one.
    """
    cells, na = key_cells(name, files), na or MissingValues()
    if (noted := _noted_type(note or {})) is not None:
        with suppress(pa.ArrowException):  # the folders may have been renamed since
            return cells.cast(noted)
    column = CsvColumn(name, factor=True, na=na, verbatim=verbatim)
    column.read(cells)
    to = column.settle(".")
    values = column.read(cells).cast(to)
    is_categorical = note is not None and note.get("pandas_type") == "categorical"
    respelt = is_categorical and not values.cast(pa.string()).equals(cells)  # as 007 is
    if to != pa.string() and values.null_count < len(values) and not respelt:
        return values
    absent = pc.is_in(cells, pa.concat_arrays([na.own, pa.array([""])]))
    return pc.if_else(absent, None, cells)


def _noted_type(note: Mapping[str, Any]) -> pa.DataType | None:
    held, stored = str(note.get("pandas_type")), str(note.get("numpy_type"))
    if held == "unicode" or stored.startswith(("str", "large_string")):
        return pa.string()
    if held == "datetimetz":
        return pa.timestamp("ns", str((note.get("metadata") or {}).get("timezone", "UTC")))
    if held.startswith(("int", "uint")):
        return pa.uint64() if held == "uint64" else pa.int64()
    plain = {"date": pa.date32(), "datetime": pa.timestamp("ns")}
    return (plain | {"float64": pa.float64(), "float32": pa.float32()}).get(held)
