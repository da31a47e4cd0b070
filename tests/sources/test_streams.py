"""Lists of paths, and iterables that can be read only once."""

import datetime
import gc
import gzip
import io
import os
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_series_equal

from sgdglm import SgdglmError, sgdglm
from sgdglm._sources.files import frames
from sgdglm._sources.inputs import data_argument

FORMULA = "cost ~ scale(x) + gappy + town + kind"


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path):
    """Several chunks, and a temporary folder that can be watched."""
    monkeypatch.setattr(frames, "CHUNK_BYTES", 60_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def pages(frame, size=700):
    return (frame[start : start + size] for start in range(0, len(frame), size))


def listed_paths(frame, folder):
    """The list's order is not that of the names."""
    paths = [folder / f"{9 - k}.parquet" for k in range(5)]
    for path, page in zip(paths, pages(frame), strict=True):
        page.to_parquet(path)
    return paths


def downloads(frame, folder):
    for page in pages(frame):
        page.to_csv(folder / "page.csv", index=False)
        yield folder / "page.csv"
    (folder / "page.csv").unlink()


def from_sql(frame, _):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("trips", database, index=False)
        yield from pd.read_sql("select * from trips", database, chunksize=200)


def one_buffer(frame, _):
    buffer = frame[:500].copy()
    for page in pages(frame, 500):
        buffer.iloc[:] = page.set_axis(buffer.index)
        yield buffer


def of_every_kind(frame, folder):
    first, second, third, fourth, fifth = (p.reset_index(drop=True) for p in pages(frame))
    first.to_csv(folder / "first.csv", index=False)
    yield from (folder / "first.csv", pd.DataFrame(), pl.from_pandas(second).lazy())
    yield from (frame[:0].astype(object), pa.table(third), fourth.to_dict("list"), fifth)


SOURCES = [
    listed_paths,
    downloads,
    from_sql,
    one_buffer,
    of_every_kind,
    lambda f, _: list(pages(f)),
]


@pytest.mark.parametrize("source", SOURCES)
def test_it_is_the_ordinary_fit(source, trips, tmp_path, assert_same_fit):
    fit, expected = sgdglm(FORMULA, source(trips, tmp_path)), sgdglm(FORMULA, trips)
    assert_same_fit(fit, expected)
    assert_series_equal(fit.residuals(), expected.residuals(), atol=0.01)
    assert_series_equal(expected.predict(source(trips, tmp_path)), expected.predict(trips))
    assert_same_fit(fit.update(". ~ . + z"), expected.update(". ~ . + z"))


def test_the_summary_reads_a_stream_again(trips):
    assert "MLE (statsmodels)" in str(sgdglm(FORMULA, pages(trips)).summary())


def test_rows_keep_their_own_labels(trips):
    labelled = trips.set_axis([f"trip {k}" for k in range(len(trips))])
    assert sgdglm("cost ~ x", pages(labelled)).fittedvalues.index.equals(labelled.index)


def parts(*columns):
    rng = np.random.default_rng(0)
    return (pd.DataFrame({"y": rng.normal(size=len(c)), "c": c}) for c in columns)


def ranked(values, levels):
    return pd.Categorical(values, levels, ordered=True)


@pytest.mark.parametrize(
    ("columns", "levels", "nobs"),
    [
        ([[1, 2], [None, None], [2.5, 1]], ["2.0", "2.5"], 4),
        ([[None, None], ["b", "A"], pd.Categorical(["c", "A"])], ["b", "c"], 4),
        ([[True, False], [None, None], [True, None]], ["True"], 3),
        ([[2**60, 2**60 + 1], [None, None], [2**60] * 2], [2**60 + 1], 4),
        ([pd.Categorical(["b", "c"]), pd.Categorical(["a", "c"])], ["b", "c"], 4),
        (
            [ranked(["hi", "lo"], ["lo", "hi"]), ranked(["mid"] * 2, ["lo", "mid", "hi"])],
            ["mid", "hi"],
            4,
        ),
    ],
)
def test_frames_whose_types_differ(columns, levels, nobs):
    fit = sgdglm("y ~ factor(c)", parts(*columns))
    assert list(fit.params.index[1:]) == [f"factor(c)[T.{level}]" for level in levels]
    assert fit.nobs == nobs


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (parts([1, 2], ["a", "7"]), "'c' holds numbers in frame 1, but text in frame 2"),
        (parts([2**60, 2**60 + 1], [2.0**60, np.nan]), "long IDs.*Int64"),
        ([*parts([1, 2]), pd.DataFrame({"y": [1]})], "Only 1 of the 2 frames have 'c'"),
        (parts([], []), "the data have 0 rows"),
        (iter([]), "empty.*used up"),
        ([1, 2], "got a list that holds a int"),
        (io.StringIO("y,c\n"), "got StringIO"),
        ([{"y": np.ones(2), "c": np.ones((2, 2))}], "must be a vector"),
    ],
)
def test_what_cannot_be_one_table(data, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm("y ~ factor(c)", data)


def test_a_chunk_of_only_gaps_keeps_its_type(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 100)
    days = [datetime.date(2020 + k, 1, 1) for k in range(4)]
    assert sgdglm("y ~ c.dt.year", parts([None] * 4, days)).nobs == 4
    words = pd.Series(["a", "bb", "ccc", "d"], dtype=object)
    assert sgdglm("y ~ c.str.len()", parts([None] * 4, words)).nobs == 4


def test_only_the_columns_in_use_must_be_sound():
    data = (page.assign(lock=[threading.Lock()] * 3) for page in parts([1, 2, 4], [3, 5, 9]))
    fit = sgdglm("y ~ c", data)
    assert fit.nobs == 6
    with pytest.raises(SgdglmError, match="Can't keep 'lock'"):
        fit.update(". ~ . + lock")


def test_listed_files_keep_their_partition_columns(trips, tmp_path, assert_same_fit):
    trips.to_parquet(tmp_path / "trips", partition_cols=["city"])
    paths = sorted((tmp_path / "trips").glob("*/*"))
    for data in (paths, iter(paths)):
        assert_same_fit(sgdglm("cost ~ city", data), sgdglm("cost ~ city", trips))


def test_copies_last_as_long_as_the_fit(trips, tmp_path, scratch):
    fit = sgdglm("cost ~ x", downloads(trips, tmp_path))
    assert len(list(scratch.glob("*/*"))) == 5
    del fit
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_stream_that_fails_leaves_nothing(trips, tmp_path, scratch):
    def failing():
        yield from downloads(trips, tmp_path)
        raise ConnectionError("the user's own")

    with pytest.raises(ConnectionError) as kept:  # as a notebook keeps the traceback
        sgdglm("cost ~ x", failing())
    assert not list(scratch.iterdir()), kept


@pytest.mark.parametrize("form", ["csv", "gzip", "parquet"])
def test_standard_input(form, trips, monkeypatch, assert_same_fit):
    text = trips.to_csv(index=False).encode()
    piped = {"csv": text, "gzip": gzip.compress(text, 1), "parquet": trips.to_parquet()}[form]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert_same_fit(sgdglm(FORMULA, data_argument("-")), sgdglm(FORMULA, trips))


def test_a_message_names_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"y,x\n1,2\n3,4\n5\n")))
    with pytest.raises(SgdglmError, match="Line 4 of standard input"):
        sgdglm("y ~ x", data_argument("-"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_named_pipe(trips, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[trips.to_csv()], daemon=True).start()
    assert len(sgdglm("cost ~ x", pipe).residuals()) == len(trips)
