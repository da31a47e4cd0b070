"""What a user must be told about a fit."""

from sgdglm._design.layout import Layout
from sgdglm._errors import counted, listed
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.options import Options
from sgdglm._fitting.response import Response
from sgdglm._fitting.shape import LARGEST_THETA

# A warning names every column at fault, up to this many.
_MOST_NAMES = 200


def warnings(estimate: Estimate, layout: Layout, response: Response, options: Options) -> list[str]:
    names = {column.position: column.name for column in layout.columns}
    run, uncertainty, found = estimate.run, estimate.uncertainty, []
    if aliased := sorted(names.keys() - set(estimate.positions.tolist())):
        found.append(
            "Aliased, so not estimated (constant, or a combination of earlier columns): "
            f"{listed((names[k] for k in aliased), _MOST_NAMES)}."
        )
    if estimate.separated:
        found.append(
            "Separation: some rows are fitted perfectly, so no finite estimate exists for "
            f"{listed((names[k] for k in estimate.separated), _MOST_NAMES)}. "
            "Merge or drop those columns or levels; other estimates are not affected."
        )
    if not run.converged:
        found.append(f"The fit did not converge: {_shortfall(estimate, options)}")
    if not uncertainty.has_intervals and METHODS[run.method].has_intervals:
        found.append(f"No intervals. {uncertainty.reason}")
    if estimate.theta_se is not None and estimate.family.shape == LARGEST_THETA:
        found.append(
            "The counts are not overdispersed, so theta has no finite estimate and the fit is the "
            'Poisson one. Use family="poisson".'
        )
    if response.fractional:
        found.append(_not_whole(estimate.family.name, response.fractional))
    return found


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
