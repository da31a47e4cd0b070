"""The default: a learnt matrix rate, whose interval is the MLE's."""

from sgdglm._errors import SgdglmError
from sgdglm._fitting import intervals
from sgdglm._fitting.methods.task import Outcome, Task
from sgdglm._solvers.natural import natural

# Each batch factors a matrix, so there can't be very many.
_MOST_BATCHES = 2000


def fit(task: Task) -> Outcome:
    problem, options = task.problem, task.options
    if options.batch_size and problem.n > _MOST_BATCHES * options.batch_size:
        raise SgdglmError(
            f'method="natural" takes at most {_MOST_BATCHES:,} batches, so batch_size must be at '
            f'least {-(-problem.n // _MOST_BATCHES):,}. For smaller ones, use method="implicit".'
        )
    solution = natural(
        problem,
        seed=options.seed,
        tol=options.tol,
        passes=options.passes,
        batch_size=options.batch_size,
    )
    rate = problem.n * solution.inverse_information
    return task.outcome(solution, intervals.at_mle(problem, solution), rate, automatic="learnt")
