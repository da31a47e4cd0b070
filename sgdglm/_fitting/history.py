"""What a fit keeps of its rows, beside its estimates and information, so that more can be added."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from sgdglm._algebra.curvature import CurvatureMatrix


class NullRow(NamedTuple):
    """One row whose loss, but for a constant, is that of many rows under the null model."""

    y: float
    weight: float


class MeanRows(NamedTuple):
    """The rows that a separation fits perfectly, as one mean row for each group of them.

    A quadratic can't stand for such rows, since at their infinite estimate it is flat. A mean row
    keeps its own loss. It counts half at its η + `spread`, and half at its η − `spread`.
    """

    design: scipy.sparse.csr_array  # a line for each group, in the working coordinates
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    spread: np.ndarray
    others: CurvatureMatrix  # the information of all the other rows


class Drift(NamedTuple):
    """Running sums of how far θ has moved since each part's quadratic was formed."""

    lag: np.ndarray  # Σ H_b(θ − θ_b), over the parts b
    missed: np.ndarray  # an estimate of the parts' true gradient at θ, less their quadratics'
    spread: float = 0.0  # Σ (θ − θ_b)ᵀH_b(θ − θ_b)
    bend: float = 0.0  # the gap that a unit of `spread` leaves, times √N


class Change(NamedTuple):
    """The test that the newest rows have the same coefficients as those before them."""

    statistic: float  # χ², or F where the dispersion is estimated
    df: int
    pvalue: float


@dataclass(frozen=True, eq=False)
class History:
    """Sums over all the parts that a fit has seen. None of them grows with the number of rows.

    Vectors and matrices are in the estimate's working coordinates. A number that a file of format 1
    doesn't hold is NaN.
    """

    weight: float  # the sum of the prior weights
    null: NullRow
    parts: int = 1
    newest: int = 0  # the rows in the last part that was added
    steps: int = 0  # taken by a row-by-row descent; 0 stands for those of a first fit
    meat: CurvatureMatrix | None = None  # of an HC0 or HC1 sandwich
    aliases: scipy.sparse.csr_array | None = (
        None  # each aliased column, as a mix of the working columns
    )
    perfect: MeanRows | None = None
    drift: Drift | None = None
    change: Change | None = None
    counts: tuple[np.ndarray, np.ndarray] | None = None  # a non-GLM's responses, and their weights
    squares: np.ndarray | None = None  # a descent's information on each level that came late
