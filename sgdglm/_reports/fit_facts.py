"""The lines below a summary's table, which say how well the model fits and how it was found."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sgdglm._errors import counted
from sgdglm._family import LARGEST_THETA
from sgdglm._fitting.estimate import STUDENT
from sgdglm._models.fitted import Fitted
from sgdglm._reports import numbers
from sgdglm._reports.documents import Facts


def intervals(fitted: Fitted, alpha: float, exponentiate: bool) -> str:
    uncertainty = fitted.estimate.uncertainty
    if not uncertainty.has_intervals:
        return f"None. {uncertainty.reason}"
    df = f", t on {uncertainty.df:,} df" if uncertainty.distribution == STUDENT else ""
    scale = (
        f" Exponentiated, with delta-method errors. {fitted.description.ratio_note}" * exponentiate
    )
    return f"{100 * (1 - alpha):g}%{df}. {uncertainty.reason}{scale}".rstrip()


def fit_facts(fitted: Fitted) -> Facts:
    estimate, family = fitted.estimate, fitted.estimate.family
    facts = [("Deviance", _deviances(fitted)), ("Fit", "; ".join(_measures(fitted)))]
    if estimate.shape_se is not None:
        label = str(family.shape_name).capitalize()
        has_error = np.isfinite(estimate.shape_se) and family.shape != LARGEST_THETA
        error = f" with SE {estimate.shape_se:.3g}" * bool(has_error)
        facts.append((label, f"{family.shape:.4g}, estimated{error}"))
    return [*facts, *fitted.description.on_fit]


def _deviances(fitted: Fitted) -> str:
    estimate = fitted.estimate
    own, null = numbers.figure(estimate.deviance), numbers.figure(estimate.null_deviance)
    if not fitted.description.from_saturated:
        return f"{own}, which is -2 times the log-likelihood; null deviance {null}"
    null_df = estimate.nobs - fitted.spec.formula.spans_constant
    known = not np.isnan(estimate.null_deviance)
    return (
        f"{own} on {estimate.df_resid:,} df" + f"; null deviance {null} on {null_df:,} df" * known
    )


def _measures(fitted: Fitted) -> Iterator[str]:
    estimate = fitted.estimate
    aic = 2 * (estimate.parameters - estimate.llf)
    yield "no AIC" if np.isnan(aic) else f"AIC {numbers.figure(aic)}"
    if not estimate.df_resid:
        yield "no residual df"
    elif not np.isnan(estimate.pearson):
        yield f"Pearson chi2/df {estimate.pearson / estimate.df_resid:.4g}"
    if estimate.family.estimates_dispersion:
        yield f"dispersion {numbers.figure(estimate.dispersion)}"
    elif fitted.description.from_saturated:
        yield "dispersion fixed at 1"


def run_facts(fitted: Fitted) -> Facts:
    run, options = fitted.estimate.run, fitted.options
    rate = f"{run.rate:.4g}" if isinstance(run.rate, float) else "a matrix"
    columns = "the standardized columns" if options.standardize else "the columns as given"
    delay = f", from step {run.delay:,.0f}" if run.delay >= 1 else ""
    return [
        ("Method", _method(fitted)),
        ("Learning rate", f"{rate} ({run.rate_origin}) on {columns}{delay}"),
        ("Convergence", _convergence(fitted)),
    ]


def _method(fitted: Fitted) -> str:
    run, options = fitted.estimate.run, fitted.options
    how = f"{run.method}, {counted(run.passes, 'pass')}"
    how += " with replacement" * options.replace
    how += f" in batches of {options.batch_size:,}" if options.batch_size else ""
    how += " and a last step on all the rows" * run.last_step
    apart = [counted(run.warm_ups, "warm-up pass")] if run.warm_ups else []
    apart += [counted(run.sweeps, "sweep")] if run.sweeps else []
    if apart:
        reads = counted(run.passes + run.warm_ups + run.sweeps, "read")
        total = "" if run.full_steps else f": {reads} in all"  # a note counts those steps
        how += f" (plus {' and '.join(apart)} for set-up and checks{total})"
    if rows := fitted.description.rows_passed:
        how += f", of {rows}"
    return f"{how}, seed {options.seed}"


def _convergence(fitted: Fitted) -> str:
    run = fitted.estimate.run
    state = "converged" if run.converged else "did not converge"
    state += " as far as its theory allows" * (run.converged and not run.certifies)
    distance = f"{numbers.distance(run.distance)} standard errors"
    return f"{state}, {distance} from {fitted.description.optimum}"


def agreement(compared: pd.DataFrame) -> str:
    difference, widths = compared["difference_in_se"].abs().max(), compared["width_ratio"]
    if np.isnan(difference):
        return "no coefficient has a standard error to compare by"
    text = f"estimates differ by at most {numbers.distance(max(difference, 0.001))} SE"
    if widths.notna().any():
        low, high = f"{widths.min():.2f}", f"{widths.max():.2f}"
        text += f"; our intervals are {low if low == high else f'{low} to {high}'} times as wide"
    return text
