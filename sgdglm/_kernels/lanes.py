"""Up to 16 neighbouring doubles as one value, which a kernel keeps in vector registers.

The compiler vectorizes only long loops, and a line of a matrix with ten columns is too short for
it. These functions take addresses, since an array passed to a function has its references counted.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from sgdglm._kernels.gather import prefetch
from sgdglm._kernels.jit import inlined

LANES = 16
DOUBLE = 8  # bytes

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_WORD = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="sgdglm.lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _repeated(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(vector, value, _WORD(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(_WORD, LANES)(None))


def _first(builder: Any, count: Any) -> Any:
    """The mask of the first `count` lanes."""
    numbers = ir.VectorType(_WORD, LANES)(list(map(_WORD, range(LANES))))
    return builder.icmp_signed("<", numbers, _repeated(builder, builder.trunc(count, _WORD)))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, (), kind), arguments)


@intrinsic
def zero(_: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic
def load(_: Any, address: Any, count: Any) -> Any:
    """The doubles at an address, as many as `count` if that is under 16. Other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _VECTOR.as_pointer())
        rest = _WORD(DOUBLE), _first(builder, arguments[1]), _VECTOR(None)
        return _call(builder, f"llvm.masked.load.v{LANES}f64.p0", _VECTOR, pointer, *rest)

    return _lanes(types.int64, types.int64), generate


@intrinsic
def store(_: Any, address: Any, count: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _VECTOR.as_pointer())
        rest = pointer, _WORD(DOUBLE), _first(builder, arguments[1])
        _call(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), arguments[2], *rest)

    return types.void(types.int64, types.int64, _lanes), generate


@intrinsic
def plus(_: Any, total: Any, scale: Any, value: Any) -> Any:
    """total + scale·value, for a number `scale`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _repeated(builder, arguments[1]), arguments[2]
        return _call(builder, f"llvm.fmuladd.v{LANES}f64", _VECTOR, *factors, arguments[0])

    return _lanes(_lanes, types.float64, _lanes), generate


@inlined
def address_of(matrix: np.ndarray, column: int) -> Any:
    """The address of that column in the first line. Every matrix is C-contiguous."""
    return np.int64(matrix.ctypes.data) + DOUBLE * column


@inlined
def add_to(address: int, count: int, scale: float, value: Any) -> None:
    """Add scale·value to the doubles at an address."""
    store(address, count, plus(load(address, count), scale, value))


@inlined
def ask_for(address: int) -> None:
    """Start to fetch the lanes at an address."""
    prefetch(address)
    prefetch(address + DOUBLE * LANES // 2)
