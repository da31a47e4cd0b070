"""Fits with random effects and smooths, by every route and through every method."""

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

from sgdglm import anova, load, sgdglm, table
from sgdglm._cli import main
from sgdglm._kernels import random_effects as kernels
from sgdglm._models.mixed import schur

matplotlib.use("Agg")
TERMS = "x + f + s(z) + (x | g) + (1 | h)"
FAMILIES = {
    "y": {"family": "gaussian"},
    "event": {"family": "binomial"},
    "count": {"family": "poisson"},
    "spread": {"family": "negative_binomial"},
    "positive": {"family": "gamma", "link": "log"},
}


def assert_same(found, wanted, shift=0):
    assert found.converged and wanted.converged
    np.testing.assert_allclose((found.params + shift - wanted.params) / wanted.bse, 0, atol=0.02)
    np.testing.assert_allclose(found.bse, wanted.bse, rtol=0.01)
    sds = (fit.variance_components().sd for fit in (found, wanted))
    np.testing.assert_allclose(*sds, rtol=0.02)


@pytest.mark.parametrize("route", ["csv", "parquet", "dask"])
def test_every_route_gives_the_same_fit(route, data, tmp_path):
    rows = dd.from_pandas(data, npartitions=3)
    if route != "dask":
        getattr(data, f"to_{route}")(rows := str(tmp_path / f"rows.{route}"), index=False)
    found, wanted = (
        sgdglm(f"count ~ {TERMS}", each, "poisson", weights="w", offset="z")
        for each in (rows, data)
    )
    assert_same(found, wanted)
    np.testing.assert_allclose(found.margins("f").estimate, wanted.margins("f").estimate, 1e-3)
    np.testing.assert_allclose(found.score(), wanted.score(), 1e-3)


@pytest.mark.parametrize("response", FAMILIES)
def test_frequencies_are_repeated_rows_and_an_offset_moves_a_slope(response, data):
    formula, options = f"{response} ~ {TERMS}", FAMILIES[response]
    found = sgdglm(formula, data, freq_weights="w", offset=data.x / 2, **options)
    wanted = sgdglm(formula, data.loc[data.index.repeat(data.w)], **options)
    assert_same(found, wanted, shift=0.5 * (found.params.index == "x"))


def distance(criterion, at):
    """Of Newton's step, in standard errors, by differences."""

    def gradient(x):
        return np.array([criterion(x + e) - criterion(x - e) for e in 1e-4 * np.eye(len(x))]) / 2e-4

    slope, hessian = gradient(at), optimize.approx_fprime(at, gradient, 1e-3)
    return np.sqrt(slope @ np.linalg.solve(hessian, slope))


def test_a_linear_fit_is_at_the_least_of_a_dense_reml_criterion(data):
    rows = data[:300]
    fit = sgdglm("y ~ x + (1 | g) + (1 | h)", rows, weights="w")
    x, y = np.c_[np.ones(len(rows)), rows.x], rows.y.to_numpy()
    parts = [*(np.equal.outer(*[rows[k].to_numpy()] * 2) for k in "gh"), np.diag(1 / rows.w)]

    def criterion(sd):
        covariance = np.tensordot(sd**2, parts, 1)
        solved = np.linalg.solve(covariance, np.c_[x, y])
        left = np.r_[-np.linalg.solve(x.T @ solved[:, :2], x.T @ solved[:, 2]), 1]
        logs = sum(np.linalg.slogdet(each)[1] for each in (covariance, x.T @ solved[:, :2]))
        return (logs + y @ solved @ left + (len(y) - 2) * np.log(2 * np.pi)) / 2

    sd = fit.variance_components().sd.to_numpy()
    assert fit.converged and distance(criterion, sd) < 0.01
    assert fit.llf == pytest.approx(-criterion(sd), abs=1e-3)


def test_a_logistic_fit_is_at_the_least_of_a_dense_laplace_criterion(data):
    fit, y = sgdglm("event ~ x + (1 | g) + (1 | h)", data, "binomial"), data.event.to_numpy()
    dummies = [pd.get_dummies(data[k]).to_numpy(float) for k in "gh"]

    def criterion(at):
        z = np.hstack([at[2] * dummies[0], at[3] * dummies[1]])
        u = np.zeros(z.shape[1])
        for _ in range(8):
            p = expit(at[0] + at[1] * data.x.to_numpy() + z @ u)
            curvature = (z.T * p * (1 - p)) @ z + np.eye(len(u))
            u += np.linalg.solve(curvature, z.T @ (y - p) - u)
        return (u @ u + np.linalg.slogdet(curvature)[1]) / 2 - stats.bernoulli.logpmf(y, p).sum()

    at = np.r_[fit.params, fit.variance_components().sd]
    assert fit.converged and distance(criterion, at) < 0.01
    assert fit.llf == pytest.approx(-criterion(at), abs=1e-3)


@pytest.fixture(scope="module")
def fit(data):
    return sgdglm(f"count ~ {TERMS}", data, "poisson")


def test_predictions_add_each_rows_effects(fit, data):
    by_g, by_h = (fit.random_effects()[k].loc[data[k]].reset_index() for k in "gh")
    own, fixed = (
        fit.predict(type="link"),
        fit.predict(data[["x", "f", "z"]], type="link", random=False),
    )
    np.testing.assert_allclose(own - fixed, by_g.Intercept + by_g.x * data.x + by_h.Intercept)
    np.testing.assert_allclose(fit.predict(data.assign(g=99, h="new"), type="link"), fixed)


def test_margins_and_scores_keep_each_rows_effects(fit, data):
    means = [fit.predict(data.assign(f=level)).mean() for level in "uvw"]
    np.testing.assert_allclose(fit.margins("f").estimate, means)
    low, high = (fit.predict(data.assign(x=data.x + step)).mean() for step in (-1e-4, 1e-4))
    slope = fit.marginal_effects().set_index("term").estimate["x"]
    assert slope == pytest.approx((high - low) / 2e-4, rel=1e-4)
    llf = stats.poisson.logpmf(data["count"], fit.predict()).sum()
    assert fit.score(data)["llf"] == pytest.approx(llf)


def test_anova_compares_by_ml(data):
    formulas = "y ~ x + (1 | g)", "y ~ x + f + (x | g)"
    small, large = (sgdglm(formula, data, reml=False) for formula in formulas)
    found = anova(*(sgdglm(formula, data) for formula in formulas)).iloc[1]
    assert found.df == 4
    assert found.statistic == pytest.approx(2 * (large.llf - small.llf), abs=1e-3)


def test_reports_show_each_variance_and_smooth(fit):
    wanted = [f"{sd:.4g}" for sd in fit.variance_components().sd] + [f"{fit.smooths().edf[0]:.2f}"]
    for text in (str(fit.summary()), str(table([fit]))):
        assert all(each in text for each in wanted)
    assert len(fit.plot("smooths").axes) == 1
    assert sum(axes.has_data() for axes in fit.plot("random").axes) == 3


def test_the_command(fit, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_csv("rows.csv", index=False)
    assert main([f"count ~ {TERMS}", "rows.csv", "--family", "poisson", "--save", "fit.json"]) == 0
    assert_same(load("fit.json"), fit)
    for flags, random in (([], True), (["--no-random"], False)):
        assert main(["predict", "fit.json", "rows.csv", "-o", "out.csv", *flags]) == 0
        np.testing.assert_allclose(pd.read_csv("out.csv").fit, fit.predict(random=random), 0.005)


def test_the_summary_counts_the_steps_of_conjugate_gradients(data, monkeypatch):
    calls, multiply = [], kernels.subtract_squared
    monkeypatch.setattr(schur, "_FEW_EFFECTS", 0)
    monkeypatch.setattr(kernels, "subtract_squared", lambda *a: calls.append(multiply(*a)))
    text = " ".join(str(sgdglm("y ~ x + (1 | g) + (1 | h)", data).summary()).split())
    assert calls and f"{len(calls)} of conjugate gradients" in text
