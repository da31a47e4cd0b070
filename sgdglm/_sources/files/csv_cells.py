"""The rows of a CSV file, as tables of text.

Arrow splits regular rows quickly. From the first block that it refuses or may have misread, the
csv module takes over: it is slower, but it knows line numbers and can check quotes.
"""

import codecs
import csv
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sgdglm._errors import SgdglmError, counted
from sgdglm._sources.files.csv_dialect import Dialect, read_lines

# Arrow reads some tens of blocks ahead, so this sets the memory that parsing takes.
_BLOCK_BYTES = 1 << 20
# About 10 MB of Python strings.
_BLOCK_CELLS = 200_000
# Enough of a line to recognize it by.
_SHOWN = 60


def read_cells(path: Path, dialect: Dialect) -> Iterator[pa.Table]:
    """Every row that isn't empty, in tables of strings under the header's names."""
    done = yield from _regular_tables(path, dialect)
    if done is None:
        return
    rows = islice(_checked_rows(path, dialect), done, None)
    while block := list(islice(rows, _BLOCK_CELLS // len(dialect.names) + 1)):
        columns = [pa.array(column, pa.string()) for column in zip(*block, strict=True)]
        yield pa.table(columns, names=dialect.names)


def _regular_tables(path: Path, dialect: Dialect) -> Generator[pa.Table, None, int | None]:
    """Returns None at the end of the file, or the number of rows given if it stops short."""
    done = 0
    if dialect.sep == " ":  # A run of spaces is one separator, which Arrow can't express.
        return done
    layout = pyarrow.csv.ReadOptions(
        column_names=dialect.names,
        skip_rows=dialect.header_end,
        block_size=_BLOCK_BYTES,
        encoding=codecs.lookup(dialect.encoding).name.removesuffix("-sig"),
    )
    syntax = pyarrow.csv.ParseOptions(delimiter=dialect.sep, newlines_in_values=True)
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(dialect.names, pa.string()))
    with (
        suppress(pa.ArrowInvalid, UnicodeError, OSError),
        pyarrow.csv.open_csv(path, layout, syntax, types) as reader,
    ):
        for batch in reader:
            if any(map(_doubtful_quotes, batch.columns)):
                return done
            table = _without_empty_rows(pa.Table.from_batches([batch]))
            done += len(table)
            yield table
        return None
    return done


def _doubtful_quotes(cells: pa.Array) -> bool:
    """Arrow lets an unclosed quote swallow rows, and takes a quote after a space as text."""
    data = cells.buffers()[2].to_pybytes()
    if b"\n" in data or b"\r" in data:
        return True
    return b'"' in data and pc.any(pc.match_substring_regex(cells, '^ +"')).as_py()


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if table.num_columns == 1:  # A lone "" is how a missing value is written there.
        return table
    empty = pa.scalar(True)
    for cells in table.itercolumns():
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty))


def _checked_rows(path: Path, dialect: Dialect) -> Iterator[list[str]]:
    width, number = len(dialect.names), dialect.header_end + 1
    held: list[str] = []

    def lines() -> Iterator[str]:
        for line in islice(read_lines(path, dialect.encoding), dialect.header_end, None):
            held.append(line)
            yield line

    def where() -> str:
        return f"Line {number:,} of {path}, {held[0].rstrip()[:_SHOWN]!r},"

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
