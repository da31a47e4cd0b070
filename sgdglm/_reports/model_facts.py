"""The lines above a summary's table, which say what was fitted and to which rows."""

from sgdglm._design.model import CLUSTER, FREQUENCIES, OFFSET, SECOND_CLUSTER, WEIGHTS
from sgdglm._design.syntax import Node
from sgdglm._fitting.fitted import Fitted
from sgdglm._reports.documents import Facts
from sgdglm._reports.entries import reference_levels

_LONGEST_FORMULA, _MOST_REFERENCES = 600, 30


def title(fitted: Fitted) -> str:
    return f"Generalized linear model: {fitted.estimate.family}"


def model_facts(fitted: Fitted) -> Facts:
    model = fitted.spec.model
    facts = [
        ("Formula", _shortened(model.formula)),
        ("Event", _event(fitted)),
        ("Weights", given(model.weights)),
        ("Frequencies", given(model.frequencies)),
        ("Offset", " + ".join(map(given, model.offsets))),
        ("Rows", _rows(fitted)),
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


def _shortened(formula: str) -> str:
    formula = " ".join(formula.split())
    return formula if len(formula) <= _LONGEST_FORMULA else f"{formula[:_LONGEST_FORMULA]} ..."


def _event(fitted: Fitted) -> str:
    if not fitted.family.is_binomial:
        return ""
    response, outcomes = fitted.spec.model.response, fitted.spec.outcomes
    if outcomes is not None:
        return f"{response.text} is {outcomes[1]!r} (against {outcomes[0]!r})"
    if response.value == "cbind" and response.args:
        return f"the successes, {response.args[0].text}"
    return f"{response.text} is {'their proportion' if fitted.estimate.grouped else 1}"


def _rows(fitted: Fitted) -> str:
    repeated = ", counting each as often as its frequency" if fitted.spec.model.frequencies else ""
    dropped = f"; dropped {' and '.join(fitted.dropped)}" if fitted.dropped else ""
    return f"{fitted.estimate.nobs:,} used{repeated}{dropped}"


def _references(fitted: Fitted) -> str:
    pairs = [f"{name} = {level}" for name, level in reference_levels(fitted.spec).items()]
    more = len(pairs) - _MOST_REFERENCES
    return ", ".join(pairs[:_MOST_REFERENCES]) + (f", and {more:,} more" if more > 0 else "")
