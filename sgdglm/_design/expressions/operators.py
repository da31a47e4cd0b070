"""R's operators. Missing values pass through as in R."""

import datetime
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.factors import is_ordered, positions
from sgdglm._design.expressions.text import as_character, by_label, is_single, sort_key
from sgdglm._design.expressions.values import (
    Factor,
    is_whole,
    keep_whole,
    kind_of,
    logical,
    missing,
    numbers,
    series,
)
from sgdglm._design.limits import EXACT, has_long
from sgdglm._design.reading.level_order import lost_order
from sgdglm._errors import SgdglmError, listed

_EXACT_OPERATIONS = (np.add, np.subtract, np.mod, np.floor_divide)
_LONGEST_SEQUENCE = 1_000_000  # so that a slip such as 1:1e10 doesn't fill the memory


def is_long(value: Any) -> bool:
    """Whether it holds whole numbers that a float would round, as 64-bit IDs are."""
    if isinstance(value, int):
        return abs(value) > EXACT
    if getattr(getattr(value, "dtype", None), "kind", "") not in ("i", "u"):
        return False
    return value.dtype.itemsize == 8 and has_long(numbers(value))


def _exact(value: Any) -> Any:
    """Numbers as floats, or as Python's integers where floats would round them."""
    if not is_long(value):
        return numbers(value)
    if is_single(value):
        return np.array(int(value), dtype=object)
    return series(value).to_numpy(dtype=object, na_value=np.nan)


def _long_arithmetic(function: Callable[..., Any], left: Any, right: Any) -> Any:
    """Exact, so that id %% 10 is the last digit. None if 64 bits can't hold the result."""
    sides = (
        np.atleast_1d(series(x).to_numpy(dtype=object, na_value=np.nan)) for x in (left, right)
    )
    try:
        result = pd.Series(pd.array(function(*sides), dtype="Int64"))
    except (ArithmeticError, TypeError, ValueError):
        return None
    return int(result[0]) if is_single(left) and is_single(right) else result


def arithmetic(function: Callable[..., Any], *operands: Any) -> Any:
    if any(kind_of(x) == "date" for x in operands if isinstance(x, pd.Series)):
        return function(*operands)
    whole = function is not np.divide and all(map(is_whole, operands))
    if whole and function in _EXACT_OPERATIONS and any(map(is_long, operands)):
        exact = _long_arithmetic(function, *operands)
        if exact is not None:
            return exact
    result = function(*map(numbers, operands))
    return keep_whole(result) if whole else result


def _is_categorical(value: Any) -> bool:
    value = value.values if isinstance(value, Factor) else value
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)


def _plain(value: Any) -> tuple[Any, str]:
    """The value without its factor wrapping, and whether it holds numbers, text or dates."""
    value = value.values if isinstance(value, Factor) else value
    if _is_categorical(value):
        value = series(value)
        kind = kind_of(value.cat.categories)
        value = value if kind == "text" else series(value.astype(object))
    else:
        kind = kind_of(value)
    if kind in ("number", "logical"):
        return _exact(value), "number"
    if isinstance(value, datetime.date):
        value = pd.Timestamp(value)
    return (series(value) if np.ndim(value) else value), kind


def _as_number(text: str) -> float:
    try:
        return float({"TRUE": "1", "FALSE": "0"}.get(text, text))
    except ValueError:
        raise SgdglmError("it compares numbers with text, which are never equal") from None


def _in_one_kind(left: Any, right: Any, ranking: bool = False) -> tuple[Any, Any, str]:
    """Both sides in one kind, and that kind. Text may stand for a number, as in k == "1"."""
    (left, kind), (right, other) = _plain(left), _plain(right)
    if {kind, other} != {"number", "text"}:
        return left, right, kind if kind == other else "mixed"
    text, number = (left, right) if kind == "text" else (right, left)
    if number.dtype == object and not ranking:  # too long for a float
        return as_character(left), as_character(right), "text"
    if missing(number).all():
        text = np.where(missing(text), np.nan, 0.0)
    elif ranking and not missing(text).all():
        raise SgdglmError("it compares numbers with text, which R would order as text")
    else:
        text = np.asarray(by_label(_as_number, text, np.nan), dtype=float)
    return (text, number, "number") if kind == "text" else (number, text, "number")


def _ranks(left: Any, right: Any, order: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    ranks = positions(left, order), positions(right, order)
    for side, rank in zip((left, right), ranks, strict=True):
        if ((rank < 0) & ~missing(side)).any():
            raise SgdglmError(f"it compares with a value that is not a level: {listed(order)}")
    return ranks


def _compare(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    absent, ranking = missing(left) | missing(right), function not in (operator.eq, operator.ne)
    if ranking and (factors := [side for side in (left, right) if _is_categorical(side)]):
        if not all(map(is_ordered, factors)):
            raise SgdglmError("the factor's levels have no order; give them one with ordered()")
        order = series(factors[0]).cat.categories
        if (lost := lost_order(order)) and not lost.increasing:
            raise SgdglmError(
                f"the order of the factor's levels is not known, since {lost.cause}. "
                "List them with ordered(g, levels=c(…))"
            )
        return logical(function(*_ranks(left, right, order.tolist())), absent)
    left, right, kind = _in_one_kind(left, right, ranking)
    if kind == "text" and ranking:
        texts = {text for side in (left, right) for text in series(side).dropna().unique()}
        left, right = _ranks(left, right, sorted(texts, key=sort_key))
    elif _is_categorical(left) and not is_single(right):  # whose levels may be other ones
        left, right = as_character(left), as_character(right)
    truth = function(left, right)
    return logical(truth.fillna(False) if isinstance(truth, pd.Series) else truth, absent)


def _within(value: Any, choices: Any) -> np.ndarray:
    if isinstance(choices, set | frozenset | dict | range):
        choices = list(choices)
    with_missing = choices is not None and missing(series(choices)).any()
    absent = missing(value)
    value, choices, kind = _in_one_kind(value, series(choices).dropna())
    if kind == "mixed" and kind_of(value) == "date":
        found = positions(value, series(choices).tolist()) >= 0
    elif kind == "number" and object in (value.dtype, choices.dtype):
        found = pd.Series(value, dtype=object).isin(choices.astype(object)).to_numpy()
    else:
        found = series(value).isin(np.atleast_1d(choices)).to_numpy(dtype=bool)
    return np.where(absent, with_missing, found)


def _connect(decisive: bool, left: Any, right: Any) -> Any:
    """R's | if `decisive` is True, and & if False. One such side decides, even beside an NA."""
    a, b = numbers(left), numbers(right)
    decided = ((a != 0) == decisive) & ~np.isnan(a) | ((b != 0) == decisive) & ~np.isnan(b)
    return logical(decided == decisive, ~decided & (np.isnan(a) | np.isnan(b)))


def negated(value: Any) -> Any:
    return logical(numbers(value) == 0, missing(value))


def check_length(count: float) -> int:
    if not 0 <= count <= _LONGEST_SEQUENCE:
        raise SgdglmError(f"its sequence must have from 0 to {_LONGEST_SEQUENCE:,} values")
    return int(count)


def sequence(from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None) -> Any:
    """R's `seq`."""
    if not all(map(is_single, (from_, to, by, length_out))):
        raise SgdglmError("a sequence is made from single numbers")
    if length_out is not None:
        count = check_length(np.ceil(length_out))
        if from_ is not None and to is not None:
            if by is not None:
                raise SgdglmError("a sequence takes by= or length.out=, not both")
            return keep_whole(np.linspace(from_, to, count))
        steps = (1 if by is None else by) * np.arange(count)
        return to - steps[::-1] if to is not None else (1 if from_ is None else from_) + steps
    if to is None and by is None:
        from_, to = 1, from_
    from_, to = (1 if end is None else end for end in (from_, to))
    by = (1 if to >= from_ else -1) if by is None else by
    if (to - from_) * by < 0:
        raise SgdglmError("the sequence's by= has the wrong sign")
    count = check_length((to - from_) / by + 1e-10) + 1  # R's allowance for rounding
    values = from_ + by * np.arange(count)
    return values if is_whole(values) else (np.minimum if by > 0 else np.maximum)(values, to)


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": partial(arithmetic, np.add),
    "-": partial(arithmetic, np.subtract),
    "*": partial(arithmetic, np.multiply),
    "/": partial(arithmetic, np.divide),
    "^": partial(arithmetic, np.power),
    "%%": partial(arithmetic, np.mod),
    "%/%": partial(arithmetic, np.floor_divide),
    "<": partial(_compare, operator.lt),
    ">": partial(_compare, operator.gt),
    "<=": partial(_compare, operator.le),
    ">=": partial(_compare, operator.ge),
    "==": partial(_compare, operator.eq),
    "!=": partial(_compare, operator.ne),
    "&": partial(_connect, False),
    "|": partial(_connect, True),
    "!": negated,
    "%in%": _within,
    "not in": lambda value, choices: ~_within(value, choices),
    ":": sequence,
}
