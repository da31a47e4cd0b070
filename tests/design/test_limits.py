"""Each limit refuses before the work that it guards, and lies above real use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, sgdglm
from sgdglm._design import limits

ROWS = np.arange(limits.LEVELS + 1)
DATA = pd.DataFrame(
    {"y": ROWS % 7, "x": ROWS, "id": [f"p{k}" for k in ROWS], "a": ROWS % 400, "b": ROWS % 399}
)
FACTORS = ":".join(f"factor(x %/% {2**k} %% 2)" for k in range(limits.INTERACTION_ORDER + 1))
REFUSED = {
    "FORMULA_CHARACTERS": "x + " * (limits.FORMULA_CHARACTERS // 4) + "x",
    "NESTING": "(" * 1000 + "x" + ")" * 1000,
    "COEFFICIENTS": "factor(a) * factor(b)",
    "LEVELS": "id",
    "ABSORBED_LEVELS": "x | a + b",
    "FREQUENCY": "x",
    "BASIS_COLUMNS": "bs(x, df=10^6)",
    "INTERACTION_ORDER": FACTORS,
    "MATRIX_COEFFICIENTS": "factor(a) * factor(b %% 30)",
}


@pytest.mark.parametrize("name", sorted(set(filter(str.isupper, vars(limits))) - {"EXACT"}))
def test_a_limit_is_refused_and_documented(name, monkeypatch):
    stated = f"{getattr(limits, name):,}"
    assert f"| {stated} |" in (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    if name == "ABSORBED_LEVELS":  # too many rows for a test
        stated = "798"
        monkeypatch.setattr(limits, name, 798)
    with pytest.raises(SgdglmError, match=f"limit of {stated}\\b|over {stated} levels"):
        sgdglm(
            f"y ~ {REFUSED[name]}", DATA, freq_weights=ROWS * 1e12 if name == "FREQUENCY" else None
        )


def test_the_refusal_of_an_id_names_it():
    with pytest.raises(SgdglmError, match=r"'id' has over.*ID"):
        sgdglm("y ~ x + id", DATA)


def test_terms_that_multiply_past_the_limit():
    with pytest.raises(SgdglmError, match="interactions expand past the limit"):
        sgdglm("y ~ " + " * ".join(f"I(x + {k})" for k in range(40)), DATA)


def test_nesting_just_inside_the_limit_works():
    depth = limits.NESTING // 2 - 1
    assert sgdglm(f"y ~ {'abs(' * depth}x{')' * depth}", DATA).converged


def test_five_thousand_coefficients_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(20_000) % 5000, "y": rng.normal(size=20_000)})
    fit, means = sgdglm("y ~ factor(g)", data), data.groupby("g").y.mean().to_numpy()
    assert np.max(np.abs(fit.params - np.r_[means[0], means[1:] - means[0]]) / fit.bse) < 0.02
    np.testing.assert_allclose(fit.bse.iloc[1:], np.sqrt(fit.dispersion / 2))
