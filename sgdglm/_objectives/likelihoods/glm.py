"""A GLM as a `Likelihood`: the case of one linear predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._objectives.likelihoods import tweedie
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.likelihoods.likelihood import (
    Arrangement,
    Coefficient,
    Sloped,
    coefficients_of,
)
from sgdglm._objectives.predictors import Design, Predictor


@dataclass(frozen=True)
class GlmLikelihood:
    """A family, with the dispersion that its distributions have."""

    family: Family
    dispersion: float = 1.0
    outcomes = None
    scales = ("response", "link")

    def specs(self, spec: Spec) -> tuple[Spec, ...]:
        return (spec,)

    def coefficients(self, spec: Spec) -> list[Coefficient]:
        return coefficients_of(spec)

    def names(self, spec: Spec) -> list[str]:
        return spec.names

    def arranged(self, spec: Spec, designs: Sequence[Design]) -> Arrangement:
        ((layout, basis, _),) = designs
        only = (Predictor("", layout, basis, slice(0, layout.size)),)
        return Arrangement(layout.column_indices, basis, only, only)

    def means(self, eta: np.ndarray) -> Sloped:
        mu, slope, _ = self.family.means(eta[0])
        return Sloped(mu[None], slope[None, None])

    def jacobian(self, eta: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        value, slopes = self.means(eta)
        return value, Jacobian.full(slopes)

    def zero(self, eta: np.ndarray) -> Sloped:
        """For the count families. It is no scale of `predict`, but tells of an excess of zeros."""
        mu, slope, _ = self.family.means(eta[0])
        shape = self.family.shape
        value = np.exp(-mu if shape is None else -shape * np.log1p(mu / shape))
        rate = 1 if shape is None else shape / (shape + mu)
        return Sloped(value[None], (-value * rate * slope)[None, None])

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return self.family.means(eta[0]).variance

    def deviances(self, eta: np.ndarray, block: Block) -> np.ndarray:
        return 2 * self.family.terms(np.ascontiguousarray(eta[0]), block.y, block.weights).loss

    def log_densities(self, eta: np.ndarray, block: Block) -> np.ndarray:
        family, y = self.family, block.y
        if family.name.startswith("quasi") or (family.name == "tweedie" and family.shape == 1):
            return np.full(len(y), np.nan)
        law, size = self._law(eta, block)
        if family.estimates_dispersion:
            return block.frequencies * law.logpdf(y)
        return block.weights / size * law.logpmf(np.rint(y * size) if family.is_binomial else y)

    def cdf(self, eta: np.ndarray, y: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        law, size = self._law(eta, block)
        if self.family.estimates_dispersion:
            upper = law.cdf(y)
            return np.where((y == 0) & (self.family.name == "tweedie"), 0, upper), upper
        count = np.rint(y * size)
        return law.cdf(count - 1), law.cdf(count)

    def _law(self, eta: np.ndarray, block: Block) -> tuple[Any, Any]:
        """The distribution of y, or of a binomial's successes, and what multiplies y to give it."""
        from scipy import stats  # slow to import

        name, shape, mu = self.family.name, self.family.codes[2], self.family.means(eta[0]).mu
        phi = self.dispersion * block.frequencies / block.weights
        if name == "binomial":
            return stats.binom(np.rint(block.trials), mu), block.trials
        if name == "poisson":
            return stats.poisson(mu), 1
        if name == "negative_binomial":
            return stats.nbinom(shape, shape / (shape + mu)), 1
        if name == "gaussian":
            return stats.norm(mu, np.sqrt(phi)), 1
        power = {"gamma": 2, "inverse_gaussian": 3, "tweedie": shape}.get(name, 1)
        if power == 2:
            return stats.gamma(1 / phi, scale=mu * phi), 1
        if power == 3:
            return stats.invgauss(mu * phi, scale=1 / phi), 1
        if power > 1:
            return tweedie.Tweedie(mu, phi, power), 1
        raise SgdglmError(
            f"The {name} family gives a mean and a variance here, but no distribution."
        )
