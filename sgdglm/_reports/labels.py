"""Readable names for coefficients, with the user's own labels in place of the data's."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sgdglm._design.formula.binding import Formula, columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import SgdglmError, unknown
from sgdglm._models.fitted import Fitted
from sgdglm._reports.documents import printable
from sgdglm._reports.entries import Entry, Piece, entries_of

# These only say how a column is coded, which the rows under its heading show anyway.
_CODINGS = ("C", "factor", "as.factor", "ordered", "relevel")


@dataclass(frozen=True)
class Labels:
    """The user's labels. `given` has them all, and `levels` those that name only a level."""

    given: Mapping[str, str]
    levels: Mapping[str, str]

    @classmethod
    def checked(
        cls,
        given: Any,
        fitteds: Sequence[Fitted],
        shown: Mapping[str, Iterable[object]] | None = None,
    ) -> "Labels":
        """A label for something that no model has is an error, since it is probably misspelt.

        `shown` are further columns that may be labelled, with their values.
        """
        if given is None:
            return cls({}, {})
        if not isinstance(given, Mapping) or not all(isinstance(v, str) for v in given.values()):
            raise SgdglmError('labels= takes a dict from names to text, such as {"age": "Age"}.')
        entries = [entry for fitted in fitteds for entry in entries_of(fitted)]
        known = {name for e in entries for name in (e.name, e.short, *e.spellings)} | {
            *(shown or ())
        }
        levels = {str(value) for values in (shown or {}).values() for value in values}
        for spec, formula in ((fitted.spec, fitted.spec.formula) for fitted in fitteds):
            levels |= {str(k) for v in spec.variables.values() for k in v.levels or ()}
            levels |= {str(outcome) for outcome in spec.outcomes or ()}
            known |= {formula.response.text, *formula.variables, *formula.columns()}
            known |= {factor.name for factor in formula.absorbed}
        for name in map(str, given):
            if name not in known and name not in levels:
                raise unknown("labels= name", name, sorted(known | levels))
        texts = {str(name): text for name, text in given.items()}
        return cls(texts, {name: text for name, text in texts.items() if name not in known})

    def level(self, level: str) -> str:
        return printable(self.levels.get(level, level))

    def of(self, *names: str) -> str:
        """The label of the first name that has one, or else the last name."""
        return printable(next((self.given[n] for n in names if n in self.given), names[-1]))

    def of_interaction(self, entry: Entry) -> str | None:
        """The label for an entry's whole term, in whichever order the user spelt it."""
        return next((self.of(name) for name in entry.spellings if name in self.given), None)

    def expression(self, name: str, node: Node) -> str:
        """A variable or a response, without any wrapper that only tells the formula what to do."""
        if name in self.given:
            return self.of(name)
        if node.kind == "column":
            return self.of(node.value)
        if node.kind == "function" and node.value in _CODINGS and node.args:
            return self.expression(node.args[0].text, node.args[0])
        text = name[2:-1] if node.kind == "function" and node.value == "I" else name
        if columns := [column for column in columns_of(node) if column in self.given]:
            words = "|".join(map(re.escape, columns))
            text = re.sub(rf"(?<![\w.])`?({words})`?(?![\w.(])", lambda m: self.given[m[1]], text)
        return printable(text)

    def variables(self, formula: Formula) -> dict[str, str]:
        """Each variable's label. Two that would read the same keep the formula's spelling."""
        found = {name: self.expression(name, node) for name, node in formula.variables.items()}
        uses = Counter(found.values())
        return {name: text if uses[text] == 1 else self.of(name) for name, text in found.items()}

    def of_entry(
        self, entry: Entry, variables: dict[str, str]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """A coefficient's heading, and its label under that heading."""
        heading = tuple(variables[piece.variable] for piece in entry.pieces)
        if not heading:
            heading = (self.of(entry.term),)
        elif len(heading) > 1 and (given := self.of_interaction(entry)) is not None:
            heading = (given,)
        label = tuple(filter(None, map(self.within, entry.pieces)))
        if entry.name in self.given or entry.short in self.given:
            own = (self.of(entry.name, entry.short),)
            heading, label = (heading, own) if label else (own, ())
        return heading, label

    def within(self, piece: Piece) -> str:
        """A piece's level, or its column of a spline or the like. Empty for a plain number."""
        if piece.level is not None:
            return self.level(piece.level)
        component = printable(piece.component or "")
        return f"term {component}" if component.isdigit() else component
