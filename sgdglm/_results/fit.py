"""The result of a fit. It is thin: the work is done by functions in the layers below."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError, choose, warn
from sgdglm._fitting.options import flag
from sgdglm._inference import coefficients, mle, prediction
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.fitted import Fitted, Handle
from sgdglm._reports.report import report
from sgdglm._reports.summary import Summary
from sgdglm._results import context, storage
from sgdglm._results.call import handle_on

_GLANCE = ["nobs", "df_resid", "deviance", "null_deviance", "dispersion", "llf", "aic", "bic"]
_GLANCE += ["theta", "method", "passes", "converged", "distance_to_mle"]


class Fit:
    """A fitted model, as `sgdglm()` and `load()` return it."""

    def __init__(
        self, fitted: Fitted, handle: Handle | None, compared: mle.Mle | None = None
    ) -> None:
        self._fitted, self._handle, self._compared = fitted, handle, compared
        self._estimate = fitted.estimate

    def __repr__(self) -> str:
        formula = self._fitted.spec.model.formula
        return f"<sgdglm fit of {formula[:200]!r}: {self._estimate.family}, {self.nobs:,} rows>"

    def __getstate__(self) -> tuple[Any, ...]:
        return (*context.detached(self._fitted), self._compared)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        fitted, names, compared = state
        Fit.__init__(self, context.attached(fitted, names), None, compared)

    def _rows(self, data: Any = None) -> Handle:
        if data is not None:
            return handle_on(self._fitted, data, self._handle.arrays if self._handle else {})
        if self._handle is None:
            raise SgdglmError(
                "This needs the fitted rows, which a saved fit does not keep. Pass them as data=."
            )
        return self._handle

    @cached_property
    def _table(self) -> pd.DataFrame:
        return coefficients.table(self._fitted)

    def _column(self, name: str) -> pd.Series:
        return self._table[name].rename(None).copy()

    @property
    def params(self) -> pd.Series:
        """The estimates; NaN where a column is aliased."""
        return self._column("estimate")

    @property
    def bse(self) -> pd.Series:
        """The standard errors; NaN where the fit has no intervals."""
        return self._column("se")

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self._column("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided; NaN where a column is aliased or separated."""
        return self._column("pvalue")

    @property
    def nobs(self) -> int:
        """The rows used. Those of zero weight don't count."""
        return self._estimate.nobs

    @property
    def df_resid(self) -> int:
        """The rows used, less the coefficients estimated."""
        return self._estimate.df_resid

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._estimate.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if the model has one, and the offset."""
        return self._estimate.null_deviance

    @property
    def dispersion(self) -> float:
        """Pearson's χ² over `df_resid`; 1 for the binomial, Poisson and negative binomial."""
        return self._estimate.dispersion

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for the quasi families and the Tweedie."""
        return self._estimate.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated dispersion or theta counts as a parameter."""
        return 2 * self._estimate.parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion, from the log-likelihood."""
        return float(np.log(self.nobs)) * self._estimate.parameters - 2 * self.llf

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape, given or estimated; None for other families."""
        family = self._estimate.family
        return family.shape if family.name == "negative_binomial" else None

    @property
    def method(self) -> str:
        """The method that was used."""
        return self._estimate.run.method

    @property
    def learning_rate(self) -> float | pd.DataFrame:
        """A number or a matrix, on the standardized columns unless `standardize=False`."""
        return coefficients.learning_rate(self._fitted)

    @property
    def passes(self) -> int:
        """Passes over the data, without the sweeps that chose the rate or the start."""
        return self._estimate.run.passes

    @property
    def converged(self) -> bool:
        """Whether the fit is within `tol` of the MLE, or as near as its method's theory allows."""
        return self._estimate.run.converged

    @property
    def distance_to_mle(self) -> float:
        """The Mahalanobis distance from the estimates to the MLE, in standard errors."""
        return self._estimate.run.distance

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means, on the rows used."""
        return self.predict()

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return coefficients.covariance(self._fitted)

    def conf_int(self, alpha: float = 0.05, *, method: str = "wald") -> pd.DataFrame:
        """Confidence intervals, as the columns `lower` and `upper`."""
        choose("method", method, ["wald"])
        return coefficients.wald_intervals(self._fitted, alpha)

    def _mle(self, data: Any) -> mle.Mle:
        if self._compared is None:
            self._compared = mle.fit_mle(self._fitted, self._rows(data))
        return self._compared

    def compare_mle(self, *, data: Any = None) -> pd.DataFrame:
        """Our estimates and 95% intervals beside statsmodels' MLE, which is fitted once."""
        found = self._mle(data)
        if found.failure:
            warn(found.failure)
        return mle.comparison(self._fitted, found)

    def summary(
        self,
        compare: bool | str = "auto",
        *,
        exponentiate: bool = False,
        alpha: float = 0.05,
        data: Any = None,
    ) -> Summary:
        """The table of coefficients, and what was fitted and how.

        Args:
            compare: Whether to show statsmodels' MLE. `"auto"` does if it is quick.
            exponentiate: Show odds ratios or rate ratios.
            alpha: One minus the intervals' level.
            data: The fitted rows, for the comparison on a saved fit.
        """
        check_alpha(alpha)
        beside: mle.Mle | str | None = None
        if compare != "auto" and not flag("compare", compare):
            pass
        elif compare != "auto" or self._compared is not None:
            beside = self._mle(data)
        elif not mle.is_quick(self._fitted):
            beside = (
                mle.too_large(self._fitted)
                or "not run on a design this large; summary(compare=True) runs it"
            )
        elif self._handle is None and data is None:
            beside = "not run, since a saved fit has no rows; summary(data=...) runs it"
        else:
            beside = self._mle(data)
        return Summary(report(self._fitted, beside, flag("exponentiate", exponentiate), alpha))

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "response",
        interval: str | None = None,
        alpha: float = 0.05,
        offset: Any = None,
        weights: Any = None,
        read_options: Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> Any:
        """Predictions on newdata's index, or on the rows used; NaN where a value is missing.

        Args:
            newdata: Anything that `sgdglm()` takes as data.
            type: `"response"` for the mean, or `"link"` for the linear predictor.
            interval: `"confidence"` for the mean, or `"prediction"` for a new response.
            alpha: One minus the interval's level.
            offset: In place of the fit's `offset=`: a column's name, or an array.
            weights: For a prediction interval, the new rows' prior weights or binomial trials: a
                number, a column's name or an array. By default, the fit's own column.
            read_options: For a CSV file, as in `sgdglm()`.
            data: The fitted rows, for a saved fit without `newdata`.

        Returns:
            A Series; with an interval, a DataFrame of `fit`, `se`, `lower` and `upper`, in which
            `se` is the standard error of `fit`.
        """
        fitted = self._fitted
        asked = prediction.request(fitted, type, interval, alpha, weights)
        if newdata is None:
            if any(value is not None for value in (offset, weights, read_options)):
                raise SgdglmError("offset=, weights= and read_options= are for newdata.")
            frames = self._rows(data).frames(fitted)
        elif data is not None:
            raise SgdglmError("Give newdata or data=, not both.")
        else:
            frames = prediction.new_frames(fitted, asked, newdata, offset, weights, read_options)
        return prediction.joined(fitted, asked, frames)

    def predict_chunks(
        self,
        source: Any,
        *,
        type: str = "response",
        interval: str | None = None,
        alpha: float = 0.05,
        offset: Any = None,
        weights: Any = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> Iterator[Any]:
        """What `predict` gives, a chunk at a time as `source` is read, for data that don't fit."""
        asked = prediction.request(self._fitted, type, interval, alpha, weights)
        frames = prediction.new_frames(self._fitted, asked, source, offset, weights, read_options)
        return prediction.predictions(self._fitted, asked, frames)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row a coefficient: `term`, `estimate`, `se`, `statistic`, `pvalue`, `lower`, `upper`.

        Args:
            alpha: One minus the intervals' level.
            exponentiate: Give odds ratios or rate ratios, with delta-method errors.
        """
        table = coefficients.table(self._fitted, alpha)
        if flag("exponentiate", exponentiate):
            table = coefficients.exponentiated(table)
        return table.reset_index(names="term")

    def glance(self) -> pd.DataFrame:
        """One row of the fit's figures, under the names of its attributes."""
        figures = {name: getattr(self, name) for name in _GLANCE}
        return pd.DataFrame([figures]).astype({"theta": float})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, without its rows, as one JSON file that `load` reads."""
        storage.save(path, self._fitted, self._compared)
