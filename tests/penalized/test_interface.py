"""A penalized fit's arguments, sources, folds and methods."""

import json
import pickle
import re

import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from saved_kinds import KINDS_OF_3, rows

from sgdglm import SgdglmError, SgdglmWarning, _cli, load, sgdglm, table
from sgdglm._models.penalized.reading import FoldLosses

matplotlib.use("agg")
FORMULA, STRENGTHS = "y ~ x + z + g", [1.0, 0.1, 0.01, 0.0]


@pytest.fixture(scope="module")
def data():
    return rows(n=300)


@pytest.fixture(scope="module")
def fit(data):
    return sgdglm("event ~ x + z + g", data, "binomial", penalty="lasso", strength="cv-1se")


def test_the_default_path(fit):
    path = fit.path()
    assert len(path) == 100 and path["strength"].is_monotonic_decreasing
    assert path["nonzero"].tolist()[:2] == [0, 1]
    best = path.loc[path["cv_deviance"].idxmin()]
    near = path[path["cv_deviance"] <= best["cv_deviance"] + best["cv_se"]]
    assert (
        fit.strength
        == near["strength"].max()
        > best["strength"]
        == fit.update(strength="cv").strength
    )
    assert np.count_nonzero(fit.params.iloc[1:]) == near["nonzero"].iloc[0]


def test_estimates_come_without_errors(fit, data):
    assert fit.bse.isna().all() and fit.pvalues.isna().all() and np.isnan(fit.aic)
    assert fit.conf_int().isna().all(axis=None)
    assert fit.df_resid == 300 - np.count_nonzero(fit.params)
    summary = " ".join(str(fit.summary()).split())
    assert "biased on purpose" in summary and "the others are zero" in summary
    assert "g[T.d]" not in summary and "g[T.d]" in str(fit.summary(keep="g"))
    assert re.search(r"Penalty +lasso", str(table([fit, fit.update(penalty=None)])))
    margins = fit.margins(at={"x": [1.0]})
    assert margins["estimate"].item() == pytest.approx(fit.predict(data.assign(x=1.0)).mean())
    assert margins["se"].isna().all() and fit.marginal_effects()["se"].isna().all()
    assert fit.score(data)["deviance"] == pytest.approx(fit.deviance)
    assert (fit.residuals() ** 2).sum() == pytest.approx(fit.deviance)


def test_plots(fit):
    left, right = fit.plot("path").axes
    assert (left.lines[0].get_ydata() == fit.path()["cv_deviance"]).all() and len(right.lines) > 1
    for kind in ("coefficients", "calibration", "residuals"):
        assert fit.plot(kind).axes
    assert fit.plot("effect", at="x").axes
    plt.close("all")


@pytest.mark.parametrize("options", [{}, {"folds": "year"}, {"cluster": "firm"}])
def test_every_source_gives_the_same_folds(options, tmp_path):
    data = rows(n=1500)[["y", "x", "z", "g", "year", "firm"]]
    data.loc[::7, "x"] = np.nan
    for k in range(3):
        data[500 * k : 500 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet")
    first, *others = (
        sgdglm(FORMULA, source, penalty="lasso", strength=STRENGTHS, **options)
        for source in (data, pl.from_pandas(data), tmp_path, dd.from_pandas(data, 4))
    )
    for other in others:
        pd.testing.assert_frame_equal(other.path(), first.path(), atol=3e-4)
        pd.testing.assert_series_equal(other.params, first.params, atol=1e-4)


def test_clusters_stay_whole(data):
    """Each firm has its own level and mean, which only a fold that splits the firm can learn."""
    data = data.assign(y=np.sin(data["firm"]) + data["z"] / 10)
    split, whole = (
        sgdglm("y ~ factor(firm)", data, penalty="ridge", strength=[0.1], cluster=cluster)
        for cluster in (None, "firm")
    )
    assert split.path()["cv_deviance"].item() < 0.1 and whole.path()["cv_deviance"].item() > 0.4


def test_folds_by_column_or_array(data):
    data = data[["y", "x", "z", "year"]]
    named = sgdglm("y ~ .", data, penalty="lasso", strength=STRENGTHS, folds="year")
    given = sgdglm("y ~ x + z", data, penalty="lasso", strength=STRENGTHS, folds=list(data["year"]))
    assert list(named.params.index) == ["Intercept", "x", "z"]
    for other in (given, given.update(), named.update(tol=0.01)):
        pd.testing.assert_frame_equal(other.path(), named.path())
    assert named.score(data.drop(columns="year"))["deviance"] == pytest.approx(named.deviance)
    assert named.update(strength=0.5).strength == 0.5
    assert named.update(penalty="ridge").path()["nonzero"].min() == 2
    assert named.update(penalty=None).strength is None


def test_frequencies_are_repeated_rows(data):
    options = {"penalty": "lasso", "strength": STRENGTHS, "folds": "year"}
    counted = sgdglm(FORMULA, data, freq_weights="w", **options)
    repeated = sgdglm(FORMULA, data.loc[data.index.repeat(data["w"])], **options)
    assert counted.nobs == repeated.nobs
    pd.testing.assert_frame_equal(counted.path(), repeated.path(), atol=3e-4)


@pytest.mark.parametrize("kind", [kind for kind in KINDS_OF_3 if "penalty" in KINDS_OF_3[kind][1]])
def test_saving(kind, tmp_path):
    (formula, options), data = KINDS_OF_3[kind], rows()
    fit = sgdglm(formula, data, **options)
    fit.save(tmp_path / "fit.json")
    for again in (load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary()) and again.path().equals(fit.path())
        assert again.conf_int().isna().all(axis=None)
        assert again.predict(data).equals(fit.predict(data))
        assert again.update(data=data).path().equals(fit.path())
        assert again.score(data=data)["deviance"] == pytest.approx(fit.deviance)


def test_the_command(data, tmp_path, capsys):
    data.to_parquet(path := tmp_path / "rows.parquet")
    flags = "--penalty elastic_net --l1-ratio 0.2 --strength 1,0.1,0 --folds year --unpenalized z"
    assert not _cli.main([FORMULA, str(path), *flags.split(), "--json", "--progress"])
    printed = capsys.readouterr()
    options = {"l1_ratio": 0.2, "strength": [1, 0.1, 0], "folds": "year", "unpenalized": "z"}
    fit = sgdglm(FORMULA, data, penalty="elastic_net", **options)
    pd.testing.assert_frame_equal(
        pd.DataFrame(json.loads(printed.out)["path"]), fit.path(), atol=1e-3
    )
    assert "sgdglm:" in printed.err


def test_a_path_that_ends_too_soon(data):
    with pytest.warns(SgdglmWarning, match="smallest one tried, 0.5, .* still falling"):
        sgdglm(FORMULA, data, penalty="lasso", strength=[0.5, 0.8])


def test_a_path_cut_short_by_a_held_out_mean_that_is_negative():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 300), 8)
    far_out = pd.DataFrame({"x": x, "y": rng.gamma(20, 1 / 20, 301) / (2 - np.minimum(x, 1))})
    with pytest.warns(SgdglmWarning, match="may be too large.*no edge"):
        fit = sgdglm("y ~ x", far_out, "gamma", penalty="lasso", strength=[1, 0.001])
    assert np.isinf(fit.path().cv_deviance.iloc[-1])


def test_an_optimum_on_the_edge_of_the_link_is_not_called_converged(data):
    with pytest.warns(SgdglmWarning, match='did not converge.*link="logit"'):
        fit = sgdglm("event ~ x + z", data, "binomial", link="log", penalty="lasso", strength=1e-4)
    assert not fit.converged and sum(fit._fitted.estimate.run.full_steps.values()) < 100


def test_separation_among_the_free_terms(data):
    with pytest.warns(SgdglmWarning, match=r"Separation.*g\[T"):
        sgdglm("never ~ x + g", data, "binomial", penalty="lasso", strength=0.01, unpenalized="g")


@pytest.mark.parametrize("strength", [0.01, [0.1, 0.01, 0], "cv"])
def test_every_step_is_on_a_batch_or_is_counted(strength, monkeypatch):
    batches, steps, read = {}, [], FoldLosses.read

    def reading(self, fits, thetas, rough, batch):
        if batch is not None:
            batches[batch.start, batch.stop] = thetas[0].tobytes()
        return read(self, fits, thetas, rough, batch)

    monkeypatch.setattr(FoldLosses, "read", reading)
    monkeypatch.setattr("sgdglm._solvers.proximal.descent.Descent.advance", counting(steps))
    fit = sgdglm("event ~ x + z + g", rows(n=3000), "binomial", penalty="lasso", strength=strength)
    note = re.search(r"each on all the rows: ([^.]*)", " ".join(str(fit.summary()).split()))
    assert len(set(batches.values())) == 8 * fit.passes == 8 * (strength != "cv")
    assert max(map(steps.count, steps)) <= sum(map(int, re.findall(r"\d+", note[1]))) <= len(steps)


def counting(steps):
    from sgdglm._solvers.proximal.descent import Descent

    advance = Descent.advance
    return lambda fit, *rest: steps.append(fit.number) or advance(fit, *rest)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": -1}, "not negative"),
        ({"strength": [1, np.nan]}, "not negative"),
        ({"formula": "y ~ x + factor(z)", "strength": [1, 0]}, "more columns than rows"),
        ({"strength": []}, "may list 1 to"),
        ({"strength": "best"}, "cv-1se"),
        ({"penalty": "laso"}, "lasso"),
        ({"penalty": "elastic_net", "l1_ratio": 1.5}, "from 0 to 1"),
        ({"l1_ratio": 0.5}, "elastic_net"),
        ({"penalty": None, "strength": 1}, "is for a penalty"),
        ({"penalty": None, "folds": "year"}, "is for a penalty"),
        ({"folds": 1}, "from 2 to"),
        ({"folds": 301}, "only 300 rows"),
        ({"folds": np.zeros(300)}, "different labels"),
        ({"folds": [1, 2]}, "folds"),
        ({"folds": "yeer"}, "year"),
        ({"cluster": "g"}, "only 4 clusters"),
        ({"cluster": ["firm", "year"]}, "not of two"),
        ({"cluster": "firm", "folds": "year"}, "folds are given"),
        ({"strength": 1, "folds": 5}, "no cross-validation"),
        ({"strength": 1, "cluster": "firm"}, "no cross-validation"),
        ({"unpenalized": ["xx"]}, "unpenalized.*'xx'"),
        ({"unpenalized": ["x", "z", "g"]}, "no term to penalize"),
        (
            {"formula": "event ~ x", "family": "binomial", "folds": "event"},
            "one outcome.*fold False",
        ),
        ({"formula": "g ~ x", "family": "multinomial", "folds": "g"}, "never 'a'.*fold 'a'"),
        ({"formula": "visits ~ x", "family": "hurdle_poisson"}, "can't use a family"),
        ({"formula": "y ~ x | firm"}, "absorbed"),
        ({"formula": "event ~ x", "family": "binomial", "firth": True}, "one penalty"),
        ({"method": "svrg"}, "proximal"),
        ({"passes": 3}, "passes="),
        ({"cov_type": "HC1"}, "biased"),
        ({"standardize": False}, "standardized"),
    ],
)
def test_bad_input(options, message, data):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(**{"formula": FORMULA, "data": data, "penalty": "lasso"} | options)


def test_what_needs_an_unbiased_estimate_is_refused(fit, data):
    calls = [fit.drop1, fit.leverage, fit.cov_params, lambda: fit.add_rows(data)]
    calls += [lambda: fit.predict(interval="confidence"), lambda: fit.wald_test("x = 0")]
    for call in [*calls, lambda: fit.learning_rate, fit.compare_mle]:
        with pytest.raises(SgdglmError, match="penal"):
            call()
    with pytest.raises(SgdglmError, match="Only a fit with a penalty"):
        sgdglm(FORMULA, data).path()
