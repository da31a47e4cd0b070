"""From whatever the user passed as data to a table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from sgdglm._design.values import aligned
from sgdglm._errors import SgdglmError
from sgdglm._sources.memory import MemoryTable
from sgdglm._sources.table import Table


def as_table(
    data: Any, arrays: Mapping[str, Any], read_options: Mapping[str, Any] | None = None
) -> Table:
    """`arrays` are weights, an offset and so on that were given as values and not by name."""
    if read_options is not None:
        raise SgdglmError("read_options is for CSV files, but the data are not a path.")
    if not isinstance(data, pd.DataFrame):
        raise SgdglmError(f"data must be a data frame; got {type(data).__name__}.")
    return MemoryTable(data, beside(data, arrays))


def beside(data: pd.DataFrame, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {name: aligned(array, data.index, name.strip("()")) for name, array in arrays.items()}
