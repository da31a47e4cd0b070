"""The score test of proportional hazards (Grambsch and Therneau, 1994), as R's cox.zph gives it.

The alternative is a coefficient β + γ·g(t), where g is one minus the Kaplan–Meier curve of all
the rows just before t.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from sgdglm._algebra.null_space import dependent_columns
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError
from sgdglm._models.fitted import Fitted
from sgdglm._models.survival.baseline import Baseline
from sgdglm._models.survival.cells import Cells, cells_of
from sgdglm._models.survival.cox import likelihood_at
from sgdglm._objectives.objective import Detail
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


def check_testable(fitted: Fitted) -> None:
    if not isinstance(fitted.extras, Baseline):
        raise SgdglmError('test_proportional() is for family="cox".')
    if fitted.estimate.separated or not fitted.estimate.run.converged or not fitted.estimate.rank:
        raise SgdglmError(
            "test_proportional() needs a converged fit, with coefficients that are all finite."
        )


def proportional(fitted: Fitted, source: Source) -> pd.DataFrame:
    loss, theta = likelihood_at(fitted, source), fitted.estimate.theta
    g, p = _time_scale(fitted, source, loss.cells), len(theta)
    sums = [
        loss.sums_of(loss.risk_sets(theta, True), Detail.INFORMATION, by_cell=g**power)
        for power in range(3)
    ]
    plain, mixed, square = (each.information.matrix() for each in sums)
    # The score and the information of γ, with β estimated.
    regression = np.linalg.solve(plain, mixed).T
    score, information = (
        sums[1].gradient - regression @ sums[0].gradient,
        square - regression @ mixed,
    )

    def tested(indices: np.ndarray) -> tuple[float, int]:
        part = information[np.ix_(indices, indices)]
        lost = dependent_columns(part, np.arange(len(indices)), square.diagonal()[indices])[0]
        if not len(kept := np.delete(indices, lost)):
            return np.nan, 0
        return score[kept] @ np.linalg.solve(information[np.ix_(kept, kept)], score[kept]), len(
            kept
        )

    terms = {term: fitted.parameter_indices[positions] for term, positions in fitted.terms.items()}
    found = [tested(each[each >= 0]) for each in (*terms.values(), np.arange(p))]
    table = pd.DataFrame(found, pd.Index([*terms, "GLOBAL"], name="term"), ["statistic", "df"])
    return table.assign(pvalue=chdtrc(table["df"], table["statistic"]))
