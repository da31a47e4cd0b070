"""The plot of residuals against fitted means."""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError, counted
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.residuals import means_and_residuals, separated_rows
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._reports.plots.canvas import BLUE, GUIDE, ORANGE, add_axes, bins_of, blank, log_scale

# Past this many rows a scatter is slow and solid, and its density is drawn instead.
_MOST_POINTS = 5000
_MOST_BINS, _MOST_TREND_BINS = 100, 20
# A skewed response pulls deviance residuals below zero even under the right model. A pull of this
# many standard deviations is where it starts to show.
_VISIBLE_BIAS = 0.1


def plot_residuals(fitted: Fitted, handle: Handle) -> Any:
    fitted.require(limits.RESIDUAL_PLOT)
    kind, rows = _residuals(fitted, handle)
    # Their means are as near the edge of the range as the solver went, and would stretch the axis.
    separated = separated_rows(fitted, handle).to_numpy() if fitted.estimate.separated else []
    if left_out := int(np.sum(separated)):
        rows = rows[~np.asarray(separated)]
    rows = rows[np.isfinite(rows).all(axis=1)]
    if rows.empty:
        raise SgdglmError("The model fits every row exactly, so there are no residuals to plot.")
    figure = blank(7, 4.5)
    axes = add_axes(figure)
    if left_out:
        axes.set_title(f"Without {counted(left_out, 'separated row')}", size="medium", loc="left")
    axes.axhline(0, color=GUIDE, linewidth=0.8)
    if kind == "response":
        _binned_plot(axes, rows)
    else:
        _scatter(axes, rows, fitted.estimate.family.link == "log")
        mean = "Fitted mean" if fitted.likelihood.outcomes is None else "Expected rank"
        axes.set(xlabel=mean, ylabel=f"{kind.capitalize()} residual")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _residuals(fitted: Fitted, handle: Handle) -> tuple[str, pd.DataFrame]:
    """The kind of residual that is centred on zero if the model is right, and the rows."""

    def of(kind: str) -> tuple[str, pd.DataFrame]:
        return kind, means_and_residuals(fitted, handle, kind).reset_index(drop=True)

    if (kind := fitted.description.residual) == "response":
        return of(kind)
    if kind == "deviance":
        # Pearson's residuals have mean zero, so the gap between the two kinds measures the bias.
        deviance, pearson = of("deviance"), of("pearson")
        bias = (pearson[1]["residual"] - deviance[1]["residual"]).mean()
        if not abs(bias) > _VISIBLE_BIAS * deviance[1]["residual"].std():
            return deviance
    try:
        return of("quantile")
    except SgdglmError:  # a quasi family, or counts that aren't whole, has no distribution
        return of("pearson")


def _binned(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Means over about √N bins of equal count."""
    groups = rows.groupby(bins_of(rows["mu"], max(1, min(int(np.sqrt(len(rows))), most))))
    return groups.mean().assign(count=groups.size())


def _binned_plot(axes: Any, rows: pd.DataFrame) -> None:
    """Gelman and Hill's plot for a binary response, whose single residuals lie on two curves."""
    bins = _binned(rows, _MOST_BINS)
    band = 2 * np.sqrt(bins["mu"] * (1 - bins["mu"]) / bins["count"])
    axes.fill_between(bins["mu"], -band, band, color="0.9", label="2 standard errors")
    axes.plot(bins["mu"], bins["residual"], "o", color=BLUE, markersize=4, label="bin mean")
    axes.set(xlabel="Fitted probability", ylabel="Mean response residual")


def _scatter(axes: Any, rows: pd.DataFrame, log_link: bool) -> None:
    # Under a log link, a few large means would press all the others against the edge.
    spread = log_link and rows["mu"].max() > 10 * rows["mu"].min() > 0
    if len(rows) <= _MOST_POINTS:
        axes.plot(rows["mu"], rows["residual"], ".", color=BLUE, alpha=0.4)
    else:
        scale = "log" if spread else "linear"
        cells = axes.hexbin(
            rows["mu"], rows["residual"], gridsize=70, bins="log", mincnt=1, xscale=scale
        )
        axes.figure.colorbar(cells, label="Rows")
    bins = _binned(rows, _MOST_TREND_BINS)
    axes.plot(bins["mu"], bins["residual"], color=ORANGE, label="bin mean")
    if spread:
        log_scale(axes.xaxis)
