"""Parquet files, streamed with one type for each column."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sgdglm._errors import SgdglmError
from sgdglm._sources.files import arrow_chunks
from sgdglm._sources.files.arrow_chunks import gathered, to_frame, to_pandas
from sgdglm._sources.files.csv_types import Column
from sgdglm._sources.files.paths import Part, check_columns

# Without a buffer for each column, Arrow loads a whole row group however few rows are asked for.
_BUFFER_BYTES = 64 << 10
# The rows from which the length of text is estimated.
_PROBE_ROWS = 1024


@dataclass(frozen=True)
class _Target:
    """What a column becomes in every chunk."""

    type: pa.DataType
    missing: bool = False
    levels: pa.Array | None = None
    ordered: bool = False


class ParquetReader:
    """The Parquet side of a `FileStream`."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._schemas: dict[pa.Schema, Part] = {}
        for part in parts:
            with _opened(part) as file:
                schema = file.schema_arrow
            names = [name for name in schema.names if not name.startswith("__index_level_")]
            if part is parts[0]:
                self.columns = list(dict.fromkeys([*names, *part.keys]))
                self._keys = {key for key in part.keys if key not in names}
                # Arrow restores only categoricals of text; pandas' own note names the others.
                notes = (schema.pandas_metadata or {}).get("columns", [])
                self._categorical = {
                    note["name"]: note["metadata"]["ordered"]
                    for note in notes
                    if note["pandas_type"] == "categorical"
                }
            check_columns(parts[0], self.columns, part, [*names, *part.keys])
            self._schemas.setdefault(schema.remove_metadata(), part)
        self._targets: dict[str, _Target] = {}
        self._key_values: dict[str, pa.Array] = {}

    def prepare(self, names: list[str], text: Collection[str], verbatim: Collection[str]) -> None:
        """Settle the types. Only categoricals, and files with no statistics, are read for it."""
        new = [name for name in names if name not in self._targets]
        types = {name: self._common_type(name) for name in new if name not in self._keys}
        gaps = self._with_gaps(
            [name for name, to in types.items() if pa.types.is_integer(to) or to == pa.bool_()]
        )
        for name in new:
            if name in self._keys:
                self._targets[name] = self._key_target(name, name in verbatim)
            elif target := self._categorical_target(name, types[name]):
                self._targets[name] = target
            elif name in gaps and pa.types.is_integer(types[name]):
                self._targets[name] = _Target(pa.float64())
            else:
                self._targets[name] = _Target(types[name], name in gaps)

    def frames(self, names: list[str]) -> Iterator[pd.DataFrame]:
        """Prepared columns, chunk by chunk."""
        dtypes = {
            name: pd.CategoricalDtype(to_pandas(target.levels, False), target.ordered)
            for name in names
            if (target := self._targets[name]).levels is not None
        }
        for table in gathered(self._tables(names)):
            columns = {name: to_pandas(table[name], self._targets[name].missing) for name in names}
            for name, dtype in dtypes.items():
                columns[name] = pd.Categorical.from_codes(columns[name], dtype=dtype)
            yield to_frame(columns, len(table))

    def close(self) -> None:
        """No file stays open between calls."""

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        stored = [name for name in names if name not in self._keys]
        for i, part in enumerate(self._parts):
            for table in _read(part, stored, len(names)):
                columns = [
                    pa.repeat(self._key_values[name][i], len(table))
                    if name in self._keys
                    else _converted(name, table[name], self._targets[name])
                    for name in names
                ]
                yield pa.table(columns, names=names) if names else table

    def _common_type(self, name: str) -> pa.DataType:
        common, origin = pa.null(), self._parts[0]
        for schema, part in self._schemas.items():
            if len(schema.get_all_field_indices(name)) != 1:
                raise SgdglmError(f"{part.path} must have exactly one column named {name!r}.")
            own = _plain(schema.field(name).type)
            if pa.types.is_nested(own):
                raise SgdglmError(f"Column {name!r} holds {own}, not one value in each row.")
            try:
                pair = [pa.schema({name: common}), pa.schema({name: own})]
                merged = pa.unify_schemas(pair, promote_options="permissive").field(0).type
            except pa.ArrowException as error:
                raise SgdglmError(
                    f"Column {name!r} is {common} in {origin.path}, but {own} in {part.path}."
                ) from error
            if merged != common:
                common, origin = merged, part
        return pa.float64() if common == pa.null() else common

    def _with_gaps(self, names: list[str]) -> set[str]:
        """Those of the columns that have a missing value anywhere."""
        gaps: set[str] = set()
        for part in self._parts if names else ():
            with _opened(part) as file:
                meta = file.metadata
            position = {meta.schema.column(j).path: j for j in range(meta.num_columns)}
            groups = [meta.row_group(i) for i in range(meta.num_row_groups)]
            for name in set(names) - gaps:
                stats = [group.column(position[name]).statistics for group in groups]
                if all(stat is not None and stat.has_null_count for stat in stats):
                    counts = (stat.null_count for stat in stats)
                else:
                    counts = (table[name].null_count for table in _read(part, [name], 1))
                if any(counts):
                    gaps.add(name)
        return gaps

    def _categorical_target(self, name: str, to: pa.DataType) -> _Target | None:
        stored = [schema.field(name).type for schema in self._schemas]
        coded = [each for each in stored if pa.types.is_dictionary(each)]
        if not coded and name not in self._categorical:
            return None
        levels = pa.array([], to)
        for part in self._parts:
            for table in _read(part, [name], 1):
                for values in table[name].chunks:
                    own = values.dictionary if pa.types.is_dictionary(values.type) else values
                    own = own.cast(to).unique().drop_null()
                    # A list that holds all the levels so far is the better witness of their order.
                    fuller = len(own) > len(levels) and not pc.is_in(levels, own).false_count
                    levels = own if fuller else pa.concat_arrays([levels, own]).unique()
        if coded:
            return _Target(to, levels=levels, ordered=coded[0].ordered)
        return _Target(to, levels=levels.sort(), ordered=self._categorical[name])

    def _key_target(self, name: str, verbatim: bool) -> _Target:
        column = Column(name, factor=True, verbatim=verbatim)
        cells = pa.array([part.keys[name] for part in self._parts])
        column.read(cells)
        to = column.settle(".")
        self._key_values[name] = column.read(cells).cast(to)
        return _Target(to, column.missing)


@contextmanager
def _opened(part: Part) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(part.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise SgdglmError(f"Can't read {part.path} as Parquet: {error}") from error


def _read(part: Part, names: list[str], width: int) -> Iterator[pa.Table]:
    """At least one table, each about a chunk once it has `width` columns."""
    with _opened(part) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        if not rows:
            yield schema.empty_table().select(names)
            return
        row_bytes = 8 * max(width, 1)
        texts = [name for name in names if _plain(schema.field(name).type) == pa.large_string()]
        if texts and rows > _PROBE_ROWS:
            probe = next(file.iter_batches(_PROBE_ROWS, columns=texts))
            row_bytes += probe.nbytes // len(probe)
        for batch in file.iter_batches(arrow_chunks.CHUNK_BYTES // row_bytes + 1, columns=names):
            yield pa.Table.from_batches([batch])


def _plain(stored: pa.DataType) -> pa.DataType:
    """The widest type of the same kind."""
    if pa.types.is_dictionary(stored):
        return _plain(stored.value_type)
    if pa.types.is_integer(stored) and stored != pa.uint64():
        return pa.int64()
    if pa.types.is_floating(stored) or pa.types.is_decimal(stored):
        return pa.float64()
    if stored in (pa.string(), pa.string_view(), pa.binary(), pa.large_binary()):
        return pa.large_string()
    return stored


def _converted(name: str, values: pa.ChunkedArray, target: _Target) -> pa.ChunkedArray:
    """The values in the target's type, or a categorical's codes."""
    if pa.types.is_decimal(values.type):
        # Arrow's direct cast is often one bit away from the nearest float.
        values = values.cast(pa.string())
    try:
        values = values.cast(target.type)
    except pa.ArrowInvalid as error:
        raise SgdglmError(f"Column {name!r} can't be read as {target.type}: {error}") from error
    return values if target.levels is None else pc.index_in(values, target.levels).fill_null(-1)
