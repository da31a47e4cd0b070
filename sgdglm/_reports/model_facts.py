"""The lines above a summary's table, which say what was fitted and to which rows."""

from collections.abc import Callable

from sgdglm._design.formula.binding import CLUSTER, FREQUENCIES, OFFSET, SECOND_CLUSTER, WEIGHTS
from sgdglm._design.formula.syntax import Node
from sgdglm._models.absorbed.effects import summary_lines
from sgdglm._models.adding import account
from sgdglm._models.fitted import Fitted
from sgdglm._reports.documents import Facts
from sgdglm._reports.entries import reference_levels

_LONGEST_FORMULA, _MOST_REFERENCES = 600, 30


def title(fitted: Fitted) -> str:
    family = fitted.estimate.family
    kind = "Generalized linear model" if family.is_glm else "Regression model"
    return f"{kind}: {family}" + ", with Firth's penalty" * fitted.options.firth


def section_title(fitted: Fitted, group: str, label: Callable[[str], str] = str) -> str:
    """The heading over the coefficients of one outcome or part. `label` renames an outcome."""
    family, outcomes = fitted.estimate.family, fitted.spec.outcomes
    if family.name == "multinomial" and outcomes:
        return f"{label(group)} against {label(str(outcomes[0]))}"
    if group == "zero":
        event = "a count above zero" if family.name.startswith("hurdle") else "an extra zero"
        return f"Zero part: the odds of {event}"
    return "Count part" if group == "count" else group.capitalize()


def model_facts(fitted: Fitted) -> Facts:
    formula = fitted.spec.formula
    facts = [
        ("Formula", _shortened(formula.text)),
        ("Zero part", _shortened(formula.zero.text) if formula.zero else ""),
        ("Event", _event(fitted)),
        ("Outcomes", _outcomes(fitted)),
        ("Weights", given(formula.weights)),
        ("Frequencies", given(formula.frequencies)),
        ("Offset", " + ".join(map(given, formula.offsets))),
        ("Rows", _rows(fitted)),
        *(("Absorbed", line) for line in (summary_lines(fitted.effects) if fitted.effects else ())),
        *(account.lines(fitted.estimate) if fitted.estimate.in_parts else ()),
        ("Reference", _references(fitted)),
    ]
    return [(label, text) for label, text in facts if text]


def given(node: Node | None) -> str:
    """An argument as the user gave it. An array has a stand-in name in brackets."""
    if node is None:
        return ""
    return (
        "an array"
        if node.text in (WEIGHTS, FREQUENCIES, OFFSET, CLUSTER, SECOND_CLUSTER)
        else node.text
    )


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_FORMULA else f"{text[:_LONGEST_FORMULA]} ..."


def _event(fitted: Fitted) -> str:
    if not fitted.family.is_binomial:
        return ""
    response, outcomes = fitted.spec.formula.response, fitted.spec.outcomes
    if outcomes is not None:
        return f"{response.text} is {outcomes[1]!r} (against {outcomes[0]!r})"
    if response.value == "cbind" and response.args:
        return f"the successes, {response.args[0].text}"
    return f"{response.text} is {'their proportion' if fitted.estimate.grouped else 1}"


def _outcomes(fitted: Fitted) -> str:
    if not fitted.family.has_labels:
        return ""
    outcomes = list(map(str, fitted.spec.outcomes or ()))
    if fitted.family.name == "ordinal":
        return f"{' < '.join(outcomes)}; a positive coefficient favours the higher ones"
    return f"{', '.join(outcomes)}; the first is the reference"


def _rows(fitted: Fitted) -> str:
    repeated = (
        ", counting each as often as its frequency" if fitted.spec.formula.frequencies else ""
    )
    dropped = f"; dropped {' and '.join(map(str, fitted.dropped))}" if fitted.dropped else ""
    return f"{fitted.estimate.nobs:,} used{repeated}{dropped}"


def _references(fitted: Fitted) -> str:
    levels = dict(pair for spec in fitted.specs for pair in reference_levels(spec).items())
    pairs = [f"{name} = {level}" for name, level in levels.items()]
    more = len(pairs) - _MOST_REFERENCES
    return ", ".join(pairs[:_MOST_REFERENCES]) + (f", and {more:,} more" if more > 0 else "")
