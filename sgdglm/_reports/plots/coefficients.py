"""The plot of coefficients with their intervals.

Each coefficient has a named row while the rows fit on a page. Past that, the largest terms move to
panels of their own, where their coefficients stand in order of size.
"""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError
from sgdglm._inference import coefficients
from sgdglm._inference.comparison import Mle, comparison
from sgdglm._models.fitted import Fitted
from sgdglm._reports.entries import Entry, chosen, entries_of
from sgdglm._reports.labels import Labels
from sgdglm._reports.plots.canvas import (
    BLUE,
    GUIDE,
    ORANGE,
    add_axes,
    blank,
    literal,
    log_scale,
    shortened,
)
from sgdglm._reports.report import marks_of

_MOST_ROWS, _INCHES_A_ROW = 45, 0.2  # which make a figure of about 10 inches
_MOST_PANELS, _INCHES_A_PANEL = 4, 2.4
_FEWEST_IN_PANEL = 10
# The exponential of more than this is past what an axis can label.
_LARGEST_LOG = 50


def plot_coefficients(
    fitted: Fitted,
    mle: Mle | None,
    keep: Any = None,
    drop: Any = None,
    exponentiate: bool = False,
    alpha: float = 0.05,
    names: Labels | None = None,
) -> Any:
    table = _shown(fitted, mle, keep, drop, exponentiate, alpha, names)
    level = f" and {100 * (1 - alpha):g}% interval" * fitted.estimate.uncertainty.has_intervals
    scale = fitted.description.ratio if exponentiate else "Estimate"
    if exponentiate:
        figures = table.filter(regex="(estimate|lower|upper)$")
        table = table.assign(**np.exp(figures.clip(-_LARGEST_LOG, _LARGEST_LOG)))
    large = _large_terms(table["term"])
    named = table[~table["term"].isin(large)]
    height = max(
        1.4 + _INCHES_A_ROW * min(len(named), _MOST_ROWS), _INCHES_A_PANEL * len(large) + 1
    )
    sides = bool(len(named)) + bool(large)
    figure = blank(11 if sides == 2 else 7.5, height)
    grid = figure.add_gridspec(max(len(large), 1), sides)
    if len(named):
        axes = add_axes(figure, grid[:, 0])
        _rows(axes, named, f"SGD ({fitted.estimate.run.method})")
        axes.axvline(int(exponentiate), color=GUIDE, linewidth=0.8, zorder=0)
        axes.set_xlabel(scale + level)
        if exponentiate:
            log_scale(axes.xaxis)
        if "mle_estimate" in named:
            figure.legend(loc="outside upper left", ncols=2, frameon=False)
    for k, term in enumerate(large):
        axes = add_axes(figure, grid[k, -1])
        _panel(axes, term, table[table["term"] == term], exponentiate)
        axes.set_ylabel(scale + level)
    return figure


def _shown(
    fitted: Fitted,
    mle: Mle | None,
    keep: Any,
    drop: Any,
    exponentiate: bool,
    alpha: float,
    names: Labels | None,
) -> pd.DataFrame:
    """Intercepts and thresholds would flatten the rest, so they are left out unless asked for."""
    entries, table = entries_of(fitted), coefficients.table(fitted, alpha)
    if mle is not None and not mle.failure:
        table = comparison(fitted, mle, alpha).assign(statistic=table["statistic"].to_numpy())
    shown = np.array(chosen(entries, keep, drop), dtype=bool)
    shown &= np.array([not mark for mark in marks_of(fitted, table)], dtype=bool)
    slopes = shown & np.array([bool(entry.pieces) for entry in entries], dtype=bool)
    if keep is None and slopes.any():
        shown = slopes
    if exponentiate:
        shown &= np.array([not entry.is_threshold for entry in entries], dtype=bool)
    if not shown.any():
        raise SgdglmError("No coefficient has a finite estimate to plot.")
    table = table.assign(term=[entry.own_term or entry.term for entry in entries])
    if names is not None:
        table = table.set_axis(_readable(fitted, entries, names))
        table["term"] = [names.of(term) for term in table["term"]]
    return table[shown]


def _readable(fitted: Fitted, entries: list[Entry], names: Labels) -> list[str]:
    """What a table calls each coefficient, on one line. Its own label stands alone."""
    variables, own, found = names.variables(fitted.spec.formula), fitted.description, []
    for entry in entries:
        parts = [" \N{MULTIPLICATION SIGN} ".join(p) for p in names.of_entry(entry, variables) if p]
        group = own.heading(entry.group, names.level) if entry.group else ""
        if entry.name in names.given:
            found.append(names.of(entry.name))
        else:
            found.append(
                ": ".join(filter(None, [group, *parts[-1 * (entry.short in names.given) :]]))
            )
    return found


def _large_terms(terms: pd.Series) -> list[str]:
    """The terms that get a panel: the largest, until the rest fit in rows."""
    large: list[str] = []
    left = len(terms)
    for term, size in terms.value_counts().head(_MOST_PANELS).items():
        if left > _MOST_ROWS and size >= _FEWEST_IN_PANEL:
            large, left = [*large, str(term)], left - size
    return large


def _rows(axes: Any, table: pd.DataFrame, label: str) -> None:
    if len(table) > _MOST_ROWS:
        tested = table["statistic"].notna().any()
        size = table["statistic" if tested else "estimate"].abs()
        what = "test statistics" if tested else "estimates"
        axes.set_title(f"The {_MOST_ROWS} of {len(table):,} with the largest {what}", size="medium")
        table = table[size.rank(ascending=False, method="first") <= _MOST_ROWS]
    beside, rows = "mle_estimate" in table, np.arange(len(table))
    series = [("", label, BLUE, "o", -0.18 * beside)]
    series += [("mle_", "MLE (statsmodels)", ORANGE, "s", 0.18)] * beside
    for prefix, name, colour, marker, shift in series:
        at = rows + shift
        axes.hlines(at, table[f"{prefix}lower"], table[f"{prefix}upper"], color=colour)
        axes.plot(table[f"{prefix}estimate"], at, marker, color=colour, markersize=3, label=name)
    axes.set_yticks(rows, list(map(shortened, table.index)), parse_math=False)
    axes.set_ylim(len(rows) - 0.4, -0.6)


def _panel(axes: Any, term: str, table: pd.DataFrame, ratios: bool) -> None:
    """One term's coefficients from the lowest to the highest, with those two named."""
    table, rank = table.sort_values("estimate"), np.arange(1, len(table) + 1)
    width = float(np.clip(200 / len(table), 0.3, 1.5))
    axes.vlines(rank, table["lower"], table["upper"], color=BLUE, alpha=0.3, linewidth=width)
    axes.plot(rank, table["estimate"], ".", color=BLUE, markersize=1.5 + 2 * width)
    axes.axhline(int(ratios), color=GUIDE, linewidth=0.8)
    # A few rare levels have intervals so long that they would flatten all the others.
    ends = np.log(table[["estimate", "lower", "upper"]]) if ratios else table
    low = np.nanmin([0, ends["estimate"].min(), ends["lower"].quantile(0.05)])
    high = np.nanmax([0, ends["estimate"].max(), ends["upper"].quantile(0.95)])
    limits = np.array([low, high]) + np.array([-0.05, 0.05]) * ((high - low) or 1)
    axes.set_ylim(np.exp(limits) if ratios else limits)
    if ratios:
        log_scale(axes.yaxis)
    lowest, highest = (literal(name, 30) for name in table.index[[0, -1]])
    axes.set_title(f"From {lowest} to {highest}", size="small")
    axes.set_xlabel(f"{literal(term)}: {len(table):,} coefficients, in order of size")
