"""What the summary says of a fit that rows were added to."""

from collections.abc import Iterator
from dataclasses import replace

from sgdglm._errors import counted
from sgdglm._fitting.estimate import CAVEAT, NOTE, Estimate, Finding
from sgdglm._models.description import Description

# Below this p-value, the summary remarks that the newest rows differ.
_DIFFERENT = 0.01


def with_parts(plain: Description, estimate: Estimate) -> Description:
    """A model's own description, with the account of any rows that were added."""
    if not estimate.in_parts:
        return plain
    return replace(
        plain,
        on_rows=[*plain.on_rows, *_lines(estimate)],
        findings=[*plain.findings, *_findings(estimate)],
        optimum="a fit of all the rows, by estimate",
        rows_passed="the newest rows",
    )


def _lines(estimate: Estimate) -> list[tuple[str, str]]:
    """Labels and their text."""
    history = estimate.history
    assert history is not None
    found = [("Parts", f"{history.parts:,}; the newest has {counted(history.newest, 'row')}")]
    if history.change is None:
        return found
    statistic, df, pvalue = history.change
    name = "F" if estimate.family.estimates_dispersion else "chi-squared"
    p = "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"
    return [
        *found,
        ("Newest rows", f"test of no change: {name} = {statistic:.4g} on {df:,} df, {p}"),
    ]


def _findings(estimate: Estimate) -> Iterator[Finding]:
    history = estimate.history
    assert history is not None
    if not estimate.run.certifies:
        yield Finding(
            "The descent went on through the new rows. Its distance to the MLE of all the rows, "
            "and the earlier rows' deviance, are estimated from the newest rows' information.",
            NOTE,
        )
    elif not estimate.family.is_linear:
        yield Finding(
            "The earlier rows stand in the loss as their quadratic. So the deviance is "
            "approximate, and the distance to the MLE of all the rows is an estimate.",
            NOTE,
        )
    if history.change is not None and history.change.pvalue < _DIFFERENT:
        yield Finding(
            "The newest rows call for other coefficients than the earlier ones. The estimates "
            "describe all the rows together, and may predict the next ones poorly.",
            CAVEAT,
        )
