"""Arrays kept in an anonymous temporary file, and mapped into memory while they are in use."""

import errno
import math
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from sgdglm._errors import SgdglmError

# Every array starts on a cache line.
_ALIGNMENT = 64
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Placement(NamedTuple):
    """The range of bytes of arrays written together, and each one's shape, type and offset."""

    start: int
    stop: int
    arrays: list[tuple[tuple[int, ...], np.dtype, int]]


class SpillFile:
    """A temporary file of arrays. One thread at a time may add some, and any number view them."""

    def __init__(self) -> None:
        with scratch_space():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0

    def add(self, arrays: Iterable[np.ndarray]) -> Placement:
        start = self._end - self._end % mmap.ALLOCATIONGRANULARITY  # where a mapping may start
        layouts = []
        with scratch_space():
            for array in arrays:
                layouts.append((array.shape, array.dtype, self._end - start))
                # At least one byte, even after an empty array, since mmap can't map zero bytes.
                padding = _ALIGNMENT - array.nbytes % _ALIGNMENT
                self._file.write(np.ascontiguousarray(array).ravel().data)
                self._file.write(bytes(padding))
                self._end += array.nbytes + padding
            self._file.flush()
        return Placement(start, self._end, layouts)

    def view(self, placement: Placement) -> list[np.ndarray]:
        """The arrays. Only pages that are touched take memory, and only until these are dropped."""
        if not placement.arrays:
            return []
        # Copy-on-write makes them writable, so kernels aren't compiled again for read-only arrays.
        size, start = placement.stop - placement.start, placement.start
        with scratch_space():
            mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_COPY, offset=start)
        return [
            np.frombuffer(mapped, dtype, math.prod(shape), offset).reshape(shape)
            for shape, dtype, offset in placement.arrays
        ]

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, closing tries the failed write again.
            self._file.close()


@contextmanager
def scratch_space() -> Iterator[None]:
    """Wrap the use of a temporary file, flushing included, so that a failure names its remedy."""
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or "any folder"  # it stays None if Python found none to write in
        if error.errno in _NO_ROOM:
            raise SgdglmError(
                f"There is no room left for temporary files in {folder}. "
                "Free some space, or set TMPDIR to a folder on a larger disk."
            ) from error
        raise SgdglmError(
            f"Can't keep temporary files in {folder}: {error.strerror or error}. "
            "Set TMPDIR to a folder that exists and can be written to."
        ) from error
