"""Frames that arrive one after another, kept in a temporary file so that they can be read again.

Every column is kept, since `update` may ask for one that the first formula didn't use. Columns are
pickled, because that holds any of pandas' types and needs no other library.
"""

import pickle
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.values import kind_of
from sgdglm._design.limits import has_long
from sgdglm._design.reading.column_types import no_dates, plain
from sgdglm._design.reading.level_order import Orders
from sgdglm._errors import SgdglmError, unknown
from sgdglm._sources.columnar import Columns
from sgdglm._sources.files.spill import Placement, SpillFile
from sgdglm._sources.text_columns import NO_USES, ColumnUses

# Small frames are gathered, and large ones cut, into chunks of about this size.
CHUNK_BYTES = 32 << 20
# What pandas spends on a piece of a column besides its values. It adds up over many tiny frames.
_PIECE_BYTES = 1024
_KINDS = {"number": "numbers", "logical": "true and false", "factor": "categories", "date": "dates"}


@dataclass
class _ColumnHistory:
    """What one column has held in the frames so far. A frame with only gaps says nothing."""

    name: str
    frames: int = 0  # how many frames had it
    examples: dict[str, pd.Series] = field(default_factory=dict)  # one value of each dtype
    kinds: dict[str, int] = field(default_factory=dict)  # the first frame to hold each kind
    orders: Orders = field(default_factory=Orders)  # of the frames in which it was a Categorical
    is_label: bool = False  # whether a model uses its values as levels
    blank: bool = False  # whether some frame had only gaps
    long: bool = False  # whether it had integers that a float would round
    fault: str | None = None  # why it can't be used. That is an error only if the model uses it.

    def note(self, column: pd.Series, present: np.ndarray, frame: int) -> None:
        if isinstance(column.dtype, pd.CategoricalDtype):
            self.orders += Orders((column.cat.categories,))
        self.long = self.long or (column.dtype.kind in "iu" and has_long(column))
        example = column.take([present.argmax()]).reset_index(drop=True)
        self.examples.setdefault(str(column.dtype), example)
        self.kinds.setdefault(kind_of(example), frame)

    def dtype(self, factor: bool) -> Any:
        """The type that the column would have had if the frames had come as one."""
        if self.fault:
            raise SgdglmError(self.fault)
        if len(self.kinds) > 1 and set(self.kinds) != {"text", "factor"}:
            held = [f"{_KINDS.get(kind, kind)} in frame {k:,}" for kind, k in self.kinds.items()]
            raise SgdglmError(
                f"Column {self.name!r} holds {held[0]}, but {held[1]}. Give it one type in all of "
                "them, as with dtype= in pandas' readers."
            )
        if set(self.kinds) == {"factor"}:
            ranked = self.examples["category"].cat.ordered
            return pd.CategoricalDtype(self.orders.merged(ranked), ranked)
        types = [example.dtype for example in self.examples.values()]
        if self.is_label and types and all(isinstance(each, pd.DatetimeTZDtype) for each in types):
            finest = min(types, key=lambda each: np.timedelta64(1, each.unit))
            return pd.DatetimeTZDtype(finest.unit, types[0].tz)  # so that an instant has one name
        joined = pd.concat(self.examples.values() or [pd.Series([np.nan])], ignore_index=True)
        if self.blank:  # it must be able to hold a gap
            joined = (joined.convert_dtypes() if self.long else joined).reindex([0, -1])
        if self.long and factor and joined.dtype.kind == "f":
            raise SgdglmError(
                f"Column {self.name!r} holds long IDs, which some frames have rounded to floats. "
                f"Read it with dtype={{{self.name!r}: 'Int64'}}, which can hold a missing value."
            )
        return joined.dtype

    def restore_type(self, chunk: pd.DataFrame) -> None:
        """Where a chunk has only gaps among Python objects, give them a type for their kind."""
        if self.blank and chunk[self.name].dtype == object and not chunk[self.name].count():
            if "date" in self.kinds:
                chunk[self.name] = no_dates(len(chunk))
            elif "text" in self.kinds:
                chunk[self.name] = chunk[self.name].astype("string")


class SpooledFrames:
    """Frames on disk, read as a `FileStream` is. They go on `discard`, or with this object."""

    def __init__(self) -> None:
        self.columns: list[str] = []
        self.index_columns: list[str] = []
        self.warnings: list[str] = []
        self.had_files = False  # whether some of the frames were read from paths
        self._spill = SpillFile()
        self.discard = weakref.finalize(self, self._spill.close)
        self._history: dict[str, _ColumnHistory] = {}
        self._given = self._filled = 0  # the frames so far, and those of them that had rows
        self._labelled = False  # whether any frame had an index other than 0, 1, 2, …
        # Pickled pieces by column, under None for the index: those in hand, and those written.
        self._pieces: dict[str | None, list[bytes]] = {}
        self._bytes = 0
        self._chunks: list[tuple[list[str | None], Placement]] = []

    def add(self, data: Any) -> None:
        """Keep one frame. It is copied at once, so the caller may fill it again."""
        frame = Columns(data).collected()
        self._given += 1
        if not self._filled:  # an empty frame's columns count only if no frame has rows
            self.columns, self.index_columns = [], frame.index_names
        self.columns = list(dict.fromkeys([*self.columns, *frame.names]))
        if not len(index := frame.index()):
            return
        self._filled += 1
        self._labelled |= index.name is not None or not index.equals(pd.RangeIndex(len(index)))
        columns = {
            name: self._column(frame, name, len(index)) for name in dict.fromkeys(frame.names)
        }
        step = 1 + CHUNK_BYTES // (8 * len(columns) + 8)
        for start in range(0, len(index), step):
            rows = slice(start, start + step)
            self._hold(None, index[rows])
            for name, column in columns.items():
                self._hold(name, None if column is None else column.iloc[rows])
            if self._bytes >= CHUNK_BYTES:
                self.flush()

    def _column(self, frame: Columns, name: str, rows: int) -> pd.Series | None:
        """None stands for a column with no values."""
        history = self._history.setdefault(name, _ColumnHistory(name))
        history.frames += 1
        try:
            column = plain(pd.Series(frame.vector(name, rows), name=name).reset_index(drop=True))
        except SgdglmError as error:
            history.fault = str(error)
            return None
        if not (present := column.notna().to_numpy()).any():
            history.blank = True
            return None
        history.note(column, present, self._given)
        return column

    def _hold(self, name: str | None, piece: Any) -> None:
        try:
            pickled = pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            fault = f"Can't keep {name or 'the index'!r} in a temporary file: {error}."
            if name is None:
                raise SgdglmError(fault) from error
            self._history[name].fault = fault
            return
        self._pieces.setdefault(name, []).append(pickled)
        self._bytes += len(pickled) + _PIECE_BYTES

    def flush(self) -> None:
        """Write the pieces in hand as one chunk."""
        if self._pieces:
            arrays = (np.frombuffer(pickle.dumps(each), np.uint8) for each in self._pieces.values())
            self._chunks.append((list(self._pieces), self._spill.add(arrays)))
        self._pieces, self._bytes = {}, 0

    def prepare(self, columns: Sequence[str], uses: ColumnUses = NO_USES) -> None:
        """Raise if a column can't be read as one type."""
        for name in columns:
            if name not in self.columns:
                raise unknown("column", name, self.columns)
            history = self._history.setdefault(name, _ColumnHistory(name))
            if history.frames < self._filled:
                raise SgdglmError(
                    f"Only {history.frames:,} of the {self._filled:,} frames have {name!r}."
                )
            history.is_label |= name in uses.labels
            history.dtype(factor=name in uses.factors)

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """At least one frame. Rows keep their labels, unless each frame numbered its own from 0."""
        self.prepare(columns)
        dtypes = {name: self._history[name].dtype(factor=False) for name in columns}
        start = 0
        for names, placement in self._chunks:
            frame = _joined(dict(zip(names, self._spill.view(placement), strict=True)), dtypes)
            for name in dtypes:
                self._history[name].restore_type(frame)
            if not self._labelled:
                frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            yield frame
        if not self._chunks:
            yield pd.DataFrame(columns=list(dtypes), dtype=float)

    def check_unchanged(self) -> None:
        """Nothing else can write to the file."""

    def close(self) -> None:
        """The rows stay, since they can't be had again."""


def _joined(stored: dict[str | None, np.ndarray], dtypes: dict[str, Any]) -> pd.DataFrame:
    def pieces(name: str | None) -> list[Any]:
        return [pickle.loads(piece) for piece in pickle.loads(stored[name].data)]

    labels, columns = pieces(None), {}
    for name, dtype in dtypes.items():
        pairs = zip(pieces(name), labels, strict=True)
        columns[name] = pd.concat([_as(dtype, p, len(own)) for p, own in pairs], ignore_index=True)
    index = labels[0].append(labels[1:])
    frame = pd.DataFrame(columns, pd.RangeIndex(len(index)), copy=False)
    frame.index = index
    return frame


def _as(dtype: Any, piece: pd.Series | None, rows: int) -> pd.Series:
    if piece is None:
        return pd.Series(index=pd.RangeIndex(rows), dtype=dtype)
    if isinstance(dtype, pd.CategoricalDtype):  # astype would keep the piece's own order
        return piece.cat.set_categories(dtype.categories, ordered=dtype.ordered)
    return piece.astype(dtype)
