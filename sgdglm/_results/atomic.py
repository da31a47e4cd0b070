"""Writing a file so that it is either whole or untouched."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sgdglm._errors import SgdglmError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same suffixes, which becomes `path` if the block succeeds."""
    target = Path(os.path.realpath(Path(path).expanduser()))  # a link keeps pointing at the file
    if target.exists() and not target.is_file():
        raise SgdglmError(f"Can't write {str(path)!r}: it is not a regular file.")
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}-{target.name}")
    try:
        temporary.touch()
    except OSError as error:
        raise SgdglmError(f"Can't write {str(path)!r}: {error.strerror}.") from error
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
