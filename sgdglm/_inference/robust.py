"""Sandwich covariances, as R's sandwich::vcovHC and vcovCL give them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, pinvh

from sgdglm._design.block import Block
from sgdglm._design.information import Information
from sgdglm._design.model import CLUSTER
from sgdglm._errors import SgdglmError, counted
from sgdglm._family import Family
from sgdglm._fitting.estimate import STUDENT, Estimate
from sgdglm._fitting.options import Options
from sgdglm._inference.clusters import cluster_outer
from sgdglm._inference.quadratic import quadratic_form
from sgdglm._sources.source import Source, add_fields
from sgdglm._sources.sums import Detail, as_matrix, gradient_outer, sums
from sgdglm._sources.table import Opened

# With fewer clusters than this, the sandwich is known to be too narrow.
_FEW_CLUSTERS = 30
# A leverage this near to 1 is 1 but for rounding.
_ALL_LEVERAGE = 1 - 1e-8


def is_robust(options: Options) -> bool:
    return options.clustered or options.cov_type != "learning-rate"


def inverse_information(source: Source, estimate: Estimate) -> np.ndarray:
    """(XᵀWX)⁻¹ at the estimate, in the working coordinates that `source` is in."""
    at = sums(source, estimate.family, estimate.theta, Detail.INFORMATION)
    information = as_matrix(source, at.information)
    try:
        return cho_solve(cho_factor(information), np.eye(len(information)))
    except LinAlgError:  # a separated direction's information can be lost in rounding
        return pinvh(information)


def _block_inflated(
    family: Family,
    theta: np.ndarray,
    form: Callable[[Block], np.ndarray],
    power: int,
    block: Block,
) -> tuple[Information, int]:
    terms = family.terms(block.eta(theta), block.y, block.weights)
    leverage = terms.weight * form(block)
    outer = block.information(terms.slope**2 / (1 - leverage) ** power)
    return outer, int((leverage > _ALL_LEVERAGE).sum())


def _inflated_outer(source: Source, estimate: Estimate, bread: np.ndarray, kind: str) -> np.ndarray:
    basis, power = source.basis, 1 if kind == "HC2" else 2
    known = (estimate.family, basis.to_block(estimate.theta), quadratic_form(basis, bread), power)
    outer, saturated = source.reduce(partial(_block_inflated, *known), combine=add_fields)
    if saturated:
        raise SgdglmError(
            f"{kind} divides by one minus the leverage, which is zero in "
            f'{counted(saturated, "row")}, as for a level with one row. Use cov_type="HC1".'
        )
    return as_matrix(source, outer)


def with_sandwich(estimate: Estimate, source: Source, options: Options, rows: Opened) -> Estimate:
    """The estimate with the covariance that the options ask for."""
    uncertainty, warnings = estimate.uncertainty, estimate.warnings
    if uncertainty.covariance is None or estimate.rank == 0:
        return estimate
    if estimate.df_resid == 0:
        raise SgdglmError("Robust errors need more rows than coefficients.")
    kind = "HC0" if options.cov_type == "learning-rate" else options.cov_type
    bread, reason = inverse_information(source, estimate), f"Robust sandwich ({kind})."
    if rows.clusters is not None:
        count, node = len(rows.clusters), rows.spec.model.cluster
        name = "the array given" if node is None or node.text == CLUSTER else repr(node.text)
        if count < 2:
            raise SgdglmError(f"Clustered errors need two clusters or more, but {name} has one.")
        meat = cluster_outer(source, estimate.family, estimate.theta, count) * count / (count - 1)
        meat *= (estimate.nobs - 1) / estimate.df_resid if kind == "HC1" else 1
        reason = f"Sandwich ({kind}) clustered by {name}, with {count:,} clusters."
        uncertainty = replace(uncertainty, distribution=STUDENT, df=count - 1)
        if count < _FEW_CLUSTERS:
            few = f"There are only {count} clusters in {name}. With fewer than {_FEW_CLUSTERS}, "
            warnings = [*warnings, few + "clustered errors tend to be too small."]
    elif kind in ("HC2", "HC3"):
        meat = _inflated_outer(source, estimate, bread, kind)
    else:
        meat = gradient_outer(source, estimate.family, estimate.theta)
        meat *= estimate.nobs / estimate.df_resid if kind == "HC1" else 1
    covariance = bread @ meat @ bread
    uncertainty = replace(uncertainty, covariance=(covariance + covariance.T) / 2, reason=reason)
    return replace(estimate, uncertainty=uncertainty, warnings=warnings)
