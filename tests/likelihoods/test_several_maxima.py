"""The manual's way to find a zero-inflated model's other maxima."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import poisson

from sgdglm import sgdglm

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"


@pytest.mark.parametrize("seed", range(18, 22))  # in two of which the default start is the worse
def test_starts_at_both_ends_find_both_maxima(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=400)
    y = rng.poisson(np.exp(1 + 0.2 * x)) * (rng.random(400) > expit(-4 + 1.3 * x**2))

    def loss(beta):
        extra, mean = expit(beta[2] + beta[3] * x), np.exp(beta[0] + beta[1] * x)
        return -np.log(extra * (y == 0) + (1 - extra) * poisson.pmf(y, mean) + 1e-300).sum()

    maxima = [-minimize(loss, [1, 0, -5, slope], method="Nelder-Mead").fun for slope in (-3, 3)]
    data = pd.DataFrame({"x": 50 + 10 * x, "y": y})
    names = {"data": data, "fit": sgdglm("y ~ x", data, "zero_inflated_poisson")}
    exec(re.search(r"```python\n(fits = .*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], names)
    one_end, other_end = names["fits"][1:]
    assert one_end.converged and other_end.converged and abs(one_end.llf - other_end.llf) > 1
    assert one_end.params["zero_x"] < 0 < other_end.params["zero_x"]
    assert names["best"].llf > max(maxima) - 0.01
    on_x = names["best"].params.to_numpy().reshape(2, 2) @ [[1, 0], [50, 10]]
    assert -loss(on_x.ravel()) == pytest.approx(names["best"].llf)
