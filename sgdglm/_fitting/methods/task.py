"""What a method is given and gives back, and the steps that the row-by-row methods share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from sgdglm._algebra.covariance import Dense
from sgdglm._design.basis import Basis
from sgdglm._errors import SgdglmError, listed
from sgdglm._fitting.estimate import Run, Uncertainty
from sgdglm._fitting.options import Options
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._rates.information import Information, information_at
from sgdglm._rates.pilot import Pilot, pilot
from sgdglm._rates.spectrum import Spectrum, curvatures
from sgdglm._solvers.descent import Descent
from sgdglm._solvers.problem import GlmProblem, Solution

# The chance that a sound fit of fixed passes is reported as too far from the MLE.
FALSE_ALARM = 1e-3
# A deviance this many times the start's is a divergence.
_DIVERGED = 10
# A row is far out if it may hold this share of its column's sum of squares, and the column spans
# this many standard deviations, which a normal one does not.
_LEVERAGE, _WIDE_RANGE = 0.02, 10


class Singular(Exception):
    """The information has no least eigenvalue to speak of."""


def regular(found: Spectrum) -> Spectrum:
    if found.singular:
        raise Singular
    return found


def check_divergence(problem: GlmProblem, method: str, at: Sums, stable: bool = False) -> None:
    """A `stable` method's steps are bounded, so it can only leave the link's domain."""
    ceiling = _DIVERGED * max(problem.at_start.loss, problem.baseline) + problem.rounding(0)
    finite = np.isfinite(at.loss + at.weight)
    if finite and (stable or at.loss <= ceiling):
        return
    where = f"to a deviance of {2 * at.loss:.3g}" if finite else "to means that are not valid"
    remedy = "" if stable else 'a smaller learning_rate, method="implicit" or '
    raise SgdglmError(f'method="{method}" diverged {where}. Use {remedy}method="natural".')


def leverage_warning(problem: GlmProblem, at: Sums, step: Any, longest: float) -> tuple[str, ...]:
    """The intervals assume that, by the last `step`, no one row moves θ far.

    A step's length is taken as the share of its row's residual that it would remove.
    """
    span = problem.extent / np.minimum(problem.reach, 1)
    far_out = span**2 > max(_LEVERAGE * problem.n, _WIDE_RANGE**2)
    long = step * at.weight / problem.n * problem.extent**2 > longest
    names = [problem.source.layout.columns[k].name for k in np.flatnonzero(far_out & long)]
    return (
        "One-pass intervals may cover too seldom here, since a few rows hold much of the "
        f'information on {listed(names)}: rare values, or far-out ones. Use method="natural".',
    ) * bool(names)


class Passed(NamedTuple):
    """The end of the counted passes. `information` is the pilot's, if there was one."""

    theta: np.ndarray
    at: Sums
    trace: list[float]  # the deviance after each pass
    information: Information


class Outcome(NamedTuple):
    """What a method gives back, in the coordinates of `basis`."""

    basis: Basis
    solution: Solution
    uncertainty: Uncertainty
    run: Run
    may_be_separated: bool = True  # False if the method has seen that the MLE is finite
    warnings: tuple[str, ...] = ()


@dataclass
class Task:
    """A problem and the options to solve it with. `optimum` gives its MLE by the natural method."""

    problem: GlmProblem
    options: Options
    optimum: Callable[[], np.ndarray]
    warm_ups: int = 0

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.options.seed)

    @property
    def batch_size(self) -> int:
        return min(self.options.batch_size or 1, self.problem.n)

    @cached_property
    def pilot(self) -> Pilot:
        found = pilot(self.problem, self.rng, self.optimum)
        self.warm_ups += found.warm_ups
        regular(found.information.spectrum)
        return found

    def start(self) -> tuple[np.ndarray, float]:
        """Where the counted passes start, and n₀ in steps. The user's own start has no delay."""
        if self.options.start is not None:
            return self.problem.start, 0.0
        return self.pilot.theta, self.pilot.delay / self.batch_size

    def stable_delay(self, theta: np.ndarray, rate: Any) -> float:
        """n₀ such that explicit steps are stable in mean square from the first, up to a pass."""
        matrix, number = (rate, 1.0) if np.ndim(rate) else (None, rate)
        sizes = number * curvatures(self.problem, theta, matrix)
        stable = 2 * max(sizes @ sizes / sizes.sum(), sizes.max() / 4)
        return float(min(stable, self.problem.n / self.batch_size))

    def passes(self, descent: Descent) -> Passed:
        """Make the passes that were asked for, with a sweep after each."""
        problem, trace, information = self.problem, [], None
        for left in reversed(range(self.options.passes or 1)):
            theta = descent.one_pass(self.rng, self.options.replace)
            if left or self.warm_ups:
                at = problem.sums(theta, Detail.GRADIENT)
            else:
                information = information_at(problem, theta)
                at = information.at._replace(information=None)
            trace.append(2 * at.loss)
        check_divergence(problem, self.options.method, at, descent.implicit)
        information = information or self.pilot.information
        regular(information.spectrum)
        return Passed(theta, at, trace, information)

    def judged(self, passed: Passed, inflation: float) -> Solution:
        """Converged if θ − MLE could have a variance of `inflation` times the MLE's own."""
        theta, at, trace, information = passed
        gap = information.gap(at)
        distance = self.problem.distance(at, gap)
        near = distance**2 <= inflation * chdtri(self.problem.p, FALSE_ALARM)
        return Solution(theta, at, gap, len(trace), distance, near, trace)

    def outcome(
        self,
        solution: Solution,
        uncertainty: Uncertainty,
        rate: Any,
        *,
        information: Information | None = None,
        automatic: str = "auto",
        delay: float = 0.0,
        widening: tuple[float, float] | None = None,
    ) -> Outcome:
        """`automatic` is what to call the rate's origin when the user gave none."""
        asked = self.options.learning_rate
        run = Run(
            method=self.options.method,
            rate=Dense(rate) if np.ndim(rate) else float(rate),
            certifies=solution.information is not None,
            rate_origin=automatic
            if asked is None
            else asked
            if isinstance(asked, str)
            else "given",
            passes=solution.passes,
            converged=bool(solution.converged),
            distance=solution.distance,
            trace=[2 * self.problem.at_start.loss, *solution.trace],
            distances=solution.distances,
            warm_ups=self.warm_ups,
            delay=delay,
            full_steps=solution.full_steps,
            widening=widening,
        )
        finite = information is not None and information.is_near_the_mle
        return Outcome(self.problem.source.basis, solution, uncertainty, run, not finite)
