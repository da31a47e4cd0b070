"""Fits in a process that is ending, or whose cache of kernels is empty or damaged."""

import gc
import os
import subprocess
import sys
from types import FunctionType

import numba
import numpy as np
import pytest

from sgdglm._kernels import codes, jit
from sgdglm._results.progress import showing


def printed(code, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, str(folder)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.split()


def test_fits_after_the_main_thread_has_ended(tmp_path):
    code = """
import atexit, sys, threading
import numpy as np, pandas as pd, sgdglm
frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150_000, 4)), columns=list("yabc"))
frame["y"] += 2 * frame.a
frame.to_parquet(sys.argv[1] + "/rows.parquet")
def fit():
    for data in (frame, sys.argv[1]):
        print(round(sgdglm.sgdglm("y ~ .", data).params["a"], 1))
atexit.register(fit)
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
"""
    assert printed(code, tmp_path, NUMBA_NUM_THREADS="2") == ["2.0"] * 4


def new_kernel():
    """A new copy of a kernel, as another process would have, after its first run."""
    function = FunctionType(codes.translate.py_func.__code__, vars(codes))
    translate, out = jit.kernel(function), np.empty(2, int)
    translate(np.array([1, 0]), np.array([5, 7]), out)
    assert out.tolist() == [7, 5]
    return translate


@pytest.mark.parametrize(
    ("progress", "terminal", "notices"),
    [("auto", True, 1), ("auto", False, 0), (True, False, 0), (False, True, 0)],
)
def test_only_a_terminal_is_told_of_compiling(
    progress, terminal, notices, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with showing(progress):
        new_kernel()(np.array([0]), np.array([5.0]), np.empty(1))  # compiled for two types
    assert capsys.readouterr().err.count("compiling") == notices
    with showing(progress):
        new_kernel()
        numba.njit(lambda: 1)()  # the user's own
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(collecting, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    gc.enable() if collecting else gc.disable()
    try:
        translate = new_kernel()
        assert gc.isenabled() == collecting
        with pytest.raises(numba.TypingError):
            translate(1, 2, 3)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


@pytest.mark.parametrize(("files", "left"), [("*.nbi", 0), ("*.nbi", 40), ("*.nbc", 100)])
def test_a_cache_that_was_cut_short_is_mended(files, left, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def times_loaded():
        return new_kernel().stats.cache_hits.total()

    assert times_loaded() == 0
    (damaged,) = tmp_path.rglob(files)
    damaged.write_bytes(damaged.read_bytes()[:left])
    assert [times_loaded(), times_loaded()] == [0, 1]
