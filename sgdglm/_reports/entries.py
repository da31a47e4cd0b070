"""Where each coefficient comes from, and which ones `keep=` and `drop=` choose."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate
from itertools import permutations
from typing import Any, NamedTuple

from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import columns_of
from sgdglm._errors import SgdglmError, unknown
from sgdglm._models.fitted import Fitted

# An interaction of up to this many variables answers to its name in any order.
_MOST_PERMUTED = 4


class Piece(NamedTuple):
    """One variable of a coefficient's term. An interaction's coefficient has several."""

    variable: str  # as the formula spells it
    columns: tuple[str, ...]  # of the data, which the variable reads
    level: str | None = None  # a factor's level
    component: str | None = None  # which column of a spline, a polynomial or a contrast


class Entry(NamedTuple):
    """A coefficient, as a report sees it. Intercepts and thresholds have no pieces."""

    name: str  # as in `params`
    short: str  # the same without its outcome or part
    pieces: tuple[Piece, ...]
    group: str  # its outcome or part; empty for a GLM
    own_term: str | None  # as `drop1` names it, with any prefix of its part
    design: int  # which of the fit's `specs` it is from
    is_threshold: bool

    @property
    def term(self) -> str:
        return ":".join(piece.variable for piece in self.pieces) or self.short

    @property
    def spellings(self) -> list[str]:
        """The term, and then the same with its variables in each other order."""
        variables = [piece.variable for piece in self.pieces]
        if not 1 < len(variables) <= _MOST_PERMUTED:
            return [self.term]
        return [":".join(order) for order in permutations(variables)]


def entries_of(fitted: Fitted) -> list[Entry]:
    """In the order of `params`."""
    pieces = [list(_pieces(spec)) for spec in fitted.specs]
    return [
        Entry(name, name, (), group, term, design, True)
        if column is None
        else Entry(
            name, column.name, pieces[design][column.column_index], group, term, design, False
        )
        for name, group, term, column, design in fitted.coefficients
    ]


def in_one_order(models: Sequence[list[Entry]]) -> list[list[Entry]]:
    """Several models' entries, with each interaction's pieces in the order of its first mention."""
    first: dict[frozenset[str], list[str]] = {}

    def reordered(entry: Entry) -> Entry:
        pieces = {piece.variable: piece for piece in entry.pieces}
        order = first.setdefault(frozenset(pieces), list(pieces))
        return entry._replace(pieces=tuple(pieces[variable] for variable in order))

    return [list(map(reordered, entries)) for entries in models]


def _pieces(spec: Spec) -> Iterator[tuple[Piece, ...]]:
    """The pieces of each column of the design, in the order in which its term names them."""
    reads = {name: tuple(columns_of(node)) for name, node in spec.formula.variables.items()}
    numeric = [
        Piece(name, reads[name], component=label[len(name) + 1 : -1] or None)
        for name, variable in spec.variables.items()
        for label in variable.labels
    ]
    factors = [(name, v.levels) for name, v in spec.variables.items() if v.levels]
    for column in spec.columns:
        found = {numeric[k].variable: numeric[k] for k in column.numeric}
        for factor, code in column.levels:
            name, levels = factors[factor]
            found[name] = Piece(name, reads[name], level=str(levels[code]))
        term = spec.formula.terms[column.term] if found else ()
        yield tuple(found[variable] for variable in term if variable in found)


def reference_levels(spec: Spec) -> dict[str, str]:
    """For each factor whose coefficients compare its levels with one of them, that level."""
    factors = list(spec.factors)
    coded = {level for column in spec.columns if len(column.levels) == 1 for level in column.levels}
    used = {name for term in spec.formula.terms for name in term}
    return {
        name: str(variable.levels[variable.baseline])
        for name, variable in spec.variables.items()
        if variable.levels
        and name in used
        and not variable.coding
        and (factors.index(name), variable.baseline) not in coded
    }


def chosen(entries: Sequence[Entry], keep: Any, drop: Any) -> list[bool]:
    """Whether to show each entry: it is among `keep`, if that is given, and not among `drop`."""
    if keep is None and drop is None:
        return [True] * len(entries)
    if not entries:
        raise SgdglmError("The model has no coefficients to keep or drop.")
    by_name: dict[str, set[int]] = {}
    for index, entry in enumerate(entries):
        for name in _names(entry):
            by_name.setdefault(name, set()).add(index)
    shown = set(range(len(entries))) if keep is None else _matches("keep", keep, by_name)
    if drop is not None:
        shown -= _matches("drop", drop, by_name)
    if not shown:
        raise SgdglmError("keep= and drop= leave no coefficient to show.")
    return [index in shown for index in range(len(entries))]


def _names(entry: Entry) -> set[str]:
    """The names by which keep= or drop= can choose an entry. A variable covers its interactions."""
    variables = [piece.variable for piece in entry.pieces]
    columns = [column for piece in entry.pieces for column in piece.columns]
    terms = [*entry.spellings, entry.own_term]
    return set(filter(None, (entry.name, entry.short, entry.group, *terms, *variables, *columns)))


def _matches(argument: str, wanted: Any, by_name: dict[str, set[int]]) -> set[int]:
    names = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    found: set[int] = set()
    for name in names:
        if not isinstance(name, str):
            raise SgdglmError(
                f"{argument}= takes the name of a term, or a list of them; got {name!r}."
            )
        matched = [name] if name in by_name else _like(name, by_name)
        if not matched:
            raise unknown(f"term to {argument},", name, by_name)
        found.update(*(by_name[each] for each in matched))
    return found


def _like(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a pattern in which * stands for any text, whatever their spaces."""
    glob = re.compile(translate(pattern.replace(" ", "").replace("[", "[[]").replace("?", "[?]")))
    return [name for name in names if glob.match(name.replace(" ", ""))]
