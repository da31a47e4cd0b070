"""Steps of Γ/n, implicit or explicit, and the interval θⱼ ± q·√(φ·Γⱼⱼ/N).

Chee, Kim and Toulis, "Plus/minus the learning rate"; for a matrix, section 3.2 of Bonakdarpour and
Toulis.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import ndtri

from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate, Uncertainty
from sgdglm._fitting.methods.task import FALSE_ALARM, Task, leverage_warning
from sgdglm._rates.information import NARROW
from sgdglm._rates.selectors import SELECTORS, Evidence, Rate
from sgdglm._solvers.problem import Solution
from sgdglm._solvers.row_by_row import Descent, Schedule

# A far-out row's last step, as a share of its own residual, is too long past the first of these for
# implicit steps from a pilot, and past the second otherwise.
_LONG_STEP, _LONG_UNSAFE_STEP = 1.0, 0.25


def _chosen_rate(task: Task) -> Rate:
    asked = task.options.learning_rate
    if asked is not None and not isinstance(asked, str):
        return Rate(asked, None)
    evidence = Evidence(task.problem, task.pilot, task.optimum, task.rng)
    return SELECTORS[asked or "inverse-power"](evidence)


def _descent(task: Task, rate: float | np.ndarray, implicit: bool) -> Descent:
    problem = task.problem
    number, matrix = (1.0, rate) if isinstance(rate, np.ndarray) else (rate, None)
    start, delay = task.start()
    if matrix is not None and task.options.start is None and problem.p > NARROW:
        # This pilot is only as precise as a scalar rate's interval, and this one is narrower.
        start = Descent(problem, start, Schedule(1, problem.p), True, matrix).one_pass(task.rng)
        task.warm_ups += 1
    if not implicit:
        delay = max(delay, task.stable_delay(start, rate))
    return Descent(problem, start, Schedule(number, delay), implicit, matrix, task.batch_size)


def implicit(task: Task) -> Estimate:
    return _fit(task, implicit=True)


def explicit(task: Task) -> Estimate:
    return _fit(task, implicit=False)


def _fit(task: Task, implicit: bool) -> Estimate:
    problem, options = task.problem, task.options
    rate = _chosen_rate(task)
    descent = _descent(task, rate.value, implicit)
    passed = task.passes(descent)
    at, ends = passed.at, passed.information.spectrum
    draws = len(passed.trace) if options.replace else None
    widening = None
    if descent.matrix is None:
        number = descent.schedule.rate
        smallest, largest = rate.smallest or number * ends.smallest, number * ends.largest
        uncertainty = intervals.scalar_rate(problem, at, number, smallest, ends.settled, draws)
        if uncertainty.covariance.known:
            width = uncertainty.covariance.diagonal()[0] * problem.n / problem.dispersion(at)
            widening = (float(np.sqrt(width * ends.smallest)), float(np.sqrt(width * ends.largest)))
    else:
        information = None if rate.smallest else passed.information.matrix
        scaled = [1.0] if information is None else eigvalsh(information, descent.matrix, type=2)
        smallest, largest = scaled[0], scaled[-1]
        uncertainty = intervals.matrix_rate(
            problem, at, descent.matrix, information, smallest, draws
        )

    inflation = max(largest, 1) * (2 if draws else 1)
    solution = task.judged(passed, inflation)
    if solution.converged and not _each_is_near(task, solution, uncertainty, ends.smallest):
        solution = replace(solution, converged=False)
    delay = descent.schedule.delay
    run = task.run(solution, rate.value, automatic="inverse-power", delay=delay, widening=widening)
    estimate = task.estimate(solution, uncertainty, run, passed.information)
    is_safe = implicit and options.start is None
    if not uncertainty.has_intervals or (is_safe and problem.p <= NARROW):  # it starts at the MLE
        return estimate
    last = (np.diagonal(rate.value) if np.ndim(rate.value) else rate.value) / problem.n
    warnings = leverage_warning(problem, at, last, _LONG_STEP if is_safe else _LONG_UNSAFE_STEP)
    return estimate.having(warnings)


def _each_is_near(
    task: Task, solution: Solution, uncertainty: Uncertainty, smallest: float
) -> bool:
    """The distance alone would miss a bias in the flattest direction, which adds little to it."""
    problem, covariance = task.problem, uncertainty.covariance
    if problem.is_exact(solution.at):
        return True
    errors = np.sqrt(covariance.diagonal())
    if not covariance.known:  # hold it to the interval of the least valid rate
        errors = np.sqrt(problem.dispersion(solution.at) / smallest / problem.n)
    return bool(np.max(np.abs(solution.gap) / errors) <= -ndtri(FALSE_ALARM / problem.p / 2))
