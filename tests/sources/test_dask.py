"""Dask frames, on two worker processes."""

import os
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker

from sgdglm import SgdglmError, sgdglm
from sgdglm._sources.dask_table import DaskStore, beside_each


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_the_fit_is_that_of_pandas(client, trips, assert_same_fit):
    def squashed(x):
        return np.tanh(x)

    formula = "y ~ squashed(x) + poly(z, 2) + town + gappy"
    options = {"family": "poisson", "weights": "w", "offset": "log_hours", "subset": "z < 4.5"}
    fit = sgdglm(formula, dd.from_pandas(trips, npartitions=10), **options)
    assert_same_fit(fit, sgdglm(formula, trips, **options))


def test_only_sums_travel_and_the_rows_are_freed(client):
    def make(number):
        values = np.random.default_rng(number).normal(size=(100_000, 5))
        return pd.DataFrame(values, columns=list("yabcd"))

    def received():
        counts = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(counts.values())

    before = received()
    assert sgdglm("y ~ .", dd.from_map(make, range(4))).nobs == 400_000
    assert received() - before < make(0).memory_usage().sum() / 4
    for _ in range(100):  # the scheduler hears of it in its own time
        if not client.who_has():
            break
        time.sleep(0.1)
    assert not client.who_has()


def test_rows_stay_put_when_a_task_is_larger_than_they_are(client):
    def where(_, part):
        return get_worker().address

    homes = list(client.nthreads()) * 5
    parts = [dask.delayed(np.zeros, pure=False)(10).persist(workers=home) for home in homes]
    assert list(dask.compute(*beside_each(parts, where, np.ones(10**6), large=True))) == homes


def test_errors_come_back_as_ours(client, trips):
    data = dd.from_pandas(trips, npartitions=2)
    with pytest.raises(SgdglmError, match=r"'log\(w\)' is infinite"):
        sgdglm("cost ~ log(w)", data)


def test_a_worker_that_dies_does_not_change_the_answer(client, trips, monkeypatch):
    data = dd.from_pandas(trips, npartitions=4)
    expected = sgdglm("late ~ x + town", data[data.town != "aachen"], "binomial")
    fold, folds, killed = DaskStore.fold, [], []

    def fold_and_kill(*arguments):
        folds.append(None)
        if len(folds) == 12:
            held = client.has_what()
            killed.append(max(held, key=lambda worker: len(held[worker])))
            os.kill(client.run(os.getpid)[killed[0]], 9)
        return fold(*arguments)

    monkeypatch.setattr(DaskStore, "fold", fold_and_kill)
    fit = sgdglm("late ~ x + town", data[data.town != "aachen"], "binomial")
    assert killed[0] not in client.nthreads()
    assert fit.params.equals(expected.params)
    assert fit.bse.equals(expected.bse)


@pytest.fixture
def no_cluster():
    with dask.config.set(scheduler="threads"):
        yield


@pytest.mark.usefixtures("no_cluster")
def test_unknown_categories_empty_partitions_and_labels(trips, assert_same_fit):
    frame = trips.set_axis([f"row {k // 2:04}" for k in range(len(trips))])
    frame["town"] = frame["town"].replace("aachen", "Aachen")
    data = dd.from_pandas(frame, npartitions=6)
    data = data[(data.index < "row 0100") | (data.index > "row 0800")].astype({"town": "category"})
    frame = frame[(frame.index < "row 0100") | (frame.index > "row 0800")]
    assert not data.town.cat.known
    assert 0 in data.map_partitions(len).compute().tolist()
    fit = sgdglm("cost ~ scale(x) + town", data)
    assert_same_fit(fit, sgdglm("cost ~ scale(x) + town", frame.astype({"town": "category"})))
    assert fit.fittedvalues.index.tolist() == frame.index.tolist()


@pytest.mark.usefixtures("no_cluster")
def test_a_categorical_keeps_its_order(trips):
    frame = trips.astype({"city": pd.CategoricalDtype(["bern", "Oslo", "Cork"])})
    fit = sgdglm("cost ~ city", dd.from_pandas(frame, npartitions=3))
    assert list(fit.params.index) == ["Intercept", "city[T.Oslo]", "city[T.Cork]"]


@pytest.mark.usefixtures("no_cluster")
def test_no_rows(trips):
    with pytest.raises(SgdglmError, match="the data have 0 rows"):
        sgdglm("cost ~ x", dd.from_pandas(trips[:0], npartitions=1))


@pytest.mark.usefixtures("no_cluster")
@pytest.mark.parametrize("method", ["implicit", "explicit", "averaged", "adagrad", "svrg"])
def test_row_by_row_methods_are_refused(method, trips):
    with pytest.raises(SgdglmError, match='method="natural"'):
        sgdglm("cost ~ x", dd.from_pandas(trips, npartitions=2), method=method)
