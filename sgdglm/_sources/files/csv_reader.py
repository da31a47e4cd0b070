"""CSV files, parsed once into a spool of typed columns."""

from collections.abc import Collection, Iterator

import pandas as pd
import pyarrow as pa

from sgdglm._errors import SgdglmError
from sgdglm._sources.files.arrow_chunks import gathered, to_frame, to_pandas
from sgdglm._sources.files.csv_cells import read_cells
from sgdglm._sources.files.csv_dialect import Options, find_dialect
from sgdglm._sources.files.csv_types import Column
from sgdglm._sources.files.paths import Part, check_columns
from sgdglm._sources.files.spool import Spool


class CsvReader:
    """The CSV side of a `FileStream`."""

    def __init__(self, parts: list[Part], options: Options) -> None:
        self._files = [(part, find_dialect(part.path, options)) for part in parts]
        self._options = options
        self.columns = list(dict.fromkeys([*self._files[0][1].names, *parts[0].keys]))
        for part, dialect in self._files:
            check_columns(parts[0], self.columns, part, [*dialect.names, *part.keys])
        self._spool: Spool | None = None
        self._stored: dict[str, tuple[int, pa.DataType, bool]] = {}

    def prepare(self, names: list[str], text: Collection[str], verbatim: Collection[str]) -> None:
        """Parse these columns and settle their types."""
        for part, dialect in self._files:
            for name in names:
                if dialect.names.count(name) > 1:
                    raise SgdglmError(f"{part.path} has several columns named {name!r}.")
        columns = [
            Column(n, n in text, self._options.decimal, self._options.na, n in verbatim)
            for n in names
        ]
        spool = self._parse(columns)
        try:
            mark = self._likely_mark()
            types = [column.settle(mark) for column in columns]
        except BaseException:
            spool.close()
            raise
        if any(column.stale for column in columns):
            # Rare, and cheaper than keeping the text of every number in case it proves a label.
            spool.close()
            spool = self._parse(columns)
        # Iterators that are under way keep the old spool, which closes when they let go of it.
        self._spool = spool
        self._stored = {c.name: (i, types[i], c.missing) for i, c in enumerate(columns)}

    def frames(self, names: list[str]) -> Iterator[pd.DataFrame]:
        """Prepared columns, chunk by chunk."""
        spool, stored = self._spool, self._stored
        assert spool is not None
        for chunk, rows in enumerate(spool.lengths):
            columns = {}
            for name in names:
                position, to, missing = stored[name]
                columns[name] = to_pandas(spool.read(chunk, position).cast(to, safe=False), missing)
            yield to_frame(columns, rows)

    def close(self) -> None:
        """Delete the spool."""
        if self._spool is not None:
            self._spool.close()

    def _parse(self, columns: list[Column]) -> Spool:
        spool = Spool()
        try:
            for table in gathered(self._cells([column.name for column in columns])):
                spool.append((c.read(table[c.name].combine_chunks()) for c in columns), len(table))
            if not spool.lengths:
                spool.append((pa.nulls(0) for _ in columns), 0)
        except BaseException:
            spool.close()
            raise
        return spool

    def _cells(self, names: list[str]) -> Iterator[pa.Table]:
        for part, dialect in self._files:
            keys = {key: value for key, value in part.keys.items() if key not in dialect.names}
            for table in read_cells(part.path, dialect):
                for key, value in keys.items():
                    table = table.append_column(key, pa.repeat(value, len(table)))
                yield table.select(names)

    def _likely_mark(self) -> str | None:
        """The decimal mark that the files use, where their first rows leave no doubt."""
        dialects = [dialect for _, dialect in self._files]
        marks = {mark for dialect in dialects for mark in dialect.marks}
        # Semicolons come from places that write a thousand as 1.000.
        if not marks and all(dialect.sep != ";" for dialect in dialects):
            return "."
        return marks.pop() if len(marks) == 1 else None
