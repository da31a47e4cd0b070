"""Smaller models on a fit's own rows, for likelihood-ratio tests and profiles."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Covariance, variances
from sgdglm._design.matrix.basis import picking
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError, warn
from sgdglm._fitting.estimate import Run
from sgdglm._fitting.methods.natural import solve
from sgdglm._fitting.options import Options
from sgdglm._inference.handle import Handle
from sgdglm._models.absorbed.model import fit_absorbed
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.firth import prepare, solve_firth
from sgdglm._models.glm.model import fit
from sgdglm._models.joint.model import optimum
from sgdglm._models.joint.setup import JointSetup
from sgdglm._models.joint.tally import Tally
from sgdglm._objectives.likelihoods.kinds import likelihood_of
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.penalties.firth import Firth
from sgdglm._objectives.penalties.quadratic import Constrained, Springs
from sgdglm._solvers.problem import GlmProblem, Progress
from sgdglm._sources.source import Source

# A deviance exceeds the MLE's by the squared distance, so this near it is right to 0.01.
_NEAR = 0.1
# A warm start costs the cube of the number of coefficients held. Past this many it saves nothing.
_MOST_HELD = 64
# A spring is this many times as stiff as the likelihood, so it gives by that little.
_STIFFNESS = 1e7


def check_likelihood(fitted: Fitted, what: str) -> None:
    """`what` compares deviances, which mean something only at the MLE."""
    estimate, run = fitted.estimate, fitted.estimate.run
    if estimate.history and estimate.history.parts > 1 and not estimate.family.is_linear:
        raise SgdglmError(
            f"{what} needs the exact deviance, but that of a fit that rows were added to is "
            "approximate. Fit all the rows again."
        )
    if not run.certifies:
        raise SgdglmError(
            f'{what} needs a fit that reaches the MLE, which method="{run.method}" does not. Use '
            'method="natural".'
        )
    if not run.converged or run.distance > _NEAR:
        raise SgdglmError(
            f"{what} needs a converged fit, but this one is {run.distance:.2g} standard errors "
            "from the MLE. Fit again with the default passes and tol."
        )
    if fitted.options.is_robust:
        warn(
            f"{what} rests on the likelihood, and ignores this fit's robust or clustered errors. "
            "wald_test and Wald intervals use them."
        )
    if not estimate.dispersion > 0:
        raise SgdglmError(f"{what} needs a dispersion. {estimate.uncertainty.reason}")


class Refit(NamedTuple):
    """A model that was fitted. Tests compare `criterion`: the deviance, with any penalty."""

    rank: int  # its coefficients that are not aliased
    deviance: float
    criterion: float


def _check_near(run: Run) -> None:
    if not run.converged and not run.distance <= _NEAR:
        raise SgdglmError(f"it stopped {run.distance:.2g} standard errors from its MLE")


@dataclass(frozen=True, eq=False)
class Refitter:
    """Refits of a GLM, with or without absorbed factors. An estimated shape is held, as in R."""

    fitted: Fitted
    source: Source

    @cached_property
    def inverse(self) -> Covariance:
        """Of the full fit's information."""
        return self.fitted.information(self.source).inverse

    @cached_property
    def full(self) -> Refit:
        deviance = self.fitted.estimate.deviance
        return Refit(int((self.fitted.parameter_indices >= 0).sum()), deviance, deviance)

    @property
    def _options(self) -> Options:
        return Options(seed=self.fitted.options.seed)

    def without(self, positions: Collection[int]) -> Refit:
        """Without those coefficients. One that was aliased with them comes back, as in R."""
        full = self.fitted.spec.layout
        kept = full.select(set(range(full.size)) - set(positions))
        return self._fit(kept, self._places(positions), 0.0)

    def pinned(self, place: int, value: float) -> Refit:
        """With the coefficient at that place in the working order held at a value."""
        layout = self.fitted.layout.pin(int(self.fitted.estimate.column_indices[place]), value)
        return self._fit(layout, np.array([place]), value)

    def _places(self, positions: Collection[int]) -> np.ndarray:
        places = self.fitted.parameter_indices[list(positions)]
        return places[places >= 0]

    def _start(self, places: np.ndarray, value: float) -> np.ndarray:
        """Where the full fit's quadratic is least, given the coefficients that are held."""
        theta, basis = self.fitted.estimate.theta, self.fitted.estimate.basis
        held = picking(basis, places)
        pull, excess = self.inverse @ held, basis.to_user(theta)[places] - value
        return theta - pull @ np.linalg.lstsq(held.T @ pull, excess, rcond=0)[0]

    def _springs(self, places: np.ndarray, value: float) -> Springs:
        held = picking(self.fitted.estimate.basis, places)
        stiffness = _STIFFNESS / variances(self.inverse, held)
        return Springs(held, np.full(len(places), value), stiffness)

    def _fit(self, layout: Layout, places: np.ndarray, value: float) -> Refit:
        fitted, estimate, warm = self.fitted, self.fitted.estimate, None
        if len(places) <= _MOST_HELD:
            beta = estimate.basis.to_user(self._start(places, value))
            warm = estimate.spread(beta, len(fitted.names), 0.0)
        source, family = self.source.laid_out(layout), estimate.family
        if fitted.effects is None:
            found = fit(source, family, self._options, warm=warm)
        else:
            found = fit_absorbed(source, family, self._options, fitted.spec, warm=warm)[0]
        _check_near(found.run)
        return Refit(found.rank, found.deviance, found.deviance)


class JointRefitter(Refitter):
    """Refits of a model with several linear predictors. Its theta is estimated anew each time."""

    @cached_property
    def _setup(self) -> JointSetup:
        return JointSetup.of_fit(self.source, self.fitted.spec, self.fitted.designs, self._tally)

    @cached_property
    def _tally(self) -> Tally:
        return Tally.of(self.source)

    def without(self, positions: Collection[int]) -> Refit:
        fitted, spec = self.fitted, self.fitted.spec
        gone = {(c.design, c.column) for c in map(fitted.coefficients.__getitem__, positions)}
        layouts = [
            part.layout.select(c.column_index for c in part.columns if (design, c) not in gone)
            for design, part in enumerate(fitted.specs)
        ]
        likelihood = likelihood_of(fitted.family, spec)
        setup = JointSetup.of(self.source, spec, likelihood, layouts, self._tally, Progress())
        _, solution, run = optimum(setup, likelihood, self._options)
        _check_near(run)
        rank = (likelihood.arranged(spec, setup.designs).column_indices < len(fitted.names)).sum()
        return Refit(int(rank), 2 * solution.at.loss, 2 * solution.at.loss)

    def pinned(self, place: int, value: float) -> Refit:
        places, theta = np.array([place]), self.fitted.estimate.theta
        problem = self._setup.problem(self.fitted.likelihood, self._start(places, value))
        held = Constrained(problem.objective, self._springs(places, value))
        if not problem.at_start.is_finite():  # the quadratic has put thresholds out of order
            problem = replace(problem, start=theta, at_start=held.sums(theta, Detail.LOSS))
        solution, run = solve(replace(problem, objective=held), self._options)
        _check_near(run)
        return Refit(self.full.rank - 1, 2 * solution.at.loss, 2 * solution.at.loss)


class FirthRefitter(Refitter):
    """Every refit keeps the full model's penalty, as in Heinze and Schemper (2002)."""

    @cached_property
    def full(self) -> Refit:
        estimate = self.fitted.estimate
        firth = Firth(self.fitted.objective(self.source), estimate.theta)
        return Refit(estimate.rank, estimate.deviance, 2 * firth.penalized_loss)

    @cached_property
    def _problem(self) -> GlmProblem:
        working = self.fitted.working(self.source)
        prepared = prepare(working, self.fitted.family, "y", Progress())
        problem = prepared.problem(self.fitted.family, working.basis)[0]
        return replace(problem, warm=True)

    def without(self, positions: Collection[int]) -> Refit:
        return self._held(self._places(positions), 0.0)

    def pinned(self, place: int, value: float) -> Refit:
        return self._held(np.array([place]), value)

    def _held(self, places: np.ndarray, value: float) -> Refit:
        problem = replace(self._problem, start=self._start(places, value))
        options = replace(self._options, tol=_NEAR)
        firth, _, run = solve_firth(problem, options, self._springs(places, value))
        _check_near(run)
        return Refit(self.full.rank - len(places), 2 * firth.plain.loss, 2 * firth.penalized_loss)


@contextmanager
def refitting(fitted: Fitted, handle: Handle) -> Iterator[Refitter]:
    kind = FirthRefitter if fitted.options.firth else Refitter
    with handle.open(fitted) as rows:
        yield (kind if fitted.family.is_glm else JointRefitter)(fitted, rows.source)
