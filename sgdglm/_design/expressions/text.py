"""R's functions of text, and the text that R gives any other value."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.decimals import as_written, is_float32
from sgdglm._design.expressions.values import Factor, logical, missing, numbers, series


def spelt(item: Any) -> str:
    """One value as `as.character` writes it. A whole number has no decimal point, in any type."""
    if isinstance(item, bool | np.bool_):
        return "TRUE" if item else "FALSE"
    if isinstance(item, float | np.floating):
        return f"{item + 0.0:.15g}".replace("inf", "Inf")
    if isinstance(item, pd.Timestamp) and item == item.normalize():
        return str(item.date())
    return str(item)


def sort_key(text: str) -> tuple[str, str]:
    """Text compares as levels sort: without regard to case or locale, and small letters first."""
    return text.casefold(), text.swapcase()


def is_single(value: Any) -> bool:
    return not isinstance(value, Factor) and np.ndim(value) == 0


def by_label(function: Callable[[str], Any], value: Any, absent: Any = None) -> Any:
    """A function of each value's text. It is called once for each distinct value."""
    if is_single(value):
        value = value[()] if isinstance(value, np.ndarray) else value
        return absent if missing(value) else function(spelt(value))
    is_objects = isinstance(value, np.ndarray) and value.dtype == object
    codes, labels = pd.factorize(value if is_objects else series(value))
    texts = map(spelt, (as_written(numbers(labels)) if is_float32(labels) else labels).tolist())
    return pd.Series(np.array([*map(function, texts), absent], dtype=object)[codes], dtype=object)


def as_character(x: Any) -> Any:
    return by_label(str, x)


def as_python_text(x: Any) -> Any:
    """What as.character is to a fit from format 1."""
    return series(x).astype(str).mask(missing(x))


def _paste(*parts: Any, sep: str = " ") -> Any:
    """Missing where a part is. R would write "NA", and so make a level of the missing values."""
    total = as_character(parts[0])
    for part in parts[1:]:
        total = total + sep + as_character(part)
    return total


def _test(function: Callable[[str], Any], x: Any, absent: bool | None = None) -> Any:
    truth = by_label(lambda text: bool(function(text)), x, bool(absent))
    return logical(truth, missing(x) & (absent is None))


def _pattern(pattern: str, ignore_case: bool, fixed: bool) -> re.Pattern[str]:
    if "[:" in pattern and not fixed:
        raise ValueError("patterns are Python's, which has no classes such as [:digit:]")
    return re.compile(re.escape(pattern) if fixed else pattern, re.IGNORECASE if ignore_case else 0)


def _grepl(pattern: str, x: Any, ignore_case: bool = False, *, fixed: bool = False) -> Any:
    return _test(_pattern(pattern, ignore_case, fixed).search, x, absent=False)


def _substr(x: Any, start: int, stop: int = 1_000_000) -> Any:
    return by_label(lambda text: text[max(int(start), 1) - 1 : max(int(stop), 0)], x)


TEXT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "paste": _paste,
    "paste0": lambda *parts: _paste(*parts, sep=""),
    "tolower": lambda x: by_label(str.lower, x),
    "toupper": lambda x: by_label(str.upper, x),
    "trimws": lambda x: by_label(lambda text: text.strip(" \t\r\n"), x),
    "nchar": lambda x: series(by_label(len, x)),
    "substr": _substr,
    "substring": _substr,
    "startsWith": lambda x, prefix: _test(lambda text: text.startswith(prefix), x),
    "endsWith": lambda x, suffix: _test(lambda text: text.endswith(suffix), x),
    "grepl": _grepl,
}
