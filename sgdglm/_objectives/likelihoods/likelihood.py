"""What the layers above know of any kind of model: its coefficients, and a row's distribution."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Coordinates
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.layout import DesignColumn
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.predictors import Design, Predictor


class Coefficient(NamedTuple):
    """One entry of `params`."""

    name: str
    group: str  # its outcome or part; empty for a GLM
    term: str | None  # as drop1 labels it; None for an intercept or a threshold
    column: DesignColumn | None  # None for a threshold
    design: int = 0  # which list of terms the column is from


def coefficients_of(
    spec: Spec, group: str = "", prefix: str = "", design: int = 0
) -> list[Coefficient]:
    """A coefficient for each column. The second design's terms take the prefix too."""
    labels = [prefix * design + ":".join(term) for term in spec.formula.terms]
    return [
        Coefficient(prefix + c.name, group, None if c.term < 0 else labels[c.term], c, design)
        for c in spec.columns
    ]


class Arrangement(NamedTuple):
    """How θ is laid out.

    `positions` says where each entry of θ stands among the coefficients. A position past the last
    is a parameter that isn't listed with them, such as the log of a shape. `predictors` are what
    the likelihood takes, and `links` what a user means by the linear predictors.
    """

    column_indices: np.ndarray
    basis: Coordinates
    predictors: tuple[Predictor, ...]
    links: tuple[Predictor, ...]


class Sloped(NamedTuple):
    """Some quantities of each row, and their derivatives in the linear predictors."""

    value: np.ndarray  # (quantity, row)
    slopes: np.ndarray  # (quantity, predictor, row)


class Likelihood(Protocol):
    """A kind of model. `eta` is always (predictor, row), and a block gives the rows' weights."""

    @property
    def outcomes(self) -> tuple[Any, ...] | None:
        """The labels of the lines of `means`, if those are the probabilities of outcomes."""

    @property
    def scales(self) -> tuple[str, ...]:
        """What `predict` can give: some of "response", "link", "class" and "zero"."""

    def specs(self, spec: Spec) -> tuple[Spec, ...]:
        """The model's lists of terms, each of which makes a `Design`."""

    def coefficients(self, spec: Spec) -> list[Coefficient]: ...

    def names(self, spec: Spec) -> list[str]:
        """Those of `coefficients`, of which a GLM may have too many to build in passing."""

    def arranged(self, spec: Spec, designs: Sequence[Design]) -> Arrangement: ...

    def means(self, eta: np.ndarray) -> Sloped:
        """The mean response, or the probability of each outcome."""

    def jacobian(self, eta: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        """The same, with the slopes stored by their structure."""

    def zero(self, eta: np.ndarray) -> Sloped:
        """P(y = 0), where "zero" is among the scales."""

    def variance(self, eta: np.ndarray) -> np.ndarray:
        """Of a response of unit weight, over the dispersion. An error for categories."""

    def deviances(self, eta: np.ndarray, block: Block) -> np.ndarray:
        """Each row's share of the deviance, weights included."""

    def log_densities(self, eta: np.ndarray, block: Block) -> np.ndarray:
        """Each row's share of the log-likelihood, weights included. NaN for a quasi family."""

    def cdf(self, eta: np.ndarray, y: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """P(Y < y) and P(Y ≤ y). An error that says why, where there is no such thing."""
