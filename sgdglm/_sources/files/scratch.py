"""A clear error when temporary files can't be used."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from sgdglm._errors import SgdglmError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
