"""The lines above a summary's table, which say what was fitted and to which rows."""

from sgdglm._design.formula.binding import ARRAY_COLUMNS
from sgdglm._design.formula.syntax import Node
from sgdglm._models.fitted import Fitted
from sgdglm._reports.documents import Facts
from sgdglm._reports.entries import reference_levels

_LONGEST_FORMULA, _MOST_REFERENCES = 600, 30


def model_facts(fitted: Fitted) -> Facts:
    formula, own = fitted.spec.formula, fitted.description
    facts = [
        ("Formula", _shortened(formula.text)),
        ("Zero part", _shortened(formula.zero.text) if formula.zero else ""),
        *own.on_response,
        ("Weights", given(formula.weights) + " (sampling weights)" * formula.is_survey),
        ("Strata", given(formula.strata)),
        ("Clusters", given(formula.cluster) * formula.is_survey),
        ("Frequencies", given(formula.frequencies)),
        ("Offset", " + ".join(map(given, formula.offsets))),
        ("Rows", _rows(fitted)),
        *own.on_rows,
        ("Reference", _references(fitted)),
    ]
    return [(label, text) for label, text in facts if text]


def given(node: Node | None) -> str:
    """An argument as the user gave it. An array has a stand-in name in brackets."""
    if node is None:
        return ""
    return "an array" if node.text in ARRAY_COLUMNS else node.text


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_FORMULA else f"{text[:_LONGEST_FORMULA]} ..."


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
