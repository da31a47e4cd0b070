"""What reports say of multinomial, ordinal and two-part models."""

from dataclasses import replace

from sgdglm._family import Family
from sgdglm._models.description import Description, Label, family_rows
from sgdglm._models.fitted import Fitted


def describe(fitted: Fitted) -> Description:
    family, outcomes = fitted.estimate.family, list(map(str, fitted.spec.outcomes or ()))
    shared = Description(
        title=f"Regression model: {family}",
        ratio=family.link_function.ratio,
        foot=family_rows(family, family.name),
        explained="McFadden's R-squared",
        from_saturated=False,
        residual="quantile",
    )
    if family.count is not None:
        return _two_part(shared, family, family.count)
    return (_ordinal if family.name == "ordinal" else _multinomial)(shared, outcomes)


def _multinomial(shared: Description, outcomes: list[str]) -> Description:
    return replace(
        shared,
        ratio_note="A multinomial model's odds ratios are also called relative risk ratios.",
        on_response=[("Outcomes", f"{', '.join(outcomes)}; the first is the reference")],
        heading=lambda group, label: f"{label(group)} against {label(outcomes[0])}",
        main_group=None,
    )


def _ordinal(shared: Description, outcomes: list[str]) -> Description:
    order = f"{' < '.join(outcomes)}; a positive coefficient favours the higher ones"
    return replace(
        shared,
        ratio_note="Thresholds are not exponentiated.",
        on_response=[("Outcomes", order)],
        main_group="coefficients",
    )


def _two_part(shared: Description, family: Family, count: str) -> Description:
    """Its name takes two rows of a table's foot, since in one it would make a very wide column."""
    zeros = family.name.removesuffix(count).strip("_").replace("_", "-")
    event = "a count above zero" if zeros == "hurdle" else "an extra zero"

    def heading(group: str, _: Label) -> str:
        return "Count part" if group == "count" else f"Zero part: the odds of {event}"

    return replace(
        shared,
        ratio="Ratio",
        ratio_note="The count part has rate ratios, and the zero part odds ratios.",
        foot=family_rows(family, count, zeros),
        heading=heading,
        main_group="count",
        main_ratio="Rate ratio",
    )
