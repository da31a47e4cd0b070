"""What every kind of model shares: repeated rows, files, refits and statsmodels' fit."""

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, anova, families, sgdglm

JOINT = [
    ("choice ~ x + g", "multinomial", {}),
    ("rank ~ x + h + offset(t)", "ordinal", {"link": "cloglog"}),
    ("count ~ x + g + offset(log(t))", "zero_inflated_negative_binomial", {"zero": "~ x"}),
    ("count ~ x + h", "hurdle_negative_binomial", {}),
]
OTHERS = [
    ("event ~ x + g", "binomial", {"firth": True}),
    ("x ~ z + g", "gaussian", {"weights": "t"}),
    ("t ~ x", "gamma", {}),
    ("count ~ x", "negative_binomial", {}),
    ("cost ~ x", families.tweedie(), {}),
    ("count ~ x + z | g + h", "quasipoisson", {}),
]


def same(fit, known):
    assert ((fit.params - known.params) / known.bse).abs().max(skipna=False) < 0.02
    assert (fit.bse / known.bse - 1).abs().max(skipna=False) < 0.005
    for figure in ("nobs", "df_resid", "llf", "aic", "bic", "deviance", "null_deviance"):
        assert getattr(fit, figure) == pytest.approx(getattr(known, figure), abs=0.05, nan_ok=True)


@pytest.mark.parametrize(("formula", "family", "options"), JOINT + OTHERS)
def test_frequencies_are_repeated_rows(rows, formula, family, options):
    options, repeated = options | {"cov_type": "HC1"}, rows.loc[rows.index.repeat(rows.w)]
    fit = sgdglm(formula, rows, family, freq_weights="w", **options)
    same(fit, sgdglm(formula, repeated, family, **options))


@pytest.mark.parametrize(("formula", "family", "options"), JOINT + OTHERS[:1])
def test_a_file_with_missing_values(rows, tmp_path, formula, family, options):
    data = rows.assign(x=rows.x.where(rows.index % 9 > 0))
    for k in range(2):
        data[200 * k : 200 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet")
    options = options | {"cluster": "cluster"}
    same(
        sgdglm(formula, tmp_path, family, **options),
        sgdglm(formula, data.dropna(), family, **options),
    )


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        *JOINT,
        ("count ~ x", "zero_inflated_poisson", {"freq_weights": "w", "cov_type": "HC1"}),
        ("t ~ x + g", "gamma", {"freq_weights": "w"}),
        ("count ~ x + z | g + h", "quasipoisson", {}),
        ("count ~ x + z | g + h", "poisson", {"cov_type": "HC1"}),
        ("x ~ z | g + cluster", "gaussian", {"cov_type": "HC1", "cluster": "cluster"}),
    ],
)
def test_statsmodels_agrees(rows, formula, family, options):
    compared = sgdglm(formula, rows, family, **options).compare_mle()
    assert compared.difference_in_se.abs().max(skipna=False) < 0.02
    assert (compared.width_ratio - 1).abs().max(skipna=False) < 0.005


def test_statsmodels_has_no_weights_for_categories(rows):
    fit = sgdglm("choice ~ x", rows, "multinomial", weights="t")
    assert "statsmodels has no weights" in str(fit.summary())


def test_absorbed_refits_are_those_with_dummies(rows):
    fit = sgdglm("count ~ x + h | g + cluster", rows, "poisson")
    known = sgdglm("count ~ x + h + g + factor(cluster)", rows, "poisson")
    tests = known.drop1()
    pd.testing.assert_frame_equal(fit.drop1(), tests[:2], atol=0.01)
    assert anova(fit).statistic["h"] == pytest.approx(tests.statistic["h"], abs=0.01)
    nested = anova(fit.update("count ~ x + h | cluster"), fit).iloc[1]
    assert nested.tolist()[::2] == pytest.approx(tests.loc["g"].tolist()[::2], abs=0.01)
    for limit in fit.conf_int(method="profile").loc["x"]:
        held = sgdglm("count ~ h + g + factor(cluster)", rows, "poisson", offset=limit * rows.x)
        assert held.deviance - known.deviance == pytest.approx(1.96**2, abs=0.02)


def test_fits_that_drop_other_rows_are_not_compared(rows):
    data = rows.assign(a=np.maximum(rows.index, 398), b=np.minimum(rows.index, 1))
    fits = [sgdglm(f"x ~ z | {factor}", data, "gaussian") for factor in "ab"]
    assert fits[0].nobs == fits[1].nobs
    with pytest.raises(SgdglmError, match="Absorbed factors drop rows"):
        anova(*fits)


def test_a_two_part_profile(rows):
    family = "zero_inflated_negative_binomial"
    fit = sgdglm("count ~ x", rows, family, zero="~ 1")
    for limit in fit.conf_int(method="profile").loc["x"]:
        held = sgdglm("count ~ 1", rows, family, offset=limit * rows.x)
        assert held.deviance - fit.deviance == pytest.approx(1.96**2, abs=0.02)


def test_dropping_the_only_coefficient():
    data = {"y": [1, 3, 2, 6] * 100, "x": [1, 2, 3, 4] * 100}
    assert sgdglm("y ~ 0 + x", data, "poisson").drop1().deviance["x"] == pytest.approx(1486.5376)


def test_an_excess_of_zeros_is_noted(rows):
    fit = sgdglm("count ~ x", rows, "poisson")
    expected = np.exp(-fit.predict()).sum()
    assert fit._fitted.zeros == pytest.approx(((rows["count"] == 0).sum(), expected))
    assert "zero_inflated" in str(fit.summary(False))
    sound = rows.assign(count=np.random.default_rng(0).poisson(np.exp(rows.x / 2)))
    assert "zero_inflated" not in str(sgdglm("count ~ x", sound, "poisson").summary(False))
