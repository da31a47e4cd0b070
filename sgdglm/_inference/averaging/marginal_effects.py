"""Average marginal effects on the mean, with delta-method errors.

A numeric column has a slope through every term that uses it, with factors, conditions and offsets
held. A factor or a condition is set to each of its levels in every row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.expressions.values import kind_of
from sgdglm._errors import SgdglmError, listed, warn
from sgdglm._inference.averaging import averages
from sgdglm._inference.averaging import grid as axes
from sgdglm._inference.averaging.distinct_values import DistinctValues, Groups, factor_of, in_order
from sgdglm._inference.averaging.effect_variables import Regressor, regressors
from sgdglm._inference.averaging.grid import Axis
from sgdglm._inference.averaging.level_shifts import at_each_level
from sgdglm._inference.averaging.many_levels import level_totals
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.averaging.slopes import Slope, is_same, slope_totals
from sgdglm._inference.averaging.totals import Totals, mean_totals, stacked
from sgdglm._inference.coefficients import tested
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.handle import Handle
from sgdglm._inference.joint_errors import FittedRows
from sgdglm._inference.predicting.means import MeanFunction
from sgdglm._models.fitted import Fitted
from sgdglm._models.limits import MEAN_MARGINS


class _Levels(NamedTuple):
    """The effects of a factor or a condition: each later value of the axis against its first."""

    axis: Axis
    names: list[str]


_Effect = Slope | _Levels


def marginal_effects(
    fitted: Fitted, handle: Handle, alpha: float, *, at: object = None, over: object = None
) -> pd.DataFrame:
    check_alpha(alpha)
    fitted.require(MEAN_MARGINS)
    spec, means = fitted.spec, MeanFunction.of(fitted)
    if across := [name for name in spec.across_rows if name in spec.variables]:
        raise axes.across_rows(across)
    wanted, by = axes.check_at(spec, at), axes.names_in("over", over)
    with averages.sweeping(fitted, handle, means, by) as sweep:
        first = sweep(partial(_FirstSweep.of, list(wanted), by))
        seen = first.seen
        grid = [axes.axis(means, k, given, seen.values[k]) for k, given in wanted.items()]
        groups = Groups.of(means, seen.combinations)
        effects = [_effect(means, regressor, seen) for regressor in first.regressors]
        settings = math.prod(len(axis.values) for axis in grid)
        each = settings * len(groups.table) * means.outcomes
        if len(_names(effects)) * each > axes.MOST_ROWS:
            effects = _without_own(fitted, effects, {*wanted, *by}, each)
        names = _names(effects)
        if not (extras_cancel := fitted.estimate.family.link == "identity"):
            sweep = sweep.for_errors(fitted, len(names) * each)
        totals = sweep(partial(_totals, effects, grid, groups)) if names else None
    frames = [pd.DataFrame({axis.name: axis.values}) for axis in grid]
    table = averages.labels(fitted, *frames, groups.table, terms=names)
    value = se = np.empty(0)
    if totals is not None:
        lines = np.arange(len(totals)).reshape(settings, len(names), -1).swapaxes(0, 1)
        rows = None if extras_cancel else lambda: handle
        value, se = _estimates(fitted, totals.take(lines.ravel()), table, len(names), rows)
        if not _are_constant(fitted, effects):
            averages.warn_of_dropped_rows(fitted, "effect")
    figures = tested(fitted.estimate.uncertainty, value, se, alpha, table.index)
    return pd.concat([table, figures], axis=1)


def _names(effects: Sequence[_Effect]) -> list[str]:
    return [name for e in effects for name in ([e.name] if isinstance(e, Slope) else e.names)]


def _are_constant(fitted: Fitted, effects: Sequence[_Effect]) -> bool:
    """Whether each effect is the same in every row: a linear model's, with plain terms."""
    formula, slopes = fitted.spec.formula, [e for e in effects if isinstance(e, Slope)]
    return (
        fitted.estimate.family.link == "identity"
        and all(len(term) == 1 for term in formula.terms)
        and all(is_same(formula.variables[name], e.source) for e in slopes for name in e.spans)
    )


def _without_own(
    fitted: Fitted, effects: list[_Effect], named: set[str], each: int
) -> list[_Effect]:
    """Shorten a table that is too long, by leaving out the effects of the factors in at= or over=.

    A factor of L levels has L effects at each of its L levels, and those are seldom wanted.
    """
    named = named | {factor_of(fitted.spec, name) or name for name in named}
    own = [e.axis.name for e in effects if isinstance(e, _Levels) and e.axis.name in named]
    rest = [e for e in effects if isinstance(e, Slope) or e.axis.name not in own]
    axes.check_size(len(_names(rest or effects)) * each)
    warn(
        f"The effects of {listed(own)} are left out, since with them at each of its own levels the "
        f"table would pass {axes.MOST_ROWS:,} rows."
    )
    return rest


def _estimates(
    fitted: Fitted, totals: Totals, table: pd.DataFrame, effects: int, rows: FittedRows | None
) -> tuple[np.ndarray, np.ndarray]:
    """The effects and their errors. One that moves nothing, as an aliased column's, is NaN."""
    found = totals.over(totals.weight)
    moves = (abs(found.gradient).sum(axis=1) != 0) | (found.value != 0)
    lines = np.flatnonzero(moves.reshape(effects, -1).any(axis=1).repeat(len(found) // effects))
    value, se = np.full((2, len(found)), np.nan)
    value[lines], se[lines] = averages.estimates_and_errors(
        fitted, found.take(lines), table.iloc[lines], "effect", rows
    )
    return value, se


@dataclass(frozen=True, eq=False)
class _FirstSweep:
    """What has an effect, and the values of the columns that are to be set or grouped by."""

    regressors: list[Regressor]
    seen: DistinctValues

    @classmethod
    def of(cls, at: list[str], over: list[str], rows: Scenario) -> "_FirstSweep":
        found = list(regressors(rows))
        labelled = [each.name for each in found if each.node is not None and each.through is None]
        return cls(found, DistinctValues.of(rows, [*at, *labelled], over))

    def __add__(self, other: "_FirstSweep") -> "_FirstSweep":
        return _FirstSweep(self.regressors, self.seen + other.seen)


def _effect(means: MeanFunction, regressor: Regressor, seen: DistinctValues) -> _Effect:
    name, spec = regressor.name, means.spec
    if regressor.node is not None and regressor.through is not None:
        return Slope.of(means, name, regressor.node, regressor.through)
    if regressor.node is None:
        factor: str | None = name
        values = pd.Series(spec.variables[name].levels or (False, True), dtype=object)
    else:
        if not seen.values[name].complete:
            raise SgdglmError(f"{name!r} has over {limits.LEVELS:,} values, each with an effect.")
        factor, values = factor_of(spec, name), in_order(means, name, seen.values[name].distinct)
    same = factor in spec.factors and len(values) == len(spec.factors[str(factor)])
    first = spec.variables[str(factor)].baseline if same else 0
    values = values.iloc[[first, *range(first), *range(first + 1, len(values))]]
    is_condition = name not in spec.factors and kind_of(values) == "logical"
    names = [name if is_condition else f"{name}[T.{level}]" for level in values.tolist()[1:]]
    if regressor.node is None:
        return _Levels(Axis(name, values, name, values.tolist()), names)
    return _Levels(Axis(name, values), names)


def _totals(
    effects: Sequence[_Effect], grid: Sequence[Axis], groups: Groups, rows: Scenario
) -> Totals:
    at_one, at_levels = partial(_effect_totals, effects), partial(_at_levels, effects)
    return averages.at_settings(groups.applied(rows), grid, at_one, at_levels)


def _effect_totals(effects: Sequence[_Effect], rows: Scenario) -> Totals:
    slopes = iter(slope_totals(rows, [effect for effect in effects if isinstance(effect, Slope)]))
    return stacked(
        [next(slopes) if isinstance(e, Slope) else _differences(rows, e.axis) for e in effects]
    )


def _at_levels(
    effects: Sequence[_Effect], rows: Scenario, name: str, levels: Sequence[Any]
) -> Totals:
    """The effects at each level of a factor. Its own are the same at all, so are found once."""
    is_own = [isinstance(e, _Levels) and e.axis.variable == name for e in effects]
    others = [effect for effect, own in zip(effects, is_own, strict=True) if not own]
    parts = [at_each_level(rows, name, levels, partial(_effect_totals, others))] if others else []
    if not any(is_own):
        return parts[0]
    k = is_own.index(True)
    found = stacked([*parts, own := _effect_totals([effects[k]], rows)])
    rest, last = np.split(np.arange(len(found)), [len(found) - len(own)])
    before = len(_names(effects[:k])) * rows.count * rows.means.outcomes
    ends = np.split(rest.reshape(len(levels), -1), [before], axis=1)
    return found.take(np.hstack([ends[0], np.tile(last, (len(levels), 1)), ends[1]]).ravel())


def _differences(rows: Scenario, axis: Axis) -> Totals:
    if axis.variable is not None:
        found = level_totals(rows, axis.variable, axis.levels)
    else:
        found = stacked([mean_totals(rows.set(s, offsets=False)) for s in axes.settings([axis])])
    later, first = found.against_first(len(axis.values))
    return later.minus(first)
