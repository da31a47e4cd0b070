"""Work out a bound expression on the rows of one data frame."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.expressions.contrasts import call_contrast
from sgdglm._design.expressions.decimals import as_written, is_float32
from sgdglm._design.expressions.functions import CONSTANTS, FUNCTIONS
from sgdglm._design.expressions.operators import OPERATORS, is_long
from sgdglm._design.expressions.sketch import Sketch
from sgdglm._design.expressions.text import as_python_text
from sgdglm._design.expressions.transforms import TRANSFORMS, Transform
from sgdglm._design.expressions.values import (
    Factor,
    aligned,
    kind_of,
    logical,
    missing,
    numbers,
    series,
)
from sgdglm._design.formula.binding import Formula, columns_of
from sgdglm._design.formula.syntax import COMPARISONS, Node
from sgdglm._errors import SgdglmError, unknown

# Python functions that are there to deal with missing values, and so may return something for them.
_HANDLE_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}

# Operators and functions whose result jumps at a threshold, which a float32 must not miss.
_STEPS = {*COMPARISONS, "%in%", "not in", "%%", "%/%", "cut", "sign", "round", "signif", "floor"}
_STEPS |= {"ceiling", "trunc", "as.integer", "np.floor", "np.ceil", "np.trunc", "np.rint"}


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
    """Evaluates a formula's expressions on one frame. `arrays` are columns given beside it."""

    formula: Formula
    data: pd.DataFrame
    arrays: Mapping[str, Any] = field(default_factory=dict)
    decimal: bool = False  # whether float32 values are read as the decimals that they stand for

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
        if self.decimal:
            value = self._evaluate(node)
            is_leaf = (
                node.kind in ("column", "context", "literal") or node.text in self.formula.learnt
            )
            return _as_written(value) if is_leaf else value
        return self._for(node)._evaluate(node)

    def _for(self, node: Node) -> "Scope":
        """The scope in which to work out a node: a decimal one, if it tests a float32 column."""
        name = node.args[0].value if node.kind == "call" else node.value
        if self.decimal or not node.args:
            return self
        by_row = node.kind == "call" and isinstance(self.formula.context.get(name), np.ufunc)
        may_jump = name in _STEPS or (node.kind == "call" and not by_row)
        if may_jump and any(is_float32(self.column(column)) for column in columns_of(node)):
            return replace(self, decimal=True)
        return self

    def _evaluate(self, node: Node) -> Any:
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
            if node.value in ("c", "cbind"):  # where a name is only a label, and order counts
                args = tuple(part.args[0] if part.kind == "keyword" else part for part in args)
            positional, named = self.arguments(args)
            older = self.formula.python_text and node.value == "as.character"
            return _call_as_r(as_python_text if older else FUNCTIONS[node.value], positional, named)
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
        """One of the caller's objects that the formula names."""
        if name not in self.formula.context:
            raise SgdglmError(f"{name!r} is not defined")
        value = self.formula.context[name]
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
        return _call_as_r(TRANSFORMS[node.value], positional, named)

    def transformed(self, node: Node) -> Any:
        transform, state = self.transform(node), self.formula.learnt[node.text]
        if transform.apply is None:
            return state
        value = transform.apply(self.subject(node), state)
        return (
            value.iloc[:, 1:]
            if transform.spans_intercept and self.formula.spans_constant
            else value
        )

    def reads_rows(self, node: Node) -> bool:
        """Whether it has a column in it, other than under a summary such as mean(x)."""
        return node.kind == "column" or (
            node.text not in self.formula.learnt and any(map(self.reads_rows, node.args))
        )

    def subject(self, node: Node) -> np.ndarray:
        """The column that a transform works on."""
        x = numbers(self.evaluate(_subject(node)))
        if x.ndim != 1:
            raise SgdglmError("it takes one column")
        return x

    def sketch(self, node: Node, seed: int) -> Sketch:
        """What a transform needs to know of these rows."""
        counts = None
        if (frequencies := self.formula.frequencies) is not None:
            with blaming(frequencies):
                counts = numbers(self.variable(frequencies))
        with blaming(node):
            transform, x = self.transform(node), self._for(node).subject(node)
            # An infinite value or a bad count is reported later, if the fit uses its row.
            known = np.isfinite(x)
            if counts is not None:
                known &= (counts >= 1) & (counts <= limits.FREQUENCY)
                counts = counts[known]
            sample_seed = seed if transform.needs_sample else None
            return Sketch.of(x[known], transform.degree, sample_seed, counts)

    def call(self, node: Node) -> Any:
        """Call Python. The result is missing where its inputs are: NaN > 1 is not False."""
        function = self.evaluate(node.args[0])
        positional, named = self.arguments(node.args[1:])
        if isinstance(function, type) and node.text.startswith("contr."):
            return call_contrast(function, positional, named)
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


def _subject(node: Node) -> Node:
    """The argument that a transform works on."""
    if not node.args:
        raise SgdglmError("it takes one column")
    return next((a for a in node.args if a.kind == "keyword" and a.value == "x"), node.args[0])


def _call_as_r(function: Callable[..., Any], positional: list[Any], named: dict[str, Any]) -> Any:
    """R matches named arguments first, even by the start of a name, and then the rest in order."""
    if not named:
        return function(*positional)
    parameters = inspect.signature(function).parameters.values()
    known = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    matched = {}
    for key, value in named.items():
        longer = [name for name in known if name.startswith(key)]
        name = longer[0] if key not in known and len(longer) == 1 else key
        if name not in known and all(p.kind != p.VAR_KEYWORD for p in parameters):
            raise unknown("argument", key, [name.strip("_").replace("_", ".") for name in known])
        matched[name] = value
    if any(p.kind == p.VAR_POSITIONAL for p in parameters):
        return function(*positional, **matched)
    free = [
        p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD and p.name not in matched
    ]
    if len(positional) > len(free):
        raise SgdglmError("it has too many arguments")
    return function(**dict(zip(free, positional, strict=False)), **matched)


def _as_written(value: Any) -> Any:
    is_float = isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", "") == "f"
    if isinstance(value, list):
        return list(map(_as_written, value))
    if not is_float:
        return value
    written = as_written(numbers(value))
    return pd.Series(written, value.index) if isinstance(value, pd.Series) else written[()]


def _for_python(value: Any, vector: bool = False) -> Any:
    """A value as numpy and pandas code expects it, and with no narrow type that could overflow."""
    if isinstance(value, Factor):
        return value.values
    if isinstance(value, pd.arrays.BooleanArray):
        value = value.to_numpy(dtype=bool, na_value=False)
    if isinstance(value, pd.Series) and value.dtype.kind in "fiu":
        if is_long(value):
            return value
        whole = value.dtype.kind != "f" and not value.hasnans
        return value.astype("i8") if whole else pd.Series(numbers(value))
    if vector and isinstance(value, np.ndarray) and value.ndim == 1:
        return pd.Series(value)
    return value
