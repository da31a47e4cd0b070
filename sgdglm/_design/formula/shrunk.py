"""The terms whose coefficients are shrunk: lme4's (x | g), and mgcv's s(x)."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sgdglm._design.formula.names import Binder
from sgdglm._design.formula.syntax import Node, label
from sgdglm._design.formula.terms import Expansion, Term, expand, operator_text
from sgdglm._errors import SgdglmError

SMOOTH = "s"
_OTHER_SMOOTHS = ("te", "ti", "t2")


class Grouping(NamedTuple):
    """An absorbed or random factor, or a cluster: a level for each combination of `parts`."""

    name: str
    parts: tuple[Node, ...]


class RandomTerm(NamedTuple):
    """Effects that vary by the levels of one factor. (1 | a/b) makes two of these."""

    text: str
    factor: Grouping
    terms: tuple[Term, ...]
    intercept: bool
    correlated: bool


def random_terms(
    bars: Iterable[Node], binder: Binder
) -> tuple[tuple[RandomTerm, ...], dict[str, Node]]:
    """The terms that some expressions such as `x | g` stand for, and their slopes' variables."""
    found, variables = [], {}
    factors: dict[frozenset[str], Grouping] = {}  # a:b and b:a are one factor
    for bar in bars:
        text, slopes = f"({bar.text})", expand(bar.args[0], [])
        if slopes.offsets or slopes.random or not (slopes.terms or slopes.intercept):
            raise SgdglmError(
                f"{text} needs an intercept or slopes before its |, as in (1 + x | g)."
            )
        for name in (name for term in slopes.terms for name in term):
            variables[name] = binder.bind(slopes.variables[name])
            _refuse_smooths(variables[name].walk(), text)
        correlated = not operator_text(bar).startswith("||")
        for parts in _nested(bar.args[1], text):
            named = {label(part): binder.bind(part)._replace(text=label(part)) for part in parts}
            factor = Grouping(":".join(named), tuple(named.values()))
            factor = factors.setdefault(frozenset(named), factor)
            found.append(
                RandomTerm(text, factor, tuple(slopes.terms), slopes.intercept, correlated)
            )
    return tuple(found), variables


def _nested(node: Node, text: str) -> list[list[Node]]:
    """The variables of each factor after a bar: a/b is a, and then a with b."""
    if node.kind == "group" and node.value == "(":
        return _nested(node.args[0], text)
    if node.kind == "infix" and node.value in ("/", ":"):
        outer, inner = (_nested(side, text) for side in node.args)
        return [*outer[: None if node.value == "/" else -1], *(outer[-1] + each for each in inner)]
    if node.kind not in ("name", "call", "attribute") or node.text == ".":
        raise SgdglmError(
            f"In {text}, the | must be followed by a factor, as in (1 | g), (1 | a:b) or "
            "(1 | a/b). Give crossed factors a term each: (1 | a) + (1 | b)."
        )
    return [[node]]


def is_smooth(node: Node) -> bool:
    return (node.kind, node.value) == ("transform", SMOOTH)


def _refuse_smooths(nodes: Iterable[Node], within: str) -> None:
    for node in filter(is_smooth, nodes):
        raise SgdglmError(
            f"The smooth {node.text} must be a term of its own, but is in {within}. For a curve at "
            "each level of a factor, or one times a number, write s(x, by=g)."
        )


def refuse_other_smooths(nodes: Iterable[Node], binder: Binder) -> None:
    for node in nodes:
        name = node.args[0].value if node.kind == "call" else None
        if name in _OTHER_SMOOTHS and not callable(binder.namespace.get(name)):
            raise SgdglmError(
                f"{node.text} is a smooth of several columns, which isn't supported. Use s(x) for "
                "each, s(x, by=z), or a product of splines such as ns(x, 4) * ns(z, 4)."
            )


def with_smooths_last(main: Expansion) -> tuple[Expansion, tuple[Term, ...]]:
    """The terms, ending with the smooths' own, which are given too.

    The term of s(x, by=g) is the product of its basis and g.
    """
    if all(node.kind == "column" for node in main.variables.values()):  # as the longest are
        return main, ()
    plain, smooths, variables = [], [], dict(main.variables)
    for name, node in variables.items():
        _refuse_smooths((part for each in node.args for part in each.walk()), name)
    for term in main.terms:
        if len(term) > 1:
            _refuse_smooths((variables[name] for name in term), ":".join(term))
        if is_smooth(variables[term[0]]):
            smooths.append((term[0], *_take_by(term[0], variables)))
        else:
            plain.append(term)
    terms = [*plain, *smooths]
    variables = {name: variables[name] for term in terms for name in term}
    return Expansion(terms, variables, main.intercept, main.offsets, main.random), tuple(smooths)


def _take_by(name: str, variables: dict[str, Node]) -> Iterator[str]:
    """Make a smooth's by= a variable of its own, and give its name."""
    node = variables[name]
    given = [part for part in node.args if (part.kind, part.value) == ("keyword", "by")]
    variables[name] = node._replace(args=tuple(part for part in node.args if part not in given))
    if sum(part.kind != "keyword" for part in node.args) != 1 or len(given) > 1:
        raise SgdglmError(
            f"{node.text} must have one column, and its options by name, as in s(x, k=20, by=g). "
            "Smooths of several columns aren't supported."
        )
    for (by,) in (part.args for part in given):
        key = by.value if by.kind == "column" else label(by)
        variables.setdefault(key, by)
        yield key
