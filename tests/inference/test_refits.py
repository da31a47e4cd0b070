import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, anova, sgdglm

ASKS = [lambda f: f.drop1(), anova, lambda f: anova(f, f), lambda f: f.conf_int(method="profile")]


@pytest.mark.parametrize("ask", ASKS)
def test_likelihood_ratios_need_the_mle(data, ask):
    with pytest.raises(SgdglmError, match='method="natural"'):
        ask(sgdglm("y ~ x1", data, method="implicit"))
    with pytest.warns(SgdglmWarning, match="did not converge"):
        early = sgdglm("I(k^4) ~ x1 + x2", data, "poisson", passes=1)
    with pytest.raises(SgdglmError, match="converged fit"):
        ask(early)
    with pytest.warns(SgdglmWarning, match="ignores this fit's robust"):
        ask(sgdglm("y ~ x1", data, cluster="id"))


def test_fits_that_cannot_be_compared(data):
    fit = sgdglm("k ~ x1", data, "poisson", subset=np.arange(2000) > 0)
    for changes in ({"subset": None}, {"subset": np.arange(2000) != 1}, {"formula": "id ~ ."}):
        with pytest.raises(SgdglmError, match="different rows"):
            anova(fit, fit.update(**changes))
    with pytest.raises(SgdglmError, match="different families"):
        anova(fit, fit.update(family="quasipoisson"))
    with pytest.raises(SgdglmError, match="one fit or more"):
        anova([fit, fit])


@pytest.mark.parametrize("subset", [None, "id > 3 or id < 1", np.arange(2000) > 9])
def test_refits_keep_to_the_same_rows(data, subset):
    data["x 2"] = data.x2.mask(data.x1 > 1)
    large = sgdglm("k ~ x1 + `x 2`", data, "poisson", subset=subset)
    small = large.update(". ~ . - `x 2`")
    known = sgdglm("k ~ x1", data.assign(x1=data.x1.mask(data.x1 > 1)), "poisson", subset=subset)
    gain = pytest.approx(known.deviance - large.deviance, abs=0.01)
    assert anova(small, large)["statistic"].iloc[1] == gain
    assert large.drop1().loc["x 2", "statistic"] == gain


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x1", ". ~ . + x2", "y ~ x1 + x2"),
        ("y ~ x1 * g", "~ . - x1:g", "y ~ x1 + g"),
        ("y ~ . - id - k", "exp(.) ~ . - g", "exp(y) ~ x1 + x2"),
        (
            "y ~ x1 + offset(x2) - 1",
            ". ~ . * I(id > .5)",
            "y ~ x1 + I(id > .5) + x1:I(id > .5) + offset(x2) - 1",
        ),
        ("y ~ 0 + x1 + offset(x2)", ". ~ . + 1 - offset(x2) - x1", "y ~ 1"),
        ("y - x1 ~ 1", "./2 ~ . + np.abs(x2)", "(y - x1)/2 ~ np.abs(x2)"),
    ],
)
def test_update_reads_dots_as_r_does(data, old, change, new):
    found, known = sgdglm(old, data).update(change), sgdglm(new, data)
    assert repr(found) == repr(known)
    assert np.max(np.abs(found.params - known.params) / known.bse) < 0.02


def test_update_keeps_the_other_arguments(data):
    def bent(x):
        return np.abs(x)

    given = {"link": "sqrt", "weights": 1.0 + data.id, "offset": np.full(2000, 0.1), "seed": 4}
    fit = sgdglm("k ~ bent(x1)", data, "quasipoisson", **given)
    known = sgdglm("k ~ bent(x1) + x2", data, "quasipoisson", cluster="id", **given)
    del bent
    assert_allclose(fit.update("~ . + x2", cluster="id").bse, known.bse, rtol=0.005)
    one_pass = sgdglm("y ~ x1", data, method="implicit", passes=2)
    assert one_pass.update("~ x2").params.equals(
        sgdglm("y ~ x2", data, method="implicit", passes=2).params
    )
    with pytest.raises(SgdglmError, match="Did you mean 'family'"):
        fit.update(famly="poisson")


def test_a_linear_models_profile_is_its_normal_interval(data):
    fit = sgdglm("y ~ t + g", data.assign(t=1.7e9 + 100 * data.x1))
    limits = fit.conf_int(0.1, method="profile").sub(fit.params, axis=0).div(fit.bse, axis=0)
    assert_allclose(limits, [stats.norm.ppf([0.05, 0.95])] * 4, atol=0.02)
