"""The progress bar, and the notice that a fit is waiting for the compiler."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numba.core import event

from sgdglm._errors import SgdglmError
from sgdglm._kernels.jit import is_ours
from sgdglm._solvers.progress import Progress

# With progress="auto", a fit quicker than this many seconds shows nothing.
_QUIET_SECONDS = 2.0
_COMPILING = "sgdglm: compiling the loops for this kind of model. They are cached for later fits."


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


class _CompilingNotice(event.Listener):
    """Speaks at the first of our kernels that numba doesn't find in its cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if is_ours(started) and not self.given:
            self.given = True
            print(_COMPILING, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


@contextmanager
def showing(progress: Any) -> Iterator[Progress]:
    if not isinstance(progress, str | int | np.bool_) or progress not in ("auto", True, False):
        raise SgdglmError(f'progress must be "auto", True or False; got {progress!r}.')
    if not (_someone_is_watching() if progress == "auto" else progress):
        yield Progress()
        return
    due = time.monotonic() + (_QUIET_SECONDS if progress == "auto" else 0)
    bar: Any = None

    def report(doing: str) -> None:
        nonlocal bar
        if bar is None and time.monotonic() >= due:
            from tqdm.auto import tqdm

            bar = tqdm(desc=doing, bar_format="sgdglm: {desc}, step {n} [{elapsed}]", leave=False)
        if bar is not None:
            bar.set_description_str(doing, refresh=False)
            bar.update()

    notice = event.install_listener("numba:compile", _CompilingNotice())
    try:
        with notice if _someone_is_watching() else nullcontext():
            yield Progress(report)
    finally:
        if bar is not None:
            bar.close()
