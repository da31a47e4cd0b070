"""Formulas mean what they mean in R, and name their columns as formulaic does."""

import json
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, SgdglmWarning, sgdglm

R = json.loads((Path(__file__).parent / "r_formulas.json").read_text())
DATA, NEW = pd.DataFrame(R["data"]), pd.DataFrame(R["new"])
WIDER = DATA.assign(h=np.tile(["u", "v"], 30), flag=DATA.z > 0, **{"my col": DATA.x**2})
CUTOFF = 4


def exact(formula, data=WIDER):
    return sgdglm(formula, data, tol=1e-8)


def assert_same(first, second):
    np.testing.assert_allclose(first.params, second.params, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("right", R["cases"])
def test_coefficients_and_predictions_are_rs(right):
    fit, case = exact(f"y ~ {right}", DATA), R["cases"][right]
    np.testing.assert_allclose(fit.params, case["coef"], rtol=1e-6)
    if case["predicted"]:
        np.testing.assert_allclose(fit.predict(NEW), case["predicted"], rtol=1e-6)


@pytest.mark.parametrize(
    "right",
    [
        *("g * h", "g:h", "0 + g:h", "x:g", "g:x + x", "0 + x + g + h", "g * h * x", "g / h"),
        *("0 + x:g + h", "(x + z + g)**2", "g + g:h:x", "x * z + z:g", "x:z + x:z:g", "flag * x"),
        *("C(k)", "C(g, Treatment('b'))", "C(g, contr.treatment(base='c')) * x", "C(flag)"),
        *("C(g, contr.sum)", "C(g, Sum) * h", "0 + C(g, contr.sum)", "C(g, contr.helmert)"),
        *("C(g, contr.poly)", "C(g, levels=['c', 'b', 'a'])", "`my col` + `my col`:g"),
        *("np.log(x)", "log(`my col`)", "Q('my col')", "{x*z}", "I(x**2)", "center(x)"),
        *("poly(x,2):g", "bs(x, df=4)", "scale(x)"),
    ],
)
def test_columns_are_formulaics(right):
    matrix = formulaic.model_matrix(right, WIDER)
    fit = exact(f"y ~ {right}")
    assert list(fit.params.index) == list(matrix.columns)
    np.testing.assert_allclose(fit.params, np.linalg.lstsq(matrix, WIDER.y)[0], rtol=1e-6)


def test_a_power_keeps_its_name_as_typed():
    assert list(exact("y ~ I(2*k^2 + 1)").params.index) == ["Intercept", "I(2*k^2 + 1)"]


def test_cut_labels_its_intervals_as_r_does():
    names = exact("y ~ 0 + cut(k, 3)").params.index
    assert [name.removeprefix("cut(k, 3)") for name in names] == [
        "[(0.994,3]]",
        "[(3,5]]",
        "[(5,7.01]]",
    ]


@pytest.mark.parametrize("left", ["scale(y)", "y / k", "log(y + 10)"])
def test_the_dot_leaves_out_what_the_response_is_made_of(left):
    fit = exact(f"{left} ~ .", DATA[["y", "x"] + ["k"] * ("k" in left)])
    assert list(fit.params.index) == ["Intercept", "x"]


@pytest.mark.parametrize(
    ("formula", "plain", "column"),
    [
        ("y / k ~ x", "v ~ x", DATA.y / DATA.k),
        ("y ~ exp10(z)", "y ~ v", 10**DATA.z),
        ("y ~ I(x - mean(x))", "y ~ v", DATA.x - DATA.x.mean()),
        ("y ~ I(x > CUTOFF)", "y ~ v", DATA.x > CUTOFF),
        ("y ~ x.clip(2, 5)", "y ~ v", DATA.x.clip(2, 5)),
    ],
)
def test_an_expression_is_its_column(formula, plain, column):
    assert_same(exact(formula), exact(plain, DATA.assign(v=column)))


def test_cr_is_not_collinear_with_the_intercept():
    matrix = formulaic.model_matrix("0 + cr(x, df=4)", DATA)
    fitted = matrix.to_numpy() @ np.linalg.lstsq(matrix, DATA.y)[0]
    np.testing.assert_allclose(exact("y ~ cr(x, df=4)").fittedvalues, fitted, atol=1e-8)


def test_the_callers_functions_and_constants_are_kept_for_predictions():
    def fit_with(knot):
        def hinge(x, at):
            return np.maximum(x - at, 0)

        return sgdglm("y ~ hinge(x, at=knot)", DATA, tol=1e-8)

    plain = exact("y ~ pmax(x - 4, 0)")
    np.testing.assert_allclose(fit_with(4).predict(NEW), plain.predict(NEW))


@pytest.mark.parametrize("name", ["family", "seed", "options"])
def test_the_packages_own_locals_are_not_captured(name):
    with pytest.raises(SgdglmError, match=f"Unknown column '{name}'"):
        sgdglm(f"y ~ I(x * {name})", DATA)


def test_a_column_does_not_hide_a_function():
    data = DATA.assign(C=DATA.g, log=DATA.x)
    assert_same(exact("y ~ C(C) + log(log)", data), exact("y ~ g + log(x)"))


def test_column_labels_need_not_be_text():
    data = pd.DataFrame(DATA[["y", "x", "z"]].to_numpy())
    assert_same(exact("`0` ~ .", data), exact("y ~ x + z"))
    fit = exact("`0` ~ `2`", data)
    assert list(fit.params.index) == ["Intercept", "2"]
    np.testing.assert_allclose(fit.predict(data), exact("y ~ z").fittedvalues)


def test_a_function_of_other_rows_warns_in_a_prediction():
    with pytest.warns(SgdglmWarning, match="depends on other rows"):
        exact("y ~ I(x - x.mean())").predict(NEW)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "expected '~'"),
        ("~ x", "needs a response"),
        ("y ~ x +", "found the end"),
        ("y ~ log(x", "expected '\\)'"),
        ("y ~ my col", "backticks"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ x:(1 | g)", "part of an interaction"),
        ("y ~ y + x", "also on the right"),
        ("y ~ sqr(x)", "Did you mean 'sqrt'"),
        ("y ~ . - kk", "Did you mean 'k'"),
        ("y ~ log(g)", r"'log\(g\)'.*needs numbers"),
        ("y ~ I(k == 'a')", "compares numbers with text"),
        ("y ~ poly(k, 7)", "7 distinct values"),
        ("y ~ poly(x, z)", "one column"),
        ("y ~ poly()", r"poly\(\)"),
        ("y ~ ns(x, dff=3)", "dff"),
        ("y ~ relevel(g, 'bb')", "Did you mean 'b'"),
        ("y ~ C(g, Treatment('q'))", "contrast"),
        ("y ~ x:offset(z)", "offset can't"),
        ("y ~ x + offset(g)", "needs numbers"),
        ("y ~ x + offset(cbind(x, z))", "one column"),
        ("y ~ I(3)", "a value for each"),
        ("y ~ I(x - min(x, 0))", r"min\(x, 0\)"),
        ("y ~ relevel(factor(k - 1), 2)", "ref='2' or ref='1'"),
        ("y ~ factor(g, labels=c(1, 2, 3))", "needs levels="),
        ("y ~ I(x * 1e-170)", "too small"),
    ],
)
def test_a_bad_formula_says_what_is_wrong(formula, message):
    with pytest.raises(SgdglmError, match=message):
        exact(formula)
