"""The default: a learnt matrix rate, whose interval is the MLE's."""

from dataclasses import replace

from sgdglm._algebra.curvature import Inverse
from sgdglm._errors import SgdglmError
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate, Run
from sgdglm._fitting.methods.maxima import highest
from sgdglm._fitting.methods.task import Task
from sgdglm._fitting.options import DEFAULT_METHOD, Options
from sgdglm._solvers.natural.method import natural
from sgdglm._solvers.problem import Problem, Solution

# Each batch factors a matrix, so there can't be very many.
_MOST_BATCHES = 2000


def fit(task: Task) -> Estimate:
    problem, options = task.problem, task.options
    solution, run, warnings = highest(
        problem, lambda k: solve(problem, replace(options, seed=options.seed + k))
    )
    uncertainty = intervals.at_mle(problem, solution)
    return task.estimate(solution, uncertainty, run).having(warnings)


def check_batch_size(rows: int, options: Options) -> None:
    if options.batch_size and rows > _MOST_BATCHES * options.batch_size:
        raise SgdglmError(
            f'method="natural" takes at most {_MOST_BATCHES:,} batches, so batch_size must be at '
            f'least {-(-rows // _MOST_BATCHES):,}. For smaller ones, use method="implicit".'
        )


def solve(problem: Problem, options: Options) -> tuple[Solution, Run]:
    """The optimum of any objective, and the account of how it was reached."""
    check_batch_size(problem.n, options)
    solution = natural(
        problem,
        seed=options.seed,
        tol=options.tol,
        passes=options.passes,
        batch_size=options.batch_size,
    )
    return solution, run_of(problem, solution)


def run_of(problem: Problem, solution: Solution) -> Run:
    assert solution.information is not None
    return Run(
        method=DEFAULT_METHOD,
        rate=Inverse(solution.information, problem.nobs),
        rate_origin="learnt",
        passes=solution.passes,
        converged=bool(solution.converged),
        distance=solution.distance,
        trace=[2 * problem.at_start.loss, *solution.trace],
        certifies=True,
        distances=solution.distances,
        last_step=solution.last_step,
    )
