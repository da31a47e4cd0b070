"""What a user must be told about a fit with several linear predictors."""

from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._errors import counted, listed
from sgdglm._family import LARGEST_THETA
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._models.joint.setup import JointSetup
from sgdglm._objectives.joint import Joint, JointLoss, logistic
from sgdglm._objectives.likelihoods.two_part import Hurdle, ZeroInflated

_MOST_NAMES = 200
# The zero part has vanished from a row whose chance of an extra zero is below the first of these,
# and from the model if the second share of the rows are such.
_VANISHED, _NEARLY_ALL = 1e-4, 0.9
# With a standard error under this on its typical log odds, the zero part is plainly there.
_WELL_KNOWN = 0.25


def warnings(
    setup: JointSetup, objective: Joint, estimate: Estimate, options: Options
) -> list[str]:
    likelihood, family, run = objective.likelihood, estimate.family, estimate.run
    names = [coefficient.name for coefficient in likelihood.coefficients(setup.spec)]
    found, parts = [], zip(likelihood.specs(setup.spec), setup.columns, ("", "zero_"), strict=False)
    for spec, columns, prefix in parts:
        own = {k: prefix + name for k, name in enumerate(spec.names)}
        for message in findings.aliasing_warning(columns.depends, own):
            on_positive_rows = isinstance(likelihood, Hurdle) and not prefix
            found.append(message + " Only counts above zero bear on those." * on_positive_rows)
    if estimate.separation is not None:
        found.append(_unbounded(objective, estimate, [names[k] for k in estimate.separated]))
    elif isinstance(likelihood, ZeroInflated) and run.converged:
        found += _all_but_vanished(objective, estimate)
    if family.shape == LARGEST_THETA:
        found.append(
            "The counts are not overdispersed, so theta has no finite estimate and the fit is the "
            f'Poisson one. Use family="{family.name.replace("negative_binomial", "poisson")}".'
        )
    if not run.converged:
        remedy = "Allow more passes." if options.passes else "Try fewer terms, or start=."
        state = f"it is {run.distance:.3g} standard errors from the MLE"
        if run.distance < options.tol:
            state = "the likelihood is still too flat for its standard errors to settle"
        found.append(
            f"The fit did not converge: after {counted(run.passes, 'pass')} {state}, so don't rely "
            f"on it. {remedy}"
        )
    if not estimate.uncertainty.has_intervals:
        found.append(f"No intervals. {estimate.uncertainty.reason}")
    return found


def _plain(estimate: Estimate) -> str | None:
    """The family to use in place of a zero-inflated one."""
    return "poisson" if estimate.family.shape == LARGEST_THETA else estimate.family.count


def _block_extra_zeros(loss: JointLoss, block: Block) -> np.ndarray:
    """The expected number of extra zeros, followed by its gradient in θ."""
    linear, eta = loss.rows(block)
    (pi, rest), slopes = logistic(eta[-1]), np.zeros_like(eta)
    slopes[-1] = block.weights * pi * rest
    return np.append(block.weights @ pi, linear.transposed(slopes, len(loss.theta)))


def _all_but_vanished(objective: Joint, estimate: Estimate) -> list[str]:
    """The warning, if the extra zeros are fewer than their own standard error."""
    covariance, zero = estimate.uncertainty.covariance, objective.arrangement.predictors[-1]
    if zero.layout.intercept and covariance.diagonal()[zero.places.start] < _WELL_KNOWN**2:
        return []
    found = objective.source.reduce(partial(_block_extra_zeros, objective.at(estimate.theta)))
    extra, se = found[0], np.sqrt(found[1:] @ (covariance @ found[1:]))
    return [
        f"The zero part all but vanishes: it adds {extra:.2g} zeros, with a standard error of "
        f"{se:.2g}, so the intervals of its coefficients don't hold. Use "
        f'family="{_plain(estimate)}", or a hurdle model.'
    ] * bool(extra < se)


def _block_vanished(loss: JointLoss, block: Block) -> int:
    return int(np.count_nonzero(logistic(loss.rows(block)[1][-1])[0] < _VANISHED))


def _unbounded(objective: Joint, estimate: Estimate, separated: list[str]) -> str:
    """Why the likelihood has no maximum."""
    likelihood, source = objective.likelihood, objective.source
    assert estimate.separation is not None
    which = f"no finite estimate exists for {listed(separated, _MOST_NAMES)}"
    if getattr(likelihood, "has_shape", False) and objective.involved(estimate.separation)[0]:
        return (
            "theta tends to zero, where the counts above zero follow a logarithmic series, so "
            f"{which}, nor for theta. Other estimates are not affected."
        )
    if isinstance(likelihood, ZeroInflated):
        rows = source.reduce(partial(_block_vanished, objective.at(estimate.theta)))
        if rows >= _NEARLY_ALL * source.count:
            where = (
                "" if rows == source.count else f" in all but {counted(source.count - rows, 'row')}"
            )
            return (
                f"The zero part vanishes{where}: the count part alone accounts for the zeros, so "
                f'{which}. Use family="{_plain(estimate)}", or a hurdle model.'
            )
        if rows and any(name.startswith("zero_") for name in separated):
            return (
                f"Separation: the zero part vanishes in {counted(rows, 'row')}, where the count "
                f"part alone accounts for the zeros, so {which}. Merge those levels, or give zero= "
                "fewer terms; other estimates are not affected."
            )
    return (
        f"Separation: some outcome is impossible, or certain, in some rows, so {which}. Merge or "
        "drop those columns, levels or outcomes; other estimates are not affected."
    )
