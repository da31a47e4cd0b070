"""The user's `read_options`, and what new rows inherit of those that a fit was read with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any

from sgdglm._errors import SgdglmError, unknown


@dataclass(frozen=True)
class ReadOptions:
    """How to read a CSV file. What is None is found from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    na: tuple[str, ...] = ()


def options_to_try(given: Any, inherited: Mapping[str, Any] | None) -> list[ReadOptions]:
    """The ways to read a file, the best first. What is `given` holds in all of them.

    An inherited `na` says what the values mean, so it holds in all of them too. The other inherited
    options only describe one file's layout, so as few of them are taken as will do.
    """
    own, earlier = _stated(given), _stated(inherited)
    fixed = {key: earlier[key] for key in earlier.keys() & {"na"}} | own
    spare = [(key, value) for key, value in earlier.items() if key not in fixed]
    choices = (some for count in range(len(spare) + 1) for some in combinations(spare, count))
    return [checked_options(dict(some) | fixed) for some in choices]


def _stated(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise SgdglmError(f"read_options must be a dict, such as {{'sep': ';'}}, not {given!r}.")
    keys = [field.name for field in fields(ReadOptions)]
    for key in given or ():
        if key not in keys:
            raise unknown("read option", key, keys)
    return {key: value for key, value in (given or {}).items() if value is not None}


def checked_options(given: Mapping[str, Any] | None) -> ReadOptions:
    """`read_options`, or an error that says what each must be."""
    values = _stated(given)
    for key in values.keys() & {"sep", "decimal", "encoding"}:
        if not isinstance(values[key], str):
            raise SgdglmError(f"{key} must be a string, not {values[key]!r}.")
    if values.get("sep") == "\\t":  # A shell passes a tab on like this.
        values["sep"] = "\t"
    options = ReadOptions(**{**values, "na": _words(values.get("na", ()))})
    sep, skip = options.sep, options.skip
    if sep is not None and not (len(sep) == 1 and sep.isascii() and sep not in '"\r\n\0'):
        raise SgdglmError(f"sep must be one ASCII character, such as ';', not {sep!r}.")
    if options.decimal not in (None, ".", ","):
        raise SgdglmError(f"decimal must be '.' or ',', not {options.decimal!r}.")
    if skip is not None and (type(skip) is not int or not 0 <= skip < 2**62):
        raise SgdglmError(f"skip must be the number of lines above the header, not {skip!r}.")
    try:
        "a".encode(options.encoding)
    except (LookupError, ValueError) as error:
        raise SgdglmError(f"Unknown encoding {options.encoding!r}.") from error
    return options


def _words(na: Any) -> tuple[str, ...]:
    if isinstance(na, Mapping):
        raise SgdglmError("na must be a list of words or numbers, which holds for every column.")
    several = (
        isinstance(na, Iterable) and not isinstance(na, str) and getattr(na, "shape", None) != ()
    )
    return tuple(str(word).strip() for word in (na if several else [na]))
