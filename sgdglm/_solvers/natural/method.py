"""The default method: mini-batch natural gradient, with variance reduction after the first pass.

Batch b, last seen at θ_b, stands in the loss as a quadratic with gradient g_b + H_b(θ − θ_b).
A visit replaces its quadratic, and steps by

    θ ← θ − (Σ H_b)⁻¹ · Σ [g_b + H_b(θ − θ_b)].

In the first pass the sums run over the batches seen so far, so this is θ ← θ − (Γ/n)·gradient with
Γ = F⁻¹. See sections 3.2 and 4.1 to 4.3 of Bonakdarpour and Toulis, "Statistical Perspectives of
Stochastic Optimization".

It is an incremental Newton method. Its relatives also keep a quadratic for each part of a finite
sum: Rodomanov and Kropotov's (2016) Newton-type incremental method, the sum-of-functions optimizer
of Sohl-Dickstein, Poole and Ganguli (2014), and the incremental quasi-Newton method of Mokhtari,
Eisen and Ribeiro (2018). Its first pass is Bertsekas's (1996) extended Kalman filter.

`update.py` is the update, and `../certificate.py` says when to stop. `shared_rate.py` is an
economy. `damping.py`, `step_check.py` and `../newton.py` are safeguards.
"""

from itertools import pairwise

import numpy as np

from sgdglm._objectives.objective import Detail
from sgdglm._solvers import newton
from sgdglm._solvers.certificate import formed
from sgdglm._solvers.natural import shared_rate
from sgdglm._solvers.natural.damping import Damping
from sgdglm._solvers.natural.update import Surrogate
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._solvers.progress import FEW_DECIDE, RESTART, WARM_START
from sgdglm._solvers.search import Search
from sgdglm._sources.source import Batch

MOST_PASSES = 200

# A pass has this many batches. With fewer rows than the second number, it has half as many.
_BATCHES, _FEW_ROWS = 8, 1000
# The first batch has this share of the rows, or four rows a column. It only has to find the way.
_FIRST_SHARE = 0.02
# A batch of fewer rows than this says too little to step by.
_FEWEST_ROWS = 16


def deal(n: int, p: int, seed: int, batch_size: int | None) -> list[Batch]:
    """Disjoint random batches that cover the rows, and grow by equal steps."""
    if batch_size:
        ends = np.arange(batch_size, n, batch_size) / n
    else:
        count = _BATCHES if n > _FEW_ROWS else max(1, min(_BATCHES // 2, n // _FEWEST_ROWS))
        first = min(max(_FIRST_SHARE, 4 * p / n, _FEWEST_ROWS / n), 1 / count)
        ends = np.linspace(first, 2 / count - first, count).cumsum()[:-1]
    return [Batch(seed, a, b, bool(batch_size)) for a, b in pairwise([0.0, *ends.tolist(), 1.0])]


def natural(
    problem: Problem,
    *,
    seed: int,
    tol: float,
    passes: int | None = None,
    batch_size: int | None = None,
) -> Solution:
    search = Search(problem, tol, passes or MOST_PASSES, problem.start, problem.at_start.loss)
    batches = deal(problem.n, problem.p, seed, batch_size)
    with np.errstate(all="ignore"):  # a step too far shows in the loss
        if batch_size is None and shared_rate.suits(problem):
            shared_rate.run(search, batches)
        if len(batches) > 1 and not search.is_over:
            _run(search, batches)
        if not search.is_over:
            newton.run(search, FEW_DECIDE)
        return search.solution()


def _run(search: Search, batches: list[Batch]) -> None:
    """Make passes until θ is certified, or until they are judged not to be working."""
    problem, damping, surrogate = search.problem, Damping(search.problem), None
    anchoring = WARM_START if problem.warm else None if search.theta is problem.start else RESTART
    while not (search.is_over or damping.has_given_up):
        if surrogate is None:
            surrogate = Surrogate(problem, batches)
            if anchoring:  # small first batches would throw a good start away
                problem.progress.count(anchoring)
                surrogate.anchor(search.theta, max(damping.detail, Detail.ROUGH_INFORMATION))
        theta, rate = surrogate.one_pass(search.theta, damping.ridge, damping.detail)
        at = formed(problem, theta) if damping.may_be_last else problem.sums(theta, Detail.GRADIENT)
        if not search.improves(at):
            search.record(damping.distance)
            damping.after_failure()
            surrogate, anchoring = None, RESTART
            continue
        gap = rate.solve(at.gradient)
        search.move(theta, at.loss)
        search.record(problem.distance(at, gap))
        damping.after_pass(search.distances[-1], search.tol, surrogate.keeps)
        if problem.is_near(at, gap, abs(at.gradient @ gap), search.tol):
            search.certify(at if at.information else formed(problem, theta, problem.is_rough))
