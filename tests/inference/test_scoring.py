import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, families, sgdglm
from sgdglm._inference.predicting import scoring


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("I(k + 1)", "gamma"),
        ("I(k + 1)", "inverse_gaussian"),
        ("k", "negative_binomial"),
        ("k", "quasipoisson"),
        ("I(k * x1^2)", families.tweedie(1.5)),
        ("cbind(k, 3)", "binomial"),
    ],
)
@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_the_fitted_rows_score_as_the_fit_does(data, response, family):
    data["w"], link = data.id % 3, "logit" if family == "binomial" else "log"
    formula = f"{response} ~ x1 + g + offset(x2 / 10)"
    fit = sgdglm(formula, data, family, link=link, weights="w")
    for found in (fit.score(), fit.score(data[::-1])):
        assert_allclose(found[:4], [fit.nobs, fit.deviance, fit.null_deviance, fit.llf], rtol=1e-6)


def test_held_out_rows_of_a_binary_response(data, monkeypatch):
    data["answer"] = np.where(data.k > 1, "yes", "no")
    fit = sgdglm("answer ~ round(x1) + g", data, "binomial", subset="id < 30")
    test = data[data.id >= 30]
    p, y = fit.predict(test), test.answer == "yes"
    llf, null = (stats.bernoulli(each).logpmf(y).sum() for each in (p, y.mean()))
    auc = stats.mannwhitneyu(p[y], p[~y]).statistic / y.sum() / (~y).sum()
    known = {"nobs": len(test), "deviance": -2 * llf, "null_deviance": -2 * null, "llf": llf}
    known |= {"auc": auc, "brier": np.mean((y - p) ** 2)}
    assert fit.score(test).to_dict() == pytest.approx(known)
    monkeypatch.setattr(scoring, "_MOST_RANKED", 10)
    assert fit.score(pd.concat([test] * 60))["auc"] == pytest.approx(auc)
    assert np.isnan(fit.score(test[y])["auc"])
    for rows, message in [
        (test.assign(answer=1), "held the labels"),
        (test.assign(answer="maybe"), "never saw"),
        (test.assign(x1=np.nan), "No rows"),
        (test.drop(columns="answer"), "'answer'"),
    ]:
        with pytest.raises(SgdglmError, match=message):
            fit.score(rows)


def test_unseen_levels(data, tmp_path):
    fit, new = sgdglm("y ~ x1 + g + factor(k > 1) + factor(id)", data), data[:20].copy()
    new.iloc[:2, 2], new.iloc[1:3, 3] = "z", 99
    new.to_parquet(tmp_path / "new.parquet")
    for ask in (fit.predict, fit.score):
        with pytest.raises(SgdglmError, match=r"never saw: .z.\..*unseen=.nan"):
            ask(new)
    for rows in (new, tmp_path / "new.parquet"):
        with pytest.warns(SgdglmWarning, match="3 rows") as seen:
            found, score = fit.predict(rows, unseen="nan"), fit.score(rows, unseen="nan")
        assert len(seen) == 2
        assert_allclose(found, [*[np.nan] * 3, *fit.predict(new[3:])])
        assert_allclose(score, fit.score(new[3:]))


def test_the_model_matrix_gives_the_predictions(data):
    fit = sgdglm("k ~ poly(x1, 2) + x2 * g + offset(log(id + 1))", data, "poisson")
    new = data[:30].assign(x2=lambda d: d.x2.mask(d.id < 20))
    matrix = fit.model_matrix(new.drop(columns=["k", "id"]))
    assert list(matrix) == list(fit.params.index) and matrix.index.equals(new.index)
    assert_allclose(matrix @ fit.params + np.log(new.id + 1), fit.predict(new, type="link"))
    assert_allclose(fit.model_matrix()[:30][new.x2.notna()], matrix.dropna())


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma", families.tweedie(1.5)])
def test_quantile_residuals_are_normal_under_the_model(data, family):
    rng = np.random.default_rng(0)
    draws = {
        "poisson": data.k,
        "binomial": rng.random(2000) < 0.2,
        "gamma": rng.gamma(0.5, size=2000),
    }
    data["y"] = draws.get(family, rng.gamma(rng.poisson(0.5, 2000)))
    fit = sgdglm("y ~ x1 + x2 + g", data, family)
    found = fit.residuals("quantile")
    assert found.equals(fit.residuals("quantile")) and found.index.equals(data.index)
    assert stats.kstest(found, "norm").pvalue > 0.01 > stats.kstest(fit.residuals(), "norm").pvalue


def test_a_heavy_tail_does_not_shift_the_residuals_of_tweedies_zeros(data):
    rng = np.random.default_rng(0)
    data["y"] = rng.gamma(rng.poisson(0.5, 2000)) * rng.lognormal(size=2000)
    found = sgdglm("y ~ x1", data, families.tweedie(1.5)).residuals("quantile")
    assert stats.norm.cdf(found[data.y == 0].max()) == pytest.approx((data.y == 0).mean(), abs=0.07)


def test_a_quantile_residual_far_out(data):
    data.iloc[0, 4] = 100
    fit = sgdglm("y ~ x1", data)
    assert_allclose(fit.residuals("quantile"), fit.residuals() / fit.dispersion**0.5, atol=1e-6)
    with pytest.raises(SgdglmError, match="no distribution"):
        sgdglm("k ~ x1", data, "quasipoisson").residuals("quantile")
