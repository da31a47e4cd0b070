import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture
def draw():
    """Rows at the given levels of g, with a response for each family."""
    rng = np.random.default_rng(0)

    def rows(n, levels="abc"):
        data = pd.DataFrame({"x": rng.normal(50, 10, n), "z": rng.random(n)})
        data = data.assign(g=rng.choice(list(levels), n), h=rng.choice(list("uv"), n))
        eta = 0.03 * (data.x - 50) - 0.5 * data.z + 0.3 * (data.g == "b") - 0.4 * (data.g == "d")
        t = rng.uniform(1, 3, n)
        return data.assign(
            t=t,
            y=eta + rng.normal(size=n),
            event=rng.binomial(1, expit(eta)),
            count=rng.poisson(np.exp(eta) * t),
            size=rng.gamma(3, np.exp(eta) / 3),
            visits=rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
        )

    return rows
