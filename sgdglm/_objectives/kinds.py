"""Which likelihood a family's name means."""

from sgdglm._design.spec import Spec
from sgdglm._family import Family
from sgdglm._objectives.glm_likelihood import GlmLikelihood
from sgdglm._objectives.likelihood import Likelihood


def likelihood_of(family: Family, spec: Spec, dispersion: float = 1.0) -> Likelihood:
    return GlmLikelihood(family, dispersion)
