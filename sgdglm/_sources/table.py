"""A table of raw columns, and how it becomes a source for a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import pandas as pd

from sgdglm._design.coding.extension import extended
from sgdglm._design.coding.spec import Spec, specify
from sgdglm._design.expressions.evaluate import Scope, blaming
from sgdglm._design.expressions.sketch import Sketch
from sgdglm._design.expressions.values import kind_of
from sgdglm._design.formula.binding import Formula
from sgdglm._design.formula.shrunk import is_smooth
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk, Scan
from sgdglm._design.reading.ids import Ids
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._kernels.threads import serial_blas
from sgdglm._sources.smooths import learn_smooths
from sgdglm._sources.source import Source, Store
from sgdglm._sources.text_columns import noting_text, relabelled

Coder = Callable[[Chunk], CodedRows]


class Table(Protocol):
    """The user's data: one pandas frame, or a sequence of them."""

    columns: list[str]
    index_columns: list[str]  # those that were a pandas frame's index, which `y ~ .` leaves out
    arrays: Mapping[str, Any]  # columns given beside the data; only a frame in memory has any
    in_memory: bool

    def prepare(self, formula: Formula, predicting: bool = False) -> None:
        """Hear which columns will be read, before any is."""

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Frames that have at least those columns, in order."""

    def fold(
        self, function: Callable[[Scope, int], Any], formula: Formula, columns: Sequence[str]
    ) -> Any:
        """The sum of function(scope, the chunk's number) over the chunks."""

    def read(self, formula: Formula, seed: int) -> tuple[Scan, Callable[[Coder], Store]]:
        """Read every chunk. The store can be made once the scan has settled the coding."""

    def close(self) -> None:
        """Free what `prepare` and `read` hold. The table can be used again."""


@dataclass(frozen=True)
class Opened:
    """A table's rows, read and coded for one model."""

    spec: Spec
    scan: Scan
    source: Source
    clusters: Ids | None  # the labels of the first cluster column
    sampled: tuple[str, ...]  # transforms that learnt from a sample of the rows


@contextmanager
def opened(
    table: Table, formula: Formula, seed: int = 0, extending: Spec | None = None
) -> Iterator[Opened]:
    """The model's rows, while the block lasts. Transforms learn what they don't yet know.

    `extending` is an earlier fit's specification, whose coding these rows then keep and add to.
    """
    store = None
    try:
        with serial_blas():
            table.prepare(formula)
            formula, sampled = _learn(table, formula)
            numeric = [name for name in relabelled(formula) if _is_numeric(table, formula, name)]
            scan, make_store = table.read(formula, seed)
            _check(scan, table)
            if extending is None:
                spec = specify(noting_text(formula, scan, numeric), scan)
            else:
                spec = extended(extending, scan)
            clusters = spec.clusters[0] if spec.clusters else None
            layout = spec.layout
            store = make_store((spec.first_stage or spec).code)
            source = Source(store, scan.used, layout, Basis.identity(layout.size, layout.dense))
            yield Opened(spec, scan, source, clusters, sampled)
    finally:
        if store is not None:
            store.close()
        table.close()


def _is_numeric(table: Table, formula: Formula, name: str) -> bool:
    """Whether the column's first chunk holds numbers or booleans, or categories that are those."""
    column = Scope(formula, next(table.chunks([name])), table.arrays).column(name)
    return kind_of(getattr(column.dtype, "categories", column)) in ("number", "logical")


def _sketch(node: Node, scope: Scope, number: int) -> Sketch:
    return scope.sketch(node, number)


def _learn(table: Table, formula: Formula) -> tuple[Formula, tuple[str, ...]]:
    """As in R, a transform sees every row that has its column, whether or not the fit uses it."""
    formula, sampled = replace(formula, learnt=dict(formula.learnt)), []
    for node in (part for tree in formula.expressions() for part in tree.walk()):
        if node.kind != "transform" or node.text in formula.learnt or is_smooth(node):
            continue
        sketch = table.fold(partial(_sketch, node), formula, formula.columns_to_learn(node))
        if sketch is None or sketch.count == 0:
            raise SgdglmError(f"No rows are left: {node.text!r} has no values.")
        with blaming(node):
            transform = Scope(formula, pd.DataFrame()).transform(node)
            assert callable(transform.learn)
            formula.learnt[node.text] = transform.learn(sketch)
        if transform.needs_sample and sketch.is_partial:
            sampled.append(node.text)
    if formula.smooths:
        sampled += learn_smooths(lambda look: table.fold(look, formula, formula.columns()), formula)
    return formula, tuple(sampled)


class Dropped(NamedTuple):
    """Rows that were left out for one cause."""

    rows: int
    cause: str

    def __str__(self) -> str:
        return f"{self.rows:,} {self.cause}"


def dropped(scan: Scan) -> list[Dropped]:
    by_column = ", ".join(f"{name}: {count:,}" for name, count in scan.missing.most_common(6))
    more = f", and {len(scan.missing) - 6:,} more columns" if len(scan.missing) > 6 else ""
    causes = {
        "outside the subset": scan.outside_subset,
        f"with missing values ({by_column}{more})": scan.incomplete,
        "of zero weight": scan.zero_weight,
    }
    return [Dropped(count, cause) for cause, count in causes.items() if count]


def _check(scan: Scan, table: Table) -> None:
    if scan.used == 0:
        why = "".join(f"; {cause}" for cause in dropped(scan))
        raise SgdglmError(
            f"No rows are left to fit: the data have {counted(scan.total, 'row')}{why}."
        )
    if scan.across_rows and not table.in_memory:
        raise SgdglmError(
            f"{listed(sorted(scan.across_rows))} depends on other rows than its own, so it can't "
            "be worked out chunk by chunk. Use mean(x), sd(x) or scale(x), or add it as a column."
        )
