"""What each name in a formula means: a column, our function, or something of the caller's."""

import builtins
import inspect
import keyword
import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.expressions.contrasts import SHORT_NAMES
from sgdglm._design.expressions.functions import CONSTANTS, FUNCTIONS, SECONDARY
from sgdglm._design.expressions.transforms import TRANSFORMS
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import unknown

MODULES = {"np": np, "numpy": np, "pd": pd, "math": math}
_CONTRASTS = ("contr", "Treatment", "Sum", "Helmert", "Poly", "Diff")
_PYTHON_FUNCTIONS = ("int", "float", "str", "bool", "range", "list")
# In a pandas query: a name in backticks, or a bare one. Text, attributes and @names aren't columns.
_QUERY_NAME = re.compile(r"""'[^']*'|"[^"]*"|[.@]\w+|`([^`]+)`|\b([^\W\d]\w*)\b(?!\()""")


class Header(list[str]):
    """A CSV's column names. A name that matches just one of them, but for letter case, is in it."""

    @cached_property
    def _by_small_letters(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name in self:
            found.setdefault(name.casefold(), set()).add(name)
        return found

    def find(self, name: str) -> str | None:
        """The header's own spelling of the name, if it has that column."""
        alike = self._by_small_letters.get(name.casefold(), set())
        return name if name in alike else next(iter(alike)) if len(alike) == 1 else None

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.find(name) is not None


class Binder:
    """Resolves a formula's names, once, so that a prediction can't read one differently.

    `context` collects the caller's objects that were named. `respelt` maps each name in a `Header`
    that was given in other letter case to that spelling, which the model then uses.
    """

    def __init__(self, columns: Collection[str], namespace: Mapping[str, Any]) -> None:
        self.columns, self.namespace = dict.fromkeys(columns), namespace
        self.header = columns if isinstance(columns, Header) else Header()
        self.context: dict[str, Any] = {}
        self.respelt: dict[str, str] = {}

    def has(self, name: str) -> bool:
        return name in self.columns or name in self.header

    def column(self, name: str) -> Node:
        if name not in self.columns and (own := self.header.find(name)):
            self.respelt[own] = name
        elif name not in self.columns:
            # A letter and its accent may be one character or two, which look the same.
            forms = {unicodedata.normalize(form, str(name)) for form in ("NFC", "NFD")}
            if len(alike := forms & self.columns.keys()) != 1:
                raise unknown("column", name, self.columns)
            name = alike.pop()
        return Node("column", name, (), name)

    def query_columns(self, query: str) -> tuple[str, ...]:
        """The columns that a pandas query reads. The caller's @names in it are kept."""
        for name in re.findall(r"@(\w+)", query):
            if name in self.namespace:
                self.context[name] = self.namespace[name]
        words = (word.strip("`") for word in re.findall(r"`[^`]+`|[\w\x80-\U0010ffff]+", query))
        names = {quoted or bare for quoted, bare in _QUERY_NAME.findall(query)}
        in_header = {name for name in names if name in self.header and not keyword.iskeyword(name)}
        return tuple(word for word in words if word in self.columns or word in in_header)

    def bind(self, node: Node) -> Node:
        """The tree with each name resolved: a column, a constant, our function or the caller's."""
        if node.kind == "name":
            name = node.value
            return Node("column", name, (), name) if name in self.columns else self.value(name)
        if node.kind == "call" and node.args[0].kind == "name":
            name, arguments = node.args[0].value.rpartition("::")[2], node.args[1:]
            if name == "Q" and len(arguments) == 1 and arguments[0].kind == "literal":
                return self.column(arguments[0].value)
            if name == "C" and not self.defined_by_caller(name):
                arguments = (*arguments[:1], *map(self.contrast_by_short_name, arguments[1:]))
            arguments = tuple(map(self.bind, arguments))
            if self.is_ours(name, arguments):
                kind = "function" if name in FUNCTIONS else "transform"
                return Node(kind, name, arguments, node.text)
            return node._replace(args=(self.function(name), *arguments))
        return node._replace(args=tuple(map(self.bind, node.args)))

    def contrast_by_short_name(self, node: Node) -> Node:
        """In R's C(g, sum), `sum` is no column or function."""
        if node.kind == "keyword" and node.value == "contr":
            return node._replace(args=(self.contrast_by_short_name(node.args[0]),))
        if node.kind == "name" and node.value in SHORT_NAMES:
            own = self.namespace.get(node.value)
            return node._replace(kind="literal") if own is None or inspect.isroutine(own) else node
        return node

    def is_ours(self, name: str, arguments: tuple[Node, ...]) -> bool:
        """Whether a call is of a built-in function or transform, and not of the caller's own."""
        if name in SECONDARY or name in ("range", "sum", "IQR", "s"):
            kinds = {part.kind for first in arguments[:1] for part in first.walk()}
            pythons = name == "range" and "column" not in kinds
            return not pythons and not callable(self.namespace.get(name))
        return (name in FUNCTIONS or name in TRANSFORMS) and not self.defined_by_caller(name)

    def defined_by_caller(self, name: str) -> bool:
        """The caller's own `scale` hides ours. One imported from math or sklearn does not."""
        module = getattr(self.namespace.get(name), "__module__", None)
        return callable(self.namespace.get(name)) and module == self.namespace.get("__name__", "")

    def function(self, name: str) -> Node:
        if callable(self.namespace.get(name)):
            return self.outside(name, self.namespace[name])
        if name in _PYTHON_FUNCTIONS:
            return self.outside(name, getattr(builtins, name))
        if found := self.dotted(name):
            return found
        raise unknown("function", name, [*FUNCTIONS, *TRANSFORMS])

    def value(self, name: str) -> Node:
        """What a name that isn't a column's means."""
        if name in self.namespace and not callable(self.namespace[name]):
            return self.outside(name, self.namespace[name])
        if name in CONSTANTS:
            return Node("constant", name, (), name)
        if name in _PYTHON_FUNCTIONS or callable(self.namespace.get(name)):
            return self.function(name)
        if name.startswith("contr.") and not self.has(name):
            return self.function(name)
        return self.dotted(name) or self.column(name)

    def outside(self, name: str, value: Any) -> Node:
        self.context[name] = value
        return Node("context", name, (), name)

    def dotted(self, name: str) -> Node | None:
        """x.fillna is a column's attribute, and np.log or contr.sum an object's."""
        parts = name.split(".")
        if len(parts) > limits.NESTING:
            return None
        for split in range(len(parts) - 1, 0, -1):
            if ".".join(parts[:split]) in self.columns:
                return self.attribute(parts, split)
        try:
            return self.outside(name, look_up(name, self.namespace))
        except LookupError:
            in_header = parts[1:] and parts[0] in self.header and name not in self.header
            return self.attribute(parts, 1) if in_header else None

    def attribute(self, parts: list[str], split: int) -> Node:
        """A dotted name whose parts before `split` name a column, and the rest its attributes."""
        node = self.column(".".join(parts[:split]))
        for attribute in parts[split:]:
            node = Node("attribute", attribute, (node,), ".".join(parts))
        return node


def look_up(name: str, namespace: Mapping[str, Any]) -> Any:
    """The object that a name, dotted or not, means to the caller."""
    root, *attributes = name.split(".")
    if root in namespace:
        value = namespace[root]
    elif root in _CONTRASTS:
        from formulaic.transforms import TRANSFORMS as formulaic_names

        value = formulaic_names[root]
    else:
        value = getattr(builtins, root) if root in _PYTHON_FUNCTIONS else MODULES[root]
    for attribute in attributes:
        if not hasattr(value, attribute):
            raise LookupError(name)
        value = getattr(value, attribute)
    return value
