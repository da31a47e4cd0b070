"""Where a fit starts, and the null model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.matrix.block import Block
from sgdglm._errors import SgdglmError, listed, unknown
from sgdglm._family import Family
from sgdglm._fitting.preparing.response import Response
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.natural.method import natural
from sgdglm._solvers.problem import GlmProblem, Problem
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source, add_fields

# The null deviance is reported to many digits, and one column is cheap to fit.
_NULL_TOL = 1e-5
# A start must keep each η at least this share of the mean's distance from the domain's edge.
_INSET = 0.05


class Null(NamedTuple):
    """The model with only the intercept, if there is one, and the offset."""

    intercept: float
    at: Sums
    deviance: float
    mean_eta: float
    level: float


def _mean(family: Family, response: Response, n: int) -> float:
    """The response's mean, moved half a row inwards if the link can't take it."""
    mean = response.total / response.weight
    if np.isfinite(family.eta(mean)) and (
        family.name == "gaussian" or response.boundary < n or 0 < mean < 1
    ):
        return mean
    if family.is_binomial:
        return (mean * n + 0.5) / (n + 1)
    return response.absolute / response.weight or 0.5 / n


def fit_null(source: Source, family: Family, response: Response) -> Null:
    mean, layout = _mean(family, response, source.count), source.layout
    eta = float(family.eta(mean))
    # Σ w·ȳ²/V(ȳ) is the squared Pearson residual of a zero.
    level = response.weight * family.terms(np.array([eta]), np.zeros(1), np.ones(1)).pearson[0]
    null = source.laid_out(layout.select([0] * layout.intercept))
    intercept = eta - response.offset / response.weight
    if family.link == "log" and 0 < response.exposure < np.inf:
        intercept = eta - np.log(response.exposure / response.weight)
    theta = np.full(null.layout.size, intercept)
    at = Glm(null, family).sums(theta, Detail.LOSS)
    is_optimum = family.is_linear or (family.is_canonical and family.link == "log")
    if layout.intercept and response.offsets and not (is_optimum and at.is_finite()):
        if not at.is_finite():
            theta = _valid_intercept(null, family, eta)
            at = Glm(null, family).sums(theta, Detail.LOSS)
        objective, ones = Glm(null, family, is_one_sided(null, family, theta)), np.ones(1)
        sizes = (at.loss, level, ones, ones, null.count)
        problem = Problem(objective, theta, at, *sizes, Progress(), unit=unit_of(family, eta))
        solution = natural(problem, seed=0, tol=_NULL_TOL)
        theta, at = solution.theta, solution.at
    # A response that is always at one bound is fitted perfectly, by an infinite intercept.
    at_bound = response.boundary == source.count and mean != response.total / response.weight
    return Null(theta.sum(), at, 0.0 if layout.intercept and at_bound else 2 * at.loss, eta, level)


def _block_offset_range(block: Block) -> np.ndarray:
    assert block.offset is not None
    return np.array([block.offset.max(), -block.offset.min()])


def _valid_intercept(null: Source, family: Family, eta: float) -> np.ndarray:
    """For an offset so wide that the usual start overflows, or leaves the link's domain."""
    highest, lowest = null.reduce(_block_offset_range, combine=np.maximum) * [1, -1]
    for theta in np.array([[eta - highest], [eta - lowest]]):
        if Glm(null, family).sums(theta, Detail.LOSS).is_finite():
            return theta
    return near_the_mean(null, family, eta)


def unit_of(family: Family, eta: float) -> float:
    """`Problem.unit`, given the η of the response's mean."""
    return 1.0 if family.link_function.unitless else abs(eta) or 1.0


def is_one_sided(source: Source, family: Family, start: np.ndarray) -> bool:
    """`Glm.one_sided`: whether there is a pole, and the start has every row on its own side."""
    has_pole = family.name == "gaussian" and family.has_edge and not family.edges
    return has_pole and Glm(source, family, one_sided=True).sums(start, Detail.LOSS).is_finite()


def default_start(source: Source, family: Family, null: Null) -> tuple[np.ndarray, Sums]:
    """The intercept-only fit. With no intercept: zero, or failing that, η near the mean's."""
    beta = np.zeros(source.layout.size)
    beta[: source.layout.intercept] = null.intercept
    valid = np.isfinite(null.at.loss + null.at.weight)
    zero_will_do = valid and (family.is_linear or family.link_function.probability)
    if source.layout.intercept or len(beta) == 0 or zero_will_do:
        return source.basis.from_user(beta), null.at
    theta = near_the_mean(source, family, null.mean_eta)
    at = Glm(source, family).sums(theta, Detail.LOSS)
    return (beta, null.at) if valid and null.at.loss < at.loss else (theta, at)


def _block_excess(theta: np.ndarray, low: float, high: float, block: Block) -> tuple[Any, Any]:
    eta = block.eta(theta)
    excess = eta - np.clip(eta, low, high)
    return excess @ excess / 2, block.transposed(excess)


def near_the_mean(source: Source, family: Family, eta: float) -> np.ndarray:
    """A θ inside the link's domain: least squares towards the mean's η, then towards the domain."""
    from scipy.optimize import minimize  # slow to import, and few models come here

    objective, unit = Glm(source, family), abs(eta) or 1.0

    def excess(point: np.ndarray, low: float, high: float) -> tuple[float, np.ndarray]:
        function = partial(_block_excess, objective.to_block(unit * point), low, high)
        value, gradient = source.reduce(function, combine=add_fields)
        return value / unit**2, objective.from_block(gradient) / unit

    edges = family.eta(np.array([0.0, 1.0 if family.is_binomial else np.inf]))
    inset = np.sort(edges * (1 - _INSET) + _INSET * eta)
    point = np.zeros(source.layout.size)
    for bounds in ((eta, eta), tuple(inset)):
        point = minimize(excess, point, args=bounds, jac=True, method="L-BFGS-B").x
        if np.isfinite(Glm(source, family).sums(unit * point, Detail.LOSS).loss):
            return unit * point
    raise SgdglmError(
        f"No coefficients were found that keep every row's mean valid under the {family.link} "
        'link. Add an intercept, use link="log", or give start=.'
    )


def _flat(values: Any) -> Any:
    """The values if they are all scalars, and otherwise None. NumPy raises at ragged ones."""
    return values if all(map(np.isscalar, values)) else None


def user_start(start: Any, names: list[str]) -> np.ndarray:
    """The user's start in the formula's order. NaN, as for an aliased column, counts as zero."""
    if isinstance(start, dict):
        start = pd.Series(start)
    if isinstance(start, pd.Series) and start.index.tolist() != names:
        for name in start.index.difference(names):
            raise unknown("column in start:", name, names)
        if absent := [name for name in names if name not in start.index]:
            raise SgdglmError(f"start has no value for {listed(absent)}.")
        start = start[names]
    values = np.asarray(_flat(start) if isinstance(start, Sequence) else start)
    if values.shape != (len(names),) or values.dtype.kind not in "fiu" or np.isinf(values).any():
        raise SgdglmError(f"start must be {len(names)} finite numbers, for {listed(names)}.")
    return np.nan_to_num(values.astype(float))


def starting_at(problem: GlmProblem, beta: np.ndarray) -> GlmProblem:
    """The problem with another start, given on the user's columns in the formula's order."""
    source = problem.source
    theta = source.basis.from_user(beta[source.layout.column_indices])
    return replace(problem, start=theta, at_start=problem.sums(theta, Detail.LOSS))
