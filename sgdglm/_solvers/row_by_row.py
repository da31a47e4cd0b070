"""Passes of row-by-row descent: implicit, explicit, averaged, AdaGrad and variance-reduced."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sgdglm._kernels import steps
from sgdglm._solvers.problem import GlmProblem
from sgdglm._sources.shuffling import ShuffledRows, shuffled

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
        self.clock = np.zeros(2, dtype=np.int64)  # the steps taken, and the rows in `pending`
        self.pending = np.zeros(p)  # the gradient of a batch so far
        self.memory = steps.Memory(*np.zeros((len(steps.Memory._fields), p)))
        sparse = np.arange(p) >= basis.dense
        self.standardizing = (sparse * basis.center / basis.scale, 1 / basis.scale)

    def take(self, rows: ShuffledRows) -> None:
        """Step through the rows."""
        common = (*self.standardizing, self.implicit, self.problem.safe_eta)
        family, (rate, delay, power) = self.problem.family.codes, self.schedule
        if (self.rule, self.batch_size, power) == (steps.PLAIN, 1, 1) and self.matrix is None:
            first = delay + self.clock[0] + 1
            steps.scalar_steps(family, tuple(rows), *common, rate, first, self.theta)
            self.clock[0] += len(rows.order)
            return
        matrix = _NO_MATRIX if self.matrix is None else np.ascontiguousarray(self.matrix)
        how = (tuple(self.schedule), matrix, self.rule, self.batch_size)
        steps.general_steps(family, tuple(rows), *common, *how, *self._state())

    @property
    def steps(self) -> int:
        return int(self.clock[0])

    def _state(self) -> tuple[Any, ...]:
        return self.clock, self.theta, self.pending, self.memory

    def one_pass(self, rng: np.random.Generator, replace: bool = False) -> np.ndarray:
        # Where the family fixes the dispersion, float32's rounding is far below the noise.
        rough = not self.problem.family.estimates_dispersion
        for rows in shuffled(self.problem.source, rng, replace, rough):
            self.problem.progress.report("fitting")
            self.take(rows)
        if self.clock[1]:  # a short last batch counts for its share
            self.memory.anchor_gradient[:] *= self.clock[1] / self.batch_size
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
        self.memory.anchor[:] = self.theta
        self.memory.intercept[:] = basis.pull_back(np.eye(1, self.problem.p)[0]) * basis.scale[0]

    def estimate(self) -> np.ndarray:
        return self.memory.anchor + self.memory.mean

    def variances(self) -> np.ndarray:
        """Vₙ/n for each of the user's coefficients, where Vₙ = n⁻²·Σₛ s²(θ̄ₛ − θ̄ₙ)².

        Lee, Liao, Seo and Shin (2022), "Fast and Robust Online Inference with Stochastic Gradient
        Descent via Random Scaling".
        """
        memory, n = self.memory, float(self.steps)
        mean = np.r_[memory.intercept @ memory.mean, memory.mean[1:]]
        total = memory.second - 2 * mean * memory.first + mean**2 * n * (n + 1) * (2 * n + 1) / 6
        return np.maximum(total, 0) / n**3 / self.problem.source.basis.scale**2


class Adagrad(Descent):
    """θⱼ ← θⱼ − γ·gⱼ/√(Σ gⱼ²), the sum being over the steps so far (Duchi, Hazan and Singer)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rule = steps.ADAGRAD
        self.memory.squares[:] = np.finfo(float).tiny


class VarianceReduced(Descent):
    """θ ← θ − γₙ·[∇ℓᵢ(θ) − ∇ℓᵢ(θ̃) + μ̃], with μ̃ the mean gradient over all rows at the anchor θ̃.

    Eq. (13) of Bonakdarpour and Toulis. If `implicit`, a row's term is damped by its curvature,
    so that one outlying row doesn't set the step for all.
    """

    def anchor(self, theta: np.ndarray, gradient: np.ndarray) -> None:
        self.rule = steps.SVRG
        self.theta[:] = self.memory.anchor[:] = theta
        self.memory.anchor_gradient[:] = gradient / self.problem.n
