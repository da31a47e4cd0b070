"""One fit of a model with several linear predictors, start to finish."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sgdglm._algebra.covariance import Unknown
from sgdglm._algebra.curvature import Inverse
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting.estimate import Estimate, Uncertainty
from sgdglm._fitting.finishing import with_reads
from sgdglm._fitting.history import History, NullRow
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.start import user_start
from sgdglm._models.joint import diagnosis
from sgdglm._models.joint.setup import JointOptimum, JointSetup
from sgdglm._models.joint.tally import Tally, check_counts, check_range
from sgdglm._objectives.joint import Joint, JointLoss
from sgdglm._objectives.likelihoods.kinds import likelihood_of
from sgdglm._objectives.likelihoods.two_part import Hurdle, TwoPart, ZeroInflated
from sgdglm._objectives.objective import Detail
from sgdglm._solvers.problem import Progress
from sgdglm._sources.source import Source

# A fit that only finds a start for another stops after these passes, or this near to its optimum.
_START_PASSES, _START_TOL = 3, 3.0
_START_ROWS = 150  # for each coefficient
# The negative binomial starts from the first of these thetas that the next doesn't improve on.
_THETAS = 4.0 ** np.arange(-1, 8)
_NULL_TOL = 1e-3  # which leaves the null deviance right to 1e-6
_REASON = (
    "Plus or minus the learning rate, here the inverse of the observed information, so they are "
    "the MLE's Wald intervals."
)


def fit_joint(
    source: Source,
    spec: Spec,
    family: Family,
    options: Options,
    progress: Progress,
) -> Estimate:
    likelihood, tally = likelihood_of(family, spec), Tally.of(source)
    if family.has_zero_part:
        check_counts(tally, spec.formula.response.text, family)
    layouts = [part.layout for part in likelihood.specs(spec)]
    setup = JointSetup.of(source, spec, likelihood, layouts, tally, progress)
    solved, null = optimum(setup, likelihood, options), null_deviance(source, spec, family, tally)
    objective: Any = solved.problem.objective
    estimate = estimate_of(setup, objective, solved, family, options, null)
    history = history_of(tally, solved.solution.gap)
    if options.is_robust and not options.clustered:
        history = replace(history, meat=objective.gradient_outer(estimate.theta))
    return replace(estimate, history=history)


def history_of(tally: Tally, gap: np.ndarray) -> History:
    """The null model needs the whole table of the response, so one row can't stand for it."""
    weight = float(tally.totals.sum())
    return History(weight, NullRow(0.0, 0.0), gap, counts=(tally.values, tally.totals))


def estimate_of(
    setup: JointSetup,
    objective: Joint,
    solved: JointOptimum,
    family: Family,
    options: Options,
    null: float,
) -> Estimate:
    """`family` is as it was asked for, and `null` is the null deviance."""
    (problem, solution, run), spec = solved, setup.spec
    likelihood = likelihood_of(family, spec)
    (positions, basis, *_), information = objective.arrangement, solution.information
    assert information is not None

    uncertainty = Uncertainty(Inverse(information), _REASON)
    if not solution.converged and not information.factor():
        uncertainty = Uncertainty(Unknown(problem.p), "It stopped where there is no maximum.")
    separation = None if solution.separation is None else solution.separation.null_vector
    lost = positions[:0] if separation is None else positions[objective.involved(separation)]
    names = [coefficient.name for coefficient in likelihood.coefficients(spec)]
    shape, shape_se, pearson = None, None, np.nan
    if isinstance(likelihood, TwoPart):
        pearson = objective.source.reduce(partial(_block_pearson, objective.at(solution.theta)))
        if objective.likelihood.has_shape:
            shape = float(np.exp(solution.theta[0]))
            shape_se = shape * float(np.sqrt(uncertainty.covariance.diagonal()[0]))
        elif likelihood.has_shape:
            shape, shape_se = LARGEST_THETA, np.inf
    estimate = Estimate(
        family=replace(family, shape=shape),
        column_indices=positions,
        basis=basis,
        standard=basis,
        theta=solution.theta,
        uncertainty=uncertainty,
        separated=sorted(lost[lost < len(names)].tolist()),
        null_vector=None,
        grouped=False,
        nobs=problem.nobs,
        deviance=float(2 * solution.at.loss),
        null_deviance=null,
        pearson=float(pearson),
        dispersion=1.0,
        llf=-float(solution.at.loss),
        run=with_reads(run, setup.source),
        warnings=[],
        information=information,
        separation=separation,
        shape_se=shape_se,
        designs=setup.designs,
    )
    warnings = diagnosis.warnings(setup, objective, estimate, options)
    return replace(estimate, warnings=warnings)


def _block_pearson(loss: JointLoss, block: Block) -> float:
    eta = loss.rows(block)[1]
    squares = (block.y - loss.likelihood.means(eta).value[0]) ** 2
    return float(block.weights @ np.where(squares > 0, squares / loss.likelihood.variance(eta), 0))


def optimum(setup: JointSetup, likelihood: Any, options: Options) -> JointOptimum:
    """Only a convex loss can start from constants. The others start from a simpler model's fit."""
    if isinstance(likelihood, TwoPart) and likelihood.has_shape:
        return _with_shape(setup, likelihood, options)
    if options.start is not None:
        return setup.solve(likelihood, options, _given(setup, likelihood, options))
    if not isinstance(likelihood, ZeroInflated):
        return setup.solve(likelihood, options)
    # A hurdle's count is the same, and its zero part takes every zero for an extra one. As in
    # pscl, that starts well clear of the flat region where the zero part has vanished.
    hurdle = _rough_hurdle(setup, options.seed)
    start = hurdle.solution.theta.copy()
    start[setup.designs[0].layout.size :] *= -1
    return setup.solve(likelihood, options, start).after(hurdle)


def _rough_hurdle(setup: JointSetup, seed: int) -> JointOptimum:
    """On a sample, if that determines every coefficient, and otherwise on all the rows."""
    options = Options(passes=_START_PASSES, tol=_START_TOL, seed=seed)
    rows = _START_ROWS * sum(design.layout.size for design in setup.designs)
    if 0 < 4 * rows < setup.source.count:
        sample = setup.sampled(max(rows, setup.source.count // 20))
        found, source = sample.solve(Hurdle(False), options), setup.source
        source.reads.total += sample.source.reads.total * sample.source.count / source.count
        if found.solution.converged and found.solution.separation is None:
            return found._replace(run=replace(found.run, passes=0))  # none was over all the rows
    return setup.solve(Hurdle(False), options)


def _with_shape(setup: JointSetup, likelihood: TwoPart, options: Options) -> JointOptimum:
    """The negative binomial's optimum, or the Poisson's if no finite theta improves on it."""
    poisson = optimum(setup, replace(likelihood, has_shape=False), options)
    objective, theta = setup.objective(likelihood), poisson.solution.theta
    best, least = None, poisson.solution.at.loss
    for log_shape in np.log(_THETAS):
        loss = objective.sums(np.append(log_shape, theta), Detail.LOSS).loss
        if loss < least:
            best, least = log_shape, loss
        elif best is not None:
            break
    if best is None:
        return poisson
    return setup.solve(likelihood, options, np.append(best, theta)).after(poisson)


def _given(setup: JointSetup, likelihood: Any, options: Options) -> np.ndarray:
    names = [coefficient.name for coefficient in likelihood.coefficients(setup.spec)]
    objective = setup.objective(likelihood)
    positions, basis, *_ = objective.arrangement
    theta = basis.from_user(user_start(options.start, names)[positions])
    if not objective.sums(theta, Detail.LOSS).is_finite():
        raise SgdglmError(
            "The start gives some rows no probability, as thresholds out of order do. Give "
            "another start=."
        )
    return theta


def null_deviance(source: Source, spec: Spec, family: Family, tally: Tally | None = None) -> float:
    """Of the model with only its intercepts, or thresholds, and its offsets, on any rows.

    It is NaN for rows that such a model can't be fitted to, as when an outcome is absent.
    """
    tally, likelihood = tally or Tally.of(source), likelihood_of(family, spec)
    values, totals = tally.values, tally.totals
    if family.has_zero_part:
        check_range(tally, spec.formula.response.text, family)
        if values[0] > 0 or values[-1] <= 1:
            return np.nan
    elif not spec.formula.intercept:
        return float(2 * totals.sum() * np.log(len(spec.outcomes or ())))
    elif not tally.has_offsets:
        return float(-2 * totals @ np.log(totals / totals.sum()))
    elif len(values) < len(spec.outcomes or ()):
        return np.nan
    null = JointSetup.of_constants(source, spec, likelihood, tally)
    options = Options(tol=_NULL_TOL, batch_size=None if tally.has_offsets else len(values))
    return float(2 * optimum(null, likelihood, options).solution.at.loss)
