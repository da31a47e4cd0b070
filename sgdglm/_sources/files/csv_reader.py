"""CSV files, parsed once into a spool of typed columns."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain

import pandas as pd
import pyarrow as pa

from sgdglm._design.formula.names import Header
from sgdglm._errors import SgdglmError
from sgdglm._sources.files.arrow_chunks import gathered, to_frame
from sgdglm._sources.files.csv_cells import read_cells
from sgdglm._sources.files.csv_dialect import find_dialect
from sgdglm._sources.files.csv_missing import MissingValues
from sgdglm._sources.files.csv_types import CsvColumn, Spellings, merged_codes
from sgdglm._sources.files.partitions import key_cells, key_values
from sgdglm._sources.files.paths import DataFile, check_columns
from sgdglm._sources.files.read_options import ReadOptions
from sgdglm._sources.files.spool import Spool
from sgdglm._sources.text_columns import ColumnUses


class CsvReader:
    """The CSV side of a `FileStream`. For new rows, `earlier` is how the fit's were read."""

    def __init__(self, files: list[DataFile], options: ReadOptions, earlier: ReadOptions) -> None:
        self._files, self._options, self._earlier = files, options, earlier
        first, *later = (find_dialect(file, options) for file in files)
        self.columns = Header(dict.fromkeys([*first.names, *files[0].keys]))
        self.dialects = [first]
        for dialect in later:  # their headers take the first's letter case
            names = [self.columns.find(name) or name for name in dialect.names]
            self.dialects.append(replace(dialect, names=names))
        self.index_columns: list[str] = []
        for file, dialect in zip(files, self.dialects, strict=True):
            check_columns(files[0], self.columns, file, [*dialect.names, *file.keys])
        self._spool: Spool | None = None
        self._stored: dict[str, tuple[int, pa.DataType]] = {}  # each column's index and type

    def prepare(self, names: list[str], uses: ColumnUses) -> list[str]:
        """Parse these columns and settle their types. It gives warnings of how they were read."""
        names, uses = self._as_headed(names), ColumnUses(*map(self._as_headed, uses))
        for file, dialect in zip(self._files, self.dialects, strict=True):
            for name in names:
                if dialect.names.count(name) > 1:
                    raise SgdglmError(f"{file} has several columns named {name!r}.")
        decimal, na = self._options.decimal, MissingValues(self._options.na, self._options.decimal)
        headed = {name for dialect in self.dialects for name in dialect.names}
        columns = [
            CsvColumn(name, name in uses.factors, decimal, na, name in uses.verbatim)
            for name in names
            if name in headed
        ]
        keys = {
            name: key_values(name, self._files, name in uses.verbatim, na=na)
            for name in names
            if name not in headed
        }
        spellings = {column.name: Spellings() for column in columns if column.name in uses.labels}
        spool = self._parse(columns, keys, spellings)
        try:
            mark = self._likely_mark()
            types = [column.settle(mark) for column in columns]
        except BaseException:
            spool.close()
            raise
        if any(column.stale for column in columns):
            # Rare, and cheaper than keeping the text of every number in case it proves a label.
            spool.close()
            spool = self._parse(columns, keys, {})
        # Iterators that are under way keep the old spool, which closes when they let go of it.
        self._spool = spool
        order = [*(column.name for column in columns), *keys]
        types += [values.type for values in keys.values()]
        self._stored = {name: (k, types[k]) for k, name in enumerate(order)}
        warnings = []
        for column, to in zip(columns, types, strict=False):
            if column.name in spellings and to != pa.string():
                cells = spellings[column.name].distinct()
                warnings += merged_codes(column.name, cells, column.read(cells))
        for name in filter(uses.labels.__contains__, keys):
            warnings += merged_codes(name, key_cells(name, self._files), keys[name])
        return warnings

    def _as_headed(self, names: Collection[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.columns.find, names))))

    def frames(self, names: list[str]) -> Iterator[pd.DataFrame]:
        """Prepared columns, chunk by chunk."""
        spool, stored = self._spool, self._stored
        assert spool is not None
        for chunk, rows in enumerate(spool.lengths):
            columns = {}
            for name in names:
                index, to = stored[self.columns.find(name) or name]
                columns[name] = spool.read(chunk, index).cast(to, safe=False)
            yield to_frame(columns, rows)

    def close(self) -> None:
        """Delete the spool, and have Arrow give back the memory that it has freed."""
        if self._spool is not None:
            self._spool.close()
        pa.default_memory_pool().release_unused()

    def _parse(
        self, columns: list[CsvColumn], keys: dict[str, pa.Array], spellings: dict[str, Spellings]
    ) -> Spool:
        spool = Spool()
        try:
            for table in gathered(self._cells([column.name for column in columns], keys)):
                for name, seen in spellings.items():
                    seen.add(table[name])
                read = (column.read(table[column.name].combine_chunks()) for column in columns)
                spool.append(chain(read, (table[key].combine_chunks() for key in keys)), len(table))
            if not spool.lengths:
                spool.append([pa.nulls(0)] * (len(columns) + len(keys)), 0)
        except BaseException:
            spool.close()
            raise
        return spool

    def _cells(self, names: list[str], keys: dict[str, pa.Array]) -> Iterator[pa.Table]:
        for number, (file, dialect) in enumerate(zip(self._files, self.dialects, strict=True)):
            # A column may be in one file's header, and in the name of another's folder.
            given = {name: file.keys[name] or "" for name in names if name not in dialect.names}
            given |= {key: values[number] for key, values in keys.items()}
            for table in read_cells(file, dialect):
                for key, value in given.items():
                    table = table.append_column(key, pa.repeat(value, len(table)))
                yield table.select([*names, *keys])

    def _likely_mark(self) -> str | None:
        """The decimal mark that the files use, where their first rows leave no doubt."""
        if marks := {mark for dialect in self.dialects for mark in dialect.marks}:
            return marks.pop() if len(marks) == 1 else None
        separators, earlier = {dialect.sep for dialect in self.dialects}, self._earlier
        # Semicolons come from places that write a thousand as 1.000. So may a file that follows
        # one with decimal commas, unless it differs from that one in having commas between cells.
        follows_commas = earlier.decimal == "," and (separators != {","} or earlier.sep == ",")
        return None if ";" in separators or follows_commas else "."
