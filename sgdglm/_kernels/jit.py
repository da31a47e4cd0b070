"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

from sgdglm._kernels.cache import cached

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FUSED = {"contract"}


def _cached(function: Callable[..., Any], fastmath: set[str], _nrt: bool = True) -> Any:
    return cached(numba.njit(fastmath=fastmath, _nrt=_nrt, **_COMMON), function)


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function, _FUSED)


def summing(function: Callable[..., Any]) -> Any:
    """A kernel free of NaN, whose sums and extremes may be reordered to run as vectors."""
    return _cached(function, _FUSED | {"reassoc", "nnan", "nsz"})


@intrinsic
def wide_vectors(_: Any) -> Any:
    """Let the calling kernel use 512-bit vectors where there are any. LLVM stops at 256 unasked."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return numba.types.void(), generate


@intrinsic
def reinterpreted(_: Any, value: Any, dtype: Any) -> Any:
    """The bits of a 64-bit number as another type. `view` would compile a function for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return dtype.instance_type(value, dtype), generate


@intrinsic
def compact(_: Any) -> Any:
    """Leave the calling function's own loops as they are written.

    Vectors don't help a loop that jumps about in memory, and unrolling it is slow to compile.
    """

    def generate(context: Any, builder: Any, *_: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.types.void(), generate


def reading(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays. It skips reference counts, which slow short loops."""
    return _cached(function, _FUSED, _nrt=False)


def piece(function: Callable[..., Any]) -> Any:
    """A part of a `reading` kernel."""
    return numba.njit(no_cpython_wrapper=True, fastmath=_FUSED, _nrt=False, **_COMMON)(function)


def reordering(function: Callable[..., Any]) -> Any:
    """A `piece` whose sums may be reordered to run as vectors."""
    fastmath = _FUSED | {"reassoc", "nsz"}
    return numba.njit(no_cpython_wrapper=True, fastmath=fastmath, _nrt=False, **_COMMON)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A small part of a kernel. Inlining lets a constant argument prune its branches."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, fastmath=_FUSED, **_COMMON)(
        function
    )
