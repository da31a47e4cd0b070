"""Proximal descent on several fits at once, such as a model and its folds. They share each read.

A fit's loss is a mean over its training rows. Its distance from the optimum is the larger of two
figures, both in standard errors: the length of its next step, and the worst violation of the
optimality conditions over all the coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from sgdglm._objectives.penalties.elastic_net import ElasticNet
from sgdglm._solvers.line_search import line_search
from sgdglm._solvers.progress import Progress
from sgdglm._solvers.proximal.rates import LimitedMemoryRate, MatrixRate
from sgdglm._sources.held import on_threads
from sgdglm._sources.source import Batch

_BATCHES = 8
_MOST_STEPS = 1000  # at one strength; only a limited-memory rate needs more than a few
# After this many steps at one strength, single precision may be what holds a fit back.
_MOST_ROUGH_STEPS = 60
_ROUGH_ROUNDING, _ROUNDING = 2e-7, 1e-13  # of a loss, relative
_SHORTEST = 1e-12
# A fit whose steps leave the link's range this many times in a row has its optimum on the edge.
_MOST_BLOCKED = 10
_NEGLIGIBLE = 0.03  # a sweep of coordinate descent that moves by this share of `tol` is the last
# A matrix is formed anew after this many steps that each left over this share of the distance.
_SLOW_STEPS, _SLOW = 2, 0.4
# A working set has room for this many coefficients that are zero, plus this share of the rest.
_SPARE, _SPARE_SHARE = 30, 0.4
# An exact fit has no standard errors, so they count as at least those of this share of the loss.
_LEAST_LOSS = 1e-12


class Reading(NamedTuple):
    """One fit's mean loss and its gradient at θ, and the total loss of its held-out rows."""

    theta: np.ndarray
    loss: float
    gradient: np.ndarray
    held_out: float


class Losses(Protocol):
    """The losses of some numbered fits. A `rough` reading may be in single precision."""

    def read(
        self, fits: Sequence[int], thetas: Sequence[np.ndarray], rough: bool, batch: Batch | None
    ) -> list[Reading]: ...

    def rate(self, fit: int, theta: np.ndarray, indices: np.ndarray) -> MatrixRate | None:
        """The information on at least those coefficients; None if it would be too large."""


@dataclass(eq=False)
class Descent:
    """One fit on its way. `scales` are the penalty's, and `diagonal` is the information's at first.

    The squared standard error of its mean loss is the penalized deviance over `rows`², or at most
    `variance` where the dispersion is known.
    """

    number: int
    at: Reading
    scales: np.ndarray
    diagonal: np.ndarray
    rows: float
    variance: float
    rate: MatrixRate | LimitedMemoryRate | None = None
    distance: float = np.inf
    slow_steps: int = 0
    blocked_steps: int = 0
    penalty: ElasticNet = field(init=False)
    end: np.ndarray = field(init=False)  # of the next step

    def __post_init__(self) -> None:
        self._least_loss = max(_LEAST_LOSS * self.at.loss, np.finfo(float).tiny ** 0.5)

    def aim(self, strength: float, l1_ratio: float) -> None:
        self.penalty = ElasticNet.of(self.scales, strength, l1_ratio)
        self._errors = np.sqrt(self.diagonal + self.penalty.l2)
        self.distance, self.slow_steps = np.inf, 0

    def objective(self, at: Reading) -> float:
        return at.loss + self.penalty.value(at.theta)

    def slope(self) -> float:
        """The change in the objective that the step's linear part foresees."""
        theta, value = self.at.theta, self.penalty.value
        return float(self.at.gradient @ (self.end - theta)) + value(self.end) - value(theta)

    def plan(self, losses: Losses, tol: float, exact: bool) -> None:
        """Find the next step, and the distance."""
        theta, gradient, rate = self.at.theta, self.at.gradient, self.rate
        loss = max(self.objective(self.at), self._least_loss)
        error = min(2 * loss / self.rows, self.variance) ** 0.5
        violations = np.abs(self.penalty.violation(theta, gradient)) / self._errors
        worst = violations.max(initial=0) / error
        if isinstance(rate, MatrixRate):
            violations[rate.indices] = 0
            if self.slow_steps >= _SLOW_STEPS or violations.max(initial=0) > tol * error / 3:
                rate = None
        if rate is None:
            rate = losses.rate(self.number, theta, self._working_set())
            rate, self.slow_steps = rate or LimitedMemoryRate(self.diagonal), 0
        negligible = 0.0 if exact else (_NEGLIGIBLE * tol * error) ** 2
        self.rate, self.end = rate, rate.step(theta, gradient, self.penalty, negligible)
        distance = float(max(worst, abs(self.slope()) ** 0.5 / error))
        self.slow_steps += distance > _SLOW * self.distance
        self.distance = distance

    def _working_set(self) -> np.ndarray:
        """The coefficients that are free or not zero, and those nearest to leaving zero."""
        l1 = self.penalty.l1
        used = (self.at.theta != 0) | (l1 == 0)
        others = np.flatnonzero(~used & np.isfinite(l1))
        spare = _SPARE + int(_SPARE_SHARE * used.sum())
        if len(others) > spare:
            nearness = np.abs(self.at.gradient[others]) / l1[others]
            others = others[np.argpartition(nearness, -spare)[-spare:]]
        return np.concatenate([np.flatnonzero(used), others])

    def advance(self, losses: Losses, trial: Reading, rough: bool) -> bool:
        """Take the step that was read, or as much of it as gains. False if it can go no further."""
        start, tried = self.at, {1.0: trial}

        def objective_at(length: float) -> float:
            if length not in tried:
                theta = start.theta + length * (self.end - start.theta)
                (tried[length],) = losses.read([self.number], [theta], rough, None)
            return self.objective(tried[length])

        before = self.objective(start)
        rounding = (_ROUGH_ROUNDING if rough else _ROUNDING) * max(before, self._least_loss)
        found = line_search(objective_at, before, self.slope(), rounding, _SHORTEST)
        if found is None:
            return False
        assert self.rate is not None
        self.at = tried[found.length]
        self.rate.learn(self.at.theta - start.theta, self.at.gradient - start.gradient)
        self.slow_steps += _SLOW_STEPS * (found.length < 1)
        self.blocked_steps = 0 if np.isfinite(trial.loss) else self.blocked_steps + 1
        return self.blocked_steps < _MOST_BLOCKED


@dataclass(eq=False)
class Descents:
    """Fits that step together. Their reads are `rough` until that holds one of them back."""

    losses: Losses
    fits: list[Descent]
    progress: Progress
    rough: bool = False

    def aim(self, strength: float, l1_ratio: float) -> None:
        for fit in self.fits:
            fit.aim(strength, l1_ratio)

    def _read(
        self, fits: list[Descent], thetas: list[np.ndarray], batch: Batch | None = None
    ) -> list[Reading]:
        return self.losses.read([fit.number for fit in fits], thetas, self.rough, batch)

    def stochastic_pass(self, seed: int, tol: float) -> None:
        """A step after each random batch, by a running mean of the batches' gradients.

        The rate's matrix carries that mean along each step. A fit keeps the pass if it has gained.
        """
        on_threads(lambda fit: fit.plan(self.losses, tol, False), self.fits)
        rates = {fit: fit.rate for fit in self.fits if isinstance(fit.rate, MatrixRate)}
        if not (fits := list(rates)):
            return
        ends = [fit.end for fit in fits]
        means = [f.at.gradient + rates[f].times(f.end - f.at.theta) for f in fits]
        for count, (start, stop) in enumerate(pairwise(np.linspace(0, 1, _BATCHES + 1).tolist())):
            self.progress.report("a stochastic pass")
            for k, at in enumerate(self._read(fits, ends, Batch(seed, start, stop))):
                if np.isfinite(at.loss):
                    means[k] += (at.gradient - means[k]) / (count + 1)
                    ends[k] = rates[fits[k]].step(at.theta, means[k], fits[k].penalty)
                    means[k] += rates[fits[k]].times(ends[k] - at.theta)
        self.progress.passes += 1
        for fit, at in zip(fits, self._read(fits, ends), strict=True):
            if fit.objective(at) < fit.objective(fit.at):
                fit.at, fit.distance = at, np.inf

    def settle(self, tol: float, purpose: str, doing: str, exact: bool = False) -> bool:
        """Step on all the rows until every fit is within `tol`, and say whether they all are.

        An `exact` fit also goes on until its next step would leave the same coefficients at zero.
        """

        def goes_on(fit: Descent) -> bool:
            fit.plan(self.losses, tol, exact)
            return fit.distance >= tol or (exact and ((fit.end == 0) != (fit.at.theta == 0)).any())

        moving = self.fits
        for steps in range(_MOST_STEPS):
            self.progress.report(doing)
            going = on_threads(goes_on, moving)
            if not (moving := [fit for fit, goes in zip(moving, going, strict=True) if goes]):
                break
            self.progress.count(purpose)
            pairs = list(zip(moving, self._read(moving, [f.end for f in moving]), strict=True))
            gained = on_threads(
                lambda pair: pair[0].advance(self.losses, pair[1], self.rough), pairs
            )
            if self.rough and (steps == _MOST_ROUGH_STEPS or not all(gained)):
                self.read_exactly()
            elif not (moving := [fit for fit, gain in zip(moving, gained, strict=True) if gain]):
                break
            exact &= steps < _MOST_ROUGH_STEPS  # a tie between aliased columns never ends
        return all(fit.distance < tol for fit in self.fits)

    def read_exactly(self) -> None:
        self.rough = False
        thetas = [fit.at.theta for fit in self.fits]
        for fit, at in zip(self.fits, self._read(self.fits, thetas), strict=True):
            fit.at = at
