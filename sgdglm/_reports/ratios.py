"""Coefficients as ratios."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sgdglm._inference import coefficients
from sgdglm._reports.entries import Entry


def as_ratios(table: pd.DataFrame, entries: Sequence[Entry]) -> pd.DataFrame:
    """A table of coefficients, exponentiated. A threshold is no ratio, and stays as it is."""
    thresholds = np.array([[entry.is_threshold] for entry in entries], dtype=bool).reshape(-1, 1)
    values = np.where(thresholds, table, coefficients.exponentiated(table)[table.columns])
    return pd.DataFrame(values, table.index, table.columns)
