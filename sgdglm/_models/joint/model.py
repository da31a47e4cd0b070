"""Models with several linear predictors, which the natural method fits all at once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sgdglm._algebra.covariance import Unknown
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._family import LARGEST_THETA, Family
from sgdglm._fitting import intervals
from sgdglm._fitting.estimate import Estimate, Finding, Uncertainty
from sgdglm._fitting.finishing import estimate_at, with_separation
from sgdglm._fitting.history import History, NullRow
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._models import limits
from sgdglm._models.adding import account
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.joint import description, diagnosis, peer, quantiles, residuals
from sgdglm._models.joint.optimum import null_deviance, optimum
from sgdglm._models.joint.setup import JointOptimum, JointSetup
from sgdglm._models.joint.tally import Tally, check_counts, check_outcomes, check_range
from sgdglm._models.model import Model, Prepared, Request, Restriction, Round
from sgdglm._models.peer import Peer
from sgdglm._models.residuals import OpenRows, Residuals
from sgdglm._objectives.joint import Joint, JointLoss
from sgdglm._objectives.likelihoods.kinds import joint_likelihood
from sgdglm._objectives.likelihoods.two_part import TwoPart
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.penalties.penalty import Penalized
from sgdglm._objectives.predictors import Linear
from sgdglm._solvers.problem import Problem
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

_NAMES = {
    "multinomial": (limits.CATEGORICAL, limits.MULTINOMIAL),
    "ordinal": (limits.CATEGORICAL, limits.ORDINAL),
}


class JointModel(Model):
    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.JOINT, *_NAMES.get(family.name, ()))

    def prepare(self, request: Request) -> Prepared:
        rows, family, spec = request.rows, request.family, request.rows.spec
        absent = check_outcomes(spec, rows.scan, family) if family.has_labels else []
        likelihood, tally = joint_likelihood(family, spec), Tally.of(rows.source)
        if family.has_zero_part:
            check_counts(tally, spec.formula.response.text, family)
        check_names(family, spec)
        layouts = [part.layout for part in likelihood.specs(spec)]
        setup = JointSetup.of(rows.source, spec, likelihood, layouts, tally, request.progress)
        return PreparedJoint(setup, family, findings=tuple(map(Finding, absent)))

    def extend(self, request: Request, earlier: Fitted) -> Prepared:
        from sgdglm._models.adding import joint

        return joint.prepare(request, earlier)

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        """A negative binomial's theta is estimated anew."""
        fitted, spec, tally = restriction.fitted, restriction.fitted.spec, Tally.of(source)
        if restriction.value is None:
            dropped = [fitted.coefficients[k] for k in restriction.column_indices]
            gone = {(coefficient.design, coefficient.column) for coefficient in dropped}
            layouts = [
                part.layout.select(c.column_index for c in part.columns if (design, c) not in gone)
                for design, part in enumerate(fitted.specs)
            ]
            likelihood = joint_likelihood(fitted.family, spec)
            setup = JointSetup.of(source, spec, likelihood, layouts, tally, Progress())
            return PreparedJoint(setup, fitted.family)
        setup = JointSetup.of_fit(source, spec, fitted.designs, tally)
        likelihood = joint_likelihood(fitted.estimate.family, spec)
        problem, joint = setup.problem(likelihood, restriction.start()), setup.objective(likelihood)
        held = Penalized(joint, (restriction.constraint(),), joint.separation, gives_errors=False)
        # The quadratic's least may have put thresholds out of order.
        start = problem.start if problem.at_start.is_finite() else fitted.estimate.theta
        problem = problem.with_objective(held, start, held.sums(start, Detail.LOSS))
        return PreparedJoint(setup, fitted.family, (joint, problem), constraints=1)

    def objective(self, fitted: Fitted, source: Source) -> Joint:
        likelihood = joint_likelihood(fitted.estimate.family, fitted.spec)
        return Joint(fitted.working(source), likelihood, fitted.arrangement)

    def describe(self, fitted: Fitted) -> Description:
        return account.with_parts(description.describe(fitted), fitted.estimate)

    def peer(self, fitted: Fitted) -> Peer | str:
        return peer.peer(fitted)

    def residuals(self, fitted: Fitted, kind: str, rows: OpenRows) -> Residuals:
        return residuals.residuals(fitted, kind)

    def prediction_limits(
        self, fitted: Fitted, linear: Linear, eta: np.ndarray, se: np.ndarray, z: float
    ) -> np.ndarray:
        covariance = fitted.estimate.uncertainty.covariance
        return quantiles.two_part_quantiles(fitted.likelihood, linear, eta, covariance, z)

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        tally = Tally.of(source)
        check_range(tally, fitted.spec.formula.response.text, fitted.estimate.family)
        return lambda deviance: {
            "null_deviance": max(null_deviance(source, fitted.spec, fitted.family, tally), 0),
            "llf": -deviance / 2,
        }


def check_names(family: Family, spec: Spec) -> None:
    """A part's prefix, or an outcome's, can give a coefficient another one's name."""
    names = Counter(c.name for c in joint_likelihood(family, spec).coefficients(spec))
    if shared := [name for name, count in names.items() if count > 1]:
        raise SgdglmError(
            f"Two coefficients would both be named {shared[0]!r}, in different parts of the model. "
            "Rename the column or the level that it comes from."
        )


@dataclass(frozen=True, eq=False)
class PreparedJoint(Prepared):
    """`family` is as it was asked for.

    `posed` is the rows' loss, and a problem made of it with its start and any penalty. Without it,
    the fit finds a start through simpler models.
    """

    setup: JointSetup
    family: Family
    posed: tuple[Joint, Problem] | None = None
    constraints: int = 0
    findings: tuple[Finding, ...] = ()

    @property
    def joint(self) -> Joint:
        assert self.posed is not None
        return self.posed[0]

    def solve(self, options: Options) -> Round:
        if self.posed is None:
            found = optimum(self.setup, joint_likelihood(self.family, self.setup.spec), options)
        else:
            found = JointOptimum(*self.posed, *solve(self.posed[1], options))
        joint, problem, solution, _ = found
        warm = replace(problem, start=solution.theta, at_start=solution.at, warm=True)
        going_on = replace(self, posed=(joint, warm))
        return Round(self._estimate(found), going_on, constraints=self.constraints)

    def _estimate(self, found: JointOptimum) -> Estimate:
        (joint, problem, solution, run), family, spec = found, self.family, self.setup.spec
        assert solution.information is not None
        uncertainty = intervals.at_mle(problem, solution, "the inverse of the observed information")
        if not solution.converged and not solution.information.is_positive:
            uncertainty = Uncertainty(Unknown(problem.p), "It stopped where there is no maximum.")
        columns = self.setup.designs, joint.arrangement
        estimate = estimate_at(problem, solution, run, uncertainty, family, *columns)
        if estimate.separation is not None:
            named = len(joint.likelihood.coefficients(spec))
            estimate = with_separation(estimate, estimate.separation, joint.sizes)
            estimate = replace(estimate, separated=[k for k in estimate.separated if k < named])
        if family.count != "negative_binomial":
            return estimate
        shape, se = LARGEST_THETA, np.inf
        if isinstance(joint.likelihood, TwoPart) and joint.likelihood.has_shape:
            shape = float(np.exp(solution.theta[0]))
            se = shape * float(np.sqrt(uncertainty.covariance.diagonal()[0]))
        return replace(estimate, family=replace(family, shape=shape), shape_se=se)

    def scores(self, estimate: Estimate) -> Scores:
        return SourceScores(estimate, self.joint)

    def described(self, estimate: Estimate, tally: Tally, null: float) -> Estimate:
        """The report, but for a sandwich's meat. `null` is the null deviance of the `tally`."""
        pearson, joint = np.nan, self.joint
        if isinstance(joint.likelihood, TwoPart):
            pearson = joint.source.reduce(partial(_block_pearson, joint.at(estimate.theta)))
        # The null model needs the whole table of the response, so one row can't stand for it.
        counts = tally.values, tally.totals
        history = History(float(tally.totals.sum()), NullRow(0.0, 0.0), counts=counts)
        estimate = replace(
            estimate,
            pearson=float(pearson),
            null_deviance=null,
            llf=-estimate.deviance / 2,
            history=history,
        )
        return estimate.having([*self.findings, *diagnosis.of_parts(self.setup, joint, estimate)])

    def report(self, fitted: Fitted) -> Fitted:
        setup, options = self.setup, fitted.options
        null = null_deviance(setup.source, setup.spec, self.family, setup.tally)
        estimate = self.described(fitted.estimate, setup.tally, null)
        if options.is_robust and not options.clustered:
            assert estimate.history is not None
            history = replace(estimate.history, meat=self.scores(estimate).outer())
            estimate = replace(estimate, history=history)
        return replace(fitted, estimate=estimate)


def _block_pearson(loss: JointLoss, block: Block) -> float:
    eta = loss.rows(block)[1]
    squares = (block.y - loss.likelihood.means(eta).value[0]) ** 2
    return float(block.weights @ np.where(squares > 0, squares / loss.likelihood.variance(eta), 0))
