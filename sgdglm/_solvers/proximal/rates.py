"""The rates of a proximal step: θ ← argmin gᵀd + ½dᵀHd + penalty(θ + d), where H⁻¹ is the rate.

Each learns from the gradients that its steps lead to, by the BFGS update.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import cho_solve

from sgdglm._kernels.coordinate_descent import add_and_subtract_outer, descend
from sgdglm._objectives.penalties.elastic_net import ElasticNet

# A step is solved when a sweep moves it by this share of the first sweep's move, both squared.
_SOLVED = 1e-5
# Coordinate descent crawls along correlated columns. A direct solve costs about a sweep for every
# so many coefficients, and is tried once the sweeps have cost as much.
_COEFFICIENTS_A_SWEEP, _FEWEST_SWEEPS, _MOST_SOLVES = 4, 20, 20
# This share is added to the diagonal, so that aliased columns can be solved for.
_JITTER = 1e-10
# A step teaches nothing if the curvature along it is off by more than this factor.
_BELIEVABLE = 1e3
_MEMORY = 10  # steps that a limited-memory rate keeps


@dataclass(frozen=True, eq=False)
class MatrixRate:
    """H is a matrix on the coefficients at `indices`, the working set. The others stay at zero."""

    indices: np.ndarray
    matrix: np.ndarray

    def step(
        self, theta: np.ndarray, gradient: np.ndarray, penalty: ElasticNet, negligible: float = 0.0
    ) -> np.ndarray:
        """Where the step ends. If no squared move is `negligible`, it has a direct solve."""
        own = penalty.take(self.indices)
        point = theta[self.indices], gradient[self.indices]
        order = np.arange(len(self.indices))
        enough = max(_SOLVED * descend(self.matrix, *own, *point, order, 1, 0.0), negligible)
        sweeps = max(np.count_nonzero(point[0]) // _COEFFICIENTS_A_SWEEP, _FEWEST_SWEEPS)
        for solves in range(_MOST_SOLVES):
            moved = descend(self.matrix, *own, *point, order, sweeps, enough)
            if moved <= enough and (solves or negligible):
                break
            self._solve_nonzero(own, *point)
        end = np.zeros(len(theta))
        end[self.indices] = point[0]
        return end

    def _solve_nonzero(self, penalty: ElasticNet, theta: np.ndarray, gradient: np.ndarray) -> None:
        """Move in place towards the optimum with these signs, until a coefficient reaches zero."""
        used = np.flatnonzero((theta != 0) | (penalty.l1 == 0))
        lines = self.matrix[used]
        square = lines[:, used]
        np.fill_diagonal(square, square.diagonal() * (1 + _JITTER) + penalty.l2[used])
        try:
            root = np.linalg.cholesky(square)
        except np.linalg.LinAlgError:
            return
        pull = penalty.violation(theta, gradient)[used]
        move = -cho_solve((root.T, False), pull, check_finite=False)
        crossing = (penalty.l1[used] > 0) & (theta[used] * (theta[used] + move) < 0)
        if crossing.any():
            lengths = np.where(crossing, -theta[used], 1.0) / np.where(crossing, move, 1.0)
            move *= lengths.min()
            move[lengths.argmin()] = -theta[used[lengths.argmin()]]
        theta[used] += move
        gradient += move @ lines

    def times(self, move: np.ndarray) -> np.ndarray:
        found = np.zeros(len(move))
        found[self.indices] = self.matrix @ move[self.indices]
        return found

    def learn(self, move: np.ndarray, change: np.ndarray) -> None:
        """From a move of θ, and the change that it made in the gradient."""
        move, change = move[self.indices], change[self.indices]
        expected = self.matrix @ move
        seen, foreseen = move @ change, move @ expected
        if 0 < seen / _BELIEVABLE < foreseen < seen * _BELIEVABLE:
            add_and_subtract_outer(self.matrix, change / seen**0.5, expected / foreseen**0.5)


@dataclass(frozen=True, eq=False)
class LimitedMemoryRate:
    """For too many non-zero coefficients to have a matrix: H is a diagonal and the last few steps.

    A step keeps each coefficient's sign, as in OWL-QN (Andrew and Gao, 2007).
    """

    diagonal: np.ndarray
    steps: deque[tuple[np.ndarray, np.ndarray]] = field(
        default_factory=lambda: deque(maxlen=_MEMORY)
    )

    def step(
        self, theta: np.ndarray, gradient: np.ndarray, penalty: ElasticNet, negligible: float = 0.0
    ) -> np.ndarray:
        violation = penalty.violation(theta, gradient)
        signs = np.sign(np.where(theta != 0, theta, -violation))
        diagonal = self.diagonal + penalty.l2
        end = theta - self._inverse_times(violation, signs != 0, diagonal, penalty.l2)
        end[(end * signs < 0) & (penalty.l1 > 0)] = 0
        if violation @ (end - theta) < 0 or not self.steps:
            return end
        self.steps.clear()  # the signs have turned the step uphill, which a diagonal's can't be
        return self.step(theta, gradient, penalty)

    def _inverse_times(
        self, vector: np.ndarray, moving: np.ndarray, diagonal: np.ndarray, l2: np.ndarray
    ) -> np.ndarray:
        """The two loops of L-BFGS (Nocedal, 1980), on the `moving` coefficients."""
        vector, pairs = vector.copy(), []
        for move, change in reversed(self.steps):
            change = (change + l2 * move) * moving
            if (curvature := move @ change) > 0:
                share = move @ vector / curvature
                vector -= share * change
                pairs.append((move, change, curvature, share))
        vector /= diagonal
        if pairs:
            vector *= pairs[0][2] / (pairs[0][1] ** 2 @ (1 / diagonal))
        for move, change, curvature, share in reversed(pairs):
            vector += (share - change @ vector / curvature) * move
        return vector * moving

    def learn(self, move: np.ndarray, change: np.ndarray) -> None:
        self.steps.append((move, change))
