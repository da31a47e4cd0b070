"""How a CSV file is laid out: its separator, its header and its decimal mark."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sgdglm._errors import SgdglmError, unknown
from sgdglm._sources.files.csv_types import decimal_marks

_SEPARATORS = ",;\t| "
# Enough for the table to outnumber any titles above it.
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Options:
    """The user's `read_options`."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    na: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dialect:
    """The layout of one file."""

    sep: str
    encoding: str
    names: list[str]
    header_end: int  # the number of lines above the data
    marks: set[str]  # the decimal marks that the first rows show beyond doubt


class Record(NamedTuple):
    """A row that isn't empty, with its first and last line numbers."""

    first: int
    last: int
    cells: list[str]


def checked_options(given: Mapping[str, Any] | None) -> Options:
    """`read_options`, or an error that says what each must be."""
    if not isinstance(given, Mapping | None):
        raise SgdglmError(f"read_options must be a dict, such as {{'sep': ';'}}, not {given!r}.")
    values = {key: value for key, value in (given or {}).items() if value is not None}
    keys = [field.name for field in fields(Options)]
    for key in given or ():
        if key not in keys:
            raise unknown("read option", key, keys)
    if values.get("sep") == "\\t":  # A shell passes a tab on like this.
        values["sep"] = "\t"
    na = values.get("na", ())
    words = na if isinstance(na, list | tuple | set | frozenset) else [na]
    options = Options(**{**values, "na": tuple(str(word).strip() for word in words)})
    sep, skip = options.sep, options.skip
    if sep is not None and not (
        isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n'
    ):
        raise SgdglmError(f"sep must be one ASCII character, such as ';', not {sep!r}.")
    if options.decimal not in (None, ".", ","):
        raise SgdglmError(f"decimal must be '.' or ',', not {options.decimal!r}.")
    if skip is not None and (type(skip) is not int or skip < 0):
        raise SgdglmError(f"skip must be the number of lines above the header, not {skip!r}.")
    try:
        "a".encode(options.encoding)
    except (LookupError, TypeError) as error:
        raise SgdglmError(f"Unknown encoding {options.encoding!r}.") from error
    return options


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The file's text, less a byte-order mark."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            first = file.readline()
            if "\0" in first:
                raise UnicodeError
            yield first.removeprefix("\ufeff")
            yield from file
    except UnicodeError as error:
        raise SgdglmError(
            f"{path} is not {encoding} text. Give its encoding= in read_options: "
            "files from Excel are often 'cp1252' or 'utf-16'."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise SgdglmError(f"Can't read {path}: {error}") from error


def find_dialect(path: Path, options: Options) -> Dialect:
    """Read the layout from the first lines."""
    skip = options.skip or 0
    lines = list(islice(read_lines(path, options.encoding), skip, skip + _SAMPLE_LINES))
    sep = options.sep or _separator(lines)
    rows = _sample(lines, sep)
    if not rows:
        raise SgdglmError(f"{path} is empty{f' after skip={skip}' if skip else ''}.")
    header, *body = rows if options.skip is not None else rows[_header(rows) :]
    if options.skip is None and _all_numbers(header.cells):
        raise SgdglmError(
            f"{path} seems to have no header: line {header.first} holds only numbers. Add a line "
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


def _sample(lines: list[str], sep: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    rows, end = [], 0
    # A wrong separator can derail the parser; a real fault is reported when the rows are read.
    with suppress(csv.Error):
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(Record(end + 1, reader.line_num, stripped))
            end = reader.line_num
    return rows


def _separator(lines: list[str]) -> str:
    """Sniffer is misled by titles and decimal commas, so it chooses among those that fit best."""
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


def _rows_explained(rows: list[Record]) -> int:
    """How many rows make a table of several columns under a header."""
    if not rows:
        return 0
    at = _header(rows)
    header = rows[at].cells
    if len(header) < 2 or (at > 0 and _all_numbers(header)):
        return 0
    return max(Counter(len(row.cells) for row in rows[at:] if len(row.cells) > 1).values())


def _width(rows: list[Record]) -> int:
    """The number of columns in use, among rows of the commonest length."""
    lengths = Counter(len(row.cells) for row in rows)
    usual = max(lengths, key=lambda length: (length > 1, lengths[length], length))
    return max(len(_unpadded(row.cells)) for row in rows if len(row.cells) == usual)


def _header(rows: list[Record]) -> int:
    """The first row that isn't a title."""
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


def _has_row_names(named: int, body: list[Record]) -> bool:
    """R's write.table starts each row with a label, and has no cell for it in the header."""
    labels = {row.cells[0] for row in body if len(row.cells) == named + 1}
    return bool(body) and len(labels) == len(body) and _width(body) == named + 1


def _unpadded(cells: list[str]) -> list[str]:
    return cells[: max(i for i, cell in enumerate(cells) if cell) + 1]


def _any_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)
