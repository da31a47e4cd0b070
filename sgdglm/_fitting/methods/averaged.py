"""The mean of implicit steps of γ·n^(−2/3), with random-scaling intervals.

Random scaling reads the error off the path of the iterates, so they must forget their past many
times in a pass. That count is λmin·Σγₙ. But on a curved loss, long steps leave a bias in proportion
to the same sum. The automatic rate lies between the two. Where none does, there is no interval.
"""

import numpy as np

from sgdglm._algebra.covariance import Unknown
from sgdglm._fitting.estimate import RANDOM_SCALING, Estimate, Uncertainty
from sgdglm._fitting.methods.task import Task, leverage_warning
from sgdglm._solvers.problem import Solution
from sgdglm._solvers.row_by_row import Averaged, Schedule

_POWER = 2 / 3
_FEWEST_MIXINGS, _FEWEST_DAMPED, _AUTO_MIXINGS = 10, 4, (12, 200)
# The bias, in standard errors, is about a sixth of mixings·(tr F/λmin)/√N on the papers' logistic
# model. This many times √N·λmin/tr F mixings keep it near a quarter.
_BIAS_BUDGET = 1.5
# A quadratic loss has no bias, and a mean step of this over tr F adds a twentieth to the variance.
_LINEAR_STEP = 0.1
# A path that mixes T times is a smoothed Brownian motion, narrower by a share of about this over T.
_SMOOTHING = 4.5
# The bias lies along θ itself. An interval would not cover past this many standard errors of it,
# and it is told from noise by this many times the gap in other directions.
_MOST_BIAS, _NOISE = 0.75, 3
# A far-out row whose last step would remove its whole residual counts for less than in the MLE.
_LONG_STEP = 1.0


def fit(task: Task) -> Estimate:
    problem, options, pilot = task.problem, task.options, task.pilot
    start, delay = task.start()
    steps, smallest = problem.n / task.batch_size, pilot.information.spectrum.smallest
    per_rate = smallest * ((delay + steps) ** (1 - _POWER) - delay ** (1 - _POWER)) / (1 - _POWER)
    budget = _LINEAR_STEP * problem.n if problem.family.is_linear else _BIAS_BUDGET * problem.n**0.5
    wanted = np.clip(budget * smallest / pilot.information.trace, *_AUTO_MIXINGS)
    rate = options.learning_rate or float(wanted / per_rate)

    descent = Averaged(problem, start, Schedule(rate, delay, _POWER), True, None, task.batch_size)
    solution = task.judged(task.passes(descent), 2 if options.replace else 1)
    mixings, uncertainty = rate * per_rate, None
    # An implicit step is damped by its row's size, so the path mixes less than its steps suggest.
    damped = mixings / (1 + mixings / smallest / steps * pilot.information.trace)
    if options.replace or solution.passes > 1:
        why = "Random scaling needs each row exactly once: use one pass, without replacement."
    elif mixings < _FEWEST_MIXINGS:
        least = _FEWEST_MIXINGS / per_rate
        why = f"Random scaling needs a learning_rate of at least {least:.3g} on these data."
    elif (
        damped < _FEWEST_DAMPED
        or problem.is_exact(solution.at)
        or not solution.converged
        or _is_biased(task, solution)
    ):
        why = (
            "The mean of the iterates is too far from the MLE for random scaling to hold: it needs "
            'more rows for so many columns. Use method="natural" or "implicit".'
        )
    else:
        variances = descent.variances() * (1 + _SMOOTHING / damped) ** 2
        why = "Random scaling of the averaged iterates; the statistic is not normal."
        uncertainty = Uncertainty(Unknown(problem.p), why, RANDOM_SCALING, None, variances)
    uncertainty = uncertainty or Uncertainty(Unknown(problem.p), why)
    run = task.run(solution, rate, delay=delay)
    estimate = task.estimate(solution, uncertainty, run, pilot.information)
    if not uncertainty.has_intervals:
        return estimate
    last = rate * (delay + steps) ** -_POWER / task.batch_size
    return estimate.having(leverage_warning(problem, solution.at, last, _LONG_STEP))


def _is_biased(task: Task, solution: Solution) -> bool:
    problem = task.problem
    if problem.family.is_linear:
        return False
    slopes = solution.theta.copy()
    slopes[: problem.source.layout.intercept] = 0
    for direction in (slopes, solution.theta):
        information = problem.n * direction @ task.pilot.information.times(direction)
        error = np.sqrt(information * problem.dispersion(solution.at))
        bias = abs(solution.at.gradient @ direction) / error if error > 0 else 0.0
        noise = np.sqrt(max(solution.distance**2 - bias**2, 0) / max(problem.p - 1, 1))
        if bias > np.hypot(_MOST_BIAS, _NOISE * noise):
            return True
    return False
