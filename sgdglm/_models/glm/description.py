"""What reports say of a GLM."""

from collections.abc import Iterator

from scipy.special import chdtrc

from sgdglm._fitting.estimate import CAVEAT, NOTE, Finding
from sgdglm._models.description import Description, family_rows
from sgdglm._models.fitted import Fitted

_COUNTS = ("poisson", "quasipoisson", "negative_binomial")
# Counts are overdispersed when Pearson's statistic is this many times its degrees of freedom, and
# chance would do that less often than this.
_OVERDISPERSED, _BY_CHANCE = 1.2, 1e-3


def describe(fitted: Fitted, two_part_caveat: str = "") -> Description:
    """`two_part_caveat` follows the advice to try a two-part model."""
    family = fitted.estimate.family
    residual = "quantile" if family.name == "tweedie" else "deviance"
    return Description(
        title=f"Generalized linear model: {family}",
        ratio=_ratio(fitted),
        on_response=[("Event", _event(fitted))] if family.is_binomial else [],
        findings=[*overdispersion(fitted), *_too_few_zeros(fitted, two_part_caveat)],
        foot=family_rows(family, family.name),
        explained="R-squared" if family.is_linear else "Deviance explained",
        residual="response" if family.is_binomial and not fitted.estimate.grouped else residual,
    )


def _ratio(fitted: Fitted) -> str:
    """The link decides, apart from the log link, whose ratio is named for what the mean is."""
    family = fitted.estimate.family
    if family.link == "cloglog" and family.is_binomial:
        return "Hazard ratio"
    if family.link != "log":
        return family.link_function.ratio
    if family.is_binomial or fitted.spec.outcomes is not None:
        return "Risk ratio"
    if family.name not in _COUNTS:
        return "Mean ratio"
    # The mean of a 0/1 response is a risk, unless an offset makes it events per exposure.
    return "Rate ratio" if fitted.estimate.grouped or fitted.spec.formula.offsets else "Risk ratio"


def _event(fitted: Fitted) -> str:
    response, outcomes = fitted.spec.formula.response, fitted.spec.outcomes
    if outcomes is not None:
        return f"{response.text} is {outcomes[1]!r} (against {outcomes[0]!r})"
    if response.value == "cbind" and response.args:
        return f"the successes, {response.args[0].text}"
    return f"{response.text} is {'their proportion' if fitted.estimate.grouped else 1}"


def overdispersion(fitted: Fitted, remedy: str = "") -> Iterator[Finding]:
    estimate, name = fitted.estimate, fitted.estimate.family.name
    counts = name == "poisson" or (name == "binomial" and estimate.grouped)
    if not counts or fitted.options.is_robust:
        return
    ratio = estimate.pearson / max(estimate.df_resid, 1)
    if ratio > _OVERDISPERSED and chdtrc(estimate.df_resid, estimate.pearson) < _BY_CHANCE:
        other = ' or "negative_binomial"' if name == "poisson" else ""
        remedy = remedy or f'family="quasi{name}"'
        yield Finding(
            f"The counts are overdispersed: their variance is {ratio:.3g} times the model's, so "
            f"the standard errors are too small. Use {remedy}{other}.",
            CAVEAT,
        )


def _too_few_zeros(fitted: Fitted, two_part_caveat: str) -> Iterator[Finding]:
    if fitted.zeros is None:
        return
    observed, expected = fitted.zeros
    count = fitted.family.name.removeprefix("quasi")
    remedies = f'"zero_inflated_{count}" or "hurdle_{count}"'
    if count == "poisson":
        remedies = f'"negative_binomial", {remedies}'
    yield Finding(
        f"The model predicts far fewer zeros than there are: {expected:,.0f} against "
        f"{observed:,.0f}. Try family={remedies}{two_part_caveat}.",
        NOTE,
    )
