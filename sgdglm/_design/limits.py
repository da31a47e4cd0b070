"""The sizes past which input is refused at once, as docs/limits.md states, or would be rounded."""

from typing import Any

FORMULA_CHARACTERS = 2_000_000  # 100,000 terms with names of 17 characters
NESTING = 100  # brackets and operators within one another; Python's stack allows about 150
COEFFICIENTS = 100_000
LEVELS = 10_000  # past this, a factor is nearly always an ID column
ABSORBED_LEVELS = 50_000_000  # of all the factors after the bar together
FREQUENCY = 10**15  # of one row; a float can't count much further
BASIS_COLUMNS = 1_000  # of one spline or polynomial, which is held as a dense matrix
INTERACTION_ORDER = 8  # factors in one term: finding its full-rank coding takes 2ᵏ steps
MATRIX_COEFFICIENTS = 10_000  # for methods that hold a p×p matrix, here 800 MB

EXACT = 2**53  # past this, float64 can't hold every integer, and so would merge neighbouring IDs


def has_long(numbers: Any) -> bool:
    """Whether any of them is too large for float64 to tell from the next integer."""
    return bool(((numbers >= EXACT) | (numbers <= -EXACT)).any())
