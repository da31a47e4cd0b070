"""A fast path for variables that are just a column of numbers or text, or factor() of one.

Whatever isn't plain gets None here, and goes through the general evaluation of expressions, which
gives plain columns the same values and codes.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.levels import Levels
from sgdglm._kernels.codes import number_distinct, pack_short_texts, read_only, translate
from sgdglm._kernels.gather import READABLE

_PLAIN_FACTORS = ("C", "factor", "as.factor")
# The hash table has up to 2¹⁶ entries, which fit in a cache, and is at most a quarter full.
_MOST_BITS = 16
_PACKING_ROWS = 10_000  # with fewer, Arrow's own hashing is as quick
_SHORTEST_RUN = 16  # fewer columns are as quick to take one by one


def stored_arrays(scope: Scope, nodes: Mapping[str, Node]) -> dict[str, Any]:
    """The frame's own array for each node that is just a column."""
    data = scope.data
    if not data.columns.is_unique:
        return {}
    known = set(data.columns.tolist()) - scope.arrays.keys()
    columns = {
        name: n.value for name, n in nodes.items() if n.kind == "column" and n.value in known
    }
    predictors = {column for name, column in columns.items() if name in scope.formula.variables}
    found = dict(_side_by_side(data, predictors)) if len(predictors) >= _SHORTEST_RUN else {}
    return {name: found[c] if c in found else _array(data[c]) for name, c in columns.items()}


def _side_by_side(data: pd.DataFrame, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The runs of wanted columns that pandas holds in one matrix. A Series for each is slow."""
    names, stop = data.columns.tolist(), 0
    kinds = zip(map(wanted.__contains__, names), data.dtypes.tolist(), strict=True)
    for (is_wanted, dtype), run in groupby(kinds):
        start, stop = stop, stop + len(list(run))
        if not is_wanted or stop - start < _SHORTEST_RUN or not isinstance(dtype, np.dtype):
            continue
        first, last = (_array(data[names[k]]) for k in (start, stop - 1))
        if dtype not in READABLE or first.base is None or first.base is not last.base:
            continue
        part = data.iloc[:, start:stop]
        # Columns that lie apart would be copied, so one row is tried first.
        if np.may_share_memory(part.iloc[:1].to_numpy(), first):
            yield from zip(names[start:stop], part.to_numpy().T, strict=True)


def _array(column: pd.Series) -> Any:
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def plain_numbers(array: Any) -> np.ndarray | None:
    if type(array) is not np.ndarray or array.dtype.kind not in "fiub":
        return None
    if array.dtype not in READABLE:
        return array.astype(float)
    view = array.view()
    view.setflags(write=False)  # it is the user's
    return view


def factor_subject(node: Node) -> Node:
    """The g of factor(g); any other node as it is."""
    is_plain = node.kind == "function" and node.value in _PLAIN_FACTORS and len(node.args) == 1
    return node.args[0] if is_plain else node


def plain_factor(array: Any) -> tuple[np.ndarray, Levels] | None:
    """What `levels.encode` gives for a column of text or of integers."""
    if type(array) is np.ndarray and array.dtype.kind == "i":
        numbered = _by_key(array, array)
    elif type(array) is np.ndarray and array.dtype == object:
        numbered = _numbered_objects(array)
    elif isinstance(getattr(array, "dtype", None), pd.StringDtype):
        numbered = _numbered_strings(array)
    else:
        return None
    if numbered is None or not numbered[1]:
        return None
    codes, items = numbered
    if array.dtype.kind == "i":
        return codes, Levels(pd.Index(items))
    is_text = all(type(item) is str for item in items)
    return (codes, Levels(pd.Index(items, dtype=object))) if is_text else None


def _factorized(array: Any) -> tuple[np.ndarray, list[Any]] | None:
    try:
        codes, distinct = pd.factorize(array)
    except TypeError:  # cells that are lists, which the general evaluation refuses by name
        return None
    return codes.astype(np.int32), distinct.tolist()


def _numbered_objects(array: np.ndarray) -> tuple[np.ndarray, list[Any]] | None:
    """Rows mostly share a few string objects, so they are grouped by identity before by text."""
    identities = np.frombuffer(array.tobytes(), np.intp)  # what id() gives, for every row at once
    if (by_identity := _by_key(array, identities)) is None:
        return _factorized(array)
    codes, objects = by_identity
    if (by_text := _factorized(np.fromiter(objects, object))) is None:
        return None
    if len(by_text[1]) < len(objects):
        translate(read_only(codes, np.int32), by_text[0], codes)
    return codes, by_text[1]


def _by_key(array: Any, keys: np.ndarray) -> tuple[np.ndarray, list[Any]] | None:
    """Codes, and the array's item for each. None if there are too many for the hash table."""
    bits = min(len(keys).bit_length() + 2, _MOST_BITS)
    codes, firsts = np.empty(len(keys), np.int32), np.empty(1 << (bits - 2), np.int64)
    count = number_distinct(read_only(keys, np.int64), bits, codes, firsts)
    return None if count < 0 else (codes, array[firsts[:count]].tolist())


def _numbered_strings(array: Any) -> tuple[np.ndarray, list[Any]] | None:
    """pandas' own strings. In Arrow's memory, labels of up to seven bytes are their own keys."""
    if array.dtype.storage == "pyarrow" and len(array) >= _PACKING_ROWS:
        import pyarrow as pa

        texts, keys = pa.table({"": pa.array(array)}).column(0), np.empty(len(array), np.int64)
        if str(texts.type) == "large_string" and not texts.null_count:
            ends = np.cumsum([len(part) for part in texts.chunks])
            if all(map(_pack, texts.chunks, np.split(keys, ends[:-1]))):
                return _by_key(array, keys)
    return _factorized(array)


def _pack(texts: Any, keys: np.ndarray) -> bool:
    _, offsets, letters = texts.buffers()
    if len(texts) == 0 or letters is None:
        return len(texts) == 0
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    letters = read_only(np.frombuffer(letters, np.uint8), np.uint8)
    return pack_short_texts(read_only(starts, np.int64), letters, keys)
