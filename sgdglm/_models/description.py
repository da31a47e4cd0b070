"""What a model tells summaries, tables and plots about a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sgdglm._family import Family
from sgdglm._fitting.estimate import Finding

Lines = Sequence[tuple[str, str]]  # a label and its text
Label = Callable[[str], str]  # gives the user's own name for a level

_FAMILY_NAMES = {
    "gaussian": "Gaussian",
    "inverse_gaussian": "inverse Gaussian",
    "poisson": "Poisson",
    "quasibinomial": "quasi-binomial",
    "quasipoisson": "quasi-Poisson",
    "tweedie": "Tweedie",
}


def _capitalized(group: str, _: Label) -> str:
    return group.capitalize()


@dataclass(frozen=True, eq=False)
class Description:
    """All of it is plain text, which each format escapes for itself."""

    title: str
    ratio: str  # what an exponentiated coefficient is called
    ratio_note: str = ""  # what the ratios are, where one heading can't say it

    # The summary's lines: two places above its coefficients, and one below.
    on_response: Lines = ()
    on_rows: Lines = ()
    on_fit: Lines = ()
    findings: Sequence[Finding] = ()  # notes and caveats, beside those that the estimate keeps
    optimum: str = "the MLE"  # what `distance_to_mle` is measured from
    rows_passed: str = ""  # which rows the passes were over, if not all of them

    # The rows at the foot of a table of models, after N, by their labels.
    foot: Mapping[str, str] = field(default_factory=dict)
    explained: str = "Deviance explained"  # what 1 − deviance / null deviance is called
    shares: Mapping[str, float] = field(default_factory=dict)  # more such shares, by their labels
    # Whether the deviance is measured from a saturated model's. If not, it is −2 × `llf`.
    from_saturated: bool = True

    # The heading over a group of coefficients. In a table, models share the rows of their
    # `main_group`. With a `main_ratio`, it keeps its heading, and only ratios of that name join it.
    heading: Callable[[str, Label], str] = _capitalized
    main_group: str | None = ""
    main_ratio: str = ""
    shows_zeros: bool = True  # whether a summary lists the coefficients that are exactly zero

    residual: str = "deviance"  # the kind to plot, which is centred on zero if the model is right


def family_rows(family: Family, name: str, zeros: str = "") -> dict[str, str]:
    """The first rows of a table's foot, for a response whose distribution has that name."""
    rows = {"Family": _FAMILY_NAMES.get(name, name.replace("_", " ")), "Zeros": zeros}
    rows["Link"] = family.link.replace("_", " ")
    if family.shape_name:
        label = "Theta" if family.shape_name == "theta" else "Tweedie power"
        rows[label] = f"{family.shape:.3g}"
    return rows
