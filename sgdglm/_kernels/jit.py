"""Decorators that compile kernels, and hints to the compiler.

Python calls a `kernel`. Only other kernels call a `piece`, so it is cached as a part of them.
"""

import gc
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

from sgdglm._kernels.cache import cached

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FUSED = {"contract"}


def is_ours(compiling: Any) -> bool:
    """Whether one of numba's compile events is about a kernel of this package."""
    return str(compiling.data["dispatcher"].py_func.__module__).startswith("sgdglm.")


class _CollectorPause(event.Listener):
    """No garbage is collected while a kernel compiles. That would take a tenth of the time."""

    paused_for: Any = None  # compilations nest, and numba's lock lets only one thread make them

    def on_start(self, started: Any) -> None:
        if gc.isenabled() and is_ours(started):
            self.paused_for = started.data
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _CollectorPause())


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It releases the GIL and is cached on disk."""
    return cached(numba.njit(fastmath=_FUSED, **_COMMON), function)


def summing(function: Callable[..., Any]) -> Any:
    """A kernel free of NaN, whose sums and extremes may be reordered to run as vectors."""
    return cached(numba.njit(fastmath=_FUSED | {"reassoc", "nnan", "nsz"}, **_COMMON), function)


def piece(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, fastmath=_FUSED, **_COMMON)(function)


def reordering(function: Callable[..., Any]) -> Any:
    """A `piece` whose sums may be reordered to run as vectors."""
    fastmath = _FUSED | {"reassoc", "nsz"}
    return numba.njit(no_cpython_wrapper=True, fastmath=fastmath, **_COMMON)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A small `piece`. Inlining lets a constant argument prune its branches."""
    jit = numba.njit(forceinline=True, no_cpython_wrapper=True, fastmath=_FUSED, **_COMMON)
    return jit(function)


@intrinsic
def wide_vectors(_: Any) -> Any:
    """Let the calling kernel use 512-bit vectors where there are any. LLVM stops at 256 unasked."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        # llvmlite's own `add` takes no attribute that has a value. Without it, only speed is lost.
        if isinstance(builder.function.attributes, set):
            set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return numba.types.void(), generate


@intrinsic
def reinterpreted(_: Any, value: Any, dtype: Any) -> Any:
    """The bits of a 64-bit number as another type. `view` would compile a function for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return dtype.instance_type(value, dtype), generate


@intrinsic
def borrowed(_: Any, arrays: Any) -> Any:
    """A kernel's arrays, alone or in tuples, as views whose references are not counted.

    Each count is an atomic operation, and a loop over columns makes several a column. The views
    are valid while the kernel runs, since its caller holds the arrays. It must not return one.
    """

    def without_owner(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            model = context.data_model_manager[kind]
            null = context.get_constant_null(model.get_type("meminfo"))
            return model.set(builder, value, null, "meminfo")
        for k, part in enumerate(kind.types):
            item = without_owner(context, builder, part, builder.extract_value(value, k))
            value = builder.insert_value(value, item, k)
        return value

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return without_owner(context, builder, arrays, arguments[0])

    return arrays(arrays), generate


@intrinsic
def compact(_: Any) -> Any:
    """Leave the calling function's own loops as they are written.

    Vectors don't help a loop that jumps about in memory, and unrolling it is slow to compile.
    """

    def generate(context: Any, builder: Any, *_: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.types.void(), generate
