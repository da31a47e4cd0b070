"""Adjusted survival: the rows' own curves, averaged, as a margin at each time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sgdglm._inference.averaging.gradients import by_rows
from sgdglm._inference.averaging.scenarios import Scenario, Setting
from sgdglm._inference.averaging.totals import ALIASED, RunningTotals, Totals, stacked
from sgdglm._inference.distributions import critical_value
from sgdglm._models.curves import Curves
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.predictors import linear_blocks

# Rows are taken so many at a time that their curves have about this many values.
_BLOCK_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class AdjustedSurvival:
    """Totals that have a line for each time, with gradients as `CurveVariances` takes them."""

    curves: Curves

    def at_one(self, rows: Scenario) -> Totals:
        curves, count, coded = self.curves, len(self.curves.times), rows.coded
        totals, strata = RunningTotals(rows, count), len(curves.hazard)
        by_stratum = sparse.csr_array((rows.count * strata, count))
        for part in np.array_split(coded.used(), -(-coded.count * count // _BLOCK_VALUES)):
            for linear in linear_blocks(rows.means.predictors, coded, part):
                block = linear.block
                hazard = curves.cumulative_hazard(block, rows.means.eta(linear)[0])
                survival = np.exp(-hazard)
                slopes = np.where(survival > 0, -survival * hazard, 0)
                totals.add(linear, survival, Jacobian.full(slopes[:, None]))
                groups = 0 if rows.groups is None else rows.groups[block.rows]
                keys = groups * np.int64(strata) + curves.strata(block)
                weights = by_rows(keys[None], block.weights[None], rows.count * strata)
                by_stratum += weights.T @ sparse.csr_array(slopes.T)
                if rows.null_moves is not None:
                    moves = rows.null_moves[0, block.rows]
                    totals.null_slope += rows.by_group(slopes * moves * block.weights, block.rows).T
                    totals.flag(ALIASED, np.abs(moves), block.rows)
        found, entries = totals.finished(), by_stratum.tocoo()
        groups, stratum = np.divmod(entries.row.astype(np.int64), strata)
        places = groups * count + entries.col, stratum * count + entries.col
        on_hazards = sparse.csr_array((entries.data, places), (len(found), curves.hazard.size))
        return replace(found, gradient=sparse.hstack([found.gradient, on_hazards], format="csr"))

    def at_levels(self, rows: Scenario, name: str, levels: Sequence[Any]) -> Totals:
        return stacked([self.at_one(rows.set([Setting(name, level, False)])) for level in levels])


def within_bounds(fitted: Fitted, figures: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """With intervals that are symmetric in log(−log S), and so stay between 0 and 1."""
    value, q = figures["estimate"].clip(upper=1), critical_value(fitted.estimate.uncertainty, alpha)
    with np.errstate(all="ignore"):
        spread = (figures["se"] / (-value * np.log(value))).where(value % 1 != 0, 0 * figures["se"])
        power = np.exp(q * spread)
    known = figures["se"].notna()
    return figures.assign(
        lower=(value**power).where(known), upper=(value ** (1 / power)).where(known)
    )
