"""What the summary and the table say of each kind of model."""

import re

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmWarning, sgdglm, table


@pytest.fixture(scope="module")
def data():
    rng, size = np.random.default_rng(0), 1500
    x = rng.normal(size=size)
    return pd.DataFrame(
        {
            "x": x,
            "person": np.arange(size) // 5,
            "won": x + rng.logistic(size=size) > 0,
            "rank": np.digitize(x + rng.logistic(size=size), [-1, 1]),
            "party": rng.choice(["Greens", "Left", "Right"], size),
            "k": rng.poisson(np.exp(1 + 0.3 * x)) * (rng.random(size) < 0.6),
            "times": rng.integers(1, 4, size),
        }
    )


def said(fit, **options):
    """The summary on one line, once it is seen to be plain and narrow in every format."""
    summary = fit.summary(False, **options)
    text = str(summary)
    assert text.isascii() and max(map(len, text.splitlines())) <= 100
    for form in (text, summary.as_html(), summary.as_markdown(), summary.as_latex()):
        assert not re.search(r"\b(nan|None)\b", form)
    return " ".join(text.split())


def test_outcomes_have_sections(data):
    fit = sgdglm("party ~ x", data, "multinomial")
    pattern = (
        r"Left against Greens Left:Intercept .* Left:x .* Right against Greens Right:Intercept"
    )
    assert re.search(pattern, said(fit))
    assert "Left:" not in said(fit, keep="Right")
    assert "Gauche against Greens" in table(fit, labels={"Left": "Gauche"}).as_html()


def test_thresholds_are_no_ratios(data):
    fit = sgdglm("rank ~ x", data, "ordinal")
    for text in (
        said(fit, exponentiate=True),
        " ".join(str(table(fit, exponentiate=True)).split()),
    ):
        assert float(re.search(r"Thresholds 0\|1 (\S+)", text)[1]) == pytest.approx(
            fit.params["0|1"], abs=1e-3
        )
        assert "Odds ratio" in text and "not exponentiated" in text


@pytest.mark.parametrize(
    ("family", "event"),
    [("zero_inflated_poisson", "an extra zero"), ("hurdle_poisson", "a count above zero")],
)
def test_parts_have_sections(data, family, event):
    fit = sgdglm("k ~ x", data, family, zero="~ party")
    text = said(fit)
    assert re.search(rf"Count part Intercept .* Zero part: the odds of {event} zero_Inter", text)
    assert "Zero part: ~ party" in text and "party = Greens" in text and "fewer zeros" not in text
    rows = str(table([sgdglm("k ~ x", data, "poisson"), fit])).splitlines()
    assert [len(row.split()) for row in rows if row.startswith("x ")] == [3]


def test_too_few_zeros(data):
    fit = sgdglm("k ~ x", data, "poisson")
    counts = f"{np.exp(-fit.fittedvalues).sum():.0f} against {(data.k == 0).sum()}"
    assert counts in said(fit) and '"zero_inflated_poisson" or "hurdle_poisson"' in said(fit)


def test_a_short_binary_panel(data):
    text = said(sgdglm("won ~ x | person", data, "binomial"))
    varied = (data.groupby("person").won.nunique() == 2).sum()
    assert f"person: {varied} levels; rows dropped: {1500 - 5 * varied} with an infinite" in text
    assert "biased" in text and "full-batch" in text


def test_parts_of_a_fit_that_rows_were_added_to(data):
    fit = sgdglm("x ~ k", data[:1000]).add_rows(data[1000:].assign(x=data.x + 1))
    text = said(fit)
    assert "Parts: 2; the newest has 500 rows" in text and "p < 0.001" in text


def test_frequencies_and_firth(data):
    text = said(sgdglm("won ~ x", data, "binomial", freq_weights="times", firth=True))
    assert f"Frequencies: times Rows: {data.times.sum():,} used" in text
    assert "Firth's penalty" in text and "from the penalized maximum" in text


def test_a_maximum_on_the_edge():
    steps = pd.DataFrame({"x": np.repeat([0, 1, 2], 20), "y": np.arange(60) % 20})
    steps["y"] = steps.y < steps.x.map({0: 4, 1: 14, 2: 20})
    with pytest.warns(SgdglmWarning, match="edge"):
        fit = sgdglm("y ~ x", steps, "binomial", link="log")
    assert "edge" in said(fit) and "edge" in str(table(fit))
