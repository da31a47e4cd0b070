"""Which likelihood a family's name means."""

from collections.abc import Callable
from typing import Any

from sgdglm._design.coding.spec import Spec
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._objectives.joint import JointLikelihood
from sgdglm._objectives.likelihoods.glm import GlmLikelihood
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.likelihoods.multinomial import Multinomial
from sgdglm._objectives.likelihoods.ordinal import Ordinal
from sgdglm._objectives.likelihoods.two_part import Hurdle, ZeroInflated


def _has_shape(family: Family) -> bool:
    """A negative binomial whose theta has no finite estimate is the Poisson."""
    return family.shape != LARGEST_THETA


_LIKELIHOODS: dict[str, Callable[[Family, Any], JointLikelihood]] = {
    "multinomial": lambda _, outcomes: Multinomial(outcomes),
    "ordinal": lambda family, outcomes: Ordinal(outcomes, family.link),
    "zero_inflated_poisson": lambda *_: ZeroInflated(False),
    "zero_inflated_negative_binomial": lambda family, _: ZeroInflated(_has_shape(family)),
    "hurdle_poisson": lambda *_: Hurdle(False),
    "hurdle_negative_binomial": lambda family, _: Hurdle(_has_shape(family)),
}


def likelihood_of(family: Family, spec: Spec, dispersion: float = 1.0) -> Likelihood:
    if family.is_glm:
        return GlmLikelihood(family, dispersion)
    return joint_likelihood(family, spec)


def joint_likelihood(family: Family, spec: Spec) -> JointLikelihood:
    return _LIKELIHOODS[family.name](family, spec.outcomes)
