import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sgdglm import SgdglmError, SgdglmWarning, sgdglm
from sgdglm._inference.averaging import level_shifts, many_levels


def test_the_table_has_a_row_for_each_setting_and_group(data):
    data["lower"] = (data.id > 30).map({True: "B", False: "a"}).mask(data.id == 0)
    data.loc[data.x2.idxmax(), "k"] = np.nan
    fit, used = sgdglm("k ~ x2 * relevel(g, 'b c')", data, "poisson"), data.dropna(subset="k")
    table = fit.margins(["g", "x2"], over="lower")
    assert list(table) == ["g", "x2", "lower_", "estimate", "se", "lower", "upper"]
    assert table.g.unique().tolist() == ["b c", "a", "d, e=f"]
    assert_allclose(table.x2.unique(), np.linspace(used.x2.min(), used.x2.max(), 50))
    assert table.lower_[:3].fillna("none").tolist() == ["a", "B", "none"]
    assert_allclose(table.estimate, fit.predict(table))
    observed = fit.fittedvalues.groupby(used.lower.str.lower(), dropna=False).mean()
    assert_allclose(fit.margins(over="lower").estimate, observed)


def test_a_column_is_set_in_every_term_and_offset(data, delta):
    weight = np.exp(data.x2.to_numpy() / 10)  # noqa: F841
    data["t"] = 1 + data.id / 60
    formula = "k ~ I(t > 1.5) + I(t * x1 * weight) + cut(t, c(0, 1.2, 3)) + offset(log(t))"
    fit = sgdglm(formula, data, "poisson")
    known = delta(fit, lambda f: [f.predict(data.assign(t=t)).mean() for t in (1.1, 2)])
    assert_allclose(fit.margins({"t": [1.1, 2]})[["estimate", "se"]].T, known, rtol=1e-5)
    ratio = fit.margins("I(t>1.5)", contrast="ratio")
    assert_allclose(ratio.estimate, np.exp(fit.params.iloc[1]))


@pytest.mark.parametrize(
    ("terms", "family", "link"),
    [
        ("x1 + factor(id)", "binomial", "logit"),
        ("x1 + factor(id)", "binomial", "cloglog"),
        ("x1 + factor(id) + g", "gamma", "inverse"),
        ("x1 + factor(id) * half", "gaussian", "identity"),
        ("x1 * factor(id) + g", "poisson", "log"),
        ("x1 + rare + factor(id)", "poisson", "log"),
    ],
)
@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_many_levels_at_once_are_each_level_in_turn(data, monkeypatch, terms, family, link):
    data = data.assign(
        id=data.id // 2, half=np.where(data.x2 > 3, "u", "v"), rare=data.id // 2 == 7
    )
    data["y"] = {"gamma": 1 + data.k, "binomial": data.k > data.id % 4}.get(family, data.k)
    data.loc[data.id == 3, "y"] *= family == "gamma"
    fit = sgdglm(f"y ~ {terms}", data, family, link=link, weights=1 + (data.x2 > 4))
    at = {"id": None} | ({"rare": False} if "rare" in terms else {})
    quick = fit.margins(at, over="g")
    monkeypatch.setattr(many_levels, "_FEW_LEVELS", 100)
    monkeypatch.setattr(level_shifts, "POINTS", 100)
    assert_frame_equal(quick, fit.margins(at, over="g"), rtol=1e-6, atol=1e-12)
    assert quick.se[quick.id == 3].isna().all() == (family in ("binomial", "poisson"))
    assert quick.se.notna().sum() >= 80


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_effects_at_many_levels_are_those_at_each(data, monkeypatch, family):
    data["id"] //= 2
    data["y"] = np.minimum(data.k, 1 + (family == "ordinal")) * (data.id != 3)
    fit = sgdglm("y ~ x1 + factor(id) + I(x2 > 3)", data, family)
    quick = fit.marginal_effects(at="id")
    monkeypatch.setattr(level_shifts, "POINTS", 100)
    assert_frame_equal(quick, fit.marginal_effects(at="id"), rtol=1e-6, atol=1e-12)
    slopes = quick[quick.term == "x1"]
    assert (slopes.se.isna() == (slopes.id == 3)).all()


def test_thousands_of_levels_form_no_square_matrix():
    rng, n, levels = np.random.default_rng(0), 20_000, 5000
    data = pd.DataFrame({"x": rng.normal(size=n), "g": np.arange(n) % levels})
    fit = sgdglm("y ~ x + factor(g)", data.assign(y=rng.normal(data.x)))
    tracemalloc.start()
    effects, test = fit.marginal_effects(), fit.wald_test("g")
    means = fit.margins(over="g")
    fit.predict(data, interval="prediction")
    with pytest.warns(SgdglmWarning, match="left out"):
        slopes = fit.marginal_effects(at="g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * levels**2 / 4
    assert_allclose(effects[["estimate", "se"]], fit.tidy()[["estimate", "se"]][1:], atol=1e-8)
    assert_allclose(means.se, np.sqrt(fit.dispersion / 4), rtol=1e-3)
    assert_allclose(slopes.se, np.full(levels, fit.bse["x"]))
    assert test.statistic == pytest.approx(fit.drop1().statistic.iloc[1], rel=1e-3)


def test_frequencies_are_repeated_rows(data):
    data["n"] = data.id % 3
    counted = sgdglm("y ~ x1 * g", data, freq_weights="n", cov_type="HC1", tol=1e-6)
    rows = data.loc[data.index.repeat(data.n)]
    repeated = sgdglm("y ~ x1 * g", rows, cov_type="HC1", tol=1e-6)
    for ask in (
        lambda fit: fit.margins("g", contrast="difference").iloc[:, 1:],
        lambda fit: fit.marginal_effects(over="g").iloc[:, 2:],
        lambda fit: fit.score(),
        lambda fit: fit.cooks_distance().groupby(level=0).first(),
        lambda fit: fit.residuals("standardized").groupby(level=0).first(),
    ):
        assert_allclose(ask(counted), ask(repeated), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("route", ["csv", "dask"])
def test_every_route_gives_the_same_answers(data, tmp_path, route):
    data = data.assign(part=data.id % 2).sort_values("g", ignore_index=True)
    data.to_csv(tmp_path / "rows.csv", index=False)
    rows = tmp_path / "rows.csv" if route == "csv" else dd.from_pandas(data, npartitions=4)
    fits = [sgdglm("k ~ log(x2^2) * g", each, "poisson", tol=1e-6) for each in (data, rows)]
    for ask in (
        lambda fit: fit.margins(["g", "x2"], over="part", contrast="ratio"),
        lambda fit: fit.marginal_effects(over="g"),
        lambda fit: fit.score(rows).to_frame(),
    ):
        # A small p-value magnifies the rounding in the statistic, which determines it.
        tables = (ask(fit).drop(columns="pvalue", errors="ignore") for fit in fits)
        assert_frame_equal(*tables, rtol=1e-3, check_dtype=False)


def test_intervals_cover():
    """In 100 runs a true 70% stays within 14 points, three Monte Carlo errors."""
    rng, n, covered = np.random.default_rng(0), 500, []
    data = pd.DataFrame({"x": rng.normal(size=n)})
    data["belt"] = rng.random(n) < 0.5 + 0.3 * np.tanh(data.x)

    def risk(belt):
        return 1 / (1 + np.exp(0.5 - data.x + belt * (1 + 0.5 * data.x)))

    truth = np.array([risk(0).mean(), risk(1).mean(), risk(1).mean() / risk(0).mean()])
    for _ in range(100):
        fit = sgdglm("y ~ belt * x", data.assign(y=rng.random(n) < risk(data.belt)), "binomial")
        found = pd.concat([fit.margins("belt", contrast=c, alpha=0.3) for c in (None, "ratio")])
        covered.append((found.lower < truth) & (truth < found.upper))
    assert_allclose(np.mean(covered, axis=0), 0.7, atol=0.14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "x11"}, "Did you mean 'x1'"),
        ({"at": "k"}, "Unknown predictor"),
        ({"over": "idd"}, "Did you mean 'id'"),
        ({"at": ["g", "g"]}, "twice"),
        ({"at": 3}, "a list of names"),
        ({"at": {"g": "z"}}, "never saw: 'z'"),
        ({"at": {"g": 1}}, "holds values like"),
        ({"at": {"x1": "high"}}, "holds values like"),
        ({"at": {"x1": []}}, "needs a value"),
        ({"at": {"x1": [1, None]}}, "missing"),
        ({"at": {"x2": 0}}, "Can't set x2 to 0.*infinite"),
        ({"at": "log(x2^2)"}, "column behind it: 'x2'"),
        ({"contrast": "ratio"}, "first column"),
        ({"at": {"x1": 1}, "contrast": "ratio"}, "two values"),
        ({"at": "g", "contrast": "odds"}, "Unknown contrast"),
        ({"at": {"x1": range(1001)}, "over": "x2"}, "past the limit"),
    ],
)
def test_bad_requests(data, options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("k ~ x1 + log(x2^2) + g", data, "poisson").margins(**options)


def test_settings_that_the_fit_can_not_answer(data):
    data = data[(data.g != "a") | (data.x1 < 1)].assign(high=lambda d: d.x1 > 1)
    with pytest.warns(SgdglmWarning, match="Aliased"):
        fit = sgdglm("k ~ relevel(g, 'b c') * high", data, "poisson")
    with pytest.warns(SgdglmWarning, match="g = 'a', high = True.*aliased"):
        table = fit.margins(["g", "high"])
    assert table.estimate.isna().tolist() == [False] * 3 + [True] + [False] * 2
    fit = sgdglm("I(k + 1) ~ x1", data, "inverse_gaussian")
    with pytest.warns(SgdglmWarning, match="no valid mean"):
        assert fit.margins({"x1": [0, 100]}).estimate.isna().tolist() == [False, True]


def test_an_average_says_that_it_leaves_out_dropped_levels(data):
    data["k"] *= data.id >= 30
    fit, lost = sgdglm("k ~ x1 + g | id", data, "poisson"), (data.id < 30).sum()
    for ask in (fit.margins, fit.marginal_effects, lambda: fit.margins("g", contrast="difference")):
        with pytest.warns(SgdglmWarning) as caught:
            ask()
        assert any(f"leaves out {lost:,} rows" in str(each.message) for each in caught)
    # These are the same in every row, so a warning would be needless, and here an error.
    assert_allclose(fit.margins("g", contrast="ratio").estimate, np.exp(fit.params[1:]))
    data["id"] = data.id.mask(data.id == 0, 100 + data.index)
    fit = sgdglm("y ~ x1 + g | id", data)
    assert_allclose(fit.marginal_effects().estimate, fit.params)
    with pytest.warns(SgdglmWarning, match="leaves out"):
        sgdglm("y ~ x1 * g | id", data).marginal_effects()
