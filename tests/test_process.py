"""Fits in a process that is ending, or whose cache of kernels is damaged."""

import os
import subprocess
import sys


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
