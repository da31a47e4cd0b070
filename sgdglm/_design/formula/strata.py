"""strata() in a formula, which is read as one absorbed factor."""

from sgdglm._design.formula.syntax import Node, parse
from sgdglm._errors import SgdglmError

_NO_TERM = Node("literal", 1, (), "1")


def _is_strata(node: Node) -> bool:
    return node.kind == "call" and node.args[0].value in ("strata", "survival::strata")


def _without(node: Node, calls: list[Node]) -> Node:
    if _is_strata(node):
        calls.append(node)
        return _NO_TERM
    if node.kind != "sum":
        return node
    parts = zip(node.value, node.args, strict=True)
    return node._replace(args=tuple(_without(x, calls) if sign == "+" else x for sign, x in parts))


def split_strata(right: Node, after_bar: Node | None) -> tuple[Node, Node | None, tuple[str, ...]]:
    """The terms without strata(), its columns as they would be after a bar, and its calls."""
    if "strata" not in right.text:
        return right, after_bar, ()
    calls: list[Node] = []
    right = _without(right, calls)
    if any(map(_is_strata, right.walk())):
        raise SgdglmError(
            "strata() must be a term by itself. For an effect in each stratum, write "
            "x:factor(g) + strata(g)."
        )
    if not calls:
        return right, after_bar, ()
    parts = [part for call in calls for part in call.args[1:]]
    if after_bar or not parts or any(part.kind == "keyword" for part in parts):
        raise SgdglmError("strata() takes one column or more, and no options or | beside it.")
    texts = (x.text if x.kind in ("name", "call") else f"I({x.text})" for x in parts)
    return right, parse(f"~ {':'.join(texts)}")[1], tuple(call.text for call in calls)
