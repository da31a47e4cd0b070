"""CSV and Parquet files as a stream of pandas frames."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sgdglm._errors import SgdglmError, require, unknown
from sgdglm._sources.files.paths import find_parts


class FileStream:
    """A table in a file, a folder or a glob. Making one reads only the headers."""

    def __init__(
        self, path: str | os.PathLike[str], read_options: Mapping[str, Any] | None = None
    ) -> None:
        require("pyarrow", "files")
        # These import pyarrow, which is optional.
        from sgdglm._sources.files.csv_dialect import checked_options
        from sgdglm._sources.files.csv_reader import CsvReader
        from sgdglm._sources.files.parquet import ParquetReader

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
        self._verbatim: set[str] = set()

    def prepare(
        self, columns: Sequence[str], text: Collection[str] = (), verbatim: Collection[str] = ()
    ) -> None:
        """Settle the type of each column from the whole table.

        A column in `text` is used as a factor, so it may mix numbers and words. One in `verbatim`
        is text whatever it looks like. CSV is parsed here, and again only for a new column.
        """
        known = set(self.columns)
        for name in columns:
            if name not in known:
                raise unknown("column", name, self.columns)
        if self._ready is None or not set(columns) <= set(self._ready):
            wanted = list(dict.fromkeys([*(self._ready or ()), *columns]))
            self._reader.prepare(wanted, self._text.union(text), self._verbatim.union(verbatim))
            self._ready = wanted
            self._text.update(text)
            self._verbatim.update(verbatim)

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
