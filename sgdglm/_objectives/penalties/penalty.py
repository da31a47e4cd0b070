"""Rows that are no longer at hand, as one more term in the loss of any objective."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._objectives.objective import Detail, Objective, Scores, Separation, Step, Sums, Traits
from sgdglm._sources.source import Batch, Source


class Term(Protocol):
    """A part of a loss that needs no rows. Its `weight` is zero."""

    def sums(self, theta: np.ndarray, detail: Detail) -> Sums: ...

    def drift(self, step: Step) -> float:
        """Its share of the drift in `Objective.after`."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """loss + ½(θ − centre)ᵀH(θ − centre). Pearson's statistic rises as the deviance does."""

    centre: np.ndarray
    information: CurvatureMatrix
    loss: float = 0.0
    pearson: float = 0.0

    def sums(self, theta: np.ndarray, detail: Detail) -> Sums:
        gradient = self.information @ (theta - self.centre)
        rise = max(float(gradient @ (theta - self.centre)), 0.0)
        return Sums(self.loss + rise / 2, self.pearson + rise, 0.0, gradient, self.information)

    def drift(self, step: Step) -> float:
        return 0.0


def _plus(rows: Sums, term: Sums, share: float = 1.0) -> Sums:
    """The rows' sums, and a share of the term's as far as the rows' go."""
    gradient, information = rows.gradient, rows.information
    return rows._replace(
        loss=rows.loss + share * term.loss,
        pearson=rows.pearson + share * term.pearson,
        gradient=None if gradient is None else gradient + share * term.gradient,
        information=None if information is None else information + term.information.times(share),
    )


@dataclass(frozen=True, eq=False)
class WithEarlier:
    """The loss of `rows` plus some terms. A batch takes its share of each term.

    `meat` is the earlier rows' part of a sandwich. `separating` finds a separation of the whole.
    """

    rows: Objective
    terms: tuple[Term, ...]
    meat: CurvatureMatrix | None = None
    separating: Callable[[np.ndarray, np.ndarray], Separation | None] | None = None

    @property
    def source(self) -> Source:
        return self.rows.source

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def traits(self) -> Traits:
        return self.rows.traits

    def _with_terms(self, at: Sums, theta: np.ndarray, detail: Detail, share: float = 1) -> Sums:
        for term in self.terms:
            at = _plus(at, term.sums(theta, detail), share)
        return at

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        share = 1.0 if batch is None else batch.stop - batch.start
        return self._with_terms(self.rows.sums(theta, detail, batch), theta, detail, share)

    def after(self, step: Step) -> tuple[Sums, float]:
        at, drift = self.rows.after(step)
        drift += sum(term.drift(step) for term in self.terms)
        return self._with_terms(at, step.theta - step.move, Detail.GRADIENT), drift

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        return None if self.separating is None else self.separating(theta, gap)

    def with_barrier(self, strength: float) -> "WithEarlier | None":
        rows = self.rows.with_barrier(strength)
        return None if rows is None else replace(self, rows=rows)

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        outer = self.rows.gradient_outer(theta)
        return outer if self.meat is None else outer + self.meat

    def scores(self, theta: np.ndarray) -> Callable[[Block], Scores]:
        return self.rows.scores(theta)
