"""Sandwich covariances, as R's sandwich::vcovHC and vcovCL give them."""

from dataclasses import replace
from functools import partial

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import Bordered, sandwich
from sgdglm._design.block import Block
from sgdglm._design.model import CLUSTER
from sgdglm._errors import SgdglmError, counted
from sgdglm._fitting.clusters import cluster_outer
from sgdglm._fitting.estimate import STUDENT, Estimate
from sgdglm._fitting.options import Options
from sgdglm._objectives.glm import Glm, RowLoss
from sgdglm._objectives.objective import Objective
from sgdglm._sources.source import add_fields
from sgdglm._sources.table import Opened

# With fewer clusters than this, the sandwich is known to be too narrow.
_FEW_CLUSTERS = 30
# A leverage this near to 1 is 1 but for rounding.
_ALL_LEVERAGE = 1 - 1e-8


def _block_inflated(
    loss: RowLoss, inverse: Covariance, power: int, block: Block
) -> tuple[Bordered, int]:
    terms = loss.terms(block)
    leverage = terms.weight * block.variances(inverse)
    outer = block.information(terms.slope**2 / (1 - leverage) ** power)
    return outer, int((leverage > _ALL_LEVERAGE).sum())


def _inflated_outer(
    objective: Objective, theta: np.ndarray, bread: Bordered, kind: str
) -> Bordered:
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


def with_sandwich(
    estimate: Estimate, objective: Objective, options: Options, rows: Opened
) -> Estimate:
    """The estimate with the covariance that the options ask for."""
    uncertainty, warnings = estimate.uncertainty, estimate.warnings
    if not uncertainty.covariance.known or estimate.rank == 0:
        return estimate
    if estimate.df_resid == 0:
        raise SgdglmError("Robust errors need more rows than coefficients.")
    kind = "HC0" if options.cov_type == "learning-rate" else options.cov_type
    assert estimate.information is not None
    bread, multiple, reason = estimate.information, 1.0, f"Robust sandwich ({kind})."
    if rows.clusters is not None:
        count, node = len(rows.clusters), rows.spec.model.cluster
        name = "the array given" if node is None or node.text == CLUSTER else repr(node.text)
        if count < 2:
            raise SgdglmError(f"Clustered errors need two clusters or more, but {name} has one.")
        meat, multiple = cluster_outer(objective, estimate.theta, count), count / (count - 1)
        multiple *= (estimate.nobs - 1) / estimate.df_resid if kind == "HC1" else 1
        reason = f"Sandwich ({kind}) clustered by {name}, with {count:,} clusters."
        uncertainty = replace(uncertainty, distribution=STUDENT, df=count - 1)
        if count < _FEW_CLUSTERS:
            few = f"There are only {count} clusters in {name}. With fewer than {_FEW_CLUSTERS}, "
            warnings = [*warnings, few + "clustered errors tend to be too small."]
    elif kind in ("HC2", "HC3"):
        meat = _inflated_outer(objective, estimate.theta, bread, kind)
    else:
        meat = objective.gradient_outer(estimate.theta)
        multiple *= estimate.nobs / estimate.df_resid if kind == "HC1" else 1
    covariance = sandwich(bread, meat).times(multiple)
    uncertainty = replace(uncertainty, covariance=covariance, reason=reason)
    return replace(estimate, uncertainty=uncertainty, warnings=warnings)
