"""What a user must be told about a fit with several linear predictors."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._errors import counted
from sgdglm._family import LARGEST_THETA
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._models.joint.setup import JointSetup
from sgdglm._objectives.joint import Joint, JointLoss, logistic
from sgdglm._objectives.likelihoods.two_part import Hurdle, TwoPart, ZeroInflated

# The zero part has vanished from a row whose chance of an extra zero is below the first of these,
# and from the model if the second share of the rows are such.
_VANISHED, _NEARLY_ALL = 1e-4, 0.9
# With a standard error under this on its typical log odds, the zero part is plainly there.
_WELL_KNOWN = 0.25


def of_parts(setup: JointSetup, objective: Joint, estimate: Estimate) -> Iterator[Finding]:
    likelihood = objective.likelihood
    parts = zip(likelihood.specs(setup.spec), setup.columns, ("", "zero_"), strict=False)
    for spec, columns, prefix in parts:
        is_truncated = isinstance(likelihood, Hurdle) and not prefix
        why = (
            "constant, or a combination of earlier columns"
            + " in the counts above zero" * is_truncated
        )
        yield from findings.aliasing(columns.depends, [prefix + name for name in spec.names], why)
    if estimate.separation is not None:
        names = [coefficient.name for coefficient in likelihood.coefficients(setup.spec)]
        yield from _unbounded(objective, estimate, names)
    elif isinstance(likelihood, ZeroInflated) and estimate.run.converged:
        yield from map(Finding, _all_but_vanished(objective, estimate))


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


def _unbounded(objective: Joint, estimate: Estimate, names: list[str]) -> Iterable[Finding]:
    """Why the likelihood has no maximum."""
    likelihood, source = objective.likelihood, objective.source
    assert estimate.separation is not None
    separated = [names[k] for k in estimate.separated]
    has_shape = isinstance(likelihood, TwoPart) and likelihood.has_shape
    if has_shape and objective.involved(estimate.separation)[0]:
        cause = "theta tends to zero, where the counts above zero follow a logarithmic series"
        remedy = "Other estimates are not affected."
        return [findings.no_finite_estimate(cause, [*separated, "theta"], remedy)]
    cause = "some outcome is impossible, or certain, in some rows"
    remedy = "Merge or drop those columns, levels or outcomes"
    if isinstance(likelihood, ZeroInflated):
        rows = source.reduce(partial(_block_vanished, objective.at(estimate.theta)))
        alone = "the count part alone accounts for the zeros"
        if rows >= _NEARLY_ALL * source.count:
            where = f" in all but {counted(source.count - rows, 'row')}" * (rows < source.count)
            remedy = f'Use family="{_plain(estimate)}", or a hurdle model.'
            cause = f"The zero part vanishes{where}: {alone}"
            return [findings.no_finite_estimate(cause, separated, remedy)]
        if rows and any(name.startswith("zero_") for name in separated):
            cause = f"the zero part vanishes in {counted(rows, 'row')}, where {alone}"
            remedy = "Merge those levels, or give zero= fewer terms"
    return findings.separation(estimate, names, cause, remedy)
