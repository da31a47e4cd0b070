"""What a method is given, and the steps that the row-by-row methods share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import NOT_FORMED
from sgdglm._design.matrix.basis import Basis
from sgdglm._errors import SgdglmError, listed
from sgdglm._fitting.estimate import Estimate, Finding, Run, Uncertainty
from sgdglm._fitting.finishing import estimate_at, on_blocks, with_separation
from sgdglm._fitting.options import DEFAULT_TOL, Options
from sgdglm._fitting.preparing.glm_rows import GlmRows
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._objectives.predictors import Design
from sgdglm._rates.information import NARROW, Information, information_at
from sgdglm._rates.pilot import Pilot, pilot
from sgdglm._rates.spectrum import Spectrum, curvatures
from sgdglm._solvers.natural.method import natural
from sgdglm._solvers.problem import STILL_MOVING, GlmProblem, Solution
from sgdglm._solvers.row_by_row import Descent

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


def leverage_warning(
    problem: GlmProblem, at: Sums, step: float | np.ndarray, longest: float
) -> list[Finding]:
    """The intervals assume that, by the last `step`, no one row moves θ far.

    A step's length is taken as the share of its row's residual that it would remove.
    """
    span = problem.extent / np.minimum(problem.reach, 1)
    far_out = span**2 > max(_LEVERAGE * problem.n, _WIDE_RANGE**2)
    long = step * at.weight / problem.n * problem.extent**2 > longest
    names = [problem.source.layout.columns[k].name for k in np.flatnonzero(far_out & long)]
    text = (
        "One-pass intervals may cover too seldom here, since a few rows hold much of the "
        f'information on {listed(names)}: rare values, or far-out ones. Use method="natural".'
    )
    return [Finding(text)] * bool(names)


class Passed(NamedTuple):
    """The end of the counted passes. `information` is the pilot's, if there was one."""

    theta: np.ndarray
    at: Sums
    trace: list[float]  # the deviance after each pass
    information: Information


@dataclass
class Task:
    """A problem on the `rows`, and the options to solve it with."""

    rows: GlmRows
    problem: GlmProblem
    options: Options
    warm_ups: int = 0

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.options.seed)

    @property
    def batch_size(self) -> int:
        return min(self.options.batch_size or 1, self.problem.n)

    @cached_property
    def _at_mle(self) -> tuple[Basis, Solution]:
        own = self.rows.problem(self.problem.family)[0]
        return own.source.basis, natural(own, seed=self.options.seed, tol=DEFAULT_TOL)

    def optimum(self) -> np.ndarray:
        """The MLE, by the natural method."""
        basis, solution = self._at_mle
        return self.problem.source.basis.from_user(basis.to_user(solution.theta))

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

    def stable_delay(self, theta: np.ndarray, rate: float | np.ndarray) -> float:
        """n₀ such that explicit steps are stable in mean square from the first, up to a pass."""
        matrix, number = (rate, 1.0) if isinstance(rate, np.ndarray) else (None, rate)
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
                at = information.at._replace(information=NOT_FORMED)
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

    def run(
        self,
        solution: Solution,
        rate: float | np.ndarray,
        *,
        automatic: str = "auto",
        delay: float = 0.0,
        widening: tuple[float, float] | None = None,
    ) -> Run:
        """`automatic` is what to call the rate's origin when the user gave none."""
        asked = self.options.learning_rate
        origin = asked if isinstance(asked, str) else automatic if asked is None else "given"
        return Run(
            method=self.options.method,
            rate=Dense(rate) if isinstance(rate, np.ndarray) else float(rate),
            certifies=solution.information is not None,
            rate_origin=origin,
            passes=solution.passes,
            converged=bool(solution.converged),
            distance=solution.distance,
            trace=[2 * self.problem.at_start.loss, *solution.trace],
            distances=solution.distances,
            warm_ups=self.warm_ups,
            delay=delay,
            last_step=solution.last_step,
            widening=widening,
        )

    def estimate(
        self,
        solution: Solution,
        uncertainty: Uncertainty,
        run: Run,
        information: Information | None = None,
    ) -> Estimate:
        """What a method gives back. Its `information` may have shown that the MLE is finite."""
        problem = self.problem
        design = Design(problem.source.layout, problem.source.basis)
        found = estimate_at(problem, solution, run, uncertainty, problem.family, (design,))
        estimate, finite = on_blocks(found), information is not None and information.is_near_the_mle
        if solution.separation or finite or not self._may_hide_separation(solution, run):
            return estimate
        basis, mle = self._at_mle
        if mle.separation is None:
            return estimate
        null_vector = estimate.basis.from_user(basis.to_user(mle.separation.null_vector))
        return with_separation(estimate, null_vector, problem.extent)

    def _may_hide_separation(self, solution: Solution, run: Run) -> bool:
        """A fit that stops short of the optimum can't show one, so it takes a second fit to see."""
        short = not (run.certifies and run.converged and self.options.tol <= DEFAULT_TOL)
        moving = self.problem.largest_move(solution.gap) > STILL_MOVING
        affordable = run.certifies or self.problem.p <= NARROW
        return bool(self.rows.response.boundary and short and moving and affordable)
