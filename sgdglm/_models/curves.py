"""Survival curves, as a model of times to events offers them to predictions and margins."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_list_like
from scipy.sparse import csr_array

from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError

MOST_TIMES = 10_000
_NUMBERS = int, float, np.integer, np.floating
# From the gradients of some figures, a line each, to their variances and whether their scores
# cancel. A gradient is in θ, and then in the log of each entry of `Curves.hazard`.
CurveVariances = Callable[[csr_array], tuple[np.ndarray, np.ndarray]]


class Curves(NamedTuple):
    """`hazard` is the cumulative hazard of a row whose η is `shift`, as (stratum, time)."""

    times: np.ndarray
    hazard: np.ndarray
    shift: float

    def strata(self, block: Block) -> np.ndarray:
        codes = block.coded.absorbed
        return np.zeros(len(block.rows), int) if codes is None else codes[0].take(block.rows)

    def cumulative_hazard(self, block: Block, eta: np.ndarray) -> np.ndarray:
        """As (time, row). Survival is e to the minus that."""
        with np.errstate(divide="ignore"):
            return np.exp(np.log(self.hazard[self.strata(block)].T) + (eta - self.shift))


def checked_times(given: Any) -> np.ndarray:
    items = list(given) if is_list_like(given) else [given]
    is_time = [isinstance(t, _NUMBERS) and type(t) is not bool and 0 <= t < 1e300 for t in items]
    if not items or not all(is_time) or len(set(items)) < len(items):
        raise SgdglmError(
            "times= takes a number of 0 or more, or a list of different ones, in the units of "
            f"Surv()'s time; got {str(given)[:60]}."
        )
    if len(items) > MOST_TIMES:
        raise SgdglmError(f"times= has {len(items):,} values, past the limit of {MOST_TIMES:,}.")
    return np.array(items)
