"""What a user must be told about a fit."""

from sgdglm._design.layout import Layout
from sgdglm._errors import counted, listed
from sgdglm._fitting.estimate import Estimate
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
    if not run.converged and options.converges:
        remedy = "Allow more passes" if options.passes else "Try another link, or start="
        remedy = 'Use method="natural"' if run.method == "svrg" and not options.passes else remedy
        found.append(
            f"The fit did not converge: after {counted(run.passes, 'pass')} it is "
            f"{run.distance:.3g} "
            f"standard errors from the MLE, and its intervals are off by as much. {remedy}."
        )
    elif not run.converged:
        found.append(
            f"The fit did not converge: it ended {run.distance:.3g} standard errors from the MLE, "
            "further than its theory allows, so don't rely on it. Use more passes, or "
            'method="natural".'
        )
    if uncertainty.covariance is None and uncertainty.variances is None and run.method != "adagrad":
        found.append(f"No intervals. {uncertainty.reason}")
    if estimate.theta_se is not None and estimate.family.shape == LARGEST_THETA:
        found.append(
            "The counts are not overdispersed, so theta has no finite estimate and the fit is the "
            'Poisson one. Use family="poisson".'
        )
    if response.fractional:
        family = estimate.family.name
        what = "a number of successes" if family == "binomial" else "a count"
        found.append(
            f"The response gives {what} that is not whole in "
            f"{counted(response.fractional, 'row')}. "
            f'If that is meant, use family="quasi{family}"'
            + ("; for proportions, give the trials as weights=." if family == "binomial" else ".")
        )
    return found
