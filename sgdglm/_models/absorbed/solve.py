"""The stages from the start to a certified optimum."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._design.coding.spec import Spec
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting.estimate import Uncertainty
from sgdglm._fitting.options import DEFAULT_TOL, Options
from sgdglm._models.absorbed import first_pass
from sgdglm._models.absorbed.effects import source_with_effects
from sgdglm._models.absorbed.objective import AbsorbedProblem
from sgdglm._models.absorbed.pieces import Piece
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.projection import Projected
from sgdglm._models.absorbed.separation import Separated, last_moves
from sgdglm._models.absorbed.steps import FullDescent, descend
from sgdglm._models.absorbed.uncertainty import Bread, plain, robust
from sgdglm._models.glm.shape import next_shape
from sgdglm._objectives.glm import Glm
from sgdglm._sources.held import zeros

# The steps aim at this share of `tol`, which leaves room for robust errors to be a little smaller.
_AIM = 0.5
# After this many steps the columns are projected again. The steps under a barrier get more.
_STEPS, _BARRIER_STEPS = 25, 200
# Robust errors below this share of the model's own are zero but for rounding.
_NO_ERROR = 1e-4
# While the standard errors still change, the aim is made this much finer, at most this often.
_FINER, _MOST_CHECKS = 1e-2, 12
# An estimated shape has settled when a round moves it by this share of `tol` standard errors.
_SETTLED_SHAPE, _MOST_ROUNDS = 0.1, 50
# How far responses are moved off an edge of their range, stage by stage, relative to their mean.
_INSETS = 10.0 ** -np.arange(1, 11)
# A mean is on the edge if it is within this many of the last inset from it.
_ON_EDGE = 1e3


class Certified(NamedTuple):
    """The errors at the end of a fit, and the distance to the MLE in those that are printed."""

    bread: Bread
    uncertainty: Uncertainty
    warnings: list[str]
    separated: Separated
    distance: float
    converged: bool


def _inset(low: float, high: float, piece: Piece) -> Piece:
    return piece._replace(y=np.clip(piece.y, low, high))


def _count_on_edge(
    problem_at: partial[np.ndarray], near: float, piece: Piece, count: np.ndarray
) -> None:
    count += np.count_nonzero(problem_at(piece) < near)


def _gaps_to_edges(
    family: Family, theta: np.ndarray, alpha: np.ndarray, piece: Piece
) -> np.ndarray:
    mu = family.means(piece.eta(theta, alpha)).mu
    return np.asarray(np.minimum.reduce([np.abs(mu - end) for end, _ in family.edges]))


@dataclass
class AbsorbedSolver:
    """A fit in progress. `problem` changes with an estimated shape, and with `_rebase`."""

    setup: AbsorbedSetup
    options: Options
    problem: AbsorbedProblem
    descent: FullDescent
    on_edge: bool = False

    @classmethod
    def after_first_pass(
        cls,
        setup: AbsorbedSetup,
        options: Options,
        problem: AbsorbedProblem,
        intercept: float,
        warm: np.ndarray | None,
    ) -> "AbsorbedSolver":
        """`warm` is a guess at the user's coefficients, used only if it lowers the start's loss."""
        begun = first_pass.start(problem, intercept)
        if warm is not None and problem.p:
            theta = np.empty(problem.p)
            theta[setup.order] = setup.basis.from_user(warm[setup.layout.column_indices])
            warmed = problem.at(solve_triangular(setup.transform, theta), begun.alpha, fisher=True)
            begun = warmed if warmed.loss < begun.loss else begun
        gram = setup.projected.triangle.T @ setup.projected.triangle
        point = first_pass.first_pass(problem, begun, gram, setup.batches)
        return cls(setup, options, problem, FullDescent(point, [2 * begun.loss, 2 * point.loss]))

    @property
    def target(self) -> float:
        """Separation shows only near the MLE, so where it is possible a loose `tol` is not used."""
        tol = self.options.tol
        return _AIM * (min(tol, DEFAULT_TOL) if self.setup.response.boundary else tol)

    @property
    def _needs_barrier(self) -> bool:
        ends = [end for end, _ in self.problem.family.edges]
        return bool(self.setup.response.boundary and np.isfinite(ends).any())

    def _descend(self, problem: AbsorbedProblem, target: float, steps: int) -> None:
        most = self.options.passes or self.descent.passes + steps
        descend(problem, self.descent, target, most)

    def _move_to(self, problem: AbsorbedProblem) -> None:
        self.descent.point = problem.at(self.descent.point.theta, self.descent.point.alpha)
        self.descent.curvature = None

    def reach(self, target: float) -> None:
        """Step to within `target` of the optimum, in the model's own standard errors.

        Under a link such as the Poisson's identity, the optimum may put a mean on the edge of its
        range. Moving the responses a little off that edge acts as a logarithmic barrier, whose
        optimum is inside, with a loss too high by at most the inset for each response moved.
        """
        problem, response, family = self.problem, self.setup.response, self.problem.family
        if not self._needs_barrier:
            return self._descend(problem, target, _STEPS)
        unit = 1.0 if family.is_binomial else response.total / response.weight
        for inset in unit * _INSETS:
            ends = inset, 1 - inset if family.is_binomial else np.inf
            barred = replace(problem, rows=problem.rows.map(partial(_inset, *ends)))
            self._move_to(barred)
            self._descend(barred, target, _BARRIER_STEPS)
            if inset * response.weight < target**2 or self.descent.distance > target:
                break
        self._move_to(problem)
        gaps = partial(_gaps_to_edges, family, *self.descent.point[:2])
        add = partial(_count_on_edge, gaps, _ON_EDGE * inset)
        self.on_edge = self.descent.distance <= target and bool(
            problem.rows.total(zeros(()), add)[0]
        )
        return None

    def settle_shape(self) -> float:
        """Alternate between the family's shape and the rest. Gives the shape's standard error."""
        setup = self.setup
        columns = replace(setup.source, layout=setup.layout, basis=setup.basis)
        for _ in range(_MOST_ROUNDS):
            point, family = self.descent.point, self.problem.family
            objective = Glm(source_with_effects(columns, setup.effects_at(point)), family)
            shape, se = next_shape(objective, setup.theta(point), self.problem.progress)
            if abs(shape - family.codes[2]) <= _SETTLED_SHAPE * self.options.tol * min(se, shape):
                return se
            self.problem = replace(self.problem, family=replace(family, shape=shape))
            self._move_to(self.problem)
            self.reach(self.target)
        raise SgdglmError(
            f"The family's theta or power did not settle. Give it, as in "
            f"families.{family.name}(1.5)."
        )

    def _rebase(self, last: Projected) -> None:
        """Go on with the columns of `last`, from the same η.

        Once a far-out row has lost its weight, the factors explain nearly all of the columns that
        were projected with it. The steps can't see what little is left, until it is projected anew.
        """
        point = self.descent.point
        theta = solve_triangular(last.transform, point.theta)
        self.setup = replace(self.setup, projected=self.setup.projected.then(last))
        self.problem = replace(self.problem, rows=last.rows)
        self.descent.point = self.problem.at(theta, point.alpha + last.explained @ theta)

    def certify(self, spec: Spec) -> Certified:
        """Work out the errors, and step on until the fit is within `tol` in those.

        Robust errors can be far smaller than the model's. And a far-out row can hold a coefficient
        so tightly that the distance looks small, until further steps take that row's weight away.
        """
        descent, target = self.descent, self.target
        for checks_left in reversed(range(_MOST_CHECKS)):
            problem = self.problem
            problem.progress.report("standard errors")
            reached = descent.distance <= target
            bread, separated, steady = last_moves(
                problem, descent, self.setup, reached and not self.on_edge
            )
            own = plain(problem, descent.point, bread)
            printed, warnings = robust(problem, bread, own, self.setup, self.options, spec)
            with np.errstate(all="ignore"):
                ratios = np.sqrt(printed.covariance.diagonal() / own.covariance.diagonal())
            shown = (ratios > 0) & (separated.null_vector[self.setup.order] == 0)
            smallest = max(float(ratios.min(where=shown, initial=1)), _NO_ERROR)
            if bread.last is not None and not self.on_edge and not problem.is_exact(descent.point):
                seen = np.sqrt(bread.gain() / problem.dispersion(descent.point))
                descent.distance = max(descent.distance, float(seen))
            distance = descent.distance / smallest
            converged = distance <= self.options.tol and steady
            spent = descent.passes == self.options.passes or (self._needs_barrier and not reached)
            if converged or spent or not checks_left:
                break
            if bread.last is not None:
                self._rebase(bread.last)
            finer = target if steady else min(descent.distance, target) * _FINER
            target = min(finer, self.target * smallest) if reached else target
            self.reach(target)
        return Certified(bread, printed, warnings, separated, distance, converged and bread.certain)
