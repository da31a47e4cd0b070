"""Small, seeded versions of benchmarks/papers.py. Bounds allow about three Monte Carlo errors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sgdglm import SgdglmError, sgdglm, theory

FORMULA = "y ~ . - 1"
pytestmark = pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")


def simulated(n, p, family, seed, spreads=1.0):
    rng, i = np.random.default_rng(seed), np.arange(1, p + 1)
    x, truth = rng.standard_normal((n, p)) * spreads, 2 * (-1.0) ** i * np.exp(-0.7 * i)
    y = rng.binomial(1, expit(x @ truth)) if family == "binomial" else rng.normal(x @ truth)
    return pd.DataFrame(x).add_prefix("x").assign(y=y), truth


def coverage(runs, n, p, family, spreads=1.0, **options):
    """For each run: whether each interval covers, and whether the joint region does."""
    covered, joint = [], []
    for seed in range(runs):
        data, truth = simulated(n, p, family, seed, spreads)
        fit = sgdglm(FORMULA, data, family, seed=seed, **options)
        interval = fit.conf_int()
        covered.append((interval["lower"] < truth) & (truth < interval["upper"]))
        if fit.method != "averaged":  # which has no joint region
            joint.append(fit.conf_region().contains(truth))
    return np.array(covered), np.array(joint)


@pytest.mark.parametrize(
    ("family", "options", "most"),
    [
        ("binomial", {}, 0.975),
        ("gaussian", {"method": "implicit"}, 0.985),
        ("gaussian", {"method": "implicit", "replace": True}, 0.985),
        ("binomial", {"method": "explicit", "batch_size": 10}, 0.995),
        ("binomial", {"learning_rate": "min-variance"}, 0.995),
        ("binomial", {"learning_rate": "min-variance-matrix"}, 0.975),
    ],
)
def test_intervals_and_regions_cover(family, options, most):
    covered, joint = coverage(100, 3000, 10, family, **options)
    assert 0.925 <= covered.mean() <= most
    assert joint.mean() >= 0.885


def test_random_scaling_covers_and_has_no_joint_region():
    assert 0.925 <= coverage(100, 3000, 10, "gaussian", method="averaged")[0].mean() <= 0.98
    fit = sgdglm(FORMULA, simulated(3000, 10, "gaussian", 0)[0], method="averaged")
    with pytest.raises(SgdglmError, match=r"[Rr]andom scaling"):
        fit.conf_region()


@pytest.mark.parametrize("start", [None, np.zeros(3)])
def test_intervals_beside_leverage_points_cover_or_warn(start):
    """Two columns are nearly the same, but for three mistyped rows."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 4000))
    z = x + 0.05 * z
    z[:3] = 12
    silent, warned = 0, 0
    for seed in range(60):
        data = pd.DataFrame({"x": x, "z": z, "y": x + 2 * z + rng.normal(size=4000)})
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = sgdglm("y ~ x + z", data, method="implicit", start=start, seed=seed)
        warned += any("a few rows hold" in str(warning.message) for warning in caught)
        silent += (not caught) * (abs(fit.params - [0, 1, 2]) > 1.96 * fit.bse)
    assert silent.max() <= 8
    assert warned == (0 if start is None else 60)


def test_the_pilot_mends_the_largest_coefficient():
    ours = coverage(100, 5000, 50, "binomial", method="implicit")[0]
    plain = coverage(100, 5000, 50, "binomial", learning_rate=9.0, start=np.zeros(50))[0]
    assert ours[:, 0].mean() >= 0.85 > plain[:, 0].mean()


def test_over_coverage_stays_within_its_bound():
    spreads = np.sqrt(np.geomspace(1, 4, 10))
    options = {"method": "implicit", "standardize": False}
    covered = coverage(150, 4000, 10, "gaussian", spreads, **options)[0]
    assert 0.95 < covered.mean() < 0.95 + theory.overcoverage_bound(4)


@pytest.fixture(scope="module")
def figure():
    """One data set, and n·MSE about its MLE under draws with replacement."""
    data = simulated(1000, 8, "binomial", 0)[0]
    mle = sgdglm(FORMULA, data, "binomial", tol=1e-8)
    x, mu = data.drop(columns="y").to_numpy(), mle.fittedvalues.to_numpy()
    hessian = (x.T * mu * (1 - mu)) @ x / 1000
    variance = (x.T * (data.y.to_numpy() - mu) ** 2) @ x / 1000

    def error(runs=100, passes=10, method="explicit", **options):
        options |= {"replace": True, "standardize": False, "method": method, "passes": passes}
        fits = (sgdglm(FORMULA, data, "binomial", seed=seed, **options) for seed in range(runs))
        steps = 1000 * passes / options.get("batch_size", 1)
        return steps * np.mean([np.square(fit.params - mle.params).sum() for fit in fits])

    return hessian, variance, error


def test_figure_1(figure):
    hessian, variance, error = figure
    best = theory.optimal_rate(hessian, variance)
    errors = []
    for rate in (theory.optimal_matrix_rate(hessian), best, 3 * best):
        errors.append(error(learning_rate=rate))
        limit = np.trace(theory.asymptotic_covariance(hessian, variance, rate))
        assert errors[-1] == pytest.approx(limit, rel=0.2)
    assert errors == sorted(errors)


def test_a_batch_of_m_gains_m_fold(figure):
    error = figure[2]
    single = error(learning_rate=12.0, passes=4)
    assert single / error(learning_rate=12.0, passes=20, batch_size=5) == pytest.approx(5, rel=0.25)


def test_variance_reduction_beats_one_over_n(figure):
    errors = [figure[2](10, passes, "svrg", learning_rate=12.0, tol=1e-9) for passes in (2, 8, 32)]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_adagrad_forgives_a_small_rate(figure):
    def cost(method, rate):
        cold = {"runs": 10, "method": method, "start": np.zeros(8)}
        return figure[2](learning_rate=rate / 10, **cold) / figure[2](learning_rate=rate, **cold)

    assert cost("adagrad", 0.5) < 2 and cost("explicit", 10.0) > 10
