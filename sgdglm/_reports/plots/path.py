"""The plot of a penalized fit's path: held-out deviance and coefficients, by strength."""

from itertools import cycle
from typing import Any

from sgdglm._errors import SgdglmError
from sgdglm._models.fitted import Fitted
from sgdglm._models.path import path_of
from sgdglm._reports.plots.canvas import BLUE, COLOURS, GUIDE, add_axes, blank, literal


def plot_path(fitted: Fitted) -> Any:
    path = path_of(fitted.extras)
    if len(strengths := path.strengths) < 2:
        raise SgdglmError('A fit at one strength has no path to plot. Use strength="cv".')
    figure = blank(10, 3.8)
    left, right = add_axes(figure, 121), add_axes(figure, 122)
    left.plot(strengths, path.cv_deviance, ".-", color=BLUE)
    band = path.cv_deviance - path.cv_se, path.cv_deviance + path.cv_se
    left.fill_between(strengths, *band, color=BLUE, alpha=0.2, linewidth=0)
    left.set(ylabel="Held-out deviance a row, ± 1 SE")
    styles = cycle((colour, dashes) for dashes in ("-", "--") for colour in COLOURS)
    lines = [
        right.plot(strengths, trace, dashes, color=colour)[0]
        for trace, (colour, dashes) in zip(path.traces.values(), styles, strict=False)
    ]
    names = [literal(name, 30) for name in path.traces]
    figure.legend(lines, names, loc="outside right center", frameon=False, fontsize="small")
    right.set(ylabel="Largest standardized coefficients")
    for axes in (left, right):
        axes.axvline(path.strength, color=GUIDE, linestyle="--")
        if strengths[-1] > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=strengths[-2])
        axes.set(xlabel="Strength")
    figure.suptitle(f"Strength {path.strength:.3g}, with {path.nonzero[path.chosen]:,} non-zero")
    return figure
