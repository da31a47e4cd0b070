"""The disk cache of compiled kernels: numba's, but never stale, quick to load and safe to damage.

This is the only file that uses a library's private names, and the reason for the upper pin on
numba. `_LoadingContext` needs them. It saves a fifth of the benchmark "a cold process": 1.37 s
against 1.74 s, the best of six turns each on two cores.
"""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a kernels' file, and of those that it imports."""
    source = (Path(__file__).parent / f"{module}.py").read_bytes()
    imported = re.findall(rb"^from sgdglm\._kernels\.(\w+) import", source, re.MULTILINE)
    return zlib.crc32(source + str([_fingerprint(name.decode()) for name in imported]).encode())


class _LoadingContext:
    """numba's context, as the cache sees it.

    Before it loads a kernel, numba refreshes the context, which imports its whole compiler.
    Loading needs only the runtime, and compiling refreshes anew.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        rtsys.initialize(self._context)


class _Cache(FunctionCache):
    """A kernel that can't be loaded is compiled, and one that can't be saved still runs."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, _LoadingContext(target_context))
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):  # a full disk, or an index left damaged
            super().save_overload(sig, data)


def cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """jit(function), kept on disk if the package's folder or the user's cache is writable."""
    # numba names a cache after the function, and would miss a change in a file that it calls into.
    function.__qualname__ += f"_{_fingerprint(function.__module__.rpartition('.')[2]):08x}"
    compiled = jit(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled
