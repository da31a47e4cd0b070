"""R's functions that make factors: factor, ordered, relevel, C and cut."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.contrasts import as_contrast
from sgdglm._design.expressions.text import by_label, is_single, spelt
from sgdglm._design.expressions.values import Factor, keep_whole, kind_of, numbers, series
from sgdglm._errors import SgdglmError

_MOST_DIGITS = 17


@dataclass(frozen=True)
class Made(Factor):
    """A factor from a call such as factor() or cut(), with what that said about its levels."""

    ordered: bool = False
    listed: bool = False  # it gave all the levels, so their positions don't depend on the rows


def is_ordered(value: Any) -> bool:
    if isinstance(value, Made):
        return value.ordered
    return not is_single(value) and bool(getattr(series(value).dtype, "ordered", False))


def _made(x: Any) -> Made:
    return x if isinstance(x, Made) else Made(series(x), ordered=is_ordered(x))


def _vector(values: Any) -> list[Any]:
    items = values if isinstance(values, list) else np.atleast_1d(values).tolist()
    return [item for item in items if not pd.isna(item)]


def positions(x: Any, choices: Any) -> np.ndarray:
    """Where each value is among the choices, or −1. As in R, the number 1 matches the text "1"."""
    indices = {spelt(choice): k for k, choice in reversed(list(enumerate(_vector(choices))))}
    if kind_of(x) == "logical" or (isinstance(x, Factor) and kind_of(x.values) == "logical"):
        indices = {"TRUE": indices.get("1", -1), "FALSE": indices.get("0", -1)} | indices
    return np.asarray(by_label(lambda text: indices.get(text, -1), x, -1), dtype=np.int64)


def _coded(codes: np.ndarray, labels: list[Any], ordered: bool) -> pd.Series:
    """A Categorical of the codes, in which levels that share a label become one."""
    merged, distinct = pd.factorize(np.array(labels, dtype=object))
    codes = np.append(merged, -1)[codes]
    return pd.Series(pd.Categorical.from_codes(codes, distinct.tolist(), ordered))


def factor(
    x: Any, levels: Any = None, labels: Any = None, exclude: Any = np.nan, ordered: Any = None
) -> Made:
    made = _made(x)
    made = made if ordered is None else replace(made, ordered=bool(ordered))
    if exclude is None:
        raise SgdglmError("to make a level of missing values, write ifelse(is.na(g), 'none', g)")
    if levels is None:
        if labels is not None:
            raise SgdglmError("labels= needs levels= beside it")
        if _vector(exclude):
            made = replace(made, values=made.values.mask(positions(made, exclude) >= 0))
        return replace(made, listed=False)
    excluded = set(map(spelt, _vector(exclude)))
    levels = [level for level in _vector(levels) if spelt(level) not in excluded]
    if len(set(levels)) < len(levels):
        raise SgdglmError("its levels repeat")
    labels = levels if labels is None else np.array(labels, dtype=object, ndmin=1).tolist()
    if len(labels) == 1 < len(levels):
        labels = [f"{labels[0]}{k + 1}" for k in range(len(levels))]
    if len(labels) != len(levels):
        raise SgdglmError(f"it has {len(levels)} levels but {len(labels)} labels")
    values = _coded(positions(made, levels), labels, made.ordered)
    return replace(made, values=values, listed=True)


def contrasted(
    x: Any, contrasts: Any = None, *, levels: Any = None, contr: Any = None, base: Any = None
) -> Made:
    """`C()`, with formulaic's arguments and R's."""
    contrast = as_contrast(contr if contrasts is None else contrasts, base)
    return replace(factor(x, levels), contrast=contrast)


def relevel(x: Any, ref: Any) -> Made:
    (ref,) = ref if isinstance(ref, list) and len(ref) == 1 else [ref]
    if not is_single(ref) or callable(ref) or pd.isna(ref):
        raise SgdglmError("ref= must be one level")
    return replace(factor(x), reference=ref.item() if isinstance(ref, np.generic) else ref)


def cut_at(
    x: np.ndarray,
    breaks: Any,
    labels: Any,
    include_lowest: bool,
    right: bool,
    digits: int,
    ordered: bool,
) -> Any:
    breaks = np.sort(numbers(breaks))
    breaks = breaks[~np.isnan(breaks)]
    if (breaks[1:] == breaks[:-1]).any():
        raise SgdglmError("its breaks repeat")
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    codes[(codes > len(breaks) - 2) | np.isnan(x)] = -1
    if labels is False:
        return keep_whole(np.where(codes < 0, np.nan, codes + 1))
    if labels is None:
        labels = _interval_labels(breaks, right, include_lowest, digits)
    labels = np.array(labels, dtype=object, ndmin=1).tolist()
    if len(labels) != len(breaks) - 1:
        raise SgdglmError(f"it has {len(breaks) - 1} intervals but {len(labels)} labels")
    return Made(_coded(codes, labels, ordered), ordered=ordered, listed=True)


def _interval_labels(
    breaks: np.ndarray, right: bool, include_lowest: bool, least_digits: int
) -> list[str]:
    """As in R, with as many more digits as it takes to tell the breaks apart."""
    for digits in range(min(int(least_digits), _MOST_DIGITS), _MOST_DIGITS + 1):
        ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels
