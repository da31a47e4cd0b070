"""Dependent and nearly dependent columns, beside a large factor."""

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmWarning, sgdglm
from sgdglm._fitting import findings

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "g": np.arange(3000) % 60,
        "x": RNG.normal(size=3000),
        "z": RNG.normal(size=3000),
        "year": RNG.integers(1990, 2020, 3000),
        "y": RNG.poisson(2, 3000),
    }
).assign(region=lambda d: d.g // 20)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("x + z + year + I(x - 2 * z)", "I(x - 2 * z) is a combination of x, z."),
        ("z + x + I(x + 1)", "I(x + 1) is a combination of Intercept, x."),
        ("factor(g) + x + I(g == 7)", "I(g == 7) is a combination of factor(g)[T.7]."),
        (
            "year + I(year^2) + I(year^3) + I(2 * year) + factor(g)",
            "I(2 * year) is a combination of year.",
        ),
    ],
)
def test_the_warning_names_what_a_lost_column_depends_on(terms, cause):
    with pytest.warns(SgdglmWarning) as caught:
        sgdglm(f"y ~ {terms}", DATA, "poisson")
    assert str(caught[0].message).endswith(f". {cause}")


@pytest.mark.parametrize(
    ("terms", "aliased"),
    [
        ("factor(region) + factor(g)", ["factor(g)[T.39]", "factor(g)[T.59]"]),
        ("factor(g) + factor(region)", ["factor(region)[T.1]", "factor(region)[T.2]"]),
        ("region + factor(g)", ["factor(g)[T.59]"]),
        ("year + I(year^2) + I(year^3) + region + factor(g)", ["factor(g)[T.59]"]),
    ],
)
def test_the_later_column_goes_as_in_r(terms, aliased):
    with pytest.warns(SgdglmWarning, match="Aliased"):
        fit = sgdglm(f"y ~ {terms}", DATA, "poisson")
    assert list(fit.params.index[fit.params.isna()]) == aliased


def test_raw_powers_beside_a_factor_give_the_fit_of_poly():
    raw = sgdglm("y ~ year + I(year^2) + I(year^3) + factor(g)", DATA, "poisson", cov_type="HC3")
    orthogonal = raw.update("y ~ poly(year, 3) + factor(g)")
    assert raw._fitted.estimate.basis.rotated == 4  # the factor stays as codes
    pd.testing.assert_frame_equal(
        *(fit.predict(DATA.head(100), interval="confidence") for fit in (raw, orthogonal)),
        rtol=1e-3,
    )


def test_crossed_factors_that_make_a_fit_slow_point_to_the_bar(monkeypatch):
    monkeypatch.setattr(findings, "_SLOW_CROSSING", 20)
    sgdglm("y ~ factor(g) + factor(region == 1):x", DATA)
    with pytest.warns(SgdglmWarning, match=r"crossed factors.*'y ~ x \| a \+ b'"):
        sgdglm("y ~ factor(g) + factor(year)", DATA)
