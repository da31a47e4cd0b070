"""Every way of handing over the rows gives the fit that pandas does."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from sgdglm import SgdglmError, sgdglm

pytestmark = pytest.mark.usefixtures("many_chunks")


def csv(frame, folder):
    frame.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def parquet_glob(frame, folder):
    for k, start in enumerate(range(0, len(frame), 1100)):
        frame[start : start + 1100].to_parquet(folder / f"{k}.parquet", index=False)
    return str(folder / "*.parquet")


STREAMED = {
    "csv": csv,
    "parquet": parquet_glob,
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=4),
}
IN_MEMORY = {
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "dict": lambda frame, _: {name: column.to_numpy() for name, column in frame.items()},
}
ROUTES = STREAMED | IN_MEMORY


@pytest.mark.parametrize("route", ROUTES)
def test_the_fit_is_that_of_pandas(route, model, trips, tmp_path, assert_same_fit):
    formula, options = model
    data = ROUTES[route](trips, tmp_path)
    fit, expected = sgdglm(formula, data, **options), sgdglm(formula, trips, **options)
    assert_same_fit(fit, expected)
    assert fit._fitted.dropped == expected._fitted.dropped
    assert_series_equal(fit.fittedvalues, fit.predict(trips).loc[expected.fittedvalues.index])
    assert_series_equal(expected.predict(data), expected.predict(trips))


@pytest.mark.parametrize("route", STREAMED)
def test_the_seed_settles_the_fit(route, trips, tmp_path):
    data = ROUTES[route](trips, tmp_path)
    first, again, other = (sgdglm("late ~ x", data, "binomial", seed=s) for s in (1, 1, 2))
    assert first.params.equals(again.params)
    assert not first.params.equals(other.params)
    assert first._fitted.checksum == other._fitted.checksum


@pytest.mark.parametrize("route", STREAMED)
def test_the_mle_comparison(route, trips, tmp_path):
    found = sgdglm("late ~ x + city", ROUTES[route](trips, tmp_path), "binomial").compare_mle()
    expected = sgdglm("late ~ x + city", trips, "binomial").compare_mle()
    assert_frame_equal(found.filter(like="mle_"), expected.filter(like="mle_"), atol=1e-6)


@pytest.mark.parametrize("route", STREAMED)
def test_what_chunks_cannot_do_is_refused(route, trips, tmp_path):
    data = ROUTES[route](trips, tmp_path)
    with pytest.raises(SgdglmError, match="depends on other rows"):
        sgdglm("cost ~ I(x - x.mean())", data)
    with pytest.raises(SgdglmError, match=r"weights= can't be an array. Give a column name"):
        sgdglm("cost ~ x", data, weights=np.ones(len(trips)))
    with pytest.raises(SgdglmError, match=r"subset= can't be an array. Give a query"):
        sgdglm("cost ~ x", data, subset=trips.x > 0)


@pytest.mark.parametrize("route", ROUTES)
def test_no_rows_and_no_column(route, trips, tmp_path):
    data = ROUTES[route](trips, tmp_path)
    with pytest.raises(SgdglmError, match=r"No rows are left.*3,000 outside the subset"):
        sgdglm("cost ~ x", data, subset="z > 9")
    with pytest.raises(SgdglmError, match="Unknown column 'xx'"):
        sgdglm("cost ~ xx", trips.assign(xx=trips.x)).predict(data)


@pytest.mark.parametrize("route", IN_MEMORY)
def test_arrays_beside_a_table(route, trips, assert_same_fit):
    data = ROUTES[route](trips, None)
    given = {"weights": pl.Series(trips.w), "offset": pa.array(trips.z), "subset": trips.x > 0}
    expected = sgdglm("cost ~ x", trips, weights="w", offset="z", subset="x > 0")
    assert_same_fit(sgdglm("cost ~ x", data, **given), expected)


def test_polars_types():
    labels = ["z", "b", "A"] * 4
    data = pl.DataFrame(
        {
            "y": np.arange(12.0) ** 2,
            "x": [float("nan"), None, *np.sqrt(np.arange(10))],
            "flag": [True, False, None, *[True, True, False, False] * 2, True],
            "text": pl.Series(labels, dtype=pl.Categorical),
            "enum": pl.Series([*labels[:-1], None], dtype=pl.Enum(["b", "unused", "z", "A"])),
            "nested": [[1]] * 12,
        }
    )
    assert sgdglm("y ~ x + flag", data).nobs == 9
    assert list(sgdglm("y ~ text", data).params.index[1:]) == ["text[T.b]", "text[T.z]"]
    by_enum = sgdglm("y ~ enum", data)
    assert (list(by_enum.params.index[1:]), by_enum.nobs) == (["enum[T.z]", "enum[T.A]"], 11)
    with pytest.raises(SgdglmError, match="'nested' holds List"):
        sgdglm("y ~ nested", data)


def test_a_dict_of_lists():
    fit = sgdglm("y ~ x", {"y": [1, 3, 2, 9], "x": [0, 1, 2, None], "unused": object()})
    np.testing.assert_allclose(fit.params, [1.5, 0.5], atol=0.04 * fit.bse.min())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, 2, 3], "x": [1, 2]}, "'y' has 3 values, but 'x' has 2"),
        ({"y": [1, 2], "x": np.eye(2)}, "'x' must be a vector"),
        (pa.table([[1], [2], [3]], names=["y", "x", "x"]), "more than one column named 'x'"),
        (np.eye(2), "data must be a data frame.*got ndarray"),
    ],
)
def test_what_is_not_a_table(data, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("y ~ x", data)


@pytest.mark.parametrize("term", ["code", "relevel(factor(code), ref='A')", "I(code == '007')"])
def test_labels_in_a_new_file_stay_text(term, tmp_path):
    data = pd.DataFrame({"y": np.arange(9.0), "code": ["007", "7", "A"] * 3})
    fit = sgdglm(f"y ~ {term}", data)
    assert_series_equal(fit.predict(csv(data[:2], tmp_path)), fit.predict(data[:2]))


def test_optional_libraries_are_not_imported():
    code = (
        "import sys; from sgdglm._sources.inputs import as_table; as_table({'y': [1]}, {});"
        "assert not {'polars', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("route", STREAMED)
@pytest.mark.parametrize("errors", [{"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cluster": "firm"}])
def test_robust_and_clustered_errors(route, errors, trips, tmp_path, assert_same_fit):
    data = ROUTES[route](trips, tmp_path)
    fits = (sgdglm("y ~ gappy + city", rows, "poisson", **errors) for rows in (data, trips))
    assert_same_fit(*fits)


@pytest.mark.parametrize("route", STREAMED)
def test_drop1_and_predictions_in_chunks(route, trips, tmp_path):
    data = ROUTES[route](trips, tmp_path)
    fit, expected = (sgdglm("late ~ gappy + city", rows, "binomial") for rows in (data, trips))
    assert_frame_equal(fit.drop1(), expected.drop1(), atol=0.002)
    chunks = list(fit.predict_chunks(data, interval="confidence"))
    assert len(chunks) > 3
    assert_frame_equal(pd.concat(chunks), fit.predict(trips, interval="confidence"))
