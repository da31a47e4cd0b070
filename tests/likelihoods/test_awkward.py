"""Input with no answer, or with an answer that needs a warning."""

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, SgdglmWarning, anova, sgdglm

ZIP, HURDLE = "zero_inflated_poisson", "hurdle_negative_binomial"


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("choice ~ x", "ordinal", {}, r"ordered\(choice, levels=c\('blue', 'green', 'red'\)\)"),
        ("choice ~ x", "binomial", {}, "multinomial"),
        ("choice ~ x", ZIP, {}, "holds labels"),
        ("x ~ z", "multinomial", {}, "400 outcomes, past the multinomial family's limit of 100"),
        ("I(z > 0) ~ x", "multinomial", {}, "in every row"),
        ("rank ~ 0 + x", "ordinal", {}, "thresholds take the intercept's place"),
        ("rank ~ x", "ordinal", {"start": [1, 0, 2, 0]}, "thresholds out of order"),
        ("rank ~ x", "ordinal", {"method": "implicit"}, 'needs method="natural"'),
        ("rank ~ x", "ordinal", {"cov_type": "HC3"}, "need leverages"),
        ("rank ~ x", "ordinal", {"standardize": False}, "standardize=False"),
        ("rank ~ x | g", "ordinal", {}, "can't use absorbed factors"),
        ("choice ~ x + offset(t)", "multinomial", {}, "can't use an offset"),
        ("choice ~ x", "multinomial", {"link": "probit"}, "only 'logit'"),
        ("cost ~ x", ZIP, {}, "a whole number"),
        ("I(count + 1) ~ x", ZIP, {}, "has no zeros"),
        ("I(0 * count) ~ x", HURDLE, {}, "0 in every row"),
        ("event ~ x", HURDLE, {}, "only ever 0 or 1"),
        ("count ~ x | z", ZIP, {}, "For a zero part, use zero="),
        ("count ~ x", "poisson", {"zero": "~ z"}, "poisson family doesn't have"),
        ("x ~ z", "gaussian", {"firth": True}, "binomial and Poisson"),
        ("event ~ x", "binomial", {"firth": True, "link": "probit"}, "needs the logit link"),
        ("event ~ x", "binomial", {"firth": True, "method": "svrg"}, 'needs method="natural"'),
        ("event ~ x | g", "binomial", {"firth": True}, "can't use absorbed factors"),
    ],
)
def test_a_refusal(rows, formula, family, options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(formula, rows, family, **options)


def warned(*arguments, **options):
    with pytest.warns(SgdglmWarning) as caught:
        fit = sgdglm(*arguments, **options)
    return fit, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("response", "family", "lost"),
    [
        ("choice", "multinomial", ["green:I(2 * x)", "red:I(2 * x)"]),
        ("rank", "ordinal", ["I(2 * x)"]),
        ("count", ZIP, ["I(2 * x)", "zero_I(2 * x)"]),
    ],
)
def test_aliasing(rows, response, family, lost):
    fit, message = warned(f"{response} ~ x + I(2 * x) + g", rows, family)
    assert "'I(2 * x)'" in message
    assert list(fit.params.index[fit.params.isna()]) == lost
    known = sgdglm(f"{response} ~ x + g", rows, family).params
    pd.testing.assert_series_equal(fit.params.dropna(), known, atol=1e-3)


@pytest.mark.parametrize(
    ("response", "family", "separated"),
    [
        ("choice", "multinomial", ["green:g[T.c]", "red:g[T.c]"]),
        ("rank", "ordinal", ["g[T.c]"]),
        ("count", ZIP, ["g[T.c]", "zero_g[T.c]"]),
        ("count", HURDLE, ["g[T.c]", "zero_g[T.c]"]),
    ],
)
def test_a_level_with_one_outcome(rows, response, family, separated):
    """The other coefficients are those of the other rows."""
    data = rows.assign(y=rows[response].where(rows.g != "c", rows[response].min()))
    fit, message = warned("y ~ x + g", data, family)
    assert fit.converged
    assert "Separation" in message
    assert [name for name in fit.params.index if repr(name) in message] == separated
    assert list(fit.pvalues.index[fit.pvalues.isna()]) == separated
    known = sgdglm("y ~ x + g", data[data.g != "c"], family)
    assert ((fit.params - known.params) / known.bse).abs().max() < 0.02
    assert (fit.bse / known.bse - 1).abs().max() < 0.01


def test_an_outcome_that_never_occurs(rows):
    levels = ["red", "white", "green", "blue"]
    data = rows.assign(choice=pd.Categorical(rows.choice, levels, ordered=True))
    fit, message = warned("choice ~ x", data, "ordinal")
    assert "never occurs" in message
    assert "'white'" in message
    assert list(fit.params.index) == ["red|green", "green|blue", "x"]


@pytest.mark.parametrize("zero", ["~ 1", None])
def test_a_zero_part_that_vanishes(rows, zero):
    data = rows.assign(y=np.random.default_rng(0).binomial(3, 0.5, len(rows)))
    fit, message = warned("y ~ x", data, ZIP, zero=zero)
    assert "The zero part vanishes" in message
    known = sgdglm("y ~ x", data, "poisson")
    assert ((fit.params - known.params) / known.bse).abs().max() < 0.02
    assert (fit.bse / known.bse - 1).abs().max() < 0.01


def test_a_zero_part_that_is_smaller_than_its_error():
    """Poisson counts of mean 1, as they are expected, and three more zeros."""
    table = {"y": range(7), "n": [371, 368, 184, 61, 15, 3, 1]}
    fit, message = warned("y ~ 1", table, ZIP, freq_weights="n")
    assert "all but vanishes" in message
    assert fit.converged


def test_counts_that_are_not_overdispersed(rows):
    data = rows.assign(y=np.random.default_rng(0).binomial(5, 0.5, len(rows)) * (rows.w > 1))
    fit, message = warned("y ~ x", data, HURDLE)
    assert "not overdispersed" in message
    pd.testing.assert_series_equal(fit.bse, sgdglm("y ~ x", data, "hurdle_poisson").bse)


def test_a_theta_that_tends_to_zero():
    table = {"y": [0, 1, 2, 3, 40], "n": [50, 80, 10, 4, 3]}
    fit, message = warned("y ~ 1", table, HURDLE, freq_weights="n")
    assert "theta tends to zero" in message
    assert fit.params["zero_Intercept"] == pytest.approx(np.log(97 / 50), abs=1e-3)


def test_too_few_passes(rows):
    fit, message = warned("choice ~ x + g", rows, "multinomial", passes=1)
    assert not fit.converged
    assert "did not converge" in message


@pytest.mark.parametrize(("response", "family"), [("rank", "ordinal"), ("count", ZIP)])
def test_columns_of_any_scale(rows, response, family):
    raw = "I(z + 2000) + I((z + 2000)^2) + I((z + 2000)^3) + I(x * 1e-6) + I(t + 1.7e9) + g"
    fits = [
        sgdglm(f"{response} ~ {terms}", rows, family) for terms in (raw, "poly(z, 3) + x + t + g")
    ]
    assert fits[0].llf == pytest.approx(fits[1].llf, abs=1e-3)
    assert fits[0].bse["g[T.b]"] == pytest.approx(fits[1].bse["g[T.b]"], rel=0.01)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_firth_adds_a_half_to_each_cell(rows, family):
    """That is its closed form where there is a coefficient for each cell."""
    data = rows.assign(y=1 * rows.event * (rows.g != "c"))
    assert "firth=True" in warned("y ~ g", data, family)[1]
    fit, cells = sgdglm("y ~ 0 + g", data, family, firth=True), data.groupby("g").y
    against = cells.size() - cells.sum() + 0.5 if family == "binomial" else cells.size()
    assert fit.params.tolist() == pytest.approx(np.log((cells.sum() + 0.5) / against), abs=1e-3)
    with pytest.warns(SgdglmWarning, match=r"robust errors of 'g\[c\]' are a fraction"):
        fit.update(cov_type="HC0")
    with pytest.raises(SgdglmError, match="own penalty"):
        anova(fit.update("y ~ 1"), fit)
    with pytest.raises(SgdglmError, match="statsmodels has no model with Firth's penalty"):
        fit.compare_mle()


def test_firth_under_complete_separation():
    """The penalized score is Xᵀ(y − μ + h·(½ − μ))."""
    x = np.column_stack([np.ones(12), np.arange(12.0)])
    y = 1.0 * (x[:, 1] > 4)
    fit = sgdglm("y ~ x", {"y": y, "x": x[:, 1]}, "binomial", firth=True)
    mu = 1 / (1 + np.exp(-x @ fit.params.to_numpy()))
    covariance = np.linalg.inv(x.T * mu * (1 - mu) @ x)
    h = mu * (1 - mu) * (x @ covariance * x).sum(axis=1)
    score = x.T @ (y - mu + h * (0.5 - mu))
    assert fit.converged
    assert np.sqrt(score @ covariance @ score) < 0.002
    assert fit.bse.tolist() == pytest.approx(np.sqrt(covariance.diagonal()))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_separation_at_any_scale_of_a_slope(rows, scale):
    data = rows.assign(y=rows["rank"].where(rows.g != "c", 0), t=rows.t * scale)
    fit, _ = warned("y ~ g + g:t", data, "ordinal")
    assert list(fit.pvalues.index[fit.pvalues.isna()]) == ["g[T.c]", "g[c]:t"]
