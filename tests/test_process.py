"""Fits in a process that is ending, or whose cache of kernels is damaged."""

import os
import subprocess
import sys
from types import FunctionType

import numba
import numpy as np
import pytest

from sgdglm._kernels import codes, jit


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


@pytest.mark.parametrize(("files", "left"), [("*.nbi", 0), ("*.nbi", 40), ("*.nbc", 100)])
def test_a_cache_that_was_cut_short_is_mended(files, left, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def times_loaded():
        """A new copy of a kernel, as another process would have, runs and gives its cache hits."""
        function = FunctionType(codes.translate.py_func.__code__, vars(codes))
        translate, out = jit.kernel(function), np.empty(2, int)
        translate(np.array([1, 0]), np.array([5, 7]), out)
        assert out.tolist() == [7, 5]
        return translate.stats.cache_hits.total()

    assert times_loaded() == 0
    (damaged,) = tmp_path.rglob(files)
    damaged.write_bytes(damaged.read_bytes()[:left])
    assert [times_loaded(), times_loaded()] == [0, 1]
