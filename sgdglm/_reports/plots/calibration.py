"""The plot of observed against predicted means, by bins of the prediction."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sgdglm._inference.predicting.scoring import Predicted
from sgdglm._models.fitted import Fitted
from sgdglm._reports.plots.canvas import (
    BLUE,
    GUIDE,
    add_axes,
    bins_of,
    blank,
    is_probability,
    log_scale,
    mean_name,
    name_axes,
    panel_grid,
)

_BINS, _FEWEST_ROWS_A_BIN = 10, 10
# Means that span more than this ratio get logarithmic axes, or the small ones would overlap.
_WIDE_RATIO = 30


def plot_calibration(fitted: Fitted, scored: Predicted, alpha: float) -> Any:
    """Each outcome has a panel."""
    if scored.outcomes is None:
        figure = blank(5.2, 5)
        panels, outcomes = {None: add_axes(figure)}, [None]
    else:
        outcomes = list(scored.outcomes)
        shares = dict(zip(outcomes, scored.observed @ scored.weight, strict=True))
        figure, panels = panel_grid(shares)
    # Trials and frequencies count rows. Other weights leave fewer rows' worth than their sum.
    counts = fitted.spec.formula.frequencies is not None or (
        fitted.family.is_binomial and fitted.estimate.grouped
    )
    for outcome, axes in panels.items():
        k = outcomes.index(outcome)
        bins = _binned(scored.observed[k], scored.predicted[k], scored.weight, counts)
        interval = _wilson if is_probability(fitted) else _normal
        _draw(axes, bins, *interval(bins, ndtri(1 - alpha / 2)))
    observed = f"Observed, with {100 * (1 - alpha):g}% interval"
    name_axes(figure, f"Predicted {mean_name(fitted)}, by bin", observed)
    return figure


def _binned(y: np.ndarray, mu: np.ndarray, weight: np.ndarray, counts: bool) -> pd.DataFrame:
    """Each bin's weighted means, the variance of its errors, and how many rows it is worth."""
    many = weight.sum() if counts else len(y)
    bins = bins_of(mu, int(np.clip(many // _FEWEST_ROWS_A_BIN, 1, _BINS)))
    parts = {"observed": y, "predicted": mu, "variance": (y - mu) ** 2, "weight": weight}
    sums = pd.DataFrame(parts).mul(weight, axis=0).groupby(bins).sum()
    total = pd.Series(weight).groupby(bins).sum()
    means = sums.div(total, axis=0)
    return means.assign(rows=total if counts else total / means["weight"])


def _wilson(bins: pd.DataFrame, z: float) -> tuple[pd.Series, pd.Series]:
    """Wilson's interval for a share, which has a width even in a bin with no events."""
    share, pull = bins["observed"], z**2 / bins["rows"]
    half = np.sqrt(pull * (share * (1 - share)).clip(lower=0) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def _normal(bins: pd.DataFrame, z: float) -> tuple[pd.Series, pd.Series]:
    bias = bins["observed"] - bins["predicted"]
    half = z * np.sqrt((bins["variance"] - bias**2).clip(lower=0) / bins["rows"])
    return bins["observed"] - half, bins["observed"] + half


def _draw(axes: Any, bins: pd.DataFrame, lower: pd.Series, upper: pd.Series) -> None:
    predicted = bins["predicted"]
    axes.vlines(predicted, lower, upper, color=BLUE)
    axes.plot(predicted, bins["observed"], "o", color=BLUE, markersize=4)
    ends = [min(predicted.min(), lower.min()), max(predicted.max(), upper.max())]
    axes.plot(ends, ends, color=GUIDE, linewidth=0.8, zorder=0)
    if min(bins["observed"].min(), ends[0]) > 0 and predicted.max() > _WIDE_RATIO * predicted.min():
        log_scale(axes.xaxis)
        log_scale(axes.yaxis)
