"""With three factors or more, a prediction is given if and only if the dummies determine it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from sgdglm import SgdglmWarning, load, sgdglm

THIRD = {
    "cohort": lambda d, rng: d.a + d.b,
    "cohort in only half the rows": lambda d, rng: np.where(d.a < 4, d.a + d.b, 20 + d.d),
    "unrelated": lambda d, rng: rng.integers(0, 5, len(d)),
    "too fine for the quick proof": lambda d, rng: rng.integers(0, 150, len(d)),
    "nested": lambda d, rng: d.a // 2,
}


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("factors", ["abc", "abcd"])
@pytest.mark.parametrize("third", THIRD)
def test_predictions_are_those_that_the_dummies_determine(third, factors, family, tmp_path):
    rng, factors = np.random.default_rng(0), list(factors)
    data = pd.DataFrame(rng.integers(0, [8, 40, 3], (900, 3)), columns=list("abd"))
    data = data.assign(c=THIRD[third](data, rng), x=rng.normal(size=900), y=rng.poisson(9, 900))
    data = data[data.groupby("c").c.transform("size") > 1]
    fit = sgdglm(f"y ~ x | {' + '.join(factors)}", data, family)
    new = pd.concat([data, data.assign(c=rng.permutation(data.c))], ignore_index=True)
    dummies = pd.get_dummies(new[factors].astype(str)).to_numpy(float)
    free = np.abs(dummies @ null_space(dummies[: len(data)])).max(axis=1) > 1e-8
    assert free.any() == (third in ("cohort", "nested"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SgdglmWarning)
        found = fit.predict(new)
        fit.save(tmp_path / "fit.json")
        assert_allclose(load(tmp_path / "fit.json").predict(new), found)
    assert (found.isna() == free).all() and bool(caught) == free.any()
    assert fit.nobs == len(fit.fittedvalues.dropna()) == len(data)
