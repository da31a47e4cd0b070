"""Following a path from the largest strength down. Each fit starts where the last one ended."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sgdglm._fitting.estimate import Finding
from sgdglm._fitting.options import Options
from sgdglm._fitting.shrinkage import Shrinkage
from sgdglm._models.path import Path, choice, held_out_deviance
from sgdglm._models.penalized.reading import FoldLosses
from sgdglm._objectives.likelihoods.kinds import likelihood_of
from sgdglm._solvers.progress import Progress
from sgdglm._solvers.proximal.descent import Descent, Descents

# What the steps on all the rows are for.
_FREE = "to fit the terms that have no penalty"
_ALONG = "along the path, shared by the folds"
_LAST = "at the fit's own strength"

_STRENGTHS = 100
# The smallest strength over the largest, as in glmnet: with more rows than columns, and without.
_TALL_RANGE, _WIDE_RANGE = 1e-4, 1e-2
# No strength sets a ridge's coefficients to zero. Its path starts at this multiple of a column's
# information, and so does that of an elastic net whose l1_ratio is under the inverse.
_RIDGE_START = 1e3
# Fits along the path only rank the strengths, so in a design of this many values or more, where
# reads are dear, they stop at this multiple of `tol`.
_LARGE, _LOOSER = 2_000_000, 5
# A matrix covers all the coefficients if each has this many rows. It then serves all the folds, is
# formed on a batch of this many rows a coefficient, and is renewed after this many strengths.
_TALL, _BATCH_ROWS, _RENEWAL = 4, 100, 10
_FEW_ROWS = 1000  # with no more than these, random batches gain nothing
# Single precision is used for a loss and an information between this and its inverse.
_SINGLE_RANGE = 1e20
_TRACES = 12


@dataclass(frozen=True, eq=False)
class Follower:
    """`is_free` marks the source's columns that have no penalty."""

    losses: FoldLosses
    is_free: np.ndarray
    shrinkage: Shrinkage
    progress: Progress

    def scales(self, fit: int) -> np.ndarray:
        """`ElasticNet`'s. A column that is constant in the fit's rows is held at zero."""
        losses = self.losses
        deviations, layout = losses.moments.deviations[fit], losses.source.layout
        is_idle = (deviations == 0) & (layout.intercept | (losses.moments.squares[fit] == 0))
        is_idle[: layout.intercept] = False
        return np.where(is_idle, np.inf, deviations * ~self.is_free)[losses.columns]

    def _descents(self, count: int, theta: np.ndarray, may_be_rough: bool = False) -> Descents:
        losses, (rows, weights) = self.losses, self.losses.moments[:2]
        known = np.inf if losses.family.estimates_dispersion else 1.0
        scales = list(map(self.scales, range(count)))
        starts = [np.where(np.isinf(own), 0.0, theta) for own in scales]
        fits = [
            Descent(k, at, scales[k], losses.diagonal(k), rows[k], known / weights[k])
            for k, at in enumerate(losses.read(range(count), starts, False, None))
        ]
        sizes = np.array([fits[0].at.loss, losses.weight, weights[0]])
        in_range = bool(((sizes > 1 / _SINGLE_RANGE) & (sizes < _SINGLE_RANGE)).all())
        return Descents(losses, fits, self.progress, may_be_rough and in_range)

    def _share_rate(self, descents: Descents) -> None:
        """If the data are tall, give every fit the whole fit's information on a random batch."""
        losses, theta = self.losses, descents.fits[0].at.theta
        if losses.source.count >= _TALL * len(theta):
            batch = losses.source.sample(max(_BATCH_ROWS * len(theta), 10 * _FEW_ROWS))
            rate = losses.rate(0, theta, np.arange(len(theta)), batch)
            for fit in descents.fits if rate else ():
                fit.rate = rate and replace(rate, matrix=rate.matrix.copy())

    def _strengths(self, whole: Descent) -> np.ndarray:
        """Those given, or else a grid that starts where the first coefficient leaves zero."""
        if not isinstance(self.shrinkage.strength, str):
            return np.array(self.shrinkage.strength, ndmin=1)
        penalized, ratio = whole.scales > 0, self.shrinkage.l1_ratio
        width = self.losses.source.layout.size / whole.rows
        depth = _TALL_RANGE if width < 1 else _WIDE_RANGE
        if ratio < 1 / _RIDGE_START:
            ends = self.losses.weight * np.array([_RIDGE_START * max(width, 1), depth * width])
            return np.geomspace(ends[0], ends[1], _STRENGTHS)
        largest = np.abs(whole.at.gradient[penalized] / whole.scales[penalized]).max(initial=0)
        # Just past it, so that rounding lets no coefficient in.
        return (largest * (1 + 1e-6) / ratio or 1.0) * np.geomspace(1, depth, _STRENGTHS)

    def _begin(self, start: np.ndarray, options: Options) -> tuple[Descents, np.ndarray]:
        """The fits made ready for the first of the strengths, which come with them."""
        count = self.losses.folds.count
        descents = self._descents(count + 1, start, may_be_rough=count > 0)
        descents.aim(np.inf, 1.0)
        descents.settle(options.tol, _FREE, "fitting the free terms")
        strengths = self._strengths(descents.fits[0])
        for fit in descents.fits:
            fit.rate = None
        self._share_rate(descents)
        if not isinstance(self.shrinkage.strength, str) and self.losses.source.count > _FEW_ROWS:
            descents.aim(strengths[0], self.shrinkage.l1_ratio)
            descents.stochastic_pass(options.seed, options.tol)
        return descents, strengths

    def follow(self, start: np.ndarray, options: Options) -> tuple[Path, np.ndarray, list[Finding]]:
        """The path, and a θ near the optimum at the strength that it chose."""
        descents, strengths = self._begin(start, options)
        (whole, *folds), thetas, held_out, unsettled = descents.fits, [], [], 0
        tol = options.tol * (_LOOSER if self.losses.source.count * len(start) >= _LARGE else 1)
        for k, strength in enumerate(strengths):
            if k and k % _RENEWAL == 0 and not self.losses.family.is_linear:
                self._share_rate(descents)
            descents.aim(strength, self.shrinkage.l1_ratio)
            doing = f"strength {k + 1} of {len(strengths)}"
            unsettled += not descents.settle(tol, _ALONG if folds else _LAST, doing)
            thetas.append((whole.at.theta, np.count_nonzero((whole.end != 0) & self.is_counted)))
            held_out.append([fit.at.held_out for fit in folds])
        deviance, se, chosen = np.full(1, np.nan), np.full(1, np.nan), 0
        if folds:
            weights = self.losses.moments.weights
            deviance, se = held_out_deviance(np.array(held_out), weights[0] - weights[1:])
            chosen = choice(deviance, se, self.shrinkage)
        along, nonzero = map(np.array, zip(*thetas, strict=True))
        traces = self._traces(along, chosen)
        path = Path(strengths, nonzero, deviance, se, chosen, len(folds), traces)
        stalled = Finding(
            f"At {unsettled} of the {len(strengths)} strengths some fold did not converge, so the "
            "held-out deviance there is approximate."
        )
        return (
            path,
            along[chosen].copy(),
            [*path.findings(), *[stalled] * bool(unsettled and folds)],
        )

    @cached_property
    def is_counted(self) -> np.ndarray:
        """The coefficients that are no intercept or threshold."""
        return self.losses.columns >= self.losses.source.layout.intercept

    def _traces(self, thetas: np.ndarray, chosen: int) -> dict[str, np.ndarray]:
        losses = self.losses
        names = likelihood_of(losses.family, losses.spec).names(losses.spec)
        standard = thetas * losses.moments.deviations[0, losses.columns]
        largest = np.lexsort(-np.abs(standard[[-1, chosen]]))[:_TRACES]
        positions = losses.arrangement.column_indices
        return {names[positions[k]]: standard[:, k].copy() for k in largest if standard[:, k].any()}

    def finish(self, theta: np.ndarray, strength: float, tol: float) -> Descent:
        """The whole fit at that strength, in double precision, to a tenth of `tol` if it can."""
        descents = self._descents(1, theta)
        descents.aim(strength, self.shrinkage.l1_ratio)
        descents.settle(tol / 10, _LAST, "certifying", exact=True)
        return descents.fits[0]

    def separation(self, start: np.ndarray, strength: float, tol: float) -> np.ndarray | None:
        """A `Separation.null_vector`, if the terms without a penalty have no finite estimate."""
        scales = self.scales(0)
        free = np.flatnonzero(scales == 0 if strength else np.isfinite(scales))
        if not self.is_counted[free].any() or len(free) > self.losses.largest_matrix:
            return None
        descents = self._descents(1, start)
        descents.aim(np.inf if strength else 0.0, 1.0)
        descents.settle(tol / 10, _FREE, "looking for separation")
        (fit,), (design, free) = descents.fits, self.losses.restricted(free)
        theta, gap = fit.at.theta[free], (fit.at.theta - fit.end)[free]
        if (found := self.losses.objective(0, design).separation(theta, gap)) is None:
            return None
        null_vector = np.zeros(len(start))
        null_vector[free] = found.null_vector
        return null_vector
