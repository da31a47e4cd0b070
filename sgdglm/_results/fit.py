"""The result of a fit. It is thin: the work is done by functions in the layers below."""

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

    def _rows(self, data: Any = None) -> Handle:
        if data is not None:
            return Handle(data, self._handle.arrays if self._handle else {})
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
        self, newdata: Any = None, *, type: str = "response", offset: Any = None
    ) -> pd.Series:
        """Predictions on newdata's index, or on the rows used."""
        scale = choose("type", type, ["response", "link"])
        if newdata is None:
            frames = self._rows().frames(self._fitted)
        else:
            frames = prediction.new_frames(self._fitted, newdata, offset)
        return pd.concat([prediction.predicted(self._fitted, *chunk, scale) for chunk in frames])
