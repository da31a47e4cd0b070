"""A family is a small frozen value: a link, a variance function and a range for the response."""

import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from sgdglm._errors import SgdglmError, choose, listed
from sgdglm._kernels import likelihood as k
from sgdglm._links import LINKS, Link


class Kind(NamedTuple):
    variance: Any  # its code in the kernels
    link: str
    estimates_dispersion: bool
    statsmodels: str


KINDS = {
    "gaussian": Kind(k.CONSTANT, "identity", True, "Gaussian"),
    "binomial": Kind(k.BINOMIAL, "logit", False, "Binomial"),
    "poisson": Kind(k.POISSON, "log", False, "Poisson"),
    "gamma": Kind(k.GAMMA, "inverse", True, "Gamma"),
    "inverse_gaussian": Kind(k.INVERSE_GAUSSIAN, "inverse_squared", True, "InverseGaussian"),
    "quasibinomial": Kind(k.BINOMIAL, "logit", True, "Binomial"),
    "quasipoisson": Kind(k.POISSON, "log", True, "Poisson"),
    "negative_binomial": Kind(k.NEGATIVE_BINOMIAL, "log", False, "NegativeBinomial"),
    "tweedie": Kind(k.TWEEDIE, "log", True, "Tweedie"),
}


class JointKind(NamedTuple):
    """A family with several linear predictors. Its likelihood is in `_objectives/kinds.py`."""

    links: tuple[str, ...]  # the first is the default
    count_family: str | None = None  # of a two-part model's count


JOINT_KINDS = {
    "multinomial": JointKind(("logit",)),
    "ordinal": JointKind(("logit", "probit", "cloglog")),
    "zero_inflated_poisson": JointKind(("log",), "poisson"),
    "zero_inflated_negative_binomial": JointKind(("log",), "negative_binomial"),
    "hurdle_poisson": JointKind(("log",), "poisson"),
    "hurdle_negative_binomial": JointKind(("log",), "negative_binomial"),
}

# Families whose likelihood compares rows within sets, and so has no intercept, with their links.
CONDITIONAL_KINDS = {"cox": "log", "conditional_logit": "logit"}
_NAMES = [*KINDS, *JOINT_KINDS, *CONDITIONAL_KINDS]

# Past this theta, the negative binomial is the Poisson in all but name.
LARGEST_THETA = 1e6

_CANONICAL = {
    k.CONSTANT: "identity",
    k.BINOMIAL: "logit",
    k.POISSON: "log",
    k.GAMMA: "inverse",
    k.INVERSE_GAUSSIAN: "inverse_squared",
}

# How far from a whole number a count may be, as in R.
_WHOLE = 1e-3


class Terms(NamedTuple):
    """By row, times the prior weight. The loss is half the deviance, and the slope is in η."""

    loss: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    pearson: np.ndarray
    curvature: np.ndarray  # the observed one, whose expectation is `weight`


class Means(NamedTuple):
    mu: np.ndarray
    slope: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Family:
    """A family and its link. `shape` is a negative binomial's theta or a Tweedie's power.

    A shape of None is one to estimate. What concerns a mean and its variance is only for a GLM.
    """

    name: str
    link: str
    shape: float | None = None

    def __str__(self) -> str:
        shape = "" if self.shape is None else f" ({self.shape_name} = {self.shape:.5g})"
        return f"{self.name}{shape}, {self.link} link"

    @property
    def shape_name(self) -> str | None:
        """What `shape` is called, if the family has one."""
        if self.name == "tweedie":
            return "power"
        return "theta" if self.name.endswith("negative_binomial") else None

    @property
    def mean_range(self) -> tuple[float, float]:
        return -np.inf if self.name == "gaussian" else 0.0, 1.0 if self.is_binomial else np.inf

    @property
    def is_glm(self) -> bool:
        return self.name in KINDS

    @property
    def count(self) -> str | None:
        """The family of a two-part model's count."""
        return JOINT_KINDS[self.name].count_family if self.name in JOINT_KINDS else None

    @property
    def has_zero_part(self) -> bool:
        return self.count is not None

    @property
    def has_ties(self) -> bool:
        return self.name == "cox"

    @property
    def has_labels(self) -> bool:
        """Whether the response is one of several outcomes, even if they are written as numbers."""
        return self.name in JOINT_KINDS and not self.has_zero_part

    @property
    def links(self) -> tuple[str, ...]:
        """Those that the family can have, the default first."""
        if self.name in CONDITIONAL_KINDS:
            return (CONDITIONAL_KINDS[self.name],)
        if not self.is_glm:
            return JOINT_KINDS[self.name].links
        any_link = self.is_binomial or self.name == "gaussian"
        return KINDS[self.name].link, *(k for k in LINKS if any_link or not LINKS[k].probability)

    @property
    def link_function(self) -> Link:
        return LINKS[self.link]

    @property
    def variance(self) -> Any:
        if self.name == "tweedie" and self.shape in (1, 2):  # the deviance's two limits
            return k.POISSON if self.shape == 1 else k.GAMMA
        return KINDS[self.name].variance

    @property
    def codes(self) -> tuple[int, int, float]:
        """The family as kernels take it."""
        return self.link_function.code, self.variance, float(self.shape or 1)

    @property
    def estimates_dispersion(self) -> bool:
        return self.is_glm and KINDS[self.name].estimates_dispersion

    @property
    def is_binomial(self) -> bool:
        return self.name in ("binomial", "quasibinomial")

    @property
    def is_linear(self) -> bool:
        """Whether the loss is quadratic, so that the information doesn't depend on θ."""
        return self.name == "gaussian" and self.link == "identity"

    @property
    def has_edge(self) -> bool:
        """Whether some finite η gives a mean that the family can't have."""
        link = self.link_function
        if self.name in CONDITIONAL_KINDS:
            return False
        return not (link.probability if self.is_binomial else link.unitless or self.is_linear)

    @property
    def edges(self) -> list[tuple[float, float]]:
        """The ends of the mean's range that a finite η reaches, each with that η."""
        if not self.has_edge or (self.name == "gaussian" and np.isfinite(self.eta(-1.0))):
            return []
        ends = np.array([0.0, 1.0 if self.is_binomial else np.inf])
        return [end for end in zip(ends, self.eta(ends), strict=True) if np.isfinite(end[1])]

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected one."""
        return self.is_glm and self.link == _CANONICAL.get(self.variance)

    def eta(self, mu: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.link_function.apply(mu)

    def means(self, eta: np.ndarray) -> Means:
        out = np.empty((3, len(eta)))
        k.means(*self.codes, np.array(eta, dtype=float), out)
        return Means(*out)

    def terms(self, eta: np.ndarray, y: np.ndarray, prior: np.ndarray) -> Terms:
        out = np.empty((5, len(eta)))
        k.row_terms(*k.row_codes(*self.codes), eta, y, prior, out)
        return Terms(*out)

    def outside(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        """The responses that the family can't produce, and what it needs."""
        if self.name == "gaussian":
            return np.zeros(len(y), dtype=bool), "a number"
        if self.is_binomial:
            return (y < 0) | (y > 1), "from 0 to 1; for counts, use cbind(successes, failures)"
        power = (self.shape or 1.5) if self.name == "tweedie" else 0
        if self.name in ("gamma", "inverse_gaussian") or power >= 2:
            return y <= 0, "above 0"
        return y < 0, "at least 0"

    def on_boundary(self, y: np.ndarray) -> np.ndarray:
        """The responses at an end of the mean's range."""
        if self.name == "gaussian":
            return (y <= 0) & (self.link == "log")
        return (y == 0) | ((y == 1) & self.is_binomial)

    def needs_infinite_eta(self, y: np.ndarray) -> np.ndarray:
        """The responses that only an infinite η fits, which is how separation arises."""
        return self.on_boundary(y) & ~np.isfinite(self.eta(y))

    def fractional(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The rows whose count isn't a whole number, where the likelihood needs one."""
        if self.name not in ("binomial", "poisson"):
            return np.zeros(len(y), dtype=bool)
        count = y * trials if self.name == "binomial" else y
        return np.abs(count - np.rint(count)) > _WHOLE

    def saturated(self, y: np.ndarray, prior: np.ndarray, trials: np.ndarray) -> float:
        """The part of the log-likelihood that depends on neither μ nor the dispersion."""
        if self.name == "gaussian":
            return float(prior / trials @ np.log(trials) / 2)
        if self.name in ("gamma", "inverse_gaussian"):
            return float(-(1 if self.name == "gamma" else 1.5) * prior @ np.log(y))
        rows = ~self.on_boundary(y)  # the others have probability 1
        y, prior, trials = y[rows], prior[rows], trials[rows]
        if self.name == "binomial":
            n, s = np.rint(trials), np.rint(trials * y)
            ways = gammaln(n + 1) - gammaln(s + 1) - gammaln(n - s + 1)
            return float(prior / trials @ (ways + xlogy(s, y) + xlogy(n - s, 1 - y)))
        which, counts = pd.factorize(y)
        if self.name == "poisson":
            kernel = xlogy(counts, counts) - counts
        elif self.name == "negative_binomial":
            theta = self.codes[2]
            kernel = gammaln(counts + theta) - gammaln(theta) - theta * np.log1p(counts / theta)
            kernel += xlogy(counts, counts / (counts + theta))
        else:
            return np.nan
        return float(prior @ (kernel - gammaln(counts + 1))[which])

    def log_likelihood(self, deviance: float, saturated: float, n: int, weight: float) -> float:
        """As R's logLik, for n rows whose prior weights sum to `weight`."""
        if not self.estimates_dispersion:
            return saturated - deviance / 2
        if self.name not in ("gaussian", "gamma", "inverse_gaussian"):
            return np.nan
        if deviance <= 0:
            return np.inf
        if self.name == "gamma":
            shape = weight / deviance
            return float(saturated + weight * (shape * np.log(shape / np.e) - gammaln(shape) - 0.5))
        size = n if self.name == "gaussian" else weight
        return float(saturated - size * (np.log(2 * np.pi * deviance / size) + 1) / 2)


def make_family(name: str, link: str | None = None, shape: float | None = None) -> Family:
    name = choose("family", _underscored(name), _NAMES)
    links = Family(name, "").links
    link = links[0] if link is None else choose("link", _underscored(link), LINKS)
    if link in links:
        return Family(name, link, None if shape is None else float(shape))
    if name in KINDS:
        raise SgdglmError(f"The {link} link is for probabilities, not for the {name} family.")
    raise SgdglmError(f"The {name} family can't have the {link} link, only {listed(links)}.")


def _underscored(name: Any) -> Any:
    """R writes inverse.gaussian and 1/mu^2."""
    if not isinstance(name, str):
        return name
    return (
        name.replace("1/mu^2", "inverse_squared")
        .replace(".", "_")
        .replace(" ", "_")
        .replace("-", "_")
    )


def resolve(family: Any, link: str | None) -> Family:
    """The family that the user's `family=` and `link=` mean."""
    if isinstance(family, str):
        if "(" in family:
            raise SgdglmError(
                f"The family {family!r} is written as a call. Give its name alone, and any link "
                'beside it, as in family="gamma", link="log".'
            )
        return make_family(family, link)
    if callable(family):  # statsmodels' Poisson, or our negative_binomial, without the brackets
        try:
            family = family()
        except TypeError as error:
            raise SgdglmError(f"The family needs its arguments: {error}") from error
    if not isinstance(family, Family):
        family = _from_statsmodels(family)
    if link is None:
        return family
    chosen = make_family(family.name, link, family.shape)
    if family.link not in (chosen.link, family.links[0]):
        raise SgdglmError(f"The family has the {family.link} link, but link={link!r} was given.")
    return replace(family, link=chosen.link)


def _from_statsmodels(family: Any) -> Family:
    names = {kind.statsmodels: name for name, kind in reversed(KINDS.items())}
    if type(family).__name__ not in names or not hasattr(family, "link"):
        raise SgdglmError(f"family must be one of {listed(_NAMES, None)}; got {family!r}.")
    name, power = names[type(family).__name__], getattr(family.link, "power", None)
    link = type(family.link).__name__
    for ours, known in LINKS.items():
        if known.statsmodels == link or (power is not None and known.power == power):
            link = ours
    if name == "negative_binomial":
        return make_family(name, link, 1 / family.alpha)
    return tweedie_family(family.var_power, link) if name == "tweedie" else make_family(name, link)


def tweedie_family(power: float | None, link: str | None) -> Family:
    if power is None:
        return make_family("tweedie", link)
    is_number = isinstance(power, int | float | np.integer | np.floating)
    if not is_number or not (power == 0 or 1 <= power <= sys.float_info.max):
        raise SgdglmError(f"The Tweedie power must be 0, or 1 or more; got {power!r}.")
    if power == 0:
        return make_family("gaussian", link or "log")
    return make_family("tweedie", link, float(power))
