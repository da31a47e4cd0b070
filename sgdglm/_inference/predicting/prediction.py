"""Predictions, for the fitted rows or for new ones."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from sgdglm._design.formula.binding import OFFSET, WEIGHTS
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError, choose, counted
from sgdglm._inference import withheld
from sgdglm._inference.coefficients import working_covariance
from sgdglm._inference.distributions import check_alpha, critical_value
from sgdglm._inference.estimability import outside_span
from sgdglm._inference.joint_errors import FittedRows
from sgdglm._inference.predicting.joint_rows import with_variances
from sgdglm._inference.predicting.means import NOTHING, MeanFunction
from sgdglm._inference.predicting.new_rows import (
    Parts,
    own_weights,
    read_new,
    table_of,
    with_offset,
)
from sgdglm._models import limits
from sgdglm._models.curves import Curves
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.likelihoods.likelihood import Sloped
from sgdglm._objectives.predictors import Linear

_TINY = np.finfo(float).smallest_subnormal
_FIELDS = ["fit", "se", "lower", "upper"]
_ONLY_FOR = {"class": "multinomial and ordinal", "zero": "zero-inflated and hurdle"}


class Request(NamedTuple):
    """The options of `predict`."""

    scale: str
    interval: str | None
    alpha: float
    unseen: str = "error"
    curves: Curves | None = None  # for survival


def request(
    fitted: Fitted,
    scale: Any,
    interval: Any,
    alpha: Any,
    weights: Any,
    unseen: Any = "error",
    times: Any = None,
) -> Request:
    """The user's options, checked before any row is read."""
    scale = choose("type", scale, ["response", "link", *_ONLY_FOR, "survival"])
    if (scale == "survival") != (times is not None):
        raise SgdglmError('type="survival" and times= go together.')
    curves = None if times is None else fitted.model.curves(fitted, times, 'type="survival"')
    if curves is None and scale not in fitted.likelihood.scales:
        raise SgdglmError(
            f'type="{scale}" is for {_ONLY_FOR[scale]} models, not the {fitted.family.name} family.'
        )
    if interval is not None:
        interval = choose("interval", interval, ["confidence", "prediction"])
        _check_interval(fitted, scale, interval)
    if interval != "prediction" and weights is not None:
        raise SgdglmError('weights= matters only with interval="prediction".')
    if weights is not None:
        fitted.require(limits.PREDICTION_WEIGHTS)
    return Request(
        scale, interval, check_alpha(alpha), choose("unseen", unseen, ["error", "nan"]), curves
    )


def _check_interval(fitted: Fitted, scale: str, interval: str) -> None:
    working_covariance(fitted.estimate)
    fitted.require(limits.INTERVAL)
    if scale == "survival":
        raise SgdglmError("For an interval on survival, set each column in margins(at=, times=).")
    if scale == "class":
        raise SgdglmError('A class has no interval. Its probability has, under type="response".')
    if interval == "prediction":
        fitted.require(limits.PREDICTION_INTERVAL)
        if scale != "response":
            raise SgdglmError(
                f'A prediction interval is for a response, so type="{scale}" has none.'
            )


def new_rows(
    fitted: Fitted,
    asked: Request,
    newdata: Any,
    offset: Any,
    weights: Any,
    read_options: Mapping[str, Any] | None,
) -> Parts:
    """The rows of `newdata`, with the weights that a prediction interval needs."""
    spec = with_offset(fitted, offset)
    table = table_of(fitted, newdata, {OFFSET: offset, WEIGHTS: weights}, read_options)
    if not (weights is None or isinstance(weights, str | Real)):
        weights = WEIGHTS
    takes_weights = fitted.refusal(limits.PREDICTION_WEIGHTS) is None
    if asked.interval == "prediction" and weights is None and takes_weights:
        weights = own_weights(fitted, table.columns)
    return read_new(fitted, spec, table, asked.unseen, weights)


@dataclass
class _Predictor:
    """Predictions for one part after another, counting the rows that call for a warning."""

    fitted: Fitted
    asked: Request
    means: MeanFunction
    flagged: Counter[str] = field(default_factory=Counter)
    # If extras add to the errors: the variance of each of the part's η, and whether it cancels.
    joint: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def columns(self) -> list[Any] | None:
        """The labels of a row's predictions, if it has several."""
        if self.asked.curves is not None:
            return list(self.asked.curves.times.tolist())
        if self.asked.scale == "link":
            links = self.fitted.arrangement.links
            return [link.name for link in links] if len(links) > 1 or links[0].name else None
        outcomes = self.fitted.likelihood.outcomes
        return None if outcomes is None else list(outcomes)

    def part(self, index: pd.Index, coded: CodedRows) -> Any:
        """`index` labels either all of the rows, or those that are used."""
        fields, columns = 1 if self.asked.interval is None else 4, self.columns
        values = np.full((fields, len(columns or [None]), len(index)), np.nan)
        if coded.count:
            with np.errstate(all="ignore"):
                values[..., coded.used() if len(index) == coded.size else slice(None)] = (
                    self._values(coded)
                )
        return _labelled(self.asked, values, index, columns)

    def _values(self, coded: CodedRows) -> np.ndarray:
        blocks = self.fitted.linear(coded, links=self.asked.scale == "link")
        values = np.concatenate([self._on_block(linear) for linear in blocks], axis=-1)
        separation, aliasing = self.means.non_estimable
        if aliasing is not None:
            self.flagged["aliased"] += int(outside_span(self.fitted, aliasing, coded).sum())
        if separation is not None and self.asked.interval is not None:
            separated = separation.moves(coded).beyond()
            values[1:, :, separated] = np.nan
            self.flagged["separated"] += int(separated.sum())
        return values

    def _on_block(self, linear: Linear) -> np.ndarray:
        """(field, quantity, row): the prediction, and with an interval its error and limits."""
        raw, scale = linear.eta(self.means.theta), self.asked.scale
        if self.asked.curves is not None:
            return np.exp(-self.asked.curves.cumulative_hazard(linear.block, raw[0]))[None]
        if scale == "link":
            ones = np.eye(len(raw))[..., None]
            eta, found = raw, Sloped(raw, np.broadcast_to(ones, (len(raw), *raw.shape)))
        else:
            eta, likelihood = self.means.bounded(raw), self.means.likelihood
            found = likelihood.zero(eta) if scale == "zero" else likelihood.means(eta)
        values = found.value[None]
        if self.asked.interval is not None:
            values = self._with_interval(linear, eta, found)
        if scale != "link" and (unexposed := np.isneginf(raw).any(axis=0)).any():
            values[:, np.abs(found.value) * unexposed + ~unexposed < NOTHING] = 0
        return values

    def _with_interval(self, linear: Linear, eta: np.ndarray, found: Sloped) -> np.ndarray:
        fitted, asked, value = self.fitted, self.asked, found.value
        covariance = fitted.estimate.uncertainty.covariance
        q = critical_value(fitted.estimate.uncertainty, asked.alpha)
        # A lone mean of a lone η takes its interval from η's, as its slope may be zero to rounding.
        on_eta = found.slopes.shape[:2] == (1, 1) and asked.scale == "response"
        slopes = np.ones((1, 1, 1)) if on_eta else found.slopes
        under = partial(fitted.extras.variances, linear, slopes)
        if self.joint is None:
            variances = under(covariance)
            cancelling = withheld.is_cancelling(fitted, variances, under)
        else:
            variances, cancelling = (each[None, linear.block.rows] for each in self.joint)
        self.flagged["cancelling"] += int(cancelling.any(axis=0).sum())
        variances = np.where(cancelling, np.nan, variances)
        negative = withheld.is_negative(fitted, variances)
        self.flagged["negative"] += int(negative.any(axis=0).sum())
        root = withheld.standard_errors(fitted, variances)
        se, sides = np.abs(found.slopes[:, 0]) * root if on_eta else root, np.array([[[-q]], [[q]]])
        if asked.interval == "prediction":
            ends = fitted.model.prediction_limits(fitted, linear, eta, se[0], q)[:, None]
        elif on_eta:
            ends = np.sort([[_mean_at(fitted, eta[0], end[0])] for end in eta + sides * root], 0)
        elif asked.scale == "link":
            ends = value + sides * se
        elif asked.scale == "response" and fitted.likelihood.outcomes is None:
            ends = value * np.exp(sides * np.where(value > 0, se / value, 0))
        else:
            spread = value * (1 - value)
            ends = expit(logit(value) + sides * np.where(spread > 0, se / spread, 0))
        return np.array([value, se, *np.where(np.isnan(se), np.nan, ends)])

    def warn(self) -> None:
        rows = {cause: counted(count, "row") for cause, count in (+self.flagged).items()}
        if "aliased" in rows:
            withheld.warn_of_aliased_as_zero(f"prediction for {rows['aliased']}")
        if "separated" in rows:
            withheld.warn_of_separation(f"the prediction for {rows['separated']}")
        if "cancelling" in rows:
            withheld.warn_of_cancelling(f"the prediction for {rows['cancelling']}")
        if "negative" in rows:
            withheld.warn_of_negative(f"the prediction for {rows['negative']}")
        if self.asked.interval is not None:
            withheld.warn_of_edge(self.fitted)


def _mean_at(fitted: Fitted, eta: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """The mean at a limit of eta's interval, which stops at the edge of the link's domain."""
    family = fitted.estimate.family
    if family.link_function.keeps_sign:
        limit = np.where(limit * eta > 0, limit, np.sign(eta) * _TINY)
    return np.clip(fitted.likelihood.means(limit[None]).value[0], *family.mean_range)


def _labelled(asked: Request, values: np.ndarray, index: pd.Index, columns: Any) -> Any:
    if asked.scale == "class":
        likeliest = np.where(np.isnan(values[0, 0]), -1, values[0].argmax(axis=0))
        return pd.Series(columns).reindex(likeliest).set_axis(index)
    if asked.interval is None:
        one = columns is None
        return pd.Series(values[0, 0], index) if one else pd.DataFrame(values[0].T, index, columns)
    labels = _FIELDS if columns is None else pd.MultiIndex.from_product([_FIELDS, columns])
    return pd.DataFrame(values.reshape(len(labels), len(index)).T, index, labels)


def reads_fitted_rows(fitted: Fitted, asked: Request) -> bool:
    """Whether predictions for new rows need the fitted ones too."""
    return asked.interval is not None and fitted.extras.size > 0


def predictions(fitted: Fitted, asked: Request, parts: Parts, rows: FittedRows) -> Iterator[Any]:
    """A Series or a DataFrame for each part. Any warning comes once, after the last."""
    predictor = _Predictor(fitted, asked, MeanFunction.of(fitted))
    if reads_fitted_rows(fitted, asked):
        for index, coded, joint in with_variances(fitted, parts, rows):
            predictor.joint = joint
            yield predictor.part(index, coded)
    else:
        yield from (predictor.part(index, coded) for index, coded in parts)
    predictor.warn()


def joined(fitted: Fitted, asked: Request, parts: Parts, rows: FittedRows) -> Any:
    if found := list(predictions(fitted, asked, parts, rows)):
        return pd.concat(found)
    nothing = CodedRows(0, (), np.empty((0, 0), dtype=np.int32), *[None] * 5)
    return _Predictor(fitted, asked, MeanFunction.of(fitted)).part(pd.RangeIndex(0), nothing)
