"""Time and peak memory of a logistic fit of 30 columns from Parquet, by pandas, streamed and Dask.

    python benchmarks/large.py [--rows 4000000 16000000]

Each fit runs in a fresh process, after a small one that loads the kernels. The data are written to
a temporary folder: with the fit's own temporary file, that takes 500 bytes a row. pandas and Dask
hold the rows in memory, so they run at the first size only. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import report

from sgdglm import sgdglm

COLUMNS = 30
FILE_ROWS = 500_000  # also a Dask partition
WARM_ROWS = 20_000
ROUTES = {"pandas": "`read_parquet`, then fit", "files": "fit from the files"}


def write(folder, rows):
    if folder.exists():
        return
    folder.mkdir(parents=True)
    theta = (-1.0) ** np.arange(COLUMNS) / np.arange(1, COLUMNS + 1)
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        rng = np.random.default_rng(number)
        x = rng.standard_normal((COLUMNS, min(FILE_ROWS, rows - start)))
        frame = pd.DataFrame(x.T, columns=[f"x{j + 1}" for j in range(COLUMNS)], copy=False)
        frame["y"] = (rng.logistic(size=len(frame)) < theta @ x - 0.5).astype(int)
        frame.to_parquet(folder / f"{number:05}.parquet", use_dictionary=False)


def uncache(folder):
    """Otherwise a small table would be read from memory, and only a large one from the disk."""
    os.sync()
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed_fit(load, folder):
    start, cpu = time.perf_counter(), os.times().user
    fit = sgdglm("y ~ .", load(folder), "binomial", progress=False)
    return {
        "seconds": time.perf_counter() - start,
        "cpu": os.times().user - cpu,
        "peak": report.memory_bytes("VmHWM"),
        "passes": fit.passes,
        "params": fit.params.tolist(),
        "bse": fit.bse.tolist(),
    }


def measure_locally(route, warm, folder):
    load = pd.read_parquet if route == "pandas" else str
    timed_fit(load, warm)
    return timed_fit(load, folder)


def measure_on_dask(workers, warm, folder):
    import dask.dataframe as dd
    import psutil
    from distributed import Client, LocalCluster

    def loopback_bytes():
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    def between_workers():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    def warm_up():
        timed_fit(pd.read_parquet, warm)

    os.environ["NUMBA_NUM_THREADS"] = "1"  # for the workers, so that each is one core
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        client.run(warm_up)
        timed_fit(dd.read_parquet, warm)
        before = loopback_bytes(), between_workers()
        result = timed_fit(dd.read_parquet, folder)
        moved = {"sent": loopback_bytes() - before[0], "between": between_workers() - before[1]}
    return result | moved


def in_fresh_process(route, warm, folder):
    print(f"{folder.name} rows: {ROUTES.get(route, f'Dask on {route} worker(s)')}", file=sys.stderr)
    uncache(folder)
    command = [sys.executable, __file__, "--measure", str(route), str(warm), str(folder)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def gap(result, reference):
    """The largest difference between two fits' estimates, in standard errors."""
    differences = np.subtract(result["params"], reference["params"]) / reference["bse"]
    return f"{np.abs(differences).max():.4f}"


def local_row(rows, route, result, reference):
    if result is None:
        return [f"{rows:,}", ROUTES[route], "failed"]
    seconds = result["seconds"]
    beside = ["", ""]
    if reference:
        beside = [f"{seconds / reference['seconds']:.2f}", gap(result, reference)]
    times = [f"{seconds:.1f}", f"{result['cpu']:.1f}", f"{1e6 * seconds / rows:.2f}"]
    return [f"{rows:,}", ROUTES[route], *times, f"{result['peak'] / 1e6:,.0f}", *beside]


def dask_row(rows, workers, result, reference):
    start = [f"{rows:,}", -(-rows // FILE_ROWS), workers]
    if result is None:
        return [*start, "failed"]
    sizes = (8 * (COLUMNS + 1) * rows, result["between"], result["sent"])
    megabytes = [f"{size / 1e6:,.1f}" for size in sizes]
    beside = [gap(result, reference)] if reference else []
    return [*start, f"{result['seconds']:.1f}", result["passes"], *megabytes, *beside]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[4_000_000, 16_000_000])
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2], help="Dask's")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the data here for later runs")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        route, *folders = arguments.measure
        local = route in ROUTES
        result = (
            measure_locally(route, *folders) if local else measure_on_dask(int(route), *folders)
        )
        print(json.dumps(result))
        return

    print(report.machine("numpy", "pandas", "numba", "pyarrow", "dask"))
    local_rows, dask_rows = [], []
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(arguments.keep or scratch)
            folders = home / "warm", home / f"{rows:,}"
            write(folders[0], WARM_ROWS)
            write(folders[1], rows)
            first = rows == arguments.rows[0]
            routes = ROUTES if first else ["files"]
            results = {route: in_fresh_process(route, *folders) for route in routes}
            reference = results.get("pandas")
            local_rows += [local_row(rows, *item, reference) for item in results.items()]
            for workers in arguments.workers if first else ():
                result = in_fresh_process(workers, *folders)
                dask_rows.append(dask_row(rows, workers, result, reference))
    header = ["rows", "route", "seconds", "user CPU, s", "seconds a million rows", "peak MB"]
    report.table("Files", [*header, "time / pandas", "gap to pandas (SE)"], local_rows)
    if dask_rows:
        header = ["rows", "partitions", "workers", "seconds", "passes", "MB of rows"]
        traffic = ["MB between workers", "MB of all messages"]
        report.table("Dask", [*header, *traffic, "gap to pandas (SE)"], dask_rows)


if __name__ == "__main__":
    main()
