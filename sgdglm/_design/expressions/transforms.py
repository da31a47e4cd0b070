"""Functions that learn from the data: scale, poly, splines and the like.

Each learns from a `Sketch` of its argument. Sketches of chunks merge, so a file gives the same
transform as a frame, and what is learnt is a few plain numbers that predictions use again.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.expressions.factors import cut_at
from sgdglm._design.expressions.sketch import Sketch, recurrence
from sgdglm._design.expressions.smooths import Smooth
from sgdglm._design.expressions.values import numbers
from sgdglm._errors import SgdglmError

_KNOT_SHIFT = 1 / 8  # R's


class Transform(NamedTuple):
    """`learn` turns a sketch into plain numbers, and `apply` uses them on a column."""

    learn: Callable[[Sketch], Any] | Smooth  # a smooth learns from the fitted rows alone
    apply: Callable[[np.ndarray, Any], Any] | None  # None where what is learnt is the value
    degree: int = 1  # the highest degree of polynomial whose norm it needs
    needs_sample: bool = False  # for quantiles
    spans_intercept: bool = False  # its columns sum to one, so beside a constant the first goes


def _count(name: str, value: Any, least: int) -> int:
    if value != int(value) or not least <= value <= limits.BASIS_COLUMNS:
        raise SgdglmError(
            f"{name} must be a whole number from {least} to the limit of {limits.BASIS_COLUMNS:,}"
        )
    return int(value)


def _labelled(basis: np.ndarray, first: int = 1) -> pd.DataFrame:
    columns = range(first, first + basis.shape[1])
    return pd.DataFrame(np.asfortranarray(basis), columns=columns, copy=False)


def _scale(center: Any = True, scale: Any = True, ddof: float = 1) -> Transform:
    def learn(sketch: Sketch) -> list[float]:
        middle = sketch.mean if center is True else float(center)
        unit = sketch.spread(middle, ddof) if scale is True else float(scale)
        return [middle, unit if unit > 0 else 1.0]  # a constant column is aliased later

    return Transform(learn, lambda x, state: (x - state[0]) / state[1])


def _poly(degree: int = 1, raw: bool = False, *, simple: bool = False) -> Transform:
    degree = _count("degree", degree, 1)

    def learn(sketch: Sketch) -> tuple[list, list]:
        centers, norms = recurrence(sketch.points, sketch.weights, degree)
        if len(norms) <= degree and not raw:
            raise SgdglmError(f"its degree must be less than the {len(norms)} distinct values")
        return centers, norms

    def apply(x: np.ndarray, state: tuple[list, list]) -> pd.DataFrame:
        if raw:
            return _labelled(x[:, None] ** np.arange(1, degree + 1))
        centers, norms = state
        basis = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
        for k in range(degree):
            basis.append(((x - centers[k]) * basis[-1] - norms[k] * basis[-2]) / norms[k + 1])
        return _labelled(np.array(basis[2:]).T)

    return Transform(learn, apply, degree)


def _moved_inside(knots: list[float], low: float, high: float) -> list[float]:
    """Ties can put a quantile on a boundary. As in R, it moves a little towards the next knot."""
    for edge, nearest in ((low, min), (high, max)):
        if others := [knot for knot in knots if knot != edge]:
            moved = edge + (nearest(others) - edge) * _KNOT_SHIFT
            knots = [moved if knot == edge else knot for knot in knots]
    return knots


def _knot_learner(inner: Any, count: int, ends: Sequence[Any]) -> Callable[[Sketch], list[float]]:
    def learn(sketch: Sketch) -> list[float]:
        low = float(sketch.low if ends[0] is None else ends[0])
        high = float(sketch.high if ends[1] is None else ends[1])
        if inner is not None:
            knots = sorted(np.atleast_1d(numbers(inner)).tolist())
        else:
            knots = _moved_inside(sketch.knots(count, low, high), low, high) if count else []
        if not (low < high and all(low < knot < high for knot in knots)):
            raise SgdglmError(
                f"its knots {knots} must lie strictly between {low:g} and {high:g}; "
                "give other knots=, or a smaller df="
            )
        return [low, *knots, high]

    return learn


def _splines(knots: list[float], degree: int) -> Any:
    from scipy.interpolate import BSpline  # slow to import, and most models have no spline

    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def _bs(
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Transform:
    """R's arguments, then formulaic's names for them."""
    degree, first = _count("degree", degree, 1), 0 if intercept or include_intercept else 1
    count = 0 if df is None else _count("df", df, degree + 1 - first) - degree - 1 + first
    ends = (lower_bound, upper_bound) if Boundary_knots is None else Boundary_knots
    return Transform(
        _knot_learner(knots, count, ends),
        lambda x, state: _labelled(_splines(state, degree)(x)[:, first:], first),
        needs_sample=knots is None and count > 0,
    )


def _ns(
    df: int | None = None, knots: Any = None, intercept: bool = False, Boundary_knots: Any = None
) -> Transform:
    first = 0 if intercept else 1
    count = 0 if df is None else _count("df", df, 2 - first) - 2 + first

    def apply(x: np.ndarray, state: list[float]) -> pd.DataFrame:
        """Cubic B-splines, straight beyond the ends, combined to have no curvature there."""
        splines, ends = _splines(state, 3), [state[0], state[-1]]
        inside = np.clip(x, ends[0], ends[1])
        basis, outside = splines(inside), x != inside
        basis[outside] += (x - inside)[outside, None] * splines(inside[outside], 1)
        free = np.linalg.qr(splines(ends, 2)[:, first:].T, mode="complete").Q[:, 2:]
        return _labelled(basis[:, first:] @ free)

    learn = _knot_learner(knots, count, (None, None) if Boundary_knots is None else Boundary_knots)
    return Transform(learn, apply, needs_sample=knots is None and count > 0)


def _regression_spline(name: str, df: int) -> Transform:
    """formulaic's cr and cc, whose columns sum to one."""
    from formulaic.transforms import TRANSFORMS

    function: Any = TRANSFORMS[name]
    df = _count("df", df, 2)

    def learn(sketch: Sketch) -> dict[str, Any]:
        """Knots at quantiles of the distinct values, under the keys that saved fits have."""
        low, high, cyclic = float(sketch.low), float(sketch.high), name == "cc"
        distinct = np.unique(np.r_[sketch.sample, low, high])
        if len(distinct) < 2:
            raise SgdglmError("it needs two distinct values or more")
        knots = np.percentile(distinct, np.linspace(0, 100, df + cyclic)).tolist()
        bounds = {"lower_bound": low, "upper_bound": high}
        return bounds | {"constraints": None, "cyclic": cyclic, "knots": knots}

    def apply(x: np.ndarray, state: dict[str, Any]) -> pd.DataFrame:
        low, *inner, high = state["knots"]
        columns = function(np.nan_to_num(x), knots=inner, lower_bound=low, upper_bound=high)
        return _labelled(np.column_stack(list(columns.values())) + 0 * x[:, None])

    return Transform(learn, apply, needs_sample=True, spans_intercept=True)


def _smooth(*, k: Any = 10, period: Any = None, bs: Any = None) -> Transform:
    smooth = Smooth.checked(k, period, bs)
    return Transform(smooth, lambda x, state: _labelled(smooth.columns(x, state)))


def _cut(
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Transform:
    def learn(sketch: Sketch) -> list[float] | None:
        if np.size(breaks) > 1:
            return None
        low, high, count = sketch.low, sketch.high, _count("breaks", np.ravel(breaks)[0], 2)
        margin = ((high - low) or abs(low) or 1) / 1000  # as R widens the range
        ends = np.linspace(
            *((low, high) if low < high else (low - margin, low + margin)), count + 1
        )
        ends[[0, -1]] = low - margin, high + margin
        return ends.tolist()

    options = labels, include_lowest, right, dig_lab, bool(ordered_result)
    return Transform(learn, lambda x, at: cut_at(x, at or breaks, *options))


def _statistic(learn: Callable[[Sketch], Any], needs_sample: bool = False) -> Transform:
    """A summary of the fitted rows, so that I(x - mean(x)) means the same in a prediction."""
    return Transform(lambda sketch: np.asarray(learn(sketch)).tolist(), None, 1, needs_sample)


def _quantile(
    probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = True, names: bool = True, type: int = 7
) -> Transform:
    if type != 7:
        raise SgdglmError("only R's default, type=7, is available")

    def learn(sketch: Sketch) -> np.ndarray:
        at = np.asarray(probs)
        return np.select([at == 0, at == 1], [sketch.low, sketch.high], sketch.quantiles(at))

    return _statistic(learn, needs_sample=True)


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "scale": _scale,
    "center": lambda: _scale(scale=False),
    "standardize": lambda center=True, rescale=True, ddof=0: _scale(center, rescale, ddof),
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
    "cr": lambda df: _regression_spline("cr", df),
    "cc": lambda df: _regression_spline("cc", df),
    "s": _smooth,
    "cut": _cut,
    "mean": lambda *, na_rm=True: _statistic(lambda sketch: sketch.mean),
    "sd": lambda *, na_rm=True: _statistic(lambda sketch: sketch.spread(sketch.mean)),
    "var": lambda *, na_rm=True: _statistic(lambda sketch: sketch.spread(sketch.mean) ** 2),
    "min": lambda *, na_rm=True: _statistic(lambda sketch: sketch.low),
    "max": lambda *, na_rm=True: _statistic(lambda sketch: sketch.high),
    "median": lambda *, na_rm=True: _quantile(0.5),
    "quantile": _quantile,
    "range": lambda *, na_rm=True: _statistic(lambda sketch: [sketch.low, sketch.high]),
    "sum": lambda *, na_rm=True: _statistic(lambda sketch: sketch.mean * sketch.count),
    "IQR": lambda na_rm=True: _statistic(
        lambda sketch: np.ptp(sketch.quantiles(np.array([0.25, 0.75]))), needs_sample=True
    ),
}
