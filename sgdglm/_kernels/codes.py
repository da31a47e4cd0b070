"""Loops over a factor's integer codes, each of which NumPy would need several passes for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sgdglm._kernels.jit import kernel
from sgdglm._kernels.threads import in_parallel, shares

_THREAD_ROWS = 50_000  # with fewer, handing a column to another thread costs more than it saves
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, which scatters keys that are close together


def read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    """The array in the one form that these kernels take, so that each is compiled once."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


@kernel
def number_distinct(keys: np.ndarray, bits: int, codes: np.ndarray, firsts: np.ndarray) -> int:
    """Number the keys in order of first use, and note the row of each first use.

    Returns how many there are, or −1 if `firsts` is too short. It must be under 2^bits long.
    """
    numbers, held = np.full(1 << bits, -1, np.int32), np.empty(1 << bits, np.int64)
    count, last = 0, np.uint64((1 << bits) - 1)
    for i in range(len(keys)):
        entry = (np.uint64(keys[i]) * _GOLDEN) >> np.uint64(64 - bits)
        while numbers[entry] >= 0 and held[entry] != keys[i]:
            entry = (entry + np.uint64(1)) & last
        if numbers[entry] < 0:
            if count == len(firsts):
                return -1
            numbers[entry], held[entry], firsts[count] = count, keys[i], i
            count += 1
        codes[i] = numbers[entry]
    return count


@kernel
def pack_short_texts(starts: np.ndarray, letters: np.ndarray, keys: np.ndarray) -> bool:
    """Each text's length and bytes as one integer. False if any has over seven bytes."""
    for i in range(len(keys)):
        key = starts[i + 1] - starts[i]
        if key > 7:
            return False
        for k in range(starts[i], starts[i + 1]):
            key = key << 8 | letters[np.uintp(k)]
        keys[i] = key
    return True


@kernel
def translate(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """out = table[codes]. The code −1, for a missing value, takes the table's last entry."""
    for i in range(len(codes)):
        out[i] = table[codes[i]]


@kernel
def mark_present(codes: np.ndarray, kept: np.ndarray, present: np.ndarray) -> None:
    for i in range(len(codes)):
        if kept[i]:
            present[codes[i]] = True


@kernel
def ordered_sum(column: np.ndarray, kept: np.ndarray) -> float:
    """A sum over the kept rows that depends on their order, and in which nothing cancels."""
    total, step = 0.0, 1 / max(len(column) - 1, 1)
    for i in range(len(column)):
        if kept[i]:
            total += (1 + i * step) * (column[i] + 2 * abs(column[i]))
    return total


def each_column(function: Callable[[Any], Any], columns: Sequence[Any], rows: int) -> list[Any]:
    """[function(column) for column in columns], on threads if there are rows enough."""
    parts = shares(len(columns), 1 + _THREAD_ROWS // max(rows, 1))
    results = in_parallel(lambda part: list(map(function, columns[part])), parts)
    return [result for part in results for result in part]
