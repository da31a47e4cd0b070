"""Chunks of Arrow columns, kept in an anonymous temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa

from sgdglm._sources.files.spill import scratch_space


class Spool:
    """A parsed CSV. Each column of each chunk is its own IPC stream, so it can be read alone."""

    def __init__(self) -> None:
        with scratch_space():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.close = weakref.finalize(self, _discard, self._file)
        self.lengths: list[int] = []
        self._offsets: list[np.ndarray] = []
        self._lock = threading.Lock()

    def append(self, columns: Iterable[pa.Array], rows: int) -> None:
        """Add a chunk. All are added before any is read."""
        offsets = [self._file.tell()]
        for values in columns:
            batch, sink = pa.record_batch([values], names=[""]), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            with scratch_space():
                self._file.write(sink.getvalue())
                self._file.flush()
            offsets.append(self._file.tell())
        self._offsets.append(np.array(offsets))
        self.lengths.append(rows)

    def read(self, chunk: int, column: int) -> pa.Array:
        """One column of one chunk."""
        start, end = self._offsets[chunk][column : column + 2]
        with self._lock, scratch_space():
            self._file.seek(start)
            data = self._file.read(end - start)
        return pa.ipc.open_stream(data).read_next_batch().column(0)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()
