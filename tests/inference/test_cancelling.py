"""Coefficients whose scores cancel have no robust error, and the others keep theirs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm

pytestmark = pytest.mark.filterwarnings("ignore:There are only")


def panel(units=40, periods=30):
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(units * periods), periods)
    x = rng.normal(size=len(t)) + rng.normal(size=units)[unit]
    y, count = 0.3 * x + rng.normal(size=len(t)), rng.poisson(np.exp(1 + 0.2 * x))
    return pd.DataFrame({"unit": unit, "t": t, "x": x, "y": y, "count": count, "pair": unit // 2})


def cancelled(*arguments, **options):
    with pytest.warns(SgdglmWarning, match="scores cancel"):
        return sgdglm(*arguments, **options)


def with_errors(fit):
    assert fit.bse.isna().equals(fit.pvalues.isna())
    assert fit.bse.isna().equals(fit.conf_int()["lower"].isna())
    return list(fit.bse.dropna().index)


@pytest.mark.parametrize("cluster", ["unit", "pair", ["unit", "t"]])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_dummies_within_the_clusters(response, family, cluster):
    fit = cancelled(f"{response} ~ x + factor(unit)", panel(), family, cluster=cluster)
    assert with_errors(fit) == ["x"]
    absorbed = sgdglm(f"{response} ~ x | unit", panel(), family, cluster=cluster)
    assert fit.bse["x"] == pytest.approx(absorbed.bse["x"], rel=0.01)


@pytest.mark.parametrize("cluster", ["unit", "few"])
def test_a_large_factor(cluster):
    data = panel(400, 4).assign(few=lambda d: d.unit % 35)
    assert with_errors(cancelled("y ~ x + factor(unit)", data, cluster=cluster)) == ["x"]


def test_a_model_with_several_predictors():
    data = panel().assign(rank=lambda d: np.digitize(d.y, [-0.4, 0.4]))
    assert with_errors(cancelled("rank ~ x + factor(unit)", data, "ordinal", cluster="unit")) == [
        "x"
    ]


def test_each_clusters_own_trend_beside_absorbed_factors():
    fit = cancelled("y ~ x + factor(unit):t | unit", panel(), cluster="unit")
    assert with_errors(fit) == ["x"]


@pytest.mark.parametrize(
    ("term", "kept"),
    [
        ("I(unit == 3)", ["Intercept", "x"]),
        ("I(5 * (unit == 3))", ["Intercept", "x"]),
        ("I(unit != 3)", ["x"]),
    ],
)
def test_one_cluster_against_the_rest_however_it_is_coded(term, kept):
    assert with_errors(cancelled(f"y ~ x + {term}", panel(), cluster="unit")) == kept


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("I(count + 1)", "poisson")])
def test_a_level_of_one_row(response, family):
    data = panel().assign(g=lambda d: np.where(d.index == 7, "z", np.where(d.t < 9, "a", "b")))
    fit = cancelled(f"{response} ~ g + x", data, family, cov_type="HC1")
    assert with_errors(fit) == ["Intercept", "g[T.b]", "x"]


def test_small_robust_errors_that_are_real_stay():
    data = panel().assign(arm=lambda d: d.t % 2)
    paired = data.assign(y=np.sin(data.unit) + 1e-4 * data.y)
    taken_up = data.assign(y=data.arm * (data.y > 0))  # nobody in the control arm
    fits = [
        sgdglm("y ~ arm", paired, cluster="unit"),
        sgdglm("y ~ arm", taken_up, cov_type="HC1"),
        sgdglm("y ~ arm", taken_up, cluster="unit"),
        sgdglm("y ~ x + factor(t)", data[data.unit < 5], cluster="unit"),
        sgdglm("count ~ x", data.assign(w=1e-7), "poisson", weights="w", cluster="unit"),
    ]
    assert all(fit.bse.iloc[1:].notna().all() for fit in fits)


def test_what_rests_on_them_has_no_error_either(tmp_path):
    data, level = (
        panel().assign(x=lambda d: d.x - d.groupby("unit").x.transform("mean")),
        "factor(unit)[T.1]",
    )
    cancelled("y ~ x + factor(unit)", data, cluster="unit").save(tmp_path / "fit.json")
    fit = load(tmp_path / "fit.json")
    assert with_errors(fit) == ["x"] and "scores cancel" in " ".join(str(fit.summary()).split())
    with pytest.warns(SgdglmWarning, match="scores cancel"):
        assert_allclose(fit.contrast([level, "2 * x"]).se, [np.nan, 2 * fit.bse["x"]])
    with pytest.warns(SgdglmWarning, match="scores cancel"):
        assert fit.marginal_effects(data=data).dropna().term.tolist() == ["x"]
    with pytest.warns(SgdglmWarning, match="scores cancel"):
        assert fit.predict(data[:3], interval="confidence").se.isna().all()
    for hypothesis in (f"{level} = 0", "factor(unit)"):
        with pytest.raises(SgdglmError, match="scores cancel"):
            fit.wald_test(hypothesis)
