"""A pilot estimate: where the information is measured, and where the counted passes start.

From a cold start, one pass of γ/n steps keeps a bias of several standard errors in the largest
coefficients. Its first steps are too long, and on a curved loss their noise doesn't average out.
Starting from a pilot, as if n₀ steps had been taken, leaves those steps out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sgdglm._rates.information import NARROW, Information, information_at
from sgdglm._rates.spectrum import curvatures
from sgdglm._solvers.natural import shared_rate
from sgdglm._solvers.natural.damping import Damping
from sgdglm._solvers.natural.method import deal
from sgdglm._solvers.natural.update import Surrogate
from sgdglm._solvers.problem import GlmProblem
from sgdglm._solvers.progress import PILOT
from sgdglm._solvers.row_by_row import Descent, Schedule

# The pilot's share in the final estimate, n₀/(N + n₀), is at most this, and small enough to carry
# over at most _CARRIED standard errors of its worst coefficient.
_LARGEST_SHARE, _CARRIED = 0.2, 0.6

# A narrow design's warm-up reads this share of the rows, or more: so many a column, or in all.
_WARM_UP_SHARE, _ROWS_A_COLUMN, _FEWEST_ROWS = 1 / 8, 80, 4000
# Up to so many more steps of F⁻¹ may follow it, while each is this share of the last or less.
_MOST_STEPS, _SHRINKING = 4, 0.7
# They go on until λmin keeps this share of itself in a step, since little is then left to lose.
_STEADY = 0.85
# If λmin at the MLE is below this share of the warm-up's, the MLE is infinite.
_COLLAPSE = 1e-2

# A wide design's first warm-up has this rate, in units of one over the mean eigenvalue of F.
# A larger one leaves large coefficients beyond the MLE, and a smaller one short of it.
_FIRST_RATE = 1.25
_MOST_WARM_UPS = 6
# Its pilot is good enough when no coefficient is further from the MLE than this many times the most
# that noise alone would put it.
_GOOD_ENOUGH = 2.0
# Up to this condition number, g/λmin overstates the pilot's gap by little, and takes no read.
_WELL_CONDITIONED = 2.5


class Pilot(NamedTuple):
    """A start for the counted passes, the information near it, and n₀ in rows."""

    theta: np.ndarray
    information: Information
    delay: float
    warm_ups: int


def pilot(
    problem: GlmProblem, rng: np.random.Generator, optimum: Callable[[], np.ndarray]
) -> Pilot:
    """`optimum` gives the MLE by the natural method, which a hard narrow design falls back on."""
    return _narrow(problem, rng, optimum) if problem.p <= NARROW else _wide(problem, rng)


def _delay(problem: GlmProblem, share: float) -> float:
    return problem.n * share / (1 - share)


def _natural_pass(problem: GlmProblem, seed: int) -> np.ndarray:
    """The natural method's first pass, over some of the rows."""
    rows = min(max(_WARM_UP_SHARE * problem.n, _ROWS_A_COLUMN * problem.p, _FEWEST_ROWS), problem.n)
    share = rows / problem.n
    batches = [
        batch._replace(start=batch.start * share, stop=batch.stop * share)
        for batch in deal(int(rows), problem.p, seed, None)
    ]
    with np.errstate(all="ignore"):  # a step too far shows in the loss
        if shared_rate.suits(problem):
            passes = shared_rate.Passes(problem, batches)
            return passes.theta if passes.one_pass(first=True) else problem.start
        damping = Damping(problem)
        return Surrogate(problem, batches).one_pass(problem.start, damping.ridge, damping.detail)[0]


def _narrow(
    problem: GlmProblem, rng: np.random.Generator, optimum: Callable[[], np.ndarray]
) -> Pilot:
    """A pilot close to the MLE.

    Scalar steps hardly move along a flat direction, or one that a few rows inform. There the
    counted pass stays where it starts, so the start must be right already.
    """
    delay = _delay(problem, _LARGEST_SHARE)
    near = information_at(problem, _natural_pass(problem, int(rng.integers(2**31))))
    if nearer := _within_a_step(problem, near):
        return Pilot(nearer.theta - nearer.gap(nearer.at), nearer, delay, 1)
    best = information_at(problem, optimum())
    separated = best.spectrum.smallest < _COLLAPSE * near.spectrum.smallest
    found = near if separated and near.at.loss <= problem.at_start.loss else best
    return Pilot(found.theta, found, delay, 1)


def _within_a_step(problem: GlmProblem, here: Information) -> Information | None:
    """Step by F⁻¹ until one more step can be trusted. Under separation the steps never shrink."""
    if here.is_near_the_mle:
        return here
    if not (problem.objective.traits.smooth and here.at.is_finite()):
        return None
    longest = np.inf
    for _ in range(_MOST_STEPS):
        gap = here.gap(here.at)
        if not problem.largest_move(gap) < longest:
            break
        problem.progress.count(PILOT)
        there = information_at(problem, here.theta - gap)
        if not there.at.loss < here.at.loss:
            break
        if there.is_near_the_mle and there.spectrum.smallest > _STEADY * here.spectrum.smallest:
            return there
        here, longest = there, _SHRINKING * problem.largest_move(gap)
    return None


def _wide(problem: GlmProblem, rng: np.random.Generator) -> Pilot:
    """Passes of implicit SGD, the later ones at 1/λmin, until they stop leaving a bias."""
    theta, trace = problem.start, curvatures(problem, problem.start).mean()
    schedule = Schedule(_FIRST_RATE * problem.p / trace, problem.p)
    noise = np.sqrt(2 * np.log(2 * problem.p))  # the largest of p normal draws
    worst_start = 2 * problem.at_start.loss + problem.p * problem.dispersion(problem.at_start)
    found: Information | None = None
    share, loss, warm_ups = 0.0, np.inf, 0
    while warm_ups < _MOST_WARM_UPS:
        warm_ups += 1
        here = information_at(problem, Descent(problem, theta, schedule, True).one_pass(rng))
        if not here.at.loss < min(loss, worst_start):
            if found is not None:
                break
            here = information_at(problem, theta)  # it left the link's domain
        theta, at, loss = here.theta, here.at, here.at.loss
        if found is None or not problem.family.is_linear:  # a linear model has only one F
            found = here
        if found.spectrum.singular or problem.is_exact(at):
            break
        smallest, largest, _ = found.spectrum
        is_even = largest < _WELL_CONDITIONED * smallest
        gap = at.gradient / smallest / problem.n if is_even else found.gap(at)
        worst = float(np.abs(gap).max() / np.sqrt(problem.dispersion(at) / smallest / problem.n))
        share = min(_LARGEST_SHARE, _CARRIED / max(worst, 1e-9))
        if worst <= _GOOD_ENOUGH * noise:
            break
        schedule = Schedule(1 / smallest, _delay(problem, share))
    assert found is not None
    return Pilot(theta, found, _delay(problem, share), warm_ups)
