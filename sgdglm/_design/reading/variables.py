"""Every variable of a model, worked out on one frame: as columns of numbers, or as codes."""

from collections.abc import Collection
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.values import kind_of, numbers, series
from sgdglm._design.formula.binding import (
    FREQUENCIES,
    OFFSET,
    RESPONSE,
    WEIGHTS,
    ZERO_OFFSET,
    Formula,
)
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.ids import Ids, encode_ids, paired
from sgdglm._design.reading.levels import Levels, encode
from sgdglm._design.reading.plain_columns import (
    factor_subject,
    plain_factor,
    plain_numbers,
    stored_arrays,
)
from sgdglm._errors import SgdglmError
from sgdglm._kernels.codes import each_column
from sgdglm._kernels.gather import READABLE


class Variables(NamedTuple):
    """A model's variables on one frame, by name. Each is in `arrays` or in `codes`."""

    nodes: dict[str, Node]
    values: dict[str, Any]  # as the expression gave them, for all but plain columns
    arrays: dict[str, tuple[np.ndarray, ...]]
    labels: dict[str, tuple[str, ...] | None]  # of the columns of those in `arrays`
    codes: dict[str, np.ndarray]
    levels: dict[str, Levels]  # what a factor's codes stand for
    ids: dict[str, Ids]  # and a grouping's


def offsets_by_role(formula: Formula) -> dict[str, tuple[Node, ...]]:
    return {OFFSET: formula.offsets, ZERO_OFFSET: formula.zero_offsets}


def _nodes(formula: Formula, predicting: bool) -> dict[str, Node]:
    nodes = dict(formula.variables if predicting else formula.fitted_variables)
    for role, offsets in offsets_by_role(formula).items():
        nodes |= {f"{role}{k}": node for k, node in enumerate(offsets)}
    roles = {RESPONSE: formula.response, WEIGHTS: formula.weights, FREQUENCIES: formula.frequencies}
    return nodes if predicting else nodes | {role: node for role, node in roles.items() if node}


def evaluate(scope: Scope, factors: Collection[str] | None) -> Variables:
    """Evaluate every variable. Its type says if it is a factor, unless given a fit's `factors`."""
    formula, predicting = scope.formula, factors is not None
    found = Variables(_nodes(formula, predicting), {}, {}, {}, {}, {}, {})
    must_be_coded = {*(factors or ()), *([RESPONSE] if formula.labelled_response else [])}
    in_terms = {RESPONSE, *formula.fitted_variables}
    may_be_coded = must_be_coded if predicting else in_terms
    plain_arrays, plain_codes = _plain_columns(scope, found.nodes, must_be_coded, may_be_coded)
    for name, node in found.nodes.items():
        if name in plain_arrays:
            found.arrays[name], found.labels[name] = (plain_arrays[name],), None
            continue
        if name in plain_codes:
            found.codes[name], found.levels[name] = plain_codes[name]
            continue
        value = found.values[name] = scope.variable(node)
        is_vector = name in must_be_coded or name not in in_terms
        if is_vector and getattr(value, "ndim", 1) == 2 and value.shape[1] != 1:
            raise SgdglmError(f"{node.text!r} must be one column, but has {value.shape[1]}.")
        if name not in must_be_coded and not _is_factor(node, value):
            found.arrays[name], found.labels[name] = _columns(value)
        elif name in may_be_coded:
            found.codes[name], found.levels[name] = encode(_vector(value))
        else:
            example = series(value).dropna().iloc[:1].tolist()
            raise SgdglmError(f"{node.text!r} must hold numbers, but has values like {example}.")
    for name, spellings in formula.spellings.items():
        labels = [spellings.get(label, label) for label in found.levels[name].values]
        found.levels[name] = found.levels[name].relabelled(labels)
    _add_groupings(scope, found, predicting)
    return found


def _plain_columns(
    scope: Scope, nodes: dict[str, Node], must_be_coded: set[str], may_be_coded: set[str]
) -> tuple[dict[str, np.ndarray], dict[str, tuple[np.ndarray, Levels]]]:
    """The variables that are plain columns of numbers, and those that are plain factors."""
    subjects = {name: factor_subject(node) for name, node in nodes.items()}
    arrays, candidates = {}, {}
    for name, array in stored_arrays(scope, subjects).items():
        is_made_factor = nodes[name].kind != "column" or name in must_be_coded
        if not is_made_factor and (plain := plain_numbers(array)) is not None:
            arrays[name] = plain
        elif name in may_be_coded and name != RESPONSE:
            candidates[name] = array
    coded = each_column(plain_factor, list(candidates.values()), len(scope.data))
    return arrays, {name: each for name, each in zip(candidates, coded, strict=True) if each}


def _add_groupings(scope: Scope, found: Variables, predicting: bool) -> None:
    encoded: dict[Node, tuple[np.ndarray, Ids]] = {}  # a column may be absorbed and a cluster
    for key, (name, parts) in scope.formula.groupings(predicting).items():
        for part in parts:
            if part not in encoded:
                value = scope.variable(part)
                if getattr(value, "ndim", 1) == 2:
                    raise SgdglmError(f"{part.text!r} must be one column, but is a matrix.")
                encoded[part] = encode_ids([value])
                found.values[f"{key}{part.text}"], found.nodes[f"{key}{part.text}"] = value, part
        found.nodes[key] = Node("list", None, parts, name)
        found.codes[key], found.ids[key] = reduce(paired, (encoded[part] for part in parts))


def _vector(value: Any) -> Any:
    return np.asarray(value)[:, 0] if getattr(value, "ndim", 1) == 2 else value


def _is_factor(node: Node, value: Any) -> bool:
    kind = "number" if getattr(value, "ndim", 1) == 2 else kind_of(value)
    if kind == "date":
        raise SgdglmError(
            f"{node.text!r} holds dates or times. Use as.numeric({node.text}) for days, "
            f"a part such as {node.text}.dt.year, or factor({node.text})."
        )
    if kind == "mixed":
        examples = list({type(item): item for item in series(value).dropna()[::-1]}.values())
        raise SgdglmError(
            f"{node.text!r} is neither all numbers nor all text: it has values like {examples}. "
            f"Mend them, or write factor({node.text})."
        )
    return kind in ("text", "factor")


def _columns(value: Any) -> tuple[tuple[np.ndarray, ...], tuple[str, ...] | None]:
    """A numeric variable's columns, and their labels if it is a matrix."""
    if getattr(value, "ndim", 1) == 2:
        labels = getattr(value, "columns", range(value.shape[1]))
        return tuple(np.asfortranarray(numbers(value)).T), tuple(map(str, labels))
    if getattr(value, "dtype", None) not in READABLE:
        return (numbers(value),), None
    return (value.values if isinstance(value, pd.Series) else np.asarray(value),), None
