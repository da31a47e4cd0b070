"""R's operators and functions that work row by row. Missing values pass through as in R."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.values import (
    Factor,
    is_whole,
    keep_whole,
    kind_of,
    logical,
    missing,
    numbers,
    series,
)
from sgdglm._errors import SgdglmError

_DIGITS = range(3, 18)  # R labels breaks with three digits, or as many more as tell them apart
_EPOCH = pd.Timestamp(0, tz="UTC")
_LONGEST_SEQUENCE = 1_000_000  # so that a slip such as 1:1e10 doesn't fill the memory


class Ordered(Factor):
    """A factor whose levels rank: one that `ordered()` made."""


def is_ordered(value: Any) -> bool:
    return isinstance(value, Ordered) or bool(getattr(series(value).dtype, "ordered", False))


def _arithmetic(function: Callable[..., Any], *operands: Any) -> Any:
    if any(kind_of(x) == "date" for x in operands if isinstance(x, pd.Series)):
        return function(*operands)
    result = function(*map(numbers, operands))
    whole = function is not np.divide and all(map(is_whole, operands))
    return keep_whole(result) if whole else result


def _comparable(value: Any) -> tuple[Any, str]:
    """The value without its factor wrapping, and whether it holds numbers, text or dates."""
    value = value.values if isinstance(value, Factor) else value
    categorical = isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)
    kind = kind_of(series(value).cat.categories if categorical else value)
    if kind in ("number", "logical") and not categorical:
        return numbers(value), "number"
    return (series(value) if np.ndim(value) else value), kind.replace("logical", "number")


def _refuse_mismatch(left: Any, right: Any, *kinds: str) -> None:
    if set(kinds) == {"number", "text"} and not (missing(left).all() or missing(right).all()):
        raise SgdglmError("it compares numbers with text, which are never equal")


def _compare(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    (left, left_kind), (right, right_kind) = _comparable(left), _comparable(right)
    _refuse_mismatch(left, right, left_kind, right_kind)
    truth = function(left, right)
    truth = truth.fillna(False) if isinstance(truth, pd.Series) else truth
    return logical(truth, missing(left) | missing(right))


def _within(value: Any, choices: Any) -> np.ndarray:
    (value, kind), (choices, wanted) = _comparable(value), _comparable(choices)
    _refuse_mismatch(value, choices, kind, wanted)
    return series(value).isin(np.atleast_1d(choices)).to_numpy(dtype=bool)


def _connect(decisive: bool, left: Any, right: Any) -> Any:
    """& is false, and | true, when either side is, even if the other is missing."""
    a, b = numbers(left), numbers(right)
    decided = ((a != 0) == decisive) & ~np.isnan(a) | ((b != 0) == decisive) & ~np.isnan(b)
    return logical(decided == decisive, ~decided & np.isnan(a + b))


def _not(value: Any) -> Any:
    return logical(numbers(value) == 0, missing(value))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    test = numbers(test)
    if all(kind_of(branch) in ("number", "logical") for branch in (yes, no)):
        chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, numbers(yes), numbers(no)))
        return keep_whole(chosen) if is_whole(yes) and is_whole(no) else chosen
    yes, no = (series(branch).to_numpy(dtype=object) for branch in (yes, no))
    return pd.Series(np.where(test != 0, yes, no), dtype=object).mask(np.isnan(test))


def _factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Factor:
    factor = x if isinstance(x, Factor) else Factor(series(x))
    if ordered:
        factor = Ordered(factor.values, factor.reference, factor.contrast)
    if levels is None:
        if labels is not None:
            raise SgdglmError("labels= needs levels= beside it")
        return factor
    levels = pd.Index(np.atleast_1d(levels).tolist(), dtype=object)
    codes = levels.get_indexer(factor.values.astype(object))
    coded = pd.Categorical.from_codes(codes, list(levels if labels is None else labels), ordered)
    return replace(factor, values=pd.Series(coded))


def _contrasted(x: Any, contrasts: Any = None, *, levels: Any = None) -> Factor:
    return replace(_factor(x, levels), contrast=contrasts)


def _relevel(x: Any, ref: Any) -> Factor:
    return replace(_factor(x), reference=ref)


def cut_at(x: Any, breaks: Any, labels: Any, right: bool, include_lowest: bool) -> Any:
    breaks, x = np.sort(numbers(breaks)), numbers(x)
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    codes[(codes > len(breaks) - 2) | np.isnan(x)] = -1
    if labels is False:
        return keep_whole(np.where(codes < 0, np.nan, codes + 1))
    if labels is None:
        labels = _interval_labels(breaks, right, include_lowest)
    if len(labels) != len(breaks) - 1:
        raise SgdglmError(f"it has {len(breaks) - 1} intervals but {len(labels)} labels")
    return Factor(pd.Series(pd.Categorical.from_codes(codes, list(labels))))


def _interval_labels(breaks: np.ndarray, right: bool, include_lowest: bool) -> list[str]:
    for digits in _DIGITS:
        ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    else:
        raise SgdglmError("its breaks repeat")
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels


def _as_numeric(x: Any) -> np.ndarray:
    if kind_of(x) == "factor":
        raise SgdglmError("a factor's codes depend on the data; convert the column beforehand")
    if kind_of(x) == "date":  # days since 1970, as R counts dates
        dates = series(x)
        span = dates if dates.dtype.kind == "m" else pd.to_datetime(dates, utc=True) - _EPOCH
        return numbers(span / pd.Timedelta(days=1))
    return numbers(pd.to_numeric(series(x)))


def _combine(*parts: Any) -> list[Any]:
    return [item for part in parts for item in np.atleast_1d(part).tolist()]


def _sequence(start: Any, to: Any, by: Any = None) -> np.ndarray:
    by = by or (1 if to >= start else -1)
    count = int((to - start) / by + 1e-10) + 1  # R's allowance for rounding
    if count > _LONGEST_SEQUENCE:
        raise SgdglmError(f"its sequence has over {_LONGEST_SEQUENCE:,} values")
    return start + by * np.arange(count)


def _round(x: Any, digits: int = 0) -> np.ndarray:
    rounded = np.round(numbers(x), digits)
    return rounded if digits > 0 else keep_whole(rounded)


def _numeric(function: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
    return lambda x: function(numbers(x))


def _rounding(function: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
    return lambda x: keep_whole(function(numbers(x)))


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": partial(_arithmetic, np.add),
    "-": partial(_arithmetic, np.subtract),
    "*": partial(_arithmetic, np.multiply),
    "/": partial(_arithmetic, np.divide),
    "^": partial(_arithmetic, np.power),
    "%%": partial(_arithmetic, np.mod),
    "%/%": partial(_arithmetic, np.floor_divide),
    "<": partial(_compare, operator.lt),
    ">": partial(_compare, operator.gt),
    "<=": partial(_compare, operator.le),
    ">=": partial(_compare, operator.ge),
    "==": partial(_compare, operator.eq),
    "!=": partial(_compare, operator.ne),
    "&": partial(_connect, False),
    "|": partial(_connect, True),
    "!": _not,
    "%in%": _within,
    "not in": lambda value, choices: ~_within(value, choices),
    ":": _sequence,
}

_POWERS = ("sqrt", "exp", "exp2", "expm1", "log2", "log10", "log1p")
_ELEMENTARY = (*_POWERS, "abs", "sign", "sin", "cos", "tan", "sinh", "cosh", "tanh")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _numeric(getattr(np, name)) for name in _ELEMENTARY},
    **{f"a{name}": _numeric(getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh")},
    "log": lambda x, base=np.e: np.log(numbers(x)) / np.log(base),
    "exp10": _numeric(lambda x: 10**x),
    "plogis": _numeric(lambda x: 1 / (1 + np.exp(-x))),
    "qlogis": _numeric(lambda x: np.log(x) - np.log1p(-x)),
    "floor": _rounding(np.floor),
    "ceiling": _rounding(np.ceil),
    "trunc": _rounding(np.trunc),
    "round": _round,
    "pmin": lambda *xs: reduce(partial(_arithmetic, np.minimum), xs),
    "pmax": lambda *xs: reduce(partial(_arithmetic, np.maximum), xs),
    "I": lambda x: x,
    "offset": numbers,
    "c": _combine,
    "seq": _sequence,
    "cbind": lambda *xs: np.column_stack(np.broadcast_arrays(*map(numbers, xs))),
    "ifelse": _ifelse,
    "is.na": missing,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: keep_whole(np.trunc(_as_numeric(x))),
    "as.logical": lambda x: _not(_not(x)),
    "as.character": lambda x: series(x).astype(str).mask(missing(x)),
    "factor": _factor,
    "as.factor": _factor,
    "ordered": partial(_factor, ordered=True),
    "droplevels": _factor,  # unused levels are always dropped
    "C": _contrasted,
    "relevel": _relevel,
}

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("NULL", "None"), None),
    "NA": np.nan,
    "Inf": np.inf,
    "pi": np.pi,
}
