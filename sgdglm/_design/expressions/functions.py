"""R's functions that work row by row, and its constants. Missing values pass through as in R."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sgdglm._design.expressions.decimals import round_, signif
from sgdglm._design.expressions.factors import Made, contrasted, factor, relevel
from sgdglm._design.expressions.operators import (
    OPERATORS,
    arithmetic,
    check_length,
    negated,
    sequence,
)
from sgdglm._design.expressions.survival import surv
from sgdglm._design.expressions.text import TEXT_FUNCTIONS, as_character, by_label, is_single, spelt
from sgdglm._design.expressions.values import (
    is_whole,
    keep_whole,
    kind_of,
    missing,
    numbers,
    series,
)
from sgdglm._errors import SgdglmError

_EPOCH = pd.Timestamp(0, tz="UTC")
_LOGS: dict[float, np.ufunc] = {2: np.log2, 10: np.log10, math.e: np.log}
_TRUTHS = dict.fromkeys(("TRUE", "true", "True", "T"), 1.0)
_TRUTHS |= dict.fromkeys(("FALSE", "false", "False", "F"), 0.0)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    test, kinds = numbers(test), [kind_of(branch) for branch in (yes, no)]
    if set(kinds) <= {"number", "logical"}:
        chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, numbers(yes), numbers(no)))
        whole = [is_whole(x) or (is_single(x) and missing(x)) for x in (yes, no)]
        return keep_whole(chosen) if all(whole) else chosen
    if "text" in kinds:  # as in R, the other branch becomes text too
        yes, no = as_character(yes), as_character(no)
    yes, no = (series([x] if is_single(x) else x).to_numpy(dtype=object) for x in (yes, no))
    return pd.Series(np.where(test != 0, yes, no), dtype=object).mask(np.isnan(test))


def _as_numeric(x: Any) -> np.ndarray:
    if isinstance(x, Made) and x.listed:
        codes = x.values.cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes + 1.0)
    if kind_of(x) == "factor":
        raise SgdglmError(
            "a factor's codes depend on the data. List its levels, as in "
            "as.numeric(factor(g, levels=c('a', 'b'))), or write as.numeric(as.character(g))"
        )
    if kind_of(x) == "date":  # days since 1970, as R counts dates
        dates = series(x)
        span = dates if dates.dtype.kind == "m" else pd.to_datetime(dates, utc=True) - _EPOCH
        values = numbers(span / pd.Timedelta(days=1))
    else:
        values = numbers(pd.to_numeric(series(x)) if kind_of(x) in ("text", "mixed") else x)
    return values.reshape(()) if is_single(x) else values


def _as_logical(x: Any) -> Any:
    if kind_of(x) in ("text", "factor"):
        x = np.asarray(by_label(lambda text: _TRUTHS.get(text, np.nan), x, np.nan), dtype=float)
    return negated(negated(x))


def _as_date(x: Any, format: str = "ISO8601") -> Any:
    dates = pd.to_datetime(x if is_single(x) else series(x).astype(object), format=format)
    return dates.normalize() if is_single(x) else dates.dt.normalize()


def _combine(*parts: Any) -> list[Any]:
    """R's `c`. Beside text, numbers become text."""
    items = [item for part in parts if part is not None for item in np.atleast_1d(part).tolist()]
    if any(isinstance(item, str) for item in items):
        return [None if pd.isna(item) else spelt(item) for item in items]
    return items


def _repeat(x: Any, times: int = 1, *, each: int = 1) -> list[Any]:
    items = _combine(x)
    check_length(len(items) * times * each)
    return [item for item in items for _ in range(each)] * times


def _log(x: Any, base: Any = math.e) -> np.ndarray:
    """log(1000) / log(10) is just under 3, so those bases have functions of their own."""
    x, base = numbers(x), numbers(base)
    exact = _LOGS.get(float(base)) if base.ndim == 0 else None
    return exact(x) if exact else np.log(x) / np.log(base)


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Any]:
    return lambda *xs, na_rm=False: reduce(partial(arithmetic, lenient if na_rm else strict), xs)


def _cbind(*columns: Any) -> np.ndarray:
    parts = [numbers(column) for column in columns]
    rows = max((len(part) for part in parts if part.ndim), default=1)
    return np.column_stack([part if part.ndim else np.full(rows, part) for part in parts])


def _numeric(function: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
    return lambda x: function(numbers(x))


def _rounding(function: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
    return lambda x: keep_whole(function(numbers(x)))


_POWERS = ("sqrt", "exp", "exp2", "expm1", "log2", "log10", "log1p")
_ELEMENTARY = (*_POWERS, "abs", "sign", "sin", "cos", "tan", "sinh", "cosh", "tanh")

# These give way to any function of the caller's that has the same name, even an imported one.
SECONDARY: dict[str, Callable[..., Any]] = {
    **TEXT_FUNCTIONS,
    "acosh": _numeric(np.arccosh),
    "atanh": _numeric(np.arctanh),
    "atan2": lambda y, x: np.arctan2(numbers(y), numbers(x)),
    "lgamma": _numeric(special.gammaln),
    "pnorm": lambda q, mean=0, sd=1: special.ndtr((numbers(q) - mean) / sd),
    "qnorm": lambda p, mean=0, sd=1: mean + sd * special.ndtri(numbers(p)),
    "signif": signif,
    "xor": lambda x, y: OPERATORS["!="](negated(x), negated(y)),
    "rep": _repeat,
    "seq_len": lambda length_out: sequence(length_out=length_out),
    "is.finite": _numeric(np.isfinite),
    "as.double": _as_numeric,
    "as.ordered": partial(factor, ordered=True),
    "as.Date": _as_date,
    "Surv": surv,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _numeric(getattr(np, name)) for name in _ELEMENTARY},
    **{f"a{name}": _numeric(getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh")},
    "log": _log,
    "exp10": _numeric(lambda x: 10**x),
    "plogis": lambda q, location=0, scale=1: special.expit((numbers(q) - location) / scale),
    "qlogis": lambda p, location=0, scale=1: location + scale * special.logit(numbers(p)),
    "floor": _rounding(np.floor),
    "ceiling": _rounding(np.ceil),
    "trunc": _rounding(np.trunc),
    "round": round_,
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "I": lambda x: x,
    "offset": lambda object: numbers(object),
    "c": _combine,
    "seq": sequence,
    "cbind": _cbind,
    "ifelse": _ifelse,
    "is.na": lambda x: missing(x),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: keep_whole(np.trunc(_as_numeric(x))),
    "as.logical": _as_logical,
    "as.character": as_character,
    "factor": factor,
    "as.factor": factor,
    "ordered": partial(factor, ordered=True),
    "droplevels": factor,  # unused levels are always dropped
    "C": contrasted,
    "relevel": relevel,
    **SECONDARY,
}

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("NULL", "None"), None),
    **dict.fromkeys(("NA", "NaN", "NA_real_", "NA_integer_", "NA_character_"), np.nan),
    "Inf": np.inf,
    "pi": np.pi,
}
