"""Mini-batch SGD with a learnt matrix rate, and variance reduction after the first pass.

Batch b, last seen at θ_b, stands in the loss as a quadratic with gradient g_b + H_b(θ − θ_b).
A visit replaces its quadratic, and steps by

    θ ← θ − (Σ H_b)⁻¹ · Σ [g_b + H_b(θ − θ_b)].

In the first pass the sums run over the batches seen so far, so this is θ ← θ − (Γ/n)·gradient with
Γ = F⁻¹. See sections 3.2 and 4.1 to 4.3 of Bonakdarpour and Toulis, "Statistical Perspectives of
Stochastic Optimization".
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sgdglm._design.frame import Block
from sgdglm._design.information import Cholesky, Information
from sgdglm._solvers.distance import is_close, measure
from sgdglm._solvers.problem import Problem, Solution
from sgdglm._sources.source import Batch
from sgdglm._sources.sums import Detail, Sums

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
# Batches' informations are kept up to this many values in all. Past it they are formed again.
_KEPT_VALUES = 25_000_000
# From this many dense columns on, forming the information is most of a pass's cost. It is then
# reused for as long as each pass cuts the distance by _GOOD_CUT, and is first formed in float32.
_COSTLY_COLUMNS, _GOOD_CUT = 24, 5
# Under these η has the response's units, so a move in it is small only beside its own size.
_LINKS_WITH_UNITS = ("inverse", "inverse_squared", "sqrt")
# A step must win this share of the fall in loss that its slope promises, within so many halvings.
_SUFFICIENT_FALL, _HALVINGS = 1e-4, 30


@dataclass
class _Quadratic:
    """A batch's gradient near where it was last seen, as information @ θ + shift."""

    batch: Batch
    shift: np.ndarray
    information: Information | None = None
    formed: tuple[np.ndarray, Detail] | None = None  # where and how, to form it again


def deal(n: int, p: int, seed: int, batch_size: int | None) -> list[Batch]:
    """Disjoint random batches that cover the rows."""
    largest = batch_size or max(n * _LARGEST_SHARE, _FEWEST_ROWS)
    size = batch_size or min(max(2 * p, _FEWEST_ROWS, n * _FIRST_SHARE), largest)
    ends = [0.0]
    while ends[-1] + size < n:
        ends.append(ends[-1] + size)
        size = min(size * _GROWTH, largest)
    return [Batch(seed, a / n, b / n, batch_size is not None) for a, b in pairwise([*ends, n])]


class _Surrogate:
    """The sum of the batches' quadratics."""

    def __init__(self, problem: Problem, batches: list[Batch], one_sided: bool) -> None:
        self.problem, self.one_sided = problem, one_sided
        self.parts = [_Quadratic(batch, np.zeros(problem.p)) for batch in batches]
        layout = problem.source.layout
        width = problem.p - (layout.diagonal if problem.source.basis.rotation is None else 0)
        self.keeps = len(batches) * problem.p * width <= _KEPT_VALUES
        self.empty = Information(np.zeros((problem.p, width)), np.zeros(problem.p - width))
        self.information, self.shift = self.empty, np.zeros(problem.p)

    def replace(self, part: _Quadratic, theta: np.ndarray, at: Sums, detail: Detail) -> Information:
        """Put the batch's quadratic at θ in place of its old one, whose information may stay."""
        information: Any = at.information or part.information
        if at.information is not None:
            self.information += information
            if part.formed is not None:
                self.information -= part.information or self._again(part)
            part.formed, part.information = (theta, detail), information if self.keeps else None
        shift = at.gradient - information @ theta
        self.shift += shift - part.shift
        part.shift = shift
        return information

    def _again(self, part: _Quadratic) -> Information:
        assert part.formed is not None
        return self.problem.sums(*part.formed, part.batch).information

    def allows(self, theta: np.ndarray, batch: Batch | None = None) -> bool:
        return not (self.one_sided and _past_the_pole(self.problem, theta, batch))

    def anchor(self, theta: np.ndarray) -> None:
        for part in self.parts:
            at = self.problem.sums(theta, Detail.INFORMATION, part.batch)
            self.replace(part, theta, at, Detail.INFORMATION)

    def one_pass(
        self, anchor: np.ndarray, prior: np.ndarray, detail: Detail
    ) -> tuple[np.ndarray, Cholesky]:
        """Visit each batch. With Detail.GRADIENT, the informations are those of the last pass."""
        problem, theta = self.problem, anchor
        reforming = detail > Detail.GRADIENT
        fresh, rate = self.empty, None if reforming else self.information.stable_factor(prior)
        for part in self.parts:
            problem.progress.report("fitting")
            at = problem.sums(theta, detail, part.batch)
            if not (_is_finite(at) and self.allows(theta, part.batch)):  # outside the domain
                theta, at = anchor, problem.sums(anchor, detail, part.batch)
            information = self.replace(part, theta, at, detail)
            if reforming or rate is None:
                fresh += information
                rate = self.information.stable_factor(prior)
            gradient = self.information @ theta + self.shift + prior * (theta - anchor)
            step = -rate.solve(gradient)
            if reforming and not problem.family.is_linear:
                step = self._shortened(step, theta, gradient, part.batch, at)
            theta = theta + step
        if reforming:  # sums that have had terms taken out carry the rounding of those terms
            self.information = fresh
        self.shift = np.sum([part.shift for part in self.parts], axis=0)
        assert rate is not None
        return theta, rate

    def _shortened(
        self, step: np.ndarray, theta: np.ndarray, gradient: np.ndarray, batch: Batch, at: Sums
    ) -> np.ndarray:
        """Halve the step until this batch's true loss plus the others' quadratics falls."""
        slope = gradient @ step
        rest_slope = slope - at.gradient @ step
        rest_curvature = -slope - step @ (at.information @ step)
        for share in 0.5 ** np.arange(_HALVINGS):
            if not self.allows(theta + share * step, batch):
                continue
            change = self.problem.sums(theta + share * step, Detail.LOSS, batch).loss - at.loss
            change += share * rest_slope + share * share * rest_curvature / 2
            if change <= _SUFFICIENT_FALL * share * slope + self.problem.rounding(at.loss):
                return share * step
        return 0 * step


def _is_finite(at: Sums) -> bool:
    information = 0.0 if at.information is None else at.information.main_diagonal().sum()
    return bool(np.isfinite(at.loss + at.gradient.sum() + information))


def _block_past_the_pole(theta: np.ndarray, block: Block) -> int:
    return int(np.count_nonzero(block.eta(theta) * block.y < 0))


def _past_the_pole(problem: Problem, theta: np.ndarray, batch: Batch | None = None) -> bool:
    """Whether some row's mean, under the inverse link, has the other sign than its response."""
    source = problem.source
    return bool(source.reduce(partial(_block_past_the_pole, source.basis.to_block(theta)), batch))


def _is_one_sided(problem: Problem) -> bool:
    """The gaussian loss is finite beyond the inverse link's pole, and has false minima there."""
    has_pole = (problem.family.name, problem.family.link) == ("gaussian", "inverse")
    return has_pole and not _past_the_pole(problem, problem.start)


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
    surrogate = _Surrogate(problem, caution.batches, _is_one_sided(problem))
    if problem.warm:  # small first batches would throw a good start away
        surrogate.anchor(problem.start)
    costly = problem.source.layout.dense >= _COSTLY_COLUMNS
    detail = Detail.ROUGH_INFORMATION if costly and problem.well_conditioned else Detail.INFORMATION
    if problem.warm and costly and surrogate.keeps:
        detail = Detail.GRADIENT
    theta, loss, distance = problem.start, problem.at_start.loss, np.inf
    trace, distances, final = [], [], None
    unit = abs(problem.safe_eta) if problem.family.link in _LINKS_WITH_UNITS else 1.0

    for _ in range(passes or MOST_PASSES):
        moved, rate = surrogate.one_pass(theta, caution.prior, detail)
        at = problem.sums(moved, Detail.GRADIENT)
        stuck = len(caution.batches) == 1 and (moved == theta).all()
        if at.loss <= loss + problem.rounding(loss) and surrogate.allows(moved):
            gap = rate.solve(at.gradient)
            theta, loss, before, distance = moved, at.loss, distance, problem.distance(at, gap)
            final = None
            caution.relax()
            reuse = costly and surrogate.keeps and distance * _GOOD_CUT < before
            if is_close(problem, distance, gap / unit, tol):
                final = measure(problem, theta)
                distance, reuse = final.distance, False
        else:  # worse, or outside the domain: go back, more cautiously unless reuse was to blame
            if detail != Detail.GRADIENT:
                caution.tighten()
            surrogate, reuse = _Surrogate(problem, caution.batches, surrogate.one_sided), False
            surrogate.anchor(theta)
        trace.append(2 * loss)
        distances.append(distance)
        if stuck or (final is not None and is_close(problem, distance, final.gap / unit, tol)):
            break
        detail = Detail.GRADIENT if reuse else Detail.INFORMATION

    del surrogate
    final = final or measure(problem, theta)
    return final.solution(tol, trace, distances, full_batch=len(caution.batches) == 1)
