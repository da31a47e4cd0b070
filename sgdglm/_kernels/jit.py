"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FUSED = {"contract"}


def _cached(function: Callable[..., Any], fastmath: set[str]) -> Any:
    try:
        return numba.njit(cache=True, fastmath=fastmath, **_COMMON)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return numba.njit(fastmath=fastmath, **_COMMON)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function, _FUSED)


def summing(function: Callable[..., Any]) -> Any:
    """A kernel free of NaN, whose sums and extremes may be reordered to run as vectors."""
    return _cached(function, _FUSED | {"reassoc", "nnan", "nsz"})


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel. Inlining lets a constant argument prune its branches."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, fastmath=_FUSED, **_COMMON)(
        function
    )
