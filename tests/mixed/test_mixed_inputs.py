"""What a fit with random effects or smooths refuses, warns of, or notes."""

import re

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, SgdglmWarning, sgdglm


def summary_of(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.parametrize(
    ("plain", "term", "cause"),
    [
        ("y ~ x", "(1 | one)", "only one"),
        ("y ~ x", "(1 | row)", "residual one"),
        ("y ~ x", "(by_g | g)", "never varies"),
        ("y ~ x", "(by_g || g)", "never varies"),
        ("y ~ (1 | g)", "(1 | by_g)", "same groups"),
        ("y ~ factor(g)", "(1 | g)", "nothing to estimate"),
        ("by_g ~ x", "(1 | g)", "no residual variance"),
        ("y ~ x", "s(g, k=41)", "40 distinct values"),
        ("y ~ x", 's(z, bs="cc")', "needs its period"),
        ("y ~ x", 's(z, bs="tp")', "not available"),
        ("y ~ x", "s(f)", "numbers"),
        ("y ~ 1", "te(x, z)", "several columns"),
        ("y ~ 1", "s(x, z)", "several columns"),
        ("y ~ x", "s(z):f", "a term of its own"),
    ],
)
def test_an_error_names_the_term(plain, term, cause, data):
    with pytest.raises(SgdglmError, match=re.escape(term)) as error:
        sgdglm(f"{plain} + {term}", data.assign(one="a", by_g=data.g / 10))
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("event ~ (1 | row)", {"family": "binomial"}, "one binary outcome"),
        ("x ~ s(x)", {}, "exactly"),
        ("count ~ (1 | g)", {"family": "quasipoisson"}, "not quasipoisson"),
        ("count ~ s(x)", {"family": "poisson", "link": "sqrt"}, "sqrt link"),
        ("y ~ (1 | g)", {"cluster": "h"}, "sandwich"),
    ],
)
def test_other_refusals(formula, options, cause, data):
    with pytest.raises(SgdglmError, match=cause):
        sgdglm(formula, data, **options)


def test_several_trials_may_have_a_level_for_each_row(data):
    assert sgdglm("cbind(count, w) ~ (1 | row)", data, "binomial").converged


@pytest.mark.parametrize("shrunk", ["(1 | g)", "(x | g) + (1 | h)", "s(z)", "s(z) + (1 | g)"])
@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("count", "poisson")])
def test_a_level_without_events_is_separated(shrunk, response, family, data):
    rows = data.assign(y=data[response] * (data.f != "v"))
    with pytest.warns(SgdglmWarning, match=r"Separation.* for 'f\[T.v\]'\."):
        fit = sgdglm(f"y ~ f + {shrunk}", rows, family)
    assert fit.pvalues.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("I(x > 0) ~ x + (1 | g)", "'x'"),
        ("I(x > 0) ~ s(x)", "'s(x)'"),
        ("I(abs(x) > 1) ~ s(x)", "'s(x)'"),
    ],
)
def test_complete_separation(formula, named, data):
    with pytest.warns(SgdglmWarning) as seen:
        sgdglm(formula, data, "binomial")
    assert any("Separation" in str(w.message) and named in str(w.message) for w in seen)


def test_a_penalty_keeps_its_own_effects_finite(data):
    rows = data.assign(event=data.event * (data.z > 0.4) * (data.g != 3))
    fit = sgdglm("event ~ s(z) + (1 | g)", rows, "binomial")
    assert fit.converged and "Separation" not in summary_of(fit)


def test_a_variance_of_zero_and_a_perfect_correlation_are_noted(data):
    level = data.y - data.groupby("g").y.transform("mean")
    fit = sgdglm("y ~ (1 | g)", data.assign(y=level))
    assert fit.variance_components().sd[0] == 0 and "estimated as zero" in summary_of(fit)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": np.repeat(np.arange(30), 4), "x": np.tile([0.0, 1, 2, 3], 30)})
    noise = np.tile([1, -1, -1, 1], 30) * rng.normal(size=30)[rows.g]  # it moves no level's line
    fit = sgdglm(
        "y ~ x + (x | g)", rows.assign(y=rng.normal(size=30)[rows.g] * (1 + rows.x) + noise)
    )
    assert fit.variance_components()["corr(Intercept)"][1] == pytest.approx(1)
    assert fit.converged and "perfectly correlated" in summary_of(fit)


@pytest.mark.parametrize(
    ("formula", "family", "is_biased", "are_few"),
    [
        ("event ~ x + (1 | pair)", "binomial", True, False),
        ("event ~ x + (1 | g)", "binomial", False, False),
        ("count ~ x + (1 | g) + (1 | h)", "poisson", False, True),
        ("y ~ x + (1 | pair) + (1 | h)", "gaussian", False, False),
        ("y ~ x + (x | h)", "gaussian", False, True),
    ],
)
def test_the_summary_says_where_intervals_fall_short(formula, family, is_biased, are_few, data):
    rows = data.assign(pair=(data.y + 3 * data.event).rank() // 2)  # a pair's rows are alike
    rows.loc[::5, "event"] = 1 - rows.event
    text = summary_of(sgdglm(formula, rows, family))
    assert ("Laplace's approximation is biased" in text) == is_biased
    assert ("'h' has only 12 levels" in text) == are_few


def test_columns_need_no_rescaling(data):
    formula = "y ~ x + s(z) + (x | g)"
    rows = data.assign(x=1.7e9 + 1e6 * data.x, z=1e-8 * data.z, y=1e12 + 1e7 * data.y)
    fit, plain = sgdglm(formula, rows), sgdglm(formula, data)
    np.testing.assert_allclose((fit.predict() - 1e12) / 1e7, plain.predict(), atol=0.005)
    assert fit.tvalues["x"] == pytest.approx(plain.tvalues["x"], rel=0.005)


@pytest.mark.parametrize("term", ["(x | g)", "(1 | h:g)"])
def test_labels_of_another_type_are_not_taken_for_new_levels(term, data):
    text = data.assign(g=data.g.astype(str))
    for fitted, new in ((data, text), (text, data)):
        fit = sgdglm(f"y ~ x + {term}", fitted)
        for ask in (fit.predict, fit.score):
            with pytest.raises(SgdglmError, match=r"'g' held .* in the fit"):
                ask(new)
        assert fit.predict(new, random=False).equals(fit.predict(fitted, random=False))


@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_predictions_for_no_usable_rows(data):
    fit = sgdglm("y ~ x + s(z) + (x | g) + (1 | h)", data)
    assert fit.predict(data[:0], interval="confidence").shape == (0, 4)
    assert fit.predict(data[:3].assign(h=None), interval="confidence").isna().all(axis=None)
