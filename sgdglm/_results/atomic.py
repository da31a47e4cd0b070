"""Writing a file so that it is either whole or untouched."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgdglm._errors import SgdglmError


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise SgdglmError(f"path must be the name of a file; got {path!r:.80}.")
    return Path(os.path.expanduser(os.fsdecode(path)))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same suffix, which becomes `path` if the block succeeds."""
    target = Path(os.path.realpath(as_path(path)))  # a link keeps pointing at the file
    temporary = target.parent / f".{uuid.uuid4().hex[:12]}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise SgdglmError(f"Can't write {str(path)!r}: it is not a regular file.")
        temporary.touch()
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise SgdglmError(f"Can't write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
