"""The plot of `margins`: how the average prediction, or a contrast, moves with one column."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.values import kind_of
from sgdglm._errors import SgdglmError, listed
from sgdglm._inference.averaging.contrasts import contrast_of
from sgdglm._inference.averaging.margins import margins
from sgdglm._inference.handle import Handle
from sgdglm._models.fitted import Fitted
from sgdglm._reports.labels import Labels
from sgdglm._reports.plots.canvas import (
    COLOURS,
    GUIDE,
    add_axes,
    blank,
    is_probability,
    literal,
    log_scale,
    mean_name,
    name_axes,
    panel_grid,
    shortened,
)

STYLES = [(colour, dashes) for dashes in ("-", "--") for colour in COLOURS]
# Past this many levels their names can't be read, and they are put in order of size instead.
_MOST_NAMES = 45
_FIGURES = 4  # the columns that end a table of margins: estimate, se, lower and upper
_TICKS = 15  # how many are named, of too many levels that keep their order
_CONTRASTS = {
    "difference": "Difference in {}",
    "ratio": "Ratio of average {}",
    "odds ratio": "Odds ratio",
    "interaction": "Difference of differences in {}",
}
_X = "(x)"  # a column of positions along the axis


def plot_effect(
    fitted: Fitted,
    handle: Handle,
    at: Any,
    over: Any,
    alpha: float,
    contrast: str | None,
    labels: Any,
) -> Any:
    """The first column of `at`, or else of `over`, runs along the axis. The others get a curve."""
    if at is None and over is None:
        example = next(iter(fitted.spec.formula.columns(predicting=True)), "x")
        raise SgdglmError(f'Name the column to plot along, as in plot("effect", at={example!r}).')
    found = margins(
        fitted,
        lambda: handle,
        at=at,
        over=over,
        contrast=contrast,
        alpha=alpha,
        with_reference=True,
    ).drop(columns=["statistic", "pvalue"], errors="ignore")
    keys = list(found.columns[:-_FIGURES])
    names = Labels.checked(labels, [fitted], {key: found[key].unique() for key in keys})
    kind = None if contrast is None else contrast_of(fitted, contrast, len(keys))
    outcome = None if fitted.likelihood.outcomes is None else keys.pop()
    if not keys:
        raise SgdglmError("at= and over= name no column to plot along.")
    along, *others = keys
    compared = keys[: kind.columns if kind else 0]
    others = [name for name in others if found[name].nunique(dropna=False) > 1 or name in compared]
    # Outcomes are curves too, unless there are other curves, or too many to tell apart.
    in_panels = outcome is not None and (others or found[outcome].nunique() > len(COLOURS))
    curves = others if in_panels or outcome is None else [outcome]
    if curves and (count := len(found[curves].drop_duplicates())) > len(STYLES):
        raise SgdglmError(
            f"{listed(curves)} would make {count:,} curves, and at most {len(STYLES)} can be told "
            f"apart. Choose some values, as in at={{{along!r}: [...], {curves[0]!r}: [...]}}."
        )
    smooth = _is_continuous(fitted, found[along])
    if in_panels:
        parts = dict(list(found.groupby(outcome, sort=False, observed=True)))
        figure, panels = panel_grid({name: part["estimate"].mean() for name, part in parts.items()})
        for name, axes in panels.items():
            axes.set_title(literal(names.level(str(name)), 30), size="medium")
    else:
        parts, figure = {None: found}, blank(7, 4.5)
        panels = {None: add_axes(figure)}
    # An event study's periods keep their order, however many they are.
    in_order = _has_order(found[along]) and kind is not None
    by_size = not (smooth or in_order) and found[along].nunique(dropna=False) > _MOST_NAMES
    for name, axes in panels.items():
        if smooth:
            handles = _curves(axes, parts[name], along, curves, names)
        else:
            handles = _points(axes, parts[name], along, curves, names, by_size)
        if kind is not None:
            axes.axhline(int(kind.is_ratio), color=GUIDE, linewidth=0.8, zorder=0)
            if kind.is_ratio:
                log_scale(axes.yaxis)
        elif is_probability(fitted):  # a rare level's interval can run past 0 or 1
            axes.set_ylim(np.clip(axes.get_ylim(), -0.02, 1.02))
    band = f"with {100 * (1 - alpha):g}% interval" * bool((found["se"] > 0).any())
    order = f": {found[along].nunique(dropna=False):,} levels, in order of size" * by_size
    y = [f"Average {mean_name(fitted, names)}", band]
    if kind is not None:
        against = f"against {literal(_text(found[along].iloc[0], names), 24)}"
        y = [
            _CONTRASTS[kind.noun].format(mean_name(fitted, names)),
            f"{against}, {band}".strip(", "),
        ]
    between = ", " if kind is None else "\n"
    name_axes(figure, literal(names.of(along), 80) + order, between.join(filter(None, y)))
    if curves:
        title = literal(", ".join(map(names.of, curves)))
        figure.legend(
            handles.values(), handles, title=title, loc="outside right upper", frameon=False
        )
    return figure


def _is_continuous(fitted: Fitted, values: pd.Series) -> bool:
    is_factor = values.name in fitted.spec.formula.factor_columns()
    return values.dtype.kind in "fiu" and not is_factor and values.nunique() > 2


def _has_order(values: pd.Series) -> bool:
    is_ranked = isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered
    return is_ranked or kind_of(values.astype(object).infer_objects()) in ("number", "date")


def _text(value: object, names: Labels) -> str:
    """A level's label, or else the level, with a float in its short form."""
    if isinstance(value, float) and str(value) not in names.levels:
        return names.level(f"{value:.4g}" if abs(value) < 100 else f"{value:g}")
    return names.level(str(value))


def groups_of(
    found: pd.DataFrame, curves: list[str], names: Labels
) -> Iterator[tuple[str, pd.DataFrame]]:
    if not curves:
        yield "", found
        return
    for values, rows in found.groupby(curves, sort=False, observed=True, dropna=False):
        yield literal(", ".join(_text(value, names) for value in values)), rows


def _curves(
    axes: Any, found: pd.DataFrame, along: str, curves: list[str], names: Labels
) -> dict[str, Any]:
    """A line and a band for each group. The lines are returned by their labels."""
    handles = {}
    for (label, rows), (colour, dashes) in zip(groups_of(found, curves, names), cycle(STYLES)):
        rows = rows.sort_values(along)
        axes.fill_between(rows[along], rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
        handles[label] = axes.plot(rows[along], rows["estimate"], dashes, color=colour)[0]
    return handles


def _points(
    axes: Any, found: pd.DataFrame, along: str, curves: list[str], names: Labels, by_size: bool
) -> dict[str, Any]:
    """The same for levels: a point and a bar at each, with the groups side by side."""
    # A table of margins starts at the reference level. Values that have an order are drawn in it.
    values = found[along]
    codes, levels = pd.factorize(values, sort=_has_order(values), use_na_sentinel=False)
    named = len(levels) <= _MOST_NAMES
    if not by_size:
        step = 1 if named else -(-len(levels) // _TICKS)
        ticks = range(codes[0] % step, len(levels), step)  # the reference is among them
        texts = [shortened(_text(levels[k], names), 24) for k in ticks]
        crowded = len(texts) * (1 + max(map(len, texts))) * len(axes.figure.axes) > 70
        axes.set_xticks(ticks, texts, rotation=90 * crowded, parse_math=False)
    else:
        codes = found["estimate"].groupby(codes).mean().rank(method="first").to_numpy()[codes] - 1
    groups, handles = list(groups_of(found.assign(**{_X: codes}), curves, names)), {}
    shifts = (np.arange(len(groups)) - (len(groups) - 1) / 2) * min(0.15, 0.7 / len(groups))
    for (label, rows), shift, (colour, dashes) in zip(groups, shifts, cycle(STYLES)):
        x, marker = rows[_X] + shift, "o" if dashes == "-" else "s"
        axes.vlines(x, rows["lower"], rows["upper"], color=colour, alpha=0.2 if by_size else 1)
        size = 5 if named else 2
        handles[label] = axes.plot(x, rows["estimate"], marker, color=colour, markersize=size)[0]
    axes.set_xlim(-0.5, len(levels) - 0.5)
    return handles
