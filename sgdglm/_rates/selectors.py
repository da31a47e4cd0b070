"""The named ways to choose a learning rate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sgdglm import theory
from sgdglm._objectives.objective import Detail
from sgdglm._rates.pilot import Pilot
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.row_by_row import Descent, Schedule
from sgdglm._sources.shuffling import shuffled

# The pilot is not the MLE, and Lanczos overestimates λmin. Both are within this factor.
MARGIN = 1.02

# Trace regression raises the rate by this factor at a time, so many times at most.
_RAISE, _MOST_RAISES = 1.25, 8
# Where γλ = 2.5, the slope of the trace is 94% of p/2, and three quarters of trace/γ. A rise is
# measured over the step below the rate, so a little less is asked of it.
_SETTLED = 0.7
# Each rate is run often enough to give this many squared errors, each run for so many times the
# steps that implicit SGD takes to leave its damped phase, but within a few passes' worth.
_SQUARES, _RUN_LENGTH, _LONGEST_RUN = 400, 300, 100_000


class Evidence(NamedTuple):
    """What a selector may use. `optimum` gives the MLE, and forms p×p matrices to do so."""

    problem: GlmProblem
    pilot: Pilot
    optimum: Callable[[], np.ndarray]
    rng: np.random.Generator


class Rate(NamedTuple):
    """The rate, and λmin(ΓF) if choosing it has found that."""

    value: float | np.ndarray
    smallest: float | None


def inverse_power(evidence: Evidence) -> Rate:
    """γ₁ = 1/λmin, the least rate at which plus or minus the learning rate covers."""
    return Rate(MARGIN / evidence.pilot.information.spectrum.smallest, MARGIN)


def trace_regression(evidence: Evidence) -> Rate:
    """Raise γ₁ until Tr Var(√n·θₙ), over repeated runs, grows in proportion to it.

    Its slope is then p/2 times the dispersion. Comparing the slope with trace/γ₁, which has the
    same limit, needs no dispersion, and cancels the noise that the runs have in common.
    """
    problem, pilot, _, rng = evidence
    rows = next(shuffled(problem.source, rng))
    # Below 1/λmin the trace can grow too, from the start being forgotten slowly, so begin there.
    rate = MARGIN / pilot.information.spectrum.smallest
    length = _RUN_LENGTH * rate * pilot.information.trace
    length = int(min(length, max(problem.n, _LONGEST_RUN)))
    seeds = rng.integers(2**32, size=2 + _SQUARES // problem.p)

    def spread(tried: float) -> float:
        runs = [Descent(problem, pilot.theta, Schedule(tried, 0), implicit=True) for _ in seeds]
        for run, seed in zip(runs, seeds, strict=True):
            problem.progress.report("trying a rate")
            order = np.random.default_rng(seed).integers(len(rows.y), size=length)
            run.take(rows._replace(order=order))
        return np.var([run.theta for run in runs], axis=0).sum()

    lower = spread(rate)
    for _ in range(_MOST_RAISES):
        rate *= _RAISE
        higher = spread(rate)
        if not higher < lower * _RAISE**_SETTLED:
            break
        lower = higher
    return Rate(rate, rate * pilot.information.spectrum.smallest)


def _fisher(problem: GlmProblem, theta: np.ndarray) -> np.ndarray:
    return problem.sums(theta, Detail.INFORMATION).information.matrix() / problem.n


def min_variance(evidence: Evidence) -> Rate:
    """γ* of eq. (9), at the MLE."""
    problem, theta = evidence.problem, evidence.optimum()
    hessian = _fisher(problem, theta)
    variance = problem.objective.gradient_outer(theta).matrix() / problem.n
    rate = theory.optimal_rate(hessian, variance)
    return Rate(rate, rate * np.linalg.eigvalsh(hessian)[0])


def min_variance_matrix(evidence: Evidence) -> Rate:
    """Γ* of eq. (12), at the MLE."""
    return Rate(theory.optimal_matrix_rate(_fisher(evidence.problem, evidence.optimum())), 1.0)


SELECTORS: dict[str, Callable[[Evidence], Rate]] = {
    "inverse-power": inverse_power,
    "trace-regression": trace_regression,
    "min-variance": min_variance,
    "min-variance-matrix": min_variance_matrix,
}
