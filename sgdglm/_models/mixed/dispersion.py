"""The dispersion at which the marginal likelihood is highest, and the terms that depend on it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln, polygamma

from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._sources.source import Source

# A gamma's prior weights are pooled where their logarithms agree to this many places.
_PLACES = 3
_NEWTON_STEPS = 8


def _block_constant(family: Family, block: Block) -> float:
    weights = block.frequencies if family.name == "gamma" else block.weights
    return family.saturated(block.y, weights, block.trials)


def _block_weights(block: Block) -> pd.DataFrame:
    both = pd.DataFrame({"rows": block.frequencies, "weight": block.weights})
    return both.groupby(np.log(block.trials).round(_PLACES)).sum()


@dataclass(frozen=True, eq=False)
class Saturated:
    """The log-likelihood where each mean is its response. A gamma row's shape is weight / φ."""

    family: Family
    nobs: int
    constant: float  # the part without φ. A theta that is being estimated has its own.
    weights: np.ndarray  # for a gamma: the distinct ones, and how many rows have each
    counts: np.ndarray

    @classmethod
    def of(cls, source: Source, family: Family, nobs: int) -> "Saturated":
        bare, weights, counts = source.laid_out(source.layout.select([])), np.ones(0), np.ones(0)
        if family.name == "gamma":
            pooled = bare.reduce(_block_weights, combine=partial(pd.DataFrame.add, fill_value=0))
            weights, counts = (
                (pooled["weight"] / pooled["rows"]).to_numpy(),
                pooled["rows"].to_numpy(),
            )
        is_known = family.shape_name is None or family.shape is not None
        constant = bare.reduce(partial(_block_constant, family)) if is_known else 0.0
        return cls(family, nobs, constant, weights, counts)

    def dispersion(self, loss: float, flat: int) -> float:
        """Given the penalized loss, and how many unpenalized coefficients are integrated out."""
        if not self.family.estimates_dispersion:
            return 1.0
        phi = 2 * max(loss, float(np.finfo(float).tiny)) / (self.nobs - flat)
        for _ in range(_NEWTON_STEPS if len(self.weights) else 0):  # in log φ
            shapes = self.weights / phi
            slope = self.counts @ (shapes * (np.log(shapes) - digamma(shapes)))
            bend = self.counts @ (shapes * (shapes * polygamma(1, shapes) - 1)) - slope
            phi *= np.exp((loss / phi + flat / 2 - slope) / (loss / phi + bend))
        return float(phi)

    def criterion(self, loss: float, flat: int, phi: float) -> float:
        """Minus the marginal log-likelihood, but for ½·log|H|."""
        found = loss / phi - flat / 2 * np.log(2 * np.pi * phi) - self.constant
        if self.family.name == "gaussian":
            return float(found + self.nobs / 2 * np.log(2 * np.pi * phi))
        shapes = self.weights / phi
        return float(found - self.counts @ (shapes * (np.log(shapes) - 1) - gammaln(shapes)))
