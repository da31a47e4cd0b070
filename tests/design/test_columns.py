"""However a column is stored, it gives the same fit, and the caller's frame stays as it was."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, sgdglm

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.integers(1, 100, 200).astype(float),
        "g": rng.choice(["a", "b", "c"], 200),
        "b": rng.random(200) < 0.5,
        "y": rng.integers(0, 9, 200).astype(float),
    }
)
FORMULA = "y ~ x * b + I(x * x) + log(x) + g + ifelse(g == 'a', scale(x), 0)"
NULLABLE = {
    "x": ["float32", "float16", "Int8", "Float64", "int32[pyarrow]", "double[pyarrow]", "object"],
    "y": ["float32", "UInt8", "int64[pyarrow]", "object", "Sparse[float]"],
    "g": ["object", "string", "string[pyarrow]", "large_string[pyarrow]", "category"],
    "b": ["boolean", "bool[pyarrow]", "object"],
}
TYPES = [(column, dtype) for column, dtypes in NULLABLE.items() for dtype in dtypes]


def assert_same(data, plain, formula=FORMULA):
    before = data.copy(deep=True)
    fit, expected = (sgdglm(formula, frame, tol=1e-8) for frame in (data, plain))
    pd.testing.assert_series_equal(fit.params, expected.params, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(data).loc[plain.index], expected.predict(plain))
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(("column", "dtype"), [*TYPES, ("x", "int8"), ("x", ">f8"), ("y", "uint8")])
def test_storage_types(column, dtype):
    assert_same(DATA.astype({column: dtype}), DATA)


@pytest.mark.parametrize(("column", "dtype"), TYPES)
def test_storage_types_with_missing_values(column, dtype):
    data = DATA.assign(**{column: DATA[column].astype(dtype).where(DATA.index != 3)})
    assert_same(data, DATA.drop(3), FORMULA.replace("scale(x)", "x"))


def test_decimals_are_numbers():
    assert_same(DATA.assign(x=[Decimal(x) for x in DATA.x]), DATA)


def test_products_of_small_integers_do_not_overflow():
    data = DATA.assign(x=DATA.x * 10**5, k=DATA.index * 10**5)
    narrow = data.astype({"x": "int32", "k": "int32"})
    assert_same(narrow, data, "y ~ x:k + I(x * x) + I(k^3) + np.square(k)")


def test_a_duplicate_index_with_a_missing_value():
    data = DATA.assign(x=DATA.x.where(DATA.index != 3)).set_axis(DATA.index // 2)
    fit = sgdglm("y ~ log(x) + g", data, weights=data.y + 1)
    plain = sgdglm("y ~ log(x) + g", DATA.drop(3), weights=DATA.y + 1)
    np.testing.assert_allclose(fit.params, plain.params)
    assert fit.fittedvalues.index.equals(data.index.delete(3))


def test_a_missing_value_under_scale_drops_only_its_row():
    data = DATA.assign(x=DATA.x.where(DATA.index != 3))
    assert_same(data, DATA.drop(3), "y ~ scale(x)")
    assert_same(data, DATA.drop(3), "y ~ bs(x, df=5)")


def test_unused_levels_get_no_column():
    data = DATA.assign(g=pd.Categorical(DATA.g, ["none", "a", "b", "other", "c"]))
    assert_same(data, DATA)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.date_range("2020-01-01", periods=200), r"'x' holds dates.*as.numeric\(x\)"),
        ([*range(199), "n/a"], "'x' is neither all numbers nor all text.*n/a"),
        (np.arange(200) * 1j, "'x'"),
        ([[1, 2]] * 200, "'x'"),
    ],
)
def test_a_column_that_is_neither_numbers_nor_labels(column, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("y ~ x", DATA.assign(x=column))


def test_dates_count_days_as_in_r():
    data = DATA.assign(x=pd.to_datetime(DATA.x, unit="D"))
    assert_same(data, DATA, "y ~ as.numeric(x)")


def test_two_columns_of_one_name():
    with pytest.raises(SgdglmError, match="more than one column named 'x'"):
        sgdglm("y ~ x", DATA[["y", "x", "x"]])


def test_text_gives_one_fit_whether_or_not_its_objects_are_shared():
    rng = np.random.default_rng(0)
    words = np.array(
        ["".join(w) for w in ("north", "south", "north", "east")] + [None, np.nan], "O"
    )
    shared = pd.Series(words[rng.integers(6, size=10_000)], dtype=object)[::2]
    own = pd.Series(["".join(w) if isinstance(w, str) else w for w in shared], shared.index, object)
    data = pd.DataFrame({"g": shared, "y": rng.normal(size=len(shared))})
    means = data.groupby("g")["y"].mean()
    for column in (shared, own):
        fit = sgdglm("y ~ g - 1", data.assign(g=column))
        assert fit.nobs == shared.count()
        np.testing.assert_allclose(fit.params, means, atol=0.01 * fit.bse.min())
