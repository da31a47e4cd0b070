"""Tables with errors and stars, and the plots of an event study and a dose-response curve."""

import io
import re
from html import unescape

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit

from sgdglm import SgdglmError, load, sgdglm, table

matplotlib.use("Agg")
FORMATS = ["as_text", "as_html", "as_markdown", "as_latex"]
MARKUP = r"<b>50% & $a_b$ \input{x} [d](e) *c*"
EVENT = "y ~ C(since, Treatment(-1)) + x"


@pytest.fixture(autouse=True)
def drawn():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=30)
    pyplot.close("all")


@pytest.fixture(scope="module")
def data():
    """Half of the firms are treated, in different years. The others stay at the reference."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(600), 10)
    since = np.where(firm % 2, np.clip(year - 3 - firm % 5, -3, 3), -1)
    x, noise, dose = *rng.normal(size=(2, 600)), rng.uniform(0, 10, 600)
    y = rng.normal(size=60)[firm] + 0.1 * year + 0.4 * np.maximum(since + 1, 0) + 0.1 * x + noise
    ill = rng.random(600) < expit(0.3 * dose - 2 + 0.5 * x)
    columns = {"firm": firm, "year": year, "since": since, "x": x, "y": y, "dose": dose}
    return pd.DataFrame(columns | {"ill": ill * 1, "arm": rng.choice(["a", "b"], 600)})


@pytest.fixture(scope="module")
def event(data):
    return sgdglm(f"{EVENT} | firm + year", data)


@pytest.fixture(scope="module")
def dummies(data):
    return smf.ols(f"{EVENT} + C(firm) + C(year)", data).fit()


@pytest.mark.parametrize(
    ("stars", "cuts"), [(True, [0.05, 0.01, 0.001]), ([0.01, 0.5], [0.5, 0.01])]
)
def test_errors_and_stars_are_those_of_least_squares(event, dummies, stars, cuts):
    text = table(event, statistic="se", stars=stars).as_text()
    found = re.findall(r"(-?\d\.\d+)(\**)\n +\((\d\.\d+)\)", text)
    names = event.params.index
    assert_allclose([float(row[0]) for row in found], dummies.params[names], atol=6e-4)
    assert_allclose([float(row[2]) for row in found], dummies.bse[names], atol=6e-4)
    expected = [sum(p < cut for cut in cuts) for p in dummies.pvalues[names]]
    assert [len(row[1]) for row in found] == expected and len(set(expected)) > 1
    assert f"* p < {cuts[0]}, ** p < 0.01" in " ".join(text.split())


def test_every_format_has_the_errors_and_stars(event, dummies):
    name = "C(since, Treatment(-1))[T.3]"
    estimate, se = f"{dummies.params[name]:.3f}", f"({dummies.bse[name]:.3f})"
    models = table(event, statistic="se", stars=True)
    for form, stars in zip(FORMATS, ["***", "***", r"\*\*\*", r"$\rlap{$^{***}$}"], strict=True):
        assert estimate + stars in getattr(models, form)() and se in getattr(models, form)()


def test_a_ratio_has_the_delta_methods_error(data):
    peer = smf.logit("ill ~ x", data).fit(disp=0)
    text = table(sgdglm("ill ~ x", data, "binomial"), exponentiate=True, statistic="se").as_text()
    se = float(re.findall(r"\((\d\.\d+)\)", text)[1])
    assert se == pytest.approx(np.exp(peer.params.x) * peer.bse.x, abs=6e-3)


@pytest.mark.parametrize("weights", [None, "dose"])
def test_within_r_squared(data, weights, tmp_path):
    fit = sgdglm(f"{EVENT} | firm + year", data, weights=weights, cluster="firm")
    full, bare = (
        smf.wls(f"{terms} + C(firm) + C(year)", data, weights=data.get(weights, 1.0)).fit().ssr
        for terms in (EVENT, "y ~ 1")
    )
    fit.save(tmp_path / "fit.json")
    others = sgdglm("y ~ x", data), sgdglm("year ~ x | firm", data, "poisson")
    text = table([fit, load(tmp_path / "fit.json"), *others]).as_text()
    assert re.search(r"Within R-squared(.*)", text)[1].split() == [f"{1 - full / bare:.3f}"] * 2


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ factor(firm)"])
def test_captions_and_notes_stay_text(data, formula):
    fit = sgdglm(formula, data)
    models = table(fit, caption=f"# Title\n\n{MARKUP}", notes=["First.", MARKUP])
    for text in (" ".join(models.as_text().split()), unescape(models.as_html())):
        assert f"# Title {MARKUP}" in text and f"First. {MARKUP}" in text
    assert "<b>" not in models.as_html() + models.as_markdown()
    markdown = re.sub(r"\\.", "", models.as_markdown())
    assert markdown.startswith("**# Title") and not re.search(r"[$_]|\]\(|\*c", markdown)
    latex = re.sub(r"\\[&%{}#]", "", models.as_latex())
    assert latex.count(r"\caption{") == 1 and latex.count("{") == latex.count("}")
    assert not re.search(r"[%#]|\\input", latex)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"statistic": "t"}, "statistic"),
        ({"stars": 0.05}, "stars= takes"),
        ({"stars": [0.05, 5]}, "stars= takes"),
        ({"caption": 1}, "caption= takes text"),
        ({"notes": ["a", None]}, "notes= takes text"),
    ],
)
def test_bad_options_of_a_table(event, options, words):
    with pytest.raises(SgdglmError, match=words):
        table(event, **options)


def test_an_event_study_draws_the_coefficients_in_time_order(event, dummies):
    labels = {"since": r"Years since $\nope$", "y": "Output", -3: "-3 or less"}
    axes = event.plot("effect", at="since", contrast="difference", labels=labels).axes[0]
    x, y = axes.lines[0].get_xydata().T
    ends = np.array(axes.collections[0].get_segments())[np.argsort(x), :, 1]
    names = [f"C(since, Treatment(-1))[T.{k}]" for k in range(-3, 4)]
    assert_allclose(y[np.argsort(x)], dummies.params.reindex(names).fillna(0), atol=1e-3)
    assert_allclose(ends, dummies.conf_int().reindex(names).fillna(0), atol=1e-3)
    assert [tick.get_text() for tick in axes.get_xticklabels()][:3] == ["-3 or less", "-2", "-1"]
    assert axes.get_xlabel() == r"Years since \$\nope\$"
    assert axes.get_ylabel().startswith("Difference in Output\nagainst -1")


def test_many_periods_keep_their_order(data):
    fit = sgdglm("y ~ factor(firm)", data)
    axes = fit.plot("effect", at="firm", contrast="difference").axes[0]
    means = data.groupby("firm").y.mean()
    assert_allclose(axes.lines[0].get_xydata(), np.c_[means.index, means - means[0]], atol=1e-2)


def test_a_dose_response_curve_passes_through_its_reference(data):
    fit, doses = sgdglm("ill ~ dose", data, "binomial"), [5, 0, 2, 8, 10]
    axes = fit.plot("effect", at={"dose": doses}, contrast="odds_ratio").axes[0]
    x, y = axes.lines[0].get_xydata().T
    assert list(x) == sorted(doses) and axes.get_yscale() == "log"
    assert_allclose(y, np.exp(fit.params.dose * (x - 5)))


def test_coefficients_alone_under_readable_names(data):
    fit = sgdglm("ill ~ dose * arm + x", data, "binomial")
    labels = {"dose": "Dose", "arm": "Arm", "b": "$Drug$", "x": "Age"}
    figure = fit.plot(compare=False, labels=labels)
    ticks = {tick.get_text() for tick in figure.axes[0].get_yticklabels()}
    assert ticks == {"Dose", "Arm: $Drug$", "Age", "Dose \N{MULTIPLICATION SIGN} Arm: $Drug$"}
    assert len(figure.axes[0].collections) == 1 and not figure.legends
    assert len(fit.plot(compare=True).axes[0].collections) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"contrast": "difference"}, "takes no contrast="),
        ({"kind": "effect", "at": "since", "compare": False}, "takes no compare="),
        ({"kind": "effect", "over": "arm", "contrast": "ratio"}, "first column in at="),
        ({"labels": {"snice": "Since"}}, "since"),
        ({"compare": "no"}, "compare"),
    ],
)
def test_bad_options_of_a_plot(event, options, words):
    with pytest.raises(SgdglmError, match=words):
        event.plot(**options)
