"""Minus the marginal log-likelihood, by Laplace's approximation, with its gradient and a rate.

    V = (loss + uᵀu/2)/φ + ½·log|H| + terms in φ alone,

at the effects that minimize the penalized loss. It is exact for a linear model. H covers what is
integrated out: the penalized effects, and for REML the other coefficients too.

V's *parameters* are those of each Γ; then a negative binomial's α = 1/theta, if it is estimated;
and last the *outer* coefficients, which are those that log|H| depends on but does not cover.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgdglm._family import Family
from sgdglm._models.mixed import leverage
from sgdglm._models.mixed.curvature import Curvature
from sgdglm._models.mixed.dispersion import Saturated
from sgdglm._models.mixed.plain_rows import PlainRows
from sgdglm._models.mixed.rows import Rows, Spread, Sums
from sgdglm._models.mixed.schur import Allowed, Probes
from sgdglm._models.mixed.structure import Component, Root, Structure, by_level, times
from sgdglm._solvers.line_search import line_search
from sgdglm._solvers.progress import Progress

NEWTON = "of Newton's method, to fit the effects"
_MOST_STEPS, _SHORTEST = 60, 1e-9
_ROUNDING = 1e-12
# The shares of a squared solution that conjugate gradients may miss: in a gradient, and in a rate.
_FINE, _ROUGH = Allowed(1e-7), Allowed(1e-4)
# A rate is rescaled by at most this, and has at least that share of the expected information.
_RESCALING, _LEAST = 100.0, 1e-3


class Expansion(NamedTuple):
    """The quadratic with those sums at those effects. With `slopes`, log|H| is linear in them."""

    effects: np.ndarray
    sums: Sums
    slopes: leverage.Slopes | None = None


@dataclass(frozen=True, eq=False)
class Criterion:
    """An `expansion` stands for the rows. A linear model's does so exactly."""

    structure: Structure
    rows: Rows | PlainRows
    saturated: Saturated
    reml: bool
    probes: Probes | None
    progress: Progress
    expansion: Expansion | None = None

    @property
    def has_shape(self) -> bool:
        family = self.saturated.family
        return family.shape_name is not None and family.shape is None

    @cached_property
    def integrated(self) -> np.ndarray:
        """A mask of X's columns."""
        return self.structure.penalized[self.structure.q :] | self.reml

    @cached_property
    def outer(self) -> np.ndarray:
        return ~self.integrated & (self.expansion is None)

    @property
    def flat(self) -> int:
        """How many coefficients are integrated out that have no penalty."""
        return int((~self.structure.penalized).sum()) * self.reml

    @property
    def variances(self) -> int:
        """How many parameters come before the outer coefficients."""
        return self.structure.size + self.has_shape

    def family(self, parameters: np.ndarray) -> Family:
        family = self.saturated.family
        if not self.has_shape:
            return family
        return replace(family, shape=float(f"{1 / parameters[self.structure.size]:.15g}"))

    def sums(self, family: Family, effects: np.ndarray) -> Sums:
        if self.expansion is None:
            return self.rows.sums(family, effects)
        return self.expansion.sums.moved(self.rows.pattern, effects - self.expansion.effects)

    def at(
        self,
        parameters: np.ndarray,
        start: np.ndarray,
        within: float,
        sums: Sums | None = None,
        last: "Point | None" = None,
    ) -> "Point | None":
        """With the effects `within` that many standard errors of their mode; None if it has none.

        `sums` are those at `start`, if the caller has them. `last` gives guesses to the solves.
        """
        structure, family = self.structure, self.family(parameters)
        root, effects, penalized = structure.root(parameters), start.copy(), structure.penalized
        effects[structure.q :][self.outer] = parameters[self.variances :]
        u, sums, curvature = root.inverse @ effects, sums or self.sums(family, effects), None
        guess = last.curvature.root @ last.curvature.fitted if last and self.probes else None
        for _ in range(_MOST_STEPS):
            loss = sums.loss + u[penalized] @ u[penalized] / 2
            if not np.isfinite(loss + sums.dense.sum()):
                return None
            if curvature is None or self.expansion is None:
                curvature = Curvature(self.rows.pattern, sums, root, penalized, self.probes, guess)
            gradient = root.T @ sums.gradient + u * penalized
            enough = within**2 * self.saturated.dispersion(loss, self.flat)
            step = -curvature.solve(gradient, ~self.outer, Allowed(_FINE.share, enough / 100))
            squared = float(-gradient @ step)
            if squared > max(enough, _ROUNDING**2 * abs(loss)) and (
                moved := self._along(family, root, u, step, loss, squared)
            ):
                u, sums = moved
                continue
            slack = within * np.sqrt(abs(squared) / enough)
            return Point(
                self, parameters, curvature, u + step, step, gradient, loss - squared / 2, slack
            )
        return None

    def _along(
        self,
        family: Family,
        root: Root,
        u: np.ndarray,
        step: np.ndarray,
        loss: float,
        squared: float,
    ) -> tuple[np.ndarray, Sums] | None:
        tried: list[tuple[np.ndarray, Sums]] = []
        penalized = self.structure.penalized

        def loss_at(length: float) -> float:
            there = u + length * step
            tried[:] = [(there, sums := self.sums(family, root @ there))]
            return float(sums.loss + there[penalized] @ there[penalized] / 2)

        self.progress.count(NEWTON)
        rounding = _ROUNDING * abs(
            loss if self.expansion is None else loss + self.expansion.sums.loss
        )
        found = line_search(loss_at, loss, -squared, rounding, _SHORTEST)
        return tried[0] if found and (found.loss < loss or squared > rounding) else None


@dataclass(frozen=True, eq=False)
class Point:
    """The criterion at some parameters. Each part is worked out when it is first asked for.

    `curvature` and `residual`, the penalized loss's gradient, are from before the last `step` to
    the mode `u`. `slack` is that step's length in standard errors.
    """

    criterion: Criterion
    parameters: np.ndarray
    curvature: Curvature
    u: np.ndarray
    step: np.ndarray
    residual: np.ndarray
    loss: float  # with the penalty
    slack: float
    probes: slice = field(default_factory=lambda: slice(None))  # those that are used

    @cached_property
    def effects(self) -> np.ndarray:
        return self.curvature.root @ self.u

    @property
    def family(self) -> Family:
        return self.criterion.family(self.parameters)

    @property
    def deviance(self) -> float:
        shrunk = self.u[self.criterion.structure.penalized]
        return max(float(2 * self.loss - shrunk @ shrunk), 0.0)

    @cached_property
    def dispersion(self) -> float:
        return self.criterion.saturated.dispersion(self.loss, self.criterion.flat)

    @cached_property
    def value(self) -> tuple[float, float]:
        """V, and its standard error where probes estimate it."""
        criterion, slopes = self.criterion, self.slopes
        found = criterion.saturated.criterion(self.loss, criterion.flat, self.dispersion)
        if slopes is not None:
            at = criterion.expansion
            moved = self.curvature.root @ self.step if at is None else self.effects - at.effects
            found += slopes.effects @ moved - slopes.saturated
        determinant, error = self.curvature.log_determinant(criterion.integrated)
        return found + determinant / 2, error / 2

    @cached_property
    def _inverse(self) -> Spread:
        """H⁻¹."""
        among, curvature = self.criterion.integrated, self.curvature
        root = np.zeros((len(among), among.sum()))
        root[among] = np.linalg.inv(np.linalg.cholesky(curvature.dense[np.ix_(among, among)])).T
        return Spread(curvature.effects.inverse(probes=self.probes), curvature.lifted(root))

    @cached_property
    def spread(self) -> Spread:
        root, (blocks, more) = self.curvature.root, self._inverse
        return Spread(self.criterion.rows.pattern.scaled(blocks, root.matrices), root @ more)

    @cached_property
    def slopes(self) -> leverage.Slopes | None:
        criterion = self.criterion
        if criterion.expansion is not None:
            return criterion.expansion.slopes
        return leverage.slopes(
            criterion.rows, self.family, self.effects, self.spread, criterion.has_shape
        )

    @cached_property
    def pushed(self) -> np.ndarray:
        """H⁻¹ times the gradient of ½·log|H| in u, which carries it to the parameters."""
        if self.slopes is None:
            return np.zeros(len(self.u))
        right = self.curvature.root.T @ self.slopes.effects
        return self.curvature.solve(right, self.criterion.integrated, _FINE)

    def used(self, component: Component) -> np.ndarray:
        """Σ(I − H⁻¹) over the component's levels. Its trace is their effective df."""
        (blocks, root), (levels, width) = self._inverse, component.indices.shape
        if component.factor is None:
            part = root[component.indices]
        else:
            part = by_level(self.curvature.root.factors, root)[component.factor][
                :, component.columns
            ]
        found = levels * np.eye(width) - np.einsum("lak,lbk->ab", part, part)
        if component.factor is not None:
            found -= blocks[component.factor][:, component.columns, component.columns].sum(axis=0)
        return np.asarray(found)

    @cached_property
    def moments(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each component, what Σuuᵀ/φ is, and what it should be. At the optimum they agree."""
        found = []
        for component in self.criterion.structure.components:
            u = self.u[component.indices]
            moved = self.pushed[component.indices].T @ u
            found.append((u.T @ u / self.dispersion, self.used(component) + moved + moved.T))
        return found

    def _on_parameters(self, matrices: list[np.ndarray]) -> np.ndarray:
        """A gradient in Γ's parameters, from one in each Λ⁻¹ΓΛ⁻ᵀ."""
        found = []
        for component, matrix in zip(self.criterion.structure.components, matrices, strict=True):
            back = self.curvature.root.inverse.of(component)
            found.append(np.einsum("jab,ab->j", component.directions, back.T @ matrix @ back))
        return np.concatenate(found)

    @cached_property
    def dispersion_slopes(self) -> np.ndarray:
        """Of log φ in Γ's parameters, which φ follows if it is estimated."""
        slopes = self._on_parameters([seen for seen, _ in self.moments])
        return -slopes * self.dispersion / (2 * self.loss) * self.family.estimates_dispersion

    @cached_property
    def _following(self) -> np.ndarray:
        """How θ's part of u follows the outer coefficients."""
        outer, curvature = self.criterion.outer, self.curvature
        return (
            np.eye(len(outer))[:, outer]
            - curvature.dense_inverse(~outer) @ curvature.dense[:, outer]
        )

    @cached_property
    def following(self) -> np.ndarray:
        """How all of u does."""
        return self.curvature.lifted(self._following)

    @cached_property
    def gradient(self) -> np.ndarray:
        found = [self._on_parameters([(due - seen) / 2 for seen, due in self.moments])]
        if (slopes := self.slopes) is None:
            return np.r_[found[0], [0.0] * self.criterion.has_shape]
        root = self.curvature.root
        if self.criterion.has_shape:
            found.append(np.array([slopes.alpha - (root @ self.pushed) @ slopes.pull]))
        found.append((self.residual / self.dispersion + root.T @ slopes.effects) @ self.following)
        return np.concatenate(found)

    @cached_property
    def _responses(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of Γ's parameters, c = Λ⁻¹Γ̇Λ⁻ᵀu and (I − H⁻¹)c. u follows it by H⁻¹c."""
        criterion, root = self.criterion, self.curvature.root
        pulls, guess = np.zeros((2, len(self.u), criterion.structure.size))
        for component, (_, due) in zip(criterion.structure.components, self.moments, strict=True):
            back, at = root.inverse.of(component), component.indices
            for j, direction in enumerate(component.directions, component.parameters.start):
                pulls[at, j] = self.u[at] @ (back @ direction @ back.T)
                guess[at, j] = pulls[at, j] * np.clip(np.trace(due) / at.size, 0, 1)
        right = root.T @ self.curvature.sums.product(criterion.rows.pattern, root @ pulls)
        return pulls, self.curvature.solve(right, ~criterion.outer, _ROUGH, guess)

    @cached_property
    def information(self) -> np.ndarray:
        """The average information of Gilmour, Thompson and Cullis (1995), as an estimate of V″.

        It grows with the effects' own size. Rescaled to what their size should be, it is near the
        expected information, whose step is good from far away too.
        """
        criterion, phi, (pulls, answers) = self.criterion, self.dispersion, self._responses
        average = pulls.T @ answers / (2 * phi)
        average -= np.outer(*[self.dispersion_slopes] * 2) * self.loss / phi
        scales, least = np.ones(len(average)), self._on_parameters([due for _, due in self.moments])
        for component, (seen, due) in zip(
            criterion.structure.components, self.moments, strict=True
        ):
            ratio = np.trace(due) / max(np.trace(seen), np.finfo(float).tiny)
            scales[component.parameters] = np.sqrt(np.clip(ratio, 1 / _RESCALING, _RESCALING))
            least[component.parameters] /= np.sqrt(2 * len(component.indices))
        found, k, first = np.zeros((len(self.parameters),) * 2), len(average), criterion.variances
        found[:k, :k] = (average + average.T) / 2 * np.outer(scales, scales) + np.diag(
            _LEAST * least**2
        )
        if criterion.has_shape:
            found[k, k] = 1.0 if self.slopes is None else self.slopes.information
        if criterion.outer.any():
            own = self._following.T @ self.curvature.dense @ self._following / phi
            crossed = -self.following.T @ pulls / phi
            found[first:, first:], found[first:, :k], found[:k, first:] = own, crossed, crossed.T
            found[:k, :k] += crossed.T @ np.linalg.solve(own, crossed)
        return found

    def moves(self, change: np.ndarray) -> np.ndarray:
        """How far the effects follow a change in the parameters, to first order."""
        criterion, (pulls, answers) = self.criterion, self._responses
        found = (pulls - answers) @ change[: pulls.shape[1]]
        return self.curvature.root @ (found + self.following @ change[criterion.variances :])

    def coefficients_bend(self) -> np.ndarray:
        """What V″ has in the outer coefficients, beyond `information`."""
        root, own = self.curvature.root, self.curvature.effects.own
        inverses = [1 / each if each.shape[1] == 1 else np.linalg.inv(each) for each in own]
        conditional = [
            times(times(m, each), m.T) for m, each in zip(root.matrices, inverses, strict=True)
        ]
        moves = root @ self.pushed, root @ self.following
        found = leverage.bend(
            self.criterion.rows, self.family, self.effects, self.spread, *moves, conditional
        )
        if self.family.estimates_dispersion:  # φ follows them too
            slopes = self.residual @ self.following
            found -= np.outer(slopes, slopes) / (self.dispersion * self.loss)
        return found
