"""Plots of shrunk effects: each smooth with its band, and each random effect's levels in order."""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError
from sgdglm._inference.distributions import critical_value
from sgdglm._models.fitted import Fitted
from sgdglm._reports.plots.canvas import BLUE, GUIDE, add_axes, blank, literal

_ABSENT = {
    "smooths": "smooths. They are terms such as s(x)",
    "random": "random effects. They are terms such as (1 | g)",
}
# Levels are named up to the first number. Past the second, that many are drawn, evenly by rank.
_NAMED_LEVELS, _DRAWN_LEVELS = 30, 500
_MOST_PANELS = 24


def plot_shrunk(fitted: Fitted, kind: str, alpha: float) -> Any:
    tables = fitted.model.shrunk_effects(fitted, kind)
    if not tables:
        raise SgdglmError(f"The fit has no {_ABSENT[kind]}.")
    shown, q = list(tables)[:_MOST_PANELS], critical_value(fitted.estimate.uncertainty, alpha)
    across = 2 if len(shown) == 4 else min(len(shown), 3)
    down = -(-len(shown) // across)
    figure = blank(1 + 3.4 * across, 0.6 + (3 if kind == "smooths" else 4.5) * down)
    grid = figure.add_gridspec(down, across)
    for k, title in enumerate(shown):
        axes = add_axes(figure, grid[k])
        (_curve if kind == "smooths" else _levels)(axes, tables[title], q)
        axes.set_title(literal(title), size="medium")
    if len(shown) < len(tables):
        figure.suptitle(f"The first {len(shown)} of {len(tables)}")
    return figure


def _curve(axes: Any, table: pd.DataFrame, q: float) -> None:
    x, value, half = table.index, table["estimate"], q * table["se"]
    axes.axhline(0, color=GUIDE, linewidth=0.8)
    axes.fill_between(x, value - half, value + half, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(x, value, color=BLUE)
    axes.set(xlabel=literal(x.name), ylabel="Effect on the linear predictor")


def _levels(axes: Any, table: pd.DataFrame, q: float) -> None:
    ranks = np.unique(np.linspace(0, len(table) - 1, _DRAWN_LEVELS).round().astype(int))
    drawn = table.sort_values("estimate").iloc[ranks]
    value, half = drawn["estimate"], q * drawn["se"]
    axes.axvline(0, color=GUIDE, linewidth=0.8)
    axes.hlines(ranks + 1, value - half, value + half, color=BLUE, alpha=0.4, linewidth=0.8)
    axes.plot(value, ranks + 1, ".", color=BLUE)
    axes.set_xlabel("Effect on the linear predictor")
    if len(table) > _NAMED_LEVELS:
        axes.set_ylabel("Level, by rank")
    else:
        names = (":".join(map(str, k)) if isinstance(k, tuple) else k for k in drawn.index)
        axes.set_yticks(ranks + 1, [literal(name, 20) for name in names])
