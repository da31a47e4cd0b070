"""Predictions, for the fitted rows or for new ones."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.basis import Basis
from sgdglm._design.block import Block, blocks
from sgdglm._design.coded import CodedRows
from sgdglm._design.evaluate import Scope, blaming
from sgdglm._design.model import OFFSET, WEIGHTS, columns_of
from sgdglm._design.spec import Spec
from sgdglm._design.syntax import Node
from sgdglm._design.values import numbers
from sgdglm._errors import SgdglmError, choose, counted, listed, unknown, warn
from sgdglm._family import Family
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference import predictive
from sgdglm._inference.coefficients import working_covariance
from sgdglm._inference.distributions import check_alpha, critical_value
from sgdglm._inference.handle import Handle
from sgdglm._sources.inputs import as_table

# A new row is outside the span of the fitted ones when the witness of aliasing gives it this much.
_OUTSIDE_SPAN = 1e-5
_TINY = np.finfo(float).smallest_subnormal

RowFunction = Callable[[Block], np.ndarray]


class Request(NamedTuple):
    scale: str
    interval: str | None
    alpha: float


def request(fitted: Fitted, scale: Any, interval: Any, alpha: Any, weights: Any) -> Request:
    """The user's options, checked before any row is read."""
    scale = choose("type", scale, ["response", "link"])
    if interval is not None:
        interval = choose("interval", interval, ["confidence", "prediction"])
        working_covariance(fitted.estimate)
    if interval == "prediction":
        predictive.distribution_of(fitted.estimate.family)
        if scale == "link":
            raise SgdglmError('A prediction interval is for a response, so type="link" has none.')
    elif weights is not None:
        raise SgdglmError('weights= matters only with interval="prediction".')
    return Request(scale, interval, check_alpha(alpha))


def by_row(fitted: Fitted, coded: CodedRows, function: RowFunction) -> np.ndarray:
    """function(block) on the rows that a frame uses. Its last axis is the rows."""
    pieces = blocks(coded, fitted.layout, fitted.estimate.basis, coded.used())
    with np.errstate(all="ignore"):
        return np.concatenate([function(block) for block in pieces], axis=-1)


def on_fitted_rows(fitted: Fitted, handle: Handle, function: RowFunction) -> pd.DataFrame:
    """A column for each row of function(block), on the labels of the rows that the fit used."""
    parts = handle.coded(fitted)
    return pd.concat([pd.DataFrame(by_row(fitted, f, function).T, index) for index, f in parts])


def linear_predictor(fitted: Fitted) -> RowFunction:
    theta = fitted.estimate.theta
    return lambda block: block.eta(theta)


def _predictor(fitted: Fitted, asked: Request) -> RowFunction:
    """The prediction; or, with an interval, the prediction, its error and the two limits."""
    estimate, family, eta_of = fitted.estimate, fitted.estimate.family, linear_predictor(fitted)
    if asked.interval is None:
        return eta_of if asked.scale == "link" else lambda block: family.means(eta_of(block)).mu
    covariance = working_covariance(estimate)
    q = critical_value(estimate.uncertainty, asked.alpha)

    def with_interval(block: Block) -> np.ndarray:
        eta, se = eta_of(block), np.sqrt(np.maximum(block.variances(covariance), 0))
        if asked.scale == "link":
            return np.array([eta, se, eta - q * se, eta + q * se])
        mu, slope, variance = family.means(eta)
        error = np.abs(slope) * se
        if asked.interval == "confidence":
            limits = np.sort([_mean_at(family, eta, eta + z * se) for z in (-q, q)], axis=0)
        else:
            known = (family, estimate.dispersion, mu, error, block.trials)
            limits = np.array([predictive.quantile(*known, z) for z in (-q, q)])
            limits[:, np.isnan(variance + block.trials)] = np.nan
        return np.array([mu, error, *limits])

    return with_interval


def _mean_at(family: Family, eta: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """The mean at a limit of eta's interval, which stops at the edge of the link's domain."""
    if family.link_function.keeps_sign:
        limit = np.where(limit * eta > 0, limit, np.sign(eta) * _TINY)
    mu = family.means(limit).mu
    if family.name == "gaussian":
        return mu
    return np.clip(mu, 0, 1 if family.is_binomial else np.inf)


def _labelled(
    fitted: Fitted, asked: Request, function: RowFunction, index: pd.Index, coded: CodedRows
) -> Any:
    """`index` labels either all of the frame's rows, or those that it uses."""
    values = np.full((1 if asked.interval is None else 4, len(index)), np.nan)
    if coded.count:
        places = coded.used() if len(index) == coded.size else slice(None)
        values[:, places] = by_row(fitted, coded, function)
    if asked.interval is None:
        return pd.Series(values[0], index)
    return pd.DataFrame(values.T, index, ["fit", "se", "lower", "upper"])


def predictions(fitted: Fitted, asked: Request, parts: Iterator[tuple[pd.Index, CodedRows]]) -> Any:
    """An iterator of a Series, or with an interval a DataFrame, for each part."""
    function = _predictor(fitted, asked)
    return (_labelled(fitted, asked, function, index, coded) for index, coded in parts)


def joined(fitted: Fitted, asked: Request, parts: Iterator[tuple[pd.Index, CodedRows]]) -> Any:
    if found := list(predictions(fitted, asked, parts)):
        return pd.concat(found)
    empty = pd.DataFrame(columns=["fit", "se", "lower", "upper"], dtype=float)
    return empty if asked.interval else pd.Series(dtype=float)


def new_rows(
    fitted: Fitted,
    asked: Request,
    newdata: Any,
    offset: Any,
    weights: Any,
    read_options: Mapping[str, Any] | None,
) -> Iterator[tuple[pd.Index, CodedRows]]:
    """New rows, a chunk at a time. Those that lack a value are not among a frame's `rows`."""
    spec = with_offset(fitted, offset)
    arrays = {} if offset is None or isinstance(offset, str) else {OFFSET: offset}
    if not (weights is None or isinstance(weights, str | Real)):
        arrays[WEIGHTS], weights = weights, WEIGHTS
    arrays = {k: np.asarray(v) if isinstance(v, list | tuple) else v for k, v in arrays.items()}
    table, reading = as_table(newdata, arrays, read_options), spec.model
    if asked.interval == "prediction" and weights is None:
        weights = _own_weights(fitted, table.columns)
    if isinstance(weights, str):
        if weights not in table.columns:
            raise unknown("column", weights, table.columns)
        # A prediction reads the offsets' columns as numbers, and so it will this one.
        reading = replace(reading, offsets=(*reading.offsets, Node("column", weights, (), weights)))
    if spec.across_rows:
        warn(
            f"{listed(spec.across_rows)} depends on other rows, so it is worked out afresh on the "
            "new data."
        )

    def parts() -> Iterator[tuple[pd.Index, CodedRows]]:
        try:
            table.prepare(reading, predicting=True)
            for data in table.chunks(reading.columns(predicting=True)):
                coded = spec.code_new_rows(data, table.arrays)
                _check_span(fitted, coded)
                if weights is not None:
                    scope = Scope(reading, data, table.arrays)
                    coded = replace(coded, weights=_weights(scope, weights))
                yield data.index, coded
        finally:
            table.close()

    return parts()


def _own_weights(fitted: Fitted, columns: list[str]) -> str | None:
    """The column that weighted the fit. A new response's spread depends on its weight."""
    model = fitted.spec.model
    has_trials = fitted.family.is_binomial and model.response.value == "cbind"
    if not has_trials and model.weights is None:
        return None
    if not has_trials and model.weights is not None and model.weights.value in columns:
        return str(model.weights.value)
    what = "number of trials" if fitted.family.is_binomial else "prior weight"
    raise SgdglmError(
        f"A prediction interval needs each new row's {what}. Give weights=, as a number, a "
        "column's name or an array."
    )


def _weights(scope: Scope, weights: Any) -> np.ndarray:
    if isinstance(weights, str):
        with blaming(Node("column", weights, (), weights)):
            weights = numbers(scope.column(weights))
    values = np.full(len(scope.data), weights, dtype=float)
    if len(bad := values[(values <= 0) | np.isinf(values)]):
        raise SgdglmError(
            f"weights must be positive and finite, but are not in {counted(len(bad), 'row')}, "
            f"such as {bad[0]:g}."
        )
    return values


def with_offset(fitted: Fitted, offset: Any) -> Spec:
    """The specification with `offset` in place of the fit's own offset= argument."""
    model = fitted.spec.model
    given = [node for node in model.offsets if node.kind == "column"]
    if offset is None:
        if any(OFFSET in columns_of(node) for node in given):
            raise SgdglmError(
                "The fit's offset was an array, so predict needs offset= for the new rows."
            )
        return fitted.spec
    if not given:
        where = "is in its formula, and is taken from the new data" if model.offsets else "is none"
        raise SgdglmError(f"offset= can't be used: the fit's offset {where}.")
    name = offset if isinstance(offset, str) else OFFSET
    offsets = (*model.offsets[:-1], Node("column", name, (), name))
    return replace(fitted.spec, model=replace(model, offsets=offsets))


def _check_span(fitted: Fitted, coded: CodedRows) -> None:
    if fitted.estimate.witness is None:
        return
    layout = fitted.spec.layout
    witness = fitted.estimate.witness[layout.positions]
    pieces = blocks(coded, layout, Basis.identity(layout.size, layout.dense), coded.used())
    if count := sum(int((np.abs(block.times(witness)) > _OUTSIDE_SPAN).sum()) for block in pieces):
        warn(
            f"The prediction for {counted(count, 'row')} depends on an aliased coefficient, which "
            "the data could not estimate. It is taken as zero."
        )
