"""A table of raw columns, and how it becomes a source for a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import pandas as pd

from sgdglm._design.basis import Basis
from sgdglm._design.chunk import Chunk, Survey
from sgdglm._design.coded import CodedRows
from sgdglm._design.evaluate import Scope, blaming
from sgdglm._design.extension import extended
from sgdglm._design.ids import Ids
from sgdglm._design.model import Model
from sgdglm._design.sketch import Sketch
from sgdglm._design.spec import Spec, specify
from sgdglm._design.syntax import Node
from sgdglm._design.values import kind_of
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._kernels.threads import serial_blas
from sgdglm._sources.source import Source, Store
from sgdglm._sources.text_columns import noting_text, relabelled

Coder = Callable[[Chunk], CodedRows]


class Table(Protocol):
    """The user's data: one pandas frame, or a sequence of them."""

    columns: list[str]
    index_columns: list[str]  # those that were a pandas frame's index, which `y ~ .` leaves out
    arrays: Mapping[str, Any]  # columns given beside the data; only a frame in memory has any
    in_memory: bool

    def prepare(self, model: Model, predicting: bool = False) -> None:
        """Hear which columns will be read, before any is."""

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Frames that have at least those columns, in order."""

    def fold(
        self, function: Callable[[Scope, int], Any], model: Model, columns: Sequence[str]
    ) -> Any:
        """The sum of function(scope, the chunk's number) over the chunks."""

    def read(self, model: Model, seed: int) -> tuple[Survey, Callable[[Coder], Store]]:
        """Read every chunk. The store can be made once the survey has settled the coding."""

    def close(self) -> None:
        """Free what `prepare` and `read` hold. The table can be used again."""


@dataclass(frozen=True)
class Opened:
    """A table's rows, read and coded for one model."""

    spec: Spec
    survey: Survey
    source: Source
    clusters: Ids | None  # the labels of the first cluster column
    sampled: tuple[str, ...]  # transforms that learnt from a sample of the rows


@contextmanager
def opened(
    table: Table, model: Model, seed: int = 0, extending: Spec | None = None
) -> Iterator[Opened]:
    """The model's rows, while the block lasts. Transforms learn what they don't yet know.

    `extending` is an earlier fit's specification, whose coding these rows then keep and add to.
    """
    store = None
    try:
        with serial_blas():
            table.prepare(model)
            model, sampled = _learn(table, model)
            numeric = [name for name in relabelled(model) if _is_numeric(table, model, name)]
            survey, make_store = table.read(model, seed)
            _check(survey, table)
            if extending is None:
                spec = specify(noting_text(model, survey, numeric), survey)
            else:
                spec = extended(extending, survey)
            clusters = spec.clusters[0] if spec.clusters else None
            layout = spec.layout
            store = make_store(spec.code)
            source = Source(store, survey.used, layout, Basis.identity(layout.size, layout.dense))
            yield Opened(spec, survey, source, clusters, sampled)
    finally:
        if store is not None:
            store.close()
        table.close()


def _is_numeric(table: Table, model: Model, name: str) -> bool:
    """Whether the column's first chunk holds numbers or booleans, or categories that are those."""
    column = Scope(model, next(table.chunks([name])), table.arrays).column(name)
    return kind_of(getattr(column.dtype, "categories", column)) in ("number", "logical")


def _sketch(node: Node, scope: Scope, number: int) -> Sketch:
    return scope.sketch(node, number)


def _learn(table: Table, model: Model) -> tuple[Model, tuple[str, ...]]:
    """As in R, a transform sees every row that has its column, whether or not the fit uses it."""
    model, sampled = replace(model, learnt=dict(model.learnt)), []
    for node in (part for tree in model.expressions() for part in tree.walk()):
        if node.kind != "transform" or node.text in model.learnt:
            continue
        sketch = table.fold(partial(_sketch, node), model, model.columns_to_learn(node))
        if sketch is None or sketch.count == 0:
            raise SgdglmError(f"No rows are left: {node.text!r} has no values.")
        with blaming(node):
            transform = Scope(model, pd.DataFrame()).transform(node)
            model.learnt[node.text] = transform.learn(sketch)
        if transform.needs_sample and sketch.is_partial:
            sampled.append(node.text)
    return model, tuple(sampled)


def dropped(survey: Survey) -> list[str]:
    """Why rows were left out, a phrase a cause."""
    by_column = ", ".join(f"{name}: {count:,}" for name, count in survey.missing.most_common(6))
    more = f", and {len(survey.missing) - 6:,} more columns" if len(survey.missing) > 6 else ""
    causes = {
        "outside the subset": survey.outside_subset,
        f"with missing values ({by_column}{more})": survey.incomplete,
        "of zero weight": survey.zero_weight,
    }
    return [f"{count:,} {cause}" for cause, count in causes.items() if count]


def _check(survey: Survey, table: Table) -> None:
    if survey.used == 0:
        why = "".join(f"; {cause}" for cause in dropped(survey))
        raise SgdglmError(
            f"No rows are left to fit: the data have {counted(survey.total, 'row')}{why}."
        )
    if survey.across_rows and not table.in_memory:
        raise SgdglmError(
            f"{listed(sorted(survey.across_rows))} depends on other rows than its own, so it can't "
            "be worked out chunk by chunk. Use mean(x), sd(x) or scale(x), or add it as a column."
        )
