"""Study designs: the coverage of survey, HAC and instrument intervals, and time against fixest.

    python benchmarks/designs.py coverage [--runs 1000] [--only survey HAC instruments]
    python benchmarks/designs.py speed [--rows 1000000] [--limit 60] [--rscript Rscript]

`speed` times each package in a fresh process, from a data frame and a formula to standard errors
and a first-stage F, after a small fit that loads its code. It needs R with fixest.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import report
from absorbed import WARM_ROWS, WORKERS_A_FIRM, YEARS, careers, timed
from scipy import signal, stats
from scipy.special import expit, logit, ndtr

from sgdglm import SgdglmWarning, sgdglm

SLOPE = 0.5


def survey(rng, family, strata, clustered=True, domain=False, margin=False):
    """Two clusters a stratum. Rows with a high response are sampled three times as often."""
    cluster = np.arange(2 * strata).repeat(40)
    shared = np.sqrt(0.2 * clustered)
    x, z = (
        shared * rng.standard_normal(2 * strata)[cluster]
        + np.sqrt(1 - shared**2) * rng.standard_normal(len(cluster))
        for _ in range(2)
    )
    treated = rng.integers(2, size=len(x))
    latent = SLOPE * x + treated + logit(ndtr(z))
    y = {"gaussian": latent, "binomial": latent > 0, "ordinal": np.digitize(latent, [-1, 1])}
    chance = np.where(latent > 0, 0.9, 0.3)
    rows = pd.DataFrame({"y": y[family], "x": x, "t": treated, "w": 1 / chance, "psu": cluster})
    rows = rows.assign(h=cluster // 2)[rng.random(len(x)) < chance]
    design = {"sampling_weights": "w", "strata": "h", "cluster": "psu" if clustered else None}
    subset = "psu % 15 == 0" if domain else None
    fit = sgdglm("y ~ x + factor(t)", rows, family, subset=subset, **design)
    if not margin:
        return fit.conf_int().loc["x"], SLOPE
    truth = expit(SLOPE * stats.norm.ppf(np.linspace(0, 1, 2001)[1::2]) + 1).mean()
    return fit.margins(at="t").iloc[1][["lower", "upper"]], truth


def autoregression(rng, times, rho):
    """Stationary, with a variance of one."""
    shocks = rng.standard_normal(times) * np.r_[1, np.full(times - 1, np.sqrt(1 - rho**2))]
    return signal.lfilter([1], [1, -rho], shocks)


def series(rng, times, rho, lags="auto", family="gaussian", units=1):
    """The column and the error are each AR(1). In a panel all the units share them, plus noise."""
    x, error = (autoregression(rng, times, rho).repeat(units) for _ in range(2))
    if units > 1:
        x, error = (each + rng.standard_normal(len(x)) for each in (x, error))
    y = (
        SLOPE * x + error
        if family == "gaussian"
        else rng.poisson(np.exp(1 + SLOPE * x + error / 3))
    )
    t, unit = np.divmod(np.arange(len(x)), units)
    rows = pd.DataFrame({"y": y, "x": x, "t": t, "unit": unit})
    formula = "y ~ x" + " | unit" * (units > 1)
    fit = sgdglm(formula, rows, family, cov_type="HAC", time="t", lags=lags)
    return fit.conf_int().loc["x"], SLOPE


def instrumented(rng, f, count=2, uneven=False, panel=False, rows=1000):
    """The first-stage F averages `f` + 1, and the two stages' errors are correlated by 0.8."""
    z, (u, v) = rng.standard_normal((count, rows)), rng.standard_normal((2, rows))
    unit = np.arange(rows) // 10
    d = np.sqrt(f / rows) * z.sum(axis=0) + 0.8 * u + 0.6 * v
    y = SLOPE * d + u * (np.abs(z[0]) if uneven else 1)
    if panel:  # each unit has its own level, and its own slope
        level, slope = rng.standard_normal((2, rows // 10))[:, unit]
        d, y = d + level, y + level + slope * d / 2
    names = [f"z{k}" for k in range(count)]
    data = pd.DataFrame(dict(zip(names, z, strict=True))).assign(y=y, d=d, unit=unit)
    options = {"cluster": "unit"} if panel else {"cov_type": "HC1"} if uneven else {}
    fit = sgdglm(f"y ~ 1 {'| unit' * panel} | d ~ {' + '.join(names)}", data, **options)
    return fit.conf_int().loc["d"], SLOPE


CASES = {
    "survey": {
        "linear, 50 strata": partial(survey, family="gaussian", strata=50),
        "logistic, 50 strata": partial(survey, family="binomial", strata=50),
        "ordinal, 50 strata": partial(survey, family="ordinal", strata=50),
        "logistic, 8 strata": partial(survey, family="binomial", strata=8),
        "logistic, no clusters": partial(survey, family="binomial", strata=8, clustered=False),
        "logistic, a margin": partial(survey, family="binomial", strata=50, margin=True),
        "linear, a subset in 7 of 100 clusters": partial(
            survey, family="gaussian", strata=50, domain=True
        ),
    },
    "HAC": {
        "2,000 times, correlation 0.5": partial(series, times=2000, rho=0.5),
        "50 times, correlation 0.5": partial(series, times=50, rho=0.5),
        "2,000 times, correlation 0.9": partial(series, times=2000, rho=0.9),
        "the same, with 50 lags": partial(series, times=2000, rho=0.9, lags=50),
        "Poisson, 500 times, correlation 0.5": partial(
            series, times=500, rho=0.5, family="poisson"
        ),
        "panel, 200 times, correlation 0.5": partial(series, times=200, rho=0.5, units=10),
        "panel, 20 times, correlation 0.5": partial(series, times=20, rho=0.5, units=10),
    },
    "instruments": {
        "2 instruments, F near 100": partial(instrumented, f=99),
        "the same, uneven variance, HC1": partial(instrumented, f=99, uneven=True),
        "the same, absorbed and clustered": partial(instrumented, f=99, panel=True),
        "2 instruments, F near 10": partial(instrumented, f=9),
        "2 instruments, F near 2": partial(instrumented, f=1),
        "20 instruments, F near 10": partial(instrumented, f=9, count=20),
    },
}


def coverage_row(name, case, runs):
    found = [case(np.random.default_rng([run, *name.encode()])) for run in range(runs)]
    covered = [lower <= truth <= upper for (lower, upper), truth in found]
    return [name, f"{np.mean(covered):.1%}"]


def coverage(arguments):
    warnings.filterwarnings("ignore", "Weak instruments|The rows used lie in only", SgdglmWarning)
    for kind in arguments.only:
        rows = (coverage_row(name, case, arguments.runs) for name, case in CASES[kind].items())
        report.table(f"{kind}, {arguments.runs:,} runs", ["design", "95% intervals cover"], rows)


NAMES = ["y", "d", "z0", "z1", "x0", "x1", "x2", "x3", "x4", "worker", "firm"]
FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm | d ~ z0 + z1"
# The chance that a worker changes firm in a year, and what to cluster by.
MODELS = {
    "workers move at random": (1.0, ""),
    "the same, clustered by worker": (1.0, "worker"),
    "5% of workers move a year": (0.05, ""),
}
FIXEST = f"""
suppressMessages(library(fixest)); setFixest_notes(FALSE)
given <- commandArgs(TRUE); setFixest_nthreads(as.integer(given[1]))
errors <- if (given[2] == "") "iid" else as.formula(paste("~", given[2]))
for (path in given[3:4]) {{
  values <- matrix(readBin(path, "double", file.size(path) / 8), ncol = {len(NAMES)}, byrow = TRUE)
  data <- setNames(as.data.frame(values), c{tuple(NAMES)})
  data[10:11] <- lapply(data[10:11], as.integer); cat("ready\\n"); flush(stdout())
  seconds <- system.time(fit <- feols({FORMULA}, data, vcov = errors))[["elapsed"]]
  cat(sprintf("[%.17g, %.17g, %.17g]\\n", seconds, coef(fit)[[1]], se(fit)[[1]])); flush(stdout())
}}
"""


def panel(rows, mobility):
    """Workers in firms over ten years, in random order, with a column for each of NAMES."""
    rng, workers = np.random.default_rng(0), rows // YEARS
    jobs = careers(rng, workers, workers // WORKERS_A_FIRM, mobility)
    worker, year = np.divmod(rng.permutation(jobs.size), YEARS)
    firm = jobs[worker, year]
    effects = rng.normal(0, 0.5, workers)[worker] + rng.normal(0, 0.5, workers)[firm]
    u, v, z0, z1, *x = rng.standard_normal((9, len(worker))) + effects / 2
    d = (z0 + z1) / 3 + x[0] + u + v
    return np.column_stack([SLOPE * d + sum(x) / 5 + effects + u, d, z0, z1, *x, worker, firm])


def measure(arguments):
    """The Python twin of the R program above."""
    for path in arguments.paths:
        columns = np.fromfile(path).reshape(-1, len(NAMES)).T.copy()
        data = pd.DataFrame(dict(zip(NAMES, columns, strict=True)))
        data = data.astype({"worker": int, "firm": int})
        print("ready", flush=True)
        start = time.perf_counter()
        fit = sgdglm(FORMULA, data, cluster=arguments.cluster or None, progress=False)
        assert fit.converged
        print(json.dumps([time.perf_counter() - start, fit.params["d"], fit.bse["d"]]), flush=True)


def speed_row(name, arguments, folder):
    (mobility, cluster), paths = MODELS[name], [str(folder / "small"), str(folder / "large")]
    panel(WARM_ROWS, 1.0).tofile(paths[0])
    panel(arguments.rows, mobility).tofile(paths[1])
    (script := folder / "fixest.R").write_text(FIXEST)
    ours = [sys.executable, __file__, "measure", cluster, *paths]
    seconds, estimate, se = timed(ours, arguments.limit)
    r = [arguments.rscript, str(script), str(os.cpu_count()), cluster, *paths]
    if isinstance(peer := timed(r, arguments.limit), str):
        return [name, f"{seconds:.2f}", peer, "", ""]
    gap = abs(peer[1] - estimate) / se
    return [name, f"{seconds:.2f}", f"{peer[0]:.2f}", f"{peer[0] / seconds:.1f}", f"{gap:.4f}"]


def speed(arguments):
    print(report.machine("sgdglm", "numpy", "numba"))
    with tempfile.TemporaryDirectory() as folder:
        rows = (speed_row(name, arguments, Path(folder)) for name in MODELS)
        headings = ["panel", "sgdglm, s", "fixest, s", "ratio", "gap, SE"]
        report.table(f"{arguments.rows:,} rows", headings, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands, parsers = parser.add_subparsers(required=True), {}
    for command in (coverage, speed, measure):
        parsers[command] = commands.add_parser(command.__name__)
        parsers[command].set_defaults(run=command)
    parsers[coverage].add_argument("--runs", type=int, default=1000)
    parsers[coverage].add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parsers[speed].add_argument("--rows", type=int, default=1_000_000)
    parsers[speed].add_argument("--limit", type=float, default=60)
    parsers[speed].add_argument("--rscript", default="Rscript")
    parsers[measure].add_argument("cluster")
    parsers[measure].add_argument("paths", nargs=2)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
