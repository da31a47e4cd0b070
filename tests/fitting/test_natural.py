"""The default is a stochastic method, and is safe beside threads and forks."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sgdglm import SgdglmWarning, sgdglm
from sgdglm._objectives.objective import Detail
from sgdglm._solvers.problem import Problem


def logistic(n, p):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.binomial(1, expit(x[:, 0])))


@pytest.mark.parametrize(("n", "p"), [(1001, 2), (1001, 80), (20_000, 30), (200_000, 3)])
def test_the_first_pass_steps_on_at_least_eight_disjoint_random_batches(n, p, monkeypatch):
    data, sums, visits = logistic(n, p), Problem.sums, []

    def spy(problem, theta, detail, batch=None):
        if detail > Detail.LOSS:
            rows = problem.source.reduce(lambda block: block.rows.tolist(), batch)
            visits.append((theta.tobytes(), rows))
        return sums(problem, theta, detail, batch)

    monkeypatch.setattr(Problem, "sums", spy)
    first_batches = []
    for seed in (0, 1):
        visits.clear()
        fit = sgdglm("y ~ .", data, "binomial", seed=seed)
        first_pass = visits[: [len(rows) for _, rows in visits].index(n)]
        assert len({theta for theta, _ in first_pass}) == len(first_pass) >= 8
        assert sorted(row for _, rows in first_pass for row in rows) == list(range(n))
        assert "full-batch" not in str(fit.summary(False))
        first_batches.append(first_pass[0][1])
    assert first_batches[0] != first_batches[1]
    assert np.ptp(first_batches[0]) > n / 2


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
    monkeypatch.setattr("sgdglm._solvers.surrogate._KEPT_VALUES", 0)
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
