"""Totals at many levels of a factor that only shifts a linear predictor.

With all rows at level l, η = a + bₗ, so any total is a smooth function of the one number b. It is
worked out at a few Chebyshev points and interpolated. The range of b is halved until the last
Chebyshev coefficients show that nothing is lost.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from sgdglm._inference.averaging.scenarios import Scenario, Setting
from sgdglm._inference.averaging.totals import Totals, stacked
from sgdglm._inference.predicting.means import MeanFunction

# Enough Chebyshev points for nine digits of a logistic curve over 6 units of η.
POINTS = 24
# An interpolant is accepted when its last coefficients are this share of its least value, or the
# second share of its greatest where it changes sign.
_ACCURACY, _ACROSS_ZERO = 1e-7, 1e-11

TotalsFunction = Callable[[Scenario], Totals]


def interpolated(
    function: Callable[[np.ndarray], np.ndarray], b: np.ndarray, checked: slice | list[int]
) -> np.ndarray:
    """function(b), which has a line for each b, from its values at a few points.

    The interpolation's accuracy is tested on the `checked` columns.
    """
    if len(distinct := np.unique(b)) <= POINTS:
        return function(distinct)[np.searchsorted(distinct, b)]
    middle, half = (b.max() + b.min()) / 2, (b.max() - b.min()) / 2
    points = chebyshev.chebpts2(POINTS)
    values = function(middle + half * points)
    if np.isfinite(values).all():
        series = np.linalg.solve(chebyshev.chebvander(points, POINTS - 1), values)
        sizes, crosses = (
            np.abs(values[:, checked]),
            np.ptp(np.sign(values[:, checked]), axis=0) == 2,
        )
        allowed = np.where(crosses, _ACROSS_ZERO * sizes.max(axis=0), _ACCURACY * sizes.min(axis=0))
        if (np.abs(series[-2:, checked]) <= allowed).all():
            return np.asarray(chebyshev.chebvander((b - middle) / half, POINTS - 1) @ series)
    found, low = np.empty((len(b), values.shape[1])), b <= middle
    for side in (low, ~low):
        found[side] = interpolated(function, b[side], checked)
    return found


def _level_indices(means: MeanFunction, name: str) -> np.ndarray | None:
    """Each level's parameter index, or −1. None unless the factor acts just as an offset would."""
    spec, factor = means.spec, list(means.spec.factors).index(name)
    if spec.variables[name].coding or any(name in t and len(t) > 1 for t in spec.formula.terms):
        return None
    if means.in_extras:  # such gradients are too long to interpolate
        return None
    indices = np.full(len(spec.factors[name]), -1)
    for predictor in means.predictors:
        for k, column in enumerate(predictor.layout.columns):
            if factor in dict(column.levels):
                if predictor.offset != "offset" or predictor.basis.expands:
                    return None
                indices[column.levels[0][1]] = predictor.places.start + k
    return indices


def at_each_level(
    rows: Scenario, name: str, levels: Sequence[Any], function: TotalsFunction
) -> Totals:
    """function(rows) with a variable at each of those levels in turn."""

    def at(level: Any) -> Scenario:
        return rows.set([Setting(name, level, False)])

    means, indices = rows.means, None
    if len(levels) > POINTS and name in means.spec.factors.keys() - means.extras.variables:
        indices = _level_indices(means, name)
    if indices is None:
        return stacked([function(at(level)) for level in levels])
    codes = means.spec.factors[name].get_indexer(levels)
    plain = _is_plain(means, name, indices)[codes]
    parts = [function(at(levels[k])) for k in np.flatnonzero(~plain).tolist()]
    if plain.any():
        parts.append(_from_one(at(levels[int(plain.argmax())]), indices[codes[plain]], function))
    found = stacked(parts)
    order = np.argsort(np.argsort(plain, kind="stable"))
    return found.take(np.arange(len(found)).reshape(len(levels), -1)[order].ravel())


def _is_plain(means: MeanFunction, name: str, indices: np.ndarray) -> np.ndarray:
    """The levels that can be interpolated.

    Each must have a coefficient. They must also be estimable in the same rows, so they are the
    largest set of levels whose coefficients each non-estimable direction moves equally.
    """
    factor, kinds = list(means.spec.factors).index(name), np.zeros((len(indices), 3))
    for k, direction in enumerate(means.non_estimable):
        if direction is None:
            continue
        for predictor in direction.predictors:
            for column, part in zip(
                predictor.layout.columns, direction.vector[predictor.places], strict=True
            ):
                if factor in dict(column.levels):
                    kinds[column.levels[0][1], k] = part
    kinds = np.round(kinds / np.abs(kinds).max(axis=0, initial=np.finfo(float).tiny), 8)
    _, which, counts = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
    return np.asarray((which.ravel() == counts.argmax()) & (indices >= 0))


def _from_one(rows: Scenario, indices: np.ndarray, function: TotalsFunction) -> Totals:
    """The totals at the levels of those parameter indices, given the rows at the first of them."""
    theta, first = rows.means.theta, function(rows)
    lines, columns = first.gradient.nonzero()

    def flattened(totals: Totals) -> np.ndarray:
        entries = totals.gradient[lines, columns] if len(lines) else []
        return np.concatenate([totals.value, totals.null_slope, entries])

    def at(shifts: np.ndarray) -> np.ndarray:
        extra = np.zeros(rows.chunk.size) if rows.extra is None else rows.extra
        found = (function(replace(rows, extra=extra + shift)) for shift in shifts)
        return np.array(list(map(flattened, found)))

    values = interpolated(at, theta[indices] - theta[indices[0]], slice(len(first)))
    count, level = len(first), np.arange(len(indices))[:, None]
    value, null_slope, entries = np.split(values, [count, 2 * count], axis=1)
    where = level * count + lines, np.where(columns == indices[0], indices[:, None], columns)
    gradient = sparse.csr_array(
        (entries.ravel(), tuple(each.ravel() for each in where)),
        shape=(count * len(indices), len(theta)),
    )
    weight, flags = np.tile(first.weight, len(indices)), np.tile(first.flags, (len(indices), 1))
    return Totals(weight, value.ravel(), gradient, null_slope.ravel(), flags)
