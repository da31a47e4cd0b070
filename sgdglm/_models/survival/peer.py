"""statsmodels' PHReg and ConditionalLogit, for comparison only."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.fitted import Fitted
from sgdglm._models.peer import Peer, check_distance, checked_scores, in_place_of
from sgdglm._models.survival.baseline import baseline_of
from sgdglm._models.survival.cells import Cells
from sgdglm._models.survival.matched_sets import ConditionalLikelihood, SetScores
from sgdglm._models.survival.partial_likelihood import PartialLikelihood
from sgdglm._objectives.objective import Detail
from sgdglm._sources.source import Source

# Both loop in Python. One of PHReg's event times, and one step of ConditionalLogit's recursion,
# take as long in all as this many rows × columns² of statsmodels' GLM.
_EVENT_TIME, _RECURSION_STEP = 4e5, 1e5
# ConditionalLogit recurses once for each row of a set, on Python's stack.
_LARGEST_SET = 400


def _peer(fitted: Fitted, fit: Callable[[Fitted, Source], Scores], work: float) -> Peer | str:
    if not (rank := fitted.estimate.rank):
        return "there are no coefficients to compare"
    return Peer(fit, 10 + work / fitted.estimate.nobs / rank**2)


def of_cox(fitted: Fitted) -> Peer | str:
    formula = fitted.spec.formula
    if formula.weights or formula.frequencies:
        return "statsmodels' PHReg takes no weights."
    return _peer(fitted, _fit_cox, _EVENT_TIME * len(baseline_of(fitted.extras).hazard))


def _block_arrays(cells: Cells, shift: float, block: Block) -> list[np.ndarray]:
    """With cells for times. PHReg counts a row as at risk at its entry, which is so put later."""
    entry, last, is_event = cells.locate(block.coded, block.rows)
    strata = np.searchsorted(cells.starts, last, "right") - 1
    entry = cells.starts[strata] if entry is None else entry
    offset = 0 * last if block.offset is None else block.offset - shift
    return [
        np.vstack([entry + 0.25, last + 0.5 * ~is_event, is_event, strata, offset, block.matrix()])
    ]


def _fit_cox(fitted: Fitted, source: Source) -> Scores:
    from statsmodels.duration.hazard_regression import PHReg

    warnings.simplefilter("ignore")  # again, since its import puts filters in front of the caller's
    loss = fitted.objective(source)
    assert isinstance(loss, PartialLikelihood)
    rows = np.hstack(
        loss.source.reduce(partial(_block_arrays, loss.cells, loss.shift), expanded=True)
    )
    rows = rows[:, rows[1] >= rows[0] + 0.5]  # the others are in no risk set
    entry, time, status, strata, offset = rows[:5]
    found = PHReg(time, rows[5:].T, status, entry, strata, offset, fitted.options.ties).fit()
    return checked_scores(fitted.estimate, loss, found.params, found.cov_params())


def of_sets(
    fitted: Fitted, sets: int, largest: int, loss_on: Callable[[Source], ConditionalLikelihood]
) -> Peer | str:
    if largest > _LARGEST_SET:
        return f"statsmodels' ConditionalLogit can't be run on a set of over {_LARGEST_SET} rows."

    def fit(fitted: Fitted, source: Source) -> Scores:
        from statsmodels.discrete.conditional_models import ConditionalLogit

        warnings.simplefilter("ignore")
        loss = loss_on(source)
        starts, x, y, offset, *_ = loss.sets
        groups = np.arange(len(starts) - 1).repeat(np.diff(starts))
        extra = {"offset": offset} if offset.any() else {}
        found = ConditionalLogit(y, x, groups=groups, **extra).fit(method="newton", disp=False)
        check_distance(at := loss.sums(found.params, Detail.INFORMATION), 1.0)
        theirs = in_place_of(fitted.estimate, found.params, found.cov_params())
        return SetScores(replace(theirs, information=at.information), loss)

    return _peer(
        fitted, fit, _RECURSION_STEP * sets * largest**2 / 2 * (1 + fitted.estimate.rank / 4)
    )
