"""Conditional logit, against its definition and against logits that it must equal."""

from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cohorts import newton_distance
from scipy import stats
from scipy.special import logsumexp

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm, table
from sgdglm._models.survival import matched_sets

FORMULA, FAMILY = "case ~ x + g | set", "conditional_logit"


def sets(count, size, seed=0):
    rng, n = np.random.default_rng(seed), count * size
    own, x, g = np.arange(n) // size, rng.standard_normal(n), rng.choice(list("abc"), n)
    eta = rng.standard_normal(count)[own] + x + 0.5 * (g == "b")
    columns = {"case": (rng.logistic(size=n) < eta) * 1, "x": x, "g": g, "set": own}
    return pd.DataFrame(columns).assign(town=own // 3).sample(frac=1, random_state=seed)


def test_the_likelihood_is_that_of_every_subset():
    data = sets(25, 6)
    fit = sgdglm(FORMULA, data, FAMILY)
    x, y, groups = fit.model_matrix().to_numpy(), data.case.to_numpy(), data.groupby("set").indices
    subsets = [np.array(list(combinations(rows, y[rows].sum())), int) for rows in groups.values()]

    def loss(beta):
        return sum(logsumexp((x @ beta)[each].sum(axis=1)) for each in subsets) - y @ x @ beta

    distance, errors = newton_distance(loss, fit.params.to_numpy())
    assert fit.converged and distance < 0.01
    assert fit.llf == pytest.approx(-loss(fit.params.to_numpy()))
    np.testing.assert_allclose(fit.bse, errors, rtol=0.005)
    assert fit.compare_mle().difference_in_se.abs().max() < 0.01


def test_a_large_table_gives_fishers_conditional_odds_ratio():
    counts = [[700, 300], [500, 900]]
    data = pd.DataFrame({"case": [1, 1, 0, 0], "x": [1, 0, 1, 0], "set": 1, "n": np.ravel(counts)})
    fit = sgdglm("case ~ x | set", data, FAMILY, freq_weights="n")
    ratio = stats.contingency.odds_ratio(counts).statistic
    assert fit.params["x"] == pytest.approx(np.log(ratio), abs=1e-3)
    variance = stats.nchypergeom_fisher(2400, 1200, 1000, ratio).var()
    assert fit.bse["x"] == pytest.approx(variance**-0.5, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"cluster": "town"}])
def test_pairs_are_a_logit_on_their_differences(options):
    data = sets(1500, 2)
    cases, controls = (data[data.case == k].groupby("set").first() for k in (1, 0))
    pairs = cases.assign(x=cases.x - controls.x).dropna()
    flipped = np.arange(len(pairs)) % 2
    pairs = pairs.assign(case=1 - flipped, x=pairs.x * (1 - 2 * flipped))
    fit = sgdglm("case ~ x | set", data, FAMILY, **options)
    logit = sgdglm("case ~ x - 1", pairs, "binomial", **options)
    np.testing.assert_allclose([fit.params, fit.bse], [logit.params, logit.bse], rtol=2e-3)
    assert fit.nobs == 2 * len(pairs)
    assert f"dropped {1500 - len(pairs)} sets" in str(fit.summary(False))


def test_files_and_dask_in_any_order(tmp_path):
    data = sets(200, 5)
    wanted = sgdglm(FORMULA, data, FAMILY)
    data.assign(set="s" + data.set.astype(str)).to_csv(tmp_path / "rows.csv", index=False)
    for rows in (tmp_path / "rows.csv", dd.from_pandas(data.reset_index(), npartitions=4)):
        found = sgdglm("case ~ x + g + strata(set)", rows, FAMILY)
        np.testing.assert_allclose(found.params, wanted.params, atol=2e-3)


def test_a_saved_fit_predicts_for_new_sets_and_tests(tmp_path):
    data = sets(100, 4)
    fit = sgdglm(FORMULA, data, FAMILY)
    fit.save(tmp_path / "fit.json")
    loaded, new = load(tmp_path / "fit.json"), data.assign(set=-1)
    assert str(table(loaded)) == str(table(fit)) and "Matched sets" in str(table(fit))
    np.testing.assert_allclose(loaded.predict(new), np.exp(fit.model_matrix() @ fit.params))
    gain = 2 * (fit.llf - fit.update(". ~ . - g").llf)
    assert loaded.drop1(data=data).statistic["g"] == pytest.approx(gain, abs=0.01)


def test_aliasing_and_separation_are_reported():
    data = sets(200, 5)
    with pytest.warns(SgdglmWarning, match="constant within every set.*'town'"):
        assert np.isnan(sgdglm("case ~ town + x | set", data, FAMILY).params["town"])
    with pytest.warns(SgdglmWarning, match=r"Separation.*'g\[T.c\]'"):
        fit = sgdglm(FORMULA, data.assign(case=data.case * (data.g != "c")), FAMILY)
    assert fit.converged and list(fit.pvalues.isna()) == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("case ~ x", {}, "needs one factor after a bar"),
        ("case ~ x | set + town", {}, "needs one factor after a bar"),
        ("town ~ x | set", {}, "'town' must be 0 or 1"),
        ("I(town > 3) ~ x | set", {}, "No set of 'set' has both"),
        (FORMULA, {"weights": "town"}, "the exact likelihood has none"),
        (FORMULA, {"penalty": "ridge"}, "conditional logit, you can't use penalty="),
        (FORMULA, {"cluster": "g"}, "within one cluster"),
    ],
)
def test_a_bad_call_is_refused(formula, options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(formula, sets(40, 4), FAMILY, **options)


@pytest.mark.parametrize("method", ["score", "margins", "residuals"])
def test_what_needs_a_rows_own_likelihood_is_refused(method):
    with pytest.raises(SgdglmError, match="With conditional logit, you can't use"):
        getattr(sgdglm(FORMULA, sets(40, 4), FAMILY), method)()


@pytest.mark.parametrize("limit", ["MOST_VALUES", "MOST_TABLE"])
def test_sizes_past_a_limit_are_refused(limit, monkeypatch):
    monkeypatch.setattr(matched_sets, limit, 5)
    with pytest.raises(SgdglmError, match="past the limit of 5"):
        sgdglm(FORMULA, sets(40, 4), FAMILY)
