import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 2000
    frame = pd.DataFrame({"x1": rng.normal(size=n), "x2": rng.normal(3, 2, n)})
    frame["g"], frame["id"] = rng.choice(["a", "b c", "d, e=f"], n), rng.integers(0, 60, n)
    eta = 0.3 * frame.x1 + 0.1 * frame.x2 + 0.2 * (frame.g == "a")
    frame["y"], frame["k"] = eta + rng.normal(size=n), rng.poisson(np.exp(eta))
    return frame.set_axis(np.arange(n)[::-1] * 3)
