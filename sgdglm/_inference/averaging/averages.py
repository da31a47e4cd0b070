"""What margins and marginal effects share: their sweeps, and the way from totals to a table."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.reading.chunk import Chunk
from sgdglm._errors import counted, warn
from sgdglm._inference import joint_errors, withheld
from sgdglm._inference.averaging.distinct_values import variable_named
from sgdglm._inference.averaging.gradients import delta_variances
from sgdglm._inference.averaging.grid import Axis, crossed, settings
from sgdglm._inference.averaging.population import Population
from sgdglm._inference.averaging.scenarios import Scenario, scenarios
from sgdglm._inference.averaging.totals import ALIASED, Totals, stacked
from sgdglm._inference.handle import ChunkSweeper, Handle, Sum
from sgdglm._inference.predicting.means import NOTHING, MeanFunction
from sgdglm._kernels.threads import serial_blas
from sgdglm._models.fitted import Fitted
from sgdglm._sources.source import folded

FIGURES = ("estimate", "se", "statistic", "pvalue", "lower", "upper")
_MOST_NAMED = 4


def _on_chunk(
    means: MeanFunction, function: Callable[[Scenario], Sum], scope: Scope, chunk: Chunk
) -> Sum | None:
    """None if the fit dropped every row of the chunk, with its absorbed level."""
    with np.errstate(all="ignore"), serial_blas():
        return folded(map(function, scenarios(means, scope, chunk)), operator.add)


class Sweeper(NamedTuple):
    """Adds up a function over the fitted rows, wherever they are."""

    means: MeanFunction
    chunks: ChunkSweeper | Callable[..., Any]

    def __call__(self, function: Callable[[Scenario], Sum]) -> Sum:
        total: Sum | None = self.chunks(partial(_on_chunk, self.means, function))
        assert total is not None
        return total

    def for_errors(self, fitted: Fitted, lines: int) -> "Sweeper":
        """With gradients in the extras too, if any, for a table within the limit."""
        is_wanted = fitted.extras.size > 0 and fitted.estimate.uncertainty.covariance.known
        if not is_wanted or lines > joint_errors.most_figures(fitted):
            return self
        return self._replace(means=replace(self.means, in_extras=True))


@contextmanager
def sweeping(
    fitted: Fitted, handle: Handle | Population, means: MeanFunction, over: Sequence[str]
) -> Iterator[Sweeper]:
    """`over` are the names that define the groups. The model need not use them."""
    known = fitted.spec.formula.columns()
    also = [name for name in over if name not in known and not variable_named(fitted.spec, name)]
    with handle.sweeping(fitted, also) as chunks:
        yield Sweeper(replace(means, on_new_rows=isinstance(handle, Population)), chunks)


def at_settings(
    rows: Scenario,
    axes: Sequence[Axis],
    at_one: Callable[[Scenario], Totals],
    at_levels: Callable[[Scenario, str, Sequence[Any]], Totals],
) -> Totals:
    """Totals at each combination of the axes' values, the first varying slowest.

    The factor with the most levels is set last, when `at_levels` can take them all at once.
    """
    sizes = [len(axis.values) for axis in axes]
    factors = [k for k, axis in enumerate(axes) if axis.variable in rows.means.spec.factors]
    if not factors:
        return stacked([at_one(rows.set(each)) for each in settings(axes)])
    k = max(factors, key=sizes.__getitem__)
    name, levels = str(axes[k].variable), axes[k].levels
    others = settings([*axes[:k], *axes[k + 1 :]])
    found = stacked([at_levels(rows.set(each), name, levels) for each in others])
    lines = np.arange(len(found)).reshape(*sizes[:k], *sizes[k + 1 :], sizes[k], -1)
    return found.take(np.moveaxis(lines, -2, k).ravel())


def labels(
    fitted: Fitted, *frames: pd.DataFrame, terms: Sequence[str] | None = None
) -> pd.DataFrame:
    """A table's first columns: the term if any, then the frames' columns, then any outcome."""
    first = {} if terms is None else {"term": pd.Series(terms)}
    outcomes = fitted.likelihood.outcomes
    last = {} if outcomes is None else {"outcome": pd.Series(outcomes)}
    middle = crossed(*frames, reserved=[*FIGURES, *first, *last])
    ends = [pd.DataFrame(end or None, None if end else [0]) for end in (first, last)]
    return crossed(ends[0], middle, ends[1])


def _named(table: pd.DataFrame, which: np.ndarray, noun: str) -> str:
    """Some lines of a table, for a warning."""
    if table.columns.empty:
        return f"the {noun}"
    count, shown = int(which.sum()), table[which].head(_MOST_NAMED).astype(object)
    lines = [
        ", ".join(repr(v) if k == "term" else f"{k} = {v!r}" for k, v in line.items())
        for line in shown.to_dict("records")
    ]
    return f"{counted(count, noun)} ({'; '.join(lines)}{'; ...' * (count > len(lines))})"


def _variances(
    fitted: Fitted, gradient: csr_array, noun: str, rows: joint_errors.FittedRows | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each line's variance, and whether its scores cancel."""
    covariance, (lines, size) = fitted.estimate.uncertainty.covariance, gradient.shape
    if covariance.known and (rows is None or not fitted.extras.size):
        under = partial(delta_variances, gradients=gradient)
        return (found := under(covariance)), withheld.is_cancelling(fitted, found, under)
    if rows is not None and size > fitted.estimate.rank:
        return joint_errors.joint_variances(fitted, rows, gradient)
    if covariance.known:
        warn(f"These {noun}s have no standard errors. {joint_errors.past_the_limit(fitted)}")
    return np.full(lines, np.nan), np.zeros(lines, dtype=bool)


def estimates_and_errors(
    fitted: Fitted,
    averages: Totals,
    table: pd.DataFrame,
    noun: str,
    rows: joint_errors.FittedRows | None,
    known: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates and their errors, with NaN and a warning for those that don't hold.

    The fitted `rows` give the errors of any extras in η. They are None if the extras cancel.
    `known` is what `_variances` gives, where the model has worked that out itself.
    """
    aliased, estimate = averages.flags[:, ALIASED], fitted.estimate
    invalid = ~np.isfinite(averages.value) & ~aliased
    value = np.where(aliased | invalid, np.nan, averages.value)
    value[np.abs(value) < NOTHING] = 0
    if known is None:
        with np.errstate(all="ignore"):
            variances, cancelling = _variances(fitted, averages.gradient, noun, rows)
    else:
        variances, cancelling = known
    variances[np.isnan(value) | averages.separated] = np.nan
    cancelling &= ~np.isnan(variances)
    if aliased.any():
        withheld.warn_of_aliasing(_named(table, aliased, noun))
    if invalid.any():
        warn(
            f"There is no estimate of {_named(table, invalid, noun)}: some rows then have no valid "
            f"mean under the {estimate.family.link} link."
        )
    if (separated := averages.separated & ~np.isnan(value)).any():
        withheld.warn_of_separation(_named(table, separated, noun))
    if cancelling.any():
        variances[cancelling] = np.nan
        withheld.warn_of_cancelling(_named(table, cancelling, noun))
    if (negative := withheld.is_negative(fitted, variances)).any():
        withheld.warn_of_negative(_named(table, negative, noun))
    withheld.warn_of_edge(fitted)
    return value, withheld.standard_errors(fitted, variances)


def warn_of_dropped_rows(fitted: Fitted, noun: str) -> None:
    """An average over the rows that the fit kept may be far from the one over all of the data."""
    if dropped := sum(fitted.extras.rows_dropped.values()):
        warn(
            f"Each {noun} is an average over only the {fitted.estimate.nobs:,} rows that the fit "
            f"used. It leaves out {counted(dropped, 'row')} that the absorbed factors cost, so it "
            "may not hold for the data as a whole. To average over them all, move the factor "
            "before the bar."
        )
