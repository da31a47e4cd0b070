"""From where a GLM's solver stopped to an estimate."""

from dataclasses import replace

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.matrix.basis import Basis, Coordinates
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate, Run, Uncertainty
from sgdglm._fitting.history import History, NullRow
from sgdglm._fitting.preparing.response import Response
from sgdglm._fitting.preparing.start import Null
from sgdglm._solvers.problem import GlmProblem, Problem, Solution
from sgdglm._sources.source import Source

# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-6


def estimate_at(
    solution: Solution,
    problem: GlmProblem,
    uncertainty: Uncertainty,
    run: Run,
    response: Response,
    null: Null,
) -> Estimate:
    """In the problem's own coordinates. The log-likelihood is left NaN, since it takes a sweep."""
    at, basis = solution.at, problem.source.basis
    exact = problem.is_exact(at)
    undefined = problem.family.estimates_dispersion and problem.nobs <= problem.p
    return Estimate(
        family=problem.family,
        column_indices=problem.source.layout.column_indices,
        basis=basis,
        standard=basis,
        theta=solution.theta,
        uncertainty=uncertainty,
        separated=[],
        null_vector=None,
        grouped=response.boundary < problem.n,
        nobs=problem.nobs,
        deviance=0.0 if exact else float(max(2 * at.loss, 0.0)),
        null_deviance=float(max(null.deviance, 0.0)),
        pearson=float(at.pearson),
        dispersion=np.nan if undefined else 0.0 if exact else float(problem.dispersion(at)),
        llf=np.nan,
        run=run,
        warnings=[],
        information=solution.information,
        separation=None if solution.separation is None else solution.separation.null_vector,
        on_edge=solution.on_edge,
        history=first_history(problem.family, response, null, solution.gap),
    )


def first_history(family: Family, response: Response, null: Null, gap: np.ndarray) -> History:
    """The part of a history that every fit knows already."""
    return History(float(response.weight), null_row(family, response, null), gap)


def null_row(family: Family, response: Response, null: Null) -> NullRow:
    """It is exact without an offset, and for a linear model, and for counts with an exposure."""
    mean = float(response.total / response.weight)
    if not response.offsets:
        return NullRow(mean, float(response.weight))
    if family.link_function.unitless and family.on_boundary(np.array([mean]))[0]:
        return NullRow(mean, float(response.exposure if mean == 0 else response.weight))
    with np.errstate(all="ignore"):
        mu, slope, variance = family.means(np.array([null.intercept]))
        return NullRow(float(mu[0]), float(null.at.weight * variance[0] / slope[0] ** 2))


def on_blocks(estimate: Estimate) -> Estimate:
    """The estimate in coordinates that apply to a block as they are."""
    basis: Basis = estimate.basis
    if (factors := basis.factors) is None:
        return estimate
    uncertainty, run, history = estimate.uncertainty, estimate.run, estimate.history
    assert history is not None

    def mapped(covariance: Covariance) -> Covariance:
        return covariance.explicit().mapped(factors.scale, factors.center)

    return replace(
        estimate,
        basis=basis.on_blocks(),
        theta=factors.to_user(estimate.theta),
        uncertainty=replace(uncertainty, covariance=mapped(uncertainty.covariance)),
        run=run if isinstance(run.rate, float) else replace(run, rate=mapped(run.rate)),
        history=replace(history, gap=factors.to_user(history.gap)),
    )


def with_reads(run: Run, source: Source) -> Run:
    """The run with all the reads of the data counted, including the one that checked its values."""
    return replace(run, sweeps=max(1 + round(source.reads.total) - run.passes - run.warm_ups, 0))


def separated_positions(
    problem: Problem, basis: Coordinates, positions: np.ndarray, null_vector: np.ndarray | None
) -> list[int]:
    """The positions of the user's coefficients that have a part in a separation's witness."""
    if null_vector is None:
        return []
    parts = np.abs(basis.to_user(null_vector)) * problem.extent * basis.scale
    return sorted(positions[parts > _PART * parts.max()].tolist())
