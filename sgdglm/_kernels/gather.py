"""Read rows out of a data frame's own columns, which are never copied whole.

A kernel can't take thousands of arrays cheaply, so it takes a table of their addresses.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sgdglm._kernels.jit import compact, inlined, kernel, piece, reinterpreted, wide_vectors

# The types that are read in place. Any other is converted first.
READABLE = {np.dtype(code): kind for kind, code in enumerate(["f8", "f4", "i8", "i1", "?"])}
_FLOAT64, _FLOAT32, INT64 = range(3)
LINE = 8  # doubles in a cache line
# `gather_rows` copies so many rows at a time that their lines stay in the cache until full. It
# asks for what is this many bytes ahead, in the columns that it reads and the row that it writes.
_TILE, _READ_AHEAD, _WRITE_AHEAD = 1024, 512, 128


def address_table(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Each column's address, stride and type. The caller keeps the columns alive."""
    table = [(c.ctypes.data, c.strides[0], READABLE[c.dtype]) for c in columns]
    return np.array(table, dtype=np.int64).reshape(-1, 3)


@intrinsic
def load(_: Any, address: Any, index: Any, dtype: Any) -> Any:
    """((dtype *) address)[index]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        start = builder.inttoptr(arguments[0], pointer)
        return builder.load(builder.gep(start, [arguments[1]]), align=1)

    return dtype.instance_type(types.int64, types.int64, dtype), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pointer = ir.IntType(32), context.get_value_type(types.voidptr)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        reading, nearness, data = word(0), word(2), word(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), reading, nearness, data])

    return types.void(types.int64), generate


@inlined
def _value(address: int, kind: int) -> float:
    if kind == _FLOAT64:
        return load(address, 0, np.float64)
    if kind == _FLOAT32:
        return load(address, 0, np.float32)
    if kind == INT64:
        return load(address, 0, np.int64)
    return load(address, 0, np.int8)


@inlined
def is_plain(table: np.ndarray, products: np.ndarray, j: int) -> bool:
    """Whether design column j is one column of doubles that lie side by side."""
    c = products[j, 0]
    return c >= 0 and products[j, 1] < 0 and table[c, 2] == _FLOAT64 and table[c, 1] == 8


@kernel
def gather(
    table: np.ndarray,
    products: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[j] = (the product of the columns products[j] − center[j]) / scale[j], at sorted rows.

    `products` is padded with −1, and the empty product is the intercept. The processor can't guess
    a jump from column to column, so while one is read the same rows of the next are asked for.
    """
    m, d = len(rows), len(products)
    in_runs = _in_runs(rows)
    for j in range(d):
        first, shift, factor, column = products[j, 0], center[j], 1 / scale[j], out[j]
        if not is_plain(table, products, j):
            multiply(table, products[j], rows, shift, factor, column)
            continue
        start, following = table[first, 0], table[max(products[min(j + 1, d - 1), 0], 0), 0]
        if not in_runs:
            for i in range(m):
                prefetch(following + 8 * rows[i])
                column[i] = (load(start, rows[i], np.float64) - shift) * factor
            continue
        for i in range(0, m, LINE):
            row = rows[np.uintp(i)]
            prefetch(following + 8 * row)
            prefetch(following + 8 * (row + LINE - 1))
            if i + LINE <= m and rows[np.uintp(i + LINE - 1)] - row == LINE - 1:
                _copy_line(start + 8 * row, shift, factor, np.int64(column.ctypes.data) + 8 * i)
            else:
                for k in range(i, min(i + LINE, m)):
                    column[k] = (load(start, rows[k], np.float64) - shift) * factor


@intrinsic
def _copy_line(_: Any, source: Any, shift: Any, factor: Any, target: Any) -> Any:
    """(source − shift)·factor on a cache line's worth of doubles, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(ir.DoubleType(), LINE)
        source, target = (builder.inttoptr(arguments[k], line.as_pointer()) for k in (0, 3))
        shift = factor = line(ir.Undefined)
        for lane in map(ir.IntType(32), range(LINE)):
            shift = builder.insert_element(shift, arguments[1], lane)
            factor = builder.insert_element(factor, arguments[2], lane)
        value = builder.fmul(builder.fsub(builder.load(source, align=1), shift), factor)
        builder.store(value, target, align=8)

    return types.void(types.int64, types.float64, types.float64, types.int64), generate


@inlined
def _in_runs(rows: np.ndarray) -> bool:
    """Whether most rows follow their neighbour, and none is drawn twice."""
    following, repeated = 0, 0
    for i in range(1, len(rows)):
        following += rows[i] == rows[i - 1] + 1
        repeated += rows[i] <= rows[i - 1]
    return repeated == 0 and following * LINE >= len(rows) * (LINE - 1)


@piece
def multiply(
    table: np.ndarray,
    factors: np.ndarray,
    rows: np.ndarray,
    shift: float,
    factor: float,
    out: np.ndarray,
) -> None:
    compact()
    for i in range(len(rows)):
        out[i] = 1.0
    for c in factors:
        if c < 0:
            break
        start, stride, kind = table[c, 0], table[c, 1], table[c, 2]
        if kind == INT64:  # the commonest after float64, so it gets a loop without a branch
            for i in range(len(rows)):
                out[i] *= load(start + stride * rows[i], 0, np.int64)
        else:
            for i in range(len(rows)):
                out[i] *= _value(start + stride * rows[i], kind)
    for i in range(len(rows)):
        out[i] = (out[i] - shift) * factor


@kernel
def scan(table: np.ndarray, n: int, finite: np.ndarray, checksum: np.ndarray) -> None:
    """Whether each column is finite throughout, and a checksum of its values in their order."""
    wide_vectors()
    exponent = 0x7FF << 52
    for j in range(len(table)):
        start, stride, kind = table[j, 0], table[j, 1], table[j, 2]
        bad, total = 0, 0
        if kind == _FLOAT64 and stride == 8:
            for i in range(n):
                bits = load(start, i, np.int64)
                bad += (bits & exponent) == exponent
                total += (bits ^ (bits >> 32)) * (2 * i + 1)
        else:
            for i in range(n):
                bits = reinterpreted(_value(start + stride * i, kind), np.int64)
                bad += (bits & exponent) == exponent
                total += (bits ^ (bits >> 32)) * (2 * i + 1)
        finite[j], checksum[j] = bad == 0, total


@kernel
def deal_rows(block: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """out[targets] = blockᵀ, eight columns at a time so that each write fills a cache line."""
    d = len(block)
    for first in range(0, d, 8):
        for i in range(len(targets)):
            for j in range(first, min(first + 8, d)):
                out[np.uintp(targets[i]), np.uintp(j)] = block[np.uintp(j), i]


@kernel
def gather_rows(
    table: np.ndarray,
    products: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    """The transpose of what `gather` gives. `rows` are sorted, and may be far apart.

    Plain columns are read eight at once, which keeps the memory busy.
    """
    compact()
    d, count = len(products), 0
    plain, starts = np.empty(d + LINE, np.int64), np.empty(d + LINE, np.int64)
    shifts, factors, tile = np.empty(d + LINE), np.empty(d + LINE), np.empty(_TILE)
    for j in range(d):
        if is_plain(table, products, j):
            for k in range(count, count + LINE):  # the last is repeated, to make up its eight
                plain[k], starts[k] = j, table[products[j, 0], 0]
                shifts[k], factors[k] = center[j], 1 / scale[j]
            count += 1
    for first in range(0, len(rows), _TILE):
        some, lines = rows[first : first + _TILE], out[first:]
        for k in range(0, count, LINE):
            _copy_eight(plain[k:], starts[k:], shifts[k:], factors[k:], some, lines)
        for j in range(d):
            if not is_plain(table, products, j):
                multiply(table, products[j], some, center[j], 1 / scale[j], tile)
                for i in range(len(some)):
                    lines[i, j] = tile[i]


@piece
def _copy_eight(
    columns: np.ndarray,
    starts: np.ndarray,
    shifts: np.ndarray,
    factors: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    ahead = np.int64(out.ctypes.data) + columns[0] * out.itemsize + _WRITE_AHEAD
    for i in range(len(rows)):
        prefetch(ahead + i * out.strides[0])
        for k in range(LINE):
            address = starts[k] + 8 * rows[i]
            prefetch(address + _READ_AHEAD)
            out[i, np.uintp(columns[k])] = (load(address, 0, np.float64) - shifts[k]) * factors[k]
