"""Changes to the data that must leave the fit as it was."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from sgdglm import sgdglm

FORMULA = "y ~ x + z + g"
RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: eta + rng.logistic(size=len(eta)) > 0,
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(4, 1 / (4 + eta)),
}
seeds = st.integers(0, 2**32 - 1)


@st.composite
def problems(draw):
    family, rows = draw(st.sampled_from(list(RESPONSES))), draw(st.integers(150, 3000))
    rng = np.random.default_rng(draw(seeds))
    x, z, g = rng.normal(size=rows), rng.random(rows), rng.choice(list("abc"), rows)
    y = RESPONSES[family](rng, x / 2 + z - (g == "b") / 2)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g}), family


def assert_near(params, fit):
    assert np.max(np.abs(params - fit.params) / fit.bse) < 0.02


@given(problems(), seeds)
def test_row_order_and_seed(problem, seed):
    data, family = problem
    fit = sgdglm(FORMULA, data, family)
    other = sgdglm(FORMULA, data.sort_values(["y", "g"]), family, seed=seed)
    assert_near(other.params, fit)
    np.testing.assert_allclose(other.bse, fit.bse, rtol=0.005)


@given(problems(), st.integers(-30, 30), st.integers(-30, 30))
def test_column_scale(problem, first, second):
    data, family = problem
    units = np.array([1, 10.0**first, -(10.0**second), 1, 1])
    fit = sgdglm(FORMULA, data, family)
    other = sgdglm(FORMULA, data.assign(x=data.x * units[1], z=data.z * units[2]), family)
    assert_near(other.params * units, fit)
    np.testing.assert_allclose(other.bse * np.abs(units), fit.bse, rtol=0.005)


@given(problems(), seeds)
def test_weights_against_repeated_rows(problem, seed):
    data, family = problem
    weights = np.random.default_rng(seed).integers(0, 4, len(data))
    repeated = sgdglm(FORMULA, data.loc[data.index.repeat(weights)], family)
    assert_near(repeated.params, sgdglm(FORMULA, data, family, weights=weights))
