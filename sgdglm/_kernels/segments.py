"""Where a design's values lie in memory, for a segment of rows that fits in the cache.

If the segment's rows are neighbours in a float64 column, that column is read where it lies.
Anything else is first gathered into scratch space.
"""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sgdglm._kernels.gather import INT64, is_plain, load, multiply
from sgdglm._kernels.jit import compact, piece

# A segment has at most this many rows, a page of memory in each column.
LONGEST = 512
# Fewer neighbours than the first of these are gathered, the second many at a time.
_SHORTEST, _GATHERED = 24, 256
# Space for up to this many columns, 4 MB, is kept for the next call.
_KEPT_COLUMNS = 1000
# numba would compile a callee once more for a plain 0.
START: Any = np.int64(0)


class Recipe(NamedTuple):
    """How to make a design's columns from a frame's own. Kernels take it as a plain tuple."""

    table: np.ndarray  # see gather.address_table
    products: np.ndarray  # this and those from `one_hot_products` on are the fields of a Layout
    center: np.ndarray
    scale: np.ndarray
    codes: np.ndarray
    one_hot_products: np.ndarray
    one_hot_factors: np.ndarray
    one_hot_strides: np.ndarray
    one_hot_tables: np.ndarray
    one_hot_starts: np.ndarray


class Space(NamedTuple):
    """What `locate` fills for a segment, and room to work in. Kernels take it as a plain tuple."""

    addresses: np.ndarray  # of each dense column's values, padded to a multiple of four
    entries: np.ndarray  # each row's column in each block, plus one; see one_hot.py
    values: np.ndarray  # and its value there
    scratch: np.ndarray  # for the dense columns that are gathered
    by_row: np.ndarray
    by_column: np.ndarray


@lru_cache(maxsize=16)
def _space(d: int, k: int, _thread: int) -> tuple[np.ndarray, ...]:
    padded, one_hots = -(-d // 4) * 4, (np.empty((k, LONGEST), np.uint32), np.empty((k, LONGEST)))
    work = np.empty((d, LONGEST + 8)), np.empty((9, LONGEST)), np.empty((4, padded))
    return tuple(Space(np.empty(padded, np.int64), *one_hots, *work))


def space_for(dense: int, one_hots: int) -> tuple[np.ndarray, ...]:
    """This thread's `Space` for so many dense columns and one-hot blocks. It is kept for reuse."""
    make = _space if dense <= _KEPT_COLUMNS else _space.__wrapped__
    return make(dense, one_hots, threading.get_ident())


@piece
def _product(table: Any, factors: Any, rows: np.ndarray, neighbours: bool, out: np.ndarray) -> None:
    """`multiply`, with short cuts for ones and for a run of integers."""
    c = factors[0]
    if c < 0:
        for i in range(len(rows)):
            out[i] = 1.0
    elif neighbours and factors[1] < 0 and table[c, 2] == INT64 and table[c, 1] == 8:
        start = table[c, 0] + 8 * rows[0]
        for i in range(len(rows)):
            out[i] = load(start, i, np.int64)
    else:
        multiply(table, factors, rows, 0.0, 1.0, out)


@piece
def _locate_one_hots(recipe: Any, rows: np.ndarray, neighbours: bool, space: Any) -> None:
    compact()
    table, _, _, _, codes, products, factors, strides, tables, starts = recipe
    for s in range(len(factors)):
        cells, out = tables[starts[s] :], space[1][s]
        _product(table, products[s], rows, neighbours, space[2][s])
        if neighbours and factors[s, 1] < 0:
            own = codes[factors[s, 0]][rows[0] :]
            for i in range(len(rows)):
                out[i] = cells[np.uint32(own[i])] + 1
            continue
        for i in range(len(rows)):
            out[i] = 0
        for k in range(factors.shape[1]):
            if factors[s, k] >= 0:
                own, stride = codes[factors[s, k]], strides[s, k]
                for i in range(len(rows)):
                    out[i] += stride * own[np.uintp(rows[i])]
        for i in range(len(rows)):
            out[i] = cells[out[i]] + 1


@piece
def locate(recipe: Any, rows: np.ndarray, first: int, space: Any) -> int:
    """Fill `space` for the segment that starts at rows[first], and give its length."""
    compact()
    table, products, addresses, scratch = recipe[0], recipe[1], space[0], space[3]
    rows, m = rows[first:], 1
    while m < min(len(rows), LONGEST) and rows[m] == rows[0] + m:
        m += 1
    neighbours = m >= min(_SHORTEST, len(rows))
    rows = rows[: m if neighbours else _GATHERED]
    for j in range(len(products)):
        if neighbours and is_plain(table, products, j):
            addresses[j] = table[products[j, 0], 0] + 8 * rows[0]
        else:
            _product(table, products[j], rows, neighbours, scratch[j])
            addresses[j] = scratch[j].ctypes.data
    for j in range(len(products), len(addresses)):
        addresses[j] = addresses[0]
    _locate_one_hots(recipe, rows, neighbours, space)
    return len(rows)
