"""A pilot estimate: where the information is measured, and where the counted passes start.

From a cold start, one pass of γ/n steps keeps a bias of several standard errors in the largest
coefficients. Its first steps are too long, and on a curved loss their noise doesn't average out.
Starting from a pilot, as if n₀ steps had been taken, leaves those steps out.
"""

from typing import NamedTuple

import numpy as np

from sgdglm._objectives.objective import Detail
from sgdglm._rates.spectrum import Spectrum, curvatures, spectrum
from sgdglm._solvers.descent import Descent, Schedule
from sgdglm._solvers.distance import newton_gap
from sgdglm._solvers.problem import GlmProblem

# The first warm-up's rate, in units of one over the mean eigenvalue of F.
# A larger one leaves large coefficients beyond the MLE, and a smaller one short of it.
_FIRST_RATE = 1.25
_MOST_WARM_UPS = 6
# A pilot is good enough when no coefficient is further from the MLE than this many times the most
# that noise alone would put it.
_GOOD_ENOUGH = 2.0
# The pilot's share in the final estimate, n₀/(N + n₀), is at most this, and small enough to carry
# over at most _CARRIED standard errors of its worst coefficient.
_LARGEST_SHARE, _CARRIED = 0.2, 0.6


class Pilot(NamedTuple):
    """`delay` is n₀, in rows."""

    theta: np.ndarray
    spectrum: Spectrum
    delay: float
    warm_ups: int


def worst_gap(problem: GlmProblem, gap: np.ndarray, variance: float) -> float:
    return float(np.abs(gap).max() / np.sqrt(variance)) if variance > 0 else 0.0


def pilot(problem: GlmProblem, rng: np.random.Generator) -> Pilot:
    """Passes of implicit SGD, the later ones at 1/λmin, until they stop leaving a bias."""
    theta, trace = problem.start, curvatures(problem, problem.start).mean()
    schedule = Schedule(_FIRST_RATE * problem.p / trace, problem.p)
    noise = np.sqrt(2 * np.log(2 * problem.p))  # the largest of p normal draws
    found, share, loss, warm_ups = None, 0.0, np.inf, 0
    while warm_ups < _MOST_WARM_UPS:
        warm_ups += 1
        moved = Descent(problem, theta, schedule, implicit=True).one_pass(rng)
        at = problem.sums(moved, Detail.GRADIENT)
        if not at.loss < min(
            loss, 2 * problem.at_start.loss + problem.p * problem.dispersion(problem.at_start)
        ):
            if found is not None:
                break
            moved, at = theta, problem.sums(theta, Detail.GRADIENT)  # it left the link's domain
        theta, loss = moved, at.loss
        if found is None or not problem.family.is_linear:
            found = spectrum(problem, theta)
        if found.singular or problem.is_exact(at):
            break
        gap = newton_gap(problem, theta, at, found.smallest)
        worst = worst_gap(problem, gap, problem.dispersion(at) / found.smallest / problem.n)
        share = min(_LARGEST_SHARE, _CARRIED / max(worst, 1e-9))
        if worst <= _GOOD_ENOUGH * noise:
            break
        schedule = Schedule(1 / found.smallest, problem.n * share / (1 - share))
    assert found is not None
    return Pilot(theta, found, problem.n * share / (1 - share), warm_ups)
