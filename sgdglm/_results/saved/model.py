"""The model in a saved file: the text that the user gave, from which it is built again.

No expression is read from anywhere but that text, so a loaded fit runs the formula that it shows.
"""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sgdglm._design.expressions.functions import CONSTANTS
from sgdglm._design.formula.binding import Formula, bind
from sgdglm._design.formula.instruments import split_instruments
from sgdglm._design.formula.names import look_up
from sgdglm._design.formula.syntax import parse
from sgdglm._design.formula.terms import Term
from sgdglm._errors import SgdglmError
from sgdglm._family import Family, make_family
from sgdglm._models.fitted import Fitted
from sgdglm._records.fields import Damaged, Field
from sgdglm._results import context
from sgdglm._results.call import DESIGN_ROLES, columns_by_role


def write_family(family: Family) -> dict[str, Any]:
    return {"name": family.name, "link": family.link, "shape": family.shape}


def read_family(field: Field) -> Family:
    name, link = field["name"].text(), field["link"].text()
    try:
        return make_family(name, link, field["shape"].optional(Field.positive))
    except SgdglmError as error:
        raise Damaged(f"{field.path} is no family. {error}") from error


def write_model(fitted: Fitted) -> dict[str, Any]:
    formula = fitted.spec.formula
    return {
        "formula": formula.text,
        "zero": formula.zero and formula.zero.text,
        "family": write_family(fitted.family),
        **columns_by_role(formula),
        "columns": formula.columns(),
        "terms": [list(term) for term in formula.terms],
        "zero_terms": formula.zero and [list(term) for term in formula.zero.terms],
        "names": context.described(fitted),
        **({"python_text": True} if formula.python_text else {}),
    }


def read_model(field: Field, namespace: Mapping[str, Any]) -> Formula:
    """The model, before it has learnt anything. `namespace` has the caller's functions."""
    text, zero = field["formula"].text(), field["zero"].optional(Field.text)
    roles: dict[str, Any] = {
        role: field[role].optional(Field.text)
        for role in ("weights", "freq_weights", "offset", "subset", "folds")
    }
    roles |= {role: field[role].text() for role in DESIGN_ROLES if role in field.entries()}
    cluster = field["cluster"].optional(Field.texts)
    entries = {name: _read_name(entry) for name, entry in field["names"].entries().items()}
    columns, terms = field["columns"].texts(), _read_terms(field["terms"])
    zero_terms = field["zero_terms"].optional(_read_terms)
    field["zero_terms"].require((zero is None) == (zero_terms is None), "given with zero alone")
    in_terms = {name for term in (*terms, *(zero_terms or ())) for name in term}
    try:
        texts = [*filter(None, split_instruments(text))]
        texts += [] if zero is None else [zero if "~" in zero else f"~ {zero}"]
        known = [*columns, *_columns_taken_away(texts, columns, entries)]
        formula = bind(
            text,
            known,
            _stand_ins(entries),
            zero=zero,
            cluster=cluster,
            labelled_response=read_family(field["family"]).has_labels,
            index_columns=[name for name in known if name not in in_terms],
            **roles,
        )
    except SgdglmError as error:
        raise Damaged(f"its model can't be built again. {error}") from error
    formula = replace(
        formula, subset_columns=tuple(c for c in formula.subset_columns if c in columns)
    )
    field["columns"].require(sorted(columns) == sorted(formula.columns()), "those of the formula")
    formula = _in_saved_order(field, formula, terms, zero_terms)
    used = {name: entry for name, entry in entries.items() if name in formula.context}
    return replace(
        formula,
        context=formula.context | context.restored(used, namespace),
        python_text="python_text" in field.entries() and field["python_text"].flag(),
    )


def _read_name(field: Field) -> dict[str, Any]:
    kind = field["kind"].one_of(context.KINDS)
    return {"kind": kind, "value": field["value"].value if kind == "constant" else None}


def _read_terms(field: Field) -> tuple[Term, ...]:
    return tuple(tuple(term.texts()) for term in field.each())


def _stand_ins(entries: Mapping[str, Any]) -> dict[str, Any]:
    """A namespace in which each of the user's names means what it did in the fit.

    A function there hides one of ours if it belongs to the namespace's own module, as this does.
    """
    names = {name: _stand_ins if e["kind"] == "function" else 0 for name, e in entries.items()}
    return names | {"__name__": __name__}


def _columns_taken_away(
    formulas: Iterable[str], columns: Collection[str], names: Collection[str]
) -> Iterator[str]:
    """Columns that the model doesn't read but its text may name, as `y ~ . - id` does."""
    taken = {unicodedata.normalize(form, c) for c in columns for form in ("NFC", "NFD")}
    taken |= {*columns, *names}
    sides = [side for text in formulas for side in parse(text) if side is not None]
    for node in (node for side in sides for node in side.walk()):
        if node.kind == "call" and node.args[0].value == "Q":
            yield from (str(argument.value) for argument in node.args[1:])
        if node.kind != "name" or node.value in taken or node.value in CONSTANTS:
            continue
        parts = node.value.split(".")
        if taken.isdisjoint(".".join(parts[:k]) for k in range(1, len(parts))):
            try:
                look_up(node.value, {})
            except LookupError:
                yield node.value
                yield from {parts[0]} - CONSTANTS.keys()


def _in_saved_order(
    field: Field, formula: Formula, terms: tuple[Term, ...], zero_terms: tuple[Term, ...] | None
) -> Formula:
    """The terms that a dot stands for follow the data's columns, whose order isn't saved."""

    def check(key: str, saved: Iterable[Term], built: Iterable[Term]) -> None:
        same = sorted(map(sorted, saved)) == sorted(map(sorted, built))
        field[key].require(same, "those of the formula")

    check("terms", terms, formula.terms)
    zero = formula.zero
    if zero is not None and zero_terms is not None:
        check("zero_terms", zero_terms, zero.terms)
        zero = zero._replace(terms=zero_terms)
    field["terms"].require(
        terms[len(terms) - len(formula.smooths) :] == formula.smooths, "in order"
    )
    slopes = (term for each in formula.random for term in each.terms)
    names = [name for term in (*terms, *slopes, *(zero_terms or ())) for name in term]
    variables = {name: formula.variables[name] for name in names}
    return replace(formula, terms=terms, zero=zero, variables=variables)
