"""Average marginal effects on the mean, with delta-method errors.

A numeric column is moved a little each way through every term that uses it, with factors and
conditions held. A factor or a condition is set to each of its levels in every row.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import variances
from sgdglm._design.block import blocks
from sgdglm._design.chunk import Chunk
from sgdglm._design.evaluate import Scope
from sgdglm._design.levels import encode
from sgdglm._design.model import columns_of
from sgdglm._design.values import kind_of, numbers
from sgdglm._errors import SgdglmError, listed
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference.coefficients import tested
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.handle import Handle

# A central difference is most accurate at about this share of the scale on which a term bends:
# the column's spread, or near zero the value itself, down to the second share of the spread.
_STEP, _NEAR_ZERO = 1e-5, 1e-4
# A term has jumped, as floor(x) does, if it moves this many times as far one way as the other.
_JUMP = 10


def _total(fitted: Fitted, chunk: Chunk, per: np.ndarray | None = None) -> np.ndarray:
    """The weighted sum of the means, each over `per`, followed by its gradient in θ."""
    estimate, coded = fitted.estimate, fitted.spec.code(chunk)
    theta, total = estimate.theta, np.zeros(estimate.rank + 1)
    for block in blocks(coded, fitted.layout, estimate.basis, coded.used()):
        mu, slope, _ = estimate.family.means(block.eta(theta))
        weights = block.weights if per is None else block.weights / per[block.rows]
        total[0] += weights @ mu
        total[1:] += block.transposed(weights * slope)
    return total


def _value(scope: Scope, name: str, column: str, values: Any) -> Any:
    """A variable, with other values in one of its columns."""
    node = scope.model.variables[name]
    data = scope.data[list(dict.fromkeys(columns_of(node)))].copy()
    data[column] = values
    return replace(scope, data=data).variable(node)


def _by_column(value: Any) -> np.ndarray:
    return np.ascontiguousarray(np.atleast_2d(numbers(value).T))


def _slope(fitted: Fitted, scope: Scope, chunk: Chunk, column: str, users: list[str]) -> np.ndarray:
    x, used = numbers(scope.column(column)), slice(None) if chunk.rows is None else chunk.rows
    known = x[used][np.isfinite(x[used])]
    spread = (known.std() or np.abs(known).max() or 1.0) if len(known) else 1.0
    step = _STEP * np.clip(np.abs(x), _NEAR_ZERO * spread, spread)
    step = np.maximum((x + step) - x, np.spacing(np.abs(x)))  # so that x ± step is exact
    up, down = dict(chunk.numbers), dict(chunk.numbers)
    for name in users:
        here = np.array(chunk.numbers[name], dtype=float)
        ahead = _by_column(_value(scope, name, column, x + step)) - here
        behind = here - _by_column(_value(scope, name, column, x - step))
        if not np.isfinite((ahead + behind)[:, used]).all():
            raise SgdglmError(
                f"{name!r} has no derivative at some values of {column!r}, so there is no average "
                "slope. Compare predictions at two values instead."
            )
        move = np.select(
            [np.abs(ahead) > _JUMP * np.abs(behind), np.abs(behind) > _JUMP * np.abs(ahead)],
            [behind, ahead],
            (ahead + behind) / 2,
        )
        up[name], down[name] = tuple(here + move), tuple(here - move)
    per = 2 * np.nan_to_num(step, nan=1.0)  # a missing x that a term fills in does not move
    high, low = (_total(fitted, replace(chunk, numbers=moved), per) for moved in (up, down))
    return high - low


def _at_level(fitted: Fitted, chunk: Chunk, name: str, level: Any) -> Chunk:
    if name not in fitted.spec.factors:
        return replace(chunk, numbers=chunk.numbers | {name: (np.full(chunk.size, float(level)),)})
    codes = chunk.codes | {name: np.zeros(chunk.size, dtype=np.int32)}
    return replace(chunk, codes=codes, levels=chunk.levels | {name: pd.Index([level], object)})


def _at_value(scope: Scope, chunk: Chunk, column: str, users: list[str], level: Any) -> Chunk:
    for name in users:
        value = _value(scope, name, column, level)
        if name in chunk.codes:
            codes, levels = encode(value)
            chunk = replace(chunk, codes=chunk.codes | {name: codes})
            chunk = replace(chunk, levels=chunk.levels | {name: levels.values})
        else:
            chunk = replace(chunk, numbers=chunk.numbers | {name: tuple(_by_column(value))})
    return chunk


def _contrasts(
    fitted: Fitted, scope: Scope, chunk: Chunk, name: str, column: str | None, users: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each level against the baseline. `users` are other variables that read its `column`."""
    variable = fitted.spec.variables.get(name)
    levels = variable.levels if variable and variable.levels else (False, True)
    baseline = levels[variable.baseline if variable else 0]

    def total(level: Any) -> np.ndarray:
        moved = _at_level(fitted, chunk, name, level) if variable else chunk
        return _total(fitted, _at_value(scope, moved, column, users, level) if column else moved)

    reference = total(baseline)
    for level in levels:
        if level != baseline:
            yield f"{name}[T.{level}]" if name in chunk.codes else name, total(level) - reference


def _effects(fitted: Fitted, scope: Scope, chunk: Chunk) -> Iterator[tuple[str, np.ndarray]]:
    """Each effect's name and its weighted sum over a chunk, in the formula's order."""
    variables = scope.model.variables
    discrete = {
        name
        for name, node in variables.items()
        if name in chunk.codes
        or (len(chunk.numbers[name]) == 1 and _is_logical(scope.variable(node)))
    }
    readers: dict[str, list[str]] = {}
    for name, node in variables.items():
        for column in dict.fromkeys(columns_of(node)):
            readers.setdefault(column, []).append(name)
    done: set[str] = set()
    for name, node in variables.items():
        columns = list(dict.fromkeys(columns_of(node)))
        if not columns and name not in discrete:
            raise SgdglmError(
                f"A marginal effect needs {name!r} to come from a column of the data."
            )
        if name in discrete and all(_is_number(scope, c) or readers[c] == [name] for c in columns):
            yield from _contrasts(fitted, scope, chunk, name, None, [])
            continue
        for column in [column for column in columns if column not in done]:
            if _is_number(scope, column) and name in discrete:
                continue
            done.add(column)
            if _is_number(scope, column):
                users = [user for user in readers[column] if user not in discrete]
                yield column, _slope(fitted, scope, chunk, column, users)
            elif column in variables or _is_logical(scope.column(column)):
                users = [user for user in readers[column] if user != column]
                yield from _contrasts(fitted, scope, chunk, column, column, users)
            else:
                raise SgdglmError(
                    f"{column!r} enters the model only through {listed(readers[column])}, so its "
                    "levels have no contrasts. Write it as a factor, or as an interaction."
                )


def _is_number(scope: Scope, column: str) -> bool:
    return kind_of(scope.column(column)) == "number"


def _is_logical(value: Any) -> bool:
    return np.ndim(value) == 1 and kind_of(value) == "logical"


def marginal_effects(fitted: Fitted, handle: Handle, alpha: float) -> pd.DataFrame:
    check_alpha(alpha)
    if across := [name for name in fitted.spec.across_rows if name in fitted.spec.variables]:
        raise SgdglmError(
            f"{listed(across)} depends on other rows, so a row has no effect of its own. Use "
            "mean(x), sd(x) or scale(x), or add it as a column."
        )
    estimate, weight = fitted.estimate, 0.0
    totals: dict[str, np.ndarray] = {}
    for scope, chunk in handle.chunks(fitted):
        coded = fitted.spec.code(chunk)
        weight += coded.count if coded.weights is None else coded.weights[coded.used()].sum()
        with np.errstate(all="ignore"):  # rows that the fit left out may hold anything
            for name, total in _effects(fitted, scope, chunk):
                totals[name] = totals.get(name, 0) + total
    means = np.reshape(list(totals.values()), (len(totals), estimate.rank + 1)).T / weight
    means[:, ~means.any(axis=0)] = np.nan  # it moves nothing: its columns are aliased, or steps
    se = np.sqrt(variances(estimate.uncertainty.covariance, means[1:]))
    table = tested(estimate.uncertainty, means[0], se, alpha, list(totals))
    return table.reset_index(names="term")
