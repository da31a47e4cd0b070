"""CSV and Parquet files as a stream of pandas frames."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sgdglm._errors import SgdglmError, require, unknown
from sgdglm._sources.files.paths import DataFile, find_parts
from sgdglm._sources.files.read_options import checked_options, options_to_try
from sgdglm._sources.text_columns import NO_USES, ColumnUses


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
        self._uses = ColumnUses()
        self.warnings: list[str] = []  # of how the prepared columns were read

    def prepare(self, columns: Sequence[str], uses: ColumnUses = NO_USES) -> None:
        """Settle each column's type from the whole table. A CSV is parsed again for a new one."""
        if self._ready is not None and set(columns) <= set(self._ready):
            return
        wanted = list(dict.fromkeys([*(self._ready or ()), *columns]))
        uses = self._uses.joined(uses)
        refusals = []
        for reader in (each for each in self._readers if all(n in each.columns for n in wanted)):
            try:
                self.warnings = reader.prepare(wanted, uses)
            except SgdglmError as error:
                refusals.append(error)
            else:
                self.reader, self.columns = reader, reader.columns
                self._ready, self._uses = wanted, uses
                return
        if refusals:
            raise refusals[0]
        raise unknown("column", next(n for n in wanted if n not in self.columns), self.columns)

    def chunks(self, columns: Sequence[str], text: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        """Frames of bounded size in file order, indexed by row number; at least one.

        Their arrays may be read-only. Columns in `text` may mix numbers and words.
        """
        self.prepare(columns, ColumnUses(factors=text))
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
