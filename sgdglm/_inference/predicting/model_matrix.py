"""The design matrix in full, which is formed only for a user who asks for it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.new_rows import fitted_rows, read_new, table_of
from sgdglm._models.fitted import Fitted

MOST_VALUES = 250_000_000  # 2 GB


def model_matrix(
    fitted: Fitted,
    rows: Callable[[], Handle],
    newdata: Any = None,
    *,
    read_options: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Every column, aliased or not, on the fitted rows or on all of `newdata`.

    The outcomes of a multinomial model share their columns, so those are given once. An ordinal
    model has thresholds in place of the intercept, and they have no columns.
    """
    names = _names(fitted)
    if newdata is None:
        if read_options is not None:
            raise SgdglmError("read_options= is for newdata.")
        parts = fitted_rows(fitted, rows())
    else:
        formula = fitted.spec.formula
        zero = formula.zero and formula.zero._replace(offsets=())
        formula = replace(formula, offsets=(), zero=zero, absorbed=(), random=())
        spec = replace(fitted.spec, formula=formula, absorbed=())
        parts = read_new(fitted, spec, table_of(fitted, newdata, {}, read_options), "error")
    found, count = [], 0
    for index, coded in parts:
        if (count := count + len(index)) * len(names) > MOST_VALUES:
            raise SgdglmError(
                f"A model matrix of {count:,} rows or more and {len(names):,} columns is past the "
                f"limit of {MOST_VALUES:,} values. Give fewer rows at a time, as newdata."
            )
        found.append(pd.DataFrame(_filled(fitted, len(index), coded).T, index, names, copy=False))
    found = found or [pd.DataFrame(columns=names, dtype=float)]
    matrix = found[0] if len(found) == 1 else pd.concat(found)
    return matrix if (listed := _with_coefficients(fitted)).all() else matrix.loc[:, listed]


def _with_coefficients(fitted: Fitted) -> np.ndarray:
    """Which of the designs' columns have a coefficient in `params`."""
    found = [np.zeros(spec.layout.size, dtype=bool) for spec in fitted.specs]
    for coefficient in fitted.coefficients:
        if coefficient.column is not None:
            found[coefficient.design][coefficient.column.column_index] = True
    return np.concatenate(found)


def _names(fitted: Fitted) -> list[str]:
    if len(fitted.specs) > 1:
        return fitted.names
    return fitted.spec.names


def _filled(fitted: Fitted, count: int, coded: CodedRows) -> np.ndarray:
    """(column, row), for `count` rows: all of `coded`, or those that it uses."""
    matrix = np.full((sum(spec.layout.size for spec in fitted.specs), count), np.nan)
    start = 0
    for layout in (spec.layout for spec in fitted.specs):
        basis, done = Basis.identity(layout.size, layout.dense), 0
        for block in blocks(coded, layout, basis, coded.used(), expanded=True):
            at = block.rows if count == coded.size else done + np.arange(len(block.rows))
            matrix[np.ix_(start + layout.column_indices, at)] = block.matrix()
            done += len(at)
        start += layout.size
    return matrix
