"""What the two likelihoods share. Both compare rows within sets, so a constant in η cancels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from sgdglm._algebra.null_space import mixture
from sgdglm._objectives.objective import (
    SMALL_DRIFT,
    Detail,
    Separation,
    Step,
    Sums,
    Traits,
)
from sgdglm._sources.source import Batch, Source

# A direction may be one of separation if it has kept under this share of its information at zero.
_FADED = 1e-3
# Along it, η is moved by this much to find the direction exactly, and by more to test it.
_FURTHER, _FAR = 15.0, 100.0
# A column's part in the direction, relative to the largest, below which it is rounding.
_PART = 1e-5
_ROUNDING = 1e-11  # of the loss


@dataclass(frozen=True, eq=False)
class ConditionalLoss(ABC):
    """Minus a conditional or partial log-likelihood. `extent` is each working column's range."""

    source: Source
    extent: np.ndarray

    @property
    def size(self) -> int:
        return self.source.layout.size

    @property
    def traits(self) -> Traits:
        return Traits(
            linear=False,
            canonical=True,
            smooth=True,
            estimates_dispersion=False,
            errors_from=Detail.INFORMATION,
            dense=self.size,
        )

    @abstractmethod
    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums: ...

    def with_barrier(self, strength: float) -> None:
        return None

    def after(self, step: Step) -> tuple[Sums, float]:
        """If no two rows' η move apart by more than δ, no variance changes by more than e^δ − 1.

        Where that bound is too weak, as with far-out rows, the variances are formed again.
        """
        theta, bound = step.theta - step.move, np.expm1(np.abs(step.gap) @ self.extent)
        if bound < SMALL_DRIFT:
            return self.sums(theta, Detail.GRADIENT), float(bound)
        if not (at := self.sums(theta, Detail.INFORMATION)).is_finite():
            return at, np.inf
        change = at.information.inverse.diagonal() / step.inverse.diagonal() - 1
        if step.separation is not None:
            change = change[step.separation.null_vector == 0]
        return at, float(np.abs(change).max(initial=0))

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        """A direction whose information has faded, and far along which the loss is no higher.

        The loss is convex, so it has then not risen anywhere on the way.
        """
        at_zero = self.sums(0 * theta, Detail.INFORMATION).information.matrix()

        def faded(at: Sums) -> np.ndarray:
            if not at.is_finite():
                return np.empty((self.size, 0))
            shares, vectors = eigh(at.information.matrix(), at_zero)
            return np.asarray(vectors[:, shares < _FADED])

        def within(space: np.ndarray, v: np.ndarray) -> np.ndarray:
            """The part of v in that space, scaled so that its largest column moves η by 1."""
            moves = space @ (space.T @ (at_zero @ v)) * self.extent
            moves /= np.abs(moves).max(initial=np.finfo(float).tiny)
            return np.where(np.abs(moves) > _PART, moves, 0) / self.extent

        here = self.sums(theta, Detail.INFORMATION)
        if not (space := faded(here)).size:
            return None
        for guess in (theta, -gap):
            further = self.sums(theta + _FURTHER * within(space, guess), Detail.INFORMATION)
            exact = faded(further) if further.loss < here.loss + 1 else space
            direction = within(exact, guess)
            loss = self.sums(theta + _FAR * direction, Detail.LOSS).loss
            if direction.any() and loss <= here.loss + _ROUNDING * (abs(here.loss) + here.weight):
                return Separation(direction, within(exact, mixture(self.size) / self.extent))
        return None
