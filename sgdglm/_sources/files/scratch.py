"""A clear error when temporary files can't be written."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from sgdglm._errors import SgdglmError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def scratch_space() -> Iterator[None]:
    """Wrap writes to a temporary file, and their flush, so that a full disk names its remedy."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise SgdglmError(
            f"There is no room left for temporary files in {tempfile.gettempdir()}. "
            "Free some space, or set TMPDIR to a folder on a larger disk."
        ) from error
