"""Intervals that don't hold are NaN, with a warning, and the others stand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sgdglm import SgdglmError, SgdglmWarning, sgdglm

WITHHELD = ["se", "lower", "upper"]


def separated(formula, data, family, **options):
    with pytest.warns(SgdglmWarning, match="Separation"):
        return sgdglm(formula, data, family, **options)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
@pytest.mark.parametrize("term", ["rare", "factor(rare)", "I(1e6 * rare)"])
def test_a_separated_column(data, term, options):
    data["rare"] = ((data.k == 0) & (data.id < 2)) * 1
    fit = separated(f"k ~ {term} + x1 + g", data, "poisson", **options)
    with pytest.warns(SgdglmWarning, match="separation.*1 effect.*rare"):
        effects = fit.marginal_effects()
    assert effects.loc[0, [*WITHHELD, "pvalue"]].isna().all() and effects.estimate.notna().all()
    rest = sgdglm("k ~ x1 + g", data[data.rare == 0], "poisson", **options)
    assert_allclose(effects.statistic[1:], rest.marginal_effects().statistic, rtol=0.01)
    for ask in ({"at": "rare"}, {"over": "rare"}):
        with pytest.warns(SgdglmWarning, match="separation.*rare = 1"):
            assert fit.margins(**ask).se.isna().tolist() == [False, True]
    assert fit.margins("g").se.notna().all()
    for ask in ({"interval": "prediction"}, {"interval": "confidence", "type": "link"}):
        with pytest.warns(SgdglmWarning, match=f"separation.*{data.rare.sum()} rows"):
            found = fit.predict(data, **ask)
        assert found[WITHHELD].isna().eq(data.rare == 1, axis=0).all(axis=None)


def test_a_separated_baseline_leaves_the_other_levels_differences(data):
    data["k"] *= data.g != "a"
    fit = separated("k ~ g + x1", data, "poisson")
    known = sgdglm("k ~ g + x1", data[data.g != "a"], "poisson").tidy().iloc[1]
    with pytest.warns(SgdglmWarning, match=r"separation.*'g\[T.b c\]'"):
        found = fit.contrast(["g[T.d, e=f] - g[T.b c]", "g[T.b c]"])
    assert_allclose(found.se, [known.se, np.nan], rtol=1e-3)
    assert fit.wald_test("g[T.d, e=f] = g[T.b c]").pvalue == pytest.approx(known.pvalue, rel=0.05)
    with pytest.raises(SgdglmError, match="separated"):
        fit.wald_test("g")
    with pytest.warns(SgdglmWarning, match="separation"):
        assert fit.marginal_effects().se.isna().tolist() == [True, True, False]
        assert fit.margins("g").se.isna().tolist() == [True, False, False]


def test_separation_beside_nearly_collinear_columns(data):
    data = data.assign(year=1960 + data.id, k=data.k * (data.g != "b c"))
    fit = separated("k ~ year + I(year^2) + I(year^3) + g", data, "poisson")
    with pytest.warns(SgdglmWarning, match="separation"):
        assert fit.marginal_effects().se.isna().tolist() == [False, True, False]


def test_complete_separation_leaves_no_interval(data):
    fit = separated("I(x1 > x2 - 3) ~ x1 + x2", data[:60], "binomial")
    with pytest.warns(SgdglmWarning, match="separation"):
        assert fit.marginal_effects().se.isna().all() and fit.margins().se.isna().all()


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_a_level_with_only_the_lowest_outcome(data, family):
    data["rank"] = np.minimum(data.k, 2) * (data.g != "a")
    fit = separated("rank ~ g + x1", data, family)
    with pytest.warns(SgdglmWarning, match="separation"):
        found = fit.predict(interval="confidence")["se"]
        effects = fit.marginal_effects()
    assert found.isna().eq(data.g == "a", axis=0).all(axis=None)
    assert (effects.se.isna() == (effects.term != "x1")).all()


@pytest.mark.filterwarnings("ignore:There are only")
def test_a_negative_two_way_variance_gives_no_interval():
    a, b = np.divmod(np.arange(64) % 16, 4)
    data = pd.DataFrame({"a": a, "b": b, "y": (-1.0) ** (a + b) + (a + b) / 20})
    with pytest.warns(SgdglmWarning, match="negative variance"):
        fit = sgdglm("y ~ 1", data, cluster=["a", "b"])
    for ask in (
        fit.margins,
        lambda: fit.contrast("Intercept"),
        lambda: fit.predict(interval="confidence"),
    ):
        with pytest.warns(SgdglmWarning, match="negative variance"):
            assert ask()[WITHHELD].isna().all(axis=None)
    with pytest.raises(SgdglmError, match="not positive"):
        fit.wald_test("Intercept")
