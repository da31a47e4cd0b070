"""An absorbed fit is the fit with dummies, on the rows that it keeps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import kept_rows, panel

from sgdglm import SgdglmWarning, families, sgdglm

# The response, the ends of its range that only an infinite effect fits, and the options.
MODELS = {
    "linear": ("real", (), {"weights": "w"}),
    "poisson": ("count", (0,), {"family": "poisson", "offset": "z"}),
    "quasipoisson": ("count", (0,), {"family": "quasipoisson", "weights": "w"}),
    "logit": ("event", (0, 1), {"family": "binomial"}),
    "probit": ("event", (0, 1), {"family": "binomial", "link": "probit"}),
    "cloglog": ("event", (0, 1), {"family": "binomial", "link": "cloglog"}),
    "gamma": ("cost", (), {"family": "gamma"}),
    "gamma, log": ("cost", (), {"family": "gamma", "link": "log", "weights": "w"}),
    "gamma, identity": ("cost", (), {"family": "gamma", "link": "identity"}),
    "inverse gaussian": ("cost", (), {"family": "inverse_gaussian", "link": "log"}),
    "gaussian, log": ("cost", (), {"link": "log"}),
    "tweedie": ("visits", (0,), {"family": families.tweedie(1.4)}),
    "negative binomial": ("visits", (0,), {"family": "negative_binomial"}),
}


def both_fits(data, response, ends, factors, terms="x + z + kind", **options):
    fit = sgdglm(f"{response} ~ {terms} | {' + '.join(factors)}", data, **options)
    kept = kept_rows(data, factors, response, ends)
    dummies = " + ".join(f"factor({factor})" for factor in factors)
    return fit, sgdglm(f"{response} ~ {terms} + {dummies}", kept, **options, tol=1e-4)


def assert_same(fit, expected):
    names = fit.params.index
    assert fit.converged
    assert (fit.nobs, fit.df_resid) == (expected.nobs, expected.df_resid)
    assert ((fit.params - expected.params[names]).abs() < 0.01 * fit.bse).all()
    np.testing.assert_allclose(fit.bse, expected.bse[names], rtol=2e-3)
    for figure in ("deviance", "null_deviance", "dispersion", "llf", "aic"):
        np.testing.assert_allclose(getattr(fit, figure), getattr(expected, figure), rtol=2e-4)


@pytest.mark.parametrize("name", MODELS)
def test_every_family(name):
    response, ends, options = MODELS[name]
    fit, expected = both_fits(panel(), response, ends, "abc", **options)
    assert_same(fit, expected)
    assert list(fit.params.index) == ["x", "z", "kind[T.v]", "kind[T.w]"]
    assert (fit.theta or 0) == pytest.approx(expected.theta or 0, rel=1e-3)
    pd.testing.assert_series_equal(fit.fittedvalues, expected.fittedvalues, rtol=2e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The scores cancel.*factor")
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    name=st.sampled_from(["linear", "poisson", "gamma, log"]),
    factors=st.sampled_from(["a", "ba", "ab", "cab"]),
    errors=st.sampled_from(
        [{}, {"cov_type": "HC0"}, {"cov_type": "HC1"}, {"cluster": "region"}, {"cluster": "a"}]
    ),
)
def test_random_models(seed, name, factors, errors):
    response, ends, options = MODELS[name]
    assert_same(*both_fits(panel(seed), response, ends, factors, "x * kind", **options, **errors))


@pytest.mark.filterwarnings("ignore:Two-way clustering gives a negative.*factor")
@pytest.mark.filterwarnings("ignore:The scores cancel.*factor")
def test_two_way_clusters():
    options = {"family": "poisson", "cluster": ["a", "region"]}
    fit, expected = both_fits(panel(), "count", (0,), "ab", "x + z", **options)
    assert_same(fit, expected)
    np.testing.assert_allclose(fit.conf_int(), expected.conf_int().loc[["x", "z"]], atol=1e-3)


@pytest.mark.parametrize(("cluster", "counted"), [("a", "b"), ("region", "ab")])
def test_hc1_leaves_out_the_effects_nested_in_a_cluster(cluster, counted):
    data = kept_rows(panel(), "ab")
    plain = sgdglm("real ~ x | a + b", data, cluster=cluster)
    fit = sgdglm("real ~ x | a + b", data, cluster=cluster, cov_type="HC1")
    n, k = len(data), 2 + sum(data[factor].nunique() - 1 for factor in counted)
    assert fit.bse["x"] == pytest.approx(plain.bse["x"] * np.sqrt((n - 1) / (n - k)))


def test_trials_are_not_single_rows_of_one_end():
    data = panel().assign(share=lambda data: data["wins"] / 5)
    fit = sgdglm("cbind(wins, losses) ~ x | a + b", data, "binomial")
    kept = kept_rows(data, "ab", "share", (0, 1))
    assert_same(fit, sgdglm("cbind(wins, losses) ~ x + C(a) + C(b)", kept, "binomial", tol=1e-4))


@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC1"}, {"cluster": "a"}])
def test_frequencies_are_repeated_rows(errors):
    data = panel()
    repeated = data.loc[data.index.repeat(data["times"])]
    fit = sgdglm("count ~ x | a + b", data, "poisson", freq_weights="times", **errors)
    assert_same(fit, sgdglm("count ~ x | a + b", repeated, "poisson", **errors))


def test_no_terms_before_the_bar():
    data = kept_rows(panel(), "ab", "count", (0,))
    fit = sgdglm("count ~ 1 | a + b", data, "poisson")
    assert len(fit.params) == 0
    assert_same(fit, sgdglm("count ~ factor(a) + factor(b)", data, "poisson"))


def test_a_maximum_on_the_edge_of_the_range():
    data = kept_rows(panel(), "ab")
    with pytest.warns(SgdglmWarning, match="on the edge"):
        fit = sgdglm("count ~ x | a + b", data, "poisson", link="identity")
    with pytest.warns(SgdglmWarning, match="on the edge"):
        expected = sgdglm("count ~ x + factor(a) + factor(b)", data, "poisson", link="identity")
    assert fit.deviance == pytest.approx(expected.deviance, abs=1e-3)
    assert fit.params["x"] == pytest.approx(expected.params["x"], abs=0.01 * expected.bse["x"])


def test_columns_of_any_scale_and_nearly_collinear_ones():
    data = panel().assign(year=lambda data: 2000 + 5 * data["z"])
    terms = "I(1e-6 * x) + I(1e9 + 100 * hours) + year + I(year^2) + I(year^3)"
    assert_same(*both_fits(data, "count", (0,), "ab", terms, family="poisson"))
