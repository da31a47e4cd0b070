"""Each method, from a problem to an estimate with its interval."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from sgdglm._errors import SgdglmError
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import RANDOM_SCALING, Run, Uncertainty
from sgdglm._fitting.options import Options
from sgdglm._rates.pilot import Pilot, pilot
from sgdglm._rates.selectors import SELECTORS, Evidence, Rate, fisher
from sgdglm._rates.spectrum import Spectrum, curvatures, spectrum
from sgdglm._solvers.descent import Adagrad, Averaged, Descent, Schedule, VarianceReduced
from sgdglm._solvers.distance import is_close, measure, newton_gap
from sgdglm._solvers.natural import natural
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._sources.sums import Detail, Sums

# The chance that a sound one-pass fit is reported as too far from the MLE.
_FALSE_ALARM = 1e-3
# A deviance this many times the start's is a divergence.
_DIVERGED = 10
# Averaged SGD's steps fall as n to this power. Nearer ½ leaves more bias; nearer 1, slower mixing.
_AVERAGING_POWER = 2 / 3
# Random scaling needs the iterates to forget their past many times in a pass: γ·λmin·n^(1/3) times.
_FEWEST_MIXINGS, _AUTO_MIXINGS = 4, 12
_MOST_SVRG_PASSES = 200
# Each batch of the natural method factors a matrix, so there can't be very many.
_MOST_BATCHES = 2000


class Singular(Exception):
    """The information has no least eigenvalue to speak of."""


class Task(NamedTuple):
    """`optimum` gives the MLE by the natural method, for the selectors that need it."""

    problem: Problem
    options: Options
    optimum: Callable[[], np.ndarray]


class Outcome(NamedTuple):
    solution: Solution
    uncertainty: Uncertainty
    run: Run


def _outcome(task: Task, solution: Solution, uncertainty: Uncertainty, **details: Any) -> Outcome:
    run = Run(
        method=task.options.method,
        passes=solution.passes,
        converged=bool(solution.converged),
        distance=solution.distance,
        trace=[2 * task.problem.at_start.loss, *solution.trace],
        distances=solution.distances,
        full_batch=solution.full_batch,
        **details,
    )
    return Outcome(solution, uncertainty, run)


def fit_natural(task: Task) -> Outcome:
    problem, options, _ = task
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
    return _outcome(
        task, solution, intervals.at_mle(problem, solution), rate=rate, rate_origin="learnt"
    )


def _regular(found: Spectrum) -> Spectrum:
    if found.singular:
        raise Singular
    return found


def _pilot(task: Task, rng: np.random.Generator) -> tuple[Pilot, np.ndarray, float]:
    """The pilot, and the start and delay to use. The user's own start gets no delay."""
    found = pilot(task.problem, rng)
    _regular(found.spectrum)
    if task.options.start is None:
        return found, found.theta, found.delay
    return found, task.problem.start, 0.0


def _passes(
    task: Task, descent: Descent, rng: np.random.Generator
) -> tuple[np.ndarray, Sums, list[float]]:
    problem, options, _ = task
    trace = []
    for _ in range(options.passes or 1):
        theta = descent.one_pass(rng, options.replace)
        at = problem.sums(theta, Detail.GRADIENT)
        trace.append(2 * at.loss)
    _check_divergence(task, at, bounded=descent.implicit)
    return theta, at, trace


def _check_divergence(task: Task, at: Sums, bounded: bool) -> None:
    problem, method = task.problem, task.options.method
    ceiling = _DIVERGED * max(problem.at_start.loss, problem.baseline) + problem.rounding(0)
    if np.isfinite(at.loss + at.weight) and (bounded or at.loss <= ceiling):
        return
    remedy = (
        'method="natural"' if bounded else 'a smaller learning_rate, method="implicit" or "natural"'
    )
    where = (
        f"to a deviance of {2 * at.loss:.3g}"
        if np.isfinite(at.loss)
        else "out of the link's domain"
    )
    raise SgdglmError(f'method="{method}" diverged {where}. Use {remedy}.')


def _stable_delay(problem: Problem, theta: np.ndarray, rate: Any, batch_size: int) -> float:
    """n₀ such that explicit steps are stable in mean square from the first; at most one pass."""
    sizes = curvatures(problem, theta, rate if np.ndim(rate) else None) * (
        1 if np.ndim(rate) else rate
    )
    return float(min(2 * max(sizes @ sizes / sizes.sum(), sizes.max() / 4), problem.n / batch_size))


def fit_rate_over_n(task: Task) -> Outcome:
    """Steps of Γ/n, implicit or explicit, and the interval θⱼ ± q√(φΓⱼⱼ/N).

    Chee, Kim and Toulis, "Plus/minus the learning rate".
    """
    problem, options, optimum = task
    rng, batch_size = np.random.default_rng(options.seed), options.batch_size or 1
    given = options.learning_rate is not None and not isinstance(options.learning_rate, str)
    origin = "given" if given else options.learning_rate or "inverse-power"
    found, start, delay = None, problem.start, 0.0
    if options.start is None or not given:
        found, start, delay = _pilot(task, rng)
    if found is None or given:
        rate = Rate(options.learning_rate, None)
    else:
        rate = SELECTORS[origin](Evidence(problem, found, optimum, rng))
    matrix = rate.value if isinstance(rate.value, np.ndarray) else None
    implicit, delay = options.method == "implicit", delay / batch_size
    if not implicit:
        delay = max(delay, _stable_delay(problem, start, rate.value, batch_size))
    schedule = Schedule(float(rate.value) if matrix is None else 1.0, delay)

    descent = Descent(problem, start, schedule, implicit, matrix, batch_size)
    theta, at, trace = _passes(task, descent, rng)

    ends = _regular(spectrum(problem, theta)) if found is None else found.spectrum
    draws = len(trace) if options.replace else None
    if matrix is None:
        smallest = rate.smallest or schedule.rate * ends.smallest
        uncertainty = intervals.scalar_rate(
            problem, at, schedule.rate, smallest, ends.settled, draws
        )
    else:
        information = (
            None if rate.smallest else fisher(problem, theta if found is None else found.theta)
        )
        uncertainty = intervals.matrix_rate(problem, at, matrix, information, draws)

    gap = newton_gap(problem, theta, at, ends.smallest)
    solution = Solution(theta, at, gap, len(trace), problem.distance(at, gap), False, trace)
    # Without an interval, hold the fit to the one that the least valid rate would have had.
    variance = uncertainty.covariance
    variance = problem.dispersion(at) / ends.smallest / problem.n if variance is None else variance
    solution = replace(solution, converged=_within(problem, solution, variance, ends))
    widening = None
    if matrix is None and uncertainty.covariance is not None:
        width = uncertainty.covariance * problem.n / problem.dispersion(at)
        widening = (float(np.sqrt(width * ends.smallest)), float(np.sqrt(width * ends.largest)))
    warm_ups = 0 if found is None else found.warm_ups
    details = {"delay": delay, "warm_ups": warm_ups, "widening": widening}
    return _outcome(task, solution, uncertainty, rate=rate.value, rate_origin=origin, **details)


def _within(problem: Problem, solution: Solution, covariance: Any, ends: Spectrum) -> bool:
    """Whether θ − MLE could have come from a covariance no greater than this one.

    Each coordinate is tested, and the whole, since Newton's step is short where the loss is steep.
    """
    if problem.is_exact(solution.at):
        return True
    variances = np.diagonal(covariance) if np.ndim(covariance) else covariance
    worst = np.max(np.abs(solution.gap) / np.sqrt(variances))
    greatest = np.max(variances) * (problem.p if np.ndim(covariance) else 1) * ends.largest
    allowed = (
        greatest * problem.n / problem.dispersion(solution.at) * chdtri(problem.p, _FALSE_ALARM)
    )
    return bool(worst <= -ndtri(_FALSE_ALARM / problem.p / 2) and solution.distance**2 <= allowed)


def _measured(
    task: Task, descent: Descent, rng: np.random.Generator, found: Pilot, inflation: float
) -> Solution:
    """The passes of a method whose variance is at most `inflation` times the MLE's own."""
    problem = task.problem
    theta, at, trace = _passes(task, descent, rng)
    gap = newton_gap(problem, theta, at, found.spectrum.smallest)
    distance = problem.distance(at, gap)
    near = distance**2 <= inflation * chdtri(problem.p, _FALSE_ALARM)
    return Solution(theta, at, gap, len(trace), distance, near, trace)


def fit_averaged(task: Task) -> Outcome:
    """The mean of implicit steps of γ·n^(−2/3), with random-scaling intervals."""
    problem, options, _ = task
    rng, batch_size = np.random.default_rng(options.seed), options.batch_size or 1
    found, start, _ = _pilot(task, rng)
    memory = found.spectrum.smallest * (problem.n / batch_size) ** (1 - _AVERAGING_POWER)
    rate = options.learning_rate or _AUTO_MIXINGS / memory
    delay = found.delay / batch_size * (options.start is None)
    descent = Averaged(
        problem, start, Schedule(rate, delay, _AVERAGING_POWER), True, None, batch_size
    )
    solution = _measured(task, descent, rng, found, 1 + options.replace)
    if options.replace or solution.passes > 1:
        uncertainty = Uncertainty(
            None, "Random scaling needs each row exactly once: use one pass, without replacement."
        )
    elif rate * memory < _FEWEST_MIXINGS:
        least = _FEWEST_MIXINGS / memory
        uncertainty = Uncertainty(
            None, f"Random scaling needs a learning_rate of at least {least:.3g} on these data."
        )
    elif not solution.converged:
        uncertainty = Uncertainty(
            None,
            "The mean of the iterates has not settled, so random scaling does not hold. Use "
            'method="natural".',
        )
    else:
        reason = "Random scaling of the averaged iterates; the statistic is not normal."
        uncertainty = Uncertainty(None, reason, RANDOM_SCALING, variances=descent.variances())
    origin = "given" if options.learning_rate else "auto"
    return _outcome(
        task,
        solution,
        uncertainty,
        rate=rate,
        rate_origin=origin,
        warm_ups=found.warm_ups,
        delay=delay,
    )


def fit_adagrad(task: Task) -> Outcome:
    problem, options, _ = task
    rng, batch_size = np.random.default_rng(options.seed), options.batch_size or 1
    found, start, _ = _pilot(task, rng)
    at = problem.sums(found.theta, Detail.LOSS)
    steps = problem.n / batch_size * (options.passes or 1)
    # The spread of one row's gradient in a typical coordinate; step n is about γ/(noise·√n).
    noise = np.sqrt(
        at.pearson / problem.n * curvatures(problem, found.theta).mean() / problem.p / batch_size
    )
    rate = options.learning_rate or 2 * noise / (found.spectrum.smallest * np.sqrt(steps)) or 1.0
    descent = Adagrad(problem, start, Schedule(rate, 0, 0), False, None, batch_size)
    # Constant steps of s leave a variance of s·φ/2 in every direction.
    last_step = rate / (noise * np.sqrt(steps)) if noise else 0.0
    inflation = 1 + last_step * found.spectrum.largest * problem.n / batch_size
    solution = _measured(task, descent, rng, found, inflation)
    reason = (
        "AdaGrad's steps fall as 1/√n, which the learning-rate theorem does not cover. "
        'For intervals, use method="averaged", "implicit" or "natural".'
    )
    origin = "given" if options.learning_rate else "auto"
    return _outcome(
        task,
        solution,
        Uncertainty(None, reason),
        rate=float(rate),
        rate_origin=origin,
        warm_ups=found.warm_ups,
    )


def fit_svrg(task: Task) -> Outcome:
    """A constant step; or, for a number with replace=True, the paper's steps of γ/n."""
    problem, options, _ = task
    rng, batch_size = np.random.default_rng(options.seed), options.batch_size or 1
    theta, at = problem.start, problem.sums(problem.start, Detail.GRADIENT)
    ends, automatic = _regular(spectrum(problem, theta)), options.learning_rate is None
    if automatic:
        # Long enough to cross the flattest direction in a pass, and no longer, for noise's sake.
        size = max(curvatures(problem, theta).mean() / batch_size, ends.largest)
        crossing = ends.smallest * problem.n / batch_size
        schedule = Schedule(min(1 / size, 2 / np.sqrt(crossing * size)), 0, 0)
    elif options.replace:
        schedule = Schedule(
            options.learning_rate, _stable_delay(problem, theta, options.learning_rate, batch_size)
        )
    else:
        schedule = Schedule(options.learning_rate, 0, 0)
    descent = VarianceReduced(problem, theta, schedule, automatic, None, batch_size)

    trace, distances, distance = [], [], np.inf
    for _ in range(options.passes or _MOST_SVRG_PASSES):
        descent.anchor(theta, at.gradient)
        moved = descent.one_pass(rng, options.replace)
        there = problem.sums(moved, Detail.GRADIENT)
        if automatic and not there.loss <= at.loss + problem.rounding(at.loss):
            descent.schedule = descent.schedule._replace(rate=descent.schedule.rate / 2)
        else:
            _check_divergence(task, there, bounded=False)
            theta, at = moved, there
        gap = (
            newton_gap(problem, theta, at, ends.smallest)
            if problem.distance(at, at.gradient / ends.largest / problem.n) < options.tol
            else at.gradient / ends.smallest / problem.n
        )
        distance = problem.distance(at, gap)
        trace.append(2 * at.loss)
        distances.append(distance)
        if is_close(problem, distance / 0.9, gap, options.tol):
            break
    solution = measure(problem, theta).solution(options.tol, trace, distances)
    origin = "auto" if automatic else "given"
    return _outcome(
        task,
        solution,
        intervals.at_mle(problem, solution),
        rate=descent.schedule.rate,
        rate_origin=origin,
        delay=schedule.delay,
    )


FITTERS: dict[str, Callable[[Task], Outcome]] = {
    "natural": fit_natural,
    "implicit": fit_rate_over_n,
    "explicit": fit_rate_over_n,
    "averaged": fit_averaged,
    "adagrad": fit_adagrad,
    "svrg": fit_svrg,
}
