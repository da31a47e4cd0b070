"""What a user must be told about a fit. Each warning that models share is worded here, once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.special import chdtri

from sgdglm._design.matrix.basis import user_variances
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import counted, listed, warn
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.methods.task import FALSE_ALARM
from sgdglm._fitting.options import DEFAULT_METHOD, Options

# A warning names every column at fault up to the first of these, and explains up to the second.
_MOST_NAMES, _MOST_CAUSES = 200, 8
# Only the largest factor is cheap. The others' columns cost their cube: seconds from this many on.
_SLOW_CROSSING = 1500
# With fewer clusters than this, the sandwich is known to be too narrow.
_FEW_CLUSTERS = 30
# SGD's noise can matter once its variance averages this many times the MLE's.
_NOISY = 2
# It does matter once it costs this share of the deviance that the MLE saves on the null model.
_MOST_LOST = 2 / 3
REFIT = "Fit all the rows again."


def warn_if_slow(layout: Layout) -> None:
    """Said before the fit, so that the user need not wait for it."""
    if (crossed := layout.size - layout.dense - layout.diagonal) >= _SLOW_CROSSING:
        warn(
            f"This fit is slow for its crossed factors, which have {crossed:,} columns beside the "
            "largest factor's. If you don't need their standard errors, absorb them after a bar, "
            "as in 'y ~ x | a + b'."
        )


def aliasing(
    depends: Mapping[int, list[int]],
    names: Sequence[str],
    why: str = "constant, or a combination of earlier columns",
) -> Iterator[Finding]:
    """`depends` has, for each aliased column, any columns that it is known to be a mix of."""
    causes = [
        f" {names[lost]} is a combination of {_some([names[k] for k in others])}."
        for lost, others in sorted(depends.items())
        if others
    ]
    if depends:
        lost = listed((names[k] for k in sorted(depends)), _MOST_NAMES)
        yield Finding(
            f"Aliased, so not estimated ({why}): {lost}." + "".join(causes[:_MOST_CAUSES])
        )


def _some(names: list[str]) -> str:
    """Unquoted, so that the quoted names in a warning are the columns at fault."""
    more = f" and {len(names) - _MOST_CAUSES:,} more" * (len(names) > _MOST_CAUSES)
    return ", ".join(names[:_MOST_CAUSES]) + more


def no_finite_estimate(cause: str, names: Iterable[str], remedy: str) -> Finding:
    """The likelihood has no maximum, as under separation."""
    return Finding(
        f"{cause}, so no finite estimate exists for {listed(names, _MOST_NAMES)}. {remedy}"
    )


def separation(
    estimate: Estimate,
    names: Sequence[str],
    cause: str = "some rows are fitted perfectly",
    remedy: str = "Merge or drop those columns or levels",
) -> Iterator[Finding]:
    if estimate.separated:
        separated = (names[k] for k in estimate.separated)
        remedy = f"{remedy}; other estimates are not affected."
        yield no_finite_estimate(f"Separation: {cause}", separated, remedy)


def not_whole(family: Family, rows: int) -> Iterator[Finding]:
    """For that many rows whose count is a fraction."""
    what = "a number of successes" if family.is_binomial else "a count"
    hint = "; for proportions, give the trials as weights=" * family.is_binomial
    if rows:
        yield Finding(
            f"The response gives {what} that is not whole in {counted(rows, 'row')}. "
            f'If that is meant, use family="quasi{family.name}"{hint}.'
        )


def few_clusters(count: int, name: str) -> Iterator[Finding]:
    if count < _FEW_CLUSTERS:
        yield Finding(
            f"There are only {count} clusters in {name}. With fewer than {_FEW_CLUSTERS}, "
            "clustered errors tend to be too small."
        )


def in_few_clusters(used: int, clusters: int) -> Iterator[Finding]:
    """For a subset of a survey, whose rows lie in few of its clusters and in under half."""
    if 0 < used < min(clusters / 2, _FEW_CLUSTERS):
        yield Finding(
            f"The rows used lie in only {used} of the survey's {clusters:,} clusters. The degrees "
            "of freedom are the whole design's, so the intervals tend to be too narrow."
        )


def negative_variances(estimate: Estimate, names: Sequence[str]) -> Iterator[Finding]:
    uncertainty, labels = estimate.uncertainty, [*names, "theta"]
    is_negative = user_variances(estimate.basis, uncertainty.covariance) < 0
    negative = np.setdiff1d(estimate.column_indices[is_negative], uncertainty.cancelling)
    if len(negative):
        yield Finding(
            "Two-way clustering gives a negative variance, and so no interval, for "
            f"{listed(labels[k] for k in negative)}. Cluster by one column."
        )


def cancelling(
    estimate: Estimate, names: Sequence[str], cause: str, remedy: str
) -> Iterator[Finding]:
    labels = [*names, "theta"]
    if lost := [labels[k] for k in estimate.uncertainty.cancelling]:
        yield Finding(
            f"The scores cancel, so there is no robust error or interval, for {listed(lost)}. That "
            f"happens where {cause}. {remedy} Other coefficients' errors stand."
        )


def of_any_fit(estimate: Estimate, options: Options) -> Iterator[Finding]:
    """Those that can be read off the estimate, whatever the model."""
    family, uncertainty = estimate.family, estimate.uncertainty
    if estimate.on_edge:
        yield _on_edge(family)
    if not estimate.run.converged:
        yield Finding(f"The fit did not converge: {_shortfall(estimate, options)}")
    yield from _noise_of_a_scalar_rate(estimate)
    should_have = METHODS[estimate.run.method].has_intervals and not estimate.is_biased
    if should_have and not uncertainty.has_intervals:
        yield Finding(f"No intervals. {uncertainty.reason}")
    if estimate.shape_se is not None and family.shape == LARGEST_THETA:
        yield Finding(
            "The counts are not overdispersed, so theta has no finite estimate and the fit is the "
            f'Poisson one. Use family="{family.name.replace("negative_binomial", "poisson")}".'
        )


def _noise_of_a_scalar_rate(estimate: Estimate) -> Iterator[Finding]:
    """Where SGD's own noise undoes most of what the model explains."""
    run, saved = estimate.run, estimate.null_deviance - estimate.deviance
    if run.certifies or not run.converged or not isinstance(run.rate, float):
        return
    excess = run.distance**2 * estimate.dispersion
    usual = max(_NOISY * estimate.rank, chdtri(estimate.rank, FALSE_ALARM))
    if not (run.distance**2 > usual and excess > _MOST_LOST * (excess + saved)):
        return
    noise = f"Their noise is {run.distance / estimate.rank**0.5:,.1f} times the MLE's own error"
    if run.widening is not None:
        low, high = run.widening
        noise = f"Their intervals are {low:,.1f} to {high:,.1f} times as wide as the MLE's"
    yield Finding(
        "A scalar learning rate leaves these estimates too noisy to predict with: the deviance is "
        f"{estimate.deviance:,.5g}, and the null model's is {estimate.null_deviance:,.5g}. "
        f'{noise}. Use a matrix rate, as in method="implicit" with '
        f'learning_rate="min-variance-matrix", or the default, method="{DEFAULT_METHOD}".'
    )


def _safe_link(family: Family) -> str:
    return f'link="{"logit" if family.is_binomial else "log"}"'


def _on_edge(family: Family) -> Finding:
    remedy = f"Try {_safe_link(family)}, which has no edge."
    if family.is_binomial and family.link == "log":
        remedy = 'For risk ratios, use family="poisson" with cov_type="HC0".'
    return Finding(
        f"The maximum is on the edge of the {family.link} link's range, where some row's mean is "
        "as far as the family allows. The estimates are that maximum, but Wald intervals and "
        f"p-values don't hold there. {remedy}"
    )


def _shortfall(estimate: Estimate, options: Options) -> str:
    run, family = estimate.run, estimate.family
    distance = f"{run.distance:.3g} standard errors from the MLE"
    if not run.certifies and estimate.in_parts:
        return (
            f"it is about {run.distance:.2g} standard errors from a fit of all the rows, which is "
            f"further than its intervals allow. The rows may differ from the earlier ones. {REFIT}"
        )
    if not run.certifies:
        return (
            f"it ended {distance}, further than its theory allows, so don't rely on it. "
            'Use more passes, or method="natural".'
        )
    if estimate.is_biased:
        edge = f", or {_safe_link(family)}" * family.has_edge
        return f"it is {run.distance:.3g} SEs from its optimum. Try a larger strength{edge}."
    if options.passes:
        remedy = "Allow more passes."
    elif run.method != DEFAULT_METHOD:
        remedy = 'Use method="natural".'
    elif family.has_edge:
        remedy = (
            f"Under the {family.link} link the MLE may put some row's mean at the very end of its "
            f"range, where no interval holds. Try {_safe_link(family)}."
        )
    else:
        remedy = "Try fewer terms, another link, or start=."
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
