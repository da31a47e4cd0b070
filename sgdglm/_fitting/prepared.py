"""A GLM's rows once they have been looked over, and one run of a method on them."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.basis import Basis
from sgdglm._design.layout import Layout
from sgdglm._errors import SgdglmError, listed
from sgdglm._family import Family
from sgdglm._fitting import aliasing
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.methods.task import Outcome, Task
from sgdglm._fitting.options import DEFAULT_TOL, Options
from sgdglm._fitting.response import Response
from sgdglm._fitting.scaling import Scaling
from sgdglm._fitting.start import (
    Null,
    default_start,
    fit_null,
    is_one_sided,
    starting_at,
    unit_of,
    user_start,
)
from sgdglm._objectives.glm import Glm
from sgdglm._rates.information import NARROW
from sgdglm._solvers.certificate import largest_move
from sgdglm._solvers.natural import natural
from sgdglm._solvers.problem import GlmProblem, Progress, Solution

# Along a separation, Newton's step always moves η by more than this.
_MAY_BE_SEPARATED = 0.05


class Solved(NamedTuple):
    """A method's outcome, beside the problem that it solved."""

    problem: GlmProblem
    null: Null
    outcome: Outcome
    runaway: np.ndarray | None  # see Separation.witness


@dataclass(frozen=True, eq=False)
class Prepared:
    """What doesn't change with the family's shape or the start."""

    screened: aliasing.Screened
    scaling: Scaling
    response: Response
    progress: Progress

    def standard(self, standardize: bool) -> Basis:
        layout = self.screened.source.layout
        return (
            self.scaling.standard(layout)
            if standardize
            else Basis.identity(layout.size, layout.dense)
        )

    def problem(self, family: Family, basis: Basis | None = None) -> tuple[GlmProblem, Null]:
        """The problem from the default start, and the null model."""
        source = self.screened.source
        source = source if basis is None else replace(source, basis=basis)
        null = fit_null(source, family, self.response)
        start, at = default_start(source, family, null)
        reach, extent = self.scaling.sizes(source.layout, source.basis)
        reach[: source.basis.rotated] = 1
        problem = GlmProblem(
            objective=Glm(source, family, is_one_sided(source, family, start)),
            start=start,
            at_start=at,
            baseline=at.loss,
            level=null.level,
            reach=reach,
            extent=extent,
            nobs=self.scaling.observations,
            progress=self.progress,
            well_conditioned=self.screened.well_conditioned,
            unit=unit_of(family, null.mean_eta),
            safe_eta=null.mean_eta,
        )
        return problem, null


def solve(
    prepared: Prepared, full: Layout, family: Family, options: Options, warm: np.ndarray | None
) -> Solved:
    """Run the method that the options name, under a family whose shape is known."""
    layout = prepared.screened.source.layout
    names = [column.name for column in sorted(full.columns)]
    if layout.size == 0:  # nothing to step along, as in y ~ 0 + offset(x)
        options = Options(seed=options.seed)
    problem, null = prepared.problem(
        family, prepared.standard(options.standardize) if METHODS[options.method].by_row else None
    )
    if options.start is not None:
        problem = starting_at(problem, user_start(options.start, names))
    elif warm is not None:
        warmed = replace(starting_at(problem, warm), warm=True)
        problem = warmed if warmed.at_start.loss < problem.at_start.loss else problem
    if not np.isfinite(problem.at_start.loss + problem.at_start.weight):
        raise SgdglmError(
            f"The start gives some rows a mean that the {family.name} family can't have under the "
            f"{family.link} link. Give another start=, or check the offset."
        )
    if np.ndim(options.learning_rate) == 2:
        options = replace(options, learning_rate=_rate_matrix(options.learning_rate, names, layout))

    @cache
    def at_mle() -> tuple[GlmProblem, Solution]:
        own = prepared.problem(family)[0]
        return own, natural(own, seed=options.seed, tol=DEFAULT_TOL)

    def optimum() -> np.ndarray:
        own, solution = at_mle()
        return problem.source.basis.from_user(own.source.basis.to_user(solution.theta))

    outcome = _on_blocks(METHODS[options.method].fit(Task(problem, options, optimum)))
    problem = replace(problem, objective=problem.objective.on_blocks())
    solution = outcome.solution
    runaway = None if solution.separation is None else solution.separation.witness
    # A fit that stops short of the optimum can't show a separation, so one that doesn't is made.
    short = not (outcome.run.certifies and outcome.run.converged and options.tol <= DEFAULT_TOL)
    moving = outcome.may_be_separated and largest_move(problem, solution.gap) > _MAY_BE_SEPARATED
    affordable = outcome.run.certifies or layout.size <= NARROW
    if runaway is None and prepared.response.boundary and short and moving and affordable:
        own, found = at_mle()
        if found.separation is not None:
            runaway = outcome.basis.from_user(own.source.basis.to_user(found.separation.witness))
    return Solved(problem, null, outcome, runaway)


def _on_blocks(outcome: Outcome) -> Outcome:
    """The outcome in coordinates that apply to a block as they are."""
    basis, solution, uncertainty, run = outcome[:4]
    if (factors := basis.factors) is None:
        return outcome

    def mapped(covariance: Covariance) -> Covariance:
        return covariance.explicit().mapped(factors.scale, factors.center)

    return outcome._replace(
        basis=basis.on_blocks(),
        solution=replace(
            solution, theta=factors.to_user(solution.theta), gap=factors.to_user(solution.gap)
        ),
        uncertainty=replace(uncertainty, covariance=mapped(uncertainty.covariance)),
        run=run if isinstance(run.rate, float) else replace(run, rate=mapped(run.rate)),
    )


def _rate_matrix(rate: Any, names: list[str], layout: Layout) -> np.ndarray:
    """The user's matrix, on the columns that aren't aliased, in the working order."""
    if isinstance(rate, pd.DataFrame) and set(rate.index) == set(rate.columns) == set(names):
        rate = rate.loc[names, names]
    matrix = np.asarray(rate, dtype=float)
    if matrix.shape != (len(names), len(names)):
        raise SgdglmError(
            f"learning_rate must be {len(names)}×{len(names)}, for {listed(names)}; got shape "
            f"{matrix.shape}."
        )
    matrix = matrix[np.ix_(layout.positions, layout.positions)]
    symmetric = np.isfinite(matrix).all() and np.allclose(
        matrix, matrix.T, atol=1e-8 * np.abs(matrix).max()
    )
    if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise SgdglmError("A matrix learning_rate must be symmetric and positive definite.")
    return (matrix + matrix.T) / 2
