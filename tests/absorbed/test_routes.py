"""The same rows give the same absorbed fit from a frame, from files and from Dask."""

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from panels import kept_rows, panel

from sgdglm import sgdglm
from sgdglm._models.absorbed import pieces, preparation, projection, scores
from sgdglm._sources import dask_table, held

FORMULA = "count ~ x + kind + offset(log(hours)) | person + b^c"
OPTIONS = {"family": "poisson", "weights": "w", "cluster": ["person", "region"], "cov_type": "HC1"}


@pytest.fixture(scope="module")
def data():
    data = panel(n=1500, levels=(200, 5, 3))
    data["x"] = data["x"].mask(data.index % 50 == 7)
    return data.assign(person="P" + data["a"].astype(str))


@pytest.fixture(scope="module")
def expected(data):
    return sgdglm(FORMULA, data, **OPTIONS)


def assert_same(fit, expected):
    assert fit.converged
    assert (fit.nobs, fit.df_resid) == (expected.nobs, expected.df_resid)
    assert ((fit.params - expected.params).abs() < 0.01 * expected.bse).all()
    np.testing.assert_allclose(fit.bse, expected.bse, rtol=1e-3)
    np.testing.assert_allclose(fit.null_deviance, expected.null_deviance)
    np.testing.assert_allclose(fit.llf, expected.llf)
    np.testing.assert_allclose(fit.residuals(), expected.residuals(), atol=1e-3)
    for name, effects in expected.fixed_effects().items():
        pd.testing.assert_series_equal(fit.fixed_effects()[name], effects, atol=1e-3)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files(data, expected, kind, tmp_path):
    for number, start in enumerate(range(0, len(data), 400)):
        getattr(data[start : start + 400], f"to_{kind}")(tmp_path / f"{number}.{kind}", index=False)
    assert_same(sgdglm(FORMULA, str(tmp_path / f"*.{kind}"), **OPTIONS), expected)


def test_dask_with_a_partition_whose_rows_are_all_dropped(data, expected):
    parts = [data[:3], data[3:700], data[700:]]
    assert_same(sgdglm(FORMULA, dd.from_map(lambda part: part, parts), **OPTIONS), expected)


def test_no_task_takes_a_kernel_to_a_worker(data, monkeypatch):
    sent, task = [], dask_table._task
    monkeypatch.setattr(dask_table, "_task", lambda *given: sent.append(given) or task(*given))
    sgdglm(FORMULA, dd.from_pandas(data, npartitions=2), **OPTIONS)
    assert sent and b"numba" not in cloudpickle.dumps(sent)


def test_the_short_cuts_of_large_fits(data, expected, monkeypatch):
    """Many pieces sorted on disk, columns in groups, and clusters in several sweeps."""
    monkeypatch.setattr(pieces, "_PIECE_ROWS", 200)
    monkeypatch.setattr(pieces, "_RUN_VALUES", 2500)
    monkeypatch.setattr(pieces, "_MEMORY_VALUES", 0)
    monkeypatch.setattr(pieces, "_CACHED_VALUES", 0)
    monkeypatch.setattr(held, "_SAMPLED", 16)
    monkeypatch.setattr(held, "_BUCKET_PIECES", 1)
    monkeypatch.setattr(projection, "_GROUP_VALUES", 400)
    monkeypatch.setattr(scores, "_MOST_VALUES", 600)
    assert_same(sgdglm(FORMULA, data, **OPTIONS), expected)


@pytest.mark.parametrize(("factors", "whole"), [("a + b + c", True), ("b + c", False)])
def test_pieces_are_cut_between_levels_that_are_small_enough(factors, whole, monkeypatch):
    """Whole levels take one read a product, and split ones two. Both must give the dummies' fit."""
    data, found, hold_rows = (
        kept_rows(panel(n=1500, levels=(200, 5, 3)), "abc", "count", (0,)),
        [],
        pieces.hold_rows,
    )
    monkeypatch.setattr(pieces, "_PIECE_ROWS", 100)
    monkeypatch.setattr(
        preparation, "hold_rows", lambda *a: found.append(hold_rows(*a)) or found[0]
    )
    fit = sgdglm(f"count ~ x + z | {factors}", data, "poisson")
    dummies = " + ".join(f"factor({name})" for name in factors.split(" + "))
    expected = sgdglm(f"count ~ x + z + {dummies}", data, "poisson", tol=1e-4)
    assert found[0].whole_levels == whole
    np.testing.assert_allclose(fit.params, expected.params[["x", "z"]], atol=1e-4)
    np.testing.assert_allclose(fit.bse, expected.bse[["x", "z"]], rtol=1e-4)


def test_more_columns_than_a_vector_register_holds():
    data = panel()
    fit = sgdglm("count ~ x + factor(region) | a", data, "poisson", cov_type="HC0")
    expected = sgdglm("count ~ x | a + region", data, "poisson", cov_type="HC0")
    assert fit.params["x"] == pytest.approx(expected.params["x"], rel=1e-4)
    assert fit.bse["x"] == pytest.approx(expected.bse["x"], rel=1e-4)
