"""How kernels are compiled."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FUSED = {"contract"}


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a kernels' file, and of those that it imports."""
    source = (Path(__file__).parent / f"{module}.py").read_bytes()
    imported = re.findall(rb"^from sgdglm\._kernels\.(\w+) import", source, re.MULTILINE)
    return zlib.crc32(source + str([_fingerprint(name.decode()) for name in imported]).encode())


def _cached(function: Callable[..., Any], fastmath: set[str]) -> Any:
    # numba names a cache after the function, and would miss a change in a file that it calls into.
    function.__qualname__ += f"_{_fingerprint(function.__module__.rpartition('.')[2]):08x}"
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
