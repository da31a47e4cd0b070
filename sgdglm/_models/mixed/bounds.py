"""The region that the variances must stay in, and Newton's step within it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space, solve_triangular

from sgdglm._models.mixed.structure import Component

_MOST_CUTS = 40
# A bound holds if it is missed by less than this share of the matrix's size.
_NEARLY = 1e-7
# More than a standard error from the optimum, a step keeps this share of a factor's variance.
_KEPT = 0.1
# A smooth's criterion often has several minima. Its variance starts high and falls by at most this
# share a step, until it is nearly straight. So it stops in the wiggliest minimum, as mgcv tends to.
_SMOOTH_KEPT = 0.5


class Bound(NamedTuple):
    """A component's Γ stays above `floor`·I, which stands for zero.

    `unit` is the variance at which its effects are shrunk about halfway.
    """

    component: Component
    unit: float
    floor: float
    is_smooth: bool = False

    def spectrum(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Γ's eigenvalues and eigenvectors, and which of them are at zero."""
        values, vectors = np.linalg.eigh(self.component.covariance(parameters))
        return (
            values,
            vectors,
            values < 2 * self.floor + 10 * _NEARLY * values[-1] * (len(values) > 1),
        )

    def kept(self, parameters: np.ndarray, distance: float) -> float:
        """The share of Γ that a step must leave, at that distance from the optimum."""
        if self.is_smooth:
            return _SMOOTH_KEPT * (parameters[self.component.parameters.start] > self.unit)
        return _KEPT * (distance > 1)

    def along(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The slopes of firstᵀ·Γ·second in Γ's parameters."""
        return np.asarray(self.component.directions @ first @ second)


@dataclass(frozen=True, eq=False)
class Bounds:
    each: list[Bound]

    def zeros(self, parameters: np.ndarray) -> list[int]:
        """How many of each Γ's eigenvalues are zero."""
        return [int(bound.spectrum(parameters)[2].sum()) for bound in self.each]

    def sizes(self, parameters: np.ndarray) -> np.ndarray:
        """For each bounded parameter, a change that would alter the effects a good deal."""
        found = []
        for bound in self.each:
            directions, width = bound.component.directions, bound.component.indices.shape[1]
            inverse = np.linalg.inv(
                bound.component.covariance(parameters) + bound.unit * np.eye(width)
            )
            found.append(1 / np.einsum("jab,ab->j", directions, inverse))
        return np.concatenate(found)

    def share(self, parameters: np.ndarray, change: np.ndarray) -> float:
        """The largest part of a change, against `sizes`."""
        sizes = self.sizes(parameters)
        return float((np.abs(change[: len(sizes)]) / sizes).max())

    def free(self, parameters: np.ndarray) -> np.ndarray:
        """A basis of the directions along which no zero eigenvalue moves."""
        parts = []
        for bound in self.each:
            _, vectors, zero = bound.spectrum(parameters)
            held = [bound.along(a, b) for a in vectors.T[zero] for b in vectors.T[zero]]
            size = len(bound.component.directions)
            parts.append(null_space(np.array(held)) if held else np.eye(size))
        return np.asarray(block_diag(*parts, np.eye(len(parameters) - sum(map(len, parts)))))

    def clipped(self, parameters: np.ndarray) -> np.ndarray:
        found = parameters.copy()
        for bound in self.each:
            values, vectors, zero = bound.spectrum(parameters)
            if zero.any():
                least = max(bound.floor, _NEARLY / 100 * values[-1] * (len(values) > 1))
                covariance = vectors * np.where(zero, least, values) @ vectors.T
                found[bound.component.parameters] = bound.component.coordinates(covariance)
        return found

    def step(
        self,
        parameters: np.ndarray,
        gradient: np.ndarray,
        rate: np.ndarray,
        distance: float | None = None,
    ) -> np.ndarray:
        """The least of the quadratic with that gradient and curvature, within the bounds.

        Given the `distance` to that point, each Γ keeps its share `kept` too.

        Each eigenvector that falls too low adds a linear constraint (Kelley's cutting planes). The
        quadratic programme's dual is a non-negative least squares problem.
        """
        lower = np.linalg.cholesky(rate)
        whitened = solve_triangular(lower, gradient, lower=True)
        step, gaps = -solve_triangular(lower.T, whitened), []
        cuts: list[np.ndarray] = []
        spare = parameters.copy()
        for bound in self.each if distance is not None else ():
            spare[bound.component.parameters] *= 1 - bound.kept(parameters, distance or 0.0)
        for _ in range(_MOST_CUTS):
            count = len(cuts)
            for bound in self.each:
                values, vectors = np.linalg.eigh(bound.component.covariance(spare + step))
                if values[0] < bound.floor - _NEARLY * max(values[-1], bound.unit):
                    cut = np.zeros(len(step))
                    cut[bound.component.parameters] = bound.along(vectors[:, 0], vectors[:, 0])
                    cuts.append(solve_triangular(lower, cut, lower=True))
                    gaps.append(bound.floor - cut @ spare + cuts[-1] @ whitened)
            if len(cuts) == count:
                break
            step = solve_triangular(lower.T, _nearest(np.array(cuts), np.array(gaps)) - whitened)
        return self.clipped(parameters + step) - parameters


def _nearest(cuts: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The shortest x with cuts·x ≥ gaps (Lawson and Hanson 1974, chapter 23)."""
    from scipy.optimize import nnls  # slow to import, and most fits meet no bound

    lengths = np.linalg.norm(cuts, axis=1)
    size = np.abs(gaps / lengths).max()
    matrix, target = np.vstack([cuts.T, gaps / size]) / lengths, np.eye(cuts.shape[1] + 1)[-1]
    residual = matrix @ nnls(matrix, target, maxiter=100 * len(cuts))[0] - target
    return np.asarray(-size * residual[:-1] / residual[-1])
