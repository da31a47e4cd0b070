"""Passes of row-by-row descent: implicit, explicit, averaged, AdaGrad and variance-reduced."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgdglm._kernels import steps
from sgdglm._solvers.problem import GlmProblem
from sgdglm._sources.source import ShuffledRows

_NO_MATRIX = np.empty((0, 0))


class Schedule(NamedTuple):
    """Step n is rate·(n + delay)^−power."""

    rate: float
    delay: float
    power: float = 1.0


@dataclass
class Descent:
    """θₙ = θₙ₋₁ − γₙ·Γ·∇ℓ, with the gradient at θₙ if `implicit`, or else at θₙ₋₁.

    On a batch, the implicit step is the mean of its rows' implicit steps.
    """

    problem: GlmProblem
    theta: np.ndarray
    schedule: Schedule
    implicit: bool
    matrix: np.ndarray | None = None
    batch_size: int = 1
    rule: int = steps.PLAIN

    def __post_init__(self) -> None:
        basis, p = self.problem.source.basis, self.problem.p
        self.theta = self.theta.copy()
        self.schedule = Schedule(*map(float, self.schedule))
        self.clock, self.pending, self.memory = (
            np.zeros(2, dtype=np.int64),
            np.zeros(p),
            np.zeros((5, p)),
        )
        sparse = np.arange(p) >= basis.dense
        self.standardizing = (sparse * basis.center / basis.scale, 1 / basis.scale)

    def take(self, rows: ShuffledRows, order: np.ndarray | None = None) -> None:
        """Step through the rows. Only plain steps on single rows can follow another `order`."""
        common = (*self.standardizing, self.implicit, self.problem.safe_eta)
        family, (rate, delay, power) = self.problem.family.codes, self.schedule
        if (self.rule, self.batch_size, power) == (steps.PLAIN, 1, 1) and self.matrix is None:
            order = np.arange(len(rows.y)) if order is None else order
            first = delay + self.clock[0] + 1
            steps.scalar_steps(family, tuple(rows), order, *common, rate, first, self.theta)
            self.clock[0] += len(order)
            return
        matrix = _NO_MATRIX if self.matrix is None else np.ascontiguousarray(self.matrix)
        how = (tuple(self.schedule), matrix, self.rule, self.batch_size)
        steps.general_steps(family, tuple(rows), *common, *how, *self._state())

    @property
    def steps(self) -> int:
        return int(self.clock[0])

    def _state(self) -> tuple[np.ndarray, ...]:
        return self.clock, self.theta, self.pending, self.memory

    def one_pass(self, rng: np.random.Generator, replace: bool = False) -> np.ndarray:
        for rows in self.problem.source.shuffled(rng, replace):
            self.problem.progress.report("fitting")
            self.take(rows)
        if self.clock[1]:  # a short last batch counts for its share
            self.memory[1] *= self.clock[1] / self.batch_size if self.rule == steps.SVRG else 1
            step = steps.step_size(tuple(self.schedule), self.clock[0] + 1)
            steps.update(self.rule, step, *self._state())
        return self.estimate()

    def estimate(self) -> np.ndarray:
        return self.theta.copy()


class Averaged(Descent):
    """The mean of the iterates (Polyak and Ruppert), with what random scaling needs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rule = steps.AVERAGED
        basis = self.problem.source.basis
        self.memory[0] = self.theta
        self.memory[4] = basis.pull_back(np.eye(1, self.problem.p)[0]) * basis.scale[0]

    def estimate(self) -> np.ndarray:
        return self.memory[0] + self.memory[1]

    def variances(self) -> np.ndarray:
        """Vₙ/n for each of the user's coefficients, where Vₙ = n⁻²·Σₛ s²(θ̄ₛ − θ̄ₙ)².

        Lee, Liao, Seo and Shin (2022), "Fast and Robust Online Inference with Stochastic Gradient
        Descent via Random Scaling".
        """
        _, mean, first, second, intercept = self.memory
        n, mean = float(self.clock[0]), np.r_[intercept @ mean, mean[1:]]
        total = second - 2 * mean * first + mean**2 * n * (n + 1) * (2 * n + 1) / 6
        return np.maximum(total, 0) / n**3 / self.problem.source.basis.scale**2


class Adagrad(Descent):
    """θⱼ ← θⱼ − γ·gⱼ/√(Σ gⱼ²), the sum being over the steps so far (Duchi, Hazan and Singer)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rule = steps.ADAGRAD
        self.memory[0] = np.finfo(float).tiny


class VarianceReduced(Descent):
    """θ ← θ − γₙ·[∇ℓᵢ(θ) − ∇ℓᵢ(θ̃) + μ̃], with μ̃ the mean gradient over all rows at the anchor θ̃.

    Eq. (13) of Bonakdarpour and Toulis. If `implicit`, a row's term is damped by its curvature,
    so that one outlying row doesn't set the step for all.
    """

    def anchor(self, theta: np.ndarray, gradient: np.ndarray) -> None:
        self.rule = steps.SVRG
        self.theta[:] = self.memory[0] = theta
        self.memory[1] = gradient / self.problem.n
