"""Pictures of a fit, drawn with matplotlib."""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError, require
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference import coefficients
from sgdglm._inference.handle import Handle
from sgdglm._inference.mle import Mle, comparison
from sgdglm._inference.residuals import means_and_residuals
from sgdglm._reports.report import printable

_OURS, _THEIRS, _GUIDE = "#0072B2", "#D55E00", "0.6"  # told apart by colour-blind readers too
_INCHES_A_ROW = 0.26
# Past this many coefficients their names can't be read, and they are numbered instead.
_MOST_NAMES, _LONGEST_NAME = 150, 45
# Past this many rows a scatter is slow and solid, and its density is drawn instead.
_MOST_POINTS = 5000
_MOST_BINS, _MOST_TREND_BINS = 100, 20


def _figure(width: float, height: float, panels: int = 1) -> tuple[Any, Any]:
    pyplot = require("matplotlib.pyplot", "plot")
    figure, axes = pyplot.subplots(1, panels, figsize=(width, height), layout="constrained")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _label(name: str) -> str:
    name = printable(name)
    half = _LONGEST_NAME // 2 - 1
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"


def plot_coefficients(fitted: Fitted, mle: Mle | None) -> Any:
    """The intercept is left out, since its scale would flatten the rest."""
    beside = mle is not None and not mle.failure
    table = comparison(fitted, mle) if mle and beside else coefficients.table(fitted)
    shown = table["estimate"].notna().to_numpy(copy=True)
    shown[fitted.estimate.separated] = False
    if fitted.spec.model.intercept and shown[1:].any():
        shown[0] = False
    if not shown.any():
        raise SgdglmError("No coefficient has a finite estimate to plot.")
    table, rows = table[shown], np.arange(shown.sum())
    named = len(rows) <= _MOST_NAMES
    figure, axes = _figure(7.5, 1.6 + _INCHES_A_ROW * (len(rows) if named else 25))
    axes.axvline(0, color=_GUIDE, linewidth=0.8)
    series = [("", f"SGD ({fitted.estimate.run.method})", _OURS, "o", -0.16 * beside)]
    series += [("mle_", "MLE (statsmodels)", _THEIRS, "s", 0.16)] * beside
    for prefix, label, color, marker, shift in series:
        at = rows + shift
        axes.hlines(at, table[f"{prefix}lower"], table[f"{prefix}upper"], color=color)
        axes.plot(table[f"{prefix}estimate"], at, marker, color=color, markersize=3.5, label=label)
    if named:
        axes.set_yticks(rows, [_label(name) for name in table.index], parse_math=False)
    else:
        axes.set_ylabel("Coefficient, in the formula's order")
    interval = " and 95% interval" * fitted.estimate.uncertainty.has_intervals
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"Estimate{interval}")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def plot_convergence(fitted: Fitted) -> Any:
    run = fitted.estimate.run
    figure, (left, right) = _figure(9, 3.6, panels=2)
    left.plot(run.trace, "o-", color=_OURS)
    left.set(ylabel="Deviance")
    left.ticklabel_format(axis="y", useOffset=False)
    distances = run.distances or [run.distance]  # some methods measure it only at the end
    last = len(run.trace) - 1
    right.plot(range(last - len(distances) + 1, last + 1), distances, "o-", color=_OURS)
    if run.certifies:
        right.axhline(fitted.options.tol, color=_THEIRS, linestyle="--", label="tol")
        right.legend(frameon=False)
    right.set(ylabel="Distance to the MLE, in standard errors")
    right.set_yscale("log" if min(distances) > 0 else "linear")
    for axes in (left, right):
        axes.set(xlabel="Pass", xlim=(-0.3, last + 0.3))
        axes.locator_params(axis="x", integer=True)
    figure.suptitle(f"{run.method}: {'converged' if run.converged else 'did not converge'}")
    return figure


def _binned(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Means over about √N bins of equal count, as in Gelman and Hill's binned residual plot."""
    count = max(1, min(int(np.sqrt(len(rows))), most))
    # Edges, not ranks: rows of equal mean must share a bin, or a sorted file would show a pattern.
    edges = np.quantile(rows["mu"], np.arange(1, count) / count)
    groups = rows.groupby(np.searchsorted(edges, rows["mu"]))
    return groups.mean().assign(count=groups.size())


def plot_residuals(fitted: Fitted, handle: Handle) -> Any:
    binary = fitted.family.is_binomial and not fitted.estimate.grouped
    rows = means_and_residuals(fitted, handle, "response" if binary else "deviance")
    rows = rows.reset_index(drop=True)
    figure, axes = _figure(7, 4.5)
    axes.axhline(0, color=_GUIDE, linewidth=0.8)
    bins = _binned(rows, _MOST_BINS if binary else _MOST_TREND_BINS)
    if binary:
        band = 2 * np.sqrt(bins["mu"] * (1 - bins["mu"]) / bins["count"])
        axes.fill_between(bins["mu"], -band, band, color="0.9", label="2 standard errors")
        axes.plot(bins["mu"], bins["residual"], "o", color=_OURS, markersize=4, label="bin mean")
        axes.set(xlabel="Fitted probability", ylabel="Mean response residual")
    else:
        # Under a log link, a few large means would press all the others against the edge.
        spread = fitted.family.link == "log" and rows["mu"].max() > 10 * rows["mu"].min() > 0
        scale = "log" if spread else "linear"
        if len(rows) <= _MOST_POINTS:
            axes.plot(rows["mu"], rows["residual"], ".", color=_OURS, alpha=0.4)
        else:
            cells = axes.hexbin(
                rows["mu"], rows["residual"], gridsize=70, bins="log", mincnt=1, xscale=scale
            )
            figure.colorbar(cells, label="Rows")
        axes.plot(bins["mu"], bins["residual"], color=_THEIRS, label="bin mean")
        axes.set(xlabel="Fitted mean", ylabel="Deviance residual", xscale=scale)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
