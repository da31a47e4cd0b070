"""Today's code beside an earlier commit's, on the jobs of speed.py and large.py.

    python benchmarks/against_release.py COMMIT [--rounds 7] [--only TEXT ...]

Each version has a process of its own. They take turns, so that a drift in the machine's speed
affects both alike, and the best time of each counts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import large
import pandas as pd
import report
import speed

ROOT = Path(__file__).parents[1]
FILE_ROWS, CSV_ROWS = 4_000_000, 300_000
# A job's turns end early once they have taken this many seconds, but it gets at least two.
PATIENCE = 30


def in_memory(make, **options):
    return lambda _: partial(speed.ours, *make(), **options)


def from_files(name):
    return lambda folder: partial(speed.ours, "y ~ .", str(folder / name), "binomial")


JOBS = {name: in_memory(make) for name, make in speed.CASES.items()}
JOBS |= {f"{n}, implicit": in_memory(speed.CASES[n], method="implicit") for n in list(JOBS)[:4]}
JOBS |= {
    "100,000 × 2,000, linear, implicit": in_memory(
        partial(speed.dense, 100_000, 2000, "gaussian"), method="implicit"
    ),
    "flights, clustered": in_memory(speed.flights, cluster="dest"),
    f"Parquet, {FILE_ROWS:,} × {large.COLUMNS}": from_files("parquet"),
    f"CSV, {CSV_ROWS:,} × {large.COLUMNS}": from_files("rows.csv"),
}


def serve(folder):
    """For each name that is sent, time that job once."""
    ready, job = None, None
    for name in map(str.strip, sys.stdin):
        if name != ready:
            job = None  # frees the last job's data before the next's are made
            ready, job = name, JOBS[name](folder)
        began = time.perf_counter()
        job()
        print(time.perf_counter() - began, flush=True)


def asked(worker, name):
    time.sleep(0.2)  # the other version's idle threads spin for a moment
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def cold(environment, compiling):
    with tempfile.TemporaryDirectory() as empty:
        environment = environment | ({"NUMBA_CACHE_DIR": empty} if compiling else {})
        command = [sys.executable, "-c", speed.SMALL + speed.COLD["sgdglm"]]
        began = time.perf_counter()
        subprocess.run(command, check=True, env=environment, cwd=empty)
        return time.perf_counter() - began


def row(name, timers, rounds):
    times = []
    while len(times) < rounds and (len(times) < 3 or sum(map(sum, times[1:])) < PATIENCE):
        times.append([timer() for timer in timers])
    then, now = map(min, zip(*times, strict=True))
    return name, speed.seconds(then), speed.seconds(now), f"{then / now:.2f}"


def rows(arguments, folder, environments, workers):
    timers = {name: [partial(asked, worker, name) for worker in workers] for name in JOBS}
    for name, compiling in {"a cold process": False, "the same, compiling": True}.items():
        timers[name] = [partial(cold, environment, compiling) for environment in environments]
    for name, pair in timers.items():
        if arguments.only and not any(text in name for text in arguments.only):
            continue
        if name.startswith(("Parquet", "CSV")) and not (folder / "parquet").exists():
            large.write(folder / "parquet", FILE_ROWS)
            first = pd.read_parquet(min((folder / "parquet").iterdir()))
            first.head(CSV_ROWS).to_csv(folder / "rows.csv", index=False)
        yield row(name, pair, arguments.rounds)


def compare(arguments):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = subprocess.check_output(["git", "archive", arguments.commit, "sgdglm"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        usual = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        environments = [usual | {"PYTHONPATH": str(tree)} for tree in (folder, ROOT)]
        command = [sys.executable, __file__, str(folder), "--serve"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        workers = [
            stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            for environment in environments
        ]
        headings = ["job", f"{arguments.commit}, s", "today, s", "times as fast"]
        report.table("Beside a release", headings, rows(arguments, folder, environments, workers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", help="the jobs whose names have one of these texts")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    serve(Path(arguments.commit)) if arguments.serve else compare(arguments)
