"""Add rows to a fit with several linear predictors: their loss plus the earlier rows' quadratic."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from sgdglm._algebra.null_space import NullSpace
from sgdglm._design.coding.spec import Spec
from sgdglm._errors import SgdglmError, listed
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.findings import REFIT
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.variances.scores import Scores, SourceScores
from sgdglm._models.adding import columns, drift
from sgdglm._models.adding.earlier import Earlier
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.stale_sandwich import stale_sandwich
from sgdglm._models.adding.widening import diagonal_size, widened
from sgdglm._models.fitted import Fitted
from sgdglm._models.joint.model import PreparedJoint, check_names
from sgdglm._models.joint.optimum import null_deviance
from sgdglm._models.joint.setup import JointSetup, ScreenedTerms, count_rows
from sgdglm._models.joint.tally import Tally, check_range
from sgdglm._models.model import Prepared, Request, Round
from sgdglm._objectives.joint import Joint, JointLikelihood
from sgdglm._objectives.likelihoods.kinds import joint_likelihood
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._objectives.penalties.penalty import Penalized
from sgdglm._objectives.predictors import Design


def prepare(request: Request, old: Fitted) -> Prepared:
    rows, part = request.rows, Part(old, request.rows, request.progress)
    likelihood, tally = joint_likelihood(old.estimate.family, rows.spec), Tally.of(rows.source)
    if old.family.has_zero_part:
        check_range(tally, rows.spec.formula.response.text, old.family)
    check_names(old.family, rows.spec)
    specs = enumerate(likelihood.specs(rows.spec))
    found = tuple(_columns(part, likelihood, tally, design, spec) for design, spec in specs)
    setup = JointSetup(rows.source, rows.spec, found, tally, part.progress)
    joint, names = setup.objective(likelihood), [c.name for c in likelihood.coefficients(rows.spec)]
    earlier = _earlier(part, joint, names)
    separating = partial(joint.separation, known=earlier.quadratic.information)
    objective = Penalized(joint, earlier.penalties, separating)
    at = objective.sums(earlier.theta, Detail.INFORMATION)
    if not at.is_finite():
        raise SgdglmError(f"The fit gives some new rows no probability. {REFIT}")
    if joint.size > old.estimate.rank and NullSpace.of(at.information).dimension:
        new = listed(name for name in names if name not in old.names)
        raise SgdglmError(f"The new rows don't determine all of {new}. {REFIT}")
    problem = replace(
        setup.problem(likelihood, earlier.theta),
        objective=objective,
        at_start=Sums(at.loss, at.pearson, at.weight),
        nobs=part.nobs,
    )
    return _Prepared(part, earlier, PreparedJoint(setup, old.family, (joint, problem)))


@dataclass(frozen=True, eq=False)
class _Prepared(Prepared):
    """`together` is the problem of the new rows with the earlier ones as a penalty."""

    part: Part
    earlier: Earlier
    together: PreparedJoint

    def solve(self, options: Options) -> Round:
        found = self.together.solve(options)
        assert isinstance(found.prepared, PreparedJoint)
        return found._replace(prepared=replace(self, together=found.prepared))

    def scores(self, estimate: Estimate) -> Scores:
        return SourceScores(estimate, self.together.joint, self.earlier.meat)

    def report(self, fitted: Fitted) -> Fitted:
        part, earlier, setup = self.part, self.earlier, self.together.setup
        assert part.history.counts is not None
        tally, null = setup.tally.with_counts(*part.history.counts), np.nan
        if not setup.tally.has_offsets:
            null = null_deviance(setup.source, setup.spec, fitted.family, tally)
        estimate = self.together.described(fitted.estimate, tally, null)
        estimate = replace(estimate, pearson=estimate.pearson + part.old.estimate.pearson)
        found = drift.compared(self.together.joint, earlier, estimate, part.scaling.observations)
        stale = stale_sandwich(self.together.joint, earlier, found.drift, estimate, fitted.names)
        estimate = estimate.having(stale)
        assert estimate.history is not None
        history = replace(
            estimate.history,
            meat=None if earlier.meat is None else self.scores(estimate).outer(),
            drift=found.drift,
            change=drift.tested(found.change, found.df, estimate, fitted.options.is_robust),
        )
        return part.joined(fitted, drift.with_distance(estimate, found.drift), history)


def _columns(
    part: Part, likelihood: JointLikelihood, tally: Tally, design: int, spec: Spec
) -> ScreenedTerms:
    """The old columns in their old coordinates, and those of new levels. Aliased ones stay so."""
    old, source = part.old.designs[design], part.rows.source.laid_out(spec.layout)
    before, scaling = columns.Before(part.old.specs[design].layout, old, None), Scaling.of(source)
    telling = count_rows(source, likelihood, tally) if design == 0 else source
    try:
        layout = columns.without_aliased(before, telling if telling.count else source, scaling)
    except SgdglmError:
        raise SgdglmError(
            f"The new rows would identify some of the aliased columns {listed(before.aliased)}, "
            f"but a {part.old.family.name} fit does not hold what those were before. {REFIT}"
        ) from None
    at = columns.checked_places(old.layout, layout)
    if old.basis.expands and (np.diff(at) < 0).any():
        raise SgdglmError(f"New levels can't join columns that are so nearly collinear. {REFIT}")
    basis = widened(old.basis, at, columns.usable(scaling.sparse(layout)))
    null_vector = (
        None if old.null_vector is None else columns.moved_null_vector(before, spec.layout)
    )
    found = ScreenedTerms.known(source, Design(layout, basis, null_vector))
    aliased: dict[int, list[int]] = {
        c.column_index: [] for c in spec.columns if c.name in before.aliased
    }
    return found._replace(sizes=np.where(found.sizes > 0, found.sizes, 1.0), depends=aliased)


def _earlier(part: Part, joint: Joint, names: list[str]) -> Earlier:
    """The old fit in the new coordinates. A new level's column was zero in all its rows."""
    old, (indices, basis, predictors, _) = part.old.estimate, joint.arrangement
    earlier = Earlier.of(replace(old, pearson=0.0), part.history, part.history.meat)
    if names == part.old.names:
        return earlier
    now, before = [*names, "(log theta)"], [*part.old.names, "(log theta)"]
    parameter = {now[index]: k for k, index in enumerate(indices)}
    at = [parameter[before[index]] for index in old.column_indices]
    back = old.basis.from_user(basis.to_user(np.eye(joint.size))[at])
    forth = np.zeros((joint.size, old.rank))
    forth[at] = old.basis.to_user(np.eye(old.rank))
    diagonal = diagonal_size(predictors[-1].layout, predictors[-1].basis)
    return earlier.carried(
        sparse.csr_array(back), sparse.csr_array(basis.from_user(forth)), diagonal
    )
