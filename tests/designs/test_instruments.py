"""Two-stage least squares against its closed form."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm, table

PLAIN = "y ~ x + factor(firm) + g | d + e ~ z1 + z2 + z3"
ABSORBED = "y ~ x | firm + g | d + e ~ z1 + z2 + z3"
SHOWN = ["d", "e", "x"]
both = pytest.mark.parametrize("formula", [PLAIN, ABSORBED], ids=["plain", "absorbed"])


class Exact:
    """On rows times the root of their weights. X begins with `own`, and W with `instruments`."""

    def __init__(self, data, own=("d", "e"), instruments=("z1", "z2", "z3"), weights=1.0):
        dummies = pd.get_dummies(data["firm"]), pd.get_dummies(data["g"], drop_first=True)
        root, rest = np.sqrt(np.asarray(weights)).reshape(-1, 1), np.c_[(data["x"], *dummies)]
        self.x, self.w = (
            root * np.c_[data[list(c)], rest].astype(float) for c in (own, instruments)
        )
        self.y, self.gamma = root[:, 0] * data["y"].to_numpy(), np.linalg.lstsq(self.w, self.x)[0]
        self.fitted = self.w @ self.gamma
        self.beta = np.linalg.lstsq(self.fitted, self.y)[0]
        self.u = self.y - self.x @ self.beta


def covariance(x, u, options, data):
    (n, p), bread = x.shape, np.linalg.inv(x.T @ x)
    kind, influence = options.get("cov_type"), x @ bread * u[:, None]
    if "cluster" in options:
        totals = pd.DataFrame(influence).groupby(data[options["cluster"]].to_numpy()).sum()
        return len(totals) / (len(totals) - 1) * (totals.T @ totals).to_numpy()
    if kind == "HC3":
        influence /= 1 - np.sum(x @ bread * x, axis=1)[:, None]
    scale = n / (n - p) if kind == "HC1" else 1
    return scale * influence.T @ influence if kind else bread * (u @ u) / (n - p)


@pytest.mark.filterwarnings("ignore:There are only 25")
@both
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"cov_type": "HC1"}, {"cluster": "year"}, {"cov_type": "HC3"}]
)
def test_estimates_errors_and_first_stages(data, formula, options):
    if formula == ABSORBED and options.get("cov_type") == "HC3":
        with pytest.raises(SgdglmError, match="leverage is unknown"):
            sgdglm(formula, data, **options)
        return
    fit = sgdglm(formula, data, **options)
    exact = Exact(data, weights=data["w"] if "weights" in options else 1.0)
    se = np.sqrt(covariance(exact.fitted, exact.u, options, data).diagonal()[:3])
    assert fit.converged
    assert np.abs((fit.params[SHOWN] - exact.beta[:3]) / se).max() < 0.01
    np.testing.assert_allclose(fit.bse[SHOWN], se, rtol=1e-3)
    assert fit.deviance == pytest.approx(exact.u @ exact.u, rel=1e-4)
    for k, row in fit.first_stage().iterrows():
        v, gamma = (exact.x - exact.fitted)[:, k], exact.gamma[:3, k]
        f = gamma @ np.linalg.solve(covariance(exact.w, v, options, data)[:3, :3], gamma) / 3
        assert (row["term"], row["statistic"]) == (SHOWN[k], pytest.approx(f, rel=1e-3))
        df = 24 if "cluster" in options else len(data) - exact.w.shape[1]
        assert row["pvalue"] == pytest.approx(stats.f.sf(row["statistic"], 3, df), abs=0)
    assert ("Sargan" in str(fit.summary())) == (options.keys() <= {"weights"})


@both
def test_predictions_use_the_columns_themselves_and_need_no_instruments(data, formula, tmp_path):
    fit, exact = sgdglm(formula, data), Exact(data)
    np.testing.assert_allclose(fit.residuals("response"), exact.u, atol=2e-3)
    fit.save(tmp_path / "fit.json")
    loaded, new = load(tmp_path / "fit.json"), data.drop(columns=["z1", "z2", "z3"])
    np.testing.assert_allclose(loaded.predict(new), data["y"] - exact.u, atol=2e-3)
    assert loaded.score(new)["deviance"] == pytest.approx(fit.deviance, rel=1e-4)
    pd.testing.assert_frame_equal(loaded.first_stage(), fit.first_stage())
    assert str(loaded.summary()) == str(fit.summary())
    effects = fit.marginal_effects().set_index("term")
    assert "z1" not in effects.index
    np.testing.assert_allclose(effects.loc[SHOWN, "se"], fit.bse[SHOWN], rtol=1e-4)
    assert "First-stage F" in str(table(fit))
    assert np.isnan(fit.aic)


@both
@pytest.mark.parametrize("options", [{"weights": "w"}, {"cov_type": "HC1"}, {"cluster": "h_psu"}])
def test_the_errors_of_predictions_and_margins(data, formula, options, tmp_path):
    data = data.assign(h_psu=data["h"] + data["psu"].astype(str))
    exact, x = Exact(data, weights=data["w"] if "weights" in options else 1.0), Exact(data).x
    spread = covariance(exact.fitted, exact.u, options, data)
    sgdglm(formula, data, **options).save(tmp_path / "fit.json")
    fit = load(tmp_path / "fit.json")
    found = fit.predict(interval="confidence", data=data)["se"][:9]
    np.testing.assert_allclose(found**2, np.diag(x[:9] @ spread @ x[:9].T), rtol=2e-3)
    mean = np.r_[5, np.average(x, axis=0, weights=data.get(options.get("weights")))[1:]]
    found = fit.margins({"d": 5}, data=data)["se"]
    np.testing.assert_allclose(found**2, mean @ spread @ mean, rtol=2e-3)


@both
def test_sargans_test(data, formula):
    """The absorbed model takes its 42 effects off n."""
    exact = Exact(data := data.assign(y=data["y"] + data["z2"] / 4))
    explained = exact.w @ np.linalg.lstsq(exact.w, exact.u)[0]
    n = len(data) - 42 * (formula == ABSORBED)
    statistic = n * (explained @ explained) / (exact.u @ exact.u)
    assert f"chi2 = {statistic:.2f} on 1 df" in str(sgdglm(formula, data).summary())


@both
def test_files_and_dask(data, formula, tmp_path):
    data = data.assign(z1=data["z1"].mask(data.index % 100 == 0))
    expected = sgdglm(formula, data, cluster="h^psu")
    assert expected.nobs == len(data) - 15
    data.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (str(tmp_path / "rows.csv"), dd.from_pandas(data, npartitions=3)):
        fit = sgdglm(formula, rows, cluster="h^psu")
        assert ((fit.params - expected.params).abs() < 0.01 * expected.bse).all()
        np.testing.assert_allclose(fit.bse, expected.bse, rtol=1e-3)
        pd.testing.assert_frame_equal(fit.first_stage(), expected.first_stage(), rtol=1e-3)


@pytest.mark.parametrize("rest", ["+ factor(firm) + g", "| firm + g"])
def test_awkward_columns(data, rest):
    """Factors, offsets, far-off and aliased columns, and an instrument that d and e add up to."""
    data = data.assign(
        treated=data["d"] > 1,
        judge=pd.cut(data["z1"], [-9, -0.5, 0.5, 9], labels=list("klm")),
        far=data["x"] + 1e6,
        twice=2 * data["x"],
        age=data["d"] + data["e"],
    )
    data = data.assign(l=data["judge"] == "l", m=data["judge"] == "m", more=data["y"] + data["z3"])

    def check(fit, exact):
        se = np.sqrt(covariance(exact.fitted, exact.u, {}, data).diagonal()[:2])
        first = int("Intercept" in fit.params)
        assert np.abs((fit.params.iloc[first : first + 2] - exact.beta[:2]) / se).max() < 0.01
        np.testing.assert_allclose(fit.bse.iloc[first : first + 2], se, rtol=1e-3)
        return fit

    formula = f"more ~ far + offset(z3) {rest} | factor(treated) ~ judge"
    check(sgdglm(formula, data), Exact(data, ["treated"], ["l", "m"]))
    exact = Exact(data, instruments=["age", "z3"])
    check(sgdglm(f"y ~ x {rest} | d + e ~ age + z3", data), exact)
    for instruments, expected in (("age + z3", exact), ("z1 + z2 + z3", Exact(data))):
        with pytest.warns(SgdglmWarning, match="Aliased.*'twice'"):
            fit = check(sgdglm(f"y ~ x + twice {rest} | d + e ~ {instruments}", data), expected)
        np.testing.assert_allclose(fit.predict(data), data["y"] - expected.u, atol=5e-3)
        spread, x = covariance(expected.fitted, expected.u, {}, data), expected.x[:5]
        found = fit.predict(data[:5], interval="confidence")["se"]
        np.testing.assert_allclose(found**2, np.diag(x @ spread @ x.T), rtol=2e-3)
    with pytest.warns(SgdglmWarning, match=r"Left out of the instruments.*judge\[T.m\]"):
        fit = sgdglm(f"y ~ x {rest} | d ~ m + judge", data)
    check(fit, Exact(data, ["d"], ["l", "m"]))


def test_an_exact_fit_and_one_without_an_intercept(data):
    fit = sgdglm("y ~ 0 | d ~ z1", data)
    assert fit.params["d"] == pytest.approx(data["z1"] @ data["y"] / (data["z1"] @ data["d"]))
    with pytest.warns(SgdglmWarning, match="The fit is exact"):
        fit = sgdglm("I(1 + 2 * d) ~ 1 | d ~ z1 + z2", data)
    np.testing.assert_allclose(fit.params, [1, 2])


def test_a_weak_instrument_gets_a_warning(data):
    with pytest.warns(SgdglmWarning, match="Weak instruments: the first-stage F for 'd'"):
        fit = sgdglm("y ~ x | d ~ z3", data)
    assert str(fit.summary()).count("Weak instruments") == 1


def test_dots_and_updates(data):
    fit = sgdglm("y ~ . | d ~ z1", data[["y", "x", "d", "z1"]])
    assert list(fit.params.index) == ["Intercept", "d", "x"]
    fit = sgdglm("y ~ x | firm | d ~ z1", data)
    assert " y ~ x + g | firm | d ~ z1\n" in str(fit.update(". ~ . + g").summary(False))
    assert " y ~ x | firm | d + e ~ z1 + z3\n" in str(
        fit.update(". ~ . | . + e ~ . + z3").summary(False)
    )
    assert " y ~ x | d ~ z1\n" in str(fit.update(". ~ . | 0").summary(False))
    assert " y ~ x + d\n" in str(fit.update("y ~ x + d").summary(False))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | d + e ~ z1", {}, "fewer instruments than instrumented columns"),
        ("y ~ x | firm | g ~ z1", {}, "1 instrument for 2"),
        ("y ~ x | d ~ z1 + I(2 * x)", {}, r"instrument 'I\(2 \* x\)' adds nothing"),
        ("y ~ x | firm | d ~ I(2 * x)", {}, "adds nothing"),
        ("y ~ x | firm | d ~ z1 + I(firm^2)", {}, "adds nothing"),
        ("y ~ x | firm | I(firm^2) ~ z1", {}, "Nothing is left to instrument"),
        ("y ~ 1 | d ~ unrelated", {}, "can't identify 'd'"),
        ("y ~ x | d ~ x", {}, "both an ordinary term and an instrument"),
        ("y ~ d | d ~ z1", {}, "both an ordinary term and instrumented"),
        ("y ~ x | d ~ y", {}, "also on the right"),
        ("y ~ x | d ~ s(z1)", {}, "can't be random effects or smooths"),
        ("y ~ x + (1 | firm) | d ~ z1", {}, "can't use random effects"),
        ("y ~ s(x) | d ~ z1", {}, "can't use random effects"),
        ("y ~ x | d ~ z1", {"penalty": "lasso"}, "can't use instruments"),
        ("y ~ x | d ~ .", {}, "A dot can't"),
        ("y ~ x | d ~ 0 + z1", {}, "no offset, 0 or -1"),
        ("y ~ x | d ~ z1 | firm", {}, "Instruments come last"),
        ("y ~ x | d | z1", {}, "Instruments come last"),
        ("count ~ x | d ~ z1", {"family": "poisson"}, "for the linear model, not poisson"),
        ("y ~ x | d ~ z1", {"link": "log"}, "for the linear model"),
        ("y ~ x | d ~ z1", {"method": "implicit"}, "With instruments, you can't"),
    ],
)
def test_bad_input(data, formula, options, message):
    unrelated = data["z1"] - np.polyval(np.polyfit(data["d"], data["z1"], 1), data["d"])
    with pytest.raises(SgdglmError, match=message):
        sgdglm(formula, data.assign(unrelated=unrelated), **options)


def test_what_it_cant_do(data):
    fit = sgdglm("y ~ x | d ~ z1", data)
    for call in (fit.drop1, fit.leverage, lambda: fit.add_rows(data)):
        with pytest.raises(SgdglmError, match="With instruments, you can't"):
            call()
    with pytest.raises(SgdglmError, match="no instruments"):
        sgdglm("y ~ x", data).first_stage()


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_table_has_the_within_r_squared_and_labels_the_instruments(data, weights, tmp_path):
    sgdglm(ABSORBED, data, weights=weights, cov_type="HC1").save(tmp_path / "fit.json")
    fits = load(tmp_path / "fit.json"), sgdglm("y ~ x | d ~ z1 + exp(z2)", data)
    text = table(fits, labels={"z1": "Tax", "z2": "rain"}).as_text()
    exact = Exact(data, weights=data.get(weights, 1.0))
    left = np.linalg.lstsq(exact.x[:, 3:], exact.y)[1][0]
    assert (
        re.search("Within R-squared(.*)", text)[1].strip() == f"{1 - exact.u @ exact.u / left:.3f}"
    )
    assert re.search(r"Instruments +Tax, rain, z3 +Tax, exp\(rain\)", text)
