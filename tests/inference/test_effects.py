import numpy as np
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
    with pytest.warns(SgdglmWarning, match="Aliased"):
        table = effects("y ~ x1 + twin", data.assign(twin=2 * data.x1))[1]
    assert list(table["estimate"].isna()) == [False, True]
    causes = {
        "sqrt(id)": "no derivative",
        "I(x1 - x1.mean())": "other rows",
    }
    for term, cause in causes.items():
        with pytest.raises(SgdglmError, match=cause):
            effects(f"y ~ {term}", data)
