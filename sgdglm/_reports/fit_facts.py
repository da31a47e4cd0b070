"""The lines below a summary's table, which say how well the model fits and how it was found."""

import numpy as np
import pandas as pd

from sgdglm._errors import counted
from sgdglm._fitting.estimate import STUDENT
from sgdglm._fitting.fitted import Fitted
from sgdglm._reports import numbers
from sgdglm._reports.documents import Facts


def intervals(fitted: Fitted, alpha: float, exponentiate: bool) -> str:
    uncertainty = fitted.estimate.uncertainty
    if not uncertainty.has_intervals:
        return f"None. {uncertainty.reason}"
    df = f", t on {uncertainty.df:,} df" if uncertainty.distribution == STUDENT else ""
    scale = " Exponentiated, with delta-method errors." if exponentiate else ""
    return f"{100 * (1 - alpha):g}%{df}. {uncertainty.reason}{scale}"


def fit_facts(fitted: Fitted) -> Facts:
    e, figure = fitted.estimate, numbers.figure
    null_df = e.nobs - fitted.spec.model.spans_constant
    fit = [f"AIC {figure(2 * (e.parameters - e.llf))}"] if not np.isnan(e.llf) else ["no AIC"]
    fit.append(f"Pearson chi2/df {e.pearson / e.df_resid:.4g}" if e.df_resid else "no residual df")
    fit.append(
        f"dispersion {figure(e.dispersion)}"
        if e.family.estimates_dispersion
        else "dispersion fixed at 1"
    )
    deviances = (
        f"{figure(e.deviance)} on {e.df_resid:,} df; null deviance {figure(e.null_deviance)} on "
        f"{null_df:,} df"
    )
    facts = [("Deviance", deviances), ("Fit", "; ".join(fit))]
    if e.theta_se is not None:
        facts.append(("Theta", f"{e.family.shape:.4g}, estimated with SE {e.theta_se:.3g}"))
    return facts


def run_facts(fitted: Fitted) -> Facts:
    run, options = fitted.estimate.run, fitted.options
    how = f"{run.method}, {counted(run.passes, 'pass')}"
    how += " with replacement" * options.replace
    how += f" in batches of {options.batch_size:,}" if options.batch_size else ""
    apart = [counted(run.warm_ups, "warm-up pass")] if run.warm_ups else []
    apart += [counted(run.sweeps, "sweep")] if run.sweeps else []
    how += f" (plus {' and '.join(apart)} for set-up and checks)" if apart else ""
    how += f", seed {options.seed}"
    state = "converged" if run.converged else "did not converge"
    state += " as far as its theory allows" * (run.converged and not fitted.estimate.run.certifies)
    rate = f"{run.rate:.4g}" if isinstance(run.rate, float) else "a matrix"
    columns = "the standardized columns" if options.standardize else "the columns as given"
    delay = f", from step {run.delay:,.0f}" if run.delay >= 1 else ""
    return [
        ("Method", how),
        ("Learning rate", f"{rate} ({run.rate_origin}) on {columns}{delay}"),
        ("Convergence", f"{state}, {numbers.distance(run.distance)} standard errors from the MLE"),
    ]


def agreement(compared: pd.DataFrame) -> str:
    difference, widths = compared["difference_in_se"].abs().max(), compared["width_ratio"]
    if np.isnan(difference):
        return "no coefficient has a standard error to compare by"
    text = f"estimates differ by at most {numbers.distance(max(difference, 0.001))} SE"
    if widths.notna().any():
        low, high = f"{widths.min():.2f}", f"{widths.max():.2f}"
        text += f"; our intervals are {low if low == high else f'{low} to {high}'} times as wide"
    return text
