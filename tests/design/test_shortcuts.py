"""The quick ways to read a formula and a column give what the general ways do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import bind
from sgdglm._design.formula.syntax import parse
from sgdglm._design.reading.levels import encode
from sgdglm._design.reading.plain_columns import plain_factor, stored_arrays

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


def _frames():
    values = np.random.default_rng(0).random((30, 60))
    whole = pd.DataFrame(values).add_prefix("x").copy()
    split, apart = (
        whole.copy(),
        {name: column.to_numpy(copy=True) for name, column in whole.items()},
    )
    split["x25"] = -split["x25"]
    return {
        "one matrix": whole,
        "by row": pd.DataFrame(values, columns=whole.columns, copy=False),
        "reversed": whole.iloc[::-1, ::-1],
        "one replaced": split,
        "two types": whole.astype(dict.fromkeys(whole.columns[20:40], "float32")),
        "apart": pd.DataFrame(apart, copy=False),
    }


@pytest.mark.parametrize("name", _frames())
def test_each_of_many_columns_is_read_where_it_lies(name):
    data = _frames()[name].assign(y=1.0)
    formula = bind("y ~ . - x41", list(data.columns), {})
    found = stored_arrays(Scope(formula, data), formula.variables)
    assert set(found) == set(data.columns) - {"y", "x41"}
    for column, array in found.items():
        assert_array_equal(array, data[column].to_numpy(), strict=True)
        assert np.shares_memory(array, data[column].to_numpy())
