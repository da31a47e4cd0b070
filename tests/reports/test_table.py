import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sgdglm import SgdglmError, SgdglmWarning, sgdglm, table

HOSTILE = ["<script>alert(1)</script>", r"\input{x} 50% & $a_b$ #^~", "[a]|b *c* [d](e)", "1\n2"]
FORMATS = ["as_text", "as_html", "as_markdown", "as_latex"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(800, 2)), columns=["x", "z"])
    return frame.assign(
        g=rng.choice(["a", "b", "c"], 800),
        odd=rng.choice(HOSTILE, 800),
        firm=rng.integers(0, 40, 800),
        won=rng.random(800) < 1 / (1 + np.exp(-frame.x)),
        k=rng.poisson(np.exp(0.5 * frame.x)),
        cost=rng.gamma(2, np.exp(0.3 * frame.z)),
    )


@pytest.fixture(scope="module")
def fits(data):
    return [sgdglm(f"won ~ {terms}", data, "binomial") for terms in ("x", "x * g + ns(z, 2)")]


def rows_of(models):
    """The cells of each row, as a browser reads them."""
    rows, parser = [], HTMLParser()

    def start(tag, _):
        if tag == "tr":
            rows.append([])
        elif tag in ("th", "td"):
            rows[-1].append("")

    def text(piece):
        if piece != "\n":
            rows[-1][-1] += piece

    parser.handle_starttag, parser.handle_data = start, text
    parser.feed(models.as_html().split("</table>")[0])
    return rows


def cells(models, label):
    return next(row[1:] for row in rows_of(models) if row[0] == label)


def figures(models, label, column=0):
    """The estimate and its limits."""
    rows = rows_of(models)
    at = [row[0] for row in rows].index(label)
    return [float(rows[at][1 + column]), *map(float, rows[at + 1][1 + column][1:-1].split(","))]


def test_a_table_has_the_fits_figures(fits):
    models = table({"Crude": fits[0], "Full": fits[1]}, exponentiate=True, alpha=0.1)
    assert rows_of(models)[:3] == [
        ["", "Crude", "Full"],
        ["", "won", "won"],
        ["", *["Odds ratio"] * 2],
    ]
    for column, label, name in [(0, "x", "x"), (1, "x", "x"), (1, "c", "g[T.c]")]:
        fit = fits[column]
        expected = np.exp([fit.params[name], *fit.conf_int(0.1).loc[name]])
        assert_allclose(figures(models, label, column), expected, atol=0.005)
    assert cells(models, "a") == ["", "(reference)"]
    assert cells(models, "N") == ["800", "800"]
    assert cells(models, "AIC") == [f"{fit.aic:,.1f}" for fit in fits]
    for form in FORMATS:
        text = getattr(models, form)()
        assert "90" in text and not re.search(r"(?i)learning|sgd\b|natural|\[T\.|nan", text)
    assert str(models).isascii()


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1e-3, 1e3, 1e6, 1e12])
def test_a_coefficient_of_any_size_keeps_its_digits(data, scale):
    fit = sgdglm("k ~ x", data.assign(x=data.x * scale))
    expected = [fit.params["x"], *fit.conf_int().loc["x"]]
    assert_allclose(figures(table(fit), "x"), expected, rtol=0, atol=0.2 * fit.bse["x"])


@pytest.mark.parametrize(
    ("formula", "family", "link", "name"),
    [
        ("k ~ x", "poisson", None, "Rate ratio"),
        ("cost ~ z", "gamma", "log", "Mean ratio"),
        ("won ~ g", "binomial", "log", "Risk ratio"),
        ("won ~ x", "binomial", "cloglog", "Hazard ratio"),
        ("won ~ x", "binomial", "probit", "exp(Est.)"),
    ],
)
def test_ratios_have_their_right_name(data, formula, family, link, name):
    fit = sgdglm(formula, data, family, link=link)
    assert rows_of(table([fit, fit], exponentiate=[True, False]))[2] == ["", name, "Estimate"]
    assert name in str(fit.summary(False, exponentiate=True))


def test_labels(fits):
    labels = {"z": "Size", "g": "Group", "b": "Bee", "g[T.c]": "Sea", "won": "Victory", "x": "Ex"}
    rows = rows_of(table(fits[1], labels=labels))
    assert rows[1] == ["", "Victory"]
    assert [row[0] for row in rows if row[0]][:12] == [
        "Intercept", "Ex", "Group", "a", "Bee", "Sea", "ns(Size, 2)", "term 1", "term 2",
        "Ex × Group", "Bee", "c",
    ]  # fmt: skip


def test_models_share_a_factors_rows_whatever_its_reference(data):
    models = table([sgdglm("z ~ g", data), sgdglm("z ~ relevel(g, ref='c')", data)])
    marked = {level: [c == "(reference)" for c in cells(models, level)] for level in "abc"}
    assert marked == {"a": [True, False], "b": [False, False], "c": [False, True]}


def test_two_coefficients_with_one_label_both_show(data):
    fit = sgdglm("k ~ x + z", data)
    text = str(table(fit, labels={"x": "Same", "z": "Same"}))
    assert all(f"{value:.3f}" in text for value in fit.params)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"keep": "g"}, ["g[T.b]", "g[T.c]", "x:g[T.b]", "x:g[T.c]"]),
        ({"keep": "g", "drop": "g:x"}, ["g[T.b]", "g[T.c]"]),
        ({"keep": ["g[T.c]", "ns(z,2)"]}, ["g[T.c]", "ns(z, 2)[1]", "ns(z, 2)[2]"]),
        ({"keep": "*[T.b]"}, ["g[T.b]", "x:g[T.b]"]),
        ({"drop": ["g", "z"]}, ["Intercept", "x"]),
    ],
)
def test_keep_and_drop(fits, options, shown):
    fit, hidden = fits[1], 8 - len(shown)
    lines = str(fit.summary(False, **options)).splitlines()
    assert [
        name for name in fit.params.index if any(s.startswith(f"{name} ") for s in lines)
    ] == shown
    assert f"{len(shown)} of 8 coefficients" in "".join(lines)
    assert cells(table(fit, **options), "Other coefficients") == [str(hidden)]


def test_absorbed_factors_and_errors_have_rows(data):
    plain = sgdglm("z ~ x", data, cov_type="HC1")
    models = table([plain, sgdglm("z ~ x | firm", data, cluster="firm")], labels={"firm": "Firm"})
    assert cells(models, "Firm effects") == ["no", "yes"]
    assert cells(models, "Standard errors") == ["robust (HC1)", "clustered"]
    assert cells(models, "Clustered by") == ["", "Firm"]
    assert float(cells(models, "R-squared")[0]) == pytest.approx(data.x.corr(data.z) ** 2, abs=1e-3)


def test_aliased_and_separated_coefficients_show_no_figure(data):
    with pytest.warns(SgdglmWarning):
        fit = sgdglm("k ~ x + I(2 * x) + g", data.assign(k=data.k * (data.g != "c")), "poisson")
    models = table(fit, exponentiate=True)
    assert cells(models, "2 * x") == ["(aliased)"] and cells(models, "c") == ["(separated)"]


@pytest.fixture(scope="module")
def hostile(data):
    fit = sgdglm("z ~ odd * x", data)
    return table({HOSTILE[1]: fit, HOSTILE[0]: fit}, labels={"x": HOSTILE[2], "z": HOSTILE[1]})


def test_users_text_stays_text(hostile):
    rows = rows_of(hostile)
    assert rows[0] == ["", HOSTILE[1], HOSTILE[0]] and {len(row) for row in rows} == {3}
    assert {*HOSTILE[:3], r"1\n2"} <= {row[0] for row in rows}
    markdown = [re.sub(r"\\.", "", s) for s in hostile.as_markdown().splitlines() if s[:1] == "|"]
    assert {line.count("|") for line in markdown} == {4}
    assert not re.search(r"<script|[*$_]|\]\(", "".join(markdown))
    bare = re.sub(r"\\[&%{}]", "", hostile.as_latex())
    assert {line.count("&") for line in bare.splitlines() if line.endswith(r"\\")} == {2}
    assert "%" not in bare and r"\input" not in bare and bare.count("{") == bare.count("}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(hostile, data, tmp_path):
    long = table(sgdglm("z ~ factor(firm)", data)).as_latex()
    assert "longtable" in long
    start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "t.tex").write_text(start + hostile.as_latex() + long + r"\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": "gg"}, "Did you mean 'g'"),
        ({"drop": [3]}, "name of a term"),
        ({"keep": "x", "drop": "x"}, "no coefficient"),
        ({"labels": {"wonn": "Won"}}, "Did you mean 'won'"),
        ({"labels": ["x"]}, "dict"),
        ({"exponentiate": [True]}, "for 2 fits"),
        ({"exponentiate": "yes"}, "exponentiate"),
        ({"alpha": 2}, "alpha"),
    ],
)
def test_errors(fits, options, words):
    with pytest.raises(SgdglmError, match=words):
        table(fits, **options)


def test_a_term_spelt_in_two_orders_takes_one_row(data):
    data = data.assign(h=np.where(data.firm % 2, "u", "v"))
    fits = [sgdglm(f"k ~ {terms}", data, "poisson") for terms in ("x * g * h", "h * x * g")]
    one, both = rows_of(table(fits[0])), rows_of(table(fits))
    assert [row[0] for row in both] == [row[0] for row in one]
    assert all(row[1] == row[2] for row in both[1:])
    models = table(fits, keep="g:x:h", labels={"h:x:g": "All three"})
    assert cells(models, "All three") == ["", ""] and len(set(cells(models, "b × v"))) == 1


def test_only_models_of_counts_stand_under_the_count_part(data):
    linear, poisson = sgdglm("cost ~ x", data), sgdglm("k ~ x", data, "poisson")
    hurdle = sgdglm("k ~ x", data, "hurdle_poisson")
    for first, filled in ((linear, [[1, 0], [0, 1], [0, 1]]), (poisson, [[1, 1], [0, 1]])):
        rows = rows_of(table([first, hurdle], keep="x"))
        assert [list(map(bool, row[1:])) for row in rows if row[0] == "x"] == filled
        assert bool(rows[rows.index(["Count part"]) + 1][1]) == (first is poisson)


def test_a_caveat_stands_under_the_table_once_with_its_models(data):
    data = data.assign(pair=np.arange(len(data)) // 4, hit=data.k > 1)
    fits = [sgdglm(f"hit ~ x {bar}", data, "binomial") for bar in ("| pair", "", "| pair")]
    assert "biased" in " ".join(fits[0].summary(compare=False).as_text().split())
    text = " ".join(table(fits).as_text().split())
    assert text.count("biased") == 1 and "(1), (3): A level of 'pair' has only" in text
    assert "biased" not in table(fits[1]).as_text()


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("hit ~ x", "Risk"),
        ("hit ~ x | firm", "Risk"),
        ("hit ~ offset(x)", "Rate"),
        ("k ~ x", "Rate"),
    ],
)
def test_a_poisson_model_of_events_gives_risk_ratios(data, formula, name):
    fit = sgdglm(formula, data.assign(hit=1 * (data.k > 1)), "poisson", cov_type="HC0")
    assert f"{name} ratio" in table(fit, exponentiate=True).as_text()
