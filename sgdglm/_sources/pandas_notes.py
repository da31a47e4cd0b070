"""What pandas notes about a frame when it stores one in an Arrow table or a Parquet file."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sgdglm._errors import SgdglmError

# What pandas and Dask call an index that had no name.
_UNNAMED = ("__index_level_", "__null_dask_index__")


class PandasNotes(NamedTuple):
    """Empty for a table that pandas didn't write."""

    index_columns: list[str]  # the columns that were the frame's index
    columns: dict[str, dict[str, Any]]  # each column's record, which has its type
    categoricals: dict[str, bool]  # whether each categorical column is ordered

    @staticmethod
    def named(names: Iterable[str]) -> list[str]:
        """The columns that a formula may name."""
        return [name for name in names if not name.startswith(_UNNAMED)]


def pandas_notes(schema: Any, holder: str) -> PandasNotes:
    """The notes in an Arrow schema. `holder` is what an error calls the table."""
    try:
        notes = schema.pandas_metadata or {}
        columns = {str(note["name"]): dict(note) for note in notes.get("columns", [])}
        for note in columns.values():
            note["metadata"] = dict(note.get("metadata") or {})
        return PandasNotes(
            [name for name in notes.get("index_columns", []) if isinstance(name, str)],
            columns,
            {
                name: bool(note["metadata"]["ordered"])
                for name, note in columns.items()
                if note["pandas_type"] == "categorical"
            },
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SgdglmError(
            f"The metadata that pandas stored in {holder} are damaged "
            f"({type(error).__name__}: {error}). Write it again."
        ) from error
