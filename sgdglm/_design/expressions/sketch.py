"""A small summary of a column, from which transforms learn. Those of chunks add up."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh_tridiagonal

from sgdglm._errors import SgdglmError

# Quantiles of data that come in chunks are taken from a seeded sample of this many rows.
SAMPLE_ROWS = 500_000

# A polynomial's norm relative to the one before, below which the data can't support its degree.
_DEGENERATE = 1e-20


def recurrence(x: np.ndarray, weights: np.ndarray, degree: int) -> tuple[list, list]:
    """Stieltjes' procedure: the centres and norms of the polynomials orthogonal on the points."""
    centers: list[float] = []
    norms = [float(np.sqrt(weights.sum()))]
    before, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    while True:
        centers.append(float((weights * current * current) @ (x - x[0]) + x[0]))
        following = (x - centers[-1]) * current - norms[-1] * before
        square = float(weights @ following**2)
        if len(centers) > degree or square <= _DEGENERATE * np.ptp(x) ** 2 or np.ptp(x) == 0:
            return centers, norms
        norms.append(square**0.5)
        before, current = current, following / norms[-1]


@dataclass(frozen=True)
class Sketch:
    """A column's range, a random sample of it, and a Gauss quadrature rule for its distribution.

    The rule's few `points` and `weights` have the same first moments as the whole column, which is
    all that a mean, a standard deviation or an orthogonal polynomial needs.
    """

    low: float
    high: float
    points: np.ndarray
    weights: np.ndarray
    sample: np.ndarray
    keys: np.ndarray  # random; a merged sample keeps the smallest
    counts: np.ndarray  # how many rows each value of the sample stands for

    @classmethod
    def of(
        cls, x: np.ndarray, degree: int, seed: int | None, counts: np.ndarray | None = None
    ) -> "Sketch":
        """The sketch of x, with degree + 1 points. Only given a `seed` does it have a sample."""
        if len(x) == 0:
            return cls(np.inf, -np.inf, x, x, x, x, x)
        counts = np.ones(len(x)) if counts is None else counts
        centers, norms = recurrence(x, counts, degree)
        points, vectors = eigh_tridiagonal(np.subtract(centers, centers[0]), norms[1:])
        weights, sampled = counts.sum() * vectors[0] ** 2, slice(0 if seed is None else None)
        keys = np.random.default_rng(seed).random(len(x[sampled]))
        return cls(
            x.min(), x.max(), points + centers[0], weights, x[sampled], keys, counts[sampled]
        )

    def __add__(self, other: "Sketch") -> "Sketch":
        points, weights, sample, keys, counts = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("points", "weights", "sample", "keys", "counts")
        )
        if len(keys) > SAMPLE_ROWS:
            kept = np.argpartition(keys, SAMPLE_ROWS)[:SAMPLE_ROWS]
            sample, keys, counts = sample[kept], keys[kept], counts[kept]
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Sketch(low, high, points, weights, sample, keys, counts)

    @property
    def is_partial(self) -> bool:
        """Whether the sample lacks some of the rows."""
        return len(self.sample) == SAMPLE_ROWS and round(self.counts.sum()) < self.count

    @property
    def count(self) -> int:
        return round(self.weights.sum())

    @property
    def mean(self) -> float:
        return float(self.points[0] + self.weights @ (self.points - self.points[0]) / self.count)

    def spread(self, about: float, ddof: float = 1) -> float:
        return float(np.sqrt(self.weights @ (self.points - about) ** 2 / (self.count - ddof)))

    def quantiles(self, at: np.ndarray, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        """R's default quantiles of the sample's values from `low` to `high`."""
        inside = (self.sample >= low) & (self.sample <= high)
        values, counts = self.sample[inside], self.counts[inside]
        if (counts == 1).all():
            return np.quantile(values, at)
        if not ((at >= 0) & (at <= 1)).all():
            raise SgdglmError("its probabilities must be from 0 to 1")
        order = np.argsort(values)
        ends = np.cumsum(counts[order])
        rank = at * (ends[-1] - 1)
        below, above = (
            values[order[np.searchsorted(ends, whole, side="right")]]
            for whole in (np.floor(rank), np.ceil(rank))
        )
        return below + (above - below) * (rank - np.floor(rank))

    def knots(self, count: int, low: float, high: float) -> list[float]:
        return self.quantiles(np.linspace(0, 1, count + 2)[1:-1], low, high).tolist()
