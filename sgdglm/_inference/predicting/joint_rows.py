"""The variance of each row's η, where absorbed effects add to its error."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError
from sgdglm._inference import joint_errors
from sgdglm._inference.averaging.gradients import by_rows
from sgdglm._inference.predicting.new_rows import Parts
from sgdglm._models.fitted import Fitted


def with_variances(
    fitted: Fitted, parts: Parts, rows: joint_errors.FittedRows
) -> Iterator[tuple[pd.Index, CodedRows, tuple[np.ndarray, np.ndarray]]]:
    """Each part, with its rows' variances and whether their scores cancel.

    All the parts are read first, so that too many rows are refused before any long work.
    """
    held, count = [], 0
    for index, coded in parts:
        held.append((index, coded))
        if (count := count + coded.count) > joint_errors.most_figures(fitted):
            raise SgdglmError(
                f"There are too many rows for interval=. {joint_errors.past_the_limit(fitted)}"
            )
    lines = [line for _, coded in held if coded.count for line in _gradients(fitted, coded)]
    gradients = sparse.vstack(lines, format="csr") if lines else sparse.csr_array((0, 1))
    found, first = joint_errors.joint_variances(fitted, rows, gradients), 0
    for index, coded in held:
        own = np.zeros(coded.size), np.zeros(coded.size, dtype=bool)
        for by_row, values in zip(own, found, strict=True):
            by_row[coded.used()] = values[first : first + coded.count]
        first += coded.count
        yield index, coded, own


def _gradients(fitted: Fitted, coded: CodedRows) -> Iterator[sparse.csr_array]:
    """A line for each row that is used: the gradient of its η, in θ and then in the extras."""
    rank, extras = fitted.estimate.rank, fitted.extras
    for linear in fitted.linear(coded):
        rows = linear.block.rows
        indices, dense, columns, values = linear.entries(np.ones((1, len(rows))))
        effects = rank + extras.indices(coded, rows)
        every = np.vstack([np.broadcast_to(indices[:, None], dense.shape), columns, effects])
        yield by_rows(every, np.vstack([dense, values, np.ones(effects.shape)]), rank + extras.size)
