"""Every family and link's row terms, against 60-digit arithmetic over the whole range of η."""

import mpmath as mp
import numpy as np
import pytest

from sgdglm._family import Family
from sgdglm._links import LINKS

# Each link's mean, and one minus it without cancellation.
INVERSES = {
    "identity": lambda eta: (eta, 1 - eta),
    "log": lambda eta: (mp.exp(eta), -mp.expm1(eta)),
    "logit": lambda eta: (1 / (1 + mp.exp(-eta)), 1 / (1 + mp.exp(eta))),
    "probit": lambda eta: (mp.ncdf(eta), mp.ncdf(-eta)),
    "cloglog": lambda eta: (-mp.expm1(-mp.exp(eta)), mp.exp(-mp.exp(eta))),
    "inverse": lambda eta: (1 / eta, 1 - 1 / eta),
    "inverse_squared": lambda eta: (eta**-0.5, 1 - eta**-0.5),
    "sqrt": lambda eta: (eta**2, 1 - eta**2),
}
PROBABILITY_LINKS = [name for name, link in LINKS.items() if link.probability]
FAMILIES = [
    ("gaussian", None, [-2.0, 0.3]),
    ("binomial", None, [0.0, 0.3, 1.0]),
    ("poisson", None, [0.0, 3.0]),
    ("gamma", None, [2.5]),
    ("inverse_gaussian", None, [2.5]),
    ("negative_binomial", 1.5, [0.0, 3.0]),
    ("tweedie", 1.5, [0.0, 2.5]),
    ("tweedie", 2.5, [2.5]),
]
PAIRS = [
    (name, shape, responses, link)
    for name, shape, responses in FAMILIES
    for link in LINKS
    if link not in PROBABILITY_LINKS or name in ("gaussian", "binomial")
]
UNITLESS = [1e-9, 0.6, 3.5, 7.5, 8.5, 20, 39, 300, 705, 760, 5000]
WITH_UNITS = [1e-60, 1e-9, 0.02, 0.7, 1.7, 40, 1e9, 1e60]
LARGEST = mp.mpf(np.finfo(float).max)


def log_of(p, rest):
    return mp.log1p(-rest) if rest < 0.5 else mp.log(p)


def loss_parts(name, shape, y, mu, rest):
    """Half the deviance as a constant, and a part that depends on μ; and V(μ)."""
    y, y_log_y = mp.mpf(y), y * mp.log(y) if y > 0 else 0
    if name == "gaussian":
        return y * y / 2, mu * (mu / 2 - y), 1
    if name == "binomial":
        entropy = y_log_y + (1 - y) * mp.log(1 - y) if 0 < y < 1 else 0
        return entropy, -y * log_of(mu, rest) - (1 - y) * log_of(rest, mu), mu * rest
    if name == "poisson":
        return y_log_y - y, mu - y * mp.log(mu), mu
    if name == "gamma":
        return -1 - mp.log(y), y / mu + mp.log(mu), mu**2
    if name == "inverse_gaussian":
        return 1 / (2 * y), y / (2 * mu**2) - 1 / mu, mu**3
    if name == "negative_binomial":
        varying = (y + shape) * mp.log1p(mu / shape) - y * mp.log(mu)
        return y_log_y - (y + shape) * mp.log1p(y / shape), varying, mu + mu**2 / shape
    a, b = 1 - shape, 2 - shape
    return y**b / (a * b), mu**b / b - y * mu**a / a, mu**shape


def exact(name, shape, link, y, eta):
    """The loss, slope and weight, the derivatives being differences; None outside the domain."""
    eta, inverse = mp.mpf(eta), INVERSES[link]
    if eta < 0 and (link in ("sqrt", "inverse_squared")):
        return None
    mu, rest = inverse(eta)
    if (name != "gaussian" and mu <= 0) or (name == "binomial" and rest <= 0):
        return None
    step = abs(eta) * mp.mpf(10) ** -20 / (mp.exp(eta) if link == "cloglog" and eta > 0 else 1)
    ahead, behind = inverse(eta + step), inverse(eta - step)
    constant, varying, variance = loss_parts(name, shape, y, mu, rest)
    side = int(abs(rest) < abs(mu))
    rise = (ahead[side] - behind[side]) / (2 * step) * (-1) ** side
    slope = ((1 - y) * mu - y * rest if name == "binomial" else mu - y) * rise / variance
    return constant + varying, slope, rise**2 / variance


@pytest.mark.parametrize(("name", "shape", "responses", "link"), PAIRS)
def test_no_finite_eta_loses_a_row(name, shape, responses, link):
    sizes = UNITLESS if LINKS[link].unitless else WITH_UNITS
    eta = np.array([*sizes, *np.negative(sizes)])
    eta = eta[eta < 40] if link == "cloglog" else eta  # past that, see the next test
    family = Family(name, link, shape)
    for y in responses:
        terms = family.terms(eta, np.full(len(eta), y), np.ones(len(eta)))
        for at, found in zip(eta, np.array(terms[:3]).T, strict=True):
            with mp.workdps(60):
                wanted = exact(name, shape, link, y, at)
            if wanted is None or max(map(abs, wanted)) > LARGEST:  # then no step may end here
                assert not np.isfinite(found).all(), (y, at, found)
            else:
                expected = np.array(wanted, dtype=float)
                np.testing.assert_allclose(found, expected, 1e-9, 1e-290, err_msg=f"{y}, {at}")


@pytest.mark.parametrize("eta", [300.0, 760.0, 1e200])
def test_the_cloglog_link_far_above_zero(eta):
    """There −log(1 − μ) is exp(η), and μ is 1 to any precision."""
    terms = Family("binomial", "cloglog").terms(np.full(2, eta), np.array([0.0, 1]), np.ones(2))
    hazard = float(mp.exp(min(eta, 1000)))
    np.testing.assert_allclose(terms[:3], [[hazard, 0], [hazard, 0], [0, 0]], rtol=1e-12)


@pytest.mark.parametrize(("name", "shape", "responses", "link"), PAIRS)
def test_slope_and_curvature_are_the_losss_derivatives(name, shape, responses, link):
    family = Family(name, link, shape)
    eta = family.eta(np.array([1e-4, 0.2, 0.9]))
    for y in responses:
        terms = family.terms(eta, np.full(3, y), np.ones(3))
        with mp.workdps(60):

            def loss(at, y=y):
                return loss_parts(name, shape, y, *INVERSES[link](at))[1]

            wanted = [[float(mp.diff(loss, at, order)) for at in eta] for order in (1, 2)]
        np.testing.assert_allclose([terms.slope, terms.curvature], wanted, rtol=1e-8, atol=1e-11)
