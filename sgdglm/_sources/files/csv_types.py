"""What a column of CSV text holds, judged from all of its cells."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sgdglm._design.limits import EXACT
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._sources.files.csv_missing import MissingValues

# A failed cast is slow, so it is tried on this many cells first.
_PROBE = 32
# How many distinct numbers and words to remember, to tell a stray word from a factor.
_DISTINCT = 100
# The cells of a chunk of plain numbers among which those are sought.
_DISTINCT_AMONG = 10_000

_SIGN, _POWER, _LEAD = "[-+−]?", r"(e[-+]?\d+)?", r"[1-9]\d{0,2}"
_GAP = "[ '’\u00a0\u202f]"
_UNIT, _DIGITS = r"\s*[\p{Sc}%]\s*", r"\d[\d., ]*"


def _decimal(mark: str, thousands: str) -> str:
    plain = rf"(\d+[{mark}]\d*|[{mark}]\d+){_POWER}"
    grouped = rf"{_LEAD}(([{thousands}]|{_GAP})\d{{3}})+[{mark}]\d*"
    return rf"{_SIGN}({plain}|{grouped}|{_LEAD}([{thousands}]\d{{3}}){{2,}})"


# A cell has the first form that it matches. "." and "," show the decimal mark beyond doubt, and
# in ".?" and ",?" the mark could be a thousands separator.
_FORMS = {
    "integer": rf"{_SIGN}(\d+|{_LEAD}({_GAP}\d{{3}})+)",
    ".?": rf"{_SIGN}{_LEAD}\.\d{{3}}",
    ",?": rf"{_SIGN}{_LEAD},\d{{3}}",
    ".": _decimal(".", ","),
    ",": _decimal(",", "."),
    "float": rf"{_SIGN}(\d+{_POWER}|inf|infinity|nan)",
    "boolean": "true|false",
    "amount": rf"[-+−(]?({_UNIT}{_SIGN}{_DIGITS}|{_DIGITS}{_UNIT})\)?|\({_DIGITS}\)|{_DIGITS}-",
    "word": "(?s).*",
}
_WORDS = ("boolean", "amount", "word")


def _by_form(cells: pa.Array) -> dict[str, pa.Array]:
    found = {}
    for form, pattern in _FORMS.items():
        if not len(cells):
            break
        match = pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
        if match.true_count:
            found[form], cells = cells.filter(match), cells.filter(pc.invert(match))
    return found


def decimal_marks(cells: list[str]) -> set[str]:
    """The decimal marks that these cells show beyond doubt."""
    return {".", ","} & set(_by_form(pa.array(cells, pa.string())))


def _cast(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        cells[:_PROBE].cast(to)
        return cells.cast(to)
    return None


def _holds(cells: pa.Array, characters: bytes) -> bool:
    data = cells.buffers()[2].to_pybytes()
    return any(character in data for character in characters)


def _numbers(cells: pa.Array, mark: str, whole: bool) -> pa.Array:
    """Parse cells that are known to be numbers, with `mark` as their decimal mark."""
    thousands = "," if mark == "." else "."
    cells = pc.replace_substring_regex(cells, rf"^\+|[{thousands}]|{_GAP}", "")
    cells = pc.replace_substring(pc.replace_substring(cells, "−", "-"), ",", ".")
    for to in (pa.int64(), pa.uint64()) if whole else ():
        if (integers := _cast(cells, to)) is not None:
            return integers
    return cells.cast(pa.float64())


@dataclass
class CsvColumn:
    """One column of a CSV file, whose type is learnt as it is read chunk by chunk.

    `read` converts a chunk by what has been seen so far. After the last, `settle` gives the type of
    the whole, and sets `stale` if an early chunk was converted in a way that proved wrong.
    """

    name: str
    factor: bool  # the formula makes levels of it, so it may mix numbers and words
    decimal: str | None = None
    na: MissingValues = field(default_factory=MissingValues)
    verbatim: bool = False  # it is text, whatever it looks like
    missing: bool = False  # whether any cell so far was
    stale: bool = False
    _examples: dict[str, str] = field(default_factory=dict)  # a cell of each form seen
    _counts: Counter[str] = field(default_factory=Counter)  # of numbers and of words
    _distinct: dict[str, set[str]] = field(default_factory=lambda: {"number": set(), "word": set()})
    _readings: set[str] = field(default_factory=set)  # how the chunks so far were read
    _long: str | None = None  # an integer that float64 would round
    _needs: set[str] = field(default_factory=set)  # "int64", "uint64" or "text", to hold them all
    _settled: str | None = None

    def read(self, cells: pa.Array) -> pa.Array:
        """The values of one chunk."""
        cells = pc.utf8_trim_whitespace(cells)
        cells = self._without(self.na.by_spelling(cells), cells)
        if not self._examples:  # the first few cells mostly spare the rest a scan
            first = cells[:_PROBE]
            self._note_forms(self._without(self.na.by_plain_value(first), first))
        values = None if self._settled == "text" else self._quick(cells)
        if values is None:
            cells = self._without(self.na.by_plain_value(cells), cells)
            self._scan(cells)
        if cells.null_count == len(cells):
            return pa.nulls(len(cells))
        reading = self._settled or self._reading()
        self._readings.add(reading)
        if reading == "text":
            return cells
        if reading == "boolean":
            return pc.equal(pc.ascii_lower(cells), "true")
        if values is None:
            values = _numbers(cells, "," if reading == "," else ".", reading == "integer")
        values = self._without(self.na.by_value(values), values)
        if reading == "integer" and values.null_count < len(values):
            self._note_size(cells, values)
        return values

    def _without(self, absent: pa.Array | None, values: pa.Array) -> pa.Array:
        if absent is None or not absent.true_count:
            return values
        self.missing = True
        return pc.if_else(absent, None, values)

    def settle(self, likely_mark: str | None) -> pa.DataType:
        """The whole column's type. `likely_mark` is what the rest of the file points to."""
        reading, forms = self._reading(), set(self._examples)
        long = reading == "integer" and self._long is not None
        if long and (self.missing or self._needs - {"int64"}) and not self.factor:
            raise SgdglmError(
                f"Column {self.name!r} holds {self._long}, which would be rounded. "
                f"Rescale it or, if it is a label, write C({self.name}) in the formula."
            )
        if long and ("text" in self._needs or self._needs == {"int64", "uint64"}):
            reading = "text"
        elif reading == "text" and not (self.factor or self.verbatim):
            self._check_text()
        elif reading in (".", ",") and not self.decimal and reading not in forms:
            ambiguous = sorted(forms & {".?", ",?"})
            if ambiguous and ambiguous != [f"{likely_mark}?"]:
                raise self._ambiguous(ambiguous[-1])
        self._settled = reading
        # Digits alone read the same under either mark.
        harmless = {"integer", "float"} if reading in (".", ",", "float") else set()
        self.stale = bool(self._readings - harmless - {reading})
        if reading == "integer":
            whole = pa.uint64() if "uint64" in self._needs else pa.int64()
            # As in pandas.read_csv, a gap makes them floats, unless that would round an ID.
            return whole if long or (forms and not self.missing) else pa.float64()
        return {"text": pa.string(), "boolean": pa.bool_()}.get(reading, pa.float64())

    def _quick(self, cells: pa.Array) -> pa.Array | None:
        """The cells as numbers of a form already seen, which need no scan. None if any is not."""
        if cells.null_count == len(cells):
            return None
        reading, values = self._reading(), None
        if reading == "integer" and self._examples and not _holds(cells, b"xX"):  # Not hex.
            values = _cast(cells, pa.int64())
        elif reading == "." and "." in self._examples:
            values = _cast(cells, pa.float64())
        elif reading == "," and "," in self._examples and not _holds(cells, b"."):
            values = _cast(pc.replace_substring(cells, ",", "."), pa.float64())
        if values is not None:
            self._count("number", cells, cells[:_DISTINCT_AMONG].unique().drop_null())
        return values

    def _note_forms(self, cells: pa.Array) -> dict[str, pa.Array]:
        """Keep an example of each new form, and return the distinct cells of every form."""
        forms = _by_form(cells.unique().drop_null())
        for form, found in forms.items():
            self._examples.setdefault(form, found[0].as_py())
        return forms

    def _scan(self, cells: pa.Array) -> None:
        """Note the forms of all the cells, and count the numbers and the words."""
        for form, found in self._note_forms(cells).items():
            kind = "word" if form in _WORDS else "number"
            self._count(kind, cells.filter(pc.is_in(cells, found)), found)

    def _count(self, kind: str, cells: pa.Array, examples: pa.Array) -> None:
        self._counts[kind] += len(cells) - cells.null_count
        if len(self._distinct[kind]) < _DISTINCT:
            self._distinct[kind].update(examples[:_DISTINCT].to_pylist())

    def _note_size(self, cells: pa.Array, values: pa.Array) -> None:
        extremes = pc.min_max(values)
        if values.type != pa.int64():
            self._needs.add("uint64" if values.type == pa.uint64() else "text")
        elif extremes["min"].as_py() < 0:
            self._needs.add("int64")
        for extreme in extremes.values():
            if abs(extreme.as_py()) > EXACT:
                self._long = cells[pc.index(values, extreme).as_py()].as_py()

    def _reading(self) -> str:
        """How to read all the forms seen so far: as a type, or by a decimal mark."""
        forms = set(self._examples)
        if self.verbatim:
            return "text"
        if forms == {"boolean"}:
            return "boolean"
        marks = (forms | {self.decimal}) & {".", ","}
        if len(marks) > 1 or not forms.isdisjoint(_WORDS):
            return "text"
        if forms <= {"integer", "float"}:
            return "float" if "float" in forms else "integer"
        return "," if marks == {","} or (not marks and ",?" in forms) else "."

    def _check_text(self) -> None:
        """Refuse a column that was meant as numbers, since it would become a factor."""
        seen, words, numbers = self._examples, self._distinct["word"], self._distinct["number"]
        start = f"Column {self.name!r} holds"
        as_factor = f"If the column is a factor, write C({self.name}) in the formula."
        if not words:
            shown = listed(seen[mark] for mark in ".," if mark in seen)
            cause = f"decimal={self.decimal!r} doesn't" if self.decimal else "no one decimal= can"
            raise SgdglmError(f"{start} {shown}, which {cause} fit. {as_factor}")
        if "amount" in seen and "word" not in seen:
            raise SgdglmError(
                f"{start} {seen['amount']!r}. Save it as plain numbers, such as -1.5, with no "
                f"currency or percent sign. {as_factor}"
            )
        few_words = len(words) < min(len(numbers), _DISTINCT)
        if few_words or self._counts["number"] >= self._counts["word"]:
            strays = sorted(words)
            raise SgdglmError(
                f"{start} {listed(strays, 3)} among {counted(self._counts['number'], 'number')}. "
                f"If that means missing, give na={strays[:3]!r} in read_options. {as_factor}"
            )

    def _ambiguous(self, form: str) -> SgdglmError:
        value, mark = self._examples[form], form[0]
        other = "," if mark == "." else "."
        return SgdglmError(
            f"Column {self.name!r} holds {value!r}, which has two readings. In read_options, "
            f"give decimal={mark!r} for {value.replace(mark, '.')}, or decimal={other!r} for "
            f"{value.replace(mark, '')}."
        )


class Spellings:
    """The distinct cells of a column, gathered chunk by chunk."""

    def __init__(self) -> None:
        self._parts = [pa.array([], pa.string())]

    def add(self, cells: pa.ChunkedArray) -> None:
        self._parts.append(cells.unique())
        # Merging only when the newer parts outweigh the first keeps the total work linear.
        if sum(map(len, self._parts[1:])) > len(self._parts[0]):
            self._parts = [self.distinct()]

    def distinct(self) -> pa.Array:
        return pa.chunked_array(self._parts).unique()


def merged_codes(name: str, cells: pa.Array, values: pa.Array) -> list[str]:
    """A warning if two codes, such as 250.1 and 250.10, are one number among the `values`."""
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return []
    pairs = pa.table({"value": values, "cell": pc.utf8_trim_whitespace(cells)}).drop_null()
    ends = pairs.group_by("value", use_threads=False).aggregate([("cell", "min"), ("cell", "max")])
    merged = ends.filter(pc.not_equal(ends["cell_min"], ends["cell_max"]))
    return [
        f"In column {name!r}, {pair['cell_min']!r} and {pair['cell_max']!r} are read as one "
        "number, and so as one level. If they are different codes, fit a frame that has them as "
        f"text, as pandas.read_csv gives with dtype={{{name!r}: str}}."
        for pair in merged.slice(0, 1).to_pylist()
    ]
