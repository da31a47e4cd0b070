"""The result of a fit. It is thin: the work is done by functions in the layers below.

Those that a plain fit doesn't need are imported when they are first used.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm import _inference
from sgdglm._errors import SgdglmError, choose, warn
from sgdglm._fitting.checks import flag
from sgdglm._inference import coefficients
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.handle import Handle, LazyRowsChanged
from sgdglm._models.absorbed.effects import effects_of, fixed_effects
from sgdglm._models.fitted import Fitted
from sgdglm._models.path import path_of
from sgdglm._reports.summary import Summary
from sgdglm._results import context
from sgdglm._results.call import callers_names, handle_on, with_new_rows
from sgdglm._results.keywords import checking_methods
from sgdglm._results.update import update

_GLANCE = ["nobs", "df_resid", "deviance", "null_deviance", "dispersion", "llf", "aic", "bic"]
_GLANCE += ["theta", "method", "passes", "converged", "distance_to_mle"]

Names = str | Sequence[str]


class ModelNames(NamedTuple):
    endog_names: str
    exog_names: list[str]


@checking_methods
class Fit:
    """A fitted model, as `sgdglm()` and `load()` return it."""

    def __init__(
        self,
        fitted: Fitted,
        handle: Handle | None,
        compared: _inference.comparison.Mle | None = None,
    ) -> None:
        self._fitted, self._handle, self._compared = fitted, handle, compared

    def __repr__(self) -> str:
        text = self._fitted.spec.formula.text
        return f"<sgdglm fit of {text[:200]!r}: {self._fitted.estimate.family}, {self.nobs:,} rows>"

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
                "This needs the fitted rows, which a saved fit does not keep, nor a fit that rows "
                "were added to. Pass them all as data=."
            )
        return self._handle

    @cached_property
    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        return coefficients.estimates(self._fitted)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return coefficients.table(self._fitted)

    def _column(self, name: str) -> pd.Series:
        return self._table[name].rename(None).copy()

    @property
    def params(self) -> pd.Series:
        """The estimates; NaN where a column is aliased."""
        return pd.Series(self._estimates[0], self._fitted.names, copy=True)

    @property
    def bse(self) -> pd.Series:
        """The standard errors; NaN where the fit has no intervals."""
        return pd.Series(self._estimates[1], self._fitted.names, copy=True)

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
        """The rows used, each as often as `freq_weights` says. Those of zero weight don't count."""
        return self._fitted.estimate.nobs

    @property
    def df_resid(self) -> int:
        """The rows used, less the coefficients estimated and any absorbed effects."""
        return self._fitted.estimate.df_resid

    @property
    def deviance(self) -> float:
        """The residual deviance; −2 × `llf` for a multinomial, ordinal or two-part model."""
        return self._fitted.estimate.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if the model has one, and the offset."""
        return self._fitted.estimate.null_deviance

    @property
    def dispersion(self) -> float:
        """Pearson's χ² over `df_resid`; 1 for the binomial, Poisson and negative binomial."""
        return self._fitted.estimate.dispersion

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for the quasi families."""
        return self._fitted.estimate.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated dispersion, theta or power counts as a parameter."""
        return 2 * self._fitted.estimate.parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion, from the log-likelihood."""
        return float(np.log(self.nobs)) * self._fitted.estimate.parameters - 2 * self.llf

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape, given or estimated; None for other families."""
        family = self._fitted.estimate.family
        return family.shape if family.shape_name == "theta" else None

    @property
    def power(self) -> float | None:
        """The Tweedie's variance power, given or estimated; None for other families."""
        family = self._fitted.estimate.family
        return family.shape if family.shape_name == "power" else None

    @property
    def strength(self) -> float | None:
        """The penalty's strength, given or chosen; None without a penalty."""
        return path_of(self._fitted.extras).strength if self._fitted.options.penalty else None

    @property
    def method(self) -> str:
        """The method that was used."""
        return self._fitted.estimate.run.method

    @property
    def learning_rate(self) -> float | pd.DataFrame:
        """A number or a matrix, on the standardized columns unless `standardize=False`."""
        return coefficients.learning_rate(self._fitted)

    @property
    def passes(self) -> int:
        """Passes over the data, without the sweeps that chose the rate or the start."""
        return self._fitted.estimate.run.passes

    @property
    def converged(self) -> bool:
        """Whether the fit is within `tol` of the MLE, or as near as its method's theory allows.

        After `add_rows`, the MLE here is the optimum of the new rows plus the old rows' quadratic.
        """
        return self._fitted.estimate.run.converged

    @property
    def distance_to_mle(self) -> float:
        """How far the estimates are from the MLE, in standard errors.

        It is the Mahalanobis distance or, if larger, the worst coefficient's gap in its own `bse`.
        After `add_rows`, it is an estimate of the gap to a fit of all the rows.
        """
        return self._fitted.estimate.run.distance

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means, on the rows used."""
        return self.predict()

    @property
    def model(self) -> ModelNames:
        """The names that statsmodels' `summary_col` asks for: `endog_names` and `exog_names`."""
        return ModelNames(self._fitted.spec.formula.response.text, list(self._fitted.names))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return coefficients.covariance(self._fitted)

    def conf_int(
        self, alpha: float = 0.05, *, method: str = "wald", data: Any = None
    ) -> pd.DataFrame:
        """Confidence intervals, as the columns `lower` and `upper`.

        Args:
            alpha: One minus the level.
            method: `"wald"`, or `"profile"` as in R's `confint`, which refits for each limit.
            data: The fitted rows, for the profile of a saved fit.
        """
        if choose("method", method, ["wald", "profile"]) == "profile":
            return _inference.profile.profile_intervals(self._fitted, self._rows(data), alpha)
        return coefficients.wald_intervals(self._fitted, alpha)

    def wald_test(self, hypothesis: Any) -> _inference.wald.WaldTest:
        """A joint test with the fit's own covariance. It has `.statistic` and `.pvalue`.

        Args:
            hypothesis: Text such as `"x1 = x2, x3 = 0"`; a term's name, for all its coefficients;
                a matrix R for Rβ = 0; or a pair (R, r).
        """
        return _inference.wald.wald_test(self._fitted, hypothesis)

    def contrast(
        self, combinations: Any, exponentiate: bool = False, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """A row of `tidy` for each linear combination of the coefficients.

        Args:
            combinations: Text such as `"a + a:b"`, a list of texts, a dict from a label to a text,
                or a matrix.
            exponentiate: Give odds ratios or rate ratios.
            alpha: One minus the intervals' level.
        """
        return _inference.wald.contrast(
            self._fitted, combinations, exponentiate=exponentiate, alpha=alpha
        )

    def conf_region(self, names: Any = None, *, alpha: float = 0.05) -> _inference.wald.Region:
        """The joint confidence region of some coefficients, or all. It has `.contains(point)`."""
        return _inference.wald.conf_region(self._fitted, names, alpha)

    def drop1(self, *, data: Any = None) -> pd.DataFrame:
        """The test of dropping each term that no interaction contains, by χ² or F.

        The columns are `df`, the `deviance` without the term, `statistic` and `pvalue`.
        """
        return _inference.deviance.drop1(self._fitted, self._rows(data))

    def test_proportional(self, *, data: Any = None) -> pd.DataFrame:
        """For Cox's model, R's `cox.zph`: whether each term's hazard ratio is constant in time.

        The columns are `statistic`, `df` and `pvalue`. The last row tests all the terms together.
        """
        fitted = self._fitted
        return fitted.model.test_proportional(fitted, lambda: self._rows(data).open(fitted))

    def margins(
        self,
        at: Any = None,
        over: Names | None = None,
        contrast: str | None = None,
        alpha: float = 0.05,
        *,
        newdata: Any = None,
        times: Any = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """Predictions averaged over the rows used, with some columns set to chosen values.

        Args:
            at: The columns to set in every row: a name, a list of names, or a dict of values. A
                factor's name stands for its levels, and a numeric column's for a grid.
            over: Average within the groups of these columns.
            contrast: `"difference"`, `"ratio"` or `"odds_ratio"`, of each value of the first `at`
                column with its first value. `"interaction"` is the difference of those differences
                between values of the second column.
            alpha: One minus the intervals' level.
            newdata: Other rows to average over, with the fit's columns of weights if they have any.
            times: For Cox's model, the times at which to give adjusted survival.
            data: The fitted rows, for a saved fit.

        Returns:
            The `at` and `over` columns, `estimate`, `se`, `lower` and `upper`. A contrast adds
            `statistic` and `pvalue`.
        """
        rows = cache(partial(self._rows, data))
        return _inference.margins.margins(
            self._fitted,
            rows,
            at=at,
            over=over,
            contrast=contrast,
            alpha=alpha,
            newdata=newdata,
            times=times,
        )

    def marginal_effects(
        self, alpha: float = 0.05, *, at: Any = None, over: Names | None = None, data: Any = None
    ) -> pd.DataFrame:
        """Average effects on the mean, in the columns of `tidy`.

        A numeric column gives its slope through every term that uses it, and a factor each level's
        contrast with the baseline. The average is over the rows used, by their prior weights.
        `at` and `over` are as in `margins`, and give the effects for each setting and group.
        """
        return _inference.marginal_effects.marginal_effects(
            self._fitted, self._rows(data), alpha, at=at, over=over
        )

    def residuals(self, type: str = "deviance", *, data: Any = None) -> Any:
        """Deviance, Pearson, response, working, standardized or quantile residuals, by row used."""
        return _inference.residuals.residuals(self._fitted, self._rows(data), type)

    def leverage(self, *, data: Any = None) -> pd.Series:
        """The diagonal of the hat matrix, as R's `hatvalues`, on the rows used."""
        return _inference.residuals.leverage(self._fitted, self._rows(data))

    def cooks_distance(self, *, data: Any = None) -> pd.Series:
        """Each row's influence on the estimates, as R's `cooks.distance`, on the rows used."""
        return _inference.residuals.cooks_distance(self._fitted, self._rows(data))

    def update(self, formula: str | None = None, **changes: Any) -> Fit:
        """Fit again, starting from this fit, with another formula or other arguments.

        Args:
            formula: A dot stands for that side of the old formula, as in `". ~ . + x"`. Rows that
                lacked a column stay out when the column is dropped, so that `anova` can compare.
                Absorbed factors come with the dot; `". ~ . | . + year"` adds one, and
                `". ~ . | 0"` removes them all.
            **changes: Any of `sgdglm()`'s other arguments. A saved fit needs `data`.
        """
        handle = self._rows(changes.get("data"))
        return Fit(*update(self._fitted, handle, formula, changes, callers_names()))

    def add_rows(
        self,
        data: Any,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        offset: Any = None,
        subset: Any = None,
        read_options: Mapping[str, Any] | None = None,
        progress: bool | str = "auto",
    ) -> Fit:
        """A new fit of this one's rows and some more. The old rows are not read.

        The result keeps no rows, so its methods that need them take all the parts as `data=`.

        Args:
            data: The new rows, as anything that `sgdglm()` takes.
            weights: The new rows' weights, if this fit was given an array of them.
            freq_weights: The same for their frequencies.
            offset: The same for their offset.
            subset: The same for a boolean mask.
            read_options: For a CSV file, as in `sgdglm()`. The fit's own `na` still holds.
            progress: As in `sgdglm()`.
        """
        by_row = {"weights": weights, "freq_weights": freq_weights, "offset": offset}
        by_row["subset"] = subset
        return Fit(with_new_rows(self._fitted, data, by_row, read_options, progress), None)

    def plot(
        self,
        kind: str = "coefficients",
        *,
        keep: Names | None = None,
        drop: Names | None = None,
        exponentiate: bool = False,
        at: Any = None,
        over: Names | None = None,
        contrast: str | None = None,
        compare: bool | str = "auto",
        labels: Mapping[str, str] | None = None,
        alpha: float = 0.05,
        data: Any = None,
    ) -> Any:
        """A matplotlib Figure.

        Args:
            kind: `"coefficients"`, `"convergence"`, `"residuals"`, `"effect"` for the curve of
                `margins` with its band, or `"calibration"` for observed against predicted, by bin.
                For Cox's model, `"survival"` draws the adjusted curves of `at` and `over`.
                A penalized fit has `"path"`, for its deviance and coefficients by strength.
                `"smooths"` and `"random"` draw the smooths and the random effects.
            keep: For the coefficients, only these terms, as in `summary`.
            drop: For the coefficients, the terms to leave out.
            exponentiate: For the coefficients, show ratios.
            at: For an effect, the column along the axis and any others to set, as in `margins`.
            over: For an effect, a column whose groups each get a curve.
            contrast: For an effect, draw each value against the reference, as in `margins`.
            compare: For the coefficients, whether to show statsmodels' MLE, as in `summary`.
            labels: For the coefficients or an effect, text in place of names, as in `table`.
            alpha: One minus the intervals' level.
            data: The fitted rows, for a saved fit. For calibration, any rows, as in `score`.
        """
        from sgdglm._reports import plots

        return plots.plot(
            self._fitted,
            kind,
            rows=lambda: self._rows(data),
            mle=lambda: self._beside(compare, data),
            keep=keep,
            drop=drop,
            exponentiate=exponentiate,
            at=at,
            over=over,
            alpha=alpha,
            held_out=data,
            contrast=contrast,
            compare=compare,
            labels=labels,
        )

    def path(self) -> pd.DataFrame:
        """A row for each strength of the penalty that was tried, largest first.

        The columns are `strength`, the count of `nonzero` coefficients beside the intercept,
        `cv_deviance`, which is a held-out row's mean deviance, and its standard error `cv_se`.
        """
        return path_of(self._fitted.extras).table()

    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each factor after the formula's `|`, its effects by level."""
        return fixed_effects(effects_of(self._fitted.extras), self._fitted.spec.absorbed)

    def variance_components(self) -> pd.DataFrame:
        """The random effects' standard deviations: `group`, `term` and `sd`.

        A gaussian model ends with the group "Residual". A column `corr(x)` has a term's correlation
        with the earlier term x.
        """
        from sgdglm._models.mixed import tables

        return tables.variance_components(self._fitted)

    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each random factor, its conditional modes: a row a level, a column a term."""
        from sgdglm._models.mixed import tables

        return tables.random_effects(self._fitted)

    def smooths(self) -> pd.DataFrame:
        """Each smooth's `term` and `edf`, and the `statistic` and `pvalue` of its being zero."""
        from sgdglm._models.mixed import tables

        return tables.smooths(self._fitted)

    def _predicting(self, random: Any) -> Fitted:
        if flag("random", random):
            return self._fitted
        from sgdglm._models.mixed.effects import without_random

        return without_random(self._fitted)

    def _beside(self, compare: bool | str, data: Any) -> _inference.comparison.Mle | str | None:
        """The comparison that `compare=` asks for."""
        if isinstance(compare, str):
            choose("compare", compare, ["auto"])
            return self._mle_if_quick(data)
        return self._mle(data) if flag("compare", compare) else None

    def first_stage(self) -> pd.DataFrame:
        """For each instrumented column, the instruments' F test, with the fit's kind of errors.

        Returns:
            `term`, `statistic` and `pvalue`.
        """
        from sgdglm._models.instruments.model import first_stage

        return first_stage(self._fitted)

    def _mle_if_quick(self, data: Any) -> _inference.comparison.Mle | str:
        """The comparison, or why it was not run."""
        if self._compared is None and (why := _inference.comparison.why_not_unasked(self._fitted)):
            return why
        if self._compared is None and self._handle is None and data is None:
            return "not run, since this fit has no rows; summary(data=...) runs it"
        try:
            return self._mle(data)
        except LazyRowsChanged:
            return (
                "not run, since the lazy frame gave other rows, or another order, when read again"
            )

    def _mle(self, data: Any) -> _inference.comparison.Mle:
        if self._compared is None:
            self._compared = _inference.comparison.fit_mle(self._fitted, self._rows(data))
        return self._compared

    def compare_mle(self, *, data: Any = None) -> pd.DataFrame:
        """Our estimates and 95% intervals beside statsmodels' MLE, which is fitted once."""
        found = self._mle(data)
        if found.failure:
            warn(found.failure)
        return _inference.comparison.comparison(self._fitted, found)

    def summary(
        self,
        compare: bool | str = "auto",
        *,
        exponentiate: bool = False,
        alpha: float = 0.05,
        keep: Names | None = None,
        drop: Names | None = None,
        data: Any = None,
    ) -> Summary:
        """The table of coefficients, and what was fitted and how.

        Args:
            compare: Whether to show statsmodels' MLE. `"auto"` does if it is quick.
            exponentiate: Show odds ratios or rate ratios.
            alpha: One minus the intervals' level.
            keep: Show only these: terms, columns of the data, coefficients, or patterns with `*`.
            drop: Leave these out.
            data: The fitted rows, for the comparison on a saved fit.
        """
        from sgdglm._reports.report import report

        check_alpha(alpha)
        beside = self._beside(compare, data)
        exponentiate = flag("exponentiate", exponentiate)
        return Summary(report(self._fitted, beside, exponentiate, alpha, keep=keep, drop=drop))

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "response",
        times: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
        offset: Any = None,
        weights: Any = None,
        unseen: str = "error",
        random: bool = True,
        read_options: Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> Any:
        """Predictions on newdata's index, or on the rows used; NaN where a value is missing.

        Args:
            newdata: Anything that `sgdglm()` takes as data.
            type: `"response"` for the mean, or `"link"` for the linear predictor. A
                multinomial or ordinal model also takes `"class"` for the likeliest outcome, and a
                two-part model `"zero"` for P(y = 0). For Cox's model and conditional logit,
                `"response"` is exp(η), not centred. Cox's model also takes `"survival"`.
            times: For survival, the times. The result has a column for each.
            interval: `"confidence"` for the mean, or `"prediction"` for a new response.
            alpha: One minus the interval's level.
            offset: In place of the fit's `offset=`: a column's name, or an array.
            weights: For a prediction interval, the new rows' prior weights or binomial trials: a
                number, a column's name or an array. By default, the fit's own column.
            unseen: For a row with a level that the fit never saw, `"error"`, or `"nan"` with one
                warning that counts such rows. A random factor's new level has an effect of zero.
            random: Whether to add each row's random effects. If not, newdata needs no groups.
            read_options: For a CSV file, as in `sgdglm()`.
            data: The fitted rows, for a saved fit without `newdata`, or for an interval beside
                absorbed factors.

        Returns:
            A Series; with an interval, a DataFrame of `fit`, `se`, `lower` and `upper`, in which
            `se` is the standard error of `fit`. For a multinomial or ordinal model, a DataFrame
            of probabilities with a column for each outcome.
        """
        fitted = self._predicting(random)
        asked = _inference.prediction.request(fitted, type, interval, alpha, weights, unseen, times)
        rows = cache(partial(self._rows, data))
        if newdata is None:
            if any(value is not None for value in (offset, weights, read_options)):
                raise SgdglmError("offset=, weights= and read_options= are for newdata.")
            own = replace(self._fitted, extras=fitted.extras)
            parts = _inference.new_rows.fitted_rows(own, rows())
        elif data is not None and not _inference.prediction.reads_fitted_rows(fitted, asked):
            raise SgdglmError("Give newdata or data=, not both.")
        else:
            parts = _inference.prediction.new_rows(
                fitted, asked, newdata, offset, weights, read_options
            )
        return _inference.prediction.joined(fitted, asked, parts, rows)

    def predict_chunks(
        self,
        source: Any,
        *,
        type: str = "response",
        times: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
        offset: Any = None,
        weights: Any = None,
        unseen: str = "error",
        random: bool = True,
        read_options: Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> Iterator[Any]:
        """What `predict` gives, a chunk at a time as `source` is read, for data that don't fit."""
        fitted = self._predicting(random)
        asked = _inference.prediction.request(fitted, type, interval, alpha, weights, unseen, times)
        parts = _inference.prediction.new_rows(fitted, asked, source, offset, weights, read_options)
        if data is not None and not _inference.prediction.reads_fitted_rows(fitted, asked):
            raise SgdglmError("The fitted rows are only for an interval beside absorbed factors.")
        rows = partial(self._rows, data)
        return _inference.prediction.predictions(fitted, asked, parts, rows)

    def score(
        self,
        data: Any = None,
        *,
        offset: Any = None,
        weights: Any = None,
        unseen: str = "error",
        read_options: Mapping[str, Any] | None = None,
    ) -> pd.Series:
        """How well the fit predicts some rows, such as those held out.

        Args:
            data: Rows with the response, as anything that `sgdglm()` takes; by default those used.
            offset: In place of the fit's `offset=`: a column's name, or an array.
            weights: In place of the fit's `weights=`.
            unseen: `"error"`, or `"nan"` to leave out rows with a level that the fit never saw.
            read_options: For a CSV file, as in `sgdglm()`.

        Returns:
            `nobs`, `deviance`, `null_deviance` and `llf`; for a binary response, `auc` and `brier`;
            for Cox's model, `concordance`.
        """
        return _inference.scoring.score(
            self._fitted,
            self._rows,
            data,
            offset=offset,
            weights=weights,
            unseen=unseen,
            read_options=read_options,
        )

    def model_matrix(
        self,
        newdata: Any = None,
        *,
        read_options: Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """The design's columns, under the names of `params`, for new rows or for those used."""
        if newdata is not None and data is not None:
            raise SgdglmError("Give newdata or data=, not both.")
        rows = partial(self._rows, data)
        return _inference.model_matrix.model_matrix(
            self._fitted, rows, newdata, read_options=read_options
        )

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
        from sgdglm._results import storage

        storage.save(path, self._fitted, self._compared)
