"""How a CSV file is laid out: its separator, its header and its decimal mark."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, NamedTuple

from sgdglm._errors import SgdglmError
from sgdglm._sources.files.csv_types import decimal_marks
from sgdglm._sources.files.paths import DataFile
from sgdglm._sources.files.read_options import ReadOptions

_SEPARATORS = ",;\t| "
# Enough for the table to outnumber any titles above it.
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    """The layout of one file."""

    sep: str
    encoding: str
    names: list[str]
    header_end: int  # the number of lines above the data
    marks: set[str]  # the decimal marks that the first rows show beyond doubt


class SampleRow(NamedTuple):
    """One of the file's first rows that isn't empty, with its first and last line numbers."""

    first: int
    last: int
    cells: list[str]


def is_gzip(file: DataFile) -> bool:
    return file.path.suffix.lower() == ".gz"


@contextmanager
def opened_text(file: DataFile, encoding: str) -> Iterator[IO[str]]:
    """The file's text, in which every line ends with a line feed."""
    opener = gzip.open if is_gzip(file) else open
    try:
        with opener(file.path, "rt", encoding=encoding) as text:
            yield text
    except UnicodeError as error:
        raise SgdglmError(
            f"{file} is not {encoding} text. Give its encoding= in read_options: "
            "files from Excel are often 'cp1252' or 'utf-16'."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise SgdglmError(f"Can't read {file}: {error}") from error


def _first_lines(file: DataFile, encoding: str, skip: int) -> list[str]:
    with opened_text(file, encoding) as text:
        first = text.readline().removeprefix("\ufeff")
        if "\0" in first:  # UTF-16 with no byte-order mark decodes, but to this
            raise UnicodeError
        return list(islice(chain([first], text), skip, skip + _SAMPLE_LINES))


def find_dialect(file: DataFile, options: ReadOptions) -> Dialect:
    """Read the layout from the first lines."""
    skip = options.skip or 0
    lines = _first_lines(file, options.encoding, skip)
    sep = options.sep or _separator(lines)
    rows = _sample(lines, sep)
    if not rows:
        raise SgdglmError(f"{file} is empty{f' after skip={skip}' if skip else ''}.")
    header, *body = rows if options.skip is not None else rows[_header(rows) :]
    if options.skip is None and _all_numbers(header.cells):
        raise SgdglmError(
            f"{file} seems to have no header: line {header.first} holds only numbers. Add a line "
            f"of names or, if these are the names, give skip={header.first - 1} in read_options."
        )
    names = _unpadded(header.cells)
    if sep != "," and _has_row_names(len(header.cells), body):
        names = ["", *names]
    elif body:
        names = header.cells[: max(len(names), _width(body))]
    return Dialect(
        sep,
        options.encoding,
        [name or f"Unnamed: {i}" for i, name in enumerate(names)],
        skip + header.last,
        decimal_marks([cell for row in body for cell in row.cells]),
    )


def _sample(lines: list[str], sep: str) -> list[SampleRow]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    rows, end = [], 0
    # A wrong separator can derail the parser; a real fault is reported when the rows are read.
    with suppress(csv.Error):
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(SampleRow(end + 1, reader.line_num, stripped))
            end = reader.line_num
    return rows


def _separator(lines: list[str]) -> str:
    """The separator that makes a table of the most rows.

    csv.Sniffer only breaks ties, since titles and decimal commas mislead it.
    """
    fits = {sep: _rows_explained(_sample(lines, sep)) for sep in _SEPARATORS}
    # Spaces turn up in any text, so they separate only where nothing else does.
    spaces = fits.pop(" ")
    if not any(fits.values()):
        return " " if spaces >= len(_sample(lines, " ")) - 1 and spaces else "\t"
    best = "".join(sep for sep, fit in fits.items() if fit == max(fits.values()))
    if len(best) > 1:
        with suppress(csv.Error):
            return csv.Sniffer().sniff("".join(lines), best).delimiter
    return best[0]


def _rows_explained(rows: list[SampleRow]) -> int:
    """How many rows make a table of several columns under a header."""
    if not rows:
        return 0
    at = _header(rows)
    header = rows[at].cells
    if len(header) < 2 or (at > 0 and _all_numbers(header)):
        return 0
    return max(Counter(len(row.cells) for row in rows[at:] if len(row.cells) > 1).values())


def _width(rows: list[SampleRow]) -> int:
    """The number of columns in use, among rows of the commonest length."""
    lengths = Counter(len(row.cells) for row in rows)
    usual = max(lengths, key=lambda length: (length > 1, lengths[length], length))
    return max(len(_unpadded(row.cells)) for row in rows if len(row.cells) == usual)


def _header(rows: list[SampleRow]) -> int:
    """The position of the first row that isn't a title.

    A title fills at most half of the table's width. A wider row is a title too if it stands apart,
    by its length or a blank line, and is followed by a row of names and then one with numbers.
    """
    width = _width(rows)
    for i, row in enumerate(rows):
        # The first cell counts even when blank, as it is above an index.
        if 2 * (1 + sum(map(bool, row.cells[1:]))) <= width:
            continue
        below = rows[i + 1 : i + 3]
        if len(below) < 2:
            return i
        stands_apart = len(_unpadded(row.cells)) != width or below[0].first > row.last + 1
        names, values = below[0].cells[:width], below[1].cells
        names_follow = all(names[1:]) and not _any_number(names) and _any_number(values)
        if not (stands_apart and names_follow):
            return i
    return 0


def _has_row_names(named: int, body: list[SampleRow]) -> bool:
    """R's write.table starts each row with a label, and has no cell for it in the header."""
    labels = {row.cells[0] for row in body if len(row.cells) == named + 1}
    return bool(body) and len(labels) == len(body) and _width(body) == named + 1


def _unpadded(cells: list[str]) -> list[str]:
    return cells[: max(i for i, cell in enumerate(cells) if cell) + 1]


def _any_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)
