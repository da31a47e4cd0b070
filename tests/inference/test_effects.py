import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from sgdglm import SgdglmError, SgdglmWarning, sgdglm


def effects(formula, data, family="gaussian", **options):
    fit = sgdglm(formula, data, family, tol=1e-6, **options)
    return fit, fit.marginal_effects().set_index("term")


def test_slopes_are_statsmodels(data):
    data["z"] = (data.k > 1).astype(int)
    data.loc[:5000, "x1"] = np.nan
    known = smf.logit("z ~ x1 + x2", data).fit(disp=0).get_margeff().summary_frame()
    assert_allclose(effects("z ~ x1 + x2", data, "binomial")[1], known, rtol=1e-3)


def test_a_linear_models_effects_are_its_coefficients(data):
    data = data.assign(t=1.7e9 + 100 * data.x1, flag=data.k > 1)
    formula = "y ~ t + relevel(g, ref='b c') + flag + I(id > 15) + id + cut(x2, 3)"
    fit, table = effects(formula, data)
    known = fit.tidy().set_index("term")[1:]
    assert list(table.index) == list(known.index)
    assert_allclose(table, known, rtol=1e-4)


def test_a_column_that_enters_through_code(data):
    data["flag"] = data.x2 > 3
    fit, table = effects(
        "k ~ g + I(x1 * (g == 'a')) + I(x1 * flag) + floor(id / 10):x1", data, "poisson"
    )

    def change(name, high, low):
        return np.mean(
            fit.predict(data.assign(**{name: high})) - fit.predict(data.assign(**{name: low}))
        )

    known = {
        "g[T.b c]": change("g", "b c", "a"),
        "flag": change("flag", True, False),
        "x1": change("x1", data.x1 + 1e-4, data.x1 - 1e-4) / 2e-4,
        "id": np.nan,
    }
    assert_allclose(table["estimate"][list(known)], list(known.values()), rtol=1e-6)


def test_weights_count_as_repeated_rows(data):
    data["w"] = data.id % 3
    weighted = effects("k ~ x1 * g", data, "poisson", weights="w")[1]
    repeated = effects("k ~ x1 * g", data.loc[data.index.repeat(data.w)], "poisson")[1]
    assert_allclose(weighted["estimate"], repeated["estimate"], rtol=1e-5)


def test_effects_that_are_not_defined(data):
    with pytest.warns(SgdglmWarning, match="[Aa]liased"):
        table = effects("y ~ x1 + twin + x2", data.assign(twin=2 * data.x1))[1]
    assert list(table["estimate"].isna()) == [True, True, False]
    causes = {
        "sqrt(id)": "no derivative",
        "I(x1 - x1.mean())": "other rows",
    }
    for term, cause in causes.items():
        with pytest.raises(SgdglmError, match=cause):
            effects(f"y ~ {term}", data)


@pytest.mark.parametrize(
    ("term", "slope", "v"),
    [
        ("log(v)", lambda v: 1 / v, np.logspace(-30, 30, 200)),
        ("log(1 + v)", lambda v: 1 / (1 + v), np.append(0, np.logspace(-14, 9, 199))),
        ("log(v - 1000)", lambda v: 1 / (v - 1000), 1000 + np.logspace(-4, 6, 200)),
        ("qlogis(v)", lambda v: 1 / v / (1 - v), 1 - np.logspace(-7, -0.1, 200)),
        ("I(v^2)", lambda v: 2 * v, 1.7e9 + np.linspace(-100, 100, 200)),
        ("sin(v)", np.cos, np.linspace(0, 1e6, 200)),
        ("I(v^1.5)", lambda v: 1.5 * v**0.5, np.arange(200.0)),
        ("pmax(v - 5, 0)", lambda v: np.heaviside(v - 5, 0.5), np.arange(200) % 10),
        ("I(v + floor(v / 10))", np.ones_like, np.arange(200)),
    ],
)
def test_slopes_on_any_scale(data, term, slope, v):
    fit, table = effects(f"y ~ {term}", data[:200].assign(v=v))
    found = table.loc["v", "estimate"] / fit.params.iloc[1]
    assert found == pytest.approx(slope(v).mean(), abs=1e-5 * np.abs(slope(v)).mean())
    assert abs(table.loc["v", "statistic"]) == pytest.approx(abs(fit.tvalues.iloc[1]))


def test_raw_powers_of_a_year(data):
    data["year"] = 1960 + data.id
    raw = effects("k ~ year + I(year^2) + I(year^3) + g", data, "poisson")[1]
    assert_allclose(raw, effects("k ~ poly(year, 3) + g", data, "poisson")[1], rtol=1e-3)


def test_labels_that_enter_only_through_code(data):
    data["o"] = pd.Categorical.from_codes(data.id % 3, ["low", "mid", "high"], ordered=True)
    fit, table = effects("k ~ I(x1 * (g == 'a')) + o + I(o >= 'mid'):x2", data, "poisson")

    def mean(**values):
        typed = {k: pd.Series(v, data.index, data[k].dtype) for k, v in values.items()}
        return fit.predict(data.assign(**typed)).mean()

    known = [mean(g="b c") - mean(g="a"), mean(o="high") - mean(o="low")]
    assert_allclose(table.estimate[["g[T.b c]", "o[T.high]"]], known)


def test_a_date_has_a_slope_in_each_number_made_from_it(data):
    data["t"] = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(data.x2, "D")
    data["hour"] = data.t.dt.hour
    dated = effects("k ~ poly(as.numeric(t), 2) + t.dt.hour + I(t.dt.hour^2)", data, "poisson")[1]
    assert list(dated.index) == ["t", "t.dt.hour"]
    assert_allclose(dated, effects("k ~ poly(x2, 2) + poly(hour, 2)", data, "poisson")[1], 1e-3)
