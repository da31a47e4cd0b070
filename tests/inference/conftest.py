from dataclasses import replace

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


@pytest.fixture
def delta():
    """function(fit) and its standard errors, from numerical derivatives in the coefficients."""

    def method(fit, function):
        estimate = fit._fitted.estimate

        def at(theta):
            moved = replace(fit._fitted, estimate=replace(estimate, theta=theta))
            return np.ravel(function(type(fit)(moved, None)))

        values, vectors = np.linalg.eigh(estimate.uncertainty.covariance.matrix())
        steps = 1e-3 * (vectors * np.sqrt(values)).T
        moves = [at(estimate.theta + step) - at(estimate.theta - step) for step in steps]
        return at(estimate.theta), np.linalg.norm(moves, axis=0) / 2e-3

    return method
