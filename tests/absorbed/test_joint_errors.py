"""The errors of predictions and margins beside absorbed factors are those of dummies."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import chain, kept_rows, panel

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm
from sgdglm._cli import main
from sgdglm._inference import joint_errors

DATA = kept_rows(panel(n=900, levels=(20, 8, 3)), "abc").assign(far=lambda d: 1.7e9 + 100 * d.z)
NEW = DATA[::20].assign(x=0.5)


def assert_same(found, expected):
    assert found.se.notna().all()
    assert_allclose(found.se, expected.se, rtol=1e-3)
    assert ((found.upper - expected.upper).abs() < 0.01 * expected.se).all()


@pytest.mark.parametrize(
    ("model", "factors", "family", "options"),
    [
        ("real ~ kind + x + far", "ab", "gaussian", {"weights": "w"}),
        ("real ~ x * kind", "bac", "gaussian", {"cov_type": "HC1", "freq_weights": "times"}),
        ("count ~ x + kind + offset(log(hours))", "a", "poisson", {"cov_type": "HC0"}),
        ("count ~ x + kind", "ab", "poisson", {"cluster": "region", "cov_type": "HC1"}),
        ("cbind(wins, losses) ~ x + kind", "ba", "binomial", {"link": "probit"}),
        ("cost ~ x + kind", "ab", "gamma", {"link": "log", "cluster": "region"}),
        ("visits ~ x + kind", "ab", "negative_binomial", {}),
    ],
)
def test_as_with_dummies(model, factors, family, options):
    dummies = " + ".join(f"factor({name})" for name in factors)
    fits = [
        sgdglm(model + rest, DATA, family, tol=1e-4, **options)
        for rest in (f" | {' + '.join(factors)}", f" + {dummies}")
    ]
    for ask in (
        lambda fit: fit.predict(NEW, interval="confidence"),
        lambda fit: fit.predict(NEW, interval="confidence", type="link"),
        lambda fit: fit.margins("kind", over="b"),
        lambda fit: fit.margins({"x": [0, 1]}, contrast="difference", newdata=NEW),
        lambda fit: fit.marginal_effects().query("term == 'x' or term == 'kind[T.v]'"),
    ):
        assert_same(*(ask(fit).reset_index() for fit in fits))


def test_a_levels_mean_has_the_error_of_a_mean():
    fit, sizes = sgdglm("real ~ 1 | a", DATA), DATA.groupby("a").a.transform("size")
    residuals = DATA.real - DATA.groupby("a").real.transform("mean")
    variance = (residuals**2).sum() / (len(DATA) - DATA.a.nunique())
    assert_allclose(fit.predict(interval="confidence").se, np.sqrt(variance / sizes), rtol=1e-5)
    wide = fit.predict(interval="prediction")
    assert_allclose(wide.upper - wide.fit, 1.9627 * np.sqrt(variance * (1 + 1 / sizes)), rtol=1e-3)


def test_far_apart_levels_of_a_long_chain():
    data = chain(150)
    new = pd.DataFrame({"a": [0, 299, 0], "b": [149, 0, 0], "x": 0.0})
    fits = (sgdglm(f"y ~ x {rest}", data) for rest in ("| a + b", "+ factor(a) + factor(b)"))
    assert_same(*(fit.predict(new, interval="confidence") for fit in fits))


def test_dropped_levels_and_aliased_columns_change_nothing():
    data = panel(n=900, levels=(20, 8, 3)).assign(own=lambda d: d.a % 3)
    with pytest.warns(SgdglmWarning):
        fit = sgdglm("count ~ own + x | a + b", data, "poisson", tol=1e-4)
    clean = sgdglm("count ~ x | a + b", DATA, "poisson", tol=1e-4)
    with pytest.warns(SgdglmWarning, match="NaN for 3 rows"):
        found = fit.predict(data[:40], interval="confidence")
    assert_same(found[3:], clean.predict(data[3:40], interval="confidence"))
    assert_same(fit.margins(newdata=data[3:40]), clean.margins(newdata=data[3:40]))


@pytest.mark.filterwarnings("ignore:There are only 20")
def test_a_level_within_a_cluster_has_no_clustered_error():
    fit = sgdglm("count ~ z | a + b", DATA, "poisson", cluster="a")
    for ask in (lambda: fit.predict(NEW, interval="confidence"), fit.margins):
        with pytest.warns(SgdglmWarning, match="scores cancel"):
            assert ask().se.isna().all()
    # A small effect owes next to nothing to the levels' own noise.
    effect, mean = fit.marginal_effects(), DATA["count"].mean()
    assert_allclose(effect.se, mean * fit.bse, rtol=0.05)


def test_saved_fits_files_dask_and_the_command(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("fit.json", "rows.csv", "new.csv", "out.csv")]
    DATA.to_csv(paths[1], index=False)
    NEW.to_csv(paths[2], index=False)
    fits = [
        sgdglm("count ~ x | a + b", rows, "poisson", cluster="region", tol=1e-4)
        for rows in (DATA, dd.from_pandas(DATA, 3), paths[1])
    ]
    expected = fits[0].predict(NEW, interval="confidence")
    for fit in fits[1:]:
        assert_same(fit.predict(NEW, interval="confidence"), expected)
        assert_same(fit.margins(over="b"), fits[0].margins(over="b"))
    fits[2].save(paths[0])
    with pytest.raises(SgdglmError, match="data="):
        load(paths[0]).predict(NEW, interval="confidence")
    assert_same(load(paths[0]).predict(NEW, interval="confidence", data=paths[1]), expected)
    words = ["predict", paths[0], paths[2], "-o", paths[3], "--interval", "confidence"]
    assert main(words) == 1 and "--fitted-data" in capsys.readouterr().err
    assert main([*words, "--fitted-data", paths[1]]) == 0
    assert_same(pd.read_csv(paths[3]).set_axis(NEW.index), expected)


def test_past_the_limit(monkeypatch):
    fit = sgdglm("real ~ x | a + b", DATA)
    with pytest.raises(SgdglmError, match="limit is 10,000"):
        fit.predict(DATA.sample(10_001, replace=True, random_state=0), interval="confidence")
    monkeypatch.setattr(joint_errors, "_MOST_BY_ROWS", 5 * len(DATA))
    with pytest.warns(SgdglmWarning, match="no standard errors.*limit is 5"):
        found = fit.margins(over="b")
    assert found.se.isna().all()
    assert_allclose(found.estimate, DATA.groupby("b").real.mean(), atol=1e-3)
