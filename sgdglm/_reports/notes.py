"""The notes that end a summary: what its reader should know, and what to do about it.

Each function gives the sentences that apply to a fit, which are usually none.
"""

from collections.abc import Iterator

import pandas as pd
from scipy.special import chdtrc

from sgdglm._design.reading.levels import look_alikes
from sgdglm._errors import counted
from sgdglm._models.absorbed import effects
from sgdglm._models.adding import account
from sgdglm._models.fitted import Fitted

# Counts are overdispersed when Pearson's statistic is this many times its degrees of freedom, and
# chance would do that less often than this.
_OVERDISPERSED, _BY_CHANCE = 1.2, 1e-3
# Intervals this many times as wide as the MLE's deserve a note.
_WIDER = 1.25


def notes(fitted: Fitted, compared: pd.DataFrame | None) -> list[str]:
    return [
        *_overdispersion(fitted),
        *_too_few_zeros(fitted),
        *(effects.notes(fitted.effects, fitted.estimate) if fitted.effects else ()),
        *(account.notes(fitted.estimate) if fitted.estimate.in_parts else ()),
        *_wide_intervals(fitted, compared),
        *_look_alike_levels(fitted),
        *_full_batch_steps(fitted),
        *_sampled_knots(fitted),
    ]


def _overdispersion(fitted: Fitted) -> Iterator[str]:
    estimate, name = fitted.estimate, fitted.estimate.family.name
    counts = name == "poisson" or (name == "binomial" and estimate.grouped)
    if not counts or fitted.options.is_robust:
        return
    ratio = estimate.pearson / max(estimate.df_resid, 1)
    if ratio > _OVERDISPERSED and chdtrc(estimate.df_resid, estimate.pearson) < _BY_CHANCE:
        other = ' or "negative_binomial"' if name == "poisson" else ""
        yield (
            f"The counts are overdispersed: their variance is {ratio:.3g} times the model's, so "
            f'the standard errors are too small. Use family="quasi{name}"{other}.'
        )


def _too_few_zeros(fitted: Fitted) -> Iterator[str]:
    if fitted.zeros is None:
        return
    observed, expected = fitted.zeros
    count = fitted.family.name.removeprefix("quasi")
    remedies = f'"zero_inflated_{count}" or "hurdle_{count}"'
    if count == "poisson":
        remedies = f'"negative_binomial", {remedies}'
    if fitted.effects is not None:
        remedies += ", without absorbed factors for a two-part model"
    yield (
        f"The model predicts far fewer zeros than there are: {expected:,.0f} against "
        f"{observed:,.0f}. Try family={remedies}."
    )


def _wide_intervals(fitted: Fitted, compared: pd.DataFrame | None) -> Iterator[str]:
    if fitted.estimate.run.widening is None:
        return
    low, high = fitted.estimate.run.widening
    if compared is not None and compared["width_ratio"].notna().any():
        low, high = compared["width_ratio"].min(), compared["width_ratio"].max()
    if high > _WIDER:
        yield (
            "A scalar rate makes every interval as wide as the worst-determined direction "
            f"needs: here {low:,.1f} to {high:,.1f} times the MLE's, so wider than need be. "
            'For the MLE\'s width, use method="natural".'
        )


def _look_alike_levels(fitted: Fitted) -> Iterator[str]:
    for name, variable in fitted.spec.variables.items():
        if pair := look_alikes(variable.levels or ()):
            yield (
                f"{name} has levels that look alike, such as {pair[0]!a} and {pair[1]!a}. "
                "They are fitted apart, so recode them if they mean the same."
            )


def _full_batch_steps(fitted: Fitted) -> Iterator[str]:
    if steps := fitted.estimate.run.full_steps:
        each = "; ".join(f"{count:,} {purpose}" for purpose, count in steps.items())
        total = counted(sum(steps.values()), "full-batch step")
        yield f"The fit took {total}, on all the rows: {each}."


def _sampled_knots(fitted: Fitted) -> Iterator[str]:
    if fitted.sampled:
        yield (
            f"The knots or quantiles of {', '.join(fitted.sampled)} come from a seeded sample of "
            "the rows."
        )
