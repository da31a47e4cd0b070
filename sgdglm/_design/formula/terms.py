"""Wilkinson's algebra: from the right side of a formula to its list of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sgdglm._design import limits
from sgdglm._design.formula.syntax import COMPARISONS, Node, label
from sgdglm._errors import SgdglmError

Term = tuple[str, ...]

# Keyed by the set of variables, since a:b and b:a are one term.
_Terms = dict[frozenset[str], Term]

# Most products of terms repeat one another, so more are allowed than the terms that may remain.
_PRODUCTS = 5 * limits.COEFFICIENTS


@dataclass
class Expansion:
    """The terms of a formula, main effects first, with the expression of each variable."""

    terms: list[Term] = field(default_factory=list)
    variables: dict[str, Node] = field(default_factory=dict)
    intercept: bool = True
    offsets: list[Node] = field(default_factory=list)
    random: list[Node] = field(default_factory=list)  # what is inside each (x | g)


def expand(right: Node, dot: Sequence[str]) -> Expansion:
    """The terms that a right side stands for. `dot` are the columns that `.` stands for."""
    result = Expansion()
    bars: dict[str, Node] = {}

    def variable(node: Node) -> _Terms:
        name = label(node)
        first = result.variables.setdefault(name, node)
        if first is not node and _meaning(first) != _meaning(node):
            raise SgdglmError(
                f"{first.text!r} and {node.text!r} differ, but would both be named {name!r}. "
                "Rename a column, or put one inside I()."
            )
        return {frozenset([name]): (name,)}

    def columns(nodes: Iterable[Node]) -> _Terms:
        """A term for each name. It is quicker than `variable` on each, for thousands of them."""
        named = {node.value: node for node in nodes}
        for name in named.keys() & result.variables.keys():
            variable(named[name])
        result.variables.update(named | result.variables)
        return {frozenset((name,)): (name,) for name in named}

    def terms_of(node: Node, adding: bool) -> _Terms:
        if node.kind == "literal":
            if node.value not in (0, 1):
                raise SgdglmError(f"{node.text} is not a term. Put arithmetic inside I().")
            result.intercept = adding == (node.value == 1)
            return {}
        if node.kind == "name" and node.text == ".":
            return columns(Node("name", name, (), name) for name in dot)
        if node.kind == "sum" and "-" not in node.value and all(map(_is_name, node.args)):
            return columns(node.args)
        if node.kind == "group" and node.value == "(":
            if not _is_random(inside := node.args[0]):
                return terms_of(inside, adding)
            name = f"({''.join(inside.text.split())})"
            bars.setdefault(name, inside)
            return {frozenset([name]): (name,)}
        if node.kind == "sum" or (node.kind == "prefix" and node.value != "!"):
            total: _Terms = {}
            for sign, part in zip(node.value, node.args, strict=True):
                for key, term in terms_of(part, adding == (sign == "+")).items():
                    if sign == "+":
                        total.setdefault(key, term)
                    else:
                        total.pop(key, None)
            return total
        if node.kind == "infix" and node.value == "^":
            return _power(terms_of(node.args[0], adding), node)
        if node.kind == "infix" and node.value in ("*", ":", "/", "%in%"):
            left, right = (terms_of(side, adding) for side in node.args)
            if not left or not right:
                raise SgdglmError(f"{node.text!r} is not a term. Put arithmetic inside I().")
            return _cross(node.value, left, right)
        if node.kind in ("infix", "prefix"):
            _refuse_random_effect(node)
            raise SgdglmError(f"{node.text!r} is not a term. Write I({node.text}).")
        return variable(node)

    terms = sorted(terms_of(right, True).values(), key=len)
    offsets = {name for name, node in result.variables.items() if _is_offset(node)}
    for term in terms:
        if crossed := [bars[name] for name in term if name in bars]:
            if len(term) > 1:
                raise SgdglmError(
                    f"({crossed[0].text}) can't be part of an interaction. Put slopes before its "
                    "|, as in (1 + x | g)."
                )
            result.random += crossed
        elif offsets.isdisjoint(term):
            result.terms.append(term)
        elif len(term) > 1:
            raise SgdglmError(f"An offset can't be part of the interaction {':'.join(term)!r}.")
        else:
            result.offsets.append(result.variables[term[0]])
    return result


def _is_random(node: Node) -> bool:
    """Whether it is lme4's 1 | g or x || g. A bar beside a comparison is a misplaced "or"."""
    if (node.kind, node.value) != ("infix", "|") or not operator_text(node).startswith("|"):
        return False
    return not any(side.value in (*COMPARISONS, "&", "!") for side in node.args)


def _refuse_random_effect(node: Node) -> None:
    if _is_random(node):
        raise SgdglmError(
            f"A random effect such as ({node.text}) needs its brackets, and can't follow another "
            "|. Write it as a term, as in 'y ~ x + (1 | g)'."
        )


def _is_name(node: Node) -> bool:
    return node.kind == "name" and node.text != "."


def _meaning(node: Node) -> list[object]:
    """The names in an expression. They tell `log(x)` in backticks from the call of that label."""
    return [part.value for part in node.walk() if part.kind == "name"]


def split_at_bar(right: Node) -> tuple[Node, Node | None]:
    """The two parts of `terms | absorbed factors`. The second is None if there is no bar."""
    if not _is_bar(right):
        return right, None
    if _is_bar(right.args[0]):
        raise SgdglmError(
            "The formula has more than one |. List all the absorbed factors after a single one, "
            "as in 'y ~ x | a + b'. Instruments come last, as in 'y ~ x | a + b | price ~ tax'."
        )
    return right.args[0], right.args[1]


def _is_bar(node: Node) -> bool:
    """Whether it is a single |. The parser gives `||` and `or` the same value."""
    if (node.kind, node.value) != ("infix", "|"):
        return False
    return operator_text(node).startswith("|") and not operator_text(node).startswith("||")


def operator_text(node: Node) -> str:
    """An infix expression as it was typed, from its operator on."""
    return node.text[len(node.args[0].text) :].lstrip()


def absorbed_factors(node: Node) -> dict[str, tuple[Node, ...]]:
    """What follows the bar: each factor's name, and the variables whose levels it combines."""
    summed = node.kind == "sum" and "-" not in node.value
    factors: dict[frozenset[str], tuple[str, tuple[Node, ...]]] = {}
    for factor in node.args if summed else (node,):
        parts = {label(part): part for part in _combined(factor)}
        name = (":" if factor.value == ":" else "^").join(parts)
        factors.setdefault(frozenset(parts), (name, tuple(parts.values())))
    return dict(factors.values())


def _combined(node: Node) -> list[Node]:
    """The variables of one absorbed factor: a and b for a^b."""
    if node.kind == "infix" and node.value in ("^", ":"):
        return [part for side in node.args for part in _combined(side)]
    if node.kind == "group" and node.value == "(":
        return _combined(node.args[0])
    _refuse_random_effect(node)
    if node.kind not in ("name", "call", "attribute") or node.text == "." or _is_offset(node):
        raise SgdglmError(
            f"{node.text!r} can't be absorbed. After | come factors, as in 'y ~ x | a + b^c', "
            "where b^c has a level for each pair. Slopes and offsets go before the |, and so "
            "does I(a | b) for 'or'."
        )
    return [node]


def _is_offset(node: Node) -> bool:
    return node.kind == "call" and node.args[0].value in ("offset", "stats::offset")


def _union(parts: Iterable[_Terms]) -> _Terms:
    total: _Terms = {}
    for part in parts:
        for key, term in part.items():
            total.setdefault(key, term)
    return total


def _interact(left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) > _PRODUCTS:
        raise _too_many()
    product = _union({a | b: tuple(dict.fromkeys(left[a] + right[b]))} for a in left for b in right)
    if len(product) > limits.COEFFICIENTS:
        raise _too_many()
    return product


def _too_many() -> SgdglmError:
    return SgdglmError(
        f"The formula's interactions expand past the limit of {limits.COEFFICIENTS:,} terms."
    )


def _cross(operator: str, left: _Terms, right: _Terms) -> _Terms:
    if operator == ":":
        return _interact(left, right)
    if operator == "*":
        return _union([left, right, _interact(left, right)])
    if operator == "/":
        return _union([left, _interact(_joined(left), right)])
    return _interact(left, _joined(right))


def _joined(terms: _Terms) -> _Terms:
    term = tuple(dict.fromkeys(name for term in terms.values() for name in term))
    return {frozenset(term): term}


def _power(base: _Terms, node: Node) -> _Terms:
    order = node.args[1].value
    if node.args[1].kind != "literal" or not isinstance(order, int) or order < 1 or len(base) < 2:
        # R would quietly read x^2 as x.
        raise SgdglmError(
            f"Outside I(), ^ crosses terms, as in (a + b + c)^2. For a power, write I({node.text})."
        )
    total = base
    for _ in range(min(order, len(base)) - 1):
        total = _union([total, _interact(total, base)])
    return total
