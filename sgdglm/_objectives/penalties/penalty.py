"""A penalty is a term that is added to the rows' loss. Solvers see the sum as one objective."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sgdglm._objectives.objective import Detail, Objective, Separation, Step, Sums, Traits
from sgdglm._sources.source import Batch, Source


class Penalty(Protocol):
    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        """As `Objective.sums`: the batches' shares add up to the whole. Its `weight` is zero."""

    def drift(self, step: Step) -> float:
        """Its part of the drift in `Objective.after`."""


def share_of(whole: Sums, batch: Batch | None) -> Sums:
    """A batch's part of a penalty that needs no rows."""
    if batch is None:
        return whole
    share, (loss, pearson, _, gradient, information) = batch.stop - batch.start, whole
    return Sums(share * loss, share * pearson, 0.0, share * gradient, information.times(share))


def no_separation(theta: np.ndarray, gap: np.ndarray) -> None:
    """For a penalty that keeps every estimate finite."""


@dataclass(frozen=True, eq=False)
class Penalized:
    """The loss of `rows` plus some penalties.

    `separating` stands for the rows' own `separation`, since a penalty can end a separation.
    If not `gives_errors`, no standard error comes from this curvature, so it needn't have settled.
    """

    rows: Objective
    penalties: tuple[Penalty, ...]
    separating: Callable[[np.ndarray, np.ndarray], Separation | None] = no_separation
    gives_errors: bool = True

    @property
    def source(self) -> Source:
        return self.rows.source

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def traits(self) -> Traits:
        return self.rows.traits

    def added(self, at: Sums, theta: np.ndarray, detail: Detail, batch: Batch | None) -> Sums:
        """The rows' sums `at` θ, with the penalties added."""
        for penalty in self.penalties:
            more = penalty.sums(theta, detail, batch)
            gradient = at.gradient + more.gradient if detail >= Detail.GRADIENT else at.gradient
            loss, pearson = at.loss + more.loss, at.pearson + more.pearson
            information = at.information + more.information if more.information else at.information
            at = Sums(loss, pearson, at.weight, gradient, information)
        return at

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        return self.added(self.rows.sums(theta, detail, batch), theta, detail, batch)

    def after(self, step: Step) -> tuple[Sums, float]:
        if not self.gives_errors:
            return self.sums(step.theta - step.move, Detail.GRADIENT), 0.0
        at, drift = self.rows.after(step)
        drift += sum(penalty.drift(step) for penalty in self.penalties)
        return self.added(at, step.theta - step.move, Detail.GRADIENT, None), drift

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        return self.separating(theta, gap)

    def with_barrier(self, strength: float) -> "Penalized | None":
        rows = self.rows.with_barrier(strength)
        return None if rows is None else replace(self, rows=rows)
