"""How numbers are written in a table."""

import math
from collections.abc import Callable

_SE_DIGITS = 3  # a row is written to the place of its standard error's third digit
_MOST_DECIMALS, _MOST_DIGITS = 6, 7  # past these, scientific notation is shorter


def _magnitude(x: float) -> int:
    return math.floor(math.log10(abs(x)))


def row_format(estimate: float, se: float) -> Callable[[float], str]:
    """One format for an estimate, its error and its interval, so that their digits compare."""
    if not (0 < se < math.inf and math.isfinite(estimate)):
        return lambda x: "" if math.isnan(x) else f"{x:.5g}"
    size = _magnitude(max(abs(estimate), se))
    decimals = max(0, min(_SE_DIGITS - 1 - _magnitude(se), _MOST_DIGITS - 1 - size))
    fixed = size < _MOST_DIGITS and decimals <= _MOST_DECIMALS + (size > -5)
    decimals = min(decimals, _MOST_DECIMALS)

    def write(x: float) -> str:
        if math.isnan(x):
            return ""
        if fixed and abs(x) < 10**_MOST_DIGITS and (x != se or se >= 10**-decimals):
            return f"{x:z.{decimals}f}"
        return f"{x:.2e}"

    return write


def statistic(x: float) -> str:
    return "" if math.isnan(x) else f"{x:z.2f}" if abs(x) < 1000 else f"{x:.3g}"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def figure(x: float) -> str:
    """A deviance or the like."""
    if not math.isfinite(x):
        return "undefined" if math.isnan(x) else str(x)
    return f"{x:,.2f}" if 100 <= abs(x) < 1e12 else f"{x:.5g}"
