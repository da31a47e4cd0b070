"""Plain columns of numbers or text, read straight from a frame's arrays.

Making a Series of each column would be most of a small fit. Whatever isn't plain gets None here,
and goes the general way, which gives plain columns the same values and codes.
"""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.syntax import Node
from sgdglm._design.reading.levels import Levels
from sgdglm._kernels.codes import number_distinct, pack_short_texts, read_only, translate
from sgdglm._kernels.gather import READABLE

_PLAIN_FACTORS = ("C", "factor", "as.factor")
# The hash table has up to 2¹⁶ slots, which fit in a cache, and is at most a quarter full.
_MOST_BITS = 16
_PACKING_ROWS = 10_000  # with fewer, Arrow's own hashing is as quick


def stored_arrays(scope: Scope, nodes: Mapping[str, Node]) -> dict[str, Any]:
    """The frame's own array for each node that is just a column."""
    columns = scope.data.columns.tolist()
    places = dict(zip(columns, range(len(columns)), strict=True))
    # pandas has no public way to an array but through a Series.
    array_at = getattr(scope.data, "_get_column_array", None)
    if array_at is None or len(places) < len(columns):
        return {}
    return {
        name: array_at(places[node.value])
        for name, node in nodes.items()
        if node.kind == "column" and node.value in places and node.value not in scope.arrays
    }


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
    if type(array) is np.ndarray and (array.dtype == object or array.dtype.kind == "i"):
        numbered = _numbered(array)
    elif isinstance(getattr(array, "dtype", None), pd.StringDtype):
        numbered = _numbered_strings(array)
    else:
        return None
    if numbered is None or not numbered[1]:
        return None
    codes, items = numbered
    if array.dtype.kind == "i":
        return codes, Levels(pd.Index(items))
    return _merged_text(codes, items)


def _numbered(array: np.ndarray) -> tuple[np.ndarray, list[Any]] | None:
    """Strings read from a file are mostly shared, and an address is quicker to hash than text."""
    keys = array = np.ascontiguousarray(array)
    if array.dtype == object and len(array):
        addresses: Any = (ctypes.c_ssize_t * len(array)).from_address(array.ctypes.data)
        keys = np.frombuffer(addresses, np.intp)
    return _by_key(array, keys)


def _by_key(array: Any, keys: np.ndarray) -> tuple[np.ndarray, list[Any]] | None:
    """Codes, and the array's item for each. None if there are too many for the hash table."""
    bits = min(len(keys).bit_length() + 2, _MOST_BITS)
    codes, firsts = np.empty(len(keys), np.int32), np.empty(1 << (bits - 2), np.int64)
    count = number_distinct(read_only(keys, np.int64), bits, codes, firsts)
    return None if count < 0 else (codes, array[firsts[:count]].tolist())


def _numbered_strings(array: Any) -> tuple[np.ndarray, list[Any]] | None:
    """pandas' own strings. In Arrow's memory, labels of up to seven bytes are their own keys."""
    if array.dtype.storage == "pyarrow" and len(array) >= _PACKING_ROWS:
        texts, keys = array.__arrow_array__(), np.empty(len(array), np.int64)
        if str(texts.type) == "large_string" and not texts.null_count:
            ends = np.cumsum([len(part) for part in texts.chunks])
            if all(map(_pack, texts.chunks, np.split(keys, ends[:-1]))):
                return _by_key(array, keys)
    places, distinct = array.factorize()
    return places.astype(np.int32), distinct.tolist()


def _pack(texts: Any, keys: np.ndarray) -> bool:
    _, offsets, letters = texts.buffers()
    if len(texts) == 0 or letters is None:
        return len(texts) == 0
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    letters = read_only(np.frombuffer(letters, np.uint8), np.uint8)
    return pack_short_texts(read_only(starts, np.int64), letters, keys)


def _merged_text(codes: np.ndarray, items: list[Any]) -> tuple[np.ndarray, Levels] | None:
    """Equal strings get one code, and missing values −1."""
    texts: dict[str, int] = {}
    table = []
    for item in items:
        if type(item) is str:
            table.append(texts.setdefault(item, len(texts)))
        elif item is None or (type(item) is float and item != item):
            table.append(-1)
        else:
            return None
    if not texts:
        return None
    if len(texts) < len(items):
        translate(read_only(codes, np.int32), np.array([*table, -1], np.int32), codes)
    return codes, Levels(pd.Index(np.array(list(texts), dtype=object), dtype=object, copy=False))
