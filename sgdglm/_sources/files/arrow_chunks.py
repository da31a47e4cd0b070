"""Arrow tables gathered to a bounded size, and made into frames."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd
import pyarrow as pa

from sgdglm._design.reading.column_types import as_vector

# Large enough to hide the cost of a call, small beside any machine's memory.
CHUNK_BYTES = 32 << 20
# What Arrow spends on an array besides its values. It adds up over many tiny files.
_ARRAY_BYTES = 512


def gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join neighbours while they fit in a chunk. Nothing is copied."""
    held: list[pa.Table] = []
    total = 0
    for table in tables:
        if not table.num_columns:  # Joining these would lose their count of rows.
            yield table
            continue
        size = table.get_total_buffer_size() + _ARRAY_BYTES * table.num_columns
        size += 4 * len(table) * table.schema.types.count(pa.float32())  # they are read as float64
        if held and total + size > CHUNK_BYTES:
            yield pa.concat_tables(held)
            held, total = [], 0
        held.append(table)
        total += size
    if held:
        yield pa.concat_tables(held)


def to_frame(columns: Mapping[str, pa.Array | pa.ChunkedArray], rows: int) -> pd.DataFrame:
    """A frame over the arrays themselves where it can be, not over a copy."""
    vectors = {name: as_vector(name, values) for name, values in columns.items()}
    return pd.DataFrame(vectors, index=pd.RangeIndex(rows), copy=False)
