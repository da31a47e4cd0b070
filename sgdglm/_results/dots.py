"""The formulas that `update` takes, in which a dot stands for that part of the old one."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from sgdglm._design.formula.binding import Formula
from sgdglm._design.formula.instruments import sides, split_instruments
from sgdglm._design.formula.syntax import Node, as_typed, parse
from sgdglm._design.formula.terms import Term, absorbed_factors, expand, split_at_bar
from sgdglm._errors import SgdglmError, unknown

# A dot that stands alone. Quoted text is matched too, so that a dot inside it is passed over.
_DOT = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.)\]])(\.)(?![\w.])""")


def _typed(node: Node) -> str:
    return as_typed(node.value) if node.kind in ("column", "name") else node.text


def _terms(
    terms: Iterable[Term], variables: Mapping[str, Node], offsets: Iterable[Node], intercept: bool
) -> str:
    parts = [":".join(_typed(variables[name]) for name in term) for term in terms]
    parts += [node.text for node in offsets if node.kind != "column"]
    return (" + ".join(parts) or "1") + ("" if intercept else " - 1")


def _filled(text: str, old: str) -> str:
    return _DOT.sub(lambda match: old if match[1] else match[0], text)


def _has_dot(node: Node) -> bool:
    return _filled(node.text, "") != node.text


def _new_terms(
    right: Node, old: str, offsets: Iterable[Node], uncrossed: Iterable[str] = ()
) -> str:
    """Offsets and `uncrossed` terms come with the dot, but outside it: `. * z` must leave them."""
    kept = [*(node.text for node in offsets if node.kind != "column"), *uncrossed] * _has_dot(right)
    new = expand(parse(f"~ {' + '.join([*kept, _filled(right.text, f'({old})')])}")[1], [])
    random = "".join(f" + ({bar.text})" for bar in new.random)
    return _terms(new.terms, new.variables, new.offsets, new.intercept) + random


def _new_factors(formula: Formula, after_bar: Node) -> list[str]:
    """The absorbed factors, after those that `after_bar` adds and takes away. 0 stands for none."""
    old = {factor.name: factor.parts for factor in formula.absorbed}
    signs, parts = "+", [after_bar]
    if after_bar.kind == "sum" or (after_bar.kind == "prefix" and after_bar.value == "-"):
        signs, parts = after_bar.value, list(after_bar.args)
    factors: dict[frozenset[str], str] = {}
    for sign, part in zip(signs, parts, strict=True):
        named = old if part.text == "." else {} if part.text == "0" else absorbed_factors(part)
        for name, nodes in named.items():
            typed = [_typed(node) for node in nodes]
            joint = ":" if name == ":".join(node.text.strip("`") for node in nodes) else "^"
            if sign == "+":
                factors.setdefault(frozenset(typed), joint.join(typed))
            elif factors.pop(frozenset(typed), None) is None:
                raise unknown("absorbed factor", name, old)
    return list(factors.values())


def _text(name: str, value: Any, example: str) -> str:
    if not isinstance(value, str):
        raise SgdglmError(f"{name} must be a string such as {example!r}; got {type(value)}.")
    return value


def updated_formula(formula: Formula, text: Any) -> str:
    """As in R. Without a bar, absorbed factors and instruments come with the dot on the right."""
    text, last_part = split_instruments(_text("The formula", text, ". ~ . + x"))
    (left, right), (old_text, old_last_part) = parse(text), split_instruments(formula.text)
    right, after_bar = split_at_bar(right)
    response = parse(old_text)[0]
    assert response is not None
    new_left = response.text
    if left is not None and left.text != ".":
        simple = response.kind in ("name", "call", "group")
        new_left = _filled(left.text, response.text if simple else f"({response.text})")
    instrumented = formula.instruments.instrumented if formula.instruments else ()
    plain = [term for term in formula.terms if term not in (*formula.smooths, *instrumented)]
    old = _terms(plain, formula.variables, (), formula.spans_constant)
    shrunk = [formula.variables[term[0]].text for term in formula.smooths]
    shrunk += [term.text for term in formula.random]
    old = " + ".join([old, *formula.stratified_by])
    if after_bar is None:
        after_bar = parse("~ ." if _has_dot(right) and not formula.stratified_by else "~ 0")[1]
    factors = " + ".join(_new_factors(formula, after_bar))
    if last_part is None:
        last_part = old_last_part if _has_dot(right) else None
    elif old_last_part is not None:
        pairs = zip(sides(last_part), sides(old_last_part), strict=True)
        last_part = " ~ ".join(_new_terms(new, before.text, ()) for new, before in pairs)
    parts = [f"{new_left} ~ {_new_terms(right, old, formula.offsets, shrunk)}", factors, last_part]
    return " | ".join(filter(None, parts))


def updated_zero(formula: Formula, zero: Any) -> str:
    """A dot stands for the zero part's terms, which by default are the formula's."""
    zero = _text("zero", zero, "~ . + x")
    left, right = parse(zero if "~" in zero else f"~ {zero}")
    if not _has_dot(right) or (left is not None and left.text != "."):
        return zero
    part = formula.zero or formula
    old = _terms(part.terms, formula.variables, (), part.intercept)
    return f"~ {_new_terms(right, old, formula.zero_offsets)}"
