"""The HAC covariance of Newey and West (1987), which in a panel is Driscoll and Kraay's (1998)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.reading.ids import Ids
from sgdglm._design.reading.times import instant
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import NOTE, STUDENT, Estimate, Finding, Uncertainty
from sgdglm._fitting.variances.cancelling import cancelling
from sgdglm._fitting.variances.scores import Scores

# A year and a part of it, as in 2020-07, 2020Q3 or 2020-W27.
_PERIOD = re.compile(r"(\d{4})[- ]?([QMWH]?)(\d\d?)")
# The sums over windows that are held at once have about this many values.
_MOST_VALUES = 1 << 22
# With fewer times than this, the intervals are known to be too narrow.
_FEW_TIMES = 100


def in_time_order(times: Ids, name: str) -> np.ndarray:
    """Their codes, earliest first. Text must spell dates or periods, since "May" sorts wrongly."""
    if not times.is_text:
        if np.isinf(times.values).any():
            raise SgdglmError(f"time= must be finite, but {name} has an infinite value.")
        return np.arange(len(times))
    labels = times.columns()[0].tolist()
    if instant(labels[0]) is not None:
        instants = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
        if not instants.hasnans:
            return np.asarray(instants.argsort())
    periods = [found for label in labels if (found := _PERIOD.fullmatch(label))]
    if len(periods) == len(labels) and len({found[2] for found in periods}) == 1:
        return np.argsort([100 * int(found[1]) + int(found[3]) for found in periods])
    raise SgdglmError(
        f"time= must hold numbers, dates or periods such as 2020Q3, but {name} has text whose "
        f"order is not known: {listed(labels, 4)}."
    )


@dataclass(frozen=True, eq=False)
class Serial:
    """The meat is Σ max(1 − |s − t|/(lags + 1), 0)·uₛuₜᵀ, for the scores u summed by time.

    The rows' `clusters` hold their times, and `order` has those codes from first to last.
    """

    name: str
    order: np.ndarray
    lags: int | None

    def applied(self, scores: Scores) -> Estimate:
        lots = [(lot.sparse(), lot.present) for lot in scores.by_cluster(0, len(self.order))]
        series = scipy.sparse.vstack([sums for sums, _ in lots], format="csr")[self.order]
        if sum(present for _, present in lots) < len(self.order):  # a model dropped their rows
            series = series[np.diff(series.indptr) > 0]
        times = series.shape[0]
        lags = self._lags(times)
        meat = CurvatureMatrix.dense(bartlett(series, lags))
        reason = (
            f"HAC sandwich with Bartlett's weights on {counted(lags, 'lag')} of {self.name}, which "
            f"has {times:,} times."
        )
        covariance, unseen = scores.sandwich(meat), tuple(sorted(cancelling(scores, meat, times)))
        uncertainty = Uncertainty(
            covariance,
            reason,
            STUDENT,
            times - 1,
            cancelling=unseen,
            sandwich="HAC",
            max_rank=times - 1,
        )
        short = f"With only {times} times, HAC intervals tend to be too narrow."
        estimate = replace(scores.estimate, uncertainty=uncertainty)
        return estimate.having([Finding(short, NOTE)] * (times < _FEW_TIMES))

    def reported(self, estimate: Estimate, names: Sequence[str]) -> Estimate:
        cause, remedy = "a column varies at just one time", "Absorb the times after a bar."
        return estimate.having(findings.cancelling(estimate, names, cause, remedy))

    def _lags(self, times: int) -> int:
        """By default, Newey and West's (1994) rule of thumb."""
        if times < 2:
            raise SgdglmError(f"HAC errors need two times or more, but {self.name} has one.")
        if self.lags is None:
            return int(4 * (times / 100) ** (2 / 9))
        if self.lags >= times:
            raise SgdglmError(
                f"lags={self.lags} is too many: {self.name} has {times:,} distinct times, so lags "
                f"can be at most {times - 1:,}."
            )
        return self.lags


def bartlett(series: scipy.sparse.csr_array, lags: int) -> np.ndarray:
    """The meat, at a cost that doesn't grow with the lags.

    Of all the windows of lags + 1 times, lags + 1 − |s − t| hold both s and t. So the meat is the
    sum of the windows' outer products, over lags + 1.
    """
    times, size = series.shape
    gap = scipy.sparse.csr_array((lags, size))
    padded = scipy.sparse.vstack([gap, series, gap], format="csr")
    meat, step = np.zeros((size, size)), max(_MOST_VALUES // size, lags + 1)
    for first in range(0, times + lags, step):
        running = padded[first : first + step + lags].toarray().cumsum(axis=0)
        windows = running[lags:].copy()
        windows[1:] -= running[: len(windows) - 1]
        meat += windows.T @ windows
    return meat / (lags + 1)
