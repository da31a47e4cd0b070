"""The product of many rows with a few vectors, in single precision, as cross-validation needs it.

BLAS would spend most of its time on packing the rows. Here the few vectors lie side by side in one
register, so each value of the large matrix costs one instruction, and is read where it is.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from sgdglm._kernels.gather import load, prefetch
from sgdglm._kernels.jit import inlined, kernel, piece, wide_vectors
from sgdglm._kernels.lanes import LANES, _call, _repeated

_SINGLE = 4  # bytes
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_SUMS = 8  # are kept in registers at a time, so that none waits for another
_DEPTH = 16  # lines of the matrix that the processor is asked to stream at once


class _Singles(types.Type):
    def __init__(self) -> None:
        super().__init__(name="sgdglm.singles")


@register_model(_Singles)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_singles = _Singles()


@intrinsic
def _get(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _VECTOR.as_pointer()), align=_SINGLE)

    return _singles(types.int64), generate


@intrinsic
def _put(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _VECTOR.as_pointer()), _SINGLE)

    return types.void(types.int64, _singles), generate


@intrinsic
def _fused(_: Any, total: Any, scale: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _repeated(builder, arguments[1]), arguments[2]
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, *factors, arguments[0])

    return _singles(_singles, types.float32, _singles), generate


@inlined
def _plus(total: Any, address: int, vector: Any) -> Any:
    return _fused(total, load(address, 0, np.float32), vector)


@inlined
def _line(matrix: np.ndarray, line: int) -> Any:
    return np.int64(matrix.ctypes.data) + matrix.strides[0] * line


@inlined
def _eight(address: int) -> Any:
    a, step = address, _SINGLE * LANES
    first = _get(a), _get(a + step), _get(a + 2 * step), _get(a + 3 * step)
    return (*first, _get(a + 4 * step), _get(a + 5 * step), _get(a + 6 * step), _get(a + 7 * step))


@inlined
def _put_eight(address: int, sums: Any) -> None:
    for k in range(_SUMS):
        _put(address + k * _SINGLE * LANES, sums[k])


@inlined
def _add_eight(s: Any, x: int, step: int, v: Any) -> Any:
    """Each of the sums, plus the vector times one of eight values that are `step` bytes apart."""
    return (
        _plus(s[0], x, v),
        _plus(s[1], x + step, v),
        _plus(s[2], x + 2 * step, v),
        _plus(s[3], x + 3 * step, v),
        _plus(s[4], x + 4 * step, v),
        _plus(s[5], x + 5 * step, v),
        _plus(s[6], x + 6 * step, v),
        _plus(s[7], x + 7 * step, v),
    )


@piece
def _side_by_side(vectors: np.ndarray, out: np.ndarray) -> None:
    for i in range(vectors.shape[1]):
        for k in range(len(vectors)):
            out[i, k] = vectors[k, i]


@piece
def _add_apart(sums: np.ndarray, out: np.ndarray, first: int, start: int) -> None:
    """Add the lanes to the lines of `out` from `first` on, and to its columns from `start` on."""
    for i in range(min(len(sums), out.shape[1] - start)):
        for k in range(min(LANES, len(out) - first)):
            out[np.uintp(first + k), np.uintp(start + i)] += sums[i, k]


@kernel
def _by_row(
    dense: np.ndarray,
    used: np.ndarray,
    vectors: np.ndarray,
    space: np.ndarray,
    out: np.ndarray,
    first: int,
) -> None:
    wide_vectors()
    lanes, totals = space[: len(used)], space[len(used) :]
    _side_by_side(vectors, lanes)
    for top in range(0, len(used), _DEPTH):
        for i in range(0, len(totals), _SUMS):
            sums = _eight(_line(totals, i))
            for k in range(top, min(top + _DEPTH, len(used))):
                x = _line(dense, used[k]) + _SINGLE * i
                prefetch(x + 4 * _SINGLE * LANES)
                sums = _add_eight(sums, x, _SINGLE, _get(_line(lanes, k)))
            _put_eight(_line(totals, i), sums)
    _add_apart(totals, out, first, np.int64(0))


@kernel
def _by_column(
    dense: np.ndarray,
    vectors: np.ndarray,
    space: np.ndarray,
    out: np.ndarray,
    first: int,
    start: int,
) -> None:
    wide_vectors()
    totals, lanes = space[: len(dense)], space[len(dense) :]
    _side_by_side(vectors, lanes)
    for j in range(0, len(dense), _SUMS):
        sums, x, step = _eight(_line(totals, j)), _line(dense, j), dense.strides[0]
        for i in range(len(lanes)):
            prefetch(x + _SUMS * (step + _SINGLE * i))  # the next eight lines
            sums = _add_eight(sums, x + _SINGLE * i, step, _get(_line(lanes, i)))
        _put_eight(_line(totals, j), sums)
    _add_apart(totals, out, first, start)


def _aligned(lines: int, width: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    space = np.zeros(lines * width + LANES, np.float32)
    return space[-space.ctypes.data % 64 // _SINGLE :][: lines * width].reshape(lines, width)


def padded(dense: np.ndarray) -> np.ndarray:
    """In single precision, with zeros up to a multiple of eight each way, as the products need."""
    lines, width = dense.shape
    found = _aligned(lines + -lines % _SUMS, width + -width % _SUMS)
    found[:lines, :width] = dense
    return found


def add_by_row(dense: np.ndarray, used: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """out += vectors·dense[used], for a `padded` matrix."""
    for first in range(0, len(vectors), LANES):
        space = _aligned(len(used) + dense.shape[1], LANES)
        _by_row(dense, used, vectors[first : first + LANES], space, out, first)


def add_by_column(dense: np.ndarray, vectors: np.ndarray, out: np.ndarray, start: int) -> None:
    """Add vectors·denseᵀ to the columns of `out` from `start` on, for a `padded` matrix."""
    for first in range(0, len(vectors), LANES):
        space = _aligned(len(dense) + vectors.shape[1], LANES)
        _by_column(dense, vectors[first : first + LANES], space, out, first, start)
