"""Add rows to a GLM that reached its optimum: minimize their loss plus the earlier quadratic."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.block import Block
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import estimate_at
from sgdglm._fitting.history import MeanRows
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import DEFAULT_METHOD, Options
from sgdglm._fitting.preparing.response import log_likelihood
from sgdglm._fitting.preparing.start import is_one_sided
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._models.adding import columns, drift, figures
from sgdglm._models.adding.earlier import Earlier
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.separated_rows import mean_rows, still_perfect
from sgdglm._models.adding.stale_sandwich import stale_sandwich
from sgdglm._models.adding.widening import diagonal_size
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.shape import Shape
from sgdglm._models.model import Prepared, Request, Round
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.penalties.penalty import Penalized
from sgdglm._solvers.problem import Solution

# The log shape's slope and curvature are taken over this far on either side.
_STEP = 0.01


def prepare(request: Request, old: Fitted) -> Prepared:
    part, family = Part(old, request.rows, request.progress), old.estimate.family
    earlier = Earlier.of(old.estimate, part.history, _meat(part))
    carried = columns.unchanged(part.before, part.rows.spec.layout)
    if carried is None:
        carried = columns.carried(part.before, earlier.gram(), part.rows.source, part.scaling)
        earlier = earlier.carried(carried.back, carried.forth, diagonal_size(*carried.design[:2]))
    source = part.source(*carried.design[:2])
    glm = Glm(source, family, is_one_sided(source, family, earlier.theta))
    return _Prepared(part, carried, glm, earlier.drawn_back(part.null.mean_eta))


class _Solved(NamedTuple):
    """A round's new rows and earlier ones, under the shape that it held, and where it ended."""

    glm: Glm
    earlier: Earlier
    theta: np.ndarray
    is_exact: bool
    next_family: Family


@dataclass(frozen=True, eq=False)
class _Prepared(Prepared):
    """`glm` is the new rows' loss. It and `earlier` have the old fit's shape."""

    part: Part
    carried: columns.Carried
    glm: Glm
    earlier: Earlier
    last: _Solved | None = None

    def solve(self, options: Options) -> Round:
        if options.method != DEFAULT_METHOD:  # its passes and batches meant something else
            options = replace(options, method=DEFAULT_METHOD, passes=None, batch_size=None)
        part, (glm, earlier) = self.part, self._after_last_round()
        objective = Penalized(glm, earlier.penalties, partial(earlier.separation, glm))
        plain, family = part.problem(glm, earlier.theta), glm.family
        at = objective.added(plain.at_start, plain.start, Detail.LOSS, None)
        problem = plain.with_objective(objective, plain.start, at)
        solution, run = solve(problem, options)
        if family.estimates_dispersion and not family.is_linear:
            pearson = solution.at.pearson + _pearson_change(glm, earlier, solution)
            solution = replace(solution, at=solution.at._replace(pearson=pearson))
        uncertainty = intervals.at_mle(problem, solution)
        estimate = estimate_at(problem, solution, run, uncertainty, family, (self.carried.design,))
        change = 0.0
        if part.old.estimate.shape_se is not None:
            family, se, change = _next_shape(part, glm, solution.theta)
            estimate = replace(estimate, shape_se=se)
        last = _Solved(glm, earlier, solution.theta, problem.is_exact(solution.at), family)
        return Round(estimate, replace(self, last=last), change)

    def _after_last_round(self) -> tuple[Glm, Earlier]:
        """The new rows and the earlier ones under its next shape, starting where it ended."""
        glm, earlier, part = self.glm, self.earlier, self.part
        if self.last is None:
            return glm, earlier
        theta, family = self.last.theta, self.last.next_family
        if family != glm.family:
            glm = replace(glm, family=family)
            before, after = (each.sums(theta, Detail.GRADIENT) for each in (self.glm, glm))
            multiple = part.old.estimate.nobs / part.scaling.observations
            multiple *= not drift.are_few(part.scaling.observations, glm.size)
            earlier = earlier.reshaped(family, before, after, multiple)
        return glm, replace(earlier, theta=theta)

    def scores(self, estimate: Estimate) -> Scores:
        """A mean row counts as its rows, each of unit weight."""
        assert self.last is not None
        meat, means = self.last.earlier.meat, self.last.earlier.mean_loss
        if meat is not None and means is not None:
            meat = meat + means.crossed(means.terms(estimate.theta).slope ** 2 / means.rows.weights)
        return SourceScores(estimate, self.last.glm, meat)

    def report(self, fitted: Fitted) -> Fitted:
        assert self.last is not None
        part, (glm, earlier, _, is_exact, _) = self.part, self.last
        old, before = part.old.estimate, figures.totals_of(part.old, part.history)
        if old.shape_se is not None:
            fall = _earlier_fall(old, glm.family.codes[2])
            before = figures.reshaped(before, old, earlier.deviance_ratio, fall)
        estimate = replace(fitted.estimate, standard=part.standard(glm.source.layout))
        estimate = part.described(estimate, before)

        newest = Penalized(glm, earlier.penalties[1:])  # mean rows keep their own loss
        found = drift.compared(newest, earlier, estimate, part.scaling.observations)
        estimate = estimate.having(
            stale_sandwich(glm, earlier, found.drift, estimate, fitted.names)
        )
        scaled = glm.family.estimates_dispersion or fitted.options.is_robust
        assert estimate.history is not None
        history = replace(
            estimate.history,
            meat=None if earlier.meat is None else self.scores(estimate).outer(),
            aliases=self.carried.aliases,
            perfect=_perfect(glm, earlier, estimate),
            drift=found.drift,
            change=None if is_exact else drift.tested(found.change, found.df, estimate, scaled),
        )
        return part.joined(
            fitted, estimate if is_exact else drift.with_distance(estimate, found.drift), history
        )


def _meat(part: Part) -> CurvatureMatrix | None:
    """The earlier rows' share of a sandwich. A file of format 1 holds only the whole of it."""
    old, options = part.old.estimate, part.old.options
    if not options.is_robust or part.history.meat is not None:
        return part.history.meat
    assert old.information is not None
    if not old.uncertainty.covariance.known:  # the fit was exact, and so has no residuals
        return old.information.times(0)
    meat = old.information @ (old.information @ old.uncertainty.covariance.matrix()).T
    meat *= old.df_resid / old.nobs if options.cov_type == "HC1" else 1
    border = old.rank - diagonal_size(*old.designs[0][:2])
    return CurvatureMatrix(meat[:, :border].copy(), meat.diagonal()[border:])


def _block_variance_change(
    family: Family, theta: np.ndarray, step: np.ndarray, block: Block
) -> float:
    before, after = (family.means(block.eta(at)).variance for at in (theta - step, theta))
    return float(np.nansum(np.log(before / after)))


def _pearson_change(glm: Glm, earlier: Earlier, solution: Solution) -> float:
    """The earlier rows' squared residuals are now over other variances, as the new rows' show."""
    assert solution.information is not None
    pull = earlier.quadratic.sums(solution.theta, Detail.GRADIENT).gradient
    step = drift.informed(earlier, solution.information).solve(pull)
    total = glm.source.reduce(partial(_block_variance_change, glm.family, solution.theta, step))
    return float(earlier.quadratic.pearson * np.expm1(np.clip(total / glm.source.count, -1, 1)))


def _earlier_fall(old: Estimate, shape: float) -> float:
    """What another shape costs the earlier rows' log-likelihood, by their quadratic in its log."""
    assert old.family.shape and old.shape_se
    return float((old.family.shape / old.shape_se * np.log(shape / old.family.shape)) ** 2 / 2)


def _next_shape(part: Part, glm: Glm, theta: np.ndarray) -> Shape:
    """One Newton step on the log of a negative binomial's shape, at those coefficients."""

    def likelihood(shape: float) -> float:
        family = replace(glm.family, shape=shape)
        deviance = 2 * replace(glm, family=family).sums(theta, Detail.LOSS).loss
        own = log_likelihood(glm.source, family, part.response, deviance)
        return own - _earlier_fall(part.old.estimate, shape)

    here = glm.family.codes[2]
    below, at, above = (likelihood(float(here * np.exp(k * _STEP))) for k in (-1, 0, 1))
    slope, curvature = (above - below) / (2 * _STEP), (2 * at - above - below) / _STEP**2
    step = np.clip(slope / curvature, -2, 2) if curvature > 0 else 2 * np.sign(slope)
    shape = min(float(here * np.exp(step)), LARGEST_THETA)
    se = shape / np.sqrt(curvature) if curvature > 0 else np.inf
    return Shape.moved(glm.family, shape, float(se))


def _perfect(glm: Glm, earlier: Earlier, estimate: Estimate) -> MeanRows | None:
    theta, separation = estimate.theta, estimate.separation
    if separation is None or (found := mean_rows(glm, theta, separation, earlier.perfect)) is None:
        return None
    others = found.others + earlier.quadratic.information
    if (means := earlier.mean_loss) is not None:  # those that have come right join the quadratic
        settled = ~still_perfect(means.rows, separation)
        others = others + means.crossed(means.terms(theta).weight * settled)
    return found._replace(others=others)
