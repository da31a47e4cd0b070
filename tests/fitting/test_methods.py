"""Every method and rate, on shared problems."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from scipy.optimize import brentq
from scipy.special import expit, ndtr

from sgdglm import SgdglmError, SgdglmWarning, families, sgdglm, theory
from sgdglm._rates.spectrum import lanczos
from sgdglm._sources.memory import MemoryStore

FORMULA = "y ~ x + z + g"
ROW_METHODS = ["implicit", "explicit", "averaged", "adagrad"]


def simulated(family="binomial", n=4000, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(50, 10, n), "z": rng.random(n), "g": rng.choice(list("abc"), n)}
    )
    eta = 0.03 * (data.x - 50) - 0.5 * data.z + 0.3 * (data.g == "b")
    mu = np.exp(eta + 1)
    draws = {
        "gaussian": lambda: eta + rng.normal(size=n),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(mu),
        "gamma": lambda: rng.gamma(4, mu / 4),
        "inverse_gaussian": lambda: rng.wald(mu, 30),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / (2 + mu)),
    }
    return data.assign(y=draws[family]())


def design(data):
    return np.column_stack([np.ones(len(data)), data.x, data.z, data.g == "b", data.g == "c"])


def standardized_information(data):
    """J and V of the logistic model at its MLE."""
    x, mu = design(data), sgdglm(FORMULA, data, "binomial", tol=1e-6).fittedvalues.to_numpy()
    x[:, 1:] = (x[:, 1:] - x[:, 1:].mean(axis=0)) / x[:, 1:].std(axis=0)
    return (x.T * mu * (1 - mu)) @ x / len(x), (x.T * (data.y.to_numpy() - mu) ** 2) @ x / len(x)


MODELS = [
    ("gaussian", "gaussian", None),
    ("binomial", "binomial", None),
    ("binomial", "quasibinomial", "probit"),
    ("binomial", "binomial", "cloglog"),
    ("poisson", "poisson", None),
    ("poisson", "quasipoisson", "sqrt"),
    ("gamma", "gamma", "log"),
    ("gamma", "gamma", None),
    ("gamma", families.tweedie(1.5), None),
    ("inverse_gaussian", "inverse_gaussian", "log"),
    ("negative_binomial", "negative_binomial", None),
]


@pytest.mark.filterwarnings("ignore:No intervals. The mean of the iterates")
@pytest.mark.parametrize("method", [*ROW_METHODS, "svrg"])
@pytest.mark.parametrize(("draw", "family", "link"), MODELS)
def test_each_method_lands_by_the_mle_and_knows_how_far(draw, family, link, method):
    data = simulated(draw)
    mle = sgdglm(FORMULA, data, family, link=link, tol=1e-5)
    fit = sgdglm(FORMULA, data, family, link=link, method=method)
    gap = (fit.params - mle.params).to_numpy()
    distance = np.sqrt(gap @ np.linalg.solve(mle.cov_params(), gap))
    assert (fit.method, fit.converged) == (method, True)
    assert fit.distance_to_mle == pytest.approx(distance, rel=0.35, abs=0.01)
    if method == "svrg":
        assert distance < 0.02
        np.testing.assert_allclose(fit.bse, mle.bse, rtol=0.005)
    else:
        assert fit.passes == 1
        assert fit.deviance - mle.deviance < 0.05 * mle.deviance


@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
@pytest.mark.parametrize("matrix", [False, True])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_the_implicit_pass_is_the_papers_recursion(link, matrix):
    data, rate = simulated(n=60), 3.0
    x = design(data)
    center, scale = np.r_[0, x[:, 1:].mean(axis=0)], np.r_[1, x[:, 1:].std(axis=0)]
    z, theta = (x - center) / scale, np.zeros(5)

    def slope(eta, y):
        if link == "logit":
            return expit(eta) - y
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi) * ((1 - y) / ndtr(-eta) - y / ndtr(eta))

    for n, i in enumerate(np.random.default_rng(7).permutation(60), start=1):
        eta, reach = z[i] @ theta, rate / n * z[i] @ z[i]
        end = brentq(lambda e, s, r, y: e - s + r * slope(e, y), -25, 25, (eta, reach, data.y[i]))
        theta -= rate / n * slope(end, data.y[i]) * z[i]
    beta = theta / scale
    beta[0] -= center @ beta
    options = {
        "learning_rate": rate * np.eye(5) if matrix else rate,
        "start": np.zeros(5),
        "seed": 7,
    }
    fit = sgdglm(FORMULA, data, "binomial", link=link, method="implicit", **options)
    np.testing.assert_allclose(fit.params, beta, rtol=1e-4)


def test_the_interval_is_plus_or_minus_the_learning_rate():
    data = simulated("gaussian").assign(x=lambda d: (d.x - 50) / 10)
    x, y = np.column_stack([np.ones(4000), data.x, data.z]), data.y.to_numpy()
    for options, rate in (({"learning_rate": 40.0}, 40 * np.eye(3)), ({}, 4000 * inv(x.T @ x))):
        fit = sgdglm("y ~ x + z", data, standardize=False, **options)
        dispersion = np.square(y - x @ fit.params).sum() / (4000 - 3)
        np.testing.assert_allclose(fit.bse, np.sqrt(dispersion * rate.diagonal() / 4000))
    np.testing.assert_allclose(fit.learning_rate, rate, atol=1e-9)
    fit = sgdglm("y ~ x + z", data, learning_rate=2.0)
    assert fit.bse["z"] == pytest.approx(np.sqrt(fit.dispersion * 2 / 4000) / data.z.std(ddof=0))


def test_the_selectors_give_the_rates_of_theory():
    data = simulated()
    hessian, variance = standardized_information(data)
    least = 1 / np.linalg.eigvalsh(hessian)[0]

    def rate(name):
        return sgdglm(FORMULA, data, "binomial", learning_rate=name).learning_rate

    assert least <= rate("inverse-power") <= 1.1 * least
    assert 1.2 * least <= rate("trace-regression") <= 4 * least
    assert rate("min-variance") == pytest.approx(theory.optimal_rate(hessian, variance), rel=1e-3)
    np.testing.assert_allclose(rate("min-variance-matrix"), np.linalg.inv(hessian), atol=1e-2)
    np.testing.assert_allclose(rate("auto"), np.linalg.inv(hessian), atol=1e-2)


def test_a_small_rate_widens_the_interval_and_a_smaller_one_gives_none():
    data = simulated("gaussian")
    z = np.column_stack([np.ones(4000), data.z])
    smallest = np.linalg.eigvalsh(z.T @ z / 4000)[0]

    def fit(multiple, shape=1.0):
        return sgdglm("y ~ z", data, learning_rate=multiple / smallest * shape, standardize=False)

    widened = fit(0.7)
    variance = widened.dispersion * 0.7**2 / smallest / 0.4 / 4000
    np.testing.assert_allclose(widened.bse**2, variance, rtol=1e-6)
    widened = fit(0.7, np.eye(2))
    exact = theory.asymptotic_covariance(z.T @ z / 4000, z.T @ z / 4000, 0.7 / smallest)
    np.testing.assert_allclose(widened.cov_params(), widened.dispersion * exact / 4000, rtol=1e-6)
    for shape in (1.0, np.eye(2)):
        with pytest.warns(SgdglmWarning, match="too small for any valid interval"):
            none = fit(0.4, shape)
        assert none.bse.isna().all() and none.pvalues.isna().all()
        with pytest.raises(SgdglmError, match="too small"):
            none.conf_int()


def test_drawing_with_replacement_widens_the_interval_and_says_so():
    options = {"learning_rate": 20.0, "passes": 4}
    plain = sgdglm(FORMULA, simulated(), "binomial", **options)
    drawn = sgdglm(FORMULA, simulated(), "binomial", replace=True, **options)
    np.testing.assert_allclose(drawn.bse, plain.bse * np.sqrt(1.25))
    assert drawn.passes == 4
    assert "with replacement" in " ".join(str(drawn.summary(False)).split())


def test_a_fit_that_ends_far_from_the_mle_says_so():
    start = pd.Series([30.0, 0, 0, 0, 0], ["Intercept", "x", "z", "g[T.b]", "g[T.c]"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = sgdglm(FORMULA, simulated("gaussian"), learning_rate=0.1, start=start[::-1])
    assert not fit.converged and fit.distance_to_mle > 20
    assert any("further than its theory allows" in str(w.message) for w in caught)


@pytest.mark.parametrize("method", ["explicit", "svrg"])
def test_a_divergence_is_an_error_with_the_remedy(method):
    with pytest.raises(SgdglmError, match=r"diverged.*smaller learning_rate.*implicit"):
        sgdglm(FORMULA, simulated("poisson"), "poisson", method=method, learning_rate=1e6)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "adagrad"}, "theorem does not cover"),
        ({"method": "averaged", "passes": 2}, "exactly once"),
        ({"method": "averaged", "replace": True}, "exactly once"),
        ({"method": "averaged", "learning_rate": 1e-3}, "learning_rate of at least"),
    ],
)
@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_a_fit_without_intervals_says_why(options, reason):
    fit = sgdglm(FORMULA, simulated(), "binomial", **options)
    assert fit.bse.isna().all()
    assert reason in " ".join(str(fit.summary(False)).split())
    with pytest.raises(SgdglmError, match=reason):
        fit.conf_int()


@pytest.mark.parametrize(("method", "far"), [("explicit", 500), ("averaged", 150)])
def test_only_far_out_rows_are_warned_of(method, far):
    data = simulated("gaussian", n=2000)
    assert sgdglm("y ~ x + z", data, method=method).bse.notna().all()
    data.loc[0, "x"] = far
    with pytest.warns(SgdglmWarning, match="a few rows hold much of the information on 'x'"):
        sgdglm("y ~ x + z", data, method=method)


def test_random_scaling_has_its_own_critical_values():
    fit = sgdglm(FORMULA, simulated("gaussian"), method="averaged")
    for alpha, critical in {0.05: 6.747, 0.1: 5.323, 0.2: 3.875}.items():
        half = fit.conf_int(alpha)["upper"] - fit.params
        np.testing.assert_allclose(half / fit.bse, critical, atol=1e-3)
    assert fit.conf_int(fit.pvalues["z"]).loc["z", "upper"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "natural", "learning_rate": 1.0}, "learns its own"),
        ({"method": "natural", "replace": True}, "replace=True"),
        ({"method": "natural", "batch_size": 1}, "at least 2"),
        ({"method": "implicit", "tol": 0.1}, "tol can't apply"),
        ({"method": "implicit", "cov_type": "HC0"}, 'method="natural"'),
        ({"method": "averaged", "learning_rate": "min-variance"}, "takes a number"),
        ({"method": "svrg", "learning_rate": np.eye(5)}, "takes a number"),
        ({"learning_rate": np.eye(4)}, "must be 5×5"),
        ({"learning_rate": -np.eye(5)}, "positive definite"),
        ({"learning_rate": 0}, "positive number"),
        ({"learning_rate": "min-varience"}, "Did you mean 'min-variance'"),
        ({"passes": 1.5}, "whole number"),
        ({"start": [0, 0]}, "5 finite numbers"),
        ({"seed": None}, "seed"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_an_error(options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(FORMULA, simulated(), "binomial", **options)


@pytest.mark.parametrize(
    ("rate", "method"),
    [
        ("auto", "natural"),
        (20.0, "implicit"),
        ("min-variance", "implicit"),
        ("min-variance-matrix", "explicit"),
        (20 * np.eye(5), "explicit"),
    ],
)
def test_the_rate_picks_the_method(rate, method):
    assert sgdglm(FORMULA, simulated(), "binomial", learning_rate=rate).method == method


@pytest.mark.parametrize("method", ["natural", "svrg", *ROW_METHODS])
def test_the_seed_fixes_the_result(method):
    first, again, other = (
        sgdglm(FORMULA, simulated("gaussian"), method=method, batch_size=7, seed=seed).params
        for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)


def wide(n=6000, p=400):
    x = np.random.default_rng(0).standard_normal((n, p + 1))
    x[:, 0] += x[:, 1]
    return pd.DataFrame(x).add_prefix("x").rename(columns={"x0": "y"})


@pytest.mark.parametrize("rate", ["inverse-power", "trace-regression"])
def test_a_wide_scalar_fit_forms_no_square_matrix(rate, monkeypatch):
    monkeypatch.delattr("sgdglm._design.matrix.block.Block.information")
    fit = sgdglm("y ~ .", wide(), learning_rate=rate)
    assert fit.converged and abs(fit.params["x1"] - 1) < 3 * fit.bse["x1"]


@pytest.mark.parametrize(("options", "most"), [({}, 6), ({"start": np.zeros(101)}, 5)])
def test_a_narrow_pass_reads_the_data_few_times(options, most, monkeypatch):
    data = wide(10_000, 100).assign(y=lambda d: d.y > 0)
    fold, shuffled, rows = MemoryStore.fold, MemoryStore.shuffled, [len(data)]  # the first scan

    def counted_fold(store, task, combine, batch):
        def counted(coded, some):
            layout = task.args[0]
            rows.append(len(some) * (layout.size > layout.intercept))
            return task(coded, some)

        return fold(store, counted, combine, batch)

    def counted_shuffle(store, *arguments):
        rows.append(len(data))
        return shuffled(store, *arguments)

    monkeypatch.setattr(MemoryStore, "fold", counted_fold)
    monkeypatch.setattr(MemoryStore, "shuffled", counted_shuffle)
    rate = 12.0 if options else "auto"
    fit = sgdglm("y ~ .", data, "binomial", method="implicit", learning_rate=rate, **options)
    assert fit.converged and 3 < sum(rows) / len(data) < most + 0.1 * bool(options)


def reads(fit):
    run = fit._fitted.estimate.run
    return run.passes + run.warm_ups + run.sweeps + sum(run.full_steps.values())


@pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
def test_a_wide_factor_gets_its_rate_and_gap_from_few_reads():
    rng, n = np.random.default_rng(0), 20_000
    data = pd.DataFrame({"g": rng.permutation(n) % 320, "x": rng.normal(size=n)})
    data["y"] = data.x + rng.normal(size=n)
    fit = sgdglm("y ~ x + C(g)", data, method="implicit")
    x = np.column_stack([data.x, np.eye(320)[data.g][:, 1:]])
    smallest = np.linalg.eigvalsh(np.corrcoef(x.T))[0]
    assert fit.learning_rate * smallest == pytest.approx(1.02, rel=0.01)
    excess = (fit.deviance - sgdglm("y ~ x + C(g)", data).deviance) / fit.dispersion
    assert fit.distance_to_mle == pytest.approx(excess**0.5, rel=0.02)
    assert reads(fit) <= 8


def test_a_rare_level_costs_the_pilot_a_few_steps_which_it_reports():
    rng, n = np.random.default_rng(0), 40_000
    data = pd.DataFrame({"rare": np.arange(n) % 200 == 0, "x": rng.normal(size=n)})
    data["y"] = rng.random(n) < expit(data.x + data.rare)
    fit = sgdglm("y ~ x + rare", data, "binomial", method="implicit")
    assert "to bring the pilot estimate near" in " ".join(str(fit.summary(False)).split())
    assert fit.converged and reads(fit) <= 8


@pytest.mark.parametrize("width", [0.1, 0.25])
def test_lanczos_seldom_stops_before_an_eigenvalue_that_lies_apart(width):
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        values = rng.uniform(1 - width, 1 + width, 500)
        values[rng.integers(500)] = least = 0.7 * (1 - width)
        found.append(lanczos(values.__mul__, np.zeros(500)).smallest / least)
    assert np.mean(np.array(found) < 1.02) > 0.95


@pytest.mark.parametrize(("n", "p", "signal"), [(10_000, 20, 3.0), (40_000, 320, 1.0)])
def test_the_chosen_rate_is_that_of_the_information_at_the_mle(n, p, signal):
    """A logistic model's flattest direction is that of its coefficients."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((n, p))
        data = pd.DataFrame(x).add_prefix("x").assign(y=rng.random(n) < expit(signal * x[:, seed]))
        options = {"family": "binomial", "standardize": False}
        least = n * np.linalg.eigvalsh(sgdglm("y ~ .", data, **options).cov_params())[-1]
        assert (
            0.99 < sgdglm("y ~ .", data, method="implicit", **options).learning_rate / least < 1.1
        )


def test_a_wide_scalar_fit_still_finds_aliased_columns():
    with pytest.warns(SgdglmWarning, match="Aliased.*'copy'"):
        fit = sgdglm("y ~ .", wide().assign(copy=lambda d: d.x2 - d.x3), method="implicit")
    assert list(fit.params.index[fit.params.isna()]) == ["copy"]


def test_the_summary_says_how_much_wider_a_scalar_rate_is():
    data = simulated("gaussian").assign(
        twin=lambda d: d.x + np.random.default_rng(1).normal(size=4000)
    )
    fit = sgdglm("y ~ x + twin + z", data, method="implicit")
    widest = (fit.bse / sgdglm("y ~ x + twin + z", data).bse).max()
    note = " ".join(str(fit.summary(True)).split())
    assert f"{widest:.3g} times" in note and 'method="natural"' in note
    assert 'method="natural"' in str(fit.summary(False))
