"""What has a marginal effect in a model: its columns, and its factors and conditions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope, blaming
from sgdglm._design.expressions.values import kind_of
from sgdglm._design.formula.binding import columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import SgdglmError
from sgdglm._inference.averaging.grid import absorbed_columns
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.averaging.slopes import is_same


class Regressor(NamedTuple):
    """A column of the data, or a variable of the formula, that has a marginal effect.

    With `through`, the effect is a slope in `node`, by way of those variables. With only a `node`,
    a column of labels is set to each of its values. With neither, a factor or a condition of the
    formula is set to each of its levels.
    """

    name: str
    node: Node | None
    through: list[str] | None = None


def regressors(rows: Scenario) -> Iterator[Regressor]:
    """In the formula's order. Only the types of the rows' columns matter, so any rows will do."""
    spec, variables = rows.means.spec, rows.scope.formula.variables
    scope = rows.scope_for(variables.values(), np.arange(min(rows.chunk.size, 2)))
    kinds = {name: kind_of(rows.scope.column(name)) for name in scope.data.columns}
    discrete = {
        name
        for name, node in variables.items()
        if name in spec.factors or _kind(scope.variable(node)) == "logical"
    }
    readers: dict[str, list[str]] = {}
    for name, node in variables.items():
        for column in dict.fromkeys(columns_of(node)):
            readers.setdefault(column, []).append(name)
    done = absorbed_columns(spec)
    for name, node in variables.items():
        columns = list(dict.fromkeys(columns_of(node)))
        numeric = {column for column in columns if kinds[column] in ("number", "date")}
        if name in discrete and all(c in numeric or readers[c] == [name] for c in columns):
            if not (columns and absorbed_columns(spec) >= set(columns)):
                yield Regressor(name, None)
        elif not columns:
            if _kind(scope.variable(node)) != "number":
                raise SgdglmError(f"A marginal effect needs {name!r} to be made of data columns.")
            yield Regressor(name, node, [name])
        else:
            for column in columns:
                if column in done or (name in discrete and column in numeric):
                    continue
                done.add(column)
                through = [reader for reader in readers[column] if reader not in discrete]
                if kinds[column] == "date":
                    yield from _from_date(scope, column, through, done)
                else:
                    plain = Node("column", column, (), column)
                    yield Regressor(column, plain, through if column in numeric else None)


def _kind(value: object) -> str | None:
    """The kind of values in a vector; None for anything but a vector."""
    if isinstance(value, pd.Series | np.ndarray | pd.api.extensions.ExtensionArray):
        return kind_of(value) if value.ndim == 1 else None
    return None


def _from_date(
    scope: Scope, column: str, through: list[str], done: set[str]
) -> Iterator[Regressor]:
    """A date has a slope in each number that is made from it. That of as.numeric is by day."""
    made = {k: _numbers_from(scope, scope.formula.variables[k], column) or [] for k in through}
    for node in (node for nodes in made.values() for node in nodes):
        if (text := node.text.replace(" ", "")) not in done:
            done.add(text)
            users = [k for k, nodes in made.items() if any(is_same(node, each) for each in nodes)]
            is_days = node.value == "as.numeric" and node.args[0].kind == "column"
            yield Regressor(column if is_days else node.text, node, users)


def _numbers_from(scope: Scope, node: Node, column: str) -> list[Node] | None:
    """The innermost expressions that turn a date into numbers; None if it is a date still."""
    if column not in columns_of(node):
        return []
    inner = [_numbers_from(scope, part, column) for part in node.args]
    if inner and None not in inner:
        return [each for nodes in inner for each in nodes or []]
    if node.kind in ("column", "keyword"):
        return None
    with blaming(node):
        kind = _kind(scope.evaluate(node))
    return [node] if kind == "number" else [] if kind == "logical" else None
