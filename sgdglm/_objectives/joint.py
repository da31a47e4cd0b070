"""The objective of a model with several linear predictors: minus its log-likelihood.

`Joint` is the same for all such models. A `JointLikelihood` says what is particular to one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._algebra.null_space import NullSpace, mixture
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import picking
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._objectives import assembly
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.likelihoods.likelihood import Arrangement, Coefficient, Sloped
from sgdglm._objectives.objective import (
    SMALL_DRIFT,
    Detail,
    RowScores,
    Separation,
    Step,
    Sums,
    Traits,
)
from sgdglm._objectives.predictors import Design, Linear, Predictor
from sgdglm._objectives.separation import perfect_loss
from sgdglm._sources.source import Batch, Source, add_fields

# A row of unit weight has about this much information on a log odds.
_ROW_INFORMATION = 0.2
# A direction is followed until it has moved some η this far, to see that the loss doesn't rise.
_FAR = 200.0
# A coefficient's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-6
# Ridges for a Hessian that is flat where a part has vanished. The last is a standard error of 10.
_RIDGES = 10.0 ** np.arange(-12, -1, 2)


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + eˣ)."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def logistic(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """1 / (1 + e⁻ˣ), and one minus it, each without cancellation."""
    odds = np.exp(np.minimum(x, 700))
    rest = 1 / (1 + odds)
    return odds * rest, rest


class RowTerms(NamedTuple):
    """Each row's loss and its slopes in η, before weighting, and the rows' weighted curvature."""

    losses: np.ndarray
    slopes: np.ndarray
    curvature: CurvatureMatrix | None


class JointLikelihood(ABC):
    """A `Likelihood` that `Joint` can fit, with the parts that most such models have in common."""

    outcomes: tuple[Any, ...] | None
    scales: tuple[str, ...]
    convex = True  # and then `terms` gives the Hessian as its information
    every_theta_is_valid = True

    @abstractmethod
    def constants(self, values: np.ndarray, totals: np.ndarray, offset: float) -> np.ndarray:
        """A start for each predictor, from the response's values, their weights and the offset."""

    @abstractmethod
    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Minus the log of each row's probability."""

    @abstractmethod
    def terms(self, linear: Linear, eta: np.ndarray, detail: Detail) -> RowTerms: ...

    @abstractmethod
    def undecided(self, linear: Linear, eta: np.ndarray, tiny: float) -> CurvatureMatrix:
        """A matrix whose null space moves only the rows that have under `tiny` to gain."""

    @abstractmethod
    def coefficients(self, spec: Spec) -> list[Coefficient]: ...

    @abstractmethod
    def arranged(self, spec: Spec, designs: Sequence[Design]) -> Arrangement: ...

    @abstractmethod
    def means(self, eta: np.ndarray) -> Sloped: ...

    @abstractmethod
    def cdf(
        self, eta: np.ndarray, y: np.ndarray, block: Block
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def specs(self, spec: Spec) -> tuple[Spec, ...]:
        return (spec,)

    def names(self, spec: Spec) -> list[str]:
        return [coefficient.name for coefficient in self.coefficients(spec)]

    def jacobian(self, eta: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        value, slopes = self.means(eta)
        return value, Jacobian.full(slopes)

    def zero(self, eta: np.ndarray) -> Sloped:
        raise SgdglmError("Only a model of counts has a probability of zero.")

    def variance(self, eta: np.ndarray) -> np.ndarray:
        raise SgdglmError("A response of categories has no mean and no variance.")

    def log_densities(self, eta: np.ndarray, block: Block) -> np.ndarray:
        return -block.weights * self.losses(eta, block.y)

    def deviances(self, eta: np.ndarray, block: Block) -> np.ndarray:
        return -2 * self.log_densities(eta, block)


@dataclass(frozen=True, eq=False)
class JointLoss:
    """A likelihood at given coefficients, for blocks of its last predictor's columns."""

    likelihood: JointLikelihood
    predictors: tuple[Predictor, ...]
    theta: np.ndarray

    def rows(self, block: Block) -> tuple[Linear, np.ndarray]:
        linear = Linear.beside(self.predictors, block)
        return linear, linear.eta(self.theta)

    def sums(self, detail: Detail, block: Block) -> Sums:
        return self._sums(detail, Linear.beside(self.predictors, block))

    def sums_and_move(self, v: np.ndarray, block: Block) -> tuple[Sums, float]:
        """The gradient's sums, and the most that any η moves along v."""
        linear = Linear.beside(self.predictors, block)
        return self._sums(Detail.GRADIENT, linear), float(np.abs(linear.times(v)).max())

    def _sums(self, detail: Detail, linear: Linear) -> Sums:
        eta, block = linear.eta(self.theta), linear.block
        weights = block.weights
        weight = _ROW_INFORMATION * weights.sum()
        if detail == Detail.LOSS:
            return Sums(weights @ self.likelihood.losses(eta, block.y), 0.0, weight)
        losses, slopes, curvature = self.likelihood.terms(linear, eta, detail)
        gradient = linear.transposed(slopes * weights, len(self.theta))
        return Sums(weights @ losses, 0.0, weight, gradient, curvature or NOT_FORMED)

    def _slopes(self, block: Block) -> tuple[Linear, np.ndarray]:
        linear, eta = self.rows(block)
        return linear, self.likelihood.terms(linear, eta, Detail.GRADIENT).slopes * block.weights

    def outer(self, block: Block) -> CurvatureMatrix:
        return assembly.outer(*self._slopes(block), 1 / block.frequencies)

    def scores(self, block: Block) -> RowScores:
        linear, slopes = self._slopes(block)
        return RowScores(*linear.entries(slopes))

    def undecided(self, tiny: float, block: Block) -> CurvatureMatrix:
        return self.likelihood.undecided(*self.rows(block), tiny)


def _add_and_max(first: tuple[Sums, float], second: tuple[Sums, float]) -> tuple[Sums, float]:
    return add_fields(first[0], second[0]), max(first[1], second[1])


def _block_squares(predictors: tuple[Predictor, ...], block: Block) -> np.ndarray:
    blocks, ones = Linear.beside(predictors, block).blocks, np.ones(len(block.rows))
    return np.concatenate([each.information(ones).main_diagonal() for each in blocks])


def _block_move(predictors: tuple[Predictor, ...], v: np.ndarray, block: Block) -> float:
    return float(np.abs(Linear.beside(predictors, block).times(v)).max())


@dataclass(frozen=True, eq=False)
class Joint:
    """A likelihood on some rows. The source's columns are those of the last predictor."""

    source: Source
    likelihood: JointLikelihood
    arrangement: Arrangement

    @property
    def size(self) -> int:
        return len(self.arrangement.column_indices)

    @cached_property
    def traits(self) -> Traits:
        convex = self.likelihood.convex
        return Traits(
            linear=False,
            canonical=convex,
            smooth=self.likelihood.every_theta_is_valid,
            estimates_dispersion=False,
            errors_from=Detail.INFORMATION if convex else Detail.HESSIAN,
            dense=sum(predictor.layout.dense for predictor in self.arrangement.predictors),
        )

    def at(self, theta: np.ndarray) -> JointLoss:
        return JointLoss(self.likelihood, self.arrangement.predictors, theta)

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        function = partial(self.at(theta).sums, detail)
        total: Sums | None = self.source.reduce(function, batch, combine=add_fields)
        if total is None:  # a small batch of many small parts
            empty = assembly.zeros(self.arrangement.predictors)
            return Sums(0.0, 0.0, 0.0, 0 * theta, empty if detail > Detail.GRADIENT else NOT_FORMED)
        if batch is None and detail == Detail.HESSIAN and not self.likelihood.convex:
            return total._replace(information=_if_flat_made_positive(total.information))
        return total

    def largest_move(self, v: np.ndarray) -> float:
        """The most that any row's η moves when θ moves by v."""
        move = partial(_block_move, self.arrangement.predictors, v)
        return float(self.source.reduce(move, combine=max))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each working column's root mean square. One-hot blocks are not standardized."""
        squares = self.source.reduce(partial(_block_squares, self.arrangement.predictors))
        return np.where(squares > 0, np.sqrt(squares / self.source.count), 1)

    def involved(self, null_vector: np.ndarray) -> np.ndarray:
        """Which of the user's coefficients, in the working order, have a part in a null vector."""
        basis = self.arrangement.basis
        parts = np.abs(basis.to_user(null_vector)) * basis.scale * self.sizes
        return parts > _PART * parts.max()

    def after(self, step: Step) -> tuple[Sums, float]:
        """Where some η still has far to go, the drift is measured by forming the curvature."""
        sweep = partial(self.at(step.theta - step.move).sums_and_move, step.gap)
        at, move = self.source.reduce(sweep, combine=_add_and_max)
        if 2 * move <= SMALL_DRIFT:  # a log probability moves by at most twice as much as η
            return at, 2 * move
        ends = [self.sums(step.theta - k * step.gap, self.traits.errors_from) for k in (0, 1)]
        places = np.arange(self.size)
        if step.separation is not None:
            places = places[~self.involved(step.separation.null_vector)]
        picks = picking(self.arrangement.basis, places)
        pulled = step.inverse @ picks
        change = (pulled * ((ends[1].information - ends[0].information) @ pulled)).sum(axis=0)
        return at, float(np.abs(change / (pulled * picks).sum(axis=0)).max(initial=0))

    def separation(
        self, theta: np.ndarray, gap: np.ndarray, known: CurvatureMatrix | None = None
    ) -> Separation | None:
        """A direction that the doubtful rows leave free, along which the loss never rises.

        `known` is the information of other rows than these, which must leave it free too.
        """
        at = self.sums(theta, Detail.GRADIENT)
        tiny = perfect_loss(abs(at.gradient @ gap))
        doubtful = self.source.reduce(partial(self.at(theta).undecided, tiny))
        free = NullSpace.of(doubtful if known is None else doubtful + known)
        if free.dimension == 0:
            return None
        for direction in (free.nearest(theta), free.nearest(-gap)):
            if (move := self.largest_move(direction)) > 0:
                far = self.sums(theta + _FAR / move * direction, Detail.LOSS)
                if far.loss <= at.loss + tiny:
                    return Separation(direction, free.nearest(mixture(len(gap)) / self.sizes))
        return None

    def with_barrier(self, strength: float) -> None:
        """The loss is infinite wherever θ stops being valid, so no optimum is on an edge."""

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        return self.source.reduce(self.at(theta).outer)

    def scores(self, theta: np.ndarray) -> Callable[[Block], RowScores]:
        return self.at(theta).scores


def _if_flat_made_positive(hessian: CurvatureMatrix) -> CurvatureMatrix:
    """Along a part that has vanished the curvature is all but zero, and may have either sign."""
    if hessian.factor():
        return hessian
    for ridge in _RIDGES:
        if hessian.factor(ridge):
            return hessian.with_ridge(2 * ridge)
    return hessian
