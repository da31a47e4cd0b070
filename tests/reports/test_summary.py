import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from cases import CASES, case_data, fit_case
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

from sgdglm import SgdglmError, SgdglmWarning, sgdglm
from sgdglm._inference import comparison

HOSTILE = ["<script>alert(1)</script>", r"\input{x} 50% & $a_b$ #^~", "a|b *c* [d](e)", "one\ntwo"]


def flat(summary):
    return " ".join(str(summary).split())


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["x", "z", "y"])
    return frame.assign(g=rng.choice(["!", *HOSTILE], 600), k=rng.poisson(np.exp(frame.y)))


@pytest.mark.parametrize("name", CASES)
def test_the_printed_figures_are_the_fits(name):
    data = case_data(name)
    with np.errstate(all="ignore"):
        fit = fit_case(name, data.sample(min(len(data), 8000), random_state=0))
    text = str(fit.summary())
    assert text.isascii() and max(map(len, text.splitlines())) <= 100
    for term, estimate, se, *_, lower, upper in fit.tidy().dropna().itertuples(index=False):
        gap = r" +" if len(term) <= 22 else r"\s+"
        row = re.search(rf"^{re.escape(term)}(?: \(x (\S+)\))?{gap}(-?\d.*)", text, re.M)
        cells, unit = row[2].split(), float(row[1] or 1)
        printed = [float(cells[k]) * unit for k in (0, 1, 4, 5)]
        assert_allclose(printed, [estimate, se, lower, upper], rtol=1e-5, atol=0.06 * se)


def test_names_of_thirty_characters_keep_their_row_and_longer_ones_are_whole(data):
    names = {"x": "m" * 30, "z": "n" * 130}
    text = str(sgdglm(f"y ~ {' + '.join(names.values())}", data.rename(columns=names)).summary())
    assert re.search(r"^m{30}( +\S+){8}$", text, re.M)
    assert "\n" + "n" * 100 + "\n" + "n" * 30 + "\n" in text
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("scale", [1e-12, 1e-5, 1e5, 1e12])
@pytest.mark.parametrize("exponentiate", [False, True])
def test_any_scale_fits_the_width(data, scale, exponentiate):
    fit = sgdglm("y ~ x + z", data.assign(x=data.x * scale))
    text = str(fit.summary(exponentiate=exponentiate))
    assert max(map(len, text.splitlines())) <= 100
    if not exponentiate:
        unit, cell = re.search(r"^x (?:\(x (\S+)\))? +(\S+)", text, re.M).groups()
        assert float(cell) * float(unit or 1) == pytest.approx(fit.params["x"], rel=0.01)


def test_what_a_summary_says(data):
    data = data.assign(won=np.where(data.y > 0, "yes", "no"), x=data.x.mask(data.index < 7))
    with pytest.warns(SgdglmWarning):
        fit = sgdglm("won ~ x + I(2 * x) + g", data, "binomial", seed=3, subset=data.index < 590)
    text = flat(fit.summary(alpha=0.1))
    for words in [
        "binomial, logit link", "won is 'yes'", "583 used", "10 outside the subset", "(x: 7)",
        "Reference: g = !", "I(2 * x) (aliased)", "5% 95%", "90%. Plus or minus the learning rate",
        f"{fit.deviance:.2f} on 577 df", f"{fit.null_deviance:.2f} on 582 df", f"AIC {fit.aic:.2f}",
        "Pearson chi2/df", f"natural, {fit.passes} pass", "seed 3", "standardized columns",
        "standard errors from the MLE", "MLE (statsmodels)", "Warning: Aliased",
    ]:  # fmt: skip
        assert words in text
    odds = flat(fit.summary(exponentiate=True))
    assert "Odds ratio" in odds and f" x {np.exp(fit.params['x']):.3f} " in odds


@pytest.mark.parametrize("other", ["café", "Café.", "Café ", "Cafe\u0301", "Ｃafé", "Bar"])
def test_levels_that_look_alike_are_noted(data, other):
    shops = data.assign(shop=np.resize(["Café", other, "Deli"], len(data)))
    fit = sgdglm("x ~ shop", shops)
    assert len(fit.params) == 3
    assert ("shop has levels that look alike" in flat(fit.summary(False))) == (other != "Bar")


def test_notes(data):
    assert 'family="quasipoisson"' in flat(sgdglm("k ~ x", data, "poisson").summary(False))
    assert "overdispersed" not in flat(sgdglm("k ~ y", data, "poisson").summary(False))
    text = flat(fit_case("cps_gaussian_mincer", method="implicit").summary())
    assert re.search(r"implicit, 1 pass \(plus .*\d+ sweeps", text)
    assert "wider" in text and 'method="natural"' in text


@pytest.mark.parametrize("method", ["explicit", "averaged", "adagrad", "svrg"])
def test_every_method_prints_in_ascii(method):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 2)), columns=["x", "y"])
    text = str(sgdglm("y ~ x", data, method=method).summary())
    assert f"SGD ({method})" in text and "nan" not in text and text.isascii()


def test_when_the_comparison_runs(data, monkeypatch):
    fit = sgdglm("y ~ x", data)
    assert "statsmodels" not in flat(fit.summary(False))
    monkeypatch.setattr(comparison, "_AUTO_WORK", 100)
    assert "summary(compare=True)" in flat(fit.summary())
    assert "MLE (statsmodels)" in flat(fit.summary(True))
    monkeypatch.delattr(comparison, "fit_mle")  # it is fitted once
    assert "MLE (statsmodels)" in flat(fit.summary())
    assert fit.compare_mle()["difference_in_se"].abs().max() < 0.01
    with pytest.raises(SgdglmError, match="compare"):
        fit.summary("yes")


def test_statsmodels_failure_is_reported():
    fit = fit_case("gss_gamma_inverse")
    assert "statsmodels failed" in flat(fit.summary())
    with pytest.warns(SgdglmWarning, match="statsmodels failed"):
        assert fit.compare_mle()["mle_estimate"].isna().all()


def test_a_fit_imports_neither_statsmodels_nor_matplotlib():
    code = (
        "import sys, sgdglm as s; data = s.datasets.load('randhie')"
        "; s.sgdglm('mdvis ~ lpi', data).summary(False)"
        "; print({'statsmodels', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_theta_at_its_bound_has_no_error():
    data = pd.DataFrame({"y": np.arange(400) % 2 + 3})
    with pytest.warns(SgdglmWarning, match="not overdispersed"):
        text = str(sgdglm("y ~ 1", data, "negative_binomial").summary(False))
    assert "1e+06, estimated\n" in text


def test_names_stay_text_in_html(data):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(
        sgdglm("y ~ relevel(g, ref='<script>alert(1)</script>')", data).summary()._repr_html_()
    )
    assert tags == {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert any(text.endswith(f"[T.{HOSTILE[1]}]") for text in texts)


def test_names_stay_text_in_markdown(data):
    text = sgdglm("y ~ g", data).summary().as_markdown()
    rows = [re.sub(r"\\.", "", line) for line in text.splitlines() if line.startswith("|")]
    assert [row.count("|") for row in rows] == [10] * 7
    assert not re.search(r"<script|[*\[\]$_]", "".join(rows))
    assert r"g\[T.a\|b \*c\* \[d\](e)\]" in text


def test_names_stay_text_in_latex(data):
    text = sgdglm("y ~ g", data).summary().as_latex()
    assert (
        r"\textbackslash{}input\{x\} 50\% \& \$a\_b\$ \#\textasciicircum{}\textasciitilde{}" in text
    )
    bare = re.sub(r"\\[&%{}]", "", text)
    rows = bare.split("\\midrule\n")[1].split("\\bottomrule")[0].splitlines()
    assert [row.count("&") for row in rows] == [8] * 5
    assert "%" not in bare and bare.count("{") == bare.count("}")


def test_tidy_glance_and_summary_col(data):
    fit = sgdglm("k ~ y + x", data, "poisson")
    tidy, ratios = fit.tidy(0.1), fit.tidy(0.1, exponentiate=True)
    assert list(tidy) == ["term", "estimate", "se", "statistic", "pvalue", "lower", "upper"]
    assert_allclose(tidy["upper"], fit.params + 1.6448536 * fit.bse, rtol=1e-6)
    assert_allclose(ratios[["lower", "upper"]], np.exp(fit.conf_int(0.1)))
    assert fit.glance()[["nobs", "aic", "method"]].to_numpy().tolist() == [
        [600, fit.aic, "natural"]
    ]
    table = summary_col([fit, fit.update("~ y")], stars=True).tables[0]
    assert table.loc["y"].iloc[0] == f"{fit.params['y']:.4f}***"
