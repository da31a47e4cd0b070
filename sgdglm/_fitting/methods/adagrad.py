"""AdaGrad: robust to its rate, inefficient, and without an interval."""

import numpy as np

from sgdglm._algebra.covariance import Unknown
from sgdglm._fitting.estimate import Estimate, Uncertainty
from sgdglm._fitting.methods.task import Task
from sgdglm._solvers.row_by_row import Adagrad, Schedule

# The automatic rate makes the last step this many times 1/(n·λmin), to forget the start.
_LAST_STEP = 2

_NO_INTERVAL = (
    "AdaGrad's steps fall as 1/sqrt(n), which the learning-rate theorem does not cover. "
    'For intervals, use method="natural", "implicit" or "averaged".'
)


def fit(task: Task) -> Estimate:
    problem, options, pilot = task.problem, task.options, task.pilot
    information, ends = pilot.information, pilot.information.spectrum
    steps = problem.n / task.batch_size * (options.passes or 1)
    # Step n is about γ/(σ·√n), where σ is the spread of a batch's gradient in one coordinate.
    pearson = information.at.pearson / problem.n
    variance = pearson * information.trace / problem.p / task.batch_size
    damping = float(np.sqrt(variance * steps)) or 1.0
    rate = options.learning_rate or _LAST_STEP * damping / (ends.smallest * steps)

    descent = Adagrad(problem, task.start()[0], Schedule(rate, 0, 0), False, None, task.batch_size)
    # Steps of s leave a variance of about s·φ in every direction.
    inflation = 1 + rate / damping * ends.largest * problem.n / task.batch_size
    solution = task.judged(task.passes(descent), inflation)
    uncertainty = Uncertainty(Unknown(problem.p), _NO_INTERVAL)
    return task.estimate(solution, uncertainty, task.run(solution, rate), information)
