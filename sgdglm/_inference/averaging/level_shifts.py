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
from sgdglm._inference.averaging.totals import ScenarioSums, stacked
from sgdglm._inference.predicting.means import MeanFunction

# Enough Chebyshev points for nine digits of a logistic curve over 6 units of η.
POINTS = 24
# An interpolant is accepted when its last coefficients are this share of its least value, or the
# second share of its greatest where it changes sign.
_ACCURACY, _ACROSS_ZERO = 1e-7, 1e-11

TotalsFunction = Callable[[Scenario], ScenarioSums]


def interpolated(
    function: Callable[[np.ndarray], np.ndarray], b: np.ndarray, judged: Any
) -> np.ndarray:
    """A line for each b. `function` gives one for each of some points; `judged` are its columns."""
    if len(distinct := np.unique(b)) <= POINTS:
        return function(distinct)[np.searchsorted(distinct, b)]
    middle, half = (b.max() + b.min()) / 2, (b.max() - b.min()) / 2
    points = chebyshev.chebpts2(POINTS)
    values = function(middle + half * points)
    if np.isfinite(values).all():
        series = np.linalg.solve(chebyshev.chebvander(points, POINTS - 1), values)
        sizes, crosses = np.abs(values[:, judged]), np.ptp(np.sign(values[:, judged]), axis=0) == 2
        allowed = np.where(crosses, _ACROSS_ZERO * sizes.max(axis=0), _ACCURACY * sizes.min(axis=0))
        if (np.abs(series[-2:, judged]) <= allowed).all():
            return np.asarray(chebyshev.chebvander((b - middle) / half, POINTS - 1) @ series)
    found, low = np.empty((len(b), values.shape[1])), b <= middle
    for side in (low, ~low):
        found[side] = interpolated(function, b[side], judged)
    return found


def shifted_places(means: MeanFunction, name: str) -> np.ndarray | None:
    """Each level's place in θ or −1, if a factor only shifts the predictor that has the offset."""
    spec, factor = means.spec, list(means.spec.factors).index(name)
    if spec.variables[name].coding or any(name in t and len(t) > 1 for t in spec.formula.terms):
        return None
    places = np.full(len(spec.factors[name]), -1)
    for predictor in means.predictors:
        for k, column in enumerate(predictor.layout.columns):
            if factor in dict(column.levels):
                if predictor.offset != "offset" or predictor.basis.expands:
                    return None
                places[column.levels[0][1]] = predictor.places.start + k
    return places


def at_each_level(
    rows: Scenario, name: str, levels: Sequence[Any], function: TotalsFunction
) -> ScenarioSums:
    """function(rows) with a variable at each of those levels in turn."""

    def at(level: Any) -> Scenario:
        return rows.set([Setting(name, level, False)])

    means, places = rows.means, None
    if len(levels) > POINTS and name in means.spec.factors:
        places = shifted_places(means, name)
    if places is None:
        return stacked([function(at(level)) for level in levels])
    codes = means.spec.factors[name].get_indexer(levels)
    plain = _is_plain(means, name, places)[codes]
    parts = [function(at(levels[k])) for k in np.flatnonzero(~plain).tolist()]
    if plain.any():
        parts.append(_from_one(at(levels[int(plain.argmax())]), places[codes[plain]], function))
    found = stacked(parts)
    order = np.argsort(np.argsort(plain, kind="stable"))
    return found.take(np.arange(len(found)).reshape(len(levels), -1)[order].ravel())


def _is_plain(means: MeanFunction, name: str, places: np.ndarray) -> np.ndarray:
    """The levels that have a coefficient, and that most others share any doubts with."""
    factor, kinds = list(means.spec.factors).index(name), np.zeros((len(places), 3))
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
    return np.asarray((which.ravel() == counts.argmax()) & (places >= 0))


def _from_one(rows: Scenario, places: np.ndarray, function: TotalsFunction) -> ScenarioSums:
    """The rows are at the level of the first place. An offset moves them to each of the others."""
    theta, first = rows.means.theta, function(rows)
    lines, columns = first.gradient.nonzero()

    def entries(gradient: Any) -> Any:
        return gradient[lines, columns] if len(lines) else []

    def at(shifts: np.ndarray) -> np.ndarray:
        extra = np.zeros(rows.chunk.size) if rows.extra is None else rows.extra
        found = (function(replace(rows, extra=extra + shift)) for shift in shifts)
        return np.array([np.append(each.value, entries(each.gradient)) for each in found])

    values = interpolated(at, theta[places] - theta[places[0]], slice(len(first)))
    count, level = len(first), np.arange(len(places))[:, None]
    where = level * count + lines, np.where(columns == places[0], places[:, None], columns)
    gradient = sparse.csr_array(
        (values[:, count:].ravel(), tuple(each.ravel() for each in where)),
        shape=(count * len(places), len(theta)),
    )
    weight, flags = np.tile(first.weight, len(places)), np.tile(first.flags, (len(places), 1))
    return ScenarioSums(weight, values[:, :count].ravel(), gradient, flags)
