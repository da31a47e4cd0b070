"""What reports say of a GLM with absorbed factors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sgdglm._errors import counted
from sgdglm._fitting.estimate import CAVEAT, NOTE, Estimate, Finding
from sgdglm._models.absorbed.effects import INFINITE, SINGLE, Effects
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm import description as glm

# With T rows a level, a binary model's coefficients are too large by roughly 1/T of themselves.
_FEW_ROWS = 50


def describe(fitted: Fitted, effects: Effects) -> Description:
    plain = glm.describe(fitted, ", without absorbed factors for a two-part model")
    return replace(
        plain,
        on_rows=[("Absorbed", line) for line in _factors(effects)],
        findings=[*plain.findings, *_findings(effects, fitted.estimate)],
        shares=_within(fitted.estimate),
    )


def _within(estimate: Estimate) -> dict[str, float]:
    """A linear model's R², of the variation that the factors leave.

    The information is that of the projected columns, so they explain θᵀIθ of it.
    """
    if not estimate.family.is_linear or estimate.information is None or not estimate.rank:
        return {}
    explained = float(estimate.theta @ estimate.information.matrix() @ estimate.theta)
    total = explained + estimate.deviance
    return {"Within R-squared": explained / total} if total > 0 else {}


def _factors(effects: Effects) -> Iterator[str]:
    """A line for each factor, with its levels and the rows that it cost."""
    for name, levels, rows in zip(effects.names, effects.levels, effects.dropped, strict=True):
        causes = {"alone in their level": rows[SINGLE], "with an infinite effect": rows[INFINITE]}
        lost = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        dropped = f"rows dropped: {lost}" if lost else "no rows dropped"
        yield f"{name}: {counted(levels, 'level')}; {dropped}"
    if effects.separations:
        yield f"rows dropped as separated: {effects.separated_rows:,}"


def _findings(effects: Effects, estimate: Estimate) -> Iterator[Finding]:
    for components in effects.components:
        yield Finding(
            f"{' and '.join(repr(effects.names[k]) for k in components.factors)} fall into "
            f"{components.number:,} connected components, which no row joins. Effects compare "
            "only within a component.",
            NOTE,
        )
    if not effects.exact:
        yield Finding(
            f"The residual df count {effects.identified:,} absorbed effects. With more than two "
            "factors that is an upper bound, from the connected components of each pair.",
            NOTE,
        )
    rows, name = min(zip(estimate.nobs / np.array(effects.levels), effects.names, strict=True))
    if estimate.family.is_binomial and not estimate.grouped and rows < _FEW_ROWS:
        yield Finding(
            f"A level of {name!r} has only {rows:.1f} rows on average. With so few, the MLE of a "
            "binary model is itself biased away from zero (the incidental parameter problem), "
            "and its intervals cover less often than they claim. Conditional logit has no such "
            'bias: use family="conditional_logit", with that one factor after the bar.',
            CAVEAT,
        )
