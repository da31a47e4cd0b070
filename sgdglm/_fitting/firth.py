"""A fit with Firth's penalty: rounds of the natural method, each at the last one's leverages."""

from dataclasses import replace

import numpy as np

from sgdglm._algebra.curvature import Inverse
from sgdglm._design.basis import user_variances
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import Family
from sgdglm._fitting import aliasing, diagnosis
from sgdglm._fitting.estimate import Estimate, Run, Uncertainty
from sgdglm._fitting.fit import Prepared, with_reads
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import Options
from sgdglm._fitting.response import describe_response, log_likelihood
from sgdglm._fitting.scaling import Scaling
from sgdglm._fitting.start import starting_at, user_start
from sgdglm._objectives.firth import Firth
from sgdglm._objectives.held import Held, Springs
from sgdglm._objectives.objective import SMALL_DRIFT, Detail, Objective
from sgdglm._solvers.certificate import largest_move
from sgdglm._solvers.problem import GlmProblem, Progress
from sgdglm._sources.source import Source

_MOST_PASSES = 2000
# Rounds close the gap by a steady ratio, which is taken to lie in this range. It is only estimated,
# so they go on until the gap seems to be this share of `tol`.
_RATIOS, _AIM = (0.5, 0.999), 0.1
_COLLAPSED = 0.4  # a robust error's share of the model's own
_REASON = "Wald, from the information at Firth's estimates. Under separation, prefer profile ones."


def solve_firth(
    problem: GlmProblem, options: Options, springs: Springs | None = None
) -> tuple[Firth, np.ndarray, Run]:
    """The objective whose anchor is the penalized optimum, the gap left, and the run."""
    firth, runs, last = Firth(problem.objective, problem.start), list[Run](), np.inf
    left, trace, distances = options.passes or _MOST_PASSES, [], []
    while True:
        objective: Objective = firth if springs is None else Held(firth, springs)
        at, plain = objective.sums(firth.anchor, Detail.GRADIENT), firth.plain
        held = plain if springs is None else springs.added(plain, firth.anchor)
        gap = held.information.cholesky.solve(at.gradient)
        size = float(np.sqrt(abs(at.gradient @ gap)))
        remaining = 1 / (1 - float(np.clip(size / last, *_RATIOS)))
        gap, last = gap * remaining, size or np.inf
        trace += [2 * plain.loss] * (runs[-1].passes if runs else 1)
        distances += [size * remaining] * (runs[-1].passes if runs else 0)
        settled = largest_move(problem, gap) < SMALL_DRIFT * max(1, options.tol / 0.01)
        if runs and ((settled and size * remaining < _AIM * options.tol) or left <= 0):
            break
        round_ = replace(
            problem,
            objective=objective,
            start=firth.anchor,
            at_start=at,
            warm=bool(runs) or problem.warm,
        )
        tol = min(options.tol, size / 100) if runs else options.tol
        solution, run = solve(round_, replace(options, passes=left, tol=max(tol, 1e-7)))
        firth, left = Firth(problem.objective, solution.theta), left - max(run.passes, 1)
        runs.append(run)
    return (
        firth,
        gap,
        replace(
            runs[-1],
            rate=Inverse(plain.information, problem.nobs),
            passes=len(distances),
            converged=bool(settled and size * remaining < options.tol),
            distance=size * remaining,
            trace=trace,
            distances=distances,
            full_steps=sum(run.full_steps for run in runs),
        ),
    )


def prepare(source: Source, family: Family, name: str, progress: Progress) -> Prepared:
    source = source.laid_out(source.layout)
    response, scaling = describe_response(source, family, name), Scaling.of(source)
    return Prepared(aliasing.screen(source, scaling), scaling, response, progress)


def fit_firth(
    source: Source, family: Family, options: Options, name: str, progress: Progress
) -> tuple[Estimate, np.ndarray]:
    """The estimate, and θ minus the optimum. The deviance and likelihood have no penalty."""
    prepared = prepare(source, family, name, progress)
    (problem, null), screened = prepared.problem(family), prepared.screened
    names = {column.position: column.name for column in sorted(source.layout.columns)}
    if options.start is not None:
        problem = starting_at(problem, user_start(options.start, list(names.values())))
    if not problem.at_start.is_finite():
        raise SgdglmError("The start gives some rows an infinite loss. Give another start=.")
    firth, gap, run = solve_firth(problem, options)
    at = firth.plain
    estimate = Estimate(
        family=family,
        positions=problem.source.layout.positions,
        basis=problem.source.basis,
        standard=prepared.standard(options.standardize),
        theta=firth.anchor,
        uncertainty=Uncertainty(Inverse(at.information), _REASON),
        separated=[],
        witness=screened.witness if screened.witness.any() else None,
        grouped=prepared.response.boundary < problem.n,
        nobs=problem.nobs,
        deviance=float(2 * at.loss),
        null_deviance=float(max(null.deviance, 0.0)),
        pearson=float(at.pearson),
        dispersion=1.0,
        llf=float(log_likelihood(source, family, prepared.response, 2 * at.loss)),
        run=with_reads(run, source),
        warnings=[],
        information=at.information,
    )
    warnings = diagnosis.aliasing_warning(screened.depends, names)
    warnings += diagnosis.warnings(estimate, source.layout, prepared.response, options)
    return replace(estimate, warnings=warnings), gap


def sandwich_warnings(estimate: Estimate, names: list[str]) -> list[str]:
    """The warning, if robust errors have collapsed, as they do on a column that separates."""
    assert estimate.information is not None
    covariances = estimate.uncertainty.covariance, estimate.information.inverse
    robust, own = (user_variances(estimate.basis, covariance) for covariance in covariances)
    collapsed = sorted(estimate.positions[robust < _COLLAPSED**2 * own])
    return [
        f"The robust errors of {listed(names[k] for k in collapsed)} are a fraction of the model's "
        "own. A sandwich sees no variation in rows that are separated, so it is too narrow there. "
        'Use conf_int(method="profile").'
    ] * bool(collapsed)
