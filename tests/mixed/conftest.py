import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="module")
def data():
    """Each family's response to a slope by g, intercepts by g and h, and a curve in z."""
    rng, n = np.random.default_rng(0), 900
    x, z, g, h = (
        rng.normal(size=n),
        rng.random(n),
        rng.integers(40, size=n),
        rng.integers(12, size=n),
    )
    by_g, slopes, by_h = (rng.normal(0, 0.4, size) for size in (40, 40, 12))
    eta = (0.4 + slopes[g]) * x + 0.6 * np.sin(6 * z) + by_g[g] + by_h[h]
    return pd.DataFrame({"x": x, "z": z, "g": g, "h": [f"h{k}" for k in h]}).assign(
        f=rng.choice(list("uvw"), n),
        w=rng.integers(1, 4, n),
        y=eta + rng.normal(size=n),
        event=(rng.random(n) < expit(eta)) * 1,
        count=rng.poisson(np.exp(eta)),
        spread=rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        positive=rng.gamma(3, np.exp(eta) / 3),
        row=np.arange(n),
    )
