"""Every family and link, against R, statsmodels and its own derivatives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from sgdglm import SgdglmError, families, sgdglm
from sgdglm._family import KINDS, LINKS, Family

R = json.loads((Path(__file__).parent / "design" / "r_families.json").read_text())
DATA = pd.DataFrame(R["data"])
links = sm.families.links


@pytest.mark.parametrize(
    "case", R["cases"], ids=lambda case: f"{case['family']}-{case['link']}-{case['formula']}"
)
def test_against_r_with_weights_and_an_offset(case):
    given = case["family"] == "negative_binomial"
    family = families.negative_binomial(4) if given else case["family"]
    fit = sgdglm(case["formula"], DATA, family, link=case["link"], weights="w")
    assert np.max(np.abs(fit.params - case["coef"]) / case["se"]) < 0.02
    np.testing.assert_allclose(fit.bse, case["se"], rtol=0.005)
    assert fit.df_resid == case["df_resid"]
    close = {"abs": 0.01 * case["dispersion"], "rel": 1e-7}  # the fixture has eight digits
    assert fit.deviance == pytest.approx(case["deviance"], **close)
    assert fit.null_deviance == pytest.approx(case["null_deviance"] or np.nan, nan_ok=True, **close)
    assert fit.aic == pytest.approx(case["aic"] or np.nan, abs=0.02, nan_ok=True)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("size", sm.families.Gaussian(links.Log())),
        ("size", sm.families.Gamma()),
        ("size", sm.families.InverseGaussian()),
        ("count", sm.families.Poisson(links.Sqrt())),
        ("count", sm.families.Poisson(links.Identity())),
        ("count", sm.families.NegativeBinomial(alpha=0.5)),
        ("event", sm.families.Binomial(links.Probit())),
        ("event", sm.families.Binomial(links.CLogLog())),
        *(("size", sm.families.Tweedie(var_power=power)) for power in (0, 1, 2, 2.5)),
        ("claim", sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_a_statsmodels_family_gives_statsmodels_fit(response, family):
    event = (DATA.hits > 3).astype(float)
    data = DATA.assign(event=event, claim=event * DATA["size"])
    fit = sgdglm(f"{response} ~ x", data, family)
    known = sm.GLM(data[response], sm.add_constant(data.x), family).fit(tol=1e-12)
    assert np.max(np.abs(fit.params.to_numpy() - known.params) / known.bse) < 0.02
    np.testing.assert_allclose(fit.bse, known.bse, rtol=0.005)
    assert fit.deviance == pytest.approx(known.deviance, abs=0.01 * known.scale)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", KINDS)
def test_the_kernels_slope_and_weight_are_the_losss_derivatives(name, link):
    family = Family(name, link, 1.5 if name in ("tweedie", "negative_binomial") else None)
    mu, y, prior = np.array([0.05, 0.4, 0.9]), np.array([0.3, 0.1, 1.0]), np.array([1, 2, 0.5])
    eta = family.eta(mu)

    def derivative(function):
        return (function(eta + 1e-6) - function(eta - 1e-6)) / 2e-6

    terms, means = family.terms(eta, y, prior), family.means(eta)
    pairs = [
        (means.mu, mu),
        (means.slope, derivative(lambda at: family.means(at).mu)),
        (terms.slope, derivative(lambda at: family.terms(at, y, prior).loss)),
        (terms.weight, derivative(lambda at: family.terms(at, mu, prior).slope)),  # where y = μ
        (terms.pearson, prior * (y - mu) ** 2 / means.variance),
        (1 + family.terms(eta, mu, prior).loss, 1),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("family", ["Gamma", "GAMMA", sm.families.Gamma])
def test_spellings_of_a_family(family):
    assert sgdglm("size ~ x", DATA, family).aic == sgdglm("size ~ x", DATA, "gamma").aic


@pytest.mark.parametrize(
    ("family", "link", "message"),
    [
        ("poison", None, "Did you mean 'poisson'"),
        ("Gamma(link='log')", None, "Give its name alone"),
        ("poisson", "lgo", "Unknown link"),
        ("poisson", "logit", "for probabilities"),
        ("ordinal", "log", "only 'logit', 'probit', 'cloglog'"),
        (lambda power: power, None, "needs its arguments"),
        (3, None, "family must be one of"),
        (sm.families.Poisson(links.Sqrt()), "identity", "has the sqrt link"),
        (sm.families.Binomial(links.Cauchy()), None, "no link 'Cauchy'"),
    ],
)
def test_a_bad_family(family, link, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("count ~ x", DATA, family, link=link)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "2"])
@pytest.mark.parametrize("make", [families.negative_binomial, families.tweedie])
def test_a_bad_parameter(make, value):
    with pytest.raises(SgdglmError, match="must be"):
        make(value)


@pytest.mark.parametrize(
    ("response", "name", "family", "parameters"),
    [
        ("count", "poisson", sm.families.Poisson(), 2),
        ("size", "gaussian", sm.families.Gaussian(), 3),
    ],
)
def test_bic_counts_an_estimated_dispersion_as_r_does(response, name, family, parameters):
    known = sm.GLM(DATA[response], sm.add_constant(DATA.x), family).fit()
    expected = -2 * known.llf + parameters * np.log(len(DATA))
    assert sgdglm(f"{response} ~ x", DATA, name).bic == pytest.approx(expected, abs=1e-3)
