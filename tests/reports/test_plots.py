import io
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import fit_case
from matplotlib import pyplot
from numpy.testing import assert_allclose

from sgdglm import SgdglmError, sgdglm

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
