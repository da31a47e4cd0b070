import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, sgdglm


def test_f_is_statsmodels(data):
    text = "x1 = 3 * x2, Intercept = 0.1"
    ours, theirs = sgdglm("y ~ x1 + x2", data, tol=1e-6), smf.ols("y ~ x1 + x2", data).fit()
    found, known = ours.wald_test(text), theirs.f_test(text)
    assert (found.statistic, found.pvalue) == pytest.approx((known.fvalue, known.pvalue), rel=1e-4)
    assert (found.df, found.df_denom) == (2, 1997)


@pytest.mark.parametrize("method", ["natural", "implicit"])
@pytest.mark.parametrize(
    ("text", "matrix", "values"),
    [
        ("x1", [[0, 1, 0, 0, 0, 0]], 0),
        ("g[T.b c] = g[T.d, e=f] = -1e-1", [[0, 0, 0, 1, -1, 0], [0, 0, 0, 0, 1, 0]], [0, -0.1]),
        ("(I(x2 - 1) + x1:I(x2 - 1)) / 2 == .05", [[0, 0, 1, 0, 0, 1]], 0.1),
        (["`x1`*2 - 1 = -Intercept", "g[T.b c]"], [[1, 2, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]], [1, 0]),
    ],
)
def test_chi_square_from_text_and_from_a_matrix(data, method, text, matrix, values):
    fit = sgdglm("k ~ x1 * I(x2 - 1) + g", data, "poisson", method=method)
    r = np.array(matrix)
    gap = r @ fit.params - values
    known = gap @ np.linalg.solve(r @ fit.cov_params().to_numpy() @ r.T, gap)
    for hypothesis in (text, (matrix, values)):
        found = fit.wald_test(hypothesis)
        assert (found.statistic, found.pvalue) == pytest.approx(
            (known, stats.chi2.sf(known, len(r)))
        )


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x11 = 0", "'x11'. Did you mean 'x1'"),
        ("g[T.b d]", r"Did you mean 'g\[T.b c\]'"),
        ("x1 * x2", "not linear"),
        ("x1 / 0", "divides by zero"),
        ("x1 =", "missing"),
        ("x1 x2", "operator"),
        ("(x1", "bracket"),
        ("", "missing"),
        ("x1 = 0, 2 * x1 = 1", "repeats or contradicts"),
        ("1 = 1", "no coefficient"),
        (np.eye(2), "5 columns"),
        (None, "5 columns"),
    ],
)
def test_bad_hypotheses(data, hypothesis, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("y ~ x1 + x2 + g", data).wald_test(hypothesis)


@pytest.mark.parametrize("method", ["natural", "implicit"])
@pytest.mark.parametrize("names", [None, ["g[T.b c]", "Intercept"], ["x2", "x1"], ["x1"]])
def test_a_regions_edge(data, method, names):
    fit = sgdglm("y ~ x1 + x2 + g", data, method=method)
    region, names = fit.conf_region(names, alpha=0.1), names or list(fit.params.index)
    q, way = len(names), np.random.default_rng(0).normal(size=len(names))
    squared = way @ np.linalg.solve(fit.cov_params().loc[names, names], way)
    edge = way * np.sqrt(q * stats.f.isf(0.1, q, fit.df_resid) / squared)
    assert region.contains((fit.params[names] + 0.999 * edge)[::-1]) is True
    assert region.contains((fit.params[names] + 1.001 * edge).tolist()) is False
    for point in ([0.0] * (q + 1), {"nothing": 1}):
        with pytest.raises(SgdglmError, match="The point"):
            region.contains(point)


def test_a_scalar_rate_forms_no_matrix():
    rng, p = np.random.default_rng(0), 500
    d = pd.DataFrame(rng.normal(size=(10_000, p + 1))).add_prefix("x")
    fit = sgdglm("x0 ~ .", d, method="implicit")
    estimates = fit.params
    tracemalloc.start()
    assert fit.conf_region().contains(estimates)
    assert fit.wald_test("x1").pvalue == pytest.approx(fit.pvalues["x1"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * p * p / 4


def test_a_column_far_from_zero(data):
    data["t"] = 1.7e9 + 100 * data.x1
    far, near = (sgdglm(f"y ~ {x}", data, tol=1e-6) for x in ("t", "x1"))
    assert far.wald_test(np.eye(2)).statistic == pytest.approx(near.wald_test(np.eye(2)).statistic)


def test_fits_that_have_no_joint_test(data):
    for method, why in {"averaged": "Random scaling", "adagrad": "no intervals"}.items():
        fit = sgdglm("y ~ x1", data, method=method)
        for ask in (fit.wald_test, fit.conf_region):
            with pytest.raises(SgdglmError, match=why):
                ask("x1")
    data = data.assign(twin=2 * data.x1, none=(data.k == 0) & (data.x1 > 1))
    with pytest.warns(SgdglmWarning):
        fit = sgdglm("k ~ x1 + twin + none", data, "poisson")
    for ask in (fit.wald_test, fit.conf_region):
        for name, why in {"twin": "aliased", "none": "separated"}.items():
            with pytest.raises(SgdglmError, match=f"'{name}', which is {why}"):
                ask(name)
    assert fit.wald_test("x1").pvalue == pytest.approx(fit.pvalues["x1"])
    assert list(fit.conf_int(method="profile")["lower"].isna()) == [False, False, True, True]


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}])
def test_whole_terms(data, options):
    data["t"], data["many"] = 1.7e9 + 100 * data.x1, np.arange(len(data)) % 150
    fit = sgdglm("k ~ g * x2 + factor(many) + t", data, "poisson", **options)
    for text, start in {"g": "g[", "x2 : g": "g[", "many": "factor", "g, g:x2": "g["}.items():
        names = [name for name in fit.params.index if name.startswith(start)]
        names = [name for name in names if "," in text or (":" in name) == (":" in text)]
        found, known = fit.wald_test(text), fit.wald_test(names)
        assert (found.statistic, found.df) == (pytest.approx(known.statistic), len(names))
    squared = fit.wald_test((np.eye(len(fit.params)), 1.01 * fit.params)).statistic
    edge = 0.01 * fit.params * np.sqrt(stats.chi2.isf(0.05, len(fit.params)) / squared)
    assert [fit.conf_region().contains(fit.params + s * edge) for s in (0.999, 1.001)] == [1, 0]


def test_a_whole_term_leaves_out_its_aliased_columns(data):
    with pytest.warns(SgdglmWarning, match="Aliased"):
        fit = sgdglm("y ~ I(g == 'a') + g", data)
    assert fit.wald_test("g").df == 1


def test_contrasts_are_the_coefficients_of_another_coding(data):
    fit, nested = (
        sgdglm(f"k ~ {terms}", data, "poisson", tol=1e-6) for terms in ("g * x1", "g / x1")
    )
    found = fit.contrast({"a": "x1", "b": "x1 + g[T.b c]:x1"}, exponentiate=True)
    assert list(found) == list(fit.tidy()) and found.term.tolist() == ["a", "b"]
    assert_allclose(found.iloc[:, 1:], nested.tidy(exponentiate=True).iloc[3:5, 1:], rtol=1e-3)


@pytest.mark.parametrize("names", [[{}], {}, [1, [2, 3]], np.eye(2), 3])
def test_bad_names_for_a_region(data, names):
    with pytest.raises(SgdglmError):
        sgdglm("y ~ x1", data).conf_region(names)


def test_a_model_can_give_each_coefficient_its_own_df(data, monkeypatch):
    fit = sgdglm("y ~ x1", data[:30])
    own = np.array([3.5, 9.0])
    df = staticmethod(lambda _, contrasts: own if contrasts is None else own[1:])
    monkeypatch.setattr(type(fit._fitted.model), "df", df)
    table = fit.tidy()
    assert_allclose(table.pvalue, 2 * stats.t.sf(abs(table.statistic), own))
    assert_allclose(table.upper - table.estimate, stats.t.ppf(0.975, own) * table.se)
    assert fit.contrast("x1").pvalue[0] == pytest.approx(table.pvalue[1])
