import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm


@pytest.mark.parametrize("budget", [10_000_000, 5000])
@pytest.mark.parametrize("size", [2, 400])
def test_clusters_against_the_dense_formula(monkeypatch, budget, size):
    """Many blocks, two slots, and with a small budget many sweeps."""
    monkeypatch.setattr("sgdglm._fitting.variances.cluster_sums._MOST_VALUES", budget)
    rng, n = np.random.default_rng(1), 20_000
    d = pd.DataFrame({"x": rng.normal(5, 1, n), "y": rng.normal(size=n)})
    d["g"], d["id"] = rng.integers(0, 30, n), rng.integers(0, n // size, n)
    fit = sgdglm("y ~ x * factor(g)", d, cluster="id", tol=1e-6)
    dummies = np.eye(30)[d.g][:, 1:]
    x = np.column_stack([np.ones(n), d.x, dummies, dummies * d.x.to_numpy()[:, None]])
    residual = d.y.to_numpy() - x @ np.linalg.lstsq(x, d.y, rcond=None)[0]
    scores = pd.DataFrame(x * residual[:, None]).groupby(d.id).sum().to_numpy()
    half, count = scores @ np.linalg.inv(x.T @ x), len(scores)
    assert_allclose(fit.cov_params(), half.T @ half * count / (count - 1), rtol=1e-4, atol=1e-8)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(np.abs(fit.tvalues), count - 1))


def test_many_clusters_and_many_levels_need_no_table_of_both():
    rng, n, levels = np.random.default_rng(2), 200_000, 500
    d = pd.DataFrame({"y": rng.normal(size=n), "g": rng.integers(0, levels, n), "id": np.arange(n)})
    rowwise = sgdglm("y ~ factor(g)", d, cov_type="HC0")
    tracemalloc.start()
    fit = sgdglm("y ~ factor(g)", d, cluster="id")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * levels / 5
    assert_allclose(fit.bse, rowwise.bse * np.sqrt(n / (n - 1)), rtol=1e-6)


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"cluster": "id"}])
def test_the_mle_has_the_same_kind_of_error(data, options):
    data["y"] *= 1 + data.x1**2
    table = sgdglm("y ~ x1 + g", data, **options).compare_mle()
    assert_allclose(table["width_ratio"], 1, rtol=1e-3)
    assert table.loc["x1", "mle_se"] > 1.5 * sgdglm("y ~ x1 + g", data).bse["x1"]


def test_few_clusters_warn_and_one_is_an_error(data):
    with pytest.warns(SgdglmWarning, match="only 3 clusters in 'g'"):
        fit = sgdglm("y ~ x1 + x2", data, cluster="g")
    assert "only 3 clusters" in str(fit.summary(False))
    with pytest.raises(SgdglmError, match=r"at most 2 constraints.*3 clusters"):
        fit.wald_test("Intercept, x1, x2")
    with pytest.raises(SgdglmError, match="two clusters"):
        sgdglm("y ~ x1", data, cluster=np.zeros(len(data)))


def test_hc3_with_a_level_of_one_row(data):
    data.loc[0, "g"] = "alone"
    with pytest.raises(SgdglmError, match=r"leverage.* 1 row.*HC1"):
        sgdglm("y ~ x1 + g", data, cov_type="HC3")


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"cluster": "id"}])
def test_a_file_gives_what_a_frame_does(data, options, tmp_path):
    data.to_csv(tmp_path / "rows.csv", index=False)
    a, b = (
        sgdglm("k ~ x1 * g", d, "poisson", tol=1e-6, **options)
        for d in (data, tmp_path / "rows.csv")
    )
    assert_allclose(b.bse, a.bse, rtol=1e-5)
    assert_allclose(b.leverage(), a.leverage(), rtol=1e-5)
    assert_allclose(b.marginal_effects()["se"], a.marginal_effects()["se"], rtol=1e-5)
    assert b.update("~ x1").deviance == pytest.approx(a.update("~ x1").deviance)


@pytest.mark.filterwarnings("ignore:The scores cancel")
@pytest.mark.parametrize(
    ("cluster", "most_bytes"), [("g", 1000), ("within", 1000), ("few", 2000), ("crossed", np.inf)]
)
def test_clusters_beside_a_large_factor(cluster, most_bytes, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "sgdglm._fitting.variances.cluster_sums._MOST_VALUES", 5000
    )  # so that the gradients come in lots
    rng, n, levels = np.random.default_rng(0), 4000, 400
    g, x = np.arange(n) % levels, rng.normal(size=n)
    data = pd.DataFrame({"y": x + rng.normal(size=n), "x": x, "g": g})
    data["within"] = 3 * g + rng.integers(3, size=n)
    data["few"], data["crossed"] = rng.integers(40, size=n), rng.integers(500, size=n)
    fit = sgdglm("y ~ x + factor(g)", data, cluster=cluster)

    design = np.column_stack([np.ones(n), x, np.eye(levels)[g, 1:]])
    bread = np.linalg.inv(design.T @ design)
    residuals = data["y"] - design @ (bread @ design.T @ data["y"])
    scores = pd.DataFrame(design * residuals.to_numpy()[:, None]).groupby(data[cluster]).sum()
    half = scores.to_numpy() @ bread
    expected = half.T @ half * len(half) / (len(half) - 1)
    fit.save(tmp_path / "fit.json")
    for each in (fit, load(tmp_path / "fit.json")):
        np.testing.assert_allclose(each.cov_params(), expected, rtol=1e-5, atol=1e-9)
        has_error = (each.bse.index == "x") | (cluster != "g")
        errors = np.where(has_error, np.sqrt(expected.diagonal()), np.nan)
        np.testing.assert_allclose(each.bse, errors, rtol=1e-5)
    assert (tmp_path / "fit.json").stat().st_size < most_bytes * levels
