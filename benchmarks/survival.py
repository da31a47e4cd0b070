"""Cox's model and conditional logit: time against R and lifelines, memory, and coverage.

    python benchmarks/survival.py cox [days] [distinct] [--rows 1000000] [--limit 60] [--rscript R]
    python benchmarks/survival.py sets [--limit 60] [--rscript R]
    python benchmarks/survival.py memory FOLDER
    python benchmarks/survival.py coverage [--runs 1000]

Each package is timed in a fresh process, from a data frame to standard errors, after a small fit
that loads its code. A peer is stopped at the limit, in seconds. It needs R with survival, and
lifelines. `memory` writes Parquet files to the folder, and runs on Linux only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import report
from scipy.special import ndtr

from sgdglm import sgdglm

SLOPES = 0.5 * (-1.0) ** np.arange(20) / np.arange(1, 21)
WARM_ROWS, FILE_ROWS = 2000, 500_000

IN_R = """
suppressMessages(library(survival)); given <- commandArgs(TRUE)
names <- strsplit(given[2], ",")[[1]]
values <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), ncol = length(names))
data <- setNames(as.data.frame(values), names); formula <- as.formula(given[3])
bare <- function(formula, data) {
  x <- as.matrix(data[startsWith(names, "x")])
  coxph.fit(x, Surv(data$t, data$y), NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, FALSE)
}
fitter <- list(coxph = coxph, coxph.fit = bare, clogit = clogit)[[given[4]]]
invisible(fitter(formula, head(data, 100))); cat("ready\\n"); flush(stdout())
seconds <- system.time(fit <- fitter(formula, data))[["elapsed"]]
cat(sprintf("[%.17g, %.17g, %.17g]\\n", seconds, coef(fit)[[1]], sqrt(fit$var[1, 1])))
"""


def covariates(rng, rows, columns):
    """Every pair has a correlation of 0.3."""
    x = 0.3**0.5 * rng.standard_normal(rows) + 0.7**0.5 * rng.standard_normal((columns, rows))
    return {f"x{j}": line for j, line in enumerate(x)}, SLOPES[:columns] @ x


def cohort(rows, in_days, seed=0):
    """Followed for up to ten years. About half have an event."""
    rng = np.random.default_rng(seed)
    columns, eta = covariates(rng, rows, 20)
    wait, leaves = rng.exponential(2200 / np.exp(eta)), rng.uniform(0, 3650, rows)
    days = np.minimum(wait, leaves)
    return pd.DataFrame(columns | {"t": np.ceil(days) if in_days else days, "y": wait < leaves})


def matched(count, size, cases, seed=0):
    """With `cases` of None, each row is a case by its own logit. Otherwise a set has one."""
    rng = np.random.default_rng(seed)
    (columns, eta), own = covariates(rng, count * size, 10), np.arange(count * size) // size
    if cases is None:
        y = rng.logistic(size=len(eta)) < eta + rng.normal(-0.5, 0.5, count)[own]
    else:
        utility = (eta + rng.gumbel(size=len(eta))).reshape(count, size)
        y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    return pd.DataFrame(columns | {"g": own, "y": y})


def formula_of(data):
    terms = " + ".join(name for name in data if name.startswith("x"))
    if "t" in data:
        return f"Surv(t, y) ~ {terms}", "cox"
    return f"y ~ {terms} + strata(g)", "conditional_logit"


def with_sgdglm(data):
    formula, family = formula_of(data)
    fit = sgdglm(formula, data, family)
    assert fit.converged
    return fit.params.iloc[0], fit.bse.iloc[0]


def with_lifelines(data):
    from lifelines import CoxPHFitter

    fit = CoxPHFitter().fit(data, "t", "y")
    return fit.params_.iloc[0], fit.standard_errors_.iloc[0]


IN_PYTHON = {"sgdglm": with_sgdglm, "lifelines": with_lifelines}


def child(package, path, names):
    names = names.split(",")
    data = pd.DataFrame(dict(zip(names, np.fromfile(path).reshape(len(names), -1), strict=True)))
    fit = IN_PYTHON[package]
    fit(data[:WARM_ROWS])
    print("ready", flush=True)
    start = time.perf_counter()
    found = fit(data)
    print(json.dumps([time.perf_counter() - start, *found]))


def timed(package, data, given):
    """Seconds, the first estimate and its error; None if it was stopped at the limit."""
    with tempfile.TemporaryDirectory() as folder:
        path, script, names = Path(folder, "rows"), Path(folder, "fit.R"), ",".join(data)
        data.to_numpy(float).T.tofile(path)
        script.write_text(IN_R)
        command = [sys.executable, __file__, "child", package, path, names]
        if package not in IN_PYTHON:
            command = [given.rscript, script, path, names, formula_of(data)[0], package]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout.readline() == "ready\n", f"{package} failed"
            start, timer = time.perf_counter(), threading.Timer(given.limit, process.kill)
            timer.start()
            line = process.stdout.readline()
            was_stopped = not line and time.perf_counter() - start >= given.limit
            timer.cancel()
    return None if was_stopped else json.loads(line)


def compared(name, data, peers, given):
    ours, cells = timed("sgdglm", data, given), []
    for peer in peers:
        if (theirs := timed(peer, data, given)) is None:
            cells.append(f"over {given.limit:g} (over {given.limit / ours[0]:.0f}×)")
            continue
        gap = f"{abs(ours[1] - theirs[1]) / theirs[2]:.3f} SE apart"
        cells.append(f"{theirs[0]:.3g} ({theirs[0] / ours[0]:.1f}×; {gap})")
    return name, f"{ours[0]:.3g}", *cells


def cox(given):
    kinds = {kind: kind == "days" for kind in given.operands or ["days", "distinct"]}
    peers = ["coxph", "coxph.fit", "lifelines"]
    rows = (compared(k, cohort(given.rows, days), peers, given) for k, days in kinds.items())
    report.table(f"{given.rows:,} × 20, seconds", ["times", "sgdglm", *peers], rows)


def sets(given):
    kinds = {"1,000,000 of 3 rows, one case": (10**6, 3, 1), "200 of 500 rows": (200, 500, None)}
    rows = (compared(name, matched(*sizes), ["clogit"], given) for name, sizes in kinds.items())
    report.table("10 columns, seconds", ["sets", "sgdglm", "clogit"], rows)


def peak(paths):
    formula, family = formula_of(cohort(1, True))
    assert sgdglm(formula, paths, family).converged
    print(f"{report.memory_bytes('VmHWM') / 1e6:,.0f}")


def memory(given):
    paths = [str(Path(given.operands[0], f"{k}.parquet")) for k in range(16)]
    for k, path in enumerate(paths):
        cohort(FILE_ROWS, True, k).to_parquet(path)
    commands = {k: [sys.executable, __file__, "peak", *paths[:k]] for k in (4, 16)}
    found = {k: subprocess.check_output(each, text=True).strip() for k, each in commands.items()}
    rows = [(f"{k * FILE_ROWS:,}", megabytes) for k, megabytes in found.items()]
    report.table("From Parquet, with times in days", ["rows", "peak memory, MB"], rows)


def covers(lower, truth, upper):
    return np.asarray((lower <= truth) & (truth <= upper))


DESIGNS = {
    "Cox": {},
    "Cox, 100 clusters": {"cluster": "family"},
    "Cox, a survey of them": {"cluster": "family", "strata": "region", "sampling_weights": "w"},
}


def one_cohort(rng, design, n=600, effect=-0.5, at=365):
    """Weibull times in days, in two strata. With clusters, a copula ties the times of six rows."""
    x, site, family = rng.standard_normal(n), rng.integers(2, size=n), np.arange(n) // 6
    arm, z = rng.integers(2, size=n), rng.standard_normal(n)
    if "cluster" in design:
        arm, z = arm[family], (z + rng.standard_normal(n)[family]) / 2**0.5
    risk, shape = np.exp(0.7 * x + 0.4 * site), 1 + 0.5 * site
    wait = 600 * (-np.log(ndtr(z)) / risk / np.exp(effect * arm)) ** (1 / shape)
    leaves = np.ceil(rng.uniform(100, 1200, n))
    columns = {"t": np.minimum(np.ceil(wait), leaves), "y": wait <= leaves}
    data = pd.DataFrame(columns | {"x": x, "arm": arm, "site": site, "family": family})
    data = data.assign(region=family % 10, w=rng.uniform(100, 500, n)[family])
    fit = sgdglm("Surv(t, y) ~ arm + x + strata(site)", data, "cox", **design)
    own = [np.exp(-risk * np.exp(effect * a) * (at / 600) ** shape) for a in (0, 1)]
    truth = np.average(own, axis=1, weights=data.get(design.get("sampling_weights")))
    ratio, curves = fit.conf_int().loc["arm"], fit.margins({"arm": 1}, times=at).iloc[0]
    gap = fit.margins("arm", contrast="difference", times=at).iloc[0]
    truths = (ratio, effect), (curves, truth[1]), (gap, truth[1] - truth[0])
    passes = fit.test_proportional().pvalue["GLOBAL"] > 0.05
    return [*(covers(found.lower, value, found.upper) for found, value in truths), passes]


def one_matched(seed):
    data = matched(400, 4, None, seed)
    formula, family = formula_of(data)
    found = sgdglm(formula, data, family).conf_int().iloc[0]
    return covers(found.lower, SLOPES[0], found.upper)


def coverage(given):
    def rows():
        for name, design in DESIGNS.items():
            found = [one_cohort(np.random.default_rng(k), design) for k in range(given.runs)]
            yield name, *(f"{share:.1%}" for share in np.mean(found, axis=0))
        share = np.mean(list(map(one_matched, range(given.runs))))
        yield "conditional logit", f"{share:.1%}", "", "", ""

    headings = ["model", "ratio", "adjusted survival", "its difference", "proportionality passes"]
    report.table(f"Coverage of 95% intervals in {given.runs:,} runs", headings, rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cox", "sets", "memory", "coverage", "child", "peak"])
    parser.add_argument("operands", nargs="*")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--limit", type=float, default=60)
    parser.add_argument("--rscript", default="Rscript")
    given = parser.parse_args()
    if given.what == "child":
        child(*given.operands)
    elif given.what == "peak":
        peak(given.operands)
    else:
        print(report.machine("numpy", "pandas", "numba"))
        {"cox": cox, "sets": sets, "memory": memory, "coverage": coverage}[given.what](given)
