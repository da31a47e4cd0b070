"""Factors that are barely connected or not at all, aliasing and far-out rows."""

import numpy as np
import pandas as pd
import pytest
from panels import by_elimination, chain, kept_rows, panel

from sgdglm import SgdglmWarning, load, sgdglm
from sgdglm._models.absorbed import curvature


def assert_certified(fit, slope, se):
    assert fit.converged
    assert abs(fit.params["x"] - slope) < 0.01 * fit.bse["x"]
    assert fit.bse["x"] == pytest.approx(se, rel=1e-3)


def reads(fit):
    run = fit._fitted.estimate.run
    return run.sweeps + sum(run.full_steps.values())


def test_a_long_chain_of_firms_takes_few_reads():
    data = chain(3000)
    fit = sgdglm("y ~ x | a + b", data)
    assert_certified(fit, *by_elimination(data, "y", "x"))
    assert reads(fit) < 500


def test_a_chain_without_the_stronger_preconditioner(monkeypatch):
    monkeypatch.setattr(curvature, "link_solver", lambda *_: None)
    data = chain(200)
    assert_certified(sgdglm("y ~ x | a + b", data), *by_elimination(data, "y", "x"))


def test_workers_who_move_only_to_nearby_firms():
    rng, a = np.random.default_rng(0), np.arange(18_000) // 3
    b = a // 4 + rng.integers(4, size=len(a))
    data = pd.DataFrame({"a": a, "b": b, "x": np.sqrt(b) + rng.normal(size=len(a))})
    data["y"] = data["x"] + 9 * np.cos(b / 99) + rng.normal(size=len(a))
    fit = sgdglm("y ~ x | a + b", data)
    assert_certified(fit, *by_elimination(kept_rows(data, "ab"), "y", "x"))
    assert reads(fit) < 500


def test_a_chain_of_counts():
    data = chain(300)
    data["x"] /= 10
    data["y"] = 1 + np.random.default_rng(0).poisson(np.exp(data["y"] / 5))
    fit = sgdglm("y ~ x | a + b", data, "poisson")
    assert_certified(fit, *by_elimination(data, "y", "x", poisson=True))


def two_towns(n=20_000):
    """Two well-mixed labour markets, which one worker links."""
    rng = np.random.default_rng(0)
    town = np.arange(n) % 2
    data = pd.DataFrame({"a": 2 * rng.integers(n // 20, size=n) + town, "town": town})
    data["b"] = 2 * rng.integers(30, size=n) + town
    data.loc[[0, 1], "a"] = -1
    data["x"] = rng.normal(size=n)
    data["y"] = data["x"] + rng.normal(size=n)
    return kept_rows(data, "ab")


def test_a_difference_between_towns_hides_behind_a_small_residual():
    data = two_towns()
    data["x"] += 30 * data["town"]
    data["y"] -= 100 * data["town"]
    assert_certified(sgdglm("y ~ x | a + b", data), *by_elimination(data, "y", "x"))


def test_connected_components_are_counted_and_not_predicted_across():
    data = pd.concat(
        panel(k).assign(a=lambda d, k=k: d["a"] + 100 * k, b=lambda d, k=k: d["b"] + 100 * k)
        for k in range(3)
    )
    fit, kept = sgdglm("real ~ x | a + b", data), kept_rows(data.reset_index(), "ab")
    dummies = pd.get_dummies(kept[["a", "b"]].astype(str)).to_numpy(float)
    assert fit.df_resid == len(kept) - 1 - np.linalg.matrix_rank(dummies)
    assert (fit.fixed_effects()["b"].loc[[0, 100, 200]] == 0).all()
    assert "3 connected components" in str(fit.summary(compare=False))
    with pytest.warns(SgdglmWarning, match="no chain of fitted rows"):
        predicted = fit.predict(pd.DataFrame({"x": 0.0, "a": [0, 100], "b": 100}))
    assert predicted.isna().tolist() == [True, False]


def test_a_nested_factor_adds_nothing():
    data = panel().assign(state=lambda data: data["a"] // 5)
    fit, expected = sgdglm("real ~ x | state + a + b", data), sgdglm("real ~ x | a + b", data)
    assert fit.df_resid == expected.df_resid
    assert_certified(fit, expected.params["x"], expected.bse["x"])


@pytest.mark.parametrize("column", ["a * 0.1", "a^2 + sqrt(b)", "2 * x + b", "0 * x + 3"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_column_that_the_factors_explain_is_aliased(column, family):
    data = panel()
    with pytest.warns(SgdglmWarning, match=r"Aliased.*'a', 'b'.*: 'I\("):
        fit = sgdglm(f"count ~ x + I({column}) + z | a + b", data, family)
    expected = sgdglm("count ~ x + z | a + b", data, family)
    assert fit.params.isna().tolist() == [False, True, False]
    assert_certified(fit, expected.params["x"], expected.bse["x"])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("terms", ["x + tied", "side + x + tied + I(x + born)", "born + side:x"])
def test_a_prediction_warns_only_where_it_needs_an_aliased_coefficient(terms, family, tmp_path):
    data = kept_rows(panel(), "ab", "count", (0,))
    data = data.assign(born=1950.0 + data["a"], side=np.where(data["a"] % 2, "left", "right"))
    data["tied"] = data["born"] - np.sqrt(data["b"])
    with pytest.warns(SgdglmWarning, match="Aliased"):
        fit = sgdglm(f"count ~ {terms} | a + b", data, family)
    fit.save(tmp_path / "fit.json")
    moved = data.assign(x=data["x"] + 1)
    changed = moved.copy()
    changed.loc[data.index[:3], ["tied", "born"]] += 0.01
    for each in (fit, load(tmp_path / "fit.json")):
        expected = each.predict(moved)  # a warning here would be an error
        with pytest.warns(SgdglmWarning, match="prediction for 3 rows depends on an aliased"):
            np.testing.assert_allclose(each.predict(changed)[3:], expected[3:])


def test_aliasing_is_found_through_a_long_chain():
    data = chain(300)
    with pytest.warns(SgdglmWarning, match="Aliased.*'I"):
        fit = sgdglm("y ~ I(sqrt(b)) + x | a + b", data)
    assert_certified(fit, *by_elimination(data, "y", "x"))
    np.testing.assert_allclose(fit.predict(data)[fit.fittedvalues.index], fit.fittedvalues)


def test_dropping_repeats_and_is_counted_by_factor_and_cause():
    tail = pd.DataFrame({"a": [90, 90, 91, 91, 92, 92], "b": [0, 50, 50, 51, 0, 1]})
    tail = tail.assign(x=np.arange(6.0), count=[1, 1, 1, 1, 0, 0])
    core = kept_rows(panel(), "ab", "count", (0,))
    fit = sgdglm("count ~ x | a + b", pd.concat([core, tail]), "poisson")
    summary = " ".join(str(fit.summary(compare=False)).split())
    assert fit.nobs == len(core)
    assert "2 alone in their level, 2 with an infinite effect" in summary
    assert "b: 12 levels; rows dropped: 2 alone in their level" in summary


def test_a_long_tail_of_single_rows_is_dropped_whole():
    """Each row is alone only once the last has gone, so one round a row would take minutes."""
    core, steps = kept_rows(panel(), "ab"), np.arange(100_000)
    tail = pd.DataFrame({"a": 100 + steps // 2, "b": 99 + (steps + 1) // 2, "x": 0.0, "real": 1.0})
    tail.loc[0, "b"] = 0
    fit = sgdglm("real ~ x | a + b", pd.concat([core, tail]))
    assert fit.nobs == len(core)
    assert_certified(fit, *by_elimination(core, "real", "x"))


@pytest.mark.parametrize("far", [1e4, 1e7, 1e9])
def test_a_far_out_row_does_not_pass_for_convergence(far):
    data = kept_rows(panel(), "ab", "event", (0, 1))
    outlier = data[data["event"]].head(1).assign(x=far)
    fit = sgdglm("event ~ x | a + b", pd.concat([data, outlier]), "binomial")
    expected = sgdglm("event ~ x | a + b", data, "binomial")
    assert_certified(fit, expected.params["x"], expected.bse["x"])


def test_the_certificate_holds_in_robust_errors_far_below_the_models():
    data = kept_rows(panel(), "ab")
    noise = 1 + 1e-3 * np.random.default_rng(0).normal(size=len(data))
    data = data.assign(y=noise * np.exp(0.3 * data["x"] + np.sin(data["a"]) + np.cos(data["b"])))
    with pytest.warns(SgdglmWarning, match="not whole"):
        fit = sgdglm("y ~ x | a + b", data, "poisson", cov_type="HC0")
    slope, se = by_elimination(data, "y", "x", poisson=True)
    assert fit.converged and fit.bse["x"] < se / 100
    assert abs(fit.params["x"] - slope) <= fit.distance_to_mle * fit.bse["x"] + 1e-12
    assert fit.distance_to_mle <= 0.01


def test_an_exact_fit_ends_and_says_so():
    data = panel().eval("y = 2 * x + a - b / 3")
    with pytest.warns(SgdglmWarning, match="exact"):
        fit = sgdglm("y ~ x | a + b", data)
    assert fit.converged and fit.params["x"] == pytest.approx(2)


def test_too_few_passes_are_not_converged_and_the_distance_is_true():
    data = kept_rows(panel(n=3000), "ab", "count", (0,))
    with pytest.warns(SgdglmWarning, match="did not converge"):
        fit = sgdglm("count ~ x | a + b", data, "poisson", passes=1)
    slope, _ = by_elimination(data, "count", "x", poisson=True)
    assert fit.passes == 1 and not fit.converged
    assert abs(fit.params["x"] - slope) < fit.distance_to_mle * fit.bse["x"]
    assert abs(fit.params["x"] - slope) < slope / 4, "the stochastic pass does most of the work"
