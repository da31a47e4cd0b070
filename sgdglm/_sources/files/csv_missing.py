"""Which cells of a CSV file mean that a value is missing."""

import re
from collections.abc import Collection
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The words that pandas.read_csv takes as missing, so that both routes keep the same rows.
_USUAL = (
    *("", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
_NUMBER = r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?|(?i:inf|infinity))"
# The mark in 1,234 may be decimal or not.
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# As a float, such an ID would equal its neighbours.
_LONG = r"[-+]?\d{16,}"


class MissingValues:
    """The usual words and the user's `na`. An entry that reads as a number matches by value."""

    def __init__(self, na: Collection[str] = (), decimal: str | None = None) -> None:
        self.own = pa.array(na, pa.string())
        self._words = pa.array([*_USUAL, *na])
        self._numbers = [
            Decimal(
                word.replace(",", ".")
                if _has_decimal_comma(word, decimal)
                else word.replace(",", "")
            )
            for word in (word.replace("−", "-") for word in na)
            if re.fullmatch(_NUMBER, word, re.ASCII)
        ]

    def by_spelling(self, cells: pa.Array) -> pa.Array:
        return pc.is_in(cells, self._words)

    def by_plain_value(self, cells: pa.Array) -> pa.Array | None:
        """Which cells of text spell one of `na`'s numbers, whatever the decimal mark."""
        if not self._numbers:
            return None
        number = pc.match_substring_regex(cells, f"^(?:{_NUMBER})$")
        doubtful = pc.match_substring_regex(cells, f"^(?:{_TWO_READINGS}|{_LONG})$")
        plain = pc.if_else(pc.and_not(number, doubtful), cells, None)
        return self.by_value(pc.replace_substring(plain, ",", ".").cast(pa.float64()))

    def by_value(self, values: pa.Array) -> pa.Array | None:
        """Which of the cells that were read as numbers equal one of `na`'s."""
        if not self._numbers:
            return None
        if pa.types.is_floating(values.type):
            # Adding zero turns −0.0 into 0.0, which is_in would tell apart.
            return pc.is_in(pc.add(values, 0.0), pa.array([float(x) + 0 for x in self._numbers]))
        held = np.iinfo(values.type.to_pandas_dtype())
        whole = [int(x) for x in self._numbers if held.min <= x <= held.max and x == int(x)]
        return pc.is_in(values, pa.array(whole, values.type))


def _has_decimal_comma(word: str, decimal: str | None) -> bool:
    return decimal == "," or not re.fullmatch(_TWO_READINGS, word)
