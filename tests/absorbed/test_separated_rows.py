"""Separated rows are dropped and counted, and the fit is that of the other rows."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from panels import by_elimination, kept_rows, panel
from scipy.optimize import linprog

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm


def separated_panel(response="count", ends=(0,)):
    """`mixed` is a function of b, but on some rows whose response is zero."""
    data = kept_rows(panel(), "ab", response, ends).copy()
    perfect = (data[response] == 0) & (data.index % 3 == 0) & (data["a"] < 9)
    return data.assign(mixed=np.sqrt(data["b"]) + perfect), perfect


def assert_same(fit, expected):
    assert fit.converged
    assert (fit.nobs, fit.df_resid) == (expected.nobs, expected.df_resid)
    assert abs(fit.params["x"] - expected.params["x"]) < 0.01 * expected.bse["x"]
    assert fit.bse["x"] == pytest.approx(expected.bse["x"], rel=1e-3)
    assert fit.null_deviance == pytest.approx(expected.null_deviance)
    assert fit.fittedvalues.index.equals(expected.fittedvalues.index)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("count", {"family": "poisson", "cluster": "a", "cov_type": "HC1"}),
        ("count", {"family": "quasipoisson"}),
        ("visits", {"family": "negative_binomial"}),
        ("event", {"family": "binomial"}),
        ("event", {"family": "binomial", "link": "probit"}),
    ],
)
def test_by_a_column_and_a_factor_together(response, options):
    data, perfect = separated_panel(response, (0, 1) if response == "event" else (0,))
    with pytest.warns(SgdglmWarning, match=f"Separation.*'b', {perfect.sum()} rows.* for 'mixed'"):
        fit = sgdglm(f"{response} ~ x + mixed | a + b", data, **options)
    assert_same(fit, sgdglm(f"{response} ~ x | a + b", data[~perfect], **options))
    assert np.isnan(fit.params["mixed"])
    assert f"rows dropped as separated: {perfect.sum()}" in str(fit.summary(compare=False))


@pytest.mark.filterwarnings("ignore:The response gives a count that is not whole")
@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1e6, 1e13])
@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_the_responses_unit_does_not_matter(unit, family):
    data, perfect = separated_panel()
    data["count"] *= unit
    with pytest.warns(SgdglmWarning, match=f"Separation.* {perfect.sum()} rows.* for 'mixed'"):
        fit = sgdglm("count ~ x + mixed | a + b", data, family, cluster="a")
    assert_same(fit, sgdglm("count ~ x | a + b", data[~perfect], family, cluster="a"))


def test_by_two_factors():
    """A firm's own workers have counts, but its one link to the others is a zero."""
    core = kept_rows(panel(), "ab", "count", (0,))
    apart = pd.DataFrame({"a": [90, 90, 0], "b": 50, "x": [0.3, 0.3, 1], "count": [2, 2, 0]})
    with pytest.warns(SgdglmWarning, match="Separation: 1 row .* combination of .*'a', 'b'"):
        fit = sgdglm("count ~ x | a + b", pd.concat([core, apart]), "poisson")
    slope, se = by_elimination(core, "count", "x", poisson=True)
    assert fit.converged and fit.nobs == len(core) + 2
    assert abs(fit.params["x"] - slope) < 0.01 * se
    assert fit.bse["x"] == pytest.approx(se, rel=1e-3)


def test_no_column_of_a_separating_mix_gets_a_p_value():
    data, _ = separated_panel()
    with pytest.warns(SgdglmWarning, match="Separation.* for 'z', 'I"):
        fit = sgdglm("count ~ x + z + I(z + mixed) | a + b", data, "poisson")
    assert fit.pvalues.isna().tolist() == [False, True, True]


def test_every_route_drops_the_same_rows(tmp_path):
    data, perfect = separated_panel()
    data, perfect = data.reset_index(drop=True), perfect.to_numpy()
    data.to_parquet(tmp_path / "rows.parquet")
    expected = sgdglm("count ~ x | a + b", data[~perfect], "poisson")
    parts = dd.from_map(lambda part: part, [data[:200], data[200:]])
    for rows in (data, str(tmp_path / "rows.parquet"), parts):
        with pytest.warns(SgdglmWarning, match="Separation"):
            fit = sgdglm("count ~ x + mixed | a + b", rows, "poisson")
        assert_same(fit, expected)
    assert fit.drop1().loc["x"].tolist() == pytest.approx(expected.drop1().loc["x"], rel=1e-4)
    fit.save(tmp_path / "fit.json")
    for each in (fit, load(tmp_path / "fit.json")):
        with pytest.warns(SgdglmWarning, match="NaN"):
            predicted = each.predict(data)
        np.testing.assert_allclose(predicted.dropna(), expected.fittedvalues, rtol=1e-3)


def test_complete_separation_is_refused():
    with pytest.raises(SgdglmError, match=r"Separation.*every row"):
        sgdglm("I(x > 0) ~ x | c", panel(), "binomial")


def separable(design, ends):
    """The rows that some direction fits perfectly, by linear programming."""
    at_end, (n, p) = ends != 0, (int((ends != 0).sum()), design.shape[1])
    found = linprog(
        np.r_[np.zeros(p), -np.ones(n)],
        A_ub=np.hstack([-(design * ends[:, None])[at_end], np.eye(n)]),
        b_ub=np.zeros(n),
        A_eq=np.pad(design[~at_end], ((0, 0), (0, n))),
        b_eq=np.zeros(len(ends) - n),
        bounds=[(None, None)] * p + [(0, 1)] * n,
    )
    rows = np.zeros(len(ends), dtype=bool)
    rows[at_end] = found.x[p:] > 0.5
    return rows


def sparse_panel(seed, family):
    """So few rows a level, and so rare a column, that most such panels have separation."""
    rng, n = np.random.default_rng(seed), 150
    data = pd.DataFrame(rng.integers([35, 20, 3], size=(n, 3)), columns=["a", "b", "c"])
    data = data.assign(x=rng.normal(size=n), rare=rng.normal(size=n) * (rng.random(n) < 0.04))
    y = rng.poisson(0.5 * np.exp(data["x"] / 3))
    return data.assign(y=y if family == "poisson" else np.minimum(y, 1))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("seed", range(12))
def test_the_rows_are_those_of_a_linear_program(seed, family):
    data = sparse_panel(seed, family)
    dummies = pd.get_dummies(data[["a", "b", "c"]].astype(str))
    ends = ((data["y"] == 1) & (family == "binomial")) * 1 - (data["y"] == 0)
    rest = data[~separable(data[["x", "rare"]].join(dummies).to_numpy(float), ends.to_numpy())]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Separation|Aliased", SgdglmWarning)
        try:
            rows = sgdglm("y ~ x + rare | a + b + c", data, family).fittedvalues.index
        except SgdglmError as error:
            assert "every row" in str(error)
            rows = data.index[:0]
    assert rows.tolist() == kept_rows(rest, "abc").index.tolist()
