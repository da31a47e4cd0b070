"""Average marginal effects on the mean, with delta-method errors.

A numeric column has a slope through every term that uses it, with factors, conditions and offsets
held. A factor or a condition is set to each of its levels in every row.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.evaluate import Scope, blaming
from sgdglm._design.model import columns_of
from sgdglm._design.syntax import Node
from sgdglm._design.values import kind_of
from sgdglm._errors import SgdglmError
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference import averages, axes
from sgdglm._inference.axes import Axis
from sgdglm._inference.census import Census, Groups, factor_of, in_order
from sgdglm._inference.coefficients import tested
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.handle import Handle
from sgdglm._inference.many_levels import level_totals
from sgdglm._inference.means import Means
from sgdglm._inference.scenarios import Scenario, Setting
from sgdglm._inference.slopes import Slope, is_same, slope_totals
from sgdglm._inference.totals import Totals, mean_totals, stacked


class _Levels(NamedTuple):
    """The effects of a factor or a condition: each later value of the axis against its first."""

    axis: Axis
    names: list[str]


class _Source(NamedTuple):
    """Something that has an effect. `through` are the variables that give it a slope, if any."""

    name: str
    node: Node | None  # None for a variable that is set to its levels
    through: list[str] | None = None


def marginal_effects(
    fitted: Fitted, handle: Handle, alpha: float, *, at: Any = None, over: Any = None
) -> pd.DataFrame:
    check_alpha(alpha)
    spec, means = fitted.spec, Means.of(fitted)
    if across := [name for name in spec.across_rows if name in spec.variables]:
        raise axes.across_rows(across)
    wanted, over = axes.check_at(spec, at), axes.names_in("over", over)
    with averages.sweeping(fitted, handle, means, over) as sweep:
        census = sweep(partial(_census, list(wanted), over))
        grid = [axes.axis(means, k, given, census.values[k]) for k, given in wanted.items()]
        groups = Groups.of(means, census.combinations)
        effects = [_effect(means, source, census) for source in census.notes]
        names = [n for e in effects for n in ([e.name] if isinstance(e, Slope) else e.names)]
        settings = math.prod(len(axis.values) for axis in grid)
        axes.check_size(len(names) * settings * len(groups.table) * means.outcomes)
        totals = sweep(partial(_totals, effects, grid, groups)) if names else None
    frames = [pd.DataFrame({axis.name: axis.values}) for axis in grid]
    table = averages.labels(fitted, *frames, groups.table, terms=names)
    value = se = np.empty(0)
    if totals is not None:
        lines = np.arange(len(totals)).reshape(settings, len(names), -1).swapaxes(0, 1)
        value, se = _estimates(fitted, totals.take(lines.ravel()), table, len(names))
    figures = tested(fitted.estimate.uncertainty, value, se, alpha, table.index)
    return pd.concat([table, figures], axis=1)


def _estimates(
    fitted: Fitted, totals: Totals, table: pd.DataFrame, effects: int
) -> tuple[np.ndarray, np.ndarray]:
    """An effect that moves nothing is NaN: its columns are aliased, or change only in steps."""
    found = totals.over(totals.weight)
    moves = (abs(found.gradient).sum(axis=1) != 0) | (found.value != 0)
    lines = np.flatnonzero(moves.reshape(effects, -1).any(axis=1).repeat(len(found) // effects))
    has_error = fitted.effects is None or fitted.estimate.family.link == "identity"
    value, se = np.full((2, len(found)), np.nan)
    value[lines], se[lines] = averages.judged(
        fitted, found.take(lines), table.iloc[lines], "effect", has_error
    )
    return value, se


def _census(at: list[str], over: list[str], rows: Scenario) -> Census:
    sources = list(_sources(rows))
    labelled = [s.name for s in sources if s.node is not None and s.through is None]
    return replace(Census.of(rows, [*at, *labelled], over), notes=sources)


def _sources(rows: Scenario) -> Iterator[_Source]:
    """What has an effect, in the formula's order."""
    spec, variables = rows.means.spec, rows.scope.model.variables
    scope = rows.scope_for(variables.values(), np.arange(min(rows.chunk.size, 2)))
    kinds = {name: kind_of(rows.scope.column(name)) for name in scope.data.columns}
    discrete = {
        name
        for name, node in variables.items()
        if name in spec.factors or _kind(scope.variable(node)) == "logical"
    }
    readers: dict[str, list[str]] = {}
    for name, node in variables.items():
        for column in dict.fromkeys(columns_of(node)):
            readers.setdefault(column, []).append(name)
    done = axes.absorbed_columns(spec)
    for name, node in variables.items():
        columns = list(dict.fromkeys(columns_of(node)))
        numeric = {column for column in columns if kinds[column] in ("number", "date")}
        if name in discrete and all(c in numeric or readers[c] == [name] for c in columns):
            if not (columns and axes.absorbed_columns(spec) >= set(columns)):
                yield _Source(name, None)
        elif not columns:
            if _kind(scope.variable(node)) != "number":
                raise SgdglmError(f"A marginal effect needs {name!r} to be made of data columns.")
            yield _Source(name, node, [name])
        else:
            for column in columns:
                if column in done or (name in discrete and column in numeric):
                    continue
                done.add(column)
                through = [reader for reader in readers[column] if reader not in discrete]
                if kinds[column] == "date":
                    yield from _from_date(scope, column, through, done)
                else:
                    plain = Node("column", column, (), column)
                    yield _Source(column, plain, through if column in numeric else None)


def _kind(value: Any) -> str | None:
    is_vector = isinstance(value, pd.Series | np.ndarray | pd.api.extensions.ExtensionArray)
    return kind_of(value) if is_vector and value.ndim == 1 else None


def _from_date(scope: Scope, column: str, through: list[str], done: set[str]) -> Iterator[_Source]:
    """A date has a slope in each number that is made from it. That of as.numeric is by day."""
    made = {k: _numbers_from(scope, scope.model.variables[k], column) or [] for k in through}
    for node in (node for nodes in made.values() for node in nodes):
        if (text := node.text.replace(" ", "")) not in done:
            done.add(text)
            users = [k for k, nodes in made.items() if any(is_same(node, each) for each in nodes)]
            is_days = node.value == "as.numeric" and node.args[0].kind == "column"
            yield _Source(column if is_days else node.text, node, users)


def _numbers_from(scope: Scope, node: Node, column: str) -> list[Node] | None:
    """The innermost expressions that turn a date into numbers; None if it is a date still."""
    if column not in columns_of(node):
        return []
    inner = [_numbers_from(scope, part, column) for part in node.args]
    if inner and None not in inner:
        return [each for nodes in inner for each in nodes or []]
    if node.kind in ("column", "keyword"):
        return None
    with blaming(node):
        kind = _kind(scope.evaluate(node))
    return [node] if kind == "number" else [] if kind == "logical" else None


def _effect(means: Means, source: _Source, census: Census) -> Slope | _Levels:
    name, spec = source.name, means.spec
    if source.node is not None and source.through is not None:
        return Slope.of(means, name, source.node, source.through)
    if source.node is None:
        factor: str | None = name
        values = pd.Series(spec.variables[name].levels or (False, True), dtype=object)
    else:
        if not census.values[name].complete:
            raise SgdglmError(f"{name!r} has over {limits.LEVELS:,} values, each with an effect.")
        factor, values = factor_of(spec, name), in_order(means, name, census.values[name].distinct)
    same = factor in spec.factors and len(values) == len(spec.factors[str(factor)])
    first = spec.variables[str(factor)].baseline if same else 0
    values = values.iloc[[first, *range(first), *range(first + 1, len(values))]]
    is_condition = name not in spec.factors and kind_of(values) == "logical"
    names = [name if is_condition else f"{name}[T.{level}]" for level in values.tolist()[1:]]
    if source.node is None:
        return _Levels(Axis(name, values, name, values.tolist()), names)
    return _Levels(Axis(name, values), names)


def _totals(
    effects: Sequence[Slope | _Levels], grid: Sequence[Axis], groups: Groups, rows: Scenario
) -> Totals:
    rows, parts = groups.applied(rows), []
    known: dict[tuple, Totals] = {}  # a factor's effects don't depend on its own setting
    for settings in axes.settings(grid):
        changed = rows.set(settings)
        slopes = iter(slope_totals(changed, [e for e in effects if isinstance(e, Slope)]))
        for effect in effects:
            if isinstance(effect, Slope):
                parts.append(next(slopes))
                continue
            own = effect.axis.variable
            key = (effect.axis.name, *(_key(s) for s in settings if s.is_column or s.name != own))
            if key not in known:
                known[key] = _differences(changed, effect.axis)
            parts.append(known[key])
    return stacked(parts)


def _key(setting: Setting) -> Any:
    return setting.value.iloc[0] if setting.is_column else setting.value


def _differences(rows: Scenario, axis: Axis) -> Totals:
    if axis.variable is not None:
        found = level_totals(rows, axis.variable, axis.levels)
    else:
        found = stacked([mean_totals(rows.set(s, offsets=False)) for s in axes.settings([axis])])
    stride = len(found) // len(axis.values)
    lines = np.arange(stride, len(found))
    return found.take(lines).minus(found.take(lines % stride))
