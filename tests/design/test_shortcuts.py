"""The quick ways to read a formula and a column give what the general ways do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sgdglm._design.formula.syntax import parse
from sgdglm._design.reading.levels import encode
from sgdglm._design.reading.plain_columns import plain_factor

PICKS = np.random.default_rng(0).integers(0, 6, 12_000)
SHORT = np.array(["", "a", "a\0", "\0a", "é", "seven77"], dtype=object)[PICKS]
ARROW = pd.Series(SHORT, dtype="string[pyarrow]")
COLUMNS = {
    "shared": pd.Series(SHORT, dtype=object),
    "unshared": pd.Series([f"level {k}" for k in PICKS], dtype=object),
    "missing": pd.Series(np.array(["a", None, "b", np.nan, "c", "a"], object)[PICKS], dtype=object),
    "integers": pd.Series(PICKS * 2**60 - 3),
    "narrow integers": pd.Series(PICKS - 3, dtype="int8"),
    "arrow": ARROW,
    "arrow in pieces": pd.concat([ARROW[7:5000], ARROW[:0], ARROW[3:]]),
    "arrow, long": ARROW + "8",
    "arrow, missing": ARROW.mask(PICKS == 2),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_plain_factor_has_the_general_codes(name):
    column = COLUMNS[name]
    quick, general = plain_factor(column.values), encode(column)
    assert_array_equal(quick[0], general[0])
    pd.testing.assert_index_equal(quick[1].values, general[1].values)


def test_a_sum_of_names_is_parsed_as_any_formula_is():
    # A no-break space sends it the general way.
    assert parse(" y~a+ b_1\n+c ") == parse(" y~a+ b_1\n+c\u00a0")
