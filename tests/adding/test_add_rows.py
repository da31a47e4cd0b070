"""A fit that rows were added to, against one fit of all the rows."""

import warnings
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import f as f_distribution

from sgdglm import SgdglmError, SgdglmWarning, datasets, families, load, sgdglm


def both(formula, parts, family="gaussian", method="auto", **options):
    """The fit in parts, and the default method's on all the rows. Only the last part may warn."""
    with warnings.catch_warnings(action="ignore"):
        whole = sgdglm(formula, pd.concat(parts, ignore_index=True), family, **options)
        first = sgdglm(formula, parts[0], family, method=method, **options)
        before = reduce(lambda fit, part: fit.add_rows(part), parts[1:-1], first)
    return before.add_rows(parts[-1]), whole


def gap(fit, whole):
    return ((fit.params - whole.params).abs() / whole.bse)[whole.pvalues.notna()].max()


def assert_same(fit, whole, rtol=1e-8):
    assert (fit.nobs, fit.df_resid, fit.converged) == (whole.nobs, whole.df_resid, True)
    assert list(fit.params.index) == list(whole.params.index)
    for name in ("params", "bse", "deviance", "null_deviance", "dispersion", "aic"):
        assert_allclose(getattr(fit, name), getattr(whole, name), rtol=rtol, err_msg=name)


def text(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * g + z + h", {}),
        ("y ~ x + g + offset(z)", {"weights": "t"}),
        ("y ~ 0 + g + x", {}),
        ("y ~ x + g", {"freq_weights": "times"}),
    ],
)
def test_a_linear_model_is_exact_as_levels_arrive(draw, formula, options):
    parts = [draw(4, "a"), draw(300, "ab"), draw(200, "bcd"), draw(1, "e"), draw(400, "abcdef")]
    parts[0]["h"] = "u"  # the reference stays, so the first part must have the whole's
    parts = [part.assign(times=1 + part["count"]) for part in parts]
    assert_same(*both(formula, parts, **options))


def test_nearly_collinear_columns_stay_exact(draw):
    parts = [draw(500, levels) for levels in ("ab", "abcd", "abe")]
    parts = [part.assign(year=1990 + 6 * k + 15 * part.z) for k, part in enumerate(parts)]
    assert_same(*both("y ~ year + I(year^2) + I(year^3) + I(year^4) + g + h", parts), rtol=1e-4)


def test_aliased_columns_come_right_one_by_one(draw):
    tied = [draw(300, "a").assign(z=5.0), draw(300, "ab").assign(z=6.0)]
    parts = [part.assign(t=2 * part.x + 1) for part in tied]
    with pytest.warns(SgdglmWarning, match=r"Aliased[^']*'t'\.$"):
        fit, whole = both("y ~ x + z + t + g", parts)
    assert_same(fit, whole)
    assert_allclose(fit.predict(parts[0]), whole.predict(parts[0]))
    assert_same(*both("y ~ x + z + t + g", [*parts, draw(100)]))


def test_the_reference_and_what_transforms_learnt_stay(draw):
    first, second = draw(300, "bc"), draw(300, "abc").assign(x=lambda d: d.x + 20)
    fit = sgdglm("y ~ scale(x) + g", first).add_rows(second)
    assert set(fit.params.index) == {"Intercept", "scale(x)", "g[T.a]", "g[T.c]"}
    slope = sgdglm("y ~ x + g", pd.concat([first, second])).params["x"]
    assert fit.params["scale(x)"] == pytest.approx(slope * first.x.std())


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("event ~ x + z + g", "binomial", {}),
        ("event ~ x + z + g", "binomial", {"link": "probit"}),
        ("event ~ x + z + g", "binomial", {"method": "svrg"}),
        ("event ~ x + z + g", "binomial", {"cov_type": "HC1"}),
        ("count ~ x + g + offset(log(t))", "poisson", {"cov_type": "HC0"}),
        ("size ~ x + g", "gamma", {"link": "log"}),
        ("size ~ x + g", "gamma", {}),
        ("count ~ x + g", families.tweedie(1.5), {}),
        ("visits ~ x + g", "negative_binomial", {}),
    ],
)
def test_steady_rows_end_by_the_fit_of_them_all(draw, formula, family, options):
    fit, whole = both(
        formula, [draw(3000), draw(2000, "abcd"), draw(3000, "abcd")], family, **options
    )
    assert fit.converged and gap(fit, whole) < 0.1 and fit.distance_to_mle < 0.5
    assert_allclose(fit.bse, whole.bse, rtol=0.02)
    assert fit.dispersion == pytest.approx(whole.dispersion, rel=0.01)
    aic = np.nan if family == families.tweedie(1.5) else whole.aic
    assert fit.aic == pytest.approx(aic, abs=2, nan_ok=True)
    assert fit.deviance == pytest.approx(whole.deviance, rel=2e-3)
    assert fit.null_deviance == pytest.approx(
        whole.null_deviance, rel=2e-3 if family == "negative_binomial" else 1e-9
    )


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("count", "poisson")])
def test_a_separated_level_waits_and_then_comes_right(draw, tmp_path, level, response, family):
    others, formula = "abc".replace(level, ""), f"{response} ~ x + g + h"
    none = [pd.concat([draw(400, others), draw(20, level).assign(**{response: 0})]) for _ in "12"]
    parts = [*none, draw(300, others)]
    with pytest.warns(SgdglmWarning, match="Separation"):
        fit, whole = both(formula, parts, family)
    assert fit.pvalues.isna().equals(whole.pvalues.isna()) and gap(fit, whole) < 0.1
    fit.save(tmp_path / "fit.json")
    last = pd.concat([draw(300, others), draw(30, level)])
    with warnings.catch_warnings(action="ignore"):
        fit = load(tmp_path / "fit.json").add_rows(last)
    whole = sgdglm(formula, pd.concat([*parts, last]), family)
    # Forgetting the level's 40 zeros would put it over 3 standard errors out.
    assert fit.pvalues.notna().all() and gap(fit, whole) < min(0.4, 1.5 * fit.distance_to_mle)


def logistic(rng, n, truth):
    x = rng.standard_normal((n, len(truth)))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.binomial(1, expit(x @ truth)))


def test_twenty_parts_through_a_file_that_does_not_grow(tmp_path):
    data, path = logistic(np.random.default_rng(0), 200_000, np.linspace(-1, 1, 10)), tmp_path / "f"
    sgdglm("y ~ .", data[:10_000], "binomial").save(path)
    sizes = []
    for start in range(10_000, 200_000, 10_000):
        load(path).add_rows(data[start : start + 10_000]).save(path)
        sizes.append(path.stat().st_size)
    fit, whole = load(path), sgdglm("y ~ .", data, "binomial")
    assert gap(fit, whole) < 0.1 and max(sizes) < 1.05 * sizes[0]
    assert_allclose(fit.bse, whole.bse, rtol=0.01)
    assert "20; the newest has 10,000 rows" in text(fit)


@pytest.mark.parametrize(("method", "most"), [("natural", 0.98), ("implicit", 0.998)])
@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_intervals_cover(method, most):
    truth, covered = np.linspace(-1, 1, 8), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        fit = sgdglm("y ~ . - 1", logistic(rng, 1500, truth), "binomial", method=method, seed=seed)
        for _ in range(3):
            fit = fit.add_rows(logistic(rng, 1500, truth))
        covered.append(abs(fit.params - truth) < 1.96 * fit.bse)
    assert 0.913 < np.mean(covered) < most


@pytest.mark.parametrize(
    "terms", ["carrier + origin + hour + log(distance)", "origin + hour + C(month)"]
)
def test_the_distance_follows_the_gap_on_flights(terms):
    months = [rows for _, rows in datasets.load("flights").groupby("month")]
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit, whole = both(f"I(arr_delay > 15) ~ {terms}", months[:7], "binomial")
    assert fit.converged and 2 / 3 < fit.distance_to_mle / gap(fit, whole) < 8
    assert any("Refit on all the rows" in str(warning.message) for warning in caught)


def test_the_test_of_no_change_is_chows(draw):
    parts = [draw(200), draw(100).assign(y=lambda d: d.y + 0.4)]
    fit, whole = both("y ~ x + z", parts)
    apart = sum(sgdglm("y ~ x + z", part).deviance for part in parts)
    statistic = (whole.deviance - apart) / 3 / (apart / 294)
    p = f_distribution.sf(statistic, 3, 294)
    assert f"F = {statistic:.4g} on 3 df, " + (
        "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    ) in text(fit)


def test_the_same_rows_twice_are_warned_of(draw):
    first, second = draw(50), draw(50)
    fit = sgdglm("y ~ x", first)
    for earlier, again in ((fit, first), (fit.add_rows(second), second)):
        with pytest.warns(SgdglmWarning, match="count twice"):
            earlier.add_rows(again)


def test_rows_left_out_are_counted_and_the_rest_need_data(draw):
    parts = [draw(100).assign(x=lambda d, k=k: d.x.mask(d.index < k)) for k in (3, 4, 5)]
    fit, whole = both("y ~ x + g", parts)
    assert "5 with missing values" in text(fit) and "7 from earlier parts" in text(fit)
    with pytest.raises(SgdglmError, match="data="):
        fit.residuals()
    assert_allclose(fit.residuals(data=pd.concat(parts, ignore_index=True)), whole.residuals())


def test_the_implicit_descent_goes_on_from_its_step_count(draw):
    first, second, rate = draw(40), draw(1), 3.0
    options = {"learning_rate": rate, "start": np.zeros(2), "standardize": False}
    with warnings.catch_warnings(action="ignore"):
        fit = sgdglm("y ~ z", first, **options)
        added = fit.add_rows(second)
    x, step = np.array([1, second.z[0]]), rate / 41
    expected = fit.params + step * (second.y[0] - x @ fit.params) / (1 + step * x @ x) * x
    assert_allclose(added.params, expected)
    assert (added.method, added.learning_rate, added.nobs) == ("implicit", rate, 41)


@pytest.mark.parametrize("options", [{}, {"learning_rate": "min-variance-matrix"}])
@pytest.mark.parametrize("method", ["implicit", "explicit"])
def test_a_descent_takes_in_late_levels(draw, method, options):
    parts = [draw(3000), draw(1000, "abcd"), draw(1, "e"), draw(3000, "abcde")]
    first = sgdglm("y ~ x + z + g", parts[0], method=method, **options)
    fit = reduce(lambda fit, part: fit.add_rows(part), parts[1:], first)
    whole = sgdglm("y ~ x + z + g", pd.concat(parts))
    assert (abs(fit.params - whole.params) < 2 * fit.bse).all()
    assert (fit.bse / whole.bse).between(0.9, 4).all()
    assert fit.deviance == pytest.approx(whole.deviance, rel=0.005)


def test_a_descent_through_other_rows_says_so(draw):
    fit = sgdglm("y ~ x + z + g", draw(3000), learning_rate=20.0)
    with pytest.warns(SgdglmWarning, match="did not converge.*Fit all the rows again"):
        assert not fit.add_rows(draw(1000).assign(y=lambda d: d.y + 1)).converged


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | g", {}, "absorbed factors"),
        ("y ~ x", {"cluster": "g"}, "clustered errors"),
        ("y ~ x", {"cov_type": "HC3"}, "leverage"),
        ("y ~ x", {"method": "averaged"}, "can't go on"),
        ("event ~ x", {"family": "binomial", "firth": True}, "Firth"),
        ("I(x > 50) ~ x", {"family": "binomial"}, "'x' had no finite estimate"),
        ("y ~ x + I(0 * z + first) + I(2 * first)", {"method": "implicit"}, "aliased columns"),
        ("y ~ C(g, Sum)", {}, "new level"),
    ],
)
@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_what_needs_the_old_rows_is_an_error(draw, formula, options, message):
    fit = sgdglm(formula, draw(500).assign(first=1), **options)
    with pytest.raises(SgdglmError, match=message):
        fit.add_rows(draw(100, "abcd").assign(first=0))


def test_no_rows_leave_the_fit_as_it_was(draw):
    data = draw(500)
    fit = sgdglm("y ~ x + g", data)
    assert_same(fit.add_rows(data.iloc[:0]), fit, rtol=0)


def test_the_summary_counts_the_step_that_begins_from_the_old_estimate(draw):
    fit = sgdglm("y ~ x + g", draw(3000)).add_rows(draw(3000))
    assert "to begin from a warm start" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("moved", ["everyone", "slope", "level"])
def test_robust_errors_that_a_drift_left_too_small_get_a_warning(draw, moved):
    old, new = draw(1000, "aaaaabbbbc"), draw(1000, "aaaaabbbbc")
    new["y"] += {"everyone": 5, "slope": 0.4 * (new.x - 50), "level": 5 * (new.g == "c")}[moved]
    name = {"everyone": "Intercept", "slope": "x", "level": "g[T.c]"}[moved]
    with pytest.warns(SgdglmWarning, match="may be too small") as caught:
        fit, whole = both("y ~ x + g", [old, new], cov_type="HC1")
    message = str(caught[0].message)
    assert f"'{name}'" in message and (moved != "level" or "'x'" not in message)
    factor = float(message.split("up to ")[1].split(". ")[0])
    assert factor == pytest.approx((whole.bse / fit.bse).max(), rel=0.15)


def test_so_do_those_of_a_model_with_several_predictors(draw):
    old, new = draw(1000), draw(1000)
    new["visits"] *= 6
    with pytest.warns(SgdglmWarning) as caught:
        both("visits ~ x", [new, old], "hurdle_poisson", cov_type="HC0")
    assert any("'Intercept', 'x' may be too small" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("visits", "negative_binomial", {}),
        ("size", "gamma", {"link": "log"}),
        ("event", "binomial", {"link": "probit", "cov_type": "HC1"}),
    ],
)
def test_single_steady_rows_raise_no_alarm(draw, response, family, options):
    data, formula = draw(240), f"{response} ~ x + g"
    fit = sgdglm(formula, data[:200], family, **options)
    for row in range(200, 240):
        fit = fit.add_rows(data[row : row + 1])  # any warning is an error
    assert gap(fit, sgdglm(formula, data, family, **options)) < 0.25


def test_single_rows_that_drift_still_raise_one(draw):
    data = draw(300)
    data.loc[200:, "visits"] *= 5
    with pytest.warns(SgdglmWarning, match="from a fit of all the rows"):
        parts = [data[:200], *(data[row : row + 1] for row in range(200, 300))]
        fit, whole = both("visits ~ x + g", parts, "negative_binomial")
    assert gap(fit, whole) > 0.5
