import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sgdglm import SgdglmError, families, sgdglm
from sgdglm._family import make_family
from sgdglm._models.glm.quantiles import quantile


def tweedie(rng, mu, w):
    return rng.gamma(rng.poisson(2 * w * np.sqrt(mu) / 0.3), 0.3 * np.sqrt(mu) / 2 / w)


DRAWS = {
    "gaussian": ("gaussian", lambda rng, mu, w: rng.normal(mu, 1 / np.sqrt(w))),
    "gamma": ("gamma", lambda rng, mu, w: rng.gamma(3 * w, mu / 3 / w)),
    "inverse_gaussian": ("inverse_gaussian", lambda rng, mu, w: rng.wald(mu, 200 * w)),
    "tweedie": (families.tweedie(1.5), tweedie),
    "poisson": ("poisson", lambda rng, mu, w: rng.poisson(20 * mu * w) / w),
    "negative_binomial": (
        families.negative_binomial(4),
        lambda rng, mu, w: rng.negative_binomial(4 * w, 4 / (4 + 5 * mu)) / w,
    ),
    "binomial": ("binomial", lambda rng, mu, w: rng.binomial(w, mu / 100) / w),
}


@pytest.mark.filterwarnings("ignore:The response gives a count that is not whole")
@pytest.mark.parametrize("name", DRAWS)
def test_prediction_intervals_cover(name):
    """With 20 rows for 4 coefficients, leaving out their error would cover about 84%."""
    (family, draw), rng, covered = DRAWS[name], np.random.default_rng(0), []
    for _ in range(100):
        d = pd.DataFrame(rng.uniform(-1, 1, (80, 3)), columns=["a", "b", "c"])
        d["w"] = rng.integers(1, 4, 80) * (1000 if name == "binomial" else 1)
        d["y"] = draw(rng, np.exp(3 + 0.3 * d.a), d.w)
        fit = sgdglm("y ~ a + b + c", d[:20], family, link="log", weights="w")
        found = fit.predict(d[20:], interval="prediction", alpha=0.1)
        covered.append(d.y[20:].between(found["lower"] - 1e-9, found["upper"] + 1e-9).mean())
    # Three Monte Carlo errors; a count's interval also takes in the whole of each end.
    error = 3 * stats.sem(covered)
    assert 0.9 - error < np.mean(covered) < 0.91 + error


@pytest.mark.parametrize("level", [0.025, 0.975])
def test_with_a_known_mean_they_are_the_distributions_quantiles(level):
    mu, chance = np.array([0.01, 0.7, 12.3, 4000.5]), np.array([0.001, 0.3, 0.5, 0.99])
    known = [
        ("poisson", None, 1, mu, 1, stats.poisson(mu).ppf(level)),
        ("negative_binomial", 2, 1, mu, 1, stats.nbinom(2, 2 / (2 + mu)).ppf(level)),
        ("binomial", None, 1, chance, 1, stats.bernoulli(chance).ppf(level)),
        ("binomial", None, 1, chance, 32, stats.binom(32, chance).ppf(level) / 32),
        ("gamma", None, 0.5, mu, 1, stats.gamma(2, scale=mu / 2).ppf(level)),
        ("inverse_gaussian", None, 0.1, mu, 1, stats.invgauss(mu / 10, scale=10).ppf(level)),
        ("tweedie", 1, 2, mu, 1, 2 * stats.poisson(mu / 2).ppf(level)),
    ]
    for name, shape, dispersion, mean, w, values in known:
        family, z = make_family(name, None, shape), stats.norm.ppf(level)
        found = quantile(family, dispersion, mean, np.zeros(4), np.full(4, w), z)
        assert_allclose(found, values, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("method", ["natural", "implicit"])
def test_confidence_intervals_are_built_on_the_link_scale(data, method):
    fit = sgdglm("k ~ x2 * g", data, "poisson", method=method)
    new = data[:50].assign(x2=lambda d: d.x2.mask(d.x1 > 1))
    dummies = pd.get_dummies(new.g).to_numpy(dtype=float)[:, 1:]
    x = np.column_stack([np.ones(50), new.x2, dummies, dummies * new[["x2"]].to_numpy()])
    eta, se = x @ fit.params, np.sqrt(np.diag(x @ fit.cov_params().to_numpy() @ x.T))
    half, found = stats.norm.isf(0.1) * se, fit.predict(new, interval="confidence", alpha=0.2)
    assert found.index.equals(new.index) and found["fit"].isna().any()
    assert_allclose(
        found.T, [np.exp(eta), np.exp(eta) * se, np.exp(eta - half), np.exp(eta + half)]
    )


def test_errors_survive_a_column_far_from_zero(data):
    data["t"] = 1.7e9 + 100 * data.x1
    far, near = (sgdglm(f"y ~ {x} * g", data, tol=1e-6) for x in ("t", "x1"))
    assert_allclose(*(fit.predict(interval="confidence")["se"] for fit in (far, near)), rtol=1e-5)


def test_an_interval_stops_at_the_edge_of_the_links_domain(data):
    data["y"] = np.random.default_rng(0).gamma(5, 0.2 / (3 + 0.5 * data.x1))
    fit = sgdglm("y ~ x1", data, "gamma")
    edge = -fit.params["Intercept"] / fit.params["x1"]
    found = fit.predict(pd.DataFrame({"x1": [edge + 0.01]}), interval="confidence").iloc[0]
    assert 0 < found["lower"] < found["fit"] < found["upper"] == np.inf


def test_chunks_of_a_file(data, tmp_path):
    data["w"] = 1 + data.id % 3
    fit, path = sgdglm("y ~ scale(x1) + g", data, weights="w", offset="x2"), tmp_path / "new.csv"
    data.drop(columns="y").to_csv(path, sep=";", decimal=",", index=False)
    options = {"interval": "prediction", "read_options": {"sep": ";", "decimal": ","}}
    chunks = fit.predict_chunks(path, **options)
    assert iter(chunks) is chunks
    assert_allclose(pd.concat(chunks), fit.predict(interval="prediction"))
    assert_allclose(fit.predict(path, **options), fit.predict(interval="prediction"))


def test_the_ways_to_give_trials(data):
    data["n"] = data.k + 5
    fit, new = sgdglm("cbind(k, n - k) ~ x1", data, "binomial"), data[:4].assign(n=40)
    with pytest.raises(SgdglmError, match="number of trials"):
        fit.predict(new, interval="prediction")
    found = [fit.predict(new, interval="prediction", weights=w) for w in (40, "n", [40] * 4)]
    assert found[0].equals(found[1]) and found[0].equals(found[2])
    assert fit.predict(new[:0], interval="confidence").shape == (0, 4)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("quasipoisson", {"interval": "prediction"}, "no distribution"),
        ("poisson", {"interval": "prediction", "type": "link"}, 'type="link"'),
        ("poisson", {"interval": "confidance"}, "Did you mean 'confidence'"),
        ("poisson", {"interval": "confidence", "alpha": 95}, "alpha"),
        ("poisson", {"weights": 2}, "only with"),
        ("poisson", {"interval": "prediction", "weights": -1}, "positive"),
        ("poisson", {"interval": "prediction", "weights": "g"}, "'g'.*numbers"),
        ("poisson", {"offset": "x2"}, "offset"),
    ],
)
def test_bad_requests(data, family, options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("k ~ x1", data, family).predict(data, **options)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "zero_inflated_poisson"])
def test_no_exposure_gives_no_events(data, family, interval):
    data = data.assign(t=1 + data.id % 2, k=data.k * (data.id > 10))
    fit = sgdglm("k ~ x1 + offset(log(t))", data, family)
    found = fit.predict(data[:2].assign(t=[0, 1]), interval=interval)
    assert (found.iloc[0] == 0).all() and found.iloc[1, 0] > 0
    assert fit.margins({"t": 0}).estimate[0] == 0
