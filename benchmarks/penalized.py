"""The cross-validated lasso: time and memory against cv.glmnet.

    python benchmarks/penalized.py [--cases tall wide] [--rscript Rscript] [--alone]

Each package runs in a fresh process, after a small fit that loads its code, on the same 10 folds
and its own default path. sgdglm starts from a frame and a formula, and glmnet from a matrix. Memory
is the rise in the process's peak over what it held before the fit, and is read on Linux only.
On tall data glmnet has its modified Newton steps, which are faster there than its default.
`--alone` leaves out glmnet.
"""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import report
from scipy.special import expit

from sgdglm import sgdglm

CASES = {
    "tall": (100_000, 200, "binomial"),
    "wide": (500, 20_000, "binomial"),
    "wide-linear": (500, 20_000, "gaussian"),
}
FOLDS, SIGNALS, CORRELATION = 10, 20, 0.3

GLMNET = """
suppressMessages(library(glmnet)); given <- commandArgs(TRUE); n <- as.integer(given[2])
memory <- function(field) 1024 * as.numeric(gsub("\\\\D", "",
  grep(field, readLines("/proc/self/status"), value = TRUE)))
x <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), n); y <- x[, 1]; x <- x[, -1]
invisible(cv.glmnet(x[1:300, 1:30], y[1:300], family = given[3])); invisible(gc())
cat("5", file = "/proc/self/clear_refs"); before <- memory("VmRSS")
seconds <- system.time(fit <- cv.glmnet(x, y, family = given[3], foldid = 0:(n - 1) %% 10 + 1,
  type.logistic = if (n > ncol(x)) "modified.Newton" else "Newton"))
cat(sprintf("[%g, %g, %d, %g, %g]", seconds[["elapsed"]], memory("VmHWM") - before,
  length(fit$lambda), fit$lambda.min, min(fit$cvm)))
"""


def simulated(n, p, family):
    """A line for the response, and one for each column. All the columns are equally correlated."""
    rng = np.random.default_rng(0)
    lines = rng.standard_normal((p + 1, n))
    lines *= (1 - CORRELATION) ** 0.5
    lines += CORRELATION**0.5 * rng.standard_normal(n)
    eta = rng.normal(0, 0.5, SIGNALS) @ lines[1 : SIGNALS + 1]
    lines[0] = rng.random(n) < expit(eta) if family == "binomial" else rng.normal(eta)
    return lines


def ours(n, p, family):
    data = pd.DataFrame(simulated(n, p, family).T, columns=["y", *(f"x{j}" for j in range(p))])
    sgdglm("y ~ .", data.iloc[:300, :31], family, penalty="lasso")
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, start = report.memory_bytes("VmRSS"), time.perf_counter()
    fit = sgdglm("y ~ .", data, family, penalty="lasso", folds=np.arange(n) % FOLDS)
    seconds, path = time.perf_counter() - start, fit.path()
    assert fit.converged
    rise = report.memory_bytes("VmHWM") - before
    return seconds, rise, len(path), fit.strength, path["cv_deviance"].min()


def glmnet(rscript, n, p, family):
    with tempfile.TemporaryDirectory() as folder:
        simulated(n, p, family).tofile(path := Path(folder) / "rows")
        (script := Path(folder) / "fit.R").write_text(GLMNET)
        return json.loads(subprocess.check_output([rscript, script, path, str(n), family]))


def rows(given):
    for n, p, family in map(CASES.get, given.cases):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found = {"sgdglm": pool.submit(ours, n, p, family).result()}
        if not given.alone:
            found["cv.glmnet"] = glmnet(given.rscript, n, p, family)
        for name, (seconds, rise, count, best, deviance) in found.items():
            times = f"{seconds:.1f}", f"{seconds / found['sgdglm'][0]:.1f}"
            figures = f"{rise / 1e6:.0f}", count, f"{best:.3g}", f"{deviance:.5f}"
            yield f"{n:,} × {p:,}, {family}", name, *times, *figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--alone", action="store_true")
    headings = ["Data", "Package", "Seconds", "Ratio", "Extra MB", "Strengths", "Best", "Deviance"]
    report.table(report.machine("sgdglm", "numba"), headings, rows(parser.parse_args()))
