"""Tables in memory. From polars, Arrow or a dict, only the columns used are converted to pandas."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.values import aligned, unlabelled
from sgdglm._design.formula.binding import Formula
from sgdglm._design.reading.chunk import Scan
from sgdglm._design.reading.column_types import as_vector, is_a, is_unordered_text
from sgdglm._errors import SgdglmError, unknown
from sgdglm._sources.memory import MemoryTable
from sgdglm._sources.pandas_notes import pandas_notes
from sgdglm._sources.source import Store
from sgdglm._sources.table import Coder
from sgdglm._sources.text_columns import retyped


def is_columnar(data: Any) -> bool:
    is_arrow = is_a(data, "pyarrow", "Table", "RecordBatch")
    return is_arrow or isinstance(data, Mapping) or is_a(data, "polars", "DataFrame", "LazyFrame")


class Columns:
    """A table in memory from any library, as columns by name."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.index_names: list[str] = []  # the columns that were a pandas frame's index
        if is_a(data, "pyarrow", "Table", "RecordBatch"):
            notes = pandas_notes(data.schema, "the Arrow table")
            labels, self.index_names = (
                notes.named(data.schema.names),
                notes.named(notes.index_columns),
            )
        else:
            labels = list(data) if hasattr(data, "keys") else data.collect_schema().names()
        self.names = [str(label) for label in labels]
        self._labels = dict(zip(self.names, labels, strict=True))
        self._counts = Counter(self.names)

    def collected(self, names: Sequence[str] | None = None) -> "Columns":
        """The same table, after running the query of a lazy one for those columns."""
        if not is_a(self._data, "polars", "LazyFrame"):
            return self
        import polars as pl

        chosen = pl.nth([self.names.index(name) for name in names or self.names])
        try:
            return Columns(self._data.select(chosen).collect())
        except (pl.exceptions.PolarsError, OSError) as error:
            raise SgdglmError(f"The lazy frame's query failed: {error}") from error

    def index(self) -> pd.Index:
        """The rows' labels, which are their numbers unless pandas holds them."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.index
        if isinstance(self._data, Mapping):
            return self.frame([]).index if self.names else pd.RangeIndex(0)
        return pd.RangeIndex(len(self._data))

    def vector(self, name: str, rows: int | None = None) -> Any:
        """One column as pandas holds it. It must have `rows` values, if that is given."""
        if self._counts[name] > 1:
            raise SgdglmError(f"The data have more than one column named {name!r}.")
        values = as_vector(name, self._data[self._labels[name]])
        if np.ndim(values) != 1:
            raise SgdglmError(f"Column {name!r} must be a vector, with one value in each row.")
        if rows is not None and len(values) != rows:
            raise SgdglmError(f"Column {name!r} has {len(values):,} values for {rows:,} rows.")
        is_arrow = is_a(self._data, "pyarrow", "Table", "RecordBatch")
        if is_arrow and is_unordered_text(self._data.schema.field(name)):
            return np.asarray(values, dtype=object)
        return values

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        for name in names:
            if name not in self._labels:
                raise unknown("column", name, self.names)
        names = list(dict.fromkeys(names or self.names[:1]))  # some column must give the length
        table = self.collected(names)
        columns = {name: table.vector(name) for name in names}
        for name, values in columns.items():
            if len(values) != len(columns[names[0]]):
                raise SgdglmError(
                    f"Column {name!r} has {len(values):,} values, but {names[0]!r} has "
                    f"{len(columns[names[0]]):,}."
                )
        labelled = [name for name in names if isinstance(columns[name], pd.Series)]
        index: Any = columns[labelled[0]].index if labelled else None
        for name in labelled:
            own = columns[name].index
            same = own.equals(index) or (
                own.is_unique and own.sort_values().equals(index.sort_values())
            )
            if not same or (len(labelled) < len(names) and not own.equals(index)):
                raise SgdglmError(
                    f"Columns {labelled[0]!r} and {name!r} are Series with different indexes. Give "
                    "their .to_numpy() to match them by position, or a DataFrame of them."
                )
        return pd.DataFrame(columns, index, copy=False)

    def has_labels(self, names: Sequence[str]) -> bool:
        """Whether the frame of these columns has labels of its own, as a dict of Series does."""
        given = (self._data[self._labels[name]] for name in names)
        return isinstance(self._data, Mapping) and any(isinstance(v, pd.Series) for v in given)


class PandasTable(MemoryTable):
    """A pandas frame, with the values that were given beside it matched to its rows."""

    def __init__(self, data: pd.DataFrame, arrays: Mapping[str, Any]) -> None:
        roles = {name: name.strip("()") for name in arrays}
        super().__init__(
            data, {n: aligned(as_vector(r, arrays[n]), data.index, r) for n, r in roles.items()}
        )
        self.index_columns: list[str] = []


class ColumnarTable:
    """A `PandasTable` of the columns that `prepare` was told of."""

    in_memory = True
    arrays: Mapping[str, Any]

    def __init__(self, data: Any, arrays: Mapping[str, Any], types: Mapping[str, str]) -> None:
        self._table, self._given, self._types = Columns(data), arrays, types
        self.columns = [*self._table.names, *arrays]
        self.index_columns = self._table.index_names
        self.close()

    def prepare(self, formula: Formula, predicting: bool = False) -> None:
        used = [name for name in formula.columns(predicting) if name not in self._given]
        # New data may have a column for a vector that the formula took from the caller.
        used += [name for name in formula.context if name in self._table.names]
        frame, given = retyped(self._table.frame(used), self._types), self._given
        if not self._table.has_labels(used):
            refuse_shuffled_series(formula, frame)
            given = {name: unlabelled(v, len(frame), name.strip("()")) for name, v in given.items()}
        self._memory = PandasTable(frame, given)
        self.arrays = self._memory.arrays

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        if set(columns) <= set(self._memory.columns) and len(self._memory.data.columns):
            return self._memory.chunks(columns)
        return iter([self._table.frame([name for name in columns if name not in self._given])])

    def fold(
        self, function: Callable[[Scope, int], Any], formula: Formula, columns: Sequence[str]
    ) -> Any:
        return self._memory.fold(function, formula, columns)

    def read(self, formula: Formula, seed: int) -> tuple[Scan, Callable[[Coder], Store]]:
        return self._memory.read(formula, seed)

    def close(self) -> None:
        self._memory = PandasTable(pd.DataFrame(), {})
        self.arrays = {}


def refuse_shuffled_series(formula: Formula, frame: pd.DataFrame) -> None:
    """For rows with no labels of their own, a Series in the formula can't be matched by label."""
    for name, value in formula.context.items():
        if name not in frame.columns:
            unlabelled(value, len(frame), name)
