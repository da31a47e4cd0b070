"""What all the plots share: a figure, colours, and labels that stay text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdglm._errors import require
from sgdglm._models.fitted import Fitted
from sgdglm._reports.documents import printable
from sgdglm._reports.labels import Labels

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GUIDE = COLOURS[0], COLOURS[1], "0.6"
_LONGEST_NAME, _MOST_PANELS = 45, 12


def blank(width: float, height: float) -> Any:
    """A figure of that many inches, with no axes yet."""
    return require("matplotlib.pyplot", "plot").figure(
        figsize=(width, height), layout="constrained"
    )


def add_axes(figure: Any, place: Any = 111) -> Any:
    axes = figure.add_subplot(place)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def panel_grid(sizes: Mapping[Any, float]) -> tuple[Any, dict[Any, Any]]:
    """A figure with a titled panel for each outcome, or for the largest if there are too many."""
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_PANELS]
    names = [name for name in sizes if name in largest]
    across = 2 if len(names) == 4 else min(len(names), 3 + (len(names) > 9))
    down = -(-len(names) // across)
    figure = blank(1.2 + 2.7 * across, 0.8 + 2.6 * down)
    grid = figure.add_gridspec(down, across)
    panels = {name: add_axes(figure, grid[k]) for k, name in enumerate(names)}
    for name, axes in panels.items():
        axes.set_title(literal(name, 30), size="medium")
    if len(names) < len(sizes):
        figure.suptitle(f"The {len(names)} likeliest of {len(sizes)} outcomes")
    return figure, panels


def name_axes(figure: Any, x: str, y: str) -> None:
    """Label the figure's one panel, or all of its panels together."""
    if len(figure.axes) == 1:
        figure.axes[0].set(xlabel=x, ylabel=y)
    else:
        figure.supxlabel(x, size="medium")
        figure.supylabel(y, size="medium")


def is_probability(fitted: Fitted) -> bool:
    return fitted.family.is_binomial or fitted.likelihood.outcomes is not None


def mean_name(fitted: Fitted, names: Labels | None = None) -> str:
    """What the model predicts, for an axis."""
    response, names = fitted.spec.formula.response, names or Labels({}, {})
    name = names.expression(response.text, response)
    if not is_probability(fitted):
        return literal(name, 30)
    is_labelled = response.text in names.given
    return f"probability of {literal(name, 30)}" if is_labelled else "probability"


def shortened(name: Any, longest: int = _LONGEST_NAME) -> str:
    text, half = printable(str(name)), longest // 2 - 1
    return text if len(text) <= longest else f"{text[:half]}...{text[-half:]}"


def literal(name: Any, longest: int = _LONGEST_NAME) -> str:
    """A name for a title or a legend, where matplotlib would read dollar signs as mathematics."""
    return shortened(name, longest).replace("$", r"\$")


def log_scale(axis: Any) -> None:
    """Make an axis logarithmic, with ticks such as 0.5 and 2 in place of powers of ten."""
    ticker = require("matplotlib.ticker", "plot")
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high) - np.log10(low)
    if decades < 0.7:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif decades < 3:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def bins_of(values: Any, count: int) -> np.ndarray:
    """Each value's bin, among about `count` bins that hold equally many."""
    # Edges, not ranks: equal values must share a bin, or a sorted file would show a pattern.
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
