"""Arrow tables gathered to a bounded size, and their columns as pandas holds them."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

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
        if held and total + size > CHUNK_BYTES:
            yield pa.concat_tables(held)
            held, total = [], 0
        held.append(table)
        total += size
    if held:
        yield pa.concat_tables(held)


def to_pandas(values: pa.Array | pa.ChunkedArray, missing: bool) -> Any:
    """One column's values. `missing` says whether any chunk of it has a gap."""
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_boolean(values.type) and missing:
        return pd.BooleanDtype().__from_arrow__(values)
    return values.to_pandas(date_as_object=False).array


def to_frame(columns: dict[str, Any], rows: int) -> pd.DataFrame:
    """A frame over the arrays themselves, not over a copy."""
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)
