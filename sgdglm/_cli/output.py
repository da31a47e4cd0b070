"""The files that the command writes."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from sgdglm._errors import SgdglmError
from sgdglm._results.atomic import replacing
from sgdglm._sources.files.paths import find_parts

# A spreadsheet takes a cell that starts like this for a formula, unless it is a plain number.
_FORMULA = r"^(?![-+]?\d+([.,]\d+)?([eE][-+]?\d+)?\Z)(?=[\t\r]|\s*[-+=@])"


def check_not_input(output: str, data: Any, *others: str) -> None:
    target = Path(output).expanduser()
    inputs = [Path(part.path) for part in find_parts(data)] + [Path(o).expanduser() for o in others]
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise SgdglmError(f"{output!r} is one of the inputs. Write to another file.")


def write_table(path: str, chunks: Iterable[pd.DataFrame]) -> None:
    """Write all the chunks, or leave the path as it was."""
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(Path(path).suffix.lower())
    if write is None:
        raise SgdglmError(f"The output's name must end in .csv or .parquet; got {path!r}.")
    with replacing(path) as temporary:
        write(temporary, chunks)


def _write_csv(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, chunk in enumerate(chunks):
            header = number == 0 and _as_text(pd.Series(chunk.columns)).tolist()
            cells = pd.DataFrame({name: _as_text(column) for name, column in chunk.items()})
            # With this ending, a cell that holds either of its characters is quoted.
            cells.to_csv(file, header=header, index=False, lineterminator="\r\n")


def _as_text(column: pd.Series) -> pd.Series:
    """An apostrophe in front keeps a spreadsheet from running a cell."""
    if column.dtype.kind in "fiubmM":
        return column
    return column.astype("string[python]").str.replace(_FORMULA, "'", regex=True)


def _write_parquet(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            # A first chunk with no text in a column of text must not settle its type as null.
            blank = [name for name, c in chunk.items() if c.dtype == object and c.isna().all()]
            chunk = chunk.astype(dict.fromkeys(blank, "string"))
            table = pa.Table.from_pandas(chunk, preserve_index=False)
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))
