"""Temporary copies of files that can be read only once, or that may soon be gone."""

import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from sgdglm._errors import SgdglmError
from sgdglm._sources.files.paths import PARQUET_START, DataFile, find_parts
from sgdglm._sources.files.spill import scratch_space

_GZIP_START = b"\x1f\x8b"


class CopiedFiles(list[DataFile]):
    """The copies, in a folder that is deleted on `close` or once nothing refers to this list."""

    def __init__(self) -> None:
        with scratch_space():
            self._folder = Path(tempfile.mkdtemp(prefix="sgdglm-"))
        self.close = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def add_files(self, path: Any) -> None:
        """Copy what a path stands for. A generator may delete or overwrite it when it goes on."""
        for file in find_parts(path):
            with file.reading(), opened_bytes(file.path) as stream:
                self.add_stream(stream, file.name)
            self[-1] = replace(self[-1], keys=file.keys)

    def add_stream(self, stream: IO[bytes], name: str) -> None:
        """Copy bytes that have no file name to tell their format by."""
        start = stream.read(len(PARQUET_START))
        text = ".csv.gz" if start.startswith(_GZIP_START) else ".csv"
        path = self._folder / f"{len(self)}{'.parquet' if start == PARQUET_START else text}"
        with scratch_space(), path.open("wb") as copy:
            copy.write(start)
            shutil.copyfileobj(stream, copy)
        self.append(replace(DataFile.at(path, {}), name=name))


def opened_bytes(path: Any) -> IO[bytes]:
    try:
        return open(path, "rb")
    except OSError as error:
        raise SgdglmError(f"Can't read {path}: {error.strerror}.") from error
