"""A fit's summary: the table of coefficients, with the facts that go above and below it."""

from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._fitting.estimate import NORMAL
from sgdglm._inference import coefficients
from sgdglm._inference.comparison import Mle, comparison
from sgdglm._models.fitted import Fitted
from sgdglm._reports import numbers
from sgdglm._reports.documents import Facts, Report, Row, printable
from sgdglm._reports.entries import chosen, entries_of
from sgdglm._reports.fit_facts import agreement, fit_facts, intervals, run_facts
from sgdglm._reports.model_facts import model_facts
from sgdglm._reports.notes import notes
from sgdglm._reports.ratios import as_ratios


def report(
    fitted: Fitted,
    mle: Mle | str | None,
    exponentiate: bool,
    alpha: float,
    *,
    keep: Any = None,
    drop: Any = None,
) -> Report:
    """`mle` is the comparison, or a sentence on why there is none."""
    estimate, entries, own = fitted.estimate, entries_of(fitted), fitted.description
    shown = chosen(entries, keep, drop)
    table = coefficients.table(fitted, alpha)
    if hides_zeros := not own.shows_zeros and keep is None:
        shown = (shown & (table["estimate"] != 0).to_numpy()).tolist()
    compared = comparison(fitted, mle, alpha) if isinstance(mle, Mle) and not mle.failure else None
    letter = "z" if estimate.uncertainty.distribution == NORMAL else "t"
    name = own.ratio if exponentiate else "Estimate"
    headings = [name, "SE", letter, "p", f"{50 * alpha:g}%", f"{100 - 50 * alpha:g}%"]
    groups = [(f"SGD ({estimate.run.method})", len(headings))]
    if compared is not None:
        table = table.assign(**{c: compared[c].to_numpy() for c in ("mle_estimate", "mle_se")})
        headings, groups = [*headings, name, "SE"], [*groups, ("MLE (statsmodels)", 2)]
    marks = marks_of(fitted, table)
    if exponentiate:
        table = as_ratios(table, entries)
    rows = [
        row._replace(section=printable(own.heading(entry.group, str)))
        for row, entry in zip(
            _rows(table.loc[shown], list(compress(marks, shown))),
            compress(entries, shown),
            strict=True,
        )
    ]

    below = []
    if len(rows) < len(entries):
        rest = "; the others are zero" * (hides_zeros and drop is None)
        below.append(("Shown", f"{len(rows):,} of {len(entries):,} coefficients{rest}"))
    if any(row.power for row in rows):
        below.append(("Units", "multiply a row's estimates, SEs and limits by its power of ten"))
    below += [("Intervals", intervals(fitted, alpha, exponentiate))]
    below += fit_facts(fitted) + run_facts(fitted)
    if compared is not None:
        below.append(("MLE", agreement(compared)))
    elif mle is not None:
        below.append(("MLE", mle if isinstance(mle, str) else str(mle.failure)))
    below += [("Note", note) for note in notes(fitted, compared)]
    below += [("Warning", warning) for warning in estimate.warnings]
    above = model_facts(fitted)
    return Report(own.title, _printable(above), groups, headings, rows, _printable(below))


def marks_of(fitted: Fitted, table: pd.DataFrame) -> list[str]:
    """For each coefficient, why it has no figures: "aliased", "separated", or empty if it has."""
    marks = np.where(table["estimate"].isna(), "aliased", "").tolist()
    for position in fitted.estimate.separated:
        marks[position] = "separated"
    return marks


def _printable(facts: Facts) -> Facts:
    return [(label, printable(text)) for label, text in facts]


def _rows(table: pd.DataFrame, marks: list[str]) -> list[Row]:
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
