"""What a user must be told about a fit."""

from collections.abc import Mapping

from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import counted, listed, warn
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.response import Response

# A warning names every column at fault up to the first of these, and explains up to the second.
_MOST_NAMES, _MOST_CAUSES = 200, 8
# Only the largest factor is cheap. The others' columns cost their cube: seconds from this many on.
_SLOW_CROSSING = 1500


def warn_if_slow(layout: Layout) -> None:
    """Said before the fit, so that the user need not wait for it."""
    if (crossed := layout.size - layout.dense - layout.diagonal) >= _SLOW_CROSSING:
        warn(
            f"This fit is slow for its crossed factors, which have {crossed:,} columns beside the "
            "largest factor's. If you don't need their standard errors, absorb them after a bar, "
            "as in 'y ~ x | a + b'."
        )


def aliasing_warning(depends: Mapping[int, list[int]], names: Mapping[int, str]) -> list[str]:
    """The warning, if there are aliased columns. See `Screened.depends`."""
    if not depends:
        return []
    causes = [
        f" {names[lost]} is a combination of {_some([names[k] for k in others])}."
        for lost, others in sorted(depends.items())
        if others
    ]
    return [
        "Aliased, so not estimated (constant, or a combination of earlier columns): "
        f"{listed((names[k] for k in sorted(depends)), _MOST_NAMES)}."
        + "".join(causes[:_MOST_CAUSES])
    ]


def _some(names: list[str]) -> str:
    """Unquoted, so that the quoted names in a warning are the columns at fault."""
    more = f" and {len(names) - _MOST_CAUSES:,} more" * (len(names) > _MOST_CAUSES)
    return ", ".join(names[:_MOST_CAUSES]) + more


def warnings(estimate: Estimate, layout: Layout, response: Response, options: Options) -> list[str]:
    """All but the warning of aliased columns."""
    names = {column.column_index: column.name for column in layout.columns}
    run, uncertainty, family, found = estimate.run, estimate.uncertainty, estimate.family, []
    if estimate.separated:
        firth = ", or use firth=True" * (
            family.name in ("binomial", "poisson") and family.is_canonical
        )
        found.append(
            "Separation: some rows are fitted perfectly, so no finite estimate exists for "
            f"{listed((names[k] for k in estimate.separated), _MOST_NAMES)}. "
            f"Merge or drop those columns or levels{firth}; other estimates are not affected."
        )
    if estimate.on_edge:
        found.append(_on_edge(family))
    if not run.converged:
        found.append(f"The fit did not converge: {_shortfall(estimate, options)}")
    if not uncertainty.has_intervals and METHODS[run.method].has_intervals:
        found.append(f"No intervals. {uncertainty.reason}")
    if estimate.shape_se is not None and estimate.family.shape == LARGEST_THETA:
        found.append(
            "The counts are not overdispersed, so theta has no finite estimate and the fit is the "
            'Poisson one. Use family="poisson".'
        )
    if response.fractional:
        found.append(_not_whole(estimate.family.name, response.fractional))
    return found


def _on_edge(family: Family) -> str:
    remedy = f'Try link="{"logit" if family.is_binomial else "log"}", which has no edge.'
    if family.is_binomial and family.link == "log":
        remedy = 'For risk ratios, use family="poisson" with cov_type="HC0".'
    return (
        f"The maximum is on the edge of the {family.link} link's range, where some row's mean is "
        "as far as the family allows. The estimates are that maximum, but Wald intervals and "
        f"p-values don't hold there. {remedy}"
    )


def _shortfall(estimate: Estimate, options: Options) -> str:
    run, family = estimate.run, estimate.family
    distance = f"{run.distance:.3g} standard errors from the MLE"
    if not run.certifies:
        return (
            f"it ended {distance}, further than its theory allows, so don't rely on it. "
            'Use more passes, or method="natural".'
        )
    if options.passes:
        remedy = "Allow more passes."
    elif METHODS[run.method].by_row:
        remedy = 'Use method="natural".'
    elif family.has_edge:
        safe = "logit" if family.is_binomial else "log"
        remedy = (
            f"Under the {family.link} link the MLE may put some row's mean at the very end of its "
            f'range, where no interval holds. Try link="{safe}".'
        )
    else:
        remedy = "Try another link, or start=."
    if run.distance < options.tol:
        return (
            f"after {counted(run.passes, 'pass')} its standard errors are still changing, so "
            f"don't rely on it. A few far-out rows or a nearly separated level can do that. "
            f"{remedy}"
        )
    return (
        f"after {counted(run.passes, 'pass')} it is {distance}, and its intervals are off by as "
        f"much. {remedy}"
    )


def _not_whole(family: str, rows: int) -> str:
    what = "a number of successes" if family == "binomial" else "a count"
    hint = "; for proportions, give the trials as weights=" if family == "binomial" else ""
    return (
        f"The response gives {what} that is not whole in {counted(rows, 'row')}. "
        f'If that is meant, use family="quasi{family}"{hint}.'
    )
