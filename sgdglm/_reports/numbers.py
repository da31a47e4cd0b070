"""How numbers are written in a table.

Rows share a number of decimals, as in print. A row too small or too large for that is given in
units of a power of ten.
"""

import math
from collections.abc import Iterable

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


def _scientific(x: float) -> str:
    mantissa, exponent = f"{x:.1e}".split("e")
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
