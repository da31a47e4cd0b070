"""How numbers are written in a table.

Rows share a number of decimals, as in print. A row too small or too large for that is given in
units of a power of ten.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_SE_DIGITS = 2  # the table has the decimals to show this many digits of each standard error
_FEWEST_DECIMALS, _MOST_DECIMALS = 3, 5
_MOST_DIGITS = 6  # before and after the point together
# A row whose error needs more decimals is rescaled if its estimate is also below this.
_SMALL = 0.01


def _magnitude(x: float) -> int:
    return math.floor(math.log10(abs(x)))


def _needed(estimate: float, se: float) -> int:
    """The decimals that a row needs. Without an error, those for three digits of its estimate."""
    if 0 < se < math.inf:
        return _SE_DIGITS - 1 - _magnitude(se)
    return _SE_DIGITS - _magnitude(estimate) if 0 < abs(estimate) < math.inf else 0


def power_of(estimate: float, se: float) -> int:
    """The power of ten in whose units a row is written."""
    size = max((abs(x) for x in (estimate, se) if math.isfinite(x)), default=0)
    tiny = 0 < size < _SMALL and _needed(estimate, se) > _MOST_DECIMALS
    return _magnitude(size) if tiny or size >= 10**_MOST_DIGITS else 0


def shared_decimals(rows: Iterable[tuple[float, float]]) -> int:
    """For rows of an estimate and its error, already in their units."""
    return min(max([_FEWEST_DECIMALS, *(_needed(*row) for row in rows)]), _MOST_DECIMALS)


def row_decimals(estimate: float, se: float, shared: int) -> int:
    size = max((abs(x) for x in (estimate, se) if math.isfinite(x)), default=0)
    return max(0, min(shared, _MOST_DIGITS - 1 - _magnitude(max(size, 1))))


def _scientific(x: float, decimals: int = 1) -> str:
    mantissa, exponent = f"{x:.{decimals}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def fixed(x: float, decimals: int, positive: bool = False) -> str:
    """A `positive` number, such as a standard error, is never rounded to zero."""
    if not math.isfinite(x):
        return "" if math.isnan(x) else str(x)
    if abs(x) >= 10 ** (_MOST_DIGITS + 1) or (positive and 0 < x < 10**-decimals):
        return _scientific(x)
    return f"{x:z.{decimals}f}"


def statistic(x: float) -> str:
    if math.isfinite(x) and abs(x) >= 10**_MOST_DIGITS:
        return _scientific(x)
    return fixed(x, 2 if abs(x) < 100 else 1 if abs(x) < 1000 else 0)


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def distance(x: float) -> str:
    """In standard errors, where a thousandth is as good as none."""
    return "under 0.001" if x < 0.001 else f"{x:.3f}" if x < 1 else f"{x:,.1f}"


def figure(x: float) -> str:
    """A deviance or the like."""
    if not math.isfinite(x):
        return "undefined" if math.isnan(x) else str(x)
    return f"{x:,.2f}" if 100 <= abs(x) < 1e12 else f"{x:.5g}"


def total(x: float) -> str:
    """A deviance or the like in a table of models, where only differences of 0.1 matter."""
    if not math.isfinite(x):
        return ""
    if abs(x) >= 1e9 or 0 < abs(x) < _SMALL:
        return _scientific(x, 3)
    return f"{x:,.1f}" if abs(x) >= 10 else f"{x:.3f}"


class Interval(NamedTuple):
    """An estimate with its limits, which are NaN if it has none."""

    estimate: float
    lower: float
    upper: float
    is_ratio: bool
    se: float | None = None  # if it is to be shown in place of the limits

    @property
    def decimals(self) -> int:
        """Enough for two digits of the width or the error, and of a ratio however small."""
        needed = _needed(self.estimate, self.upper - self.lower if self.se is None else self.se)
        if self.is_ratio and 0 < self.estimate < math.inf:
            return max(needed, _SE_DIGITS - 1 - _magnitude(self.estimate))
        return needed


def written(row: Sequence[Interval]) -> list[tuple[str, str]]:
    """Each estimate and its interval or error as text. A row shares its decimals where it can."""
    wanted = [max(cell.decimals, 2 if cell.is_ratio else _FEWEST_DECIMALS) for cell in row]
    shared = max((count for count in wanted if count <= _MOST_DECIMALS), default=_MOST_DECIMALS)
    return [_written(cell, shared) for cell in row]


def _written(cell: Interval, shared: int) -> tuple[str, str]:
    size = abs(cell.estimate) if 0 < abs(cell.estimate) < math.inf else 1.0
    if size >= 10**_MOST_DIGITS or (cell.decimals > _MOST_DECIMALS and size < _SMALL):
        digits = min(max(_magnitude(size) + cell.decimals, 1), _MOST_DIGITS)
        texts = [_scientific(x, digits) if math.isfinite(x) else fixed(x, 0) for x in cell[:3]]
        se = _scientific(cell.se) if cell.se and math.isfinite(cell.se) else "0"
    else:
        room = 3 - _magnitude(max(size, 1))  # four digits in all, unless the interval needs more
        decimals = min(max(min(shared, room), cell.decimals, 0), _MOST_DIGITS + 2)
        texts = [fixed(x, decimals, positive=cell.is_ratio) for x in cell[:3]]
        se = fixed(cell.se or 0, decimals, positive=True)
    if cell.se is not None:
        return texts[0], f"({se})" if math.isfinite(cell.se) else ""
    return texts[0], f"[{texts[1]}, {texts[2]}]" if texts[1] else ""
