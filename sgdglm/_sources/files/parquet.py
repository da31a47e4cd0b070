"""Parquet files, streamed with one type for each column."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sgdglm._design.reading.column_types import as_vector, is_unordered_text
from sgdglm._design.reading.level_order import Orders, union
from sgdglm._errors import SgdglmError
from sgdglm._sources.files import arrow_chunks
from sgdglm._sources.files.arrow_chunks import gathered, to_frame
from sgdglm._sources.files.csv_types import merged_codes
from sgdglm._sources.files.partitions import key_cells, key_values
from sgdglm._sources.files.paths import DataFile, check_columns
from sgdglm._sources.pandas_notes import PandasNotes, pandas_notes
from sgdglm._sources.text_columns import ColumnUses

# Without a buffer for each column, Arrow loads a whole row group however few rows are asked for.
_BUFFER_BYTES = 64 << 10
# The rows from which the length of text is estimated.
_PROBE_ROWS = 1024
_NO_DICTIONARY = "Parquet keeps it only for text that is written as a dictionary"


@dataclass(frozen=True)
class _Target:
    """What a column becomes in every chunk. Only a categorical has `levels`, and a `dtype`."""

    type: pa.DataType
    levels: pa.Array | None = None
    dtype: pd.CategoricalDtype | None = None


class ParquetReader:
    """The Parquet side of a `FileStream`."""

    def __init__(self, files: list[DataFile]) -> None:
        self._files = files
        self._schemas: dict[pa.Schema, DataFile] = {}  # each schema, and the first file to have it
        for file in files:
            with _opened(file) as opened:
                schema = opened.schema_arrow
                notes = pandas_notes(schema, str(file))
                names = notes.named(schema.names)
            if file is files[0]:
                self._notes: PandasNotes = notes
                self.columns = list(dict.fromkeys([*names, *file.keys]))
                self.index_columns = notes.named(notes.index_columns)
                self._keys = {key for key in file.keys if key not in names}
            check_columns(files[0], self.columns, file, [*names, *file.keys])
            self._schemas.setdefault(schema.remove_metadata(), file)
        self._targets: dict[str, _Target] = {}
        self._key_values: dict[str, pa.Array] = {}

    def prepare(self, names: list[str], uses: ColumnUses) -> list[str]:
        """Settle the types, for which only categoricals are read. It gives any warnings."""
        for name in names:
            if name in self._targets:
                continue
            if name in self._keys and all(name in file.keys for file in self._files):
                self._targets[name] = self._key_target(name, name in uses.verbatim)
            else:
                to = self._common_type(name, name in uses.labels)
                self._targets[name] = self._stored_target(name, to)
        return [
            warning
            for name, values in self._key_values.items()
            if name in uses.labels
            for warning in merged_codes(name, key_cells(name, self._files), values)
        ]

    def frames(self, names: list[str]) -> Iterator[pd.DataFrame]:
        """Prepared columns, chunk by chunk."""
        dtypes = {name: dtype for name in names if (dtype := self._targets[name].dtype) is not None}
        for table in gathered(self._tables(names)):
            frame = to_frame({name: table[name] for name in names}, len(table))
            for name, dtype in dtypes.items():
                frame[name] = pd.Categorical.from_codes(frame[name], dtype=dtype)
            yield frame

    def close(self) -> None:
        """No file stays open between calls, but Arrow keeps freed memory that a fit could use."""
        pa.default_memory_pool().release_unused()

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        keys = self._key_values
        for k, file in enumerate(self._files):
            for table in _read(file, [name for name in names if name not in keys], len(names)):
                found = [
                    pa.repeat(keys[n][k], len(table)) if n in keys else table[n] for n in names
                ]
                columns = [
                    _converted(n, v, self._targets[n]) for n, v in zip(names, found, strict=True)
                ]
                yield pa.table(columns, names=names) if names else table

    def _common_type(self, name: str, is_label: bool) -> pa.DataType:
        """A type that holds every file's values. Times that are levels take the first's zone."""
        common, origin = pa.null(), self._files[0]
        for schema, file in self._schemas.items():
            if len(schema.get_all_field_indices(name)) != 1:
                raise SgdglmError(f"{file} must have exactly one column named {name!r}.")
            own = _widest(schema.field(name).type)
            if pa.types.is_nested(own):
                raise SgdglmError(f"Column {name!r} holds {own}, not one value in each row.")
            if is_label and getattr(own, "tz", None) and getattr(common, "tz", None):
                own = pa.timestamp(own.unit, common.tz)
            try:
                pair = [pa.schema({name: common}), pa.schema({name: own})]
                merged = pa.unify_schemas(pair, promote_options="permissive").field(0).type
            except pa.ArrowException as error:
                raise SgdglmError(
                    f"Column {name!r} is {common} in {origin}, but {own} in {file}."
                ) from error
            if merged != common:
                common, origin = merged, file
        return pa.float64() if common == pa.null() else common

    def _stored_target(self, name: str, to: pa.DataType) -> _Target:
        fields = [schema.field(name) for schema in self._schemas]
        coded = [f for f in fields if pa.types.is_dictionary(f.type) and not is_unordered_text(f)]
        # Arrow restores only categoricals of text; pandas' own note names the others.
        if not coded and name not in self._notes.categoricals:
            return _Target(to)
        ranked = coded[0].type.ordered if coded else self._notes.categoricals[name]
        levels, orders = pa.array([], to), Orders()
        for file in self._files:
            keeps_order = _has_dictionary(file, name)
            for values in (part for table in _read(file, [name], 1) for part in table[name].chunks):
                is_coded = pa.types.is_dictionary(values.type)
                own = _converted(name, values.dictionary if is_coded else values, _Target(to))
                own = own.unique().drop_null()
                levels = pa.concat_arrays([levels, own]).unique()
                if is_coded and keeps_order and len(own):
                    orders += Orders((_index(name, own),))
        return _categorical(name, levels, orders, ranked, _NO_DICTIONARY)

    def _key_target(self, name: str, verbatim: bool) -> _Target:
        values = key_values(name, self._files, verbatim, self._notes.columns.get(name))
        self._key_values[name] = values
        if name not in self._notes.categoricals:
            return _Target(values.type)
        levels, ranked = values.unique().drop_null(), self._notes.categoricals[name]
        return _categorical(name, levels, Orders(), ranked, "the folders' names don't keep it")


def _index(name: str, levels: pa.Array) -> pd.Index:
    return pd.Index(as_vector(name, levels))


def _categorical(name: str, levels: pa.Array, orders: Orders, ranked: bool, cause: str) -> _Target:
    """The target of a column with those levels. `cause` is why `orders` may lack some of them."""
    labels = _index(name, levels)
    if orders.lists and len(union(orders.lists)) == len(labels):
        order = orders.merged(ranked)
    else:
        order = orders.merged(ranked, cause, also=[labels])
    in_order = levels.take(labels.get_indexer(order))
    return _Target(levels.type, in_order, pd.CategoricalDtype(order, ranked))


def _has_dictionary(file: DataFile, name: str) -> bool:
    """Whether the column was written with dictionaries. If not, Arrow makes its own as it reads."""
    with _opened(file) as opened:
        metadata = opened.metadata
        index = [column.path for column in opened.schema].index(name)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return all(group.column(index).has_dictionary_page for group in groups if group.num_rows)


@contextmanager
def _opened(file: DataFile) -> Iterator[pq.ParquetFile]:
    options = {
        "buffer_size": _BUFFER_BYTES,
        "pre_buffer": False,
        "page_checksum_verification": True,
    }
    with file.reading():
        try:
            with pq.ParquetFile(file.path, **options) as opened:
                yield opened
        except SgdglmError:
            raise
        except (OSError, ValueError, LookupError, pa.ArrowException) as error:
            raise SgdglmError(f"Can't read {file} as Parquet: {error}") from error


def _read(file: DataFile, names: list[str], width: int) -> Iterator[pa.Table]:
    """At least one table, each about a chunk once it has `width` columns."""
    with _opened(file) as opened:
        schema, rows, found = opened.schema_arrow, opened.metadata.num_rows, 0
        row_bytes = 8 * max(width, 1)
        texts = [name for name in names if _widest(schema.field(name).type) == pa.large_string()]
        if texts and rows > _PROBE_ROWS:
            for probe in islice(opened.iter_batches(_PROBE_ROWS, columns=texts), 1):
                row_bytes += probe.nbytes // max(len(probe), 1)
        for batch in opened.iter_batches(arrow_chunks.CHUNK_BYTES // row_bytes + 1, columns=names):
            batch.validate(full=True)
            found += len(batch)
            yield pa.Table.from_batches([batch])
        if found != rows:
            raise ValueError(f"it says that it has {rows:,} rows, but has {found:,}.")
        if not rows:
            yield schema.empty_table().select(names)


def _widest(stored: pa.DataType) -> pa.DataType:
    """The type of this kind that files which differ can all be read as."""
    if pa.types.is_dictionary(stored):
        return _widest(stored.value_type)
    if pa.types.is_integer(stored) and stored != pa.uint64():
        return pa.int64()
    if pa.types.is_decimal(stored) and stored.scale != 0:  # a whole one may be a long ID
        return pa.float64()
    if stored in (pa.string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        return pa.large_string()
    return stored


def _converted(name: str, values: pa.ChunkedArray, target: _Target) -> pa.ChunkedArray:
    """The values in the target's type, or a categorical's codes."""
    if pa.types.is_decimal(values.type) and pa.types.is_floating(target.type):
        values = values.cast(pa.string())  # Arrow's direct cast is often a bit from the nearest
    try:
        values = values.cast(target.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise SgdglmError(f"Column {name!r} can't be read as {target.type}: {error}") from error
    return values if target.levels is None else pc.index_in(values, target.levels).fill_null(-1)
