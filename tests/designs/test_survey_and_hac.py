"""Survey and HAC errors against their definitions, for every model and route, and bad input."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm, table
from sgdglm._cli import main
from sgdglm._fitting.variances import cluster_sums, serial

SURVEY = {"sampling_weights": "w", "strata": "h", "cluster": "psu"}
STRATA = {"sampling_weights": "w", "strata": "h"}
HAC = {"cov_type": "HAC", "time": "year", "lags": 3}
MODELS = [
    ("rank ~ x + g", "ordinal"),
    ("rank ~ x + g", "multinomial"),
    ("count ~ x + g", "hurdle_poisson"),
    ("count ~ x + g", "zero_inflated_poisson"),
    ("count ~ x + g", "negative_binomial"),
    ("count ~ x + g | firm", "poisson"),
    ("Surv(exp(z1 + x / 2), count > 0) ~ x + g", "cox"),
    ("y ~ x + g | d ~ z1 + z2", "gaussian"),
    ("y ~ x | firm | d ~ z1 + z2", "gaussian"),
]


def influences(fit, data, weights):
    """Each row's, in a linear model. A row that the fit left out has none."""
    x = fit.model_matrix()
    wx = x.mul(weights[x.index], axis=0)
    found = wx.mul(fit.residuals("response"), axis=0) @ np.linalg.inv(wx.T @ x)
    return found.reindex(data.index, fill_value=0.0)


@pytest.mark.parametrize("options", [SURVEY, STRATA])
def test_rows_left_out_still_count_in_the_design(data, options, monkeypatch):
    monkeypatch.setattr(cluster_sums, "_MOST_VALUES", 20)
    data = data.assign(x=data["x"].mask((data["h"] == "p") & (data["psu"] > 0)))
    fit = sgdglm("y ~ x + g", data, subset="psu != 3 and h != 'q'", **options)
    units = data["psu"] if "cluster" in options else data.index
    totals = influences(fit, data, data["w"]).groupby([data["h"], units]).sum()
    expected = sum(len(each) * each.cov() for _, each in totals.groupby("h"))
    np.testing.assert_allclose(fit.cov_params(), expected, rtol=1e-6)
    assert f"t on {len(totals) - 6:,} df" in str(fit.summary())


@pytest.mark.parametrize(("given", "lags"), [(0, 0), (3, 3), (24, 24), ("auto", 2)])
def test_hac_is_its_definition(data, given, lags, monkeypatch):
    monkeypatch.setattr(serial, "_MOST_VALUES", 20)
    data = data.assign(year=data["year"] ** 2)  # lags count times, however far apart
    fit = sgdglm("y ~ x + g", data, **HAC | {"lags": given})
    totals = influences(fit, data, 0 * data["w"] + 1).groupby(data["year"]).sum().to_numpy()
    apart = np.abs(np.subtract.outer(*[np.arange(25)] * 2))
    expected = totals.T @ np.maximum(1 - apart / (lags + 1), 0) @ totals
    np.testing.assert_allclose(fit.cov_params(), expected, rtol=1e-6)


@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_every_model_has_them(data, formula, family):
    """Each reduces to a variance that is tested elsewhere."""
    data = data.assign(row=data.index, unit=data["w"] / data["w"].mean(), part=data.index % 50)

    def errors(**options):
        return sgdglm(formula, data, family, tol=1e-3, **options).bse

    clustered = errors(weights="unit", cluster="part")
    np.testing.assert_allclose(errors(sampling_weights="w", cluster="part"), clustered, rtol=2e-3)
    serial = errors(weights="unit", cov_type="HAC", time="part", lags=0)
    np.testing.assert_allclose(serial * np.sqrt(50 / 49), clustered, rtol=2e-3)
    np.testing.assert_allclose(errors(**STRATA), errors(**STRATA, cluster="row"), rtol=2e-3)


@pytest.mark.parametrize("options", [SURVEY, STRATA, HAC], ids=["survey", "strata", "HAC"])
def test_every_route_gives_the_same_fit(data, options, tmp_path):
    """The first part has no row that is used, and a cluster of its own."""
    data = data.assign(psu=data["psu"].mask(data.index < 5, 99), x=data["x"].mask(data.index < 5))
    parts = [data[:5], data[5:700], data[700:]]
    for k, part in enumerate(parts):
        part.to_csv(tmp_path / f"{k}.csv", index=False)
        part.to_parquet(tmp_path / f"{k}.parquet")
    routes = [str(tmp_path / "*.csv"), str(tmp_path / "*.parquet"), pl.from_pandas(data)]
    expected = sgdglm("y ~ x + g", data, **options)
    for rows in [*routes, dd.from_map(lambda part: part, parts)]:
        fit = sgdglm("y ~ x + g", rows, **options)
        pd.testing.assert_frame_equal(fit.tidy(), expected.tidy(), rtol=1e-5)
    np.testing.assert_allclose(*(f.margins(at="g")["se"] for f in (fit, expected)), rtol=1e-5)


@pytest.mark.parametrize("options", [SURVEY, STRATA, HAC], ids=["survey", "strata", "HAC"])
def test_arrays_updates_saved_fits_and_the_command(data, options, tmp_path, capsys):
    fit = sgdglm("y ~ x + g", data, **options)
    arrays = {k: data[v].to_numpy() if v in data else v for k, v in options.items()}
    pd.testing.assert_series_equal(sgdglm("y ~ x", data, **arrays).update(". ~ . + g").bse, fit.bse)
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = [str(word) for k, v in options.items() for word in (f"--{k.replace('_', '-')}", v)]
    assert main(["y ~ x + g", str(path), *flags, "--save", str(tmp_path / "fit.json")]) == 0
    loaded = load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.tidy(), fit.tidy())
    pd.testing.assert_series_equal(loaded.update(data=data).bse, fit.bse)
    assert np.allclose(fit.compare_mle()["width_ratio"], 1)
    assert ("HAC" if "time" in options else "design-based") in str(table(fit))
    assert fit.score(data[["y", "x", "g", "w"]])["nobs"] == len(data)
    with pytest.raises(SgdglmError, match=r"can't use add_rows\(\)"):
        loaded.add_rows(data)


@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
def test_the_weights_unit_changes_nothing(data, family):
    formula = "count > 1 ~ x" if family == "binomial" else "count ~ x"
    fits = [sgdglm(formula, data.assign(w=data["w"] * k), family, **SURVEY) for k in (1e-12, 1e9)]
    pd.testing.assert_frame_equal(*(fit.tidy() for fit in fits))
    assert fits[0].deviance == pytest.approx(fits[1].deviance)
    assert np.isnan(fits[0].aic)
    assert "with SE" not in str(fits[0].summary())


def test_margins_average_with_the_sampling_weights(data):
    data = data.assign(w=data["w"] * np.exp(data["x"]))
    fit = sgdglm("count > 1 ~ x + g", data, "binomial", **SURVEY)
    means = [np.average(fit.predict(data.assign(g=g)), weights=data["w"]) for g in "abc"]
    np.testing.assert_allclose(fit.margins(at="g")["estimate"], means)


def test_times_may_be_dates_or_periods(data):
    months, expected = data["year"] - 1990, sgdglm("y ~ x", data, **HAC).bse
    dates = pd.Timestamp("2020-10-25") + pd.to_timedelta(months * 10, "min")
    unpadded = (2000 + months // 12).astype(str) + "M" + (months % 12 + 1).astype(str)
    days = pd.Timestamp("1999-12-20") + pd.to_timedelta(months, "D")
    across_a_change_of_clocks = dates.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    quarters = pd.PeriodIndex.from_ordinals(months, freq="Q")
    for times in (days, days.dt.date, across_a_change_of_clocks, unpadded, quarters):
        np.testing.assert_allclose(sgdglm("y ~ x", data.assign(year=times), **HAC).bse, expected)


def test_a_time_dummy_has_no_hac_error(data):
    with pytest.warns(SgdglmWarning, match="varies at just one time"):
        fit = sgdglm("y ~ x + I(year == 2000)", data, **HAC)
    assert fit.bse.isna().sum() == 1


def test_an_absorbed_time_has_no_hac_error(data):
    with pytest.warns(SgdglmWarning, match="scores cancel"):
        found = sgdglm("y ~ x | year", data, **HAC).predict(data[:3], interval="confidence")
    assert found["se"].isna().all()


@pytest.mark.parametrize("options", [SURVEY, STRATA, HAC], ids=["survey", "strata", "HAC"])
def test_predictions_beside_absorbed_factors_are_those_of_dummies(data, options):
    fits = [sgdglm(f"y ~ x {rest}", data, **options) for rest in ("| firm", "+ factor(firm)")]
    errors = (fit.predict(data[:9], interval="confidence")["se"] for fit in fits)
    np.testing.assert_allclose(*errors, rtol=1e-3)


def test_update_to_other_errors_forgets_the_times(data):
    fit = sgdglm("y ~ x", data, **HAC).update(cov_type="HC1")
    np.testing.assert_allclose(fit.bse, sgdglm("y ~ x", data, cov_type="HC1").bse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SURVEY | {"strata": "lonely"}, "stratum 'alone' has only one"),
        (STRATA | {"strata": "lonely"}, "two rows or more, but stratum 'alone'"),
        ({"sampling_weights": "w", "cluster": "one"}, "two clusters or more"),
        ({"sampling_weights": "x"}, "'x' must not be negative"),
        (SURVEY | {"weights": "w"}, "sampling_weights= or weights="),
        (SURVEY | {"freq_weights": "one"}, "sampling_weights= or freq_weights="),
        (SURVEY | {"cov_type": "HC1"}, "come from the survey's design"),
        (SURVEY | {"cluster": ["psu", "firm"]}, "takes one column"),
        (SURVEY | {"method": "implicit"}, "reaches the MLE"),
        (SURVEY | {"family": "binomial", "firth": True}, "can't use sampling_weights="),
        (SURVEY | {"penalty": "lasso"}, "can't use sampling_weights="),
        ({"strata": "h"}, "needs sampling_weights="),
        ({"cov_type": "HAC"}, "needs time="),
        ({"time": "year"}, 'are for cov_type="HAC"'),
        ({"lags": 2}, 'are for cov_type="HAC"'),
        (HAC | {"time": "yeer"}, "Did you mean 'year'"),
        (HAC | {"lags": 25}, "25 distinct times"),
        (HAC | {"lags": -1}, "whole number of 0 or more"),
        (HAC | {"time": "one"}, "two times or more"),
        (HAC | {"time": "h"}, "order is not known"),
        (HAC | {"time": "endless"}, "must be finite"),
        (HAC | {"cluster": "firm"}, "cluster= works with"),
    ],
)
def test_bad_input(data, options, message):
    data = data.assign(one=1, lonely=data["h"].mask(data.index == 0, "alone"))
    data = data.assign(endless=data["year"].mask(data.index == 0, np.inf))
    with pytest.raises(SgdglmError, match=message):
        sgdglm("count > 1 ~ z1", data, **options)


def test_what_a_survey_cant_do(data):
    for options in ({"sampling_weights": "w"}, HAC):
        with pytest.raises(SgdglmError, match="random effects"):
            sgdglm("y ~ x + (1 | firm)", data, **options)
    with pytest.raises(SgdglmError, match="conditional logit, you can't use sampling_weights="):
        sgdglm("count > 1 ~ x | firm", data, "conditional_logit", **SURVEY)
    fit = sgdglm("y ~ x + factor(firm)", data, **SURVEY)
    with pytest.raises(SgdglmError, match="wald_test"):
        fit.drop1()
    with pytest.raises(SgdglmError, match="at most 36 constraints; got 39"):
        fit.wald_test("firm")
