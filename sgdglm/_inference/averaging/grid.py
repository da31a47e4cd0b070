"""What `at=` and `over=` ask for: the values that each name is set to, and the table's labels."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from sgdglm._design import limits
from sgdglm._design.coding.spec import Spec
from sgdglm._design.expressions.values import kind_of, numbers, series
from sgdglm._design.formula.binding import columns_of
from sgdglm._errors import SgdglmError, listed, unknown
from sgdglm._inference.averaging.distinct_values import (
    Values,
    factor_of,
    in_order,
    level_codes,
    variable_named,
)
from sgdglm._inference.averaging.scenarios import Setting, reading
from sgdglm._inference.predicting.means import MeanFunction

# A numeric column stands for this many evenly spaced values, or for its own if it has few.
_GRID, _FEW_VALUES = 50, 10
# The limit on a table's rows. Each has a gradient, and nobody reads more.
MOST_ROWS = 1_000_000


class Axis(NamedTuple):
    """One name in `at=`, with its values.

    Often a column enters the model only as one factor. That `variable` is then set to its `levels`,
    one for each value, which spares evaluating the formula again.
    """

    name: str
    values: pd.Series
    variable: str | None = None
    levels: Sequence[Any] = ()

    def setting(self, k: int) -> Setting:
        if self.variable is None:
            return Setting(self.name, self.values.iloc[[k]], True)
        return Setting(self.variable, self.levels[k], False)


def settings(axes: Sequence[Axis]) -> Iterator[list[Setting]]:
    """Every combination of values. The first axis varies slowest."""
    for chosen in itertools.product(*(range(len(axis.values)) for axis in axes)):
        yield [axis.setting(k) for axis, k in zip(axes, chosen, strict=True)]


def names_in(option: str, given: Any) -> list[str]:
    """The names in an option that takes None, a name, or several."""
    names = [] if given is None else list(given) if is_list_like(given) else [given]
    if isinstance(given, pd.Series | pd.DataFrame) or not all(isinstance(n, str) for n in names):
        kinds = ", or a dict of values by name" if option == "at" else ""
        raise SgdglmError(
            f"{option}= takes a column's name or a list of names{kinds}; got "
            f"{type(given).__name__} {str(given)[:40]!r}."
        )
    if len(set(names)) < len(names):
        raise SgdglmError(f"{option}= names a column twice: {listed(names)}.")
    return names


def absorbed_columns(spec: Spec) -> set[str]:
    return {name for f in spec.formula.absorbed for part in f.parts for name in columns_of(part)}


def check_at(spec: Spec, at: Any) -> dict[str, Any]:
    """For each name in `at=`, the values that were given for it, or None."""
    wanted = dict.fromkeys(names_in("at", at)) | (dict(at) if isinstance(at, Mapping) else {})
    known = spec.formula.columns(predicting=True)
    for name in wanted:
        if name in absorbed_columns(spec) and spec.formula.stratified_by:
            raise SgdglmError(f"{name!r} gives the strata, so at= can't set it. Use over={name!r}.")
        if name in absorbed_columns(spec):
            raise SgdglmError(
                f"{name!r} is absorbed, so at= can't set it. Use over={name!r}, or fixed_effects()."
            )
        if name in known and name not in replace(spec.formula, random=()).columns(True):
            raise SgdglmError(
                f"{name!r} has random effects, and each row keeps its own, so at= can't set it. "
                f"Use over={name!r}, or random_effects()."
            )
        if name not in known and variable_named(spec, name) is None:
            raise unknown("predictor in at=:", name, dict.fromkeys([*known, *spec.factors]))
        if across := set(reading(spec.formula, [name]).variables) & set(spec.across_rows):
            raise across_rows(sorted(across))
    return wanted


def across_rows(names: Sequence[str]) -> SgdglmError:
    """The error for variables such as x - x.mean(), which can't be set in one row alone."""
    return SgdglmError(
        f"{listed(names)} depends on other rows, so a row has no effect of its own. Use "
        "mean(x), sd(x) or scale(x), or add it as a column."
    )


def axis(means: MeanFunction, name: str, given: Any, seen: Values) -> Axis:
    """`given` are the user's values for the name, or None, and `seen` those in the fitted rows."""
    spec = means.spec
    values = _own_values(means, name, seen) if given is None else _typed(name, given, seen)
    if (variable := variable_named(spec, name)) is not None:
        if variable not in spec.factors and seen.kind != "logical":
            made_from = listed(dict.fromkeys(columns_of(spec.formula.variables[variable])))
            remedy = f"Set the column behind it: {made_from}" if made_from else "Make it a column"
            raise SgdglmError(f"at= can't set {name!r}. {remedy}.")
        return Axis(name, values, variable, values.tolist())
    factor, readers = factor_of(spec, name), reading(spec.formula, [name])
    if factor is None or len(list(readers.expressions(predicting=True))) > 1:
        return Axis(name, values)
    return Axis(
        name, values, factor, spec.factors[factor][level_codes(means, factor, name, values)]
    )


def from_reference(spec: Spec, axis: Axis) -> Axis:
    """With the level that the model's coefficients are measured from first, if there is one."""
    if axis.variable not in spec.factors:
        return axis
    baseline = spec.factors[str(axis.variable)][spec.variables[str(axis.variable)].baseline]
    order = np.argsort([level != baseline for level in axis.levels], kind="stable")
    return axis._replace(values=axis.values.iloc[order], levels=[axis.levels[k] for k in order])


def _own_values(means: MeanFunction, name: str, seen: Values) -> pd.Series:
    """The values that a bare name stands for: each level, or a grid over its range."""
    spec, count = means.spec, len(seen.distinct)
    factor = factor_of(spec, name)
    few = count <= max(_FEW_VALUES, len(spec.factors[factor]) if factor else 0)
    if seen.complete and (few or seen.kind not in ("number", "date")):
        return in_order(means, name, seen.distinct)
    if seen.kind == "number":
        known = numbers(seen.distinct)
        known = known[np.isfinite(known)]
        return pd.Series(np.linspace(known.min(), known.max(), _GRID))
    if seen.kind == "date":
        known = seen.distinct if seen.distinct.dtype.kind == "m" else pd.to_datetime(seen.distinct)
        return known.min() + (known.max() - known.min()) * pd.Series(np.linspace(0, 1, _GRID))
    raise SgdglmError(f"{name!r} has over {limits.LEVELS:,} values. Give those that you want.")


def _typed(name: str, given: Any, seen: Values) -> pd.Series:
    """The user's values as the column would hold them."""
    items = list(given) if is_list_like(given) else [given]
    if isinstance(given, Mapping | set) or not items or any(map(is_list_like, items)):
        raise SgdglmError(f"at= needs a value, or a list of them, for {name!r}; got {given!r}.")
    values, like = series(pd.Series(items, dtype=object, name=name)), seen.distinct
    if values.isna().any() or (kind_of(values) == "number" and np.isinf(numbers(values)).any()):
        raise SgdglmError(f"at= can't set {name!r} to a missing or infinite value.")
    if isinstance(like.dtype, pd.CategoricalDtype):
        codes = pd.Index(like.cat.categories, object).get_indexer(pd.Index(items, object))
        for item in np.array(items, dtype=object)[codes < 0]:
            raise unknown(f"level of {name!r}:", item, like.cat.categories)
        return pd.Series(pd.Categorical.from_codes(codes, dtype=like.dtype))
    if seen.kind == "date" and kind_of(values) in ("date", "text"):
        return _dates(name, values, like)
    if seen.kind == "logical" and values.isin([0, 1]).all():
        return values.astype(bool)
    if seen.kind == "number" and kind_of(values) == "logical":
        return values.astype(int)
    if like.dtype == np.float32 and kind_of(values) == "number":  # so that 0.1 is the column's 0.1
        with np.errstate(over="ignore"):
            own = values.astype(np.float32)
        return own if own.isin(like).all() else values
    if seen.kind not in (kind_of(values), "mixed"):
        raise SgdglmError(
            f"{name!r} holds values like {like.tolist()[0]!r}, so at= can't set it to "
            f"{listed(items)}."
        )
    return values


def _dates(name: str, values: pd.Series, like: pd.Series) -> pd.Series:
    try:
        if like.dtype.kind == "m":
            return pd.to_timedelta(values)
        dates, zone = pd.to_datetime(values), pd.to_datetime(like).dt.tz
        dates = dates.dt.tz_localize(zone) if dates.dt.tz is None else dates.dt.tz_convert(zone)
    except (ValueError, TypeError, AttributeError) as error:
        raise SgdglmError(f"at= needs dates for {name!r}: {error}") from error
    return dates if like.dtype.kind == "M" else dates.dt.date


def check_size(rows: int) -> None:
    if rows > MOST_ROWS:
        raise SgdglmError(
            f"The table would have {rows:,} rows, past the limit of {MOST_ROWS:,}. Give fewer "
            "values in at=, or fewer groups in over=."
        )


def crossed(*frames: pd.DataFrame, reserved: Sequence[str] = ()) -> pd.DataFrame:
    """Every combination of the frames' rows. A name that is taken gets an underscore."""
    sizes, columns = [len(frame) for frame in frames], {}
    indices = np.unravel_index(np.arange(np.prod(sizes, dtype=int)), sizes)
    for frame, rows in zip(frames, indices, strict=True):
        for name, column in frame.items():
            while name in columns or name in reserved:
                name += "_"
            columns[name] = column.iloc[rows].reset_index(drop=True)
    return pd.DataFrame(columns, pd.RangeIndex(len(indices[0])))
