"""The way to a joint likelihood's maximum, through simpler models where it is not concave."""

from dataclasses import replace

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.start import user_start
from sgdglm._models.joint.setup import JointOptimum, JointSetup
from sgdglm._models.joint.tally import Tally, check_range
from sgdglm._objectives.joint import JointLikelihood
from sgdglm._objectives.likelihoods.kinds import joint_likelihood
from sgdglm._objectives.likelihoods.two_part import Hurdle, TwoPart, ZeroInflated
from sgdglm._objectives.objective import Detail
from sgdglm._sources.source import Source

# A fit that only finds a start for another stops after these passes, or this near to its optimum.
_START_PASSES, _START_TOL = 3, 3.0
_START_ROWS = 150  # for each coefficient
# The negative binomial starts from the first of these thetas that the next doesn't improve on.
_THETAS = 4.0 ** np.arange(-1, 8)
_NULL_TOL = 1e-3  # which leaves the null deviance right to 1e-6


def optimum(setup: JointSetup, likelihood: JointLikelihood, options: Options) -> JointOptimum:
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
    return setup.solve(likelihood, options, start)


def _rough_hurdle(setup: JointSetup, seed: int) -> JointOptimum:
    """On a sample, if that determines every coefficient, and otherwise on all the rows."""
    options = Options(passes=_START_PASSES, tol=_START_TOL, seed=seed)
    rows = _START_ROWS * sum(design.layout.size for design in setup.designs)
    if 0 < 4 * rows < setup.source.count:
        sample = setup.sampled(max(rows, setup.source.count // 20))
        found, source = sample.solve(Hurdle(False), options), setup.source
        source.reads.total += sample.source.reads.total * sample.source.count / source.count
        if found.solution.converged and found.solution.separation is None:
            return found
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
    return setup.solve(likelihood, options, np.append(best, theta))


def _given(setup: JointSetup, likelihood: JointLikelihood, options: Options) -> np.ndarray:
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
    tally, likelihood = tally or Tally.of(source), joint_likelihood(family, spec)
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
