"""Expressions have R's values, whatever the column's type and however the rows are split."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sgdglm import SgdglmError, sgdglm
from sgdglm._design.expressions.decimals import as_written
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import bind
from sgdglm._design.formula.syntax import as_typed
from sgdglm._design.reading.chunk import read_chunk

R = json.loads((Path(__file__).parent / "r_expressions.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("right", R["cases"])
def test_coefficients_are_rs(right):
    fit, case = sgdglm(f"y ~ {right}", DATA, tol=1e-8), R["cases"][right]
    assert [fit.nobs] == case["nobs"]
    assert_allclose(fit.params, case["coef"], rtol=1e-6, atol=1e-9)


def above(z, at):
    return z > at


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "right",
    [
        *("I(z > 0.2)", "I(0.7 <= z)", "I(z == 0.3)", "I(z %in% c(0.1, 0.7))", "I(abs(-z) > 0.2)"),
        *("floor(10 * z)", "round(z / 2, 1)", "cut(z, c(0, 0.2, 0.3, 1))", "I(z >= median(z))"),
        *("cut(z, quantile(z, 0:2 / 2), include.lowest=TRUE)", "factor(z, levels=c(0.3, 0.1))"),
        *("I(as.character(z) == '0.2')", "z.between(0.2, 0.3)", "above(z, 0.2)", "cut(z, 3)"),
    ],
)
def test_a_float32_meets_a_threshold_as_the_decimal_that_it_stands_for(right, dtype):
    data = DATA[:35].assign(z=[0.1, 0.2, 0.3, 0.7, 0.9] * 7)
    narrow, wide = (sgdglm(f"y ~ {right}", d, tol=1e-8) for d in (data.astype({"z": dtype}), data))
    assert_allclose(narrow.params, wide.params, rtol=1e-5)


def test_the_decimal_behind_a_float32_is_the_one_that_it_prints_as():
    values = np.random.default_rng(0).lognormal(0, 3, 2000).astype(np.float32)
    assert_array_equal(as_written(values), [float(str(value)) for value in values])


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64"])
@pytest.mark.parametrize(
    "right",
    [
        *("I(id == 9007199254740993)", "I(id %in% c(9007199254740993, 5))", "I(id %% 2)"),
        *("I(id == '9007199254740993')", "I(id - 9007199254740992 == 1)"),
    ],
)
def test_long_ids_are_not_rounded(right, dtype):
    data = DATA.assign(id=(2**53 + DATA.k - 1).astype(dtype))
    assert_allclose(sgdglm(f"y ~ {right}", data).params, sgdglm("y ~ I(k == 2)", data).params)


@pytest.mark.parametrize("name", ["आयु", "อายุ", "e\u0301te\u0301", "می\u200cروم"])
def test_a_name_may_have_combining_marks(name):
    data, wanted = DATA.rename(columns={"x": name}), sgdglm("y ~ x + log(x)", DATA).params
    for typed in (name, unicodedata.normalize("NFC", name)):
        assert_allclose(sgdglm(f"y ~ {typed} + log({typed})", data).params, wanted)


@pytest.mark.parametrize("name", ["x", "a.b", "or", "not in", "1", "1a", ".", "a b", "a`b", " a"])
def test_a_name_as_typed_reads_back(name):
    assert bind(f"y ~ {as_typed(name)}", ["y", name, "other"], {}).columns() == [name, "y"]


def test_two_variables_never_share_a_name():
    with pytest.raises(SgdglmError, match="both be named"):
        sgdglm("y ~ log(x) + `log(x)`", DATA.assign(**{"log(x)": DATA.k}))


def middle(x):
    return x.mean()


def capped(x):
    return x.clip(upper=x.nlargest(2).min())


def running(x):
    return x.cumsum()


def relative(x):
    return x / x.max()


def across_rows(right):
    x = np.random.default_rng(0).lognormal(size=3000)
    data = pd.DataFrame({"y": x, "x": x, "one": 1.0, "g": ["a", "b"] * 1500, "gappy": x})
    data.loc[2901, "gappy"] = np.nan
    return bool(read_chunk(Scope(bind(f"y ~ {right}", data, globals()), data))[1].across_rows)


@pytest.mark.parametrize(
    "right",
    [
        *("x.fillna(x.mean())", "x.ffill()", "I(x - np.median(x))", "I(x %in% gappy)"),
        *("gappy.fillna(middle(gappy))", "running(one)", "capped(x)", "relative(one)"),
        *("x.groupby(g).transform('mean')", "g.astype('category').cat.codes", "I(x - x[0])"),
    ],
)
def test_a_function_of_other_rows_is_found_wherever_it_shows(right):
    assert across_rows(right)


@pytest.mark.parametrize(
    "right",
    [
        "np.log(gappy)",
        "gappy.fillna(0)",
        "g.str.count('a')",
        "above(gappy, 1)",
        "np.max([x, one], 0)",
    ],
)
def test_a_function_of_its_own_row_is_not_taken_for_one(right):
    assert not across_rows(right)


@pytest.mark.parametrize("role", ["weights", "freq_weights"])
@pytest.mark.parametrize("formula", ["I(k / n) ~ x", "k ~ log(n)", "k ~ x + offset(log(n))"])
def test_a_row_of_no_weight_is_not_judged(formula, role):
    data = pd.DataFrame({"k": [1, 0, 2, 3], "n": [4, 0, 5, 6], "x": [1, 2, 3, 4]})
    chunk, scan = read_chunk(Scope(bind(formula, data, {}, **{role: "n"}), data))
    assert (chunk.rows.tolist(), scan.zero_weight, scan.incomplete) == ([0, 2, 3], 1, 0)
