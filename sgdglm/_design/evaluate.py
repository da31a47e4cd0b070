"""Work out a bound expression on the rows of one data frame."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.functions import CONSTANTS, FUNCTIONS, OPERATORS
from sgdglm._design.model import Model, columns_of
from sgdglm._design.syntax import Node
from sgdglm._design.transforms import TRANSFORMS, Sketch, Transform
from sgdglm._design.values import Factor, aligned, kind_of, logical, missing, numbers, series
from sgdglm._errors import SgdglmError, unknown

# Python functions that are there to deal with missing values, and so may return something for them.
_HANDLE_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}

# Rows on which a Python function is tried again, to see whether it looks at other rows.
_TRIAL_ROWS = 50


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Name the term in whatever goes wrong with it, in the caller's own functions too."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        cause = error if isinstance(error, SgdglmError) else f"{type(error).__name__}: {error}"
        raise SgdglmError(f"Can't work out {node.text!r}: {str(cause).rstrip('.')}.") from error


def calls_python(node: Node) -> bool:
    return any(part.kind in ("call", "index", "attribute") for part in node.walk())


@dataclass
class Scope:
    """`arrays` are columns that the caller gave beside the frame."""

    model: Model
    data: pd.DataFrame
    arrays: Mapping[str, Any] = field(default_factory=dict)

    def column(self, name: str) -> pd.Series:
        if name in self.arrays:
            if np.ndim(self.arrays[name]) != 1:
                shape = np.shape(self.arrays[name])
                raise SgdglmError(f"{name.strip('()')} must be one column; got shape {shape}.")
            return series(self.arrays[name])
        if name not in self.data.columns:
            raise unknown("column", name, self.data.columns)
        column = self.data[name]
        if isinstance(column, pd.DataFrame):
            raise SgdglmError(f"The data have more than one column named {name!r}.")
        return series(column)

    def variable(self, node: Node) -> Any:
        """A value for each row: a vector, a matrix or a Factor."""
        if node.kind == "column":
            return self.column(node.value)
        with blaming(node):
            value = self.evaluate(node)
            if callable(value):
                raise SgdglmError("it is a function, not a column")
            if isinstance(value, Factor):
                aligned(value.values, pd.RangeIndex(len(self.data)), "it")
                return value
            return aligned(value, pd.RangeIndex(len(self.data)), "it")

    def evaluate(self, node: Node) -> Any:
        kind, args = node.kind, node.args
        if kind in ("literal", "constant"):
            return node.value if kind == "literal" else CONSTANTS[node.value]
        if kind == "column":
            return self.column(node.value).reset_index(drop=True)
        if kind == "context":
            return self.outside(node.value)
        if kind == "transform":
            return self.transformed(node)
        if kind == "function":
            positional, named = self.arguments(args)
            return FUNCTIONS[node.value](*positional, **named)
        if kind == "call":
            return self.call(node)
        values = [self.evaluate(argument) for argument in args]
        if kind == "sum":
            total = values[0]
            for sign, value in zip(node.value[1:], values[1:], strict=True):
                total = OPERATORS[sign](total, value)
            return total
        if kind in ("infix", "prefix"):
            signed = kind == "prefix" and node.value != "!"
            return OPERATORS[node.value](*([0, *values] if signed else values))
        if kind == "attribute":
            return getattr(_for_python(values[0], vector=True), node.value)
        if kind == "index":
            return _for_python(values[0])[values[1] if len(values) == 2 else tuple(values[1:])]
        return values if kind == "list" else values[0]

    def outside(self, name: str) -> Any:
        if name not in self.model.context:
            raise SgdglmError(f"{name!r} is not defined")
        value = self.model.context[name]
        if isinstance(value, np.ndarray | pd.Series) and name in self.data.columns:
            return self.evaluate(Node("column", name))  # new data for a vector that was given bare
        if isinstance(value, pd.Series | pd.DataFrame) and len(value) == len(self.data):
            return aligned(value, self.data.index, name)
        return value

    def arguments(self, nodes: tuple[Node, ...]) -> tuple[list[Any], dict[str, Any]]:
        named = {n.value: self.evaluate(n.args[0]) for n in nodes if n.kind == "keyword"}
        named = {key.replace(".", "_"): value for key, value in named.items()}
        return [self.evaluate(n) for n in nodes if n.kind != "keyword"], named

    def transform(self, node: Node) -> Transform:
        """The transform with its options, which don't depend on the rows."""
        options = tuple(part for part in node.args if part is not _subject(node))
        if any(self.reads_rows(option) for option in options):
            raise SgdglmError("it takes one column")
        positional, named = self.arguments(options)
        return TRANSFORMS[node.value](*positional, **named)

    def transformed(self, node: Node) -> Any:
        transform, state = self.transform(node), self.model.learnt[node.text]
        if transform.apply is None:
            return state
        value = transform.apply(self.subject(node), state)
        return (
            value.iloc[:, 1:] if transform.spans_intercept and self.model.spans_constant else value
        )

    def reads_rows(self, node: Node) -> bool:
        return node.kind == "column" or (
            node.text not in self.model.learnt and any(map(self.reads_rows, node.args))
        )

    def subject(self, node: Node) -> np.ndarray:
        x = numbers(self.evaluate(_subject(node)))
        if x.ndim != 1:
            raise SgdglmError("it takes one column")
        return x

    def sketch(self, node: Node, seed: int) -> Sketch:
        with blaming(node):
            transform, x = self.transform(node), self.subject(node)
            # An infinite value is reported later, if its row is one that the fit uses.
            known, counts = np.isfinite(x), None
            if self.model.frequencies is not None:
                counts = numbers(self.variable(self.model.frequencies))
                known &= np.isfinite(counts) & (counts >= 1)
                counts = counts[known]
            sample_seed = seed if transform.needs_sample else None
            return Sketch.of(x[known], transform.degree, sample_seed, counts)

    def call(self, node: Node) -> Any:
        """Call Python. The result is missing where its inputs are: NaN > 1 is not False."""
        function = self.evaluate(node.args[0])
        positional, named = self.arguments(node.args[1:])
        result = function(
            *map(_for_python, positional), **{k: _for_python(v) for k, v in named.items()}
        )
        words = {str(part.value).split(".")[-1] for part in node.walk()}
        if np.ndim(result) == 0 or len(result) != len(self.data) or words & _HANDLE_MISSING:
            return result
        absent = np.zeros(len(self.data), dtype=bool)
        if "is.na" not in {part.value for part in node.walk()}:
            for name in columns_of(node):
                absent |= missing(self.column(name))
        if not absent.any():
            return result
        if np.ndim(result) == 2:
            return pd.DataFrame(result).astype(float).mask(pd.Series(absent), axis=0)
        if kind_of(result) == "logical":
            return logical(numbers(result) == 1, absent | missing(result))
        return series(result).mask(absent)

    def looks_across_rows(self, node: Node, value: Any) -> bool:
        """Whether a row's value changes with the other rows, as that of x - x.mean() does."""
        if not calls_python(node) or len(self.data) < 4:
            return False
        rows = slice(1, min(len(self.data) // 2, _TRIAL_ROWS) + 1)
        try:
            part = Scope(self.model, self.data.iloc[rows]).variable(node)
        except SgdglmError:
            return True
        if np.ndim(value) == 2 or kind_of(value) in ("number", "logical"):
            return not np.allclose(numbers(part), numbers(value)[rows], 1e-9, 0, equal_nan=True)
        return list(map(str, series(part))) != list(map(str, series(value).iloc[rows]))


def _subject(node: Node) -> Node:
    """The argument that a transform works on."""
    if not node.args:
        raise SgdglmError("it takes one column")
    return next((a for a in node.args if a.kind == "keyword" and a.value == "x"), node.args[0])


def _for_python(value: Any, vector: bool = False) -> Any:
    """A value as numpy and pandas code expects it, and with no narrow type that could overflow."""
    if isinstance(value, Factor):
        return value.values
    if isinstance(value, pd.arrays.BooleanArray):
        value = value.to_numpy(dtype=bool, na_value=False)
    if isinstance(value, pd.Series) and value.dtype.kind in "fiu":
        whole = value.dtype.kind != "f" and not value.hasnans
        return value.astype("i8") if whole else pd.Series(numbers(value))
    if vector and isinstance(value, np.ndarray) and value.ndim == 1:
        return pd.Series(value)
    return value
