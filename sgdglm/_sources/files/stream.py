"""CSV and Parquet files as a stream of pandas frames."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sgdglm._errors import SgdglmError, require, unknown
from sgdglm._sources.files.paths import DataFile, find_parts
from sgdglm._sources.files.read_options import checked_options, options_to_try


class FileStream:
    """A table in a file, a folder, a glob or a list of them. Making one reads only the headers.

    `inherited` are the read_options of the fit that these rows are for. See `options_to_try`.
    """

    def __init__(
        self,
        source: Any,
        read_options: Mapping[str, Any] | None = None,
        inherited: Mapping[str, Any] | None = None,
    ) -> None:
        require("pyarrow", "files")
        self._source = source  # temporary copies last as long as something refers to this
        self.files = find_parts(source)
        self._readers = _readers(self.files, read_options, inherited)
        self.reader = self._readers[0]
        self.columns: list[str] = self.reader.columns
        self.index_columns: list[str] = self.reader.index_columns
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
        if self._ready is not None and set(columns) <= set(self._ready):
            return
        wanted = list(dict.fromkeys([*(self._ready or ()), *columns]))
        text, verbatim = self._text.union(text), self._verbatim.union(verbatim)
        refusals = []
        for reader in (each for each in self._readers if set(wanted) <= set(each.columns)):
            try:
                reader.prepare(wanted, text, verbatim)
            except SgdglmError as error:
                refusals.append(error)
            else:
                self.reader, self.columns = reader, reader.columns
                self._ready, self._text, self._verbatim = wanted, text, verbatim
                return
        if refusals:
            raise refusals[0]
        raise unknown("column", next(n for n in wanted if n not in self.columns), self.columns)

    def chunks(self, columns: Sequence[str], text: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        """Frames of bounded size in file order, indexed by row number; at least one.

        Their arrays may be read-only.
        """
        self.prepare(columns, text)
        start = 0
        for frame in self.reader.frames(list(dict.fromkeys(columns))):
            frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            yield frame

    def check_unchanged(self) -> None:
        """Raise if any file has changed since its header was read."""
        for file in self.files:
            file.check_unchanged()

    def close(self) -> None:
        """Give back the temporary disk. A later `chunks` reads the files afresh."""
        self.reader.close()
        self._ready = None


def _readers(files: list[DataFile], read_options: Any, inherited: Any) -> list[Any]:
    """A reader for each set of options under which the headers can be read, the best first."""
    # These import pyarrow, which is optional.
    from sgdglm._sources.files.csv_reader import CsvReader
    from sgdglm._sources.files.parquet import ParquetReader

    if files[0].parquet:
        if read_options:
            raise SgdglmError(f"read_options is for CSV files, and {files[0]} is Parquet.")
        return [ParquetReader(files)]
    readers, refusals, earlier = [], [], checked_options(inherited)
    for options in options_to_try(read_options, inherited):
        try:
            readers.append(CsvReader(files, options, earlier))
        except SgdglmError as error:
            refusals.append(error)
    if not readers:
        raise refusals[0]
    return readers
