"""The default is a stochastic method, and is safe beside threads and forks."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sgdglm import SgdglmWarning, sgdglm
from sgdglm._design.matrix.block import Block
from sgdglm._kernels import cache, jit
from sgdglm._objectives.objective import Detail
from sgdglm._solvers.problem import Problem
from sgdglm._sources import source
from sgdglm._sources.memory import MemoryStore


def logistic(n, p):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.binomial(1, expit(x[:, 0])))


def passes_of(data, monkeypatch, **options):
    """The fit; each pass's batches, as θ and the rows seen there; and each sweep's θ."""
    sums, visits, sweeps = Problem.sums, [], []

    def spy(problem, theta, detail, batch=None):
        if batch is None:
            sweeps.append(theta.tobytes())
        elif detail > Detail.LOSS:
            rows = problem.source.reduce(lambda block: block.rows.tolist(), batch) or []
            visits.append((batch.start, theta.tobytes(), rows))
        return sums(problem, theta, detail, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Problem, "sums", spy)
        fit = sgdglm("y ~ .", data, "binomial", **options)
    passes = []
    for start, theta, rows in visits:
        passes += [{}] * (start == 0)
        passes[-1].setdefault(theta, []).extend(rows)
    return fit, passes, sweeps


@pytest.mark.parametrize(("n", "p"), [(1001, 2), (1001, 80), (20_000, 30), (200_000, 3)])
def test_every_pass_steps_on_at_least_eight_disjoint_random_batches(n, p, monkeypatch):
    data, first_batches = logistic(n, p), []
    for seed in (0, 1):
        fit, passes, sweeps = passes_of(data, monkeypatch, seed=seed)
        assert len(passes) == fit.passes >= len(set(sweeps))
        for batches in passes:
            assert len(batches) >= 8  # each at a θ of its own
            assert sorted(row for rows in batches.values() for row in rows) == list(range(n))
        assert "full-batch" not in str(fit.summary(False))
        first_batches.append(list(passes[0].values())[2])
    assert first_batches[0] != first_batches[1]
    assert np.ptp(first_batches[0]) > n / 2


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"method": "svrg"}])
def test_the_count_of_reads_is_that_of_the_rows_handed_out(options, monkeypatch):
    data, read = logistic(20_000, 30), [20_000]  # the formula's own look at the values

    def counting(original):
        def blocks(coded, layout, basis, rows, *rest):
            read.append(len(rows) * (layout.size > 1))
            return original(coded, layout, basis, rows, *rest)

        return blocks

    def shuffled(store, *arguments, original=MemoryStore.shuffled):
        read.append(20_000)
        return original(store, *arguments)

    monkeypatch.setattr(source, "blocks", counting(source.blocks))
    monkeypatch.setattr(MemoryStore, "shuffled", shuffled)
    run = sgdglm("y ~ .", data, "binomial", **options)._fitted.estimate.run
    assert run.passes + run.warm_ups + run.sweeps == round(sum(read) / 20_000)


def test_a_wide_design_forms_its_information_little_more_than_once(monkeypatch):
    data, rows, original = logistic(3000, 100), [], Block.information

    def information(block, weight, *rest):
        rows.append(len(weight))
        return original(block, weight, *rest)

    monkeypatch.setattr(Block, "information", information)
    assert sgdglm("y ~ .", data, "binomial").converged
    assert 1 < sum(rows) / len(data) < 1.6


@pytest.mark.parametrize("columns", [95, 96, 97, 202])
def test_the_information_is_whole_on_either_side_of_a_band_of_columns(columns):
    data = logistic(3000, columns)
    fit = sgdglm("y ~ .", data)
    x = np.column_stack([np.ones(len(data)), data.drop(columns="y")])
    expected = fit.dispersion * np.linalg.inv(x.T @ x)
    assert np.abs(fit.cov_params() - expected).max(axis=None) < 1e-4 * expected.max()


def test_full_batch_steps_on_tiny_data_are_reported():
    assert "full-batch" in str(sgdglm("y ~ .", logistic(30, 1), "binomial").summary(False))


def test_passes_is_a_ceiling_and_tol_a_target():
    data = logistic(5000, 5)
    with pytest.warns(SgdglmWarning, match="did not converge"):
        short = sgdglm("y ~ .", data, "binomial", passes=1)
    assert (short.passes, short.converged) == (1, False)
    tight = sgdglm("y ~ .", data, "binomial", passes=50, tol=1e-7)
    assert tight.passes < 50 and tight.distance_to_mle < 1e-7
    gap = (short.params - tight.params).to_numpy()
    distance = np.sqrt(gap @ np.linalg.solve(tight.cov_params(), gap))
    assert short.distance_to_mle == pytest.approx(distance, rel=0.05)


def test_forming_informations_again_gives_what_keeping_them_gives(monkeypatch):
    data = logistic(5000, 5)
    kept = sgdglm("y ~ .", data, "binomial")
    monkeypatch.setattr("sgdglm._solvers.natural.update._KEPT_VALUES", 0)
    np.testing.assert_allclose(sgdglm("y ~ .", data, "binomial").params, kept.params, rtol=1e-9)


def estimates(_=None):
    return sgdglm("y ~ .", logistic(40_000, 30), "binomial").params.tolist()


def test_fits_in_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(estimates, range(4))) == [estimates()] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_in_a_forked_child_agrees():
    expected = estimates()  # the parent's pool now has threads, which the child must not count on
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(estimates()), daemon=True)
    child.start()
    assert queue.get(timeout=120) == expected


def test_the_number_of_threads_changes_only_rounding(tmp_path):
    data = logistic(40_000, 10)
    data.to_pickle(tmp_path / "data.pkl")
    script = (
        "import pandas, sys; from sgdglm import sgdglm;"
        "print(*sgdglm('y ~ .', pandas.read_pickle(sys.argv[1]), 'binomial').params)"
    )
    for threads in ("1", "5"):
        command = [sys.executable, "-c", script, tmp_path / "data.pkl"]
        output = subprocess.check_output(command, env=os.environ | {"NUMBA_NUM_THREADS": threads})
        found = np.array(output.split(), dtype=float)
        np.testing.assert_allclose(found, sgdglm("y ~ .", data, "binomial").params, atol=1e-10)


OVERLAPPING = """
import threading, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from sgdglm._kernels.threads import serial_blas

first_in, second_in, first_out = (threading.Event() for _ in range(3))
def first():
    with serial_blas():
        first_in.set(); second_in.wait(30)
    first_out.set()
def second():
    first_in.wait(30)
    with serial_blas():
        second_in.set(); first_out.wait(30)
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

before = threadpoolctl.threadpool_info()
with ThreadPoolExecutor(2) as pool:
    assert [job.result() for job in (pool.submit(first), pool.submit(second))][1] == {1}
assert threadpoolctl.threadpool_info() == before
"""


def test_blas_gets_its_threads_back_when_the_first_of_two_fits_ends_first():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING], env=environment, check=True)


CACHED = """
import sys, sgdglm as s
data = s.datasets.load("randhie")
s.sgdglm("mdvis ~ lpi + factor(idp)", data, "poisson")
print(s.sgdglm("mdvis ~ lpi | idp + hlthg", data, "poisson").params["lpi"])
print([name in sys.modules for name in ("numba.np.linalg", "sgdglm._inference.averaging.margins")])
"""


def test_a_second_process_loads_the_kernels_without_the_compiler():
    first, second = (
        subprocess.check_output([sys.executable, "-c", CACHED], text=True).splitlines()
        for _ in range(2)
    )
    assert second == [first[0], "[False, False]"]


def test_a_kernels_cache_follows_the_files_that_it_calls_into(tmp_path, monkeypatch):
    kernels = tmp_path / "kernels"
    shutil.copytree(
        Path(jit.__file__).parent, kernels, ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(cache, "__file__", str(kernels / "jit.py"))

    def cache_names():
        cache._fingerprint.cache_clear()
        names = []
        for module in ("sweep", "one_hot"):
            function = lambda: None  # noqa: E731
            function.__module__ = f"sgdglm._kernels.{module}"
            names.append(jit.kernel(function).py_func.__qualname__)
        cache._fingerprint.cache_clear()
        return names

    before = cache_names()
    with (kernels / "elementary.py").open("a") as file:  # sweep calls it through two other files
        file.write("# changed")
    assert [old == new for old, new in zip(before, cache_names(), strict=True)] == [False, True]
