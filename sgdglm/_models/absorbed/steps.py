"""The steps after the first pass. Each uses all the rows, since a level has too few to deal out.

    (θ, α) ← (θ, α) − H⁻¹·gradient

H is the information of all the coefficients and effects, and conjugate gradients apply its inverse
to one vector a step. √(gradientᵀH⁻¹gradient / φ) is the distance to the MLE in standard errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sgdglm._family import Family
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.objective import AbsorbedProblem, Point
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._sources.held import Totals, zeros

# Far from the MLE a rough step does as well. It may leave this share of the squared residual.
_ROUGHEST = 1e-2
# The solve that certifies leaves an error of at most this share of the squared distance allowed.
_CERTIFYING = 0.25
# In units of η: the most that a step may move one effect, and one row, without a second look.
_LONGEST_EFFECT, _LONGEST_ROW = 2.0, 4.0
# A step that gains this many times what was predicted is on an exponential tail, where the ratio is
# 1.26 and a longer step gains more. Such a tail is how separation shows.
_ON_A_TAIL, _LONGER = 1.15, (2.0, 4.0)
# A row whose slope is under this is so deep in a tail that it has no say in the fit.
NO_SLOPE = 1e-30
_MOST_HALVINGS = 40
# A last step is not taken if it is this share of the distance allowed, and moves no effect by more.
_NEGLIGIBLE, _NEGLIGIBLE_MOVE = 0.02, 1e-4
# With concave rows the steps converge only linearly. Their ratio is taken to be at most this.
_SLOWEST = 0.999


@dataclass
class FullDescent:
    """Where the steps have got to, and their record.

    `distance` is an upper bound in standard errors, and `step` is the last that was worked out.
    `trace` has the deviance at the start and after each pass. `curvature` is the one at `point`, if
    that last step was too small to take.
    """

    point: Point
    trace: list[float]
    distance: float = np.inf
    distances: list[float] = field(default_factory=list)
    step: np.ndarray | None = None
    curvature: AbsorbedCurvature | None = None

    @property
    def passes(self) -> int:
        return len(self.trace) - 1


def _enough(
    allowed: float, rough: float, gain: np.ndarray, error: np.ndarray, left: np.ndarray
) -> np.ndarray:
    """Stop once the error is certain to be small, or the step is clearly not the last.

    The nearer the MLE, the finer the step must be to keep Newton's quadratic convergence.
    """
    fine_enough = (gain > allowed) & (left <= np.minimum(_ROUGHEST, rough * gain))
    return fine_enough | (error <= _CERTIFYING * allowed)


def _note_longest(
    family: Family, theta: np.ndarray, alpha: np.ndarray, piece: Piece, longest: np.ndarray
) -> None:
    """A row that only an infinite η fits can't overshoot, nor matter once its slope is gone."""
    move = piece.times(theta, alpha)
    far = np.flatnonzero(np.abs(move) > _LONGEST_ROW)
    move, slope = move[far], piece.slope[far]
    harmless = family.needs_infinite_eta(piece.y[far]) & (
        (move * slope > 0) | (np.abs(slope) < NO_SLOPE * piece.prior[far])
    )
    np.maximum(longest, np.abs(move[~harmless]).max(initial=0), out=longest)


def _longer(first: Totals, second: Totals) -> Totals:
    return (np.maximum(first[0], second[0]),)


def _shortened(problem: AbsorbedProblem, point: Point, step: np.ndarray) -> Iterator[np.ndarray]:
    """The moves to try, in order.

    Among millions of levels some always ask for far too long a step, and the total loss would not
    notice. Those are cut short one by one, so that they don't hold back the rest.
    """
    theta, alpha = np.split(step, [problem.p])
    share = 1.0
    if problem.has_unit_scale and np.abs(alpha).max() > _LONGEST_EFFECT:
        (longest,) = point.rows.total(
            zeros(()), partial(_note_longest, problem.family, theta, alpha), _longer
        )
        if longest > _LONGEST_ROW:
            clipped = np.r_[theta, np.clip(alpha, -_LONGEST_EFFECT, _LONGEST_EFFECT)]
            yield from (clipped, clipped / 2, clipped / 4)
            share = _LONGEST_ROW / float(longest)
    for halvings in range(_MOST_HALVINGS):
        yield step * (share / 2**halvings)


def _moved(problem: AbsorbedProblem, point: Point, move: np.ndarray) -> Point:
    return problem.at(point.theta - move[: problem.p], point.alpha - move[problem.p :])


def _take_step(
    problem: AbsorbedProblem, point: Point, step: np.ndarray, gain: float
) -> Point | None:
    """A point along the step whose loss is no higher, if there is one."""
    rounding = problem.rounding(point)
    for move in _shortened(problem, point, step):
        best = _moved(problem, point, move)
        if best.loss <= point.loss + rounding:
            break
    else:
        return None
    if point.loss - best.loss > _ON_A_TAIL * gain / 2 + rounding:
        for times in _LONGER:
            further = _moved(problem, point, times * move)
            if not further.loss < best.loss:
                break
            best = further
    return best


def _is_negligible(problem: AbsorbedProblem, step: np.ndarray, share: float) -> bool:
    """Whether to spare a step of that share of the distance allowed, and keep its curvature."""
    is_usable = problem.has_unit_scale and problem.family.is_canonical
    return is_usable and share < _NEGLIGIBLE and np.abs(step).max() < _NEGLIGIBLE_MOVE


def descend(
    problem: AbsorbedProblem, descent: FullDescent, target: float, most_passes: int
) -> None:
    """Step until the distance is certainly under `target`, and take that last step if it counts."""
    curvature, before, descent.curvature = None, np.inf, None
    while not problem.is_exact(point := descent.point):
        problem.progress.report(f"pass {descent.passes + 1}")
        if curvature is None or not problem.family.is_linear:
            del curvature  # it is as large as the levels times the columns
            curvature = AbsorbedCurvature.of(point.rows, problem.numbering, problem.p)
        dispersion, last = problem.dispersion(point), descent.passes >= most_passes
        rough = 0.0 if problem.family.is_linear or last else 1 / max(point.loss, dispersion)
        enough = partial(_enough, target**2 * dispersion, rough)
        step, (gain,), (error,) = curvature.solve(problem.gradient(point)[:, None], enough)
        measured = float(np.sqrt(gain / dispersion))
        descent.step, descent.distance = step[:, 0], float(np.sqrt((gain + error) / dispersion))
        if point.concave:
            descent.distance /= 1 - min(measured / before, _SLOWEST)
        descent.distances.append(measured)
        before = measured or before
        if descent.distance <= target and _is_negligible(problem, step, measured / target):
            descent.curvature = curvature
            return
        moved = None if last else _take_step(problem, point, descent.step, gain)
        if moved is None:
            return
        descent.point = moved
        descent.trace.append(2 * moved.loss)
        if descent.distance <= target:
            return
    descent.distance, descent.step = 0.0, None
