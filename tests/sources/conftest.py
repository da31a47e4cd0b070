import numpy as np
import pandas as pd
import pytest

from sgdglm._sources.files import arrow_chunks, csv_cells, store


@pytest.fixture
def many_chunks(monkeypatch):
    """A few thousand rows come in ten or more chunks, and several buckets."""
    monkeypatch.setattr(arrow_chunks, "CHUNK_BYTES", 8192)
    monkeypatch.setattr(csv_cells, "_BLOCK_BYTES", 16384)
    monkeypatch.setattr(csv_cells, "_BLOCK_CELLS", 3000)
    monkeypatch.setattr(store, "BUCKET_BYTES", 32768)


@pytest.fixture(scope="session")
def trips():
    """Sorted by the response, with gaps, and with a baseline city that only the last rows have."""
    rng, n = np.random.default_rng(0), 3000
    x, z, hours = rng.normal(size=n), rng.uniform(1, 5, n), rng.uniform(0.5, 2, n)
    city = rng.choice(["Oslo", "bern", "Cork"], n)
    eta = 0.5 * x - 0.2 * z + 0.4 * (city == "Cork") + 0.5
    late = rng.random(n) < 1 / (1 + np.exp(-eta))
    wins = rng.binomial(6, 1 / (1 + np.exp(-eta)))
    frame = pd.DataFrame(
        {
            "late": late,
            "outcome": np.where(late, "yes", "no"),
            "y": rng.poisson(hours * np.exp(eta)),
            "cost": eta + rng.normal(size=n),
            "wins": wins,
            "losses": 6 - wins,
            "x": x,
            "z": z,
            "gappy": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "city": city,
            "kind": np.where(rng.random(n) < 0.05, None, rng.choice(["van", "Car"], n)),
            "year": rng.integers(2020, 2024, n),
            "firm": rng.integers(0, 60, n),
            "w": rng.integers(0, 4, n),
            "log_hours": np.log(hours),
        }
    ).sort_values(["late", "y"], ignore_index=True)
    frame["town"] = frame["city"].mask(frame.index >= n - 25, "aachen")
    return frame


MODELS = {
    "sorted": ("late ~ x + z + city", {"family": "binomial"}),
    "labels": ("outcome ~ x * city", {"family": "binomial"}),
    "late level": ("cost ~ x + town + factor(year)", {}),
    "transforms": ("cost ~ scale(x) + poly(z, 3) + bs(gappy, df=5) + ns(log_hours, df=3)", {}),
    "missing": ("y ~ gappy + kind + I(x - mean(x))", {"family": "poisson"}),
    "roles": (
        "y ~ x + C(city, contr.sum)",
        {"family": "poisson", "weights": "w", "offset": "log_hours", "subset": "late and z < 4"},
    ),
    "cbind": ("cbind(wins, losses) ~ x + z", {"family": "binomial", "weights": "w"}),
    "intercept": ("y ~ 1", {"family": "poisson"}),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture
def assert_same_fit():
    def check(fit, expected):
        assert list(fit.params.index) == list(expected.params.index)
        assert fit.nobs == expected.nobs
        assert ((fit.params - expected.params).abs() <= 0.04 * expected.bse).all()
        np.testing.assert_allclose(fit.bse, expected.bse, rtol=0.005)
        np.testing.assert_allclose(fit.deviance, expected.deviance, rtol=1e-5)
        np.testing.assert_allclose(fit.null_deviance, expected.null_deviance, rtol=1e-5)

    return check
