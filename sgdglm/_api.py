"""The functions at the top level."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from sgdglm import _inference
from sgdglm._errors import SgdglmError
from sgdglm._reports.summary import Summary
from sgdglm._results.call import callers_names, run
from sgdglm._results.fit import Fit
from sgdglm._results.keywords import checking_keywords


@checking_keywords
def sgdglm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    zero: str | None = None,
    firth: bool = False,
    ties: str = "efron",
    reml: bool = True,
    penalty: str | None = None,
    l1_ratio: float | None = None,
    strength: float | str | Sequence[float] = "cv",
    folds: Any = 10,
    unpenalized: str | Sequence[str] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    offset: Any = None,
    subset: Any = None,
    read_options: Mapping[str, Any] | None = None,
    method: str = "auto",
    learning_rate: Any = "auto",
    passes: int | str = "auto",
    batch_size: int | str = "auto",
    replace: bool = False,
    standardize: bool = True,
    start: Any = None,
    cov_type: str = "learning-rate",
    cluster: Any = None,
    time: Any = None,
    lags: int | str = "auto",
    tol: float | str = "auto",
    seed: int = 0,
    progress: bool | str = "auto",
) -> Fit:
    """Fit a generalized linear model by stochastic gradient descent.

    Args:
        formula: The model, as in R: `"y ~ x + factor(g) + offset(log(t))"`. It may call your own
            functions, so a formula is code. Factors after a bar, as in `"y ~ x | firm + year"`,
            are absorbed, and may have millions of levels. `(1 + x | g)` gives random effects, as in
            lme4, and `s(x)` a smooth, as in mgcv. Instruments come last, as in
            `"y ~ x | firm | price ~ tax"`.
        data: A pandas, polars or Dask frame, an Arrow table, a dict of arrays or a list of
            records; the path, folder or glob of CSV or Parquet files; or a list, or any iterable,
            of frames or paths.
        family: gaussian, binomial, poisson, gamma, inverse_gaussian, quasibinomial, quasipoisson,
            negative_binomial, tweedie, multinomial, ordinal, zero_inflated_poisson,
            zero_inflated_negative_binomial, hurdle_poisson, hurdle_negative_binomial, cox or
            conditional_logit; a value from `families`; or a statsmodels family.
        link: identity, log, logit, probit, cloglog, inverse, inverse_squared or sqrt. The
            default is R's.
        zero: The terms of a two-part model's zero part, as in `"~ a + b"`. By default they are the
            formula's, without its offset.
        firth: Add Firth's penalty to a binomial or Poisson likelihood. It gives finite estimates
            under separation, and less biased ones in small samples.
        penalty: `"lasso"`, `"ridge"` or `"elastic_net"`, on standardized columns, as in glmnet.
        l1_ratio: The lasso's share of an elastic net, from 0 to 1; 0.5 by default.
        strength: The penalty's: `"cv"` for the least held-out deviance, `"cv-1se"` for the largest
            within a standard error of that, a number, or a list to choose from.
        folds: For cross-validation: a count, or a column's name or an array of labels. With
            `cluster`, each cluster stays in one fold.
        unpenalized: Terms that have no penalty. The intercept never has one.
        ties: For Cox's model, how to treat events at one time: `"efron"` or `"breslow"`.
        reml: Whether the variances of a linear mixed model, or of any model with a smooth, are
            estimated by REML. If False, it is by maximum likelihood, as other mixed models are.
        weights: R's prior weights: a column's name, or an array.
        freq_weights: How many times each row occurred: a column's name, or an array. The fit is
            that of the repeated rows.
        sampling_weights: A survey's weights: a column's name, or an array. The errors then come
            from its design, in which `cluster` gives the units of the first stage.
        strata: A survey's strata: a column's name, or an array.
        offset: A known part of the linear predictor: a column's name, or an array.
        subset: The rows to use: a boolean mask, or a pandas query, which is code too.
        read_options: For a CSV file, a dict of `sep`, `decimal`, `encoding`, `skip` and `na`.
        method: natural, implicit, explicit, averaged, adagrad or svrg. `"auto"` is natural; given
            a scalar rate it is implicit, and given a matrix, explicit.
        learning_rate: A number, a matrix, `"inverse-power"`, `"trace-regression"`,
            `"min-variance"` or `"min-variance-matrix"`.
        passes: Passes over the data: at most this many for natural and svrg, and exactly this
            many for the others, whose default is one.
        batch_size: Rows to a step. By default natural's batches grow, and the others' are one row.
        replace: Draw rows with replacement.
        standardize: Whether the learning rate is on standardized columns.
        start: Starting coefficients, as an array or a Series.
        cov_type: `"learning-rate"`, or a sandwich: HC0, HC1, HC2, HC3, or HAC for serial
            correlation.
        cluster: What to cluster the standard errors by: a column's name, `"a^b"` for each pair of
            values, or an array; or a list of two for two-way clusters.
        time: For HAC errors, each row's time: a column's name, or an array.
        lags: How many distinct times apart HAC errors allow for correlation. `"auto"` is
            4(T/100)^(2/9) rounded down, for T times.
        tol: How near to the MLE natural and svrg must come, in standard errors; 0.01 by default.
        seed: The seed of the rows' random order.
        progress: Show a progress bar. `"auto"` does so for slow fits, in a terminal or a notebook.
            There a fit also says when it compiles, unless this is `False`.

    Raises:
        SgdglmError: For bad input, an option that the method can't honour, or a divergence.
    """
    return Fit(*run(dict(locals()), callers_names()))


@checking_keywords
def anova(*fits: Fit, data: Any = None) -> pd.DataFrame:
    """Analysis of deviance, by χ², or by F where the dispersion is estimated.

    Args:
        *fits: One fit, whose terms are added in turn; or nested fits on the same rows, each of
            which is tested against the one before.
        data: The fitted rows, for one saved fit, or for saved fits by REML, which are made
            again by ML.

    Returns:
        By term or by model: the `df` added, the residual `deviance`, `statistic` and `pvalue`.
    """
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise SgdglmError("anova takes one fit or more, as in anova(small, large).")
    if len(fits) == 1:
        return _inference.deviance.sequential(fits[0]._fitted, fits[0]._rows(data))
    fitteds = [fit._fitted for fit in fits]
    if data is not None and not any(fitted.model.is_restricted(fitted) for fitted in fitteds):
        raise SgdglmError("anova of several fits does not read their rows, so data= can't apply.")
    return _inference.deviance.compare(fitteds, [partial(fit._rows, data) for fit in fits])


@checking_keywords
def table(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    *,
    exponentiate: bool | Sequence[bool] = False,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    statistic: str = "interval",
    stars: bool | Sequence[float] = False,
    caption: str | None = None,
    notes: str | Sequence[str] | None = None,
) -> Summary:
    """Models side by side, as a table for a paper, in the formats of `summary()`.

    Args:
        fits: A fit, a list of them, or a dict from each column's title to its fit.
        exponentiate: Show ratios with their intervals. A list says so for each fit.
        keep: Show only these terms, as in `summary()`.
        drop: Leave these terms out.
        labels: Text to show in place of the name of a coefficient, term, column, level, absorbed
            factor or response.
        alpha: One minus the intervals' level.
        statistic: What stands under each estimate: its `"interval"`, or its `"se"`.
        stars: Mark p-values under 0.05, 0.01 and 0.001, or under those of a list.
        caption: Text above the table.
        notes: Text under the table, or a list of texts.
    """
    from sgdglm._reports.table import table as side_by_side
    from sgdglm._reports.table_style import Style

    titles = [str(title) for title in fits] if isinstance(fits, Mapping) else None
    given = list(fits.values()) if isinstance(fits, Mapping) else fits
    given = given if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise SgdglmError("table takes a fit, or a list or dict of them, as in table([a, b]).")
    return side_by_side(
        [fit._fitted for fit in given],
        titles,
        style=Style.checked(statistic, stars, caption, notes),
        exponentiate=exponentiate,
        keep=keep,
        drop=drop,
        labels=labels,
        alpha=alpha,
    )


@checking_keywords
def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `save` wrote.

    Your own functions in its formula are looked up by name where you call this. A formula is code,
    so load only files that you trust.

    Raises:
        SgdglmError: If the file is damaged or of a later version, or a function is missing.
    """
    from sgdglm._results import storage

    fitted, compared = storage.load(path, callers_names())
    return Fit(fitted, None, compared)
