"""CSV and Parquet files as a stream of pandas frames."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sgdglm._errors import SgdglmError, require, unknown
from sgdglm._sources.paths import find_parts


class FileTable:
    """A table in a file, a folder or a glob. Making one reads only the headers."""

    def __init__(
        self, path: str | os.PathLike[str], read_options: Mapping[str, Any] | None = None
    ) -> None:
        require("pyarrow", "files")
        # These import pyarrow, which is optional.
        from sgdglm._sources.csv_dialect import checked_options
        from sgdglm._sources.csv_reader import CsvReader
        from sgdglm._sources.parquet import ParquetReader

        parts = find_parts(path)
        self._reader: CsvReader | ParquetReader
        if not parts[0].parquet:
            self._reader = CsvReader(parts, checked_options(read_options))
        elif read_options:
            raise SgdglmError(f"read_options is for CSV files, and {parts[0].path} is Parquet.")
        else:
            self._reader = ParquetReader(parts)
        self.paths = [part.path for part in parts]
        self.columns: list[str] = self._reader.columns
        self._ready: list[str] | None = None
        self._text: set[str] = set()

    def prepare(self, columns: Sequence[str], text: Collection[str] = ()) -> None:
        """Settle the type of each column from the whole table.

        A column in `text` is used as a factor, so it may mix numbers and words. CSV is parsed here,
        and again only if a later call names a new column.
        """
        known = set(self.columns)
        for name in columns:
            if name not in known:
                raise unknown("column", name, self.columns)
        if self._ready is None or not set(columns) <= set(self._ready):
            wanted = list(dict.fromkeys([*(self._ready or ()), *columns]))
            self._reader.prepare(wanted, self._text.union(text))
            self._ready = wanted
            self._text.update(text)

    def chunks(self, columns: Sequence[str], text: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        """Frames of bounded size in file order, indexed by row number; at least one.

        Their arrays may be read-only.
        """
        self.prepare(columns, text)
        start = 0
        for frame in self._reader.frames(list(dict.fromkeys(columns))):
            frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            yield frame

    def close(self) -> None:
        """Give back the temporary disk. A later `chunks` reads the files afresh."""
        self._reader.close()
        self._ready = None
