"""The rows of a CSV file, as tables of text.

One library splits a whole file, and is chosen before any row is read. Arrow takes the files that
keep to the strict form of CSV. The rest need what only Python's slower csv module has: runs of
spaces, spaces before a quote, rows of uneven length, and line numbers to report a fault by.
"""

import codecs
import csv
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sgdglm._errors import SgdglmError, counted
from sgdglm._sources.files.csv_dialect import Dialect, is_gzip, opened_text
from sgdglm._sources.files.paths import DataFile

# Arrow reads some tens of blocks ahead, so this sets the memory that parsing takes.
_BLOCK_BYTES = 1 << 20
# About 10 MB of Python strings.
_BLOCK_CELLS = 200_000
# Enough of a line to recognize it by.
_SHOWN = 60
_QUOTE, _NEWLINE = b'"\n'


def read_cells(file: DataFile, dialect: Dialect) -> Iterator[pa.Table]:
    """Every row that isn't empty, in tables of strings under the header's names."""
    with file.reading():
        split = _split_by_arrow if _is_strict(file, dialect) else _split_by_python
        yield from split(file, dialect)


def _is_strict(file: DataFile, dialect: Dialect) -> bool:
    """Whether there are rows, and each is one line that has a cell for each column."""
    if dialect.sep == " ":
        return False
    with opened_text(file, dialect.encoding) as text:
        header = "".join(islice(text, dialect.header_end))
        strict = False
        while block := text.read(_BLOCK_BYTES) + text.readline():
            if not (strict := _strict_lines(block, dialect)):
                break
    return strict and 2 * len(header.encode()) < _BLOCK_BYTES  # Arrow skips it within one block


def _strict_lines(lines: str, dialect: Dialect) -> bool:
    data, sep = np.frombuffer(f"\n{lines}\n".encode(), np.uint8), ord(dialect.sep)
    ends, separators = np.flatnonzero(data == _NEWLINE), np.flatnonzero(data == sep)
    if '"' in lines:
        quotes = np.flatnonzero(data == _QUOTE)
        # A line's end or a separator is inside quotes if an odd number of them come before it.
        if (np.searchsorted(quotes, ends) % 2).any():
            return False
        if not np.isin(data[quotes[::2] - 1], [sep, _NEWLINE, _QUOTE]).all():
            return False
        separators = separators[np.searchsorted(quotes, separators) % 2 == 0]
    lengths, cells = np.diff(ends), 1 + np.diff(np.searchsorted(separators, ends))
    return lengths.max() < _BLOCK_BYTES and (cells[lengths > 1] == len(dialect.names)).all()


def _split_by_arrow(file: DataFile, dialect: Dialect) -> Iterator[pa.Table]:
    layout = pyarrow.csv.ReadOptions(
        column_names=dialect.names,
        skip_rows=dialect.header_end,
        block_size=_BLOCK_BYTES,
        encoding=codecs.lookup(dialect.encoding).name.removesuffix("-sig"),
    )
    syntax = pyarrow.csv.ParseOptions(delimiter=dialect.sep)
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(dialect.names, pa.string()))
    try:
        stream = pa.input_stream(file.path, compression="gzip" if is_gzip(file) else None)
        with pyarrow.csv.open_csv(stream, layout, syntax, types) as reader:
            for batch in reader:
                yield _without_empty_rows(pa.Table.from_batches([batch]))
    except (pa.ArrowInvalid, UnicodeError, OSError) as error:
        raise SgdglmError(f"Can't read {file}: {error}") from error


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if table.num_columns == 1:  # A lone "" is how a missing value is written there.
        return table
    empty = pa.scalar(True)
    for cells in table.itercolumns():
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty))


def _split_by_python(file: DataFile, dialect: Dialect) -> Iterator[pa.Table]:
    with opened_text(file, dialect.encoding) as text:
        rows = _checked_rows(file, dialect, islice(text, dialect.header_end, None))
        while block := list(islice(rows, _BLOCK_CELLS // len(dialect.names) + 1)):
            columns = [pa.array(column, pa.string()) for column in zip(*block, strict=True)]
            yield pa.table(columns, names=dialect.names)


def _checked_rows(file: DataFile, dialect: Dialect, body: Iterator[str]) -> Iterator[list[str]]:
    width, number = len(dialect.names), dialect.header_end + 1
    held: list[str] = []  # the lines of the row that is being read

    def lines() -> Iterator[str]:
        for line in body:
            held.append(line)
            yield line

    def where() -> str:
        return f"Line {number:,} of {file}, {held[0].rstrip()[:_SHOWN]!r},"

    try:
        for cells in csv.reader(lines(), delimiter=dialect.sep, skipinitialspace=True):
            if len(held) > 1:  # Only a quote that closes properly may span lines.
                next(csv.reader(held, delimiter=dialect.sep, skipinitialspace=True, strict=True))
            if any(map(str.strip, cells)) or len(cells) == width == 1:
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise SgdglmError(f"{where()} {_ragged(cells, dialect)}")
                yield cells[:width]
            number += len(held)
            held.clear()
    except csv.Error as error:
        raise SgdglmError(f"{where()} seems to open a quote that isn't closed: {error}.") from error


def _ragged(cells: list[str], dialect: Dialect) -> str:
    names = dialect.names
    if len(cells) < len(names):
        fault = f"nothing for column {names[len(cells)]!r}"
    else:
        extra = next(cell for cell in cells[len(names) :] if cell.strip())
        fault = f"{extra!r} after the last column, {names[-1]!r}"
    return (
        f"has {counted(len(cells), 'cell')} where the header has {len(names):,}, with {fault}. "
        f"Mend or remove that line. If {dialect.sep!r} is not the separator or line "
        f"{dialect.header_end} is not the header, give sep= or skip= in read_options."
    )
