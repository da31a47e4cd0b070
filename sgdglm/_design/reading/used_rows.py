"""Which rows of a frame a model uses, and why it leaves the others out."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np

from sgdglm._design.expressions.evaluate import Scope, calls_python
from sgdglm._design.expressions.values import missing
from sgdglm._design.formula.binding import columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import SgdglmError, counted


def incomplete_rows(
    scope: Scope,
    nodes: Mapping[str, Node],
    gaps: Mapping[str, np.ndarray],
    factors: Collection[str],
) -> tuple[np.ndarray, Counter[str]]:
    """The rows in any variable's `gaps`, and how many of them each column accounts for."""
    by_cause: dict[str, np.ndarray] = {}
    for name, gap in gaps.items():
        node, unexplained = nodes[name], gap
        for column in columns_of(node):
            absent = gap & missing(scope.column(column))
            by_cause[column] = absent | by_cause.get(column, False)
            unexplained = unexplained & ~absent
        if not unexplained.any():
            continue
        if name not in factors and not _may_make_gaps(node):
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


def refuse_infinite(node: Node, columns: tuple[np.ndarray, ...], kept: np.ndarray) -> None:
    if count := int((reduce(np.logical_or, map(np.isinf, columns)) & kept).sum()):
        raise SgdglmError(f"{node.text!r} is infinite in {counted(count, 'row')}.")


def has_weight(node: Node, columns: tuple[np.ndarray, ...], kept: np.ndarray) -> np.ndarray:
    """The kept rows that have a positive weight, or any trials in cbind's two columns."""
    for column in columns:
        if len(negative := column[(column < 0) & kept]):
            raise SgdglmError(
                f"{node.text!r} must not be negative, but is in "
                f"{counted(len(negative), 'row')}, such as {negative[0]:g}."
            )
    return kept & reduce(np.logical_or, (column > 0 for column in columns))
