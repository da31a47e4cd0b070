"""Tweedie's density against its definition, and its power against a search of our own."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from sgdglm import SgdglmWarning, anova, families, sgdglm
from sgdglm._objectives.likelihoods.tweedie import Tweedie


def compound(y, mu, phi, p):
    """The log density of a Poisson number of gamma jumps, term by term."""
    jumps, rate = (
        np.arange(1, 60 + 4 * int(np.max(1 / phi) / (2 - p)))[:, None],
        mu ** (2 - p) / (phi * (2 - p)),
    )
    sizes = stats.gamma(jumps * (2 - p) / (p - 1), scale=phi * (p - 1) * mu ** (p - 1))
    terms = stats.poisson.logpmf(jumps, rate) + sizes.logpdf(np.where(y > 0, y, 1))
    return np.where(y > 0, special.logsumexp(terms, axis=0), -rate)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
@pytest.mark.parametrize("phi", [0.01, 1, 10])
def test_the_series(power, phi):
    y = np.array([0, 0.01, 0.3, 1, 2.5])
    law = Tweedie(np.full(5, 1.2), np.full(5, phi), power)
    assert law.logpdf(y) == pytest.approx(compound(y, 1.2, phi, power), abs=1e-7)


@pytest.mark.parametrize("power", [1.3, 2, 2.2, 2.999, 3, 4])
@pytest.mark.parametrize("phi", [0.05, 1])
def test_mass_mean_and_variance(power, phi):
    y = np.append(0, np.exp(np.linspace(-25, 7, 3201)))
    law = Tweedie(np.full(len(y), 1.2), np.full(len(y), phi), power)
    with np.errstate(all="ignore"):
        mass = np.exp(law.logpdf(y)) * np.append(1, y[1:] / 100)
    mass[0] *= 1 if power < 2 else 0
    moments = [np.nansum(mass * f) for f in (1, y, (y - 1.2) ** 2)]
    assert moments == pytest.approx([1, 1.2, phi * 1.2**power], rel=1e-5)
    if power < 2:
        assert law.cdf(y) == pytest.approx(mass.cumsum() - mass * (y > 0) / 2, abs=1e-4)


def test_the_likelihood_is_at_the_best_dispersion(rows):
    fit = sgdglm("cost ~ x", rows, families.tweedie(1.4), weights="t")
    y, mu, w = rows.cost.to_numpy(), fit.predict().to_numpy(), rows.t.to_numpy()
    best = optimize.minimize_scalar(lambda phi: -compound(y, mu, phi / w, 1.4).sum(), bounds=(1, 9))
    assert fit.llf == pytest.approx(-best.fun, abs=1e-3)
    assert fit.aic == pytest.approx(2 * best.fun + 2 * 3, abs=2e-3)


def test_the_power_maximizes_the_profile(rows):
    fit = sgdglm("cost ~ x + g", rows, families.tweedie())
    se = fit._fitted.estimate.shape_se
    near = [fit.update(family=families.tweedie(fit.power + k * se / 4)) for k in (-1, 0, 1)]
    falls = [fit.llf - other.llf for other in near]
    assert falls == pytest.approx([1 / 32, 0, 1 / 32], abs=2e-3)
    assert fit.aic - near[1].aic == pytest.approx(2, abs=0.01)
    smaller = fit.update("cost ~ x")
    assert anova(smaller, fit).statistic.iloc[1] == pytest.approx(2 * (fit.llf - smaller.llf))


def test_a_power_at_the_end_of_its_range(rows):
    data = rows.assign(y=np.exp(rows.x + np.random.default_rng(1).normal(size=len(rows))))
    with pytest.warns(SgdglmWarning, match='ended at 1.99.*family="gamma"'):
        sgdglm("y ~ x", data, "tweedie")


@pytest.mark.parametrize("phi", [1e-9, 1e-3, 1, 1e6, 1e15])
def test_the_integral_next_to_the_inverse_gaussian(phi):
    y, ones = np.array([1 - 1e-5, 1, 1 + 1e-5]), np.ones(3)
    near, known = (Tweedie(ones, phi * ones, power).logpdf(y) for power in (3 + 1e-10, 3))
    assert near == pytest.approx(known, abs=1e-5)
