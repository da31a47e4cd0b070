"""A smooth's knots and its centre. As in mgcv, they come from the rows that the fit uses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope, blaming
from sgdglm._design.expressions.sketch import SAMPLE_ROWS
from sgdglm._design.expressions.smooths import Smooth
from sgdglm._design.formula.binding import FREQUENCIES, Formula
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.chunk import Chunk, read_chunk
from sgdglm._errors import SgdglmError

Fold = Callable[[Callable[[Scope, int], Any]], Any]

# An odd multiplier, by which a value's bits give its place in a fixed random order.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class _Distinct:
    """A column's distinct values, or a sample of them with the least and the greatest."""

    values: np.ndarray
    counts: np.ndarray
    is_partial: bool = False

    @classmethod
    def of(cls, x: np.ndarray, counts: np.ndarray | None, is_partial: bool = False) -> "_Distinct":
        if counts is None:
            values, totals = np.unique(x, return_counts=True)
        else:
            values, which = np.unique(x, return_inverse=True)
            totals = np.bincount(which, counts)
        if len(values) <= SAMPLE_ROWS:
            return cls(values, totals, is_partial)
        keys = values.view(np.uint64) * _SCRAMBLE
        keys = (keys ^ (keys >> np.uint64(32))) * _SCRAMBLE
        keys[[0, -1]] = 0
        kept = keys < np.partition(keys, SAMPLE_ROWS)[SAMPLE_ROWS]
        return cls(values[kept], totals[kept], True)

    def __add__(self, other: "_Distinct") -> "_Distinct":
        both = np.r_[self.values, other.values], np.r_[self.counts, other.counts]
        return _Distinct.of(*both, self.is_partial or other.is_partial)


@dataclass(frozen=True, eq=False)
class _Seen:
    """Something of each smooth's column in some rows, and which variables are factors there."""

    by_smooth: dict[str, Any]
    factors: frozenset[str]

    def __add__(self, other: "_Seen") -> "_Seen":
        if not (self.by_smooth and other.by_smooth):
            return self if self.by_smooth else other
        sums = {name: own + other.by_smooth[name] for name, own in self.by_smooth.items()}
        return _Seen(sums, self.factors | other.factors)


def _used(chunk: Chunk, name: str) -> np.ndarray:
    column = chunk.numbers[name][0]
    return np.asarray(column if chunk.rows is None else column[chunk.rows], dtype=float)


def _look(bare: Formula, looks: Mapping[str, Callable[..., Any]], scope: Scope, _: int) -> _Seen:
    chunk = read_chunk(replace(scope, formula=bare))[0]
    if chunk.count == 0:
        return _Seen({}, frozenset())
    for name in looks:
        if len(chunk.numbers.get(name, ())) != 1:
            raise SgdglmError(
                f"{name} needs one column of numbers. To shrink a factor g, write (1 | g)."
            )
    counts = _used(chunk, FREQUENCIES) if FREQUENCIES in chunk.numbers else None
    found = {name: look(_used(chunk, name), counts) for name, look in looks.items()}
    return _Seen(found, frozenset(chunk.codes))


def _sums(smooth: Smooth, knots: np.ndarray, x: np.ndarray, counts: np.ndarray | None) -> Any:
    return smooth.sums(x, np.ones(len(x)) if counts is None else counts, knots)


def _subject(node: Node) -> Node:
    return next(part for part in node.args if part.kind != "keyword")


def learn_smooths(fold: Fold, formula: Formula) -> list[str]:
    """Add what the smooths need to `formula.learnt`. Gives those whose knots are from a sample."""
    nodes = {term[0]: formula.variables[term[0]] for term in formula.smooths}
    if all(node.text in formula.learnt for node in nodes.values()):
        return []
    smooths: dict[str, Smooth] = {}
    for name, node in nodes.items():
        with blaming(node):
            smooths[name] = cast(Smooth, Scope(formula, pd.DataFrame()).transform(node).learn)
    subjects = {name: _subject(node) for name, node in nodes.items()}
    bare = replace(formula, variables=formula.variables | subjects)
    seen: _Seen | None = fold(partial(_look, bare, dict.fromkeys(nodes, _Distinct.of)))
    if seen is None or not seen.by_smooth:
        raise SgdglmError(f"No rows are left to fit, so {next(iter(nodes))} has no values.")
    knots, sums, sampled = {}, {}, {}
    for name, distinct in seen.by_smooth.items():
        with blaming(nodes[name]):
            knots[name] = smooths[name].knots(distinct.values)
        if distinct.is_partial:
            sampled[name] = partial(_sums, smooths[name], knots[name])
        else:
            sums[name] = smooths[name].sums(distinct.values, distinct.counts, knots[name])
    if sampled:
        sums |= fold(partial(_look, bare, sampled)).by_smooth
    for name, *by in formula.smooths:
        centre = sums[name] if seen.factors.issuperset(by) else None
        formula.learnt[nodes[name].text] = smooths[name].state(knots[name], centre)
    return list(sampled)
