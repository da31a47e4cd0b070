import io
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import fit_case
from matplotlib import pyplot
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

from sgdglm import SgdglmError, SgdglmWarning, families, sgdglm

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def drawn():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=30)
    pyplot.close("all")


def test_coefficients_show_both_intervals():
    fit = fit_case("cps_gaussian_mincer", method="implicit")
    axes, table = fit.plot().axes[0], fit.compare_mle()[1:]
    assert [label.get_text() for label in axes.get_yticklabels()] == list(table.index)
    for lines, prefix in zip(axes.collections, ["", "mle_"], strict=True):
        ends = np.array(lines.get_segments())[:, :, 0]
        assert_allclose(ends, table[[f"{prefix}lower", f"{prefix}upper"]])


def test_a_name_is_not_read_as_mathematics():
    data = pd.DataFrame({"y": [1.0, 2, 3, 5], "g": ["!", "!", r"$\nope$", r"$\nope$"]})
    assert sgdglm("y ~ g", data).plot().axes[0].get_yticklabels()[0].get_text() == r"g[T.$\nope$]"


@pytest.mark.parametrize("method", ["natural", "implicit"])
def test_convergence_ends_at_the_fit(method):
    fit = fit_case("cps_gaussian_mincer", method=method)
    ends = [axes.lines[0].get_xydata()[-1] for axes in fit.plot("convergence").axes]
    assert_allclose(ends, [[fit.passes, fit.deviance], [fit.passes, fit.distance_to_mle]])


def test_residuals_are_points_bins_or_a_density():
    small = fit_case("insurance_poisson_offset")
    assert_allclose(small.plot("residuals").axes[0].lines[1].get_ydata(), small.residuals())
    bins = fit_case("tv16_logit_missing").plot("residuals").axes[0].lines[1].get_ydata()
    assert len(bins) == 100 and abs(bins.mean()) < 1e-3
    large = fit_case("cps_gaussian_mincer")
    assert large.plot("residuals").axes[0].collections[0].get_array().sum() == large.nobs


@pytest.mark.parametrize(
    ("case", "scale"),
    [
        ("insurance_poisson_offset", "log"),
        ("diamonds_gamma_log", "log"),
        ("cps_gaussian_mincer", "linear"),
    ],
)
def test_means_that_span_decades_get_a_log_axis(case, scale):
    assert fit_case(case).plot("residuals").axes[0].get_xscale() == scale


def test_errors(monkeypatch):
    fit = fit_case("birthwt_logit_sorted")
    with pytest.raises(SgdglmError, match="Did you mean 'residuals'"):
        fit.plot("residual")
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(SgdglmError, match=r"sgdglm\[plot\]"):
        fit.plot("convergence")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, size = rng.normal(size=3000), 3000
    claims = rng.poisson(np.exp(0.5 * x - 1))
    return pd.DataFrame(
        {
            "x": x,
            "g": rng.choice(["_a", r"$\nope$", "c"], size),
            "wide": rng.integers(0, 100, size).astype(str),
            "claims": claims,
            "cost": rng.gamma(2 * claims + 1e-300, 50) * (claims > 0),
            "won": rng.random(size) < 1 / (1 + np.exp(-x)),
            "vote": np.digitize(x + rng.logistic(size=size), [-1, 1]),
        }
    )


def ticks(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_ratios_of_chosen_terms(data):
    fit = sgdglm("won ~ x + g", data, "binomial")
    axes = fit.plot(keep="g", exponentiate=True, alpha=0.1).axes[0]
    assert ticks(axes) == ["g[T._a]", "g[T.c]"] and axes.get_xscale() == "log"
    assert axes.get_xlabel() == "Odds ratio and 90% interval"
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, np.exp(fit.conf_int(0.1).loc[ticks(axes)]))


def test_a_large_factor_gets_a_panel_and_the_figure_fits_a_page(data):
    fit = sgdglm("x ~ claims + g + wide", data)
    figure = fit.plot()
    rows, panel = figure.axes
    assert ticks(rows) == ["claims", "g[T._a]", "g[T.c]"] and figure.get_figheight() < 11
    assert_allclose(panel.lines[0].get_ydata(), np.sort(fit.params.filter(like="wide")))


def test_of_many_columns_the_strongest_are_named():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 80))).add_prefix("v")
    fit = sgdglm("v0 ~ .", frame)
    figure = fit.plot()
    assert set(ticks(figure.axes[0])) == set(fit.tvalues[1:].abs().nlargest(45).index)
    assert "45 of 79" in figure.axes[0].get_title() and figure.get_figheight() < 11


def test_an_effect_is_the_curve_of_margins(data):
    fit = sgdglm("claims ~ ns(x, 3) + g", data, "poisson")
    figure, expected = fit.plot("effect", at=["x", "g"]), fit.margins(at=["x", "g"])
    axes, groups = figure.axes[0], expected.groupby("g", sort=False, observed=True)
    for line, band, (_, rows) in zip(axes.lines, axes.collections, groups, strict=True):
        assert_allclose(line.get_xydata(), rows[["x", "estimate"]])
        edge = band.get_paths()[0].vertices[:, 1]
        assert_allclose([edge.min(), edge.max()], [rows["lower"].min(), rows["upper"].max()])
    assert [text.get_text() for text in figure.legends[0].texts] == [r"\$\nope\$", "_a", "c"]
    points = fit.plot("effect", over="g").axes[0].lines[0]
    assert_allclose(points.get_ydata(), fit.margins(over="g")["estimate"])


def test_outcomes_are_curves_or_panels(data):
    fit = sgdglm("vote ~ x + g", data, "ordinal")
    curves = fit.plot("effect", at="x").axes[0].lines
    assert_allclose(sum(line.get_ydata() for line in curves), 1)
    for figure in (fit.plot("effect", at=["x", "g"]), fit.plot("calibration")):
        assert [axes.get_title() for axes in figure.axes] == ["0", "1", "2"]
    assert fit.plot("residuals").axes[0].get_ylabel() == "Quantile residual"


def test_calibration_on_rows_held_out(data):
    fit, new = sgdglm("won ~ x", data[:2000], "binomial"), data[2000:]
    axes = fit.plot("calibration", data=new).axes[0]
    rows = pd.DataFrame({"predicted": fit.predict(new), "observed": new["won"].astype(float)})
    tenths = rows.groupby(pd.qcut(rows["predicted"], 10), observed=True).mean()
    assert_allclose(axes.lines[0].get_xydata(), tenths)
    wilson = proportion_confint(100 * tenths["observed"], 100, method="wilson")
    assert_allclose(np.array(axes.collections[0].get_segments())[:, :, 1].T, wilson)


@pytest.mark.parametrize(
    ("response", "family", "kind"),
    [
        ("cost", families.tweedie(1.33), "Quantile"),
        ("claims", "poisson", "Quantile"),
        ("claims", "quasipoisson", "Pearson"),
    ],
)
def test_residuals_of_a_skewed_response_are_centred(data, response, family, kind):
    fit = sgdglm(f"{response} ~ x", data, family)
    axes = fit.plot("residuals").axes[0]
    shown, deviance = axes.lines[1].get_ydata(), fit.residuals()
    assert axes.get_ylabel() == f"{kind} residual"
    assert abs(shown.mean()) < 0.06 * shown.std() and deviance.mean() < -0.2 * deviance.std()


def test_separated_rows_do_not_stretch_the_axis(data):
    with pytest.warns(SgdglmWarning, match="Separation"):
        fit = sgdglm("I(claims * (g != 'c')) ~ x + g", data, "poisson")
    axes = fit.plot("residuals").axes[0]
    assert axes.get_xlim()[0] > 0.01
    assert axes.get_title("left") == f"Without {(data.g == 'c').sum():,} separated rows"


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("residuals", {"keep": "x"}, "takes no keep="),
        ("coefficients", {"at": "x"}, "That is for 'effect'"),
        ("effect", {}, "Name the column"),
        ("effect", {"at": ["g", "x"]}, "curves"),
        ("residuals", {}, "calibration"),
    ],
)
def test_what_a_plot_refuses(data, kind, options, words):
    with pytest.raises(SgdglmError, match=words):
        sgdglm("vote ~ x + g", data[:500], "multinomial").plot(kind, **options)


@pytest.mark.parametrize(
    "levels",
    [
        [2, 10, 30],
        pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True),
    ],
)
def test_ordered_levels_keep_their_order_whichever_is_the_reference(levels):
    data = pd.DataFrame({"g": pd.Series(levels).repeat(4), "y": np.arange(12.0)})
    axes = sgdglm(f"y ~ relevel(factor(g), '{levels[1]}')", data).plot("effect", at="g").axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == list(map(str, levels))
    assert_allclose(sorted(axes.lines[0].get_xydata().tolist()), [[0, 1.5], [1, 5.5], [2, 9.5]])
