"""Under aliasing, a quantity is given if and only if every solution of the fit agrees on it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from sgdglm import SgdglmError, SgdglmWarning, sgdglm

MEANS = {"gaussian": lambda eta: eta, "poisson": np.exp}


def quietly(call, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SgdglmWarning)
        return call(*args, **options)


@pytest.fixture(scope="module")
def rows():
    """No row has g = a and h = v. Counties lie within states, and `twin` is made from x and z."""
    rng, n = np.random.default_rng(1), 3000
    data = pd.DataFrame({"g": rng.choice(list("abc"), n), "h": rng.choice(list("uv"), n)})
    data["x"], data["z"], data["w"] = rng.normal(size=(3, n))
    data["county"] = [f"c{k:02}" for k in rng.integers(0, 60, n)]
    data["state"] = np.where(data.county < "c30", "east", "west")
    data["twin"], data["unit"] = 2 * data.x + data.z + 5, rng.integers(0, 20, n)
    data["y"] = rng.poisson(np.exp(0.5 + 0.2 * data.x + 0.3 * (data.h == "v")))
    data["rank"] = np.minimum(data.y, 2)
    return data[(data.g != "a") | (data.h != "v")].reset_index(drop=True)


def agreed(fit, quantity):
    """quantity(β) where the fit's solution and another agree on it, and otherwise NaN."""
    free, beta = null_space(fit.model_matrix().to_numpy()), fit.params.fillna(0).to_numpy()
    other = beta + free @ np.random.default_rng(0).normal(size=free.shape[1])
    first, second = np.array(quantity(beta)), np.array(quantity(other))
    return np.where(np.isclose(first, second, rtol=1e-7, atol=1e-8), first, np.nan)


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("contrast", [None, "difference", "ratio"])
@pytest.mark.parametrize(
    ("terms", "at"),
    [
        ("g * h + x", ["g", "h"]),
        ("g * h + x", ["h"]),
        ("g * h + x", {"x": [0, 1], "g": None, "h": None}),
        ("x + z + twin + g", {"x": [0, 1]}),
        ("x + z + twin + g", {"g": None, "x": [1]}),
        ("state + county + x", ["county"]),
        ("county * w + g * h", {"county": None, "g": ["a"], "h": None}),
        ("county + state + x", ["county", "state"]),
    ],
)
def test_margins(rows, family, terms, at, contrast):
    fit = quietly(sgdglm, f"y ~ {terms}", rows, family)
    grid = quietly(fit.margins, at)[list(at)]
    designs = [fit.model_matrix(rows.assign(**each)).to_numpy() for each in grid.to_dict("records")]

    def margins(beta):
        found = np.array([MEANS[family](x @ beta).mean() for x in designs])
        found = found.reshape(grid.iloc[:, 0].nunique(), -1)
        compared = {None: found, "difference": found[1:] - found[0], "ratio": found[1:] / found[0]}
        return compared[contrast].ravel()

    found, known = quietly(fit.margins, at, contrast=contrast), agreed(fit, margins)
    assert_allclose(found.estimate, known, rtol=1e-6, atol=1e-9)
    assert (found.se.isna() == np.isnan(known)).all()


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("at", [{}, {"g": "a", "h": "v"}, {"g": "b", "h": "v"}])
@pytest.mark.parametrize("terms", ["g * h + x + w", "g * h * x + w", "x + z + twin + w + g * h"])
def test_slopes(rows, family, terms, at):
    fit, there = quietly(sgdglm, f"y ~ {terms}", rows, family), rows.assign(**at)

    def slopes(beta):
        for name in ("x", "w"):
            here, ahead = (
                fit.model_matrix(there.assign(**{name: there[name] + k})) for k in (0, 1)
            )
            in_eta = np.exp(here @ beta) if family == "poisson" else 1
            yield (in_eta * ((ahead - here) @ beta)).mean()

    found = quietly(fit.marginal_effects, at=at).set_index("term").estimate[["x", "w"]]
    assert_allclose(found, agreed(fit, lambda beta: list(slopes(beta))), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ g * h + x", "poisson"),
        ("y ~ g * h + x | unit", "gaussian"),
        ("y ~ g * h + x", "hurdle_poisson"),
        ("rank ~ g * h + x", "ordinal"),
        ("rank ~ g * h + x", "multinomial"),
    ],
)
def test_an_empty_cell_at_a_reference_level(rows, formula, family):
    fit = quietly(sgdglm, formula, rows, family)
    table = quietly(fit.margins, ["g", "h"])
    assert (table.estimate.isna() == ((table.g == "a") & (table.h == "v"))).all()
    with pytest.warns(SgdglmWarning, match=r"no estimate of.*g\[T.b\].*aliased"):
        effects = fit.marginal_effects()
    assert (effects.estimate.isna() == (effects.term != "x")).all()
    assert quietly(fit.marginal_effects, at={"h": "u"}).query("term == 'g[T.b]'").se.notna().all()
    with pytest.warns(SgdglmWarning, match="prediction for 2 rows depends on an aliased"):
        fit.predict(rows[:5].assign(g="a", h=list("uuvuv")))


def test_contrasts_beside_an_empty_cell(rows):
    fit = quietly(sgdglm, "y ~ g * h", rows, "poisson", tol=1e-6)
    v, u = (fit.model_matrix(pd.DataFrame({"g": list("abc"), "h": h})) for h in "vu")
    with pytest.warns(SgdglmWarning, match="no estimate of '0'"):
        found = fit.contrast(v - u)
    counts = rows.groupby(["g", "h"]).y.agg(["mean", "sum"]).unstack()
    assert_allclose(found.estimate, np.log(counts["mean"].v / counts["mean"].u), rtol=1e-5)
    assert_allclose(found.se, np.sqrt(1 / counts["sum"].v + 1 / counts["sum"].u), rtol=1e-5)
    assert fit.wald_test((v - u)[2:]).pvalue == pytest.approx(found.pvalue[2])
    with pytest.warns(SgdglmWarning, match="test of '0' depends on an aliased"):
        fit.wald_test((v - u)[:1])
    assert fit.contrast("h[T.v]").estimate[0] == pytest.approx(fit.params["h[T.v]"])


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("rest", ["", "| unit", "+ year + I(year^2) + I(year^3)"])
def test_contrasts_in_any_unit(rows, unit, rest):
    data = rows.assign(x=rows.x * unit, year=1990 + rows.unit)
    fit = quietly(sgdglm, f"y ~ x + z + twin + w + g {rest}", data, "poisson")
    asked = [f"{unit} * x + 2 * twin", "z + twin", "w + g[T.b]", f"{unit} * x + w", "twin"]
    found = quietly(fit.contrast, asked)
    assert found.se.isna().tolist() == [False, False, False, True, True]
    assert_allclose(found.estimate[:2], fit.params[["x", "z"]] * [unit, 1])
    effects = quietly(fit.marginal_effects).set_index("term").estimate
    assert list(effects.index[effects.isna()]) == ["x", "z", "twin"]


def test_contrasts_of_outcomes_and_thresholds(rows):
    fit = quietly(sgdglm, "rank ~ x + z + twin", rows, "multinomial")
    assert fit.contrast("2:z + 2:twin").estimate[0] == pytest.approx(fit.params["2:z"])
    with pytest.raises(SgdglmError, match="'1:twin', which is aliased"):
        fit.wald_test("2:z + 1:twin")
    fit = quietly(sgdglm, "rank ~ x + z + twin", rows, "ordinal")
    found = quietly(fit.contrast, ["0|1 - 5 * twin", "0|1 + 5 * twin", "0|1 - 1|2"])
    assert found.estimate.isna().tolist() == [False, True, False]
