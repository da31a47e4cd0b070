"""What reports say of a model with random effects or smooths."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sgdglm._errors import counted
from sgdglm._family import Family
from sgdglm._fitting.estimate import CAVEAT, NOTE, Finding
from sgdglm._fitting.preparing.response import Response
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm import description as glm
from sgdglm._models.mixed.effects import RandomEffects, Shrunk
from sgdglm._models.mixed.structure import parts_of
from sgdglm._models.mixed.tables import variance_lines

# With fewer events than this to a level, its likelihood is far from the normal shape.
_FEW_EVENTS = 2.5
# With fewer levels than this, a variance is too uncertain for z to allow for it.
_FEW_LEVELS = 30


def describe(fitted: Fitted, shrunk: Shrunk) -> Description:
    family, random = fitted.estimate.family, shrunk.random
    plain = glm.describe(fitted)
    kind = " ".join(["additive" if shrunk.smooths else "linear", *["mixed"] * bool(random)])
    title = f"{kind} model".capitalize() if family.is_linear else f"Generalized {kind} model"
    method = "REML" if shrunk.reml else "ML"
    factors = sorted(random.factors if random else (), key=lambda factor: factor.line)
    sds = list(_variances(fitted)) if random else []
    name = "F" if fitted.estimate.uncertainty.df else "chi2"
    tests = [
        ("Smooth", f"{t.term}: edf {t.edf:.2f}, {name} {t.statistic:.4g}, {_p(t.pvalue)}")
        for t in shrunk.smooths
    ]
    foot = {f"{factor.name} levels": f"{factor.levels:,}" for factor in factors}
    foot |= {f"SD, {term}": sd for term, sd, _ in sds}
    foot |= {f"edf, {test.term}": f"{test.edf:.2f}" for test in shrunk.smooths}
    return replace(
        plain,
        title=f"{title}: {family}",
        on_rows=[("Groups", f"{f.name}: {counted(f.levels, 'level')}") for f in factors],
        on_fit=[
            ("Likelihood", _likelihood(fitted, shrunk, method)),
            *(("Variance", f"{term}: SD {sd}{more}") for term, sd, more in sds),
            *tests,
        ],
        findings=list(glm.overdispersion(fitted, "a random effect with a level for each row")),
        optimum=f"the {method} estimate",
        rows_passed="the model without its random effects"
        if random
        else "the model at a first smoothness",
        foot={**plain.foot, **foot, "Criterion": method},
        explained="Deviance explained",
    )


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def _likelihood(fitted: Fitted, shrunk: Shrunk, method: str) -> str:
    text = f"log-likelihood {fitted.estimate.llf:,.2f}, by {method}"
    text += " with Laplace's approximation" * (not fitted.family.is_linear)
    if shrunk.probes:
        text += (
            f". It is estimated by stochastic Lanczos quadrature, with SE {shrunk.llf_error:.2g}. "
            f"Its gradient comes from {shrunk.probes} random probes"
        )
    return text


def _variances(fitted: Fitted) -> Iterator[tuple[str, str, str]]:
    """Each one's name, its standard deviation, and any correlations."""
    for line in variance_lines(fitted):
        name, sd = f"{line.pop('group')} {line.pop('term')}".strip(), line.pop("sd")
        pairs = ((str(key)[5:-1], value) for key, value in line.items() if not np.isnan(value))
        yield name, f"{sd:.4g}", "".join(f", correlation {r:.2f} with {k}" for k, r in pairs)


def singular(random: RandomEffects, zeros: list[int]) -> Iterator[Finding]:
    """`zeros` counts the zero eigenvalues of each random component."""
    parts = [(factor, *part) for factor in random.factors for part in parts_of(factor)]
    for (factor, text, columns), count in zip(parts, zeros, strict=False):
        names = factor.columns[columns]
        if count == len(names):
            yield Finding(
                f"In {text}, the variance of {' and '.join(names)} by {factor.name} is estimated "
                "as zero: the levels differ no more than chance would make them. The other "
                "estimates are those of the model without it.",
                NOTE,
            )
        elif count:
            yield Finding(
                f"In {text}, the effects by {factor.name} are perfectly correlated, or one has no "
                "variance. That is the best estimate, but the data may not support so many "
                "parameters. Uncorrelated effects, written with ||, have fewer.",
                NOTE,
            )


def laplace_bias(random: RandomEffects, family: Family, response: Response) -> Iterator[Finding]:
    if family.estimates_dispersion:
        return
    events = min(response.total, response.weight - response.total if family.is_binomial else np.inf)
    for factor, covariance in zip(random.factors, random.covariances, strict=True):
        if events < _FEW_EVENTS * factor.levels and covariance.any():
            what = "of the rarer outcome" if family.is_binomial else "counts"
            yield Finding(
                f"A level of {factor.name!r} has only {events / factor.levels:.2g} {what} on "
                "average. With so few, Laplace's approximation is biased, in the variance and so "
                "in the coefficients, and intervals may cover less often than they claim.",
                CAVEAT,
            )
            return


def few_levels(random: RandomEffects, family: Family) -> Iterator[Finding]:
    """A linear model's Satterthwaite df allow for few levels, but with slopes only in part."""
    factors = [each for each in random.factors if each.width > 1 or not family.is_linear]
    if factors and (factor := min(factors, key=lambda each: each.levels)).levels < _FEW_LEVELS:
        yield Finding(
            f"{factor.name!r} has only {factor.levels} levels. With fewer than {_FEW_LEVELS}, "
            "intervals tend to be too narrow for the intercept, for terms that vary mostly between "
            "its levels, and for those with a random slope.",
            CAVEAT,
        )
