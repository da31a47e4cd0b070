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
from sgdglm._kernels.jit import inlined, kernel, wide_vectors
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


@kernel
def _by_row(dense: np.ndarray, used: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    wide_vectors()
    for first in range(0, len(used), _DEPTH):
        for i in range(0, len(out), _SUMS):
            sums = _eight(_line(out, i))
            for k in range(first, min(first + _DEPTH, len(used))):
                x = _line(dense, used[k]) + _SINGLE * i
                prefetch(x + 4 * _SINGLE * LANES)
                sums = _add_eight(sums, x, _SINGLE, _get(_line(vectors, k)))
            _put_eight(_line(out, i), sums)


@kernel
def _by_column(dense: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    wide_vectors()
    for j in range(0, len(out), _SUMS):
        sums, x, step = _eight(_line(out, j)), _line(dense, j), dense.strides[0]
        for i in range(len(vectors)):
            prefetch(x + _SUMS * (step + _SINGLE * i))  # the next eight lines
            sums = _add_eight(sums, x + _SINGLE * i, step, _get(_line(vectors, i)))
        _put_eight(_line(out, j), sums)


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


def _side_by_side(vectors: np.ndarray, length: int) -> np.ndarray:
    found = _aligned(length, LANES)
    found[: vectors.shape[1], : len(vectors)] = vectors.T
    return found


def add_by_row(dense: np.ndarray, used: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """out += vectors·dense[used], for a `padded` matrix."""
    for first in range(0, len(vectors), LANES):
        own, sums = out[first : first + LANES], _aligned(dense.shape[1], LANES)
        _by_row(dense, used, _side_by_side(vectors[first : first + LANES], len(used)), sums)
        own += sums[: own.shape[1], : len(own)].T


def add_by_column(dense: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """out += vectors·denseᵀ, for a `padded` matrix."""
    for first in range(0, len(vectors), LANES):
        own, sums = out[first : first + LANES], _aligned(len(dense), LANES)
        _by_column(dense, _side_by_side(vectors[first : first + LANES], dense.shape[1]), sums)
        own += sums[: own.shape[1], : len(own)].T
