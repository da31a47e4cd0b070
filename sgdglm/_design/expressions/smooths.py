"""The basis of s(x): mgcv's cubic regression spline, or its cyclic one (Wood 2017, section 5.3).

A spline is known by its values at the knots. The columns are the splines along the eigenvectors of
the penalty ∫f″², scaled so that the penalty is the sum of the squared coefficients. The `free`
columns, which come first, are straight lines and have no penalty.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from sgdglm._errors import SgdglmError
from sgdglm._kernels.cubics import piecewise_cubics

# The penalty's eigenvalues span the fourth power of this, and more where the knots are uneven.
MOST_KNOTS = 200


@dataclass(frozen=True)
class Smooth:
    """The options of s(). With a `period`, the last knot has the first one's value."""

    k: int = 10
    period: tuple[float, float] | None = None

    @classmethod
    def checked(cls, k: Any, period: Any, bs: Any) -> "Smooth":
        if bs not in (None, "cr", "cc"):
            hint = "Write (1 | g) for a random effect" if bs == "re" else "Leave out bs="
            raise SgdglmError(f'the basis bs="{bs}" is not available, only "cr" and "cc". {hint}')
        if bs == "cc" and period is None:
            raise SgdglmError("a cyclic smooth needs its period, as in period=c(0, 24)")
        if period is not None:
            ends = np.ravel(period)
            is_pair = ends.dtype.kind in "iuf" and len(ends) == 2 and np.isfinite(ends).all()
            if bs == "cr" or not (is_pair and ends[0] < ends[1]):
                raise SgdglmError("period= is a cyclic smooth's two ends, as in period=c(0, 24)")
            period = float(ends[0]), float(ends[1])
        k = k.item() if isinstance(k, np.number) else k
        least = 3 if period is None else 4
        if not (isinstance(k, int | float) and least <= k <= MOST_KNOTS and k % 1 == 0):
            raise SgdglmError(f"k must be a whole number from {least} to the limit of {MOST_KNOTS}")
        return cls(int(k), period)

    def knots(self, distinct: np.ndarray) -> np.ndarray:
        """At evenly spaced quantiles of the distinct values."""
        if len(distinct) < self.k:
            remedy = "Give a smaller k=" if len(distinct) > 3 else "Make it a factor"
            raise SgdglmError(
                f"k={self.k} is more than its column's {len(distinct)} distinct values. {remedy}"
            )
        if self.period is not None:
            distinct = np.union1d(self._wrapped(distinct), self.period)
        return np.asarray(np.quantile(distinct, np.linspace(0, 1, self.k)))

    def _wrapped(self, x: np.ndarray) -> np.ndarray:
        if self.period is None:
            return x
        low, high = self.period
        return np.where((low <= x) & (x <= high), x, low + (x - low) % (high - low))

    def _bands(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """B and D, by which the second derivatives δ at the knots follow the values: Bδ = Df."""
        gaps, size = np.diff(knots) / (knots[-1] - knots[0]), self.k - (self.period is not None)
        b, d = np.zeros((2, size, size))
        for j, gap in enumerate(gaps):
            ends = np.ix_([j, (j + 1) % size], [j, (j + 1) % size])
            b[ends] += np.array([[2, 1], [1, 2]]) * gap / 6
            d[ends] += np.array([[-1, 1], [1, -1]]) / gap
        return (b, d) if self.period else (b[1:-1, 1:-1], d[1:-1])

    def at(self, x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The splines with those columns of values, a line each. They go straight past the ends."""
        b, d = self._bands(knots)
        bends, span = np.linalg.solve(b, d @ values), knots[-1] - knots[0]
        if self.period is None:
            bends = np.pad(bends, ((1, 1), (0, 0)))
        else:
            values, bends = np.vstack([values, values[:1]]), np.vstack([bends, bends[:1]])
        starts = (knots - knots[0]) / span
        gaps, chords = np.diff(starts)[:, None], np.diff(values, axis=0) / np.diff(starts)[:, None]
        pieces = np.zeros((self.k + 1, values.shape[1], 4))
        pieces[1:, :, 0], pieces[1:-1, :, 2] = values, bends[:-1] / 2
        pieces[1:-1, :, 1] = chords - gaps * (2 * bends[:-1] + bends[1:]) / 6
        pieces[1:-1, :, 3] = np.diff(bends, axis=0) / gaps / 6
        pieces[-1, :, 1] = chords[-1] + gaps[-1] * (bends[-2] + 2 * bends[-1]) / 6
        pieces[0, :, :2] = pieces[1, :, :2]
        out = np.empty((values.shape[1], len(x)))
        piecewise_cubics((self._wrapped(x) - knots[0]) / span, np.r_[0.0, starts], pieces, out)
        return out

    def sums(self, x: np.ndarray, counts: np.ndarray, knots: np.ndarray) -> np.ndarray:
        """Σ counts·f(x), for each spline f that is 1 at one knot and 0 at the others."""
        return np.asarray(self.at(x, knots, np.eye(self.k - (self.period is not None))) @ counts)

    def state(self, knots: np.ndarray, sums: np.ndarray | None) -> dict[str, Any]:
        """What a fit keeps. Given `sums` over some rows, every column sums to zero over those."""
        b, d = self._bands(knots)
        allowed = np.eye(d.shape[1]) if sums is None else null_space(sums[None] / sums.sum())
        # The singular values of the penalty's root keep twice the digits of its eigenvalues.
        _, sizes, axes = np.linalg.svd(np.linalg.solve(np.linalg.cholesky(b), d @ allowed))
        free = (2 if self.period is None else 1) - (sums is not None)
        rank = len(axes) - free
        values = allowed @ np.vstack([axes[rank:], axes[:rank] / sizes[:rank, None]]).T
        return {"knots": knots.tolist(), "values": values.tolist(), "free": free}

    def columns(self, x: np.ndarray, state: dict[str, Any]) -> np.ndarray:
        return self.at(x, np.array(state["knots"]), np.array(state["values"])).T
