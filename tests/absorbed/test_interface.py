"""What a user does with an absorbed fit, and what is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from panels import kept_rows, panel

import sgdglm as package
from sgdglm import SgdglmError, SgdglmWarning, sgdglm
from sgdglm._models.absorbed import first_pass
from sgdglm._records.packed import packed

DATA = panel()
KEPT = kept_rows(DATA, "ab", "count", (0,))


@pytest.fixture(scope="module")
def fit():
    return sgdglm("count ~ x + kind | a + b", DATA, "poisson")


@pytest.fixture(scope="module")
def dummies():
    return sgdglm("count ~ x + kind + factor(a) + factor(b)", KEPT, "poisson", tol=1e-4)


def test_the_effects_are_the_dummies_coefficients(fit, dummies):
    effects = fit.fixed_effects()
    assert list(effects["a"].index) == sorted(KEPT["a"].unique())
    a, b = (np.r_[0, dummies.params.filter(like=f"factor({name})")] for name in "ab")
    np.testing.assert_allclose(effects["a"], a + dummies.params["Intercept"], atol=1e-3)
    np.testing.assert_allclose(effects["b"], b, atol=1e-3)


def test_pairs_are_labelled_by_both_columns():
    fit = sgdglm("real ~ x | a + c^kind", DATA)
    a, pairs = fit.fixed_effects().values()
    assert pairs.index.names == ["c", "kind"]
    row = KEPT.iloc[0]
    by_hand = fit.params["x"] * row["x"] + a[row["a"]] + pairs[row["c"], row["kind"]]
    assert fit.predict(KEPT[:1]).item() == pytest.approx(by_hand)


def test_predictions_and_residuals(fit, dummies):
    new = KEPT[::7].assign(x=1.5, b=3)
    pd.testing.assert_series_equal(fit.predict(new), dummies.predict(new), rtol=1e-3)
    for kind in ("deviance", "pearson", "response"):
        pd.testing.assert_series_equal(fit.residuals(kind), dummies.residuals(kind), atol=1e-3)


def test_a_level_without_an_effect_is_never_predicted(fit):
    unseen, dropped = KEPT[:2].assign(a=[999, 0]), KEPT[:2].assign(a=[40, 0])
    with pytest.raises(SgdglmError, match="'a'"):
        fit.predict(unseen)
    with pytest.warns(SgdglmWarning):
        assert fit.predict(unseen, unseen="nan").isna().tolist() == [True, False]
    with pytest.warns(SgdglmWarning, match="dropped"):
        assert fit.predict(dropped).isna().tolist() == [True, False]


def test_tests_and_profiles_are_those_of_the_dummies(fit, dummies):
    assert fit.wald_test("kind").statistic == pytest.approx(
        dummies.wald_test("kind").statistic, 1e-3
    )
    terms = ["x", "kind"]
    pd.testing.assert_frame_equal(fit.drop1().loc[terms], dummies.drop1().loc[terms], rtol=1e-3)
    smaller, expected = fit.update(". ~ . - kind"), dummies.update(". ~ . - kind")
    np.testing.assert_allclose(package.anova(smaller, fit), package.anova(expected, dummies), 1e-3)


def test_a_saved_fit_predicts_and_keeps_its_effects(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = package.load(tmp_path / "fit.json")
    pd.testing.assert_series_equal(loaded.predict(KEPT), fit.predict(KEPT))
    pd.testing.assert_series_equal(loaded.fixed_effects()["b"], fit.fixed_effects()["b"])
    assert str(loaded.summary(compare=False)) == str(fit.summary(compare=False))


@pytest.mark.parametrize(
    "damage",
    [
        {"identified": -1},
        {"components": [{}]},
        {"factors": []},
        {"factors": [{"name": "a"}] * 2},
        {"factors": [{"name": name, "effects": packed(np.ones(2))} for name in "ab"]},
    ],
)
def test_damaged_effects_are_refused(fit, damage, tmp_path):
    fit.save(path := tmp_path / "fit.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"own": record["own"] | damage}))
    with pytest.raises(SgdglmError, match=r"damaged: (it has no )?own"):
        package.load(path)


def test_the_summary_shows_the_mle_and_names_the_full_batch_steps(fit):
    assert np.abs(fit.compare_mle().filter(like="mle").iloc[:, 0] - fit.params).max() < 1e-3
    assert "full-batch" in str(fit.summary())


def test_a_short_binary_panel_is_said_to_be_biased():
    def summary(factor):
        return str(sgdglm(f"event ~ x | {factor}", DATA, "binomial").summary(compare=False))

    assert "biased" in summary("a")
    assert "biased" not in summary("c")


def test_the_first_pass_steps_on_disjoint_batches_of_all_the_rows(monkeypatch):
    seen, add = [], first_pass._add_batch

    def spy(family, theta, number, piece, *totals):
        seen.append((theta[0], np.count_nonzero(piece.batch == number)))
        add(family, theta, number, piece, *totals)

    monkeypatch.setattr(first_pass, "_add_batch", spy)
    fit = sgdglm("real ~ x | a + b", panel(n=2000))
    slopes, sizes = zip(*seen, strict=True)
    assert len(set(slopes)) == 8 and sum(sizes) == fit.nobs and min(sizes) > fit.nobs / 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "implicit"}, "natural"),
        ({"learning_rate": 2.0}, "natural"),
        ({"cov_type": "HC3"}, "leverage"),
        ({"firth": True}, "bsorb"),
        ({"family": "hurdle_poisson"}, "bsorb"),
    ],
)
def test_options_that_cannot_be_honoured(options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("count ~ x | a", DATA, **{"family": "poisson"} | options)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.leverage(),
        lambda fit: fit.cooks_distance(),
        lambda fit: fit.add_rows(DATA),
    ],
)
def test_calls_that_need_the_effects_own_uncertainty(fit, call):
    with pytest.raises(SgdglmError, match="bsorb"):
        call(fit)


def test_no_rows_left():
    with pytest.raises(SgdglmError, match=r"No rows are left.*500 rows were alone"):
        sgdglm("real ~ x | row", DATA.assign(row=DATA.index))


def test_an_id_as_a_factor_points_to_the_bar():
    data = pd.DataFrame({"id": np.arange(24_000) // 2, "y": np.arange(24_000.0) % 7})
    with pytest.raises(SgdglmError, match=r"\|"):
        sgdglm("y ~ factor(id)", data)
