"""A scalar rate on correlated columns can fit worse than no model, and must say so."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sgdglm import SgdglmWarning, sgdglm


def columns(own, slope=0.3):
    """Thirty of them, which are a common part plus that much of their own."""
    rng, n = np.random.default_rng(0), 3000
    common = rng.normal(size=n)
    data = pd.DataFrame(common[:, None] + own * rng.normal(size=(n, 30))).add_prefix("x")
    return data.assign(y=rng.binomial(1, expit(slope * common)))


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_the_warning_gives_the_widths_and_remedies_that_work(family):
    data = columns(0.03)
    with pytest.warns(SgdglmWarning, match="too noisy.*min-variance-matrix.*natural") as caught:
        fit = sgdglm("y ~ .", data, family, method="implicit")
    mle = sgdglm("y ~ .", data, family)
    assert fit.deviance > mle.null_deviance
    low, high = map(float, re.search(r"are (\S+) to (\S+) times", str(caught[0].message)).groups())
    assert (fit.bse / mle.bse).between(0.8 * low, 1.25 * high).all()
    matrix = sgdglm("y ~ .", data, family, method="implicit", learning_rate="min-variance-matrix")
    assert matrix.deviance < matrix.null_deviance


def test_a_weak_model_on_well_conditioned_columns_gets_none():
    assert sgdglm("y ~ .", columns(10, slope=0), "binomial", method="implicit").converged
