"""Codes that differ as text but are one number, as the diagnoses 250.1 and 250.10 do."""

import pyarrow as pa
import pyarrow.compute as pc


class Spellings:
    """The distinct cells of a column, gathered chunk by chunk."""

    def __init__(self) -> None:
        self._parts = [pa.array([], pa.string())]

    def add(self, cells: pa.ChunkedArray) -> None:
        self._parts.append(cells.unique())
        # Merging only when the newer parts outweigh the first keeps the total work linear.
        if sum(map(len, self._parts[1:])) > len(self._parts[0]):
            self._parts = [self.distinct()]

    def distinct(self) -> pa.Array:
        return pa.chunked_array(self._parts).unique()


def merged_codes(name: str, cells: pa.Array, values: pa.Array) -> list[str]:
    """The warning, if two cells that differ were read as one number. `values` are the cells'."""
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return []
    pairs = pa.table({"value": values, "cell": pc.utf8_trim_whitespace(cells)}).drop_null()
    ends = pairs.group_by("value", use_threads=False).aggregate([("cell", "min"), ("cell", "max")])
    merged = ends.filter(pc.not_equal(ends["cell_min"], ends["cell_max"]))
    return [
        f"In column {name!r}, {pair['cell_min']!r} and {pair['cell_max']!r} are read as one "
        "number, and so as one level. If they are different codes, fit a frame that has them as "
        f"text, as pandas.read_csv gives with dtype={{{name!r}: str}}."
        for pair in merged.slice(0, 1).to_pylist()
    ]
