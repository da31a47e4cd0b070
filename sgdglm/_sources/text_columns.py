"""Which columns a model takes as text or as levels, where a file doesn't say.

A CSV of new rows can't tell the label 007 from a number, so a fit notes which columns held text.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from sgdglm._design.coding.spec import Spec
from sgdglm._design.expressions.values import WHOLE_DAYS, series
from sgdglm._design.formula.binding import Formula
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.chunk import Scan
from sgdglm._design.reading.ids import Ids

# Its key among what the model has learnt. No expression is spelt like this.
_KEY = "(text columns)"
_KEEP_LABELS = ("C", "factor", "as.factor", "ordered", "relevel")


def noting_text(formula: Formula, scan: Scan, numeric: Collection[str]) -> Formula:
    """The model, knowing the columns that gave it levels of text or that it compares with text.

    `numeric` are those of the `relabelled` columns that hold no text themselves.
    """
    names = {name for node in formula.expressions(predicting=True) for name in _compared(node)}
    labelled = [
        (node, isinstance(scan.levels[name].values[0], str))
        for name, node in formula.variables.items()
        if name in scan.levels
    ]
    for key, factor in formula.groupings(predicting=True).items():
        labelled += zip(factor.parts, _holds_text(scan.ids[key].parts[0]), strict=True)
    names |= {name for node, is_text in labelled if is_text and (name := _labelled_column(node))}
    names -= set(numeric)
    return replace(formula, learnt=formula.learnt | {_KEY: sorted(names)}) if names else formula


def relabelled(formula: Formula) -> list[str]:
    """The columns whose levels the formula may spell itself, as in factor(k, 1:2, c("a", "b"))."""
    nodes = (node for tree in formula.expressions(predicting=True) for node in tree.walk())
    found = (_labelled_column(node) for node in nodes if _gives_levels(node))
    return list(dict.fromkeys(filter(None, found)))


def _gives_levels(node: Node) -> bool:
    if node.value in ("factor", "ordered"):
        return len(node.args) > 1
    return any((each.kind, each.value) == ("keyword", "levels") for each in node.args)


def _labelled_column(node: Node) -> str | None:
    """The column that the expression is, or that it only makes a factor of."""
    while node.kind == "function" and node.value in _KEEP_LABELS and node.args:
        node = node.args[0]
    return node.value if node.kind == "column" else None


def level_types(spec: Spec) -> dict[str, str]:
    """The columns whose levels were floats or times, and which of the two.

    Fits saved in format 1 read integers with gaps as floats, and dates as times, unless pandas held
    them. Their rows must be read so again to have the checksum that they had.
    """
    found = {}
    for name, variable in spec.variables.items():
        node = spec.formula.variables[name]
        if variable.levels and (column := _labelled_column(node)):
            if isinstance(variable.levels[0], float):
                found[column] = "float"
            elif str(variable.levels[0]).endswith(" 00:00:00"):
                found[column] = "time"
    return {name: found[name] for name in found.keys() - relabelled(spec.formula)}


def retyped(frame: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    """The frame itself, with its integers and dates changed to the `level_types`."""
    for name in types.keys() & frame.columns:
        column = series(frame[name])
        if types[name] == "float" and column.dtype.kind in "iu":
            frame[name] = column.astype(float)
        elif types[name] == "time" and column.attrs.get(WHOLE_DAYS):
            frame[name] = column.to_numpy()
    return frame


def text_columns(formula: Formula) -> list[str]:
    return formula.learnt.get(_KEY, [])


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


class ColumnUses(NamedTuple):
    """How a model uses its columns, where that bears on how they are read."""

    factors: Collection[str] = ()  # factors are made from them, so they may mix numbers and words
    labels: Collection[str] = ()  # their own values are levels
    verbatim: Collection[str] = ()  # they were text in the fit, and are so whatever they look like

    @classmethod
    def of(cls, formula: Formula) -> "ColumnUses":
        return cls(formula.factor_columns(), formula.label_columns(), text_columns(formula))

    def joined(self, other: "ColumnUses") -> "ColumnUses":
        return ColumnUses(*({*own, *more} for own, more in zip(self, other, strict=True)))


NO_USES = ColumnUses()
