import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def data():
    """A stratified sample of clusters, seen over time, in which `d` and `e` need instruments."""
    rng, n = np.random.default_rng(0), 1500
    x, z1, z2, z3, u, v, noise = rng.standard_normal((7, n))
    firm, year = rng.integers(40, size=n), 1990 + rng.integers(25, size=n)
    d, e = z1 + z2 / 2 + x + u + v + firm % 3, z3 - z1 / 2 + u + noise
    y = 1 + x + 2 * d - e + u * (1 + np.abs(z1)) + firm % 5
    columns = {"y": y, "x": x, "d": d, "e": e, "z1": z1, "z2": z2, "z3": z3}
    return pd.DataFrame(columns).assign(
        firm=firm,
        year=year,
        h=rng.choice(list("pqrstu"), n),
        psu=rng.integers(7, size=n),
        w=rng.uniform(1000, 9000, n),
        g=rng.choice(list("abc"), n),
        rank=np.digitize(x + rng.logistic(size=n), [-1, 1]),
        count=rng.poisson(np.exp(0.7 + x / 3) * rng.gamma(3, 1 / 3, n)) * (rng.random(n) < 0.8),
    )
