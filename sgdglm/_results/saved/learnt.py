"""What a formula learnt from the rows, in a saved file: levels, means, knots and the like."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.coding.spec import Spec, Variable
from sgdglm._design.expressions.evaluate import Scope, blaming
from sgdglm._design.formula.binding import Formula
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.ids import Ids, encode_ids
from sgdglm._errors import SgdglmError
from sgdglm._records.fields import Damaged, Field
from sgdglm._records.tagged import Plain, listed_array

_TEXT_COLUMNS = "(text columns)"  # their key in `Model.learnt`


def _transforms(formula: Formula) -> dict[str, Node]:
    nodes = (node for tree in formula.expressions() for node in tree.walk())
    return {node.text: node for node in nodes if node.kind == "transform"}


def _write_variable(variable: Variable) -> dict[str, Any]:
    return {
        "columns": list(variable.labels),
        "levels": variable.levels and list(variable.levels),
        "baseline": variable.baseline,
        "coding": variable.coding and [list(row) for row in variable.coding],
    }


def _write_labels(column: np.ndarray) -> Any:
    return Plain(column.tolist()) if column.dtype == object else listed_array(column)


def write_learnt(spec: Spec) -> dict[str, Any]:
    learnt = spec.formula.learnt
    states = {text: learnt[text] for text in _transforms(spec.formula)}
    return {
        "outcomes": spec.outcomes and list(spec.outcomes),
        "ordered": spec.ordered,
        "variables": {name: _write_variable(v) for name, v in spec.variables.items()},
        "transforms": {k: list(v) if isinstance(v, tuple) else v for k, v in states.items()},
        "absorbed": [[_write_labels(column) for column in ids.columns()] for ids in spec.absorbed],
        "text_columns": list(learnt.get(_TEXT_COLUMNS, [])),
        "across_rows": list(spec.across_rows),
        **({"mean_weight": spec.mean_weight} if spec.formula.is_survey else {}),
    }


def read_learnt(field: Field, formula: Formula) -> Spec:
    transforms = _transforms(formula)
    for key, names in (("variables", formula.variables), ("transforms", transforms)):
        field[key].require(field[key].entries().keys() == names.keys(), "those of the formula")
    learnt = {
        text: _STATES.get(node.value, _statistic)(field["transforms"][text])
        for text, node in transforms.items()
    }
    for text, node in transforms.items():
        if node.value == "cut" and (pieces := _pieces_of_cut(node)):
            field["transforms"][text].sequence(pieces + 1)
    if text_columns := field["text_columns"].texts():
        learnt[_TEXT_COLUMNS] = text_columns
    outcomes = field["outcomes"].optional(Field.labels)
    if formula.labelled_response:
        field["outcomes"].require(outcomes and len(outcomes) > 1, "two labels or more")
    elif outcomes is not None:
        field["outcomes"].sequence(2)
    factors = formula.grouping_factors
    if not (field["absorbed"].sequence() or formula.random):  # matched sets keep no labels
        factors = ()
    absorbed = zip(field["absorbed"].each(len(factors)), factors, strict=True)
    variables = {name: _read_variable(field["variables"][name]) for name in formula.variables}
    spellings = {k: found for k, v in variables.items() if (found := _spellings(formula, k, v))}
    spec = Spec(
        formula=replace(formula, learnt=learnt, spellings=spellings),
        variables=variables,
        outcomes=outcomes,
        across_rows=tuple(field["across_rows"].texts()),
        ordered=field["ordered"].flag(),
        absorbed=tuple(_read_ids(labels, len(factor.parts)) for labels, factor in absorbed),
        mean_weight=field["mean_weight"].positive() if formula.is_survey else 1.0,
    )
    try:
        _check_widths(spec)
        _ = spec.layout  # which refuses a design past the limits
    except SgdglmError as error:
        raise Damaged(f"what it learnt doesn't suit its formula. {error}") from error
    return spec


def _spellings(formula: Formula, name: str, variable: Variable) -> dict[str, str]:
    """Format 1 spelt 2 as 2.0 in integers with gaps, unless pandas held them."""
    if not (formula.python_text and "as.character(" in name and variable.levels):
        return {}
    whole = {level.removesuffix(".0"): level for level in variable.levels if isinstance(level, str)}
    return {new: old for new, old in whole.items() if new not in variable.levels}


def _read_variable(field: Field) -> Variable:
    labels, levels = tuple(field["columns"].texts()), field["levels"].optional(Field.labels)
    baseline = field["baseline"].count(0, len(levels or [None]) - 1)
    coding = field["coding"].optional(Field.matrix, len(levels or ()), len(labels))
    has_columns = levels is None or coding is not None
    field["columns"].require(has_columns or not labels, "empty for a factor with no coding")
    field["coding"].require(levels or coding is None, "null where there are no levels")
    rows = None if coding is None else tuple(map(tuple, coding.tolist()))
    return Variable(labels, levels, baseline, rows)


def _read_ids(field: Field, parts: int) -> Ids:
    """An absorbed factor's labels: a list for each of its columns, with an entry for each level."""
    columns: list[np.ndarray] = []
    for part in field.each(parts):
        labels = part.sequence(len(columns[0]) if columns else None)
        types = set(map(type, labels))
        part.require(types in ({int}, {float}, {str}, {bool}), "a list of labels of one type")
        dtype: Any = object if types == {str} else types.pop()
        if dtype is int:
            dtype = np.uint64 if max(labels) > np.iinfo(np.int64).max else np.int64
        columns.append(np.array(labels, dtype=dtype))
    codes, ids = encode_ids(columns)
    field.require(np.array_equal(codes, np.arange(len(codes))), "in order, and without repeats")
    return ids


def _center_and_scale(field: Field) -> list[float]:
    return field.vector(2, finite=False).tolist()


def _recurrence(field: Field) -> tuple[list[float], ...]:
    return tuple(field.matrix(2, None, finite=False).tolist())


def _knots(field: Field) -> list[float]:
    knots = field.vector(finite=False)
    field.require(len(knots) > 1 and (knots[1:] >= knots[:-1]).all(), "two or more, in order")
    return knots.tolist()


def _regression_spline(field: Field) -> dict[str, Any]:
    """formulaic's own state."""
    return {
        "lower_bound": field["lower_bound"].number(),
        "upper_bound": field["upper_bound"].number(),
        "cyclic": field["cyclic"].flag(),
        "knots": _knots(field["knots"]),
        "constraints": field["constraints"].optional(lambda rows: rows.matrix(None, None).tolist()),
    }


def _smooth(field: Field) -> dict[str, Any]:
    knots, values = field["knots"].vector(), field["values"].matrix(None, None)
    field["knots"].require(len(knots) > 2 and (np.diff(knots) > 0).all(), "three or more, rising")
    field["values"].require(len(knots) - len(values) in (0, 1), "a line for each knot")
    free = field["free"].count(0, min(2, values.shape[1] - 1))
    return {"knots": knots.tolist(), "values": values.tolist(), "free": free}


def _statistic(field: Field) -> float | list[float]:
    is_list = isinstance(field.value, list)
    return field.vector(finite=False).tolist() if is_list else field.number()


_STATES: dict[str, Callable[[Field], Any]] = {
    **dict.fromkeys(("scale", "center", "standardize"), _center_and_scale),
    **dict.fromkeys(("bs", "ns"), _knots),
    **dict.fromkeys(("cr", "cc"), _regression_spline),
    **dict.fromkeys(("mean", "sd", "var", "min", "max", "median", "sum", "IQR"), Field.number),
    "poly": _recurrence,
    "s": _smooth,
    "cut": lambda field: field.optional(_knots),
}


def _pieces_of_cut(node: Node) -> int | None:
    """How many pieces a call such as cut(x, 3) asks for, if it gives a number."""
    named = [part.args[0] for part in node.args if (part.kind, part.value) == ("keyword", "breaks")]
    literals = [part.value for part in named or node.args[1:2] if part.kind == "literal"]
    return literals[0] if literals and isinstance(literals[0], int) else None


def _check_widths(spec: Spec) -> None:
    """Each basis, such as a spline's, must give as many columns as it has coefficients."""
    for name, node in spec.formula.variables.items():
        variable = spec.variables[name]
        if node.kind == "column" and variable.levels is None and variable.labels != (name,):
            raise SgdglmError(f"{name!r} is one column")
        if node.kind != "transform" or variable.levels is not None:
            continue
        # Only one whose arguments are columns and literals is tried, so that loading runs no code.
        parts = [part for argument in node.args for part in argument.walk()]
        others = (part for part in parts if (part.kind, part.value) != ("function", "c"))
        if any(part.kind not in ("column", "literal", "keyword", "constant") for part in others):
            continue
        row = pd.DataFrame({part.value: [0.0] for part in parts if part.kind == "column"})
        with blaming(node):
            width = np.size(Scope(spec.formula, row).evaluate(node))
        if width != len(variable.labels):
            raise SgdglmError(f"{name!r} gives {width} columns, not {len(variable.labels)}")
