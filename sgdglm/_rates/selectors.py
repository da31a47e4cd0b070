"""The named ways to choose a learning rate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sgdglm import theory
from sgdglm._rates.pilot import Pilot
from sgdglm._rates.spectrum import curvatures
from sgdglm._solvers.descent import Descent, Schedule
from sgdglm._solvers.problem import Problem
from sgdglm._sources.sums import Detail, as_matrix, gradient_outer

# Lanczos overestimates λmin, and the pilot is not the MLE. Both are within this factor.
MARGIN = 1.03

# Trace regression raises the rate by this factor at a time, so many times at most.
_RAISE, _MOST_RAISES = 1.25, 60
# Where γλ = 2.5, the slope of the trace is 94% of p/2, and three quarters of trace/γ.
_SETTLED = 0.75
# Each rate is run often enough to give this many squared errors, each run for so many times the
# steps that implicit SGD takes to leave its damped phase, but within a few passes' worth.
_SQUARES, _RUN_LENGTH, _LONGEST_RUN = 400, 100, 100_000


class Evidence(NamedTuple):
    """What a selector may use. `optimum` gives the MLE, and forms p×p matrices to do so."""

    problem: Problem
    pilot: Pilot
    optimum: Callable[[], np.ndarray]
    rng: np.random.Generator


class Rate(NamedTuple):
    """The rate, and λmin(ΓF) if choosing it has found that."""

    value: float | np.ndarray
    smallest: float | None


def inverse_power(evidence: Evidence) -> Rate:
    """γ₁ = 1/λmin, the least rate at which plus or minus the learning rate covers."""
    return Rate(MARGIN / evidence.pilot.spectrum.smallest, MARGIN)


def trace_regression(evidence: Evidence) -> Rate:
    """Raise γ₁ until Tr Var(√n·θₙ), over repeated runs, grows in proportion to it.

    Its slope is then p/2 times the dispersion. Comparing the slope with trace/γ₁, which has the
    same limit, needs no dispersion, and cancels the noise that the runs have in common.
    """
    problem, pilot, _, rng = evidence
    rows = next(problem.source.blocks(rng))
    trace = curvatures(problem, pilot.theta).mean()
    rate = problem.p / trace
    for _ in range(_MOST_RAISES):
        length = int(min(_RUN_LENGTH * rate * trace, max(problem.n, _LONGEST_RUN)))
        ends = np.empty((2 + _SQUARES // problem.p, 2, problem.p))
        for pair in ends:
            order = rng.integers(len(rows.y), size=length)
            for end, tried in zip(pair, (rate, _RAISE * rate), strict=True):
                descent = Descent(problem, pilot.theta, Schedule(tried, 0), implicit=True)
                descent.take(rows, order)
                end[:] = descent.theta
        lower, higher = ends.var(axis=0).sum(axis=1)
        rate *= _RAISE
        # With γ₁λmin below 1 the trace can also grow, from the start being forgotten too slowly.
        if rate * pilot.spectrum.smallest >= MARGIN and not higher < lower * _RAISE**_SETTLED:
            break
    return Rate(rate, rate * pilot.spectrum.smallest)


def fisher(problem: Problem, theta: np.ndarray) -> np.ndarray:
    return (
        as_matrix(problem.source, problem.sums(theta, Detail.INFORMATION).information) / problem.n
    )


def min_variance(evidence: Evidence) -> Rate:
    """γ* of eq. (9), at the MLE."""
    problem, theta = evidence.problem, evidence.optimum()
    hessian = fisher(problem, theta)
    variance = gradient_outer(problem.source, problem.family, theta) / problem.n
    rate = theory.optimal_rate(hessian, variance)
    return Rate(rate, rate * np.linalg.eigvalsh(hessian)[0])


def min_variance_matrix(evidence: Evidence) -> Rate:
    """Γ* of eq. (12), at the MLE."""
    return Rate(theory.optimal_matrix_rate(fisher(evidence.problem, evidence.optimum())), 1.0)


SELECTORS: dict[str, Callable[[Evidence], Rate]] = {
    "inverse-power": inverse_power,
    "trace-regression": trace_regression,
    "min-variance": min_variance,
    "min-variance-matrix": min_variance_matrix,
}
