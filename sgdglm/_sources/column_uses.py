"""How a model uses its columns, where that bears on how they are read."""

from collections.abc import Collection
from typing import NamedTuple

from sgdglm._design.formula.binding import Formula
from sgdglm._sources.text_columns import text_columns


class ColumnUses(NamedTuple):
    factors: Collection[str] = ()  # factors are made from them, so they may mix numbers and words
    labels: Collection[str] = ()  # their own values are levels
    verbatim: Collection[str] = ()  # they were text in the fit, and are so whatever they look like

    @classmethod
    def of(cls, formula: Formula) -> "ColumnUses":
        return cls(formula.factor_columns(), formula.label_columns(), text_columns(formula))

    def joined(self, other: "ColumnUses") -> "ColumnUses":
        return ColumnUses(*({*own, *more} for own, more in zip(self, other, strict=True)))


NO_USES = ColumnUses()
