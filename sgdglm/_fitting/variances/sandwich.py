"""Sandwich covariances, as R's sandwich::vcovHC and vcovCL give them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix, sandwich
from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import CLUSTER, SECOND_CLUSTER
from sgdglm._design.matrix.basis import Coordinates, user_variances
from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._fitting.estimate import STUDENT, Estimate, Uncertainty
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import cluster_outer, factored_sandwich
from sgdglm._objectives.glm import Glm, RowLoss
from sgdglm._objectives.objective import Scored
from sgdglm._sources.source import add_fields
from sgdglm._sources.table import Opened

# With fewer clusters than this, the sandwich is known to be too narrow.
_FEW_CLUSTERS = 30
# A leverage this near to 1 is 1 but for rounding.
_ALL_LEVERAGE = 1 - 1e-8
# A robust error below this share of the model's is zero, as for a level of one row.
_NO_ERROR = 1e-5
_MOST_FITS = 3


def _block_inflated(
    loss: RowLoss, inverse: Covariance, power: int, block: Block
) -> tuple[CurvatureMatrix, int]:
    terms = loss.terms(block)
    leverage = terms.weight / block.frequencies * block.variances(inverse)
    outer = block.information(terms.slope**2 / block.frequencies / (1 - leverage) ** power)
    return outer, int((leverage > _ALL_LEVERAGE).sum())


def _inflated_outer(
    objective: Scored, theta: np.ndarray, bread: CurvatureMatrix, kind: str
) -> CurvatureMatrix:
    if not isinstance(objective, Glm):
        raise SgdglmError(f'{kind} needs leverages, which only a GLM has. Use cov_type="HC1".')
    function = partial(_block_inflated, objective.at(theta), bread.inverse, 1 + (kind == "HC3"))
    outer, saturated = objective.source.reduce(function, combine=add_fields)
    if saturated:
        raise SgdglmError(
            f"{kind} divides by one minus the leverage, which is zero in "
            f'{counted(saturated, "row")}, as for a level with one row. Use cov_type="HC1".'
        )
    return outer


class Sandwich(NamedTuple):
    """What a robust covariance is made from, beside the estimates."""

    objective: Scored
    options: Options
    spec: Spec  # for its clusters
    nobs: int
    rank: int  # K, in HC1's correction

    def uncertainty(
        self, theta: np.ndarray, bread: CurvatureMatrix, plain: Uncertainty
    ) -> tuple[Uncertainty, list[str]]:
        """The robust uncertainty in place of the `plain` one, and any warnings."""
        if not plain.covariance.known or len(theta) == 0:
            return plain, []
        if self.nobs <= self.rank:
            raise SgdglmError("Robust errors need more rows than coefficients.")
        kind = "HC0" if self.options.cov_type == "learning-rate" else self.options.cov_type
        if self.options.clustered:
            counts, found = [len(ids) for ids in self.spec.clusters], None
            if len(counts) == 1:
                found = factored_sandwich(self.objective, theta, bread, counts[0])
            outer = partial(cluster_outer, self.objective, theta)
            found = found or whole_sandwich(outer, bread, counts)
            return clustered(found, self.spec, counts, kind, self.nobs, self.rank)
        if kind in ("HC2", "HC3"):
            meat = _inflated_outer(self.objective, theta, bread, kind)
        else:
            meat = self.objective.gradient_outer(theta)
        multiple = self.nobs / (self.nobs - self.rank) if kind == "HC1" else 1.0
        covariance = sandwich(bread, meat).times(multiple)
        return replace(plain, covariance=covariance, reason=f"Robust sandwich ({kind})."), []


def whole_sandwich(
    outer: Callable[[int, int], np.ndarray], bread: CurvatureMatrix, counts: list[int]
) -> Covariance:
    """With two columns, V(a) + V(b) − V(a∩b), as in Cameron, Gelbach and Miller (2011).

    `counts` are the clusters of each of those, and `outer(way, count)` is as `cluster_outer`.
    """
    meat = np.zeros((len(bread.panel), len(bread.panel)))
    for way, (count, sign) in enumerate(zip(counts, (1, 1, -1), strict=False)):
        meat += sign * outer(way, count)
    return sandwich(bread, CurvatureMatrix.dense(meat))


def clustered(
    found: Covariance, spec: Spec, counts: list[int], kind: str, nobs: int, rank: int
) -> tuple[Uncertainty, list[str]]:
    """A clustered sandwich with its corrections for small samples, and any warnings."""
    names = [
        "the array given" if node.text in (CLUSTER, SECOND_CLUSTER) else repr(node.text)
        for node in spec.formula.clusters
    ]
    fewest, name = min(zip(counts, names, strict=False))
    if fewest < 2:
        raise SgdglmError(f"Clustered errors need two clusters or more, but {name} has one.")
    multiple = fewest / (fewest - 1)
    multiple *= (nobs - 1) / (nobs - rank) if kind == "HC1" else 1
    sizes = " and ".join(f"{count:,}" for count in counts[: len(names)])
    reason = f"Sandwich ({kind}) clustered by {' and '.join(names)}, with {sizes} clusters."
    covariance = found.times(multiple)
    few = f"There are only {fewest} clusters in {name}. With fewer than {_FEW_CLUSTERS}, "
    warnings = [few + "clustered errors tend to be too small."] * (fewest < _FEW_CLUSTERS)
    return Uncertainty(covariance, reason, STUDENT, fewest - 1), warnings


def negative_variances(estimate: Estimate, spec: Spec, names: list[str]) -> list[str]:
    """The warning, if two-way clustering has left some coefficients without a variance."""
    if len(spec.formula.clusters) < 2:
        return []
    negative = user_variances(estimate.basis, estimate.uncertainty.covariance) < 0
    if not negative.any():
        return []
    return [
        "Two-way clustering gives a negative variance, and so no interval, for "
        f"{listed(names[k] for k in sorted(estimate.column_indices[negative]))}."
        " Cluster by one column."
    ]


def with_sandwich(
    estimate: Estimate, objective: Scored, options: Options, rows: Opened
) -> Estimate:
    """The estimate with the covariance that the options ask for."""
    assert estimate.information is not None
    made = Sandwich(objective, options, rows.spec, estimate.nobs, estimate.rank)
    found, warnings = made.uncertainty(estimate.theta, estimate.information, estimate.uncertainty)
    return replace(estimate, uncertainty=found, warnings=[*estimate.warnings, *warnings])


def worst_gap(basis: Coordinates, gap: np.ndarray, robust: Covariance, plain: Covariance) -> float:
    """The largest of the coefficients' gaps to the optimum, each in its own robust error."""
    variances = user_variances(basis, robust)
    variances = np.where(variances < 0, np.inf, variances)  # no interval is printed for those
    errors = np.sqrt(np.maximum(variances, _NO_ERROR**2 * user_variances(basis, plain)))
    return float(np.nan_to_num(np.abs(basis.to_user(gap)) / errors).max(initial=0))


def fit_robustly(
    fit: Callable[[Options], tuple[Estimate, Scored, np.ndarray]],
    options: Options,
    rows: Opened,
    names: list[str],
) -> Estimate:
    """A fit that is within `tol` of the optimum in its robust errors too.

    `fit(options)` gives an estimate, its objective, and θ minus the optimum. Robust errors can be
    far smaller than the model's, and the fit is then made again with a tighter `tol`.
    """
    tighter = options
    for _ in range(_MOST_FITS):
        plain, objective, gap = fit(tighter)
        before = objective.source.reads.total
        estimate = with_sandwich(plain, objective, options, rows)
        covariances = estimate.uncertainty.covariance, plain.uncertainty.covariance
        if (
            estimate.separation is not None
        ):  # separated coefficients have no optimum and no interval
            beta = estimate.basis.to_user(gap) * ~np.isin(
                estimate.column_indices, estimate.separated
            )
            gap = estimate.basis.from_user(beta)
        worst, run = worst_gap(estimate.basis, gap, *covariances), plain.run
        if worst < options.tol or not run.converged:
            break
        tighter = replace(tighter, tol=run.distance * options.tol / worst / 10)
    warnings = estimate.warnings + negative_variances(estimate, rows.spec, names)
    if run.converged and worst >= options.tol:
        warnings.append(
            f"The fit did not converge: it is {worst:.3g} robust standard errors from the MLE."
        )
    run = replace(
        run,
        distance=max(run.distance, worst),
        converged=run.converged and worst < options.tol,
        sweeps=run.sweeps + round(objective.source.reads.total - before),
    )
    return replace(estimate, run=run, warnings=warnings)
