"""The score test of proportional hazards (Grambsch and Therneau, 1994), as R's cox.zph gives it.

The alternative is a coefficient β + γ·g(t), where g is one minus the Kaplan–Meier curve of all
the rows just before t. In a fit with robust errors, the score's variance is the same kind of
sandwich (Lin and Wei, 1989), where cox.zph keeps the model's.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.special import chdtrc, fdtrc

from sgdglm._algebra.null_space import dependent_columns
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError, listed, warn
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.variances.variance import Variance
from sgdglm._models.fitted import Fitted
from sgdglm._models.survival.cells import Cells, cells_of
from sgdglm._models.survival.influence import robust_covariance
from sgdglm._models.survival.partial_likelihood import (
    PartialLikelihood,
    ScoreResiduals,
    dense_scores,
)
from sgdglm._objectives.objective import Detail, RowScores
from sgdglm._sources.source import Source


def _counts(cells: Cells, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
    """By cell: the events, and the rows that leave less those that enter."""
    entry, last, is_event = cells.locate(coded, rows)
    each = np.ones(len(rows)) if coded.frequencies is None else coded.frequencies.take(rows)
    count = partial(np.bincount, minlength=len(cells.times))
    entering = 0 if entry is None else count(entry, each)
    return np.array([count(last, each * is_event), count(last, each) - entering])


def _time_scale(fitted: Fitted, source: Source, cells: Cells) -> np.ndarray:
    """g at each of the cells."""
    pooled = cells_of(source, fitted.spec.formula.response, 1)
    events, leaving = source.store.fold(partial(_counts, pooled), np.add, None)[:, 1:]
    curve = np.cumprod(1 - events / np.cumsum(leaving[::-1])[::-1])
    return 1 - np.r_[1.0, 1.0, curve][pooled.at(np.zeros(len(cells.times), np.int32), cells.times)]


def check_testable(estimate: Estimate) -> None:
    if estimate.separated or not estimate.run.converged or not estimate.rank:
        raise SgdglmError(
            "test_proportional() needs a converged fit, with coefficients that are all finite."
        )
    if estimate.uncertainty.cancelling:
        raise SgdglmError(
            "test_proportional() needs a robust error for every coefficient, but some scores "
            "cancel, as they do for a level within one cluster."
        )


def _efficient_scores(
    plain: ScoreResiduals, in_time: ScoreResiduals, regression: np.ndarray, block: Block
) -> RowScores:
    """Each row's score for γ, less what the estimate of β takes up."""
    return dense_scores(in_time(block).dense - regression @ plain(block).dense)


def _statistic(score: np.ndarray, covariance: np.ndarray, units_df: int | None) -> float:
    """NaN where a sandwich has too few clusters for so many scores, or is not positive."""
    if not 0 < len(score) <= (units_df or np.inf):
        return np.nan
    try:
        return float(score @ cho_solve(cho_factor(covariance), score))
    except LinAlgError:
        return np.nan


def proportional(
    fitted: Fitted, source: Source, loss: PartialLikelihood, variance: Variance | None
) -> pd.DataFrame:
    estimate, theta = fitted.estimate, fitted.estimate.theta
    g, p, units_df = _time_scale(fitted, source, loss.cells), len(theta), estimate.uncertainty.df
    sums = [
        loss.sums_of(loss.risk_sets(theta, True), Detail.INFORMATION, by_cell=g**power)
        for power in range(3)
    ]
    plain, mixed, square = (each.information.matrix() for each in sums)
    # The score and the information of γ, with β estimated.
    regression = np.linalg.solve(plain, mixed).T
    score = sums[1].gradient - regression @ sums[0].gradient
    covariance = information = square - regression @ mixed
    if variance is not None:
        sets = loss.risk_sets(theta, True)
        residuals = ScoreResiduals.of(sets), ScoreResiduals.of(sets, g)
        influence = partial(_efficient_scores, *residuals, regression)
        covariance = robust_covariance(loss, estimate, variance, influence, p).matrix()

    def tested(indices: np.ndarray) -> tuple[float, int]:
        part = information[np.ix_(indices, indices)]
        lost = dependent_columns(part, np.arange(len(indices)), square.diagonal()[indices])[0]
        kept = np.delete(indices, lost)
        return _statistic(score[kept], covariance[np.ix_(kept, kept)], units_df), len(kept)

    terms = {term: fitted.parameter_indices[positions] for term, positions in fitted.terms.items()}
    found = [tested(each[each >= 0]) for each in (*terms.values(), np.arange(p))]
    table = pd.DataFrame(found, pd.Index([*terms, "GLOBAL"], name="term"), ["statistic", "df"])
    statistic, df = table["statistic"], table["df"]
    if len(untested := table.index[statistic.isna() & (df > 0)]):
        warn(
            f"There is no test of {listed(untested)}: the robust covariance of the scores is "
            "singular or not positive, as it is with too few clusters."
        )
    return table.assign(
        pvalue=chdtrc(df, statistic) if units_df is None else fdtrc(df, units_df, statistic / df)
    )
