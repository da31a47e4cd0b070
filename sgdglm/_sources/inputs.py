"""From whatever the user passed as data to a table."""

import io
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from sgdglm._design.reading.column_types import is_a
from sgdglm._errors import SgdglmError
from sgdglm._sources.columnar import ColumnarTable, PandasTable, is_columnar
from sgdglm._sources.files.copies import CopiedFiles, opened_bytes
from sgdglm._sources.files.frames import SpooledFrames
from sgdglm._sources.files.paths import find_parts, is_path
from sgdglm._sources.files.stream import FileStream
from sgdglm._sources.files.table import FileTable
from sgdglm._sources.table import Table


def as_table(
    data: Any,
    arrays: Mapping[str, Any],
    read_options: Mapping[str, Any] | None = None,
    inherited: Mapping[str, Any] | None = None,
    types: Mapping[str, str] | None = None,
) -> Table:
    """`arrays` are weights, an offset and so on that were given as values and not by name.

    `inherited` are the read_options of the fit that these rows are for, and `types` its
    `level_types`.
    """
    data = _from_records(data)
    if not _is_frame(data):
        _refuse_arrays(arrays, "a Dask frame" if is_dask(data) else "files or several frames")
    data = rereadable(data, read_options, inherited)
    if is_files(data):
        return FileTable(FileStream(data, read_options, inherited), types or {})
    if read_options is not None and not (isinstance(data, SpooledFrames) and data.had_files):
        raise SgdglmError("read_options is for CSV files, but the data are not a path.")
    if isinstance(data, SpooledFrames):
        return FileTable(data, {})
    if is_dask(data):
        from sgdglm._sources.dask_table import DaskTable  # it imports dask, which is optional

        return DaskTable(data)
    if isinstance(data, pd.DataFrame):
        return PandasTable(data, arrays)
    return ColumnarTable(data, arrays, types or {})


def is_dask(data: Any) -> bool:
    return is_a(data, "dask.dataframe", "DataFrame")


def is_files(data: Any) -> bool:
    """Whether the data are a path, a list of paths, or our copies of files."""
    listed = isinstance(data, list | tuple) and len(data) > 0 and all(map(is_path, data))
    return listed or is_path(data) or isinstance(data, CopiedFiles)


def is_csv(data: Any) -> bool:
    return is_files(data) and not find_parts(data)[0].parquet


def _is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) or is_columnar(data)


def _from_records(data: Any) -> Any:
    """Data that come by row, as a dict of columns. Anything else is returned as it is.

    A record is a dict of single values, or a row of a frame. As in R's data.frame(), a single value
    beside vectors stands for every row.
    """
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if isinstance(data, pd.Series) and data.index.inferred_type == "string":
        data = data.to_dict()
    if isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_record, data)):
        names = dict.fromkeys(name for record in data for name in record)
        return {name: [record.get(name) for record in data] for name in names}
    if isinstance(data, dict) and any(map(is_scalar, data.values())):
        rows = next((len(v) for v in data.values() if not is_scalar(v) and np.ndim(v)), 1)
        return {name: [v] * rows if is_scalar(v) else v for name, v in data.items()}
    return data


def _is_record(item: Any) -> bool:
    """A dict of arrays is not one, but a record may hold a list that the model doesn't use."""
    return (
        isinstance(item, Mapping)
        and any(map(is_scalar, item.values()))
        and not any(getattr(value, "shape", ()) for value in item.values())
    )


def _refuse_arrays(arrays: Mapping[str, Any], source: str) -> None:
    for role in (name.strip("()") for name in arrays):
        remedy = "a query on the columns, such as 'x > 0'" if role == "subset" else "a column name"
        raise SgdglmError(f"With {source}, {role}= can't be an array. Give {remedy}.")


def data_argument(name: str) -> Any:
    """The data that the command line names. `-` is standard input, which is copied to the disk."""
    if name != "-":
        return rereadable(name)
    if sys.stdin is None or sys.stdin.isatty():
        raise SgdglmError("The data are '-', which is standard input, but nothing is piped in.")
    stream = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())
    return _copied(stream, "standard input")


def rereadable(
    data: Any,
    read_options: Mapping[str, Any] | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> Any:
    """The data themselves if they can be read again, and otherwise a temporary copy of them."""
    data = _from_records(data)
    if isinstance(data, set | frozenset) and all(map(is_path, data)):
        data = sorted(data, key=str)
    if is_path(data) and _is_pipe(data):
        with opened_bytes(data) as stream:
            return _copied(stream, str(data))
    if is_files(data) or _is_frame(data) or is_dask(data) or isinstance(data, SpooledFrames):
        return data
    one_vector = isinstance(data, np.ndarray | pd.Series | bytes) or is_a(data, "polars", "Series")
    if one_vector or isinstance(data, io.IOBase) or not isinstance(data, Iterable):
        raise _not_data(type(data).__name__)
    return _spooled(data, read_options, inherited)


def _is_pipe(path: Any) -> bool:
    try:
        return Path(path).is_fifo()
    except (OSError, TypeError):  # the search for files will say what is wrong with the name
        return False


def _not_data(found: str) -> SgdglmError:
    return SgdglmError(
        "data must be a data frame (pandas, polars or Dask), an Arrow table, a dict of arrays, a "
        "list of records, the path of CSV or Parquet files, or an iterable of frames or paths; "
        f"got {found}."
    )


def _copied(stream: Any, name: str) -> CopiedFiles:
    files = CopiedFiles()
    with ExitStack() as on_failure:
        on_failure.callback(files.close)
        files.add_stream(stream, name)
        on_failure.pop_all()
    return files


def _spooled(items: Iterable[Any], *options: Mapping[str, Any] | None) -> Any:
    """Paths are copied as they are. If there are frames too, everything is kept as frames."""
    files: CopiedFiles | None = None
    frames: SpooledFrames | None = None
    with ExitStack() as on_failure:
        for item in map(_from_records, items):
            if is_path(item):
                if files is None:
                    files = CopiedFiles()
                    on_failure.callback(files.close)
                files.add_files(item)
            elif not _is_frame(item):
                raise _not_data(f"a {type(items).__name__} that holds a {type(item).__name__}")
            elif frames is None:
                frames = SpooledFrames()
                on_failure.callback(frames.discard)
            if frames is not None and files is not None:
                _add_as_frames(files, frames, *options)
                files = None
            if frames is not None and not is_path(item):
                frames.add(item)
        if frames is None and files is None:
            raise SgdglmError(
                f"The data are an empty {type(items).__name__}. One that can be read only once, "
                "such as a generator, is used up by the first call that it is given to."
            )
        if frames is not None:
            frames.flush()
        on_failure.pop_all()
    return files if frames is None else frames


def _add_as_frames(files: CopiedFiles, frames: SpooledFrames, *options: Any) -> None:
    with closing(files), closing(FileStream(files, *options)) as stream:
        for frame in stream.chunks(stream.columns, text=stream.columns):
            frames.add(frame.reset_index(drop=True))
    frames.had_files = True
