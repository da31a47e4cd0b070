"""Margins: average predictions with some columns set, and their contrasts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from sgdglm._design.formula.binding import columns_of
from sgdglm._errors import SgdglmError
from sgdglm._inference.averaging import averages
from sgdglm._inference.averaging.contrasts import compared, contrast_of
from sgdglm._inference.averaging.distinct_values import DistinctValues, Groups
from sgdglm._inference.averaging.grid import (
    Axis,
    axis,
    check_at,
    check_size,
    from_reference,
    names_in,
)
from sgdglm._inference.averaging.many_levels import level_totals
from sgdglm._inference.averaging.population import Population
from sgdglm._inference.averaging.scenarios import Scenario, reading
from sgdglm._inference.averaging.survival import AdjustedSurvival, within_bounds
from sgdglm._inference.averaging.totals import SEPARATED, Totals, mean_totals
from sgdglm._inference.coefficients import exponentiated, tested
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.joint_errors import FittedRows
from sgdglm._inference.predicting.means import MeanFunction
from sgdglm._models.curves import Curves
from sgdglm._models.fitted import Fitted
from sgdglm._models.limits import MEAN_MARGINS


def margins(
    fitted: Fitted,
    rows: FittedRows,
    *,
    at: object = None,
    over: object = None,
    contrast: str | None = None,
    alpha: float = 0.05,
    newdata: object = None,
    times: object = None,
    with_reference: bool = False,
) -> pd.DataFrame:
    """`with_reference` is for a plot: it keeps a line for the reference, which is the model's."""
    check_alpha(alpha)
    curves = None if times is None else fitted.model.curves(fitted, times, "times=")
    if curves is None:
        fitted.require(MEAN_MARGINS)
    by_time = [] if curves is None else [pd.DataFrame({"time": curves.times})]
    wanted, by, means = check_at(fitted.spec, at), names_in("over", over), MeanFunction.of(fitted)
    kind = None if contrast is None else contrast_of(fitted, contrast, len(wanted), bool(by_time))
    population, axes = (rows(), []) if newdata is None else _new(fitted, rows, newdata, wanted)
    with averages.sweeping(fitted, population, means, by) as sweep:
        seen = DistinctValues({}, pd.DataFrame())
        if wanted or by:
            seen = sweep(partial(DistinctValues.of, names=list(wanted), over=by))
        axes, groups = axes or _axes(means, wanted, seen), Groups.of(means, seen.combinations)
        if kind is not None and with_reference:
            axes = [from_reference(fitted.spec, a) if wanted[a.name] is None else a for a in axes]
        lines = math.prod(len(a.values) for a in axes) * len(groups.table) * means.outcomes
        check_size(lines * math.prod(map(len, by_time)))
        for each in axes[: kind.columns if kind else 0]:
            if len(each.values) < 2:
                raise SgdglmError(f"A contrast needs two values or more of {each.name!r}.")
        # A contrast on the link's own scale compares the rows' η, from which any extras cancel.
        link = fitted.estimate.family.link
        is_linear = kind is not None and link == kind.scale and link in ("identity", "log")
        is_constant = is_linear and _changes_all_rows_alike(fitted, axes)
        if not (extras_cancel := is_constant or (is_linear and link == "identity")):
            sweep = sweep.for_errors(fitted, lines)
        totals = sweep(partial(_totals, axes, groups, curves))
    frames = [pd.DataFrame({axis.name: axis.values}) for axis in axes]
    with np.errstate(all="ignore"):
        found = totals.over(totals.weight)
        if kind is not None:
            first = 0 if with_reference else 1
            found = compared(found, kind, [len(frame) for frame in frames], first)
            for k, start in enumerate([first, 1][: kind.columns]):
                frames[k] = frames[k].iloc[start:]
    table = averages.labels(fitted, *frames, groups.table, *by_time)
    noun, variances = kind.noun if kind else "margin", None
    if curves is not None:
        # Separation can move the baseline without limit too, and every curve rests on that.
        found.flags[:, SEPARATED] |= bool(fitted.estimate.separated)
        with rows().open(fitted) as opened, np.errstate(all="ignore"):
            variances = fitted.model.curve_variances(fitted, opened, curves)(found.gradient)
    value, se = averages.estimates_and_errors(
        fitted, found, table, noun, None if extras_cancel else rows, variances
    )
    if newdata is None and not is_constant:
        averages.warn_of_dropped_rows(fitted, noun)
    figures = tested(fitted.estimate.uncertainty, value, se, alpha, table.index)
    if kind is None:
        figures = figures.drop(columns=["statistic", "pvalue"])
        figures = figures if curves is None else within_bounds(fitted, figures, alpha)
    return pd.concat([table, exponentiated(figures) if kind and kind.is_ratio else figures], axis=1)


def _axes(means: MeanFunction, wanted: Mapping[str, object], seen: DistinctValues) -> list[Axis]:
    return [axis(means, name, given, seen.values[name]) for name, given in wanted.items()]


def _new(
    fitted: Fitted, rows: FittedRows, newdata: object, wanted: Mapping[str, object]
) -> tuple[Population, list[Axis]]:
    """The new rows, and the axes if the fitted rows must say what values their columns take."""
    population, columns = Population.of(fitted, newdata), fitted.spec.formula.columns()
    absent = [name for name in wanted if name in columns and name not in population.table.columns]
    if not absent and all(given is not None for given in wanted.values()):
        return population, []
    means = MeanFunction.of(fitted)
    with averages.sweeping(fitted, rows(), means, []) as sweep:
        axes = _axes(means, wanted, sweep(partial(DistinctValues.of, names=list(wanted), over=[])))
    if population.table.in_memory:
        population = replace(
            population, filled={a.name: a.values for a in axes if a.name in absent}
        )
    return population, axes


def _totals(axes: Sequence[Axis], groups: Groups, curves: Curves | None, rows: Scenario) -> Totals:
    if curves is not None:
        survival = AdjustedSurvival(curves)
        return averages.at_settings(groups.applied(rows), axes, survival.at_one, survival.at_levels)
    return averages.at_settings(groups.applied(rows), axes, mean_totals, level_totals)


def _changes_all_rows_alike(fitted: Fitted, axes: Sequence[Axis]) -> bool:
    """Whether at= sets all that its first column interacts with, so that every η moves alike."""
    formula = fitted.spec.formula
    first, names = axes[0], {axis.name for axis in axes}
    changed = {first.variable} if first.variable else set(reading(formula, [first.name]).variables)
    beside = {name for term in formula.terms if changed & set(term) for name in term}
    nodes = [formula.variables[name] for name in beside - {axis.variable for axis in axes}]
    nodes += [node for node in formula.offsets if first.name in columns_of(node)]
    return all(columns_of(node) and names >= set(columns_of(node)) for node in nodes)
