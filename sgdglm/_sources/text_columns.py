"""Which columns held text in a fit. A CSV of new rows can't tell the label 007 from a number."""

from collections.abc import Iterator
from dataclasses import replace

from sgdglm._design.chunk import Survey
from sgdglm._design.ids import Ids
from sgdglm._design.model import Model
from sgdglm._design.syntax import Node

# Its key among what the model has learnt. No expression is spelt like this.
_KEY = "(text columns)"
_KEEP_LABELS = ("C", "factor", "as.factor", "ordered", "relevel")


def noting_text(model: Model, survey: Survey) -> Model:
    """The model, knowing the columns that gave it levels of text or that it compares with text."""
    names = {name for node in model.expressions(predicting=True) for name in _compared(node)}
    labelled = [
        (node, isinstance(survey.levels[name].values[0], str))
        for name, node in model.variables.items()
        if name in survey.levels
    ]
    for key, factor in model.groupings(predicting=True).items():
        labelled += zip(factor.parts, _holds_text(survey.ids[key].parts[0]), strict=True)
    for node, is_text in labelled:
        while node.kind == "function" and node.value in _KEEP_LABELS and node.args:
            node = node.args[0]
        if node.kind == "column" and is_text:
            names.add(node.value)
    return replace(model, learnt=model.learnt | {_KEY: sorted(names)}) if names else model


def text_columns(model: Model) -> list[str]:
    return model.learnt.get(_KEY, [])


def _holds_text(ids: Ids) -> list[bool]:
    """For each of the columns that the labels are made of."""
    return (
        [each for side in ids.sides for each in _holds_text(side)] if ids.sides else [ids.is_text]
    )


def _compared(tree: Node) -> Iterator[str]:
    for node in tree.walk():
        if node.kind == "infix" and any(map(_is_text, node.args)):
            yield from (side.value for side in node.args if side.kind == "column")


def _is_text(node: Node) -> bool:
    if node.kind == "list" or (node.kind, node.value) == ("function", "c"):
        return any(map(_is_text, node.args))
    return node.kind == "literal" and isinstance(node.value, str)
