"""From where a solver stopped to an estimate."""

from dataclasses import replace

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.matrix.basis import Coordinates
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate, Run, Uncertainty
from sgdglm._objectives.likelihoods.likelihood import Arrangement
from sgdglm._objectives.predictors import Design
from sgdglm._solvers.problem import Problem, Solution

# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-6


def estimate_at(
    problem: Problem,
    solution: Solution,
    run: Run,
    uncertainty: Uncertainty,
    family: Family,
    designs: tuple[Design, ...],
    arrangement: Arrangement | None = None,
) -> Estimate:
    """The estimate of any model. Without an `arrangement`, θ is that of the one design.

    The null deviance and the log-likelihood take sweeps of their own, so they are left for the
    model's report.
    """
    at, exact = solution.at, problem.is_exact(solution.at)
    undefined = family.estimates_dispersion and problem.df_resid <= 0
    basis: Coordinates = arrangement.basis if arrangement else designs[0].basis
    estimate = Estimate(
        family=family,
        column_indices=(arrangement or designs[0].layout).column_indices,
        designs=designs,
        basis=basis,
        standard=basis,
        theta=solution.theta,
        gap=solution.gap,
        uncertainty=uncertainty,
        separated=[],
        grouped=False,
        nobs=problem.nobs,
        deviance=0.0 if exact else float(max(2 * at.loss, 0.0)),
        null_deviance=np.nan,
        pearson=float(at.pearson),
        dispersion=np.nan if undefined else 0.0 if exact else float(problem.dispersion(at)),
        llf=np.nan,
        run=run,
        information=solution.information,
        absorbed=problem.nobs - problem.df_resid - len(solution.theta),
        on_edge=solution.on_edge,
    )
    if solution.separation is None:
        return estimate
    return with_separation(estimate, solution.separation.null_vector, problem.extent)


def with_separation(estimate: Estimate, null_vector: np.ndarray, sizes: np.ndarray) -> Estimate:
    """With the coefficients marked that have a part in it. `sizes` are the working columns'."""
    basis = estimate.basis
    parts = np.abs(basis.to_user(null_vector)) * sizes[: estimate.rank] * basis.scale
    separated = sorted(estimate.column_indices[parts > _PART * parts.max()].tolist())
    return replace(estimate, separation=null_vector, separated=separated)


def on_blocks(estimate: Estimate) -> Estimate:
    """A row-by-row method's estimate, in coordinates that apply to a block as they are."""
    (design,) = estimate.designs
    if (factors := design.basis.factors) is None:
        return estimate
    uncertainty, run, basis = estimate.uncertainty, estimate.run, design.basis.on_blocks()

    def mapped(covariance: Covariance) -> Covariance:
        return covariance.explicit().mapped(factors.scale, factors.center)

    return replace(
        estimate,
        designs=(design._replace(basis=basis),),
        basis=basis,
        theta=factors.to_user(estimate.theta),
        gap=factors.to_user(estimate.gap),
        uncertainty=replace(uncertainty, covariance=mapped(uncertainty.covariance)),
        run=run if isinstance(run.rate, float) else replace(run, rate=mapped(run.rate)),
    )
