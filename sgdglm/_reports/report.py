"""What a summary says, apart from how it is typeset."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from sgdglm._design.levels import look_alikes
from sgdglm._errors import counted
from sgdglm._fitting.estimate import NORMAL, STUDENT
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference import coefficients
from sgdglm._inference.mle import Mle, comparison
from sgdglm._reports import numbers

# Counts are overdispersed when Pearson's statistic is this many times its degrees of freedom, and
# chance would do that less often than this.
_OVERDISPERSED, _BY_CHANCE = 1.2, 1e-3
# Intervals this many times as wide as the MLE's deserve a note.
_WIDER = 1.25
_LONGEST_FORMULA, _MOST_REFERENCES = 600, 30

Facts = list[tuple[str, str]]


class Row(NamedTuple):
    """`mark` is why the row has no figures. Estimates and errors are in units of 10**`power`."""

    name: str
    cells: list[str]
    mark: str = ""
    power: int = 0


@dataclass(frozen=True)
class Report:
    """All text, none of it escaped. `groups` are headings over runs of the table's columns."""

    title: str
    above: Facts
    groups: list[tuple[str, int]]
    headings: list[str]
    rows: list[Row]
    below: Facts


def report(fitted: Fitted, mle: Mle | str | None, exponentiate: bool, alpha: float) -> Report:
    """`mle` is the comparison, or a sentence on why there is none."""
    estimate = fitted.estimate
    table = coefficients.table(fitted, alpha)
    compared = comparison(fitted, mle, alpha) if isinstance(mle, Mle) and not mle.failure else None
    letter = "z" if estimate.uncertainty.distribution == NORMAL else "t"
    name = estimate.family.link_function.ratio if exponentiate else "Estimate"
    headings = [name, "SE", letter, "p", f"{50 * alpha:g}%", f"{100 - 50 * alpha:g}%"]
    groups = [(f"SGD ({estimate.run.method})", len(headings))]
    if compared is not None:
        table = table.join(compared[["mle_estimate", "mle_se"]])
        headings, groups = [*headings, name, "SE"], [*groups, ("MLE (statsmodels)", 2)]
    if exponentiate:
        table = coefficients.exponentiated(table)
    rows = _rows(table, estimate.separated)

    below = [
        ("Intervals", _intervals(fitted, alpha, exponentiate)),
        *_fit_facts(fitted),
        *_run_facts(fitted),
    ]
    if compared is not None:
        below.append(("MLE", _agreement(compared)))
    elif mle is not None:
        below.append(("MLE", mle if isinstance(mle, str) else str(mle.failure)))
    if any(row.power for row in rows):
        below.insert(0, ("Units", "multiply a row's estimates, SEs and limits by its power of ten"))
    below += [("Note", note) for note in _notes(fitted, compared)]
    below += [("Warning", warning) for warning in estimate.warnings]
    return Report(
        f"Generalized linear model: {estimate.family}",
        [(label, printable(text)) for label, text in _model_facts(fitted)],
        groups,
        headings,
        rows,
        [(label, printable(text)) for label, text in below],
    )


def printable(text: str) -> str:
    """With line breaks and control characters spelt out, since a name may hold any."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _rows(table: pd.DataFrame, separated: list[int]) -> list[Row]:
    marks = np.where(table["estimate"].isna(), "aliased", "").tolist()
    for position in separated:
        marks[position] = "separated"
    table = table.mask(pd.Series(marks, table.index) != "", axis=0)
    errors = table.filter(["se", "mle_se"]).min(axis=1).to_numpy()
    powers = list(map(numbers.power_of, table["estimate"], errors))
    units = 10.0 ** np.array(powers)
    sizes = list(zip(table["estimate"] / units, errors / units, strict=True))
    shared = numbers.shared_decimals(sizes)
    decimals = [numbers.row_decimals(*size, shared) for size in sizes]
    tests = {"statistic": numbers.statistic, "pvalue": numbers.p_value}
    columns = [
        map(tests[name], column)
        if name in tests
        else map(
            partial(numbers.fixed, positive=name in ("se", "mle_se")), column / units, decimals
        )
        for name, column in table.items()
    ]
    cells = map(list, zip(*columns, strict=True))
    return list(map(Row, map(printable, table.index), cells, marks, powers))


def _model_facts(fitted: Fitted) -> Facts:
    spec, model = fitted.spec, fitted.spec.model
    formula = " ".join(model.formula.split())
    facts = [
        (
            "Formula",
            formula if len(formula) <= _LONGEST_FORMULA else f"{formula[:_LONGEST_FORMULA]} ...",
        )
    ]
    if fitted.family.is_binomial:
        response = model.response
        if spec.outcomes is not None:
            facts.append(
                ("Event", f"{response.text} is {spec.outcomes[1]!r} (against {spec.outcomes[0]!r})")
            )
        elif response.value == "cbind" and response.args:
            facts.append(("Event", f"the successes, {response.args[0].text}"))
        else:
            facts.append(
                (
                    "Event",
                    f"{response.text} is {'their proportion' if fitted.estimate.grouped else 1}",
                )
            )
    given = {"Weights": [model.weights], "Offset": model.offsets}
    for label, nodes in given.items():
        if texts := [
            "an array" if node.text == f"({label.lower()})" else node.text for node in nodes if node
        ]:
            facts.append((label, " + ".join(texts)))
    dropped = f"; dropped {' and '.join(fitted.dropped)}" if fitted.dropped else ""
    facts.append(("Rows", f"{fitted.estimate.nobs:,} used{dropped}"))

    factors = list(spec.factors)
    coded = {level for column in spec.columns if len(column.levels) == 1 for level in column.levels}
    references = [
        f"{name} = {variable.levels[variable.baseline]}"
        for name, variable in spec.variables.items()
        if variable.levels
        and not variable.coding
        and (factors.index(name), variable.baseline) not in coded
    ]
    if references:
        more = (
            f", and {len(references) - _MOST_REFERENCES:,} more"
            if references[_MOST_REFERENCES:]
            else ""
        )
        facts.append(("Reference", ", ".join(references[:_MOST_REFERENCES]) + more))
    return facts


def _intervals(fitted: Fitted, alpha: float, exponentiate: bool) -> str:
    uncertainty = fitted.estimate.uncertainty
    if not uncertainty.has_intervals:
        return f"None. {uncertainty.reason}"
    df = f", t on {uncertainty.df:,} df" if uncertainty.distribution == STUDENT else ""
    scale = " Exponentiated, with delta-method errors." if exponentiate else ""
    return f"{100 * (1 - alpha):g}%{df}. {uncertainty.reason}{scale}"


def _fit_facts(fitted: Fitted) -> Facts:
    e, figure = fitted.estimate, numbers.figure
    null_df = e.nobs - fitted.spec.model.intercept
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


def _run_facts(fitted: Fitted) -> Facts:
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


def _agreement(compared: pd.DataFrame) -> str:
    difference, widths = compared["difference_in_se"].abs().max(), compared["width_ratio"]
    if np.isnan(difference):
        return "no coefficient has a standard error to compare by"
    text = f"estimates differ by at most {numbers.distance(max(difference, 0.001))} SE"
    if widths.notna().any():
        low, high = f"{widths.min():.2f}", f"{widths.max():.2f}"
        text += f"; our intervals are {low if low == high else f'{low} to {high}'} times as wide"
    return text


def _notes(fitted: Fitted, compared: pd.DataFrame | None) -> list[str]:
    e, notes = fitted.estimate, []
    counts = e.family.name == "poisson" or (e.family.name == "binomial" and e.grouped)
    ratio = e.pearson / max(e.df_resid, 1)
    if (
        counts
        and not fitted.options.is_robust
        and ratio > _OVERDISPERSED
        and chdtrc(e.df_resid, e.pearson) < _BY_CHANCE
    ):
        other = ' or "negative_binomial"' if e.family.name == "poisson" else ""
        notes.append(
            f"The counts are overdispersed: their variance is {ratio:.3g} times the model's, so "
            f'the standard errors are too small. Use family="quasi{e.family.name}"{other}.'
        )
    if e.run.widening is not None:
        low, high = e.run.widening
        if compared is not None and compared["width_ratio"].notna().any():
            low, high = compared["width_ratio"].min(), compared["width_ratio"].max()
        if high > _WIDER:
            notes.append(
                "A scalar rate makes every interval as wide as the worst-determined direction "
                f"needs: here {low:,.1f} to {high:,.1f} times the MLE's, so wider than need be. "
                'For the MLE\'s width, use method="natural".'
            )
    for name, variable in fitted.spec.variables.items():
        if pair := look_alikes(variable.levels or ()):
            notes.append(
                f"{name} has levels that look alike, such as {pair[0]!a} and {pair[1]!a}. "
                "They are fitted apart, so recode them if they mean the same."
            )
    if e.run.full_steps:
        notes.append("The last steps were full-batch, because the data are tiny or a pass failed.")
    if fitted.sampled:
        notes.append(
            f"The knots or quantiles of {', '.join(fitted.sampled)} come from a seeded sample of "
            "the rows."
        )
    return notes
