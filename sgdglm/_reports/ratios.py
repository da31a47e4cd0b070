"""Coefficients as ratios, and what those ratios are called."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sgdglm._inference import coefficients
from sgdglm._models.fitted import Fitted
from sgdglm._reports.entries import Entry

_COUNTS = ("poisson", "quasipoisson", "negative_binomial")


def ratio_name(fitted: Fitted) -> str:
    """The link decides, apart from the log link, whose ratio is named for what the mean is."""
    family = fitted.estimate.family
    if family.has_zero_part:
        return "Ratio"  # of rates in one part, and of odds in the other
    if family.link == "log":
        if family.is_binomial or fitted.spec.outcomes is not None:
            return "Risk ratio"
        return "Rate ratio" if family.name in _COUNTS else "Mean ratio"
    if family.link == "cloglog" and family.is_binomial:
        return "Hazard ratio"
    return family.link_function.ratio


def ratio_note(fitted: Fitted) -> str:
    """What the ratios are, where one heading can't say it."""
    family = fitted.estimate.family
    if family.has_zero_part:
        return "The count part has rate ratios, and the zero part odds ratios."
    return {
        "multinomial": "A multinomial model's odds ratios are also called relative risk ratios.",
        "ordinal": "Thresholds are not exponentiated.",
    }.get(family.name, "")


def as_ratios(table: pd.DataFrame, entries: Sequence[Entry]) -> pd.DataFrame:
    """A table of coefficients, exponentiated. A threshold is no ratio, and stays as it is."""
    thresholds = np.array([[entry.is_threshold] for entry in entries], dtype=bool).reshape(-1, 1)
    values = np.where(thresholds, table, coefficients.exponentiated(table)[table.columns])
    return pd.DataFrame(values, table.index, table.columns)
