import numpy as np
import pandas as pd
import pytest


def simulated(n):
    """Responses of every kind, beside numbers, two factors, weights and an offset."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": 50 + 9 * rng.random(n)})
    data["g"], data["h"] = rng.choice(list("abcd"), n), rng.choice(list("uvw"), n)
    data["w"], data["t"] = rng.integers(1, 4, n), rng.uniform(0.5, 2, n)
    data["cluster"] = np.arange(n) // 10
    eta = 0.6 * data.x + 0.4 * (data.g == "b")
    data["rank"] = np.searchsorted([-1, 0.2, 1.4], eta + rng.logistic(size=n))
    data["choice"] = np.array(["red", "blue", "green", "red"])[data["rank"]]
    mu = np.exp(1.5 + eta / 2)
    data["count"] = rng.negative_binomial(4, 4 / (4 + mu)) * (rng.logistic(size=n) < 0.4 + eta)
    data["event"] = data["rank"] > 2
    data["cost"] = rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))
    return data


@pytest.fixture(scope="session")
def rows():
    return simulated(400)


@pytest.fixture(scope="session")
def many():
    return simulated(6000)
