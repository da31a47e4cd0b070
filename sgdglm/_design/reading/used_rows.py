"""Which rows of a frame a model uses, and why it leaves the others out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import reduce

import numpy as np

from sgdglm._design import limits
from sgdglm._design.expressions.evaluate import Scope, calls_python
from sgdglm._design.expressions.values import missing
from sgdglm._design.formula.binding import FREQUENCIES, OFFSET, RESPONSE, WEIGHTS, columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.variables import Variables
from sgdglm._errors import SgdglmError, counted

# Functions that give NA on purpose.
_LEAVE_OUT = ("cut", "factor", "ordered", "as.logical")


def rows_to_use(
    scope: Scope, found: Variables, irregular: list[str], wanted: np.ndarray, predicting: bool
) -> tuple[np.ndarray, np.ndarray, Counter[str]]:
    """Masks of the `wanted` rows that are complete, and of those of them that have any weight.

    With them comes the count of incomplete rows by column. `irregular` are the variables that have
    a NaN or an infinity. A value that no model could use is an error.
    """
    gaps = {name: gap & wanted for name, gap in _gaps(found, irregular)}
    weightless = _weightless(found) if irregular else None
    if weightless is not None:
        gaps = {
            name: _excusing(weightless, gap, found.nodes[name], scope) for name, gap in gaps.items()
        }
    meant = {name for name in gaps if name in found.codes or _may_leave_out(found.nodes[name])}
    incomplete, causes = _incomplete_rows(scope, found.nodes, gaps, meant)
    kept = complete = wanted & ~incomplete
    for name in irregular:
        judged = complete if weightless is None else complete & ~weightless
        _refuse_infinite(found.nodes[name], _must_be_finite(name, found, predicting), judged)
    for name in found.arrays.keys() & (WEIGHTS, FREQUENCIES):
        kept = kept & _has_weight(found.nodes[name], found.arrays[name], complete)
    if FREQUENCIES in found.arrays:
        _check_frequencies(found.nodes[FREQUENCIES], found.arrays[FREQUENCIES][0][kept])
    if len(found.arrays.get(RESPONSE, ())) == 2:
        kept = _has_weight(found.nodes[RESPONSE], found.arrays[RESPONSE], kept)
    return complete, kept, causes


def _gaps(found: Variables, irregular: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The rows in which a variable is missing, for the variables that may have any."""
    for name, codes in found.codes.items():
        if codes.min(initial=0) < 0:
            yield name, codes < 0
    for name in irregular:
        yield name, reduce(np.logical_or, map(np.isnan, found.arrays[name]))


def _may_leave_out(node: Node) -> bool:
    """Whether it gives NA on purpose, as cut() does outside its breaks."""
    return any(
        (part.kind == "constant" and part.value.startswith(("NA", "NaN")))
        or (part.kind in ("function", "transform") and part.value in _LEAVE_OUT)
        for part in node.walk()
    )


def _weightless(found: Variables) -> np.ndarray | None:
    """The rows whose weight or frequency is zero, if the model has either."""
    zeros = [found.arrays[name][0] == 0 for name in (WEIGHTS, FREQUENCIES) if name in found.arrays]
    return reduce(np.logical_or, zeros) if zeros else None


def _excusing(weightless: np.ndarray, gap: np.ndarray, node: Node, scope: Scope) -> np.ndarray:
    """A variable's gaps, less any 0/0 in a row of no weight, which doesn't count."""
    absent = (missing(scope.column(name)) for name in columns_of(node))
    return gap & reduce(np.logical_or, absent, ~weightless)


def _must_be_finite(name: str, found: Variables, predicting: bool) -> tuple[np.ndarray, ...]:
    """The columns that must be finite. A prediction's offset may be log(0): no exposure."""
    if predicting and name.startswith(OFFSET):
        return (np.maximum(found.arrays[name][0], 0),)
    return found.arrays[name]


def _check_frequencies(node: Node, frequencies: np.ndarray) -> None:
    if (most := frequencies.max(initial=0)) > limits.FREQUENCY:
        raise SgdglmError(
            f"{node.text!r} repeats a row {most:g} times, past the limit of {limits.FREQUENCY:,}."
        )
    if len(broken := frequencies[frequencies % 1 != 0]):
        raise SgdglmError(
            f"freq_weights count rows, so they must be whole numbers, but {node.text!r} is not in "
            f"{counted(len(broken), 'row')}, such as {broken[0]:g}. For others, use weights=."
        )


def _incomplete_rows(
    scope: Scope,
    nodes: Mapping[str, Node],
    gaps: Mapping[str, np.ndarray],
    meant: Collection[str],
) -> tuple[np.ndarray, Counter[str]]:
    """The rows in any variable's `gaps`, and how many of them each column accounts for.

    A gap that no column explains is an error, except in the variables where one may be `meant`.
    """
    by_cause: dict[str, np.ndarray] = {}
    for name, gap in gaps.items():
        node, unexplained = nodes[name], gap
        for column in columns_of(node):
            absent = gap & missing(scope.column(column))
            by_cause[column] = absent | by_cause.get(column, False)
            unexplained = unexplained & ~absent
        if not unexplained.any():
            continue
        if name not in meant and not _may_make_gaps(node):
            raise SgdglmError(
                f"{node.text!r} is not a number in {counted(int(unexplained.sum()), 'row')} "
                "where its columns have values, as log(-1) and 0/0 are not."
            )
        by_cause[node.text] = unexplained
    incomplete = reduce(np.logical_or, by_cause.values(), np.zeros(len(scope.data), dtype=bool))
    return incomplete, +Counter({cause: int(rows.sum()) for cause, rows in by_cause.items()})


def _may_make_gaps(node: Node) -> bool:
    """Whether a NaN may be meant: the formula says NA, or uses the caller's values or code."""
    return calls_python(node) or any(p.kind == "context" or p.text == "NA" for p in node.walk())


def _refuse_infinite(node: Node, columns: tuple[np.ndarray, ...], kept: np.ndarray) -> None:
    if count := int((reduce(np.logical_or, map(np.isinf, columns)) & kept).sum()):
        raise SgdglmError(f"{node.text!r} is infinite in {counted(count, 'row')}.")


def _has_weight(node: Node, columns: tuple[np.ndarray, ...], kept: np.ndarray) -> np.ndarray:
    """The kept rows that have a positive weight, or any trials in cbind's two columns."""
    for column in columns:
        if len(negative := column[(column < 0) & kept]):
            raise SgdglmError(
                f"{node.text!r} must not be negative, but is in "
                f"{counted(len(negative), 'row')}, such as {negative[0]:g}."
            )
    return kept & reduce(np.logical_or, (column > 0 for column in columns))
