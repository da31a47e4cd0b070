"""Predictions, margins and residuals for the models that are not plain GLMs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, sgdglm

FAMILIES = ["multinomial", "ordinal", "zero_inflated_poisson", "hurdle_negative_binomial"]


@pytest.fixture
def counts(data):
    rng = np.random.default_rng(1)
    count = rng.negative_binomial(4, 4 / (4 + np.exp(1 + 0.3 * data.x1)))
    return data.assign(y=count * (rng.random(len(data)) < 0.7))[:600]


def fitted(counts, family):
    labelled = family in FAMILIES[:2]
    options = {} if labelled else {"zero": "~ x1 + x2"}
    return sgdglm(
        f"{'pmin(y, 2)' if labelled else 'y'} ~ x1 + I(x1^2) + g", counts, family, **options
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_errors_are_those_of_numerical_derivatives(counts, delta, family):
    fit = fitted(counts, family)
    moved = [counts.assign(g="b c"), *(counts.assign(x1=counts.x1 + h) for h in (1e-3, -1e-3))]
    stacked, high = pd.concat(moved), counts.x2.to_numpy() > 3

    def figures(fit):
        at, ahead, behind = np.reshape(fit.predict(stacked).to_numpy(), (3, len(counts), -1))
        slope = (ahead - behind) / 2e-3
        return [at.mean(axis=0), slope[~high].mean(axis=0), slope[high].mean(axis=0), at[0]]

    counts["high"] = high
    first = fit.predict(moved[0][:1], interval="confidence")
    found = pd.concat(
        [fit.margins({"g": "b c"}), fit.marginal_effects(over="high").query("term == 'x1'")]
    )
    value, se = delta(fit, figures)
    assert_allclose([*found.estimate, *np.ravel(first["fit"])], value, rtol=1e-4)
    assert_allclose([*found.se, *np.ravel(first["se"])], se, rtol=1e-4)
    assert np.all(first["lower"] < first["fit"]) and np.all(first["fit"] < first["upper"])


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_residuals_and_whole_terms(counts, family):
    fit = fitted(counts, family)
    figures = [fit.nobs, fit.deviance, fit.null_deviance, fit.llf]
    assert_allclose(fit.score(counts), figures, rtol=1e-6)
    assert (fit.residuals() ** 2).sum() == pytest.approx(fit.deviance)
    names = [name for name in fit.params.index if "g[" in name]
    beta = fit.params[names]
    known = beta @ np.linalg.solve(fit.cov_params().loc[names, names], beta)
    assert (fit.wald_test("g").statistic, fit.wald_test("g").df) == (
        pytest.approx(known),
        len(names),
    )
    assert fit.contrast(names[0]).se[0] == pytest.approx(fit.bse[names[0]])
    for ask in (fit.cooks_distance, fit.leverage, lambda: fit.residuals("working")):
        with pytest.raises(SgdglmError, match="more than one linear predictor"):
            ask()


def test_classes_and_probabilities(counts):
    counts["answer"] = np.array(["no", "maybe", "yes"])[np.minimum(counts.y, 2)]
    fit = sgdglm("answer ~ x1 + g", counts, "multinomial")
    new = counts[:50].assign(x1=lambda d: 5 * d.x1.mask(d.id < 10))
    chances, classes = fit.predict(new), fit.predict(new, type="class")
    assert list(chances) == ["maybe", "no", "yes"] and classes.isna().equals(new.x1.isna())
    assert classes.dropna().tolist() == chances.dropna().idxmax(axis=1).tolist()
    assert_allclose(fit.predict(new, type="link")["yes"], np.log(chances.yes / chances.maybe))
    assert_allclose(fit.residuals("response").sum(), 0, atol=0.1)
    for options in (
        {"type": "zero"},
        {"type": "class", "interval": "confidence"},
        {"interval": "prediction"},
    ):
        with pytest.raises(SgdglmError, match=r"zero-inflated|no interval|one of the outcomes"):
            fit.predict(new, **options)


def test_a_two_part_models_zeros_and_new_counts(counts):
    fit = sgdglm("y ~ x1", counts, "hurdle_negative_binomial")
    known = sgdglm("I(y == 0) ~ x1", counts, "binomial").predict(interval="confidence")
    assert_allclose(fit.predict(type="zero", interval="confidence"), known, rtol=2e-3)
    found = fit.predict(interval="prediction", alpha=0.2)
    assert (found.lower == 0).all() and (counts.y > found.upper).mean() < 0.1
    assert (counts.y >= found.upper).mean() > 0.1
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    assert list(fit.model_matrix()) == list(fit.params.index)


@pytest.mark.parametrize(("family", "contrast"), [("gaussian", "difference"), ("poisson", "ratio")])
def test_absorbed_factors_give_the_answers_of_dummies(data, family, contrast):
    absorbed = sgdglm("k ~ x1 + g | id", data, family, tol=1e-5)
    dummies = sgdglm("k ~ x1 + g + factor(id)", data, family, tol=1e-5)
    tables = (fit.margins("g", contrast=contrast).iloc[:, 1:] for fit in (absorbed, dummies))
    assert_allclose(*tables, rtol=1e-3)
    tables = (fit.margins("g", over="id")[["estimate", "se"]] for fit in (absorbed, dummies))
    assert_allclose(*tables, rtol=1e-4)
    assert_allclose(absorbed.score(data[:500]), dummies.score(data[:500]), rtol=1e-4)
    assert_allclose(absorbed.residuals(), dummies.residuals(), atol=1e-4)
    assert absorbed.wald_test("g").statistic == pytest.approx(
        dummies.wald_test("g").statistic, 1e-3
    )
    tables = (fit.predict(data[:5], interval="confidence") for fit in (absorbed, dummies))
    assert_allclose(*tables, rtol=1e-3)
    for ask in (absorbed.cooks_distance, lambda: absorbed.margins("id")):
        with pytest.raises(SgdglmError, match="absorbed"):
            ask()


def test_levels_that_an_absorbed_fit_has_no_effect_for(data):
    data.loc[data.index[0], "id"] = 99
    fit, new = sgdglm("y ~ x1 | id", data), data[:3].assign(id=[99, 100, 1])
    assert fit.fittedvalues.index.equals(data.index[1:])
    assert_allclose(fit.marginal_effects().iloc[:, 1:], fit.tidy().iloc[:, 1:], rtol=1e-6)
    with pytest.raises(SgdglmError, match="'id' has a level that the fit never saw: 100"):
        fit.predict(new)
    with pytest.warns(SgdglmWarning, match=r"1 row with a level.*1 row whose absorbed effect"):
        assert fit.predict(new, unseen="nan").isna().tolist() == [True, True, False]
    assert_allclose(fit.score()[:2], [fit.nobs, fit.deviance])
