"""What each name in a formula means: a column, our function, or something of the caller's."""

import builtins
import inspect
import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass
class Binder:
    """Decides once what each name means, so that a prediction can't read it differently."""

    columns: Mapping[str, None]
    namespace: Mapping[str, Any]
    context: dict[str, Any] = field(default_factory=dict)

    def column(self, name: str) -> Node:
        if name not in self.columns:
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
        return tuple(word for word in words if word in self.columns)

    def bind(self, node: Node) -> Node:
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
        if name in SECONDARY or name in ("range", "sum", "IQR"):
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
            if (prefix := ".".join(parts[:split])) in self.columns:
                node = self.column(prefix)
                for attribute in parts[split:]:
                    node = Node("attribute", attribute, (node,), name)
                return node
        try:
            return self.outside(name, look_up(name, self.namespace))
        except LookupError:
            return None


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
