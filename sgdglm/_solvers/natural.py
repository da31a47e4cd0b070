"""Mini-batch SGD with a learnt matrix rate, and variance reduction after the first pass.

Batch b, last seen at θ_b, stands in the loss as a quadratic with gradient g_b + H_b(θ − θ_b).
A visit replaces its quadratic, and steps by

    θ ← θ − (Σ H_b)⁻¹ · Σ [g_b + H_b(θ − θ_b)].

In the first pass the sums run over the batches seen so far, so this is θ ← θ − (Γ/n)·gradient with
Γ = F⁻¹. See sections 3.2 and 4.1 to 4.3 of Bonakdarpour and Toulis, "Statistical Perspectives of
Stochastic Optimization".
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sgdglm._objectives.objective import Detail
from sgdglm._solvers.distance import is_close, measure
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._solvers.surrogate import Surrogate
from sgdglm._sources.source import Batch

MOST_PASSES = 100

# Batches grow by this factor, from a 128th of the rows or 2p of them, up to an eighth.
_GROWTH, _FIRST_SHARE, _LARGEST_SHARE, _FEWEST_ROWS = 1.5, 1 / 128, 1 / 8, 32
# Half a pseudo-row a column keeps the first steps finite. It fades after each good pass.
_PRIOR_ROWS, _PRIOR_FADE = 0.5, 100
# A pass fails mostly through a few far-out rows, whose loss is nearly flat where they were last
# seen. The prior then grows, to at least a pseudo-row at each column's range, and fades slowly.
_DAMPING_GROWTH, _DAMPED_FADE = 4, 10
# If that fails too, or after this many failures in all, batches are merged to take the noise out.
_MOST_FAILURES, _MERGED = 5, 4
# From this many dense columns on, forming the information is most of a pass's cost. It is then
# reused for as long as each pass cuts the distance by _GOOD_CUT, and is first formed in float32.
_COSTLY_COLUMNS, _GOOD_CUT = 24, 5
# A pass that starts this many times `tol` from the MLE is likely the last, so its sweep forms the
# information too. Where that is costly, a wrong guess costs more, and the bound is the second.
_LIKELY_LAST = 100, 20


def deal(n: int, p: int, seed: int, batch_size: int | None) -> list[Batch]:
    """Disjoint random batches that cover the rows."""
    largest = batch_size or max(n * _LARGEST_SHARE, _FEWEST_ROWS)
    size = batch_size or min(max(2 * p, _FEWEST_ROWS, n * _FIRST_SHARE), largest)
    ends = [0.0]
    while ends[-1] + size < n:
        ends.append(ends[-1] + size)
        size = min(size * _GROWTH, largest)
    return [Batch(seed, a / n, b / n, batch_size is not None) for a, b in pairwise([*ends, n])]


def _merged(batches: list[Batch]) -> list[Batch]:
    groups = (batches[k : k + _MERGED] for k in range(0, len(batches), _MERGED))
    return [group[0]._replace(stop=group[-1].stop) for group in groups]


@dataclass
class _Caution:
    """What holds the steps back: a prior at the start of each pass, and the batches' size."""

    problem: Problem
    batches: list[Batch]
    prior: np.ndarray
    failures: int = 0
    just_failed: bool = False

    @classmethod
    def at_start(cls, problem: Problem, batches: list[Batch]) -> "_Caution":
        return cls(problem, batches, _PRIOR_ROWS * _pseudo_row(problem, problem.reach))

    def relax(self) -> None:
        self.prior = self.prior / (_DAMPED_FADE if self.failures else _PRIOR_FADE)
        self.just_failed = False

    def tighten(self) -> None:
        self.failures += 1
        if self.just_failed or self.failures > _MOST_FAILURES:
            self.batches = _merged(self.batches)
        else:
            far_out = _pseudo_row(self.problem, self.problem.extent)
            self.prior = np.maximum(_DAMPING_GROWTH * self.prior, far_out)
        self.just_failed = True


def _pseudo_row(problem: Problem, values: np.ndarray) -> np.ndarray:
    """The information that a row of average weight with those values gives on each column."""
    return problem.at_start.weight / problem.n * values**2


def natural(
    problem: Problem,
    *,
    seed: int,
    tol: float,
    passes: int | None = None,
    batch_size: int | None = None,
) -> Solution:
    caution = _Caution.at_start(problem, deal(problem.n, problem.p, seed, batch_size))
    surrogate = Surrogate(problem, caution.batches)
    costly = problem.objective.traits.dense >= _COSTLY_COLUMNS
    detail = Detail.ROUGH_INFORMATION if costly and problem.well_conditioned else Detail.INFORMATION
    if problem.warm:  # small first batches would throw a good start away
        surrogate.anchor(problem.start)
        detail = Detail.GRADIENT if costly and surrogate.keeps else Detail.INFORMATION
    theta, loss, distance = problem.start, problem.at_start.loss, np.inf
    trace, distances, final = [], [], None

    for _ in range(passes or MOST_PASSES):
        moved, rate = surrogate.one_pass(theta, caution.prior, detail)
        likely_last = distance < _LIKELY_LAST[costly] * tol
        at = problem.sums(moved, Detail.INFORMATION if likely_last else Detail.GRADIENT)
        stuck = len(caution.batches) == 1 and (moved == theta).all()
        if at.loss <= loss + problem.rounding(loss) and surrogate.allows(moved):
            gap = rate.solve(at.gradient)
            theta, loss, before, distance = moved, at.loss, distance, problem.distance(at, gap)
            final = None
            caution.relax()
            reuse = costly and surrogate.keeps and distance * _GOOD_CUT < before
            if is_close(problem, distance, gap, tol):
                final = measure(problem, theta, at)
                distance, reuse = final.distance, False
        else:  # worse, or outside the domain: go back, more cautiously unless reuse was to blame
            if detail != Detail.GRADIENT:
                caution.tighten()
            surrogate, reuse = Surrogate(problem, caution.batches), False
            surrogate.anchor(theta)
        trace.append(2 * loss)
        distances.append(distance)
        if stuck or (final is not None and is_close(problem, distance, final.gap, tol)):
            break
        detail = Detail.GRADIENT if reuse else Detail.INFORMATION

    del surrogate
    final = final or measure(problem, theta)
    return final.solution(tol, trace, distances, full_batch=len(caution.batches) == 1)
