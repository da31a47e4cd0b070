"""A fitted model as a function from rows to their means, small enough to send to Dask's workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Coordinates
from sgdglm._design.matrix.block import blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._inference.estimability import NonEstimable, non_estimable
from sgdglm._models.extras import Extras
from sgdglm._models.fitted import Fitted
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.predictors import Linear, Predictor

# On a log or probability scale, this η stands for the −∞ of a row with no exposure.
_LEAST_ETA = -700.0
NOTHING = 1e-290  # a mean below this comes from that stand-in, and is zero
# With several predictors, a block has about this many values for all of their columns together.
_BLOCK_VALUES = 4_000_000


@dataclass(frozen=True, eq=False)
class MeanFunction:
    """All of a fit that its means depend on."""

    spec: Spec
    likelihood: Likelihood
    predictors: Sequence[Predictor]
    theta: np.ndarray
    basis: Coordinates
    unitless: bool  # whether η is on a log or probability scale, and so has no unit
    extras: Extras
    non_estimable: NonEstimable
    on_new_rows: bool = False
    in_extras: bool = False  # whether gradients go on past θ, to the extras

    @classmethod
    def of(cls, fitted: Fitted) -> "MeanFunction":
        estimate = fitted.estimate
        return cls(
            replace(fitted.spec, clusters=()) if fitted.spec.clusters else fitted.spec,
            fitted.likelihood,
            fitted.arrangement.predictors,
            estimate.theta,
            estimate.basis,
            estimate.family.link_function.unitless,
            fitted.extras,
            non_estimable(fitted),
        )

    @property
    def outcomes(self) -> int:
        """How many means a row has: one, or a probability for each outcome."""
        return len(self.likelihood.outcomes or [None])

    def blocks(self, coded: CodedRows) -> Iterator[Linear]:
        """The linear predictors on the rows that are used, a block at a time."""
        last, rows = self.predictors[-1], coded.used()
        width = sum(p.layout.dense + 2 * p.layout.one_hots + 8 for p in self.predictors)
        step = max(1, len(rows) if len(self.predictors) == 1 else _BLOCK_VALUES // width)
        for start in range(0, len(rows), step):
            for block in blocks(coded, last.layout, last.basis, rows[start : start + step]):
                yield Linear.beside(self.predictors, block)

    def at(self, eta: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        """The means, as (outcome, row), and their derivatives in η."""
        return self.likelihood.jacobian(eta)

    def bounded(self, eta: np.ndarray) -> np.ndarray:
        """η with a finite stand-in for an offset of log(0), where the mean has a limit there."""
        return np.where(np.isneginf(eta), _LEAST_ETA, eta) if self.unitless else eta

    def eta(self, linear: Linear) -> np.ndarray:
        return self.bounded(linear.eta(self.theta))
