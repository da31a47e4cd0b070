"""Add rows to a fit with several linear predictors: their loss plus the earlier rows' quadratic."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from sgdglm._algebra.null_space import NullSpace
from sgdglm._design.coding.spec import Spec
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import LARGEST_THETA
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import with_reads
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.variances.sandwich import fit_robustly
from sgdglm._models.adding import columns, drift
from sgdglm._models.adding.earlier import Earlier
from sgdglm._models.adding.part import Part
from sgdglm._models.adding.widening import diagonal_size, widened
from sgdglm._models.joint.model import estimate_of, history_of, null_deviance
from sgdglm._models.joint.setup import JointOptimum, JointSetup, ScreenedTerms, count_rows
from sgdglm._models.joint.tally import Tally, check_range
from sgdglm._objectives.joint import Joint
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.penalties.penalty import WithEarlier
from sgdglm._objectives.predictors import Design

_REFIT = "Fit all the rows again."


def add(part: Part) -> Estimate:
    """The estimate of the old rows and the new, with its history and its own warnings."""
    old, rows, likelihood = part.old, part.rows, part.old.likelihood
    tally = Tally.of(rows.source)
    if old.family.has_zero_part:
        check_range(tally, rows.spec.formula.response.text, old.family)
    parts = enumerate(likelihood.specs(rows.spec))
    found = tuple(_columns(part, tally, design, spec) for design, spec in parts)
    setup = JointSetup(rows.source, rows.spec, found, tally, part.progress)
    joint, names = setup.objective(likelihood), [c.name for c in likelihood.coefficients(rows.spec)]
    earlier = _earlier(part, joint, names)
    known = earlier.quadratic.information
    objective = WithEarlier(
        joint, earlier.terms, earlier.meat, partial(joint.separation, known=known)
    )
    at = objective.sums(earlier.theta, Detail.INFORMATION)
    if not at.is_finite():
        raise SgdglmError(f"The fit gives some new rows no probability. {_REFIT}")
    if joint.size > old.estimate.rank and NullSpace.of(at.information).dimension:
        new = listed(name for name in names if name not in old.names)
        raise SgdglmError(f"The new rows don't determine all of {new}. {_REFIT}")
    problem = replace(
        setup.problem(likelihood, earlier.theta),
        objective=objective,
        at_start=at._replace(gradient=None, information=None),
        nobs=part.nobs,
    )
    assert part.history.counts is not None
    everything = tally.with_counts(*part.history.counts)
    null = (
        np.nan
        if tally.has_offsets
        else null_deviance(rows.source, rows.spec, old.family, everything)
    )

    def fit(options: Options) -> tuple[Estimate, WithEarlier, np.ndarray]:
        solved = JointOptimum(problem, *solve(problem, options))
        estimate = estimate_of(setup, joint, solved, old.family, options, null)
        history = history_of(everything, solved.solution.gap)
        estimate = replace(
            estimate, pearson=estimate.pearson + old.estimate.pearson, history=history
        )
        return estimate, objective, history.gap

    options = old.options
    estimate = (
        fit_robustly(fit, options, rows, [*names, "theta"])
        if options.is_robust
        else fit(options)[0]
    )
    return _with_history(part, objective, earlier, estimate)


def obstacle(old: Estimate) -> str | None:
    """Why a quadratic can't stand for the fit's rows, if it can't."""
    if old.separation is not None or old.family.shape == LARGEST_THETA:
        return "some of its parameters had no finite estimate, where its quadratic is flat."
    return None if old.uncertainty.covariance.known else "it found no maximum."


def _columns(part: Part, tally: Tally, design: int, spec: Spec) -> ScreenedTerms:
    """The old columns in their old coordinates, and those of new levels. Aliased ones stay so."""
    old, source = part.old.designs[design], part.rows.source.laid_out(spec.layout)
    before, scaling = columns.Before(part.old.specs[design].layout, old, None), Scaling.of(source)
    telling = count_rows(source, part.old.likelihood, tally) if design == 0 else source
    try:
        layout = columns.without_aliased(before, telling if telling.count else source, scaling)
    except SgdglmError:
        raise SgdglmError(
            f"The new rows would identify some of the aliased columns {listed(before.aliased)}, "
            f"but a {part.old.family.name} fit does not hold what those were before. {_REFIT}"
        ) from None
    at = columns.checked_places(old.layout, layout)
    if old.basis.expands and (np.diff(at) < 0).any():
        raise SgdglmError(f"New levels can't join columns that are so nearly collinear. {_REFIT}")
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
    old, (positions, basis, predictors, _) = part.old.estimate, joint.arrangement
    earlier = Earlier.of(replace(old, pearson=0.0), part.history, part.history.meat)
    if names == part.old.names:
        return earlier
    now, before = [*names, "(log theta)"], [*part.old.names, "(log theta)"]
    place = {now[position]: k for k, position in enumerate(positions)}
    at = [place[before[position]] for position in old.column_indices]
    back = old.basis.from_user(basis.to_user(np.eye(joint.size))[at])
    forth = np.zeros((joint.size, old.rank))
    forth[at] = old.basis.to_user(np.eye(old.rank))
    diagonal = diagonal_size(predictors[-1].layout, predictors[-1].basis)
    return earlier.carried(
        sparse.csr_array(back), sparse.csr_array(basis.from_user(forth)), diagonal
    )


def _with_history(
    part: Part, objective: WithEarlier, earlier: Earlier, estimate: Estimate
) -> Estimate:
    """The estimate with what the next part will need, and its distance to a fit of all the rows."""
    assert estimate.history is not None
    newest = part.scaling.observations
    found = drift.compared(objective.rows, earlier, estimate, newest)
    history = replace(
        estimate.history,
        parts=part.history.parts + 1,
        newest=newest,
        meat=None if earlier.meat is None else objective.gradient_outer(estimate.theta),
        drift=found.drift,
        change=drift.tested(found.change, found.df, estimate, part.old.options.is_robust),
    )
    distance = estimate.run.distance + drift.distance(found.drift, estimate)
    run = replace(with_reads(estimate.run, objective.source), distance=distance)
    return replace(estimate, history=history, run=run)
