"""The figures and findings of a GLM that no solver knows, with or without absorbed factors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.preparing.response import Response, log_likelihood
from sgdglm._fitting.preparing.start import Null
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.shape import power_at_edge
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.likelihoods.glm import GlmLikelihood

# There are far too many zeros at this multiple of those expected, if the excess is also this many
# of its standard deviations.
_RATIO, _DEVIATIONS = 1.1, 3
# A sample of this many rows clears most models, and saves them a sweep.
_SAMPLE_ROWS = 5000


def separation(estimate: Estimate, names: list[str]) -> Iterator[Finding]:
    family = estimate.family
    firth = ", or use firth=True" * (family.name in ("binomial", "poisson") and family.is_canonical)
    return findings.separation(
        estimate, names, remedy=f"Merge or drop those columns or levels{firth}"
    )


def with_figures(fitted: Fitted, glm: Glm, response: Response, null: Null) -> Fitted:
    """`glm` is the fit's objective, with any absorbed effects in its offset."""
    estimate, family = fitted.estimate, fitted.estimate.family
    estimate = replace(
        estimate,
        grouped=response.not_binary > 0,
        null_deviance=float(max(null.deviance, 0.0)),
        llf=float(log_likelihood(glm.source, family, response, estimate.deviance)),
    )
    found = [*findings.not_whole(family, response.fractional), *power_at_edge(estimate)]
    return replace(fitted, estimate=estimate.having(found), zeros=excess_zeros(glm, estimate.theta))


def _block_zeros(likelihood: GlmLikelihood, theta: np.ndarray, block: Block) -> np.ndarray:
    """The zeros observed, those expected, and the variance of their number."""
    p, weights = likelihood.zero(block.eta(theta)[None]).value[0], block.weights
    return np.array([block.y == 0, p, p * (1 - p) * block.trials]) @ weights


def excess_zeros(objective: Glm, theta: np.ndarray) -> tuple[float, float] | None:
    """The zeros observed and expected, if the family is for counts and they are far apart."""
    if objective.family.name not in ("poisson", "negative_binomial"):
        return None
    source, count = objective.source, partial(_block_zeros, GlmLikelihood(objective.family), theta)
    sample = source.sample(_SAMPLE_ROWS)
    if sample is not None and (found := source.reduce(count, sample)) is not None:
        observed, expected, variance = found
        if observed + _DEVIATIONS * np.sqrt(variance) < _RATIO * expected:
            return None
    observed, expected, variance = source.reduce(count)
    far = observed > max(_RATIO * expected, expected + _DEVIATIONS * np.sqrt(variance), 1)
    return (float(observed), float(expected)) if far else None
