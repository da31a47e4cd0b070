"""The notes that end a summary: what its reader should know, and what to do about it.

Each function gives the sentences that apply to a fit, which are usually none.
"""

from collections.abc import Iterator

import pandas as pd

from sgdglm._design.reading.levels import look_alikes
from sgdglm._fitting.estimate import CAVEAT, NOTE
from sgdglm._models.fitted import Fitted

# Intervals this many times as wide as the MLE's deserve a note.
_WIDER = 1.25


def findings_at(fitted: Fitted, level: str) -> list[str]:
    """Those that the fit made, and those that its model reads off it."""
    findings = [*fitted.estimate.findings, *fitted.description.findings]
    return [finding.text for finding in findings if finding.level == level]


def notes(fitted: Fitted, compared: pd.DataFrame | None) -> list[str]:
    return [
        *findings_at(fitted, CAVEAT),
        *findings_at(fitted, NOTE),
        *_wide_intervals(fitted, compared),
        *_look_alike_levels(fitted),
        *_full_batch_steps(fitted),
        *_sampled_knots(fitted),
    ]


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
        yield f"The fit's full-batch steps, each on all the rows: {each}."


def _sampled_knots(fitted: Fitted) -> Iterator[str]:
    if fitted.sampled:
        yield (
            f"The knots or quantiles of {', '.join(fitted.sampled)} come from a seeded sample of "
            "the rows."
        )
