"""Plain columns of numbers or text, read straight from a frame's arrays.

Making a Series of each column would be most of a small fit. Whatever isn't plain gets None here,
and goes the general way, which gives plain columns the same values and codes.
"""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.evaluate import Scope
from sgdglm._design.levels import Levels
from sgdglm._design.syntax import Node
from sgdglm._kernels.codes import number_distinct, read_only, translate
from sgdglm._kernels.gather import READABLE

_PLAIN_FACTORS = ("C", "factor", "as.factor")
# The hash table has up to 2¹⁶ slots, which fit in a cache, and is at most a quarter full.
_MOST_BITS = 16


def stored_arrays(scope: Scope) -> Any:
    """A function from a node to the frame's own array, if the node is just a column."""
    data = scope.data
    places = {name: k for k, name in enumerate(data.columns.tolist())}
    # pandas has no public way to an array but through a Series.
    array_at = getattr(data, "_get_column_array", None)
    if array_at is None or len(places) < len(data.columns):
        places = {}

    def stored(node: Node) -> Any:
        is_stored = node.kind == "column" and node.value in places
        return (
            array_at(places[node.value]) if is_stored and node.value not in scope.arrays else None
        )

    return stored


def plain_numbers(array: Any) -> np.ndarray | None:
    if type(array) is not np.ndarray or array.dtype.kind not in "fiub":
        return None
    if array.dtype not in READABLE:
        return array.astype(float)
    view = array.view()
    view.flags.writeable = False  # it is the user's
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
        places, distinct = array.factorize()
        numbered = places.astype(np.int32), distinct.tolist()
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
    is_objects = array.dtype == object
    keys = np.frombuffer(array.tobytes(), np.intp) if is_objects else array
    bits = min(len(array).bit_length() + 2, _MOST_BITS)
    codes, firsts = np.empty(len(array), np.int32), np.empty(1 << (bits - 2), np.int64)
    count = number_distinct(read_only(keys, np.int64), bits, codes, firsts)
    return None if count < 0 else (codes, array[firsts[:count]].tolist())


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
