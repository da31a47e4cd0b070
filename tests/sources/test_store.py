"""The rows of a file while it is being fitted: batches, shuffling and temporary files."""

import errno
import io
import operator
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, sgdglm
from sgdglm._design.formula.binding import bind
from sgdglm._solvers.natural.method import deal
from sgdglm._sources.files import arrow_chunks, store
from sgdglm._sources.inputs import as_table
from sgdglm._sources.shuffling import shuffled
from sgdglm._sources.source import Source
from sgdglm._sources.table import opened

pytestmark = pytest.mark.usefixtures("many_chunks")


@contextmanager
def numbered_rows(folder, n):
    """A source whose response is the row's number."""
    pd.DataFrame({"y": np.arange(n), "x": -np.arange(n)}).to_parquet(folder / "rows.parquet")
    table = as_table(folder, {})
    with opened(table, bind("y ~ x", table.columns, {})) as rows:
        yield rows.source


def numbers_in(source, batch):
    return source.reduce(lambda block: block.y.tolist(), batch, combine=operator.add) or []


@pytest.mark.parametrize(("n", "chunk_bytes"), [(5000, 8192), (600, 16)])
def test_batches_are_a_partition_into_samples(n, chunk_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_chunks, "CHUNK_BYTES", chunk_bytes)
    batches = deal(n, 2, 0, None)
    with numbered_rows(tmp_path, n) as source:
        dealt = [numbers_in(source, batch) for batch in batches]
    assert sorted(np.concatenate(dealt)) == list(range(n))
    for batch, rows in zip(batches[:-1], dealt, strict=False):
        expected = n * (batch.stop - batch.start)
        assert abs(len(rows) - expected) < 4 * expected**0.5
        assert abs(np.mean(rows) - n / 2) < 4 * n / (12 * len(rows)) ** 0.5


def test_a_pass_has_each_row_once_in_random_order(tmp_path):
    n, rng = 5000, np.random.default_rng(0)
    with numbered_rows(tmp_path, n) as source:
        first, second, drawn = (
            np.vstack(
                [
                    np.c_[rows.y, rows.dense[:, 1]][rows.order]
                    for rows in shuffled(source, rng, replace)
                ]
            )
            for replace in (False, False, True)
        )
    assert sorted(first[:, 0]) == list(range(n))
    assert (first[:, 0] == -first[:, 1]).all()
    for other in (np.arange(n), np.roll(first[:, 0], 1), second[:, 0]):
        assert abs(np.corrcoef(first[:, 0], other)[0, 1]) < 4 / n**0.5
    assert len(drawn) == n
    assert len(set(drawn[:, 0])) / n == pytest.approx(1 - np.exp(-1), abs=0.02)


def test_one_implicit_pass_covers_on_a_file_sorted_by_the_response(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_chunks, "CHUNK_BYTES", 16384)
    monkeypatch.setattr(store, "BUCKET_BYTES", 65536)
    rng, truth, n, covered = np.random.default_rng(0), np.array([-0.5, 1.0, -0.5]), 4000, []
    for seed in range(60):
        data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
        data["y"] = rng.random(n) < 1 / (1 + np.exp(-truth[0] - data @ truth[1:]))
        data.sort_values("y").to_parquet(tmp_path / "sorted.parquet", index=False)
        fit = sgdglm("y ~ a + b", tmp_path, "binomial", method="implicit", seed=seed)
        lower, upper = fit.conf_int().to_numpy().T
        covered.extend((lower < truth) & (truth < upper))
    assert np.mean(covered) > 0.95 - 3 * (0.95 * 0.05 / len(covered)) ** 0.5


def test_row_by_row_steps_see_factors_weights_and_offsets(trips, tmp_path, assert_same_fit):
    trips.to_csv(tmp_path / "trips.csv", index=False)
    options = {"family": "poisson", "weights": "w", "offset": "log_hours"}
    fit = sgdglm("y ~ x + city + kind", tmp_path, method="svrg", **options)
    assert_same_fit(fit, sgdglm("y ~ x + city + kind", trips, **options))


def test_a_changed_file_is_noticed(trips, tmp_path):
    trips.to_csv(tmp_path / "trips.csv", index=False)
    fit = sgdglm("cost ~ x", tmp_path / "trips.csv")
    trips.assign(x=trips.x.mask(trips.index == 2000, 0)).to_csv(tmp_path / "trips.csv", index=False)
    for needs_rows in (fit.predict, fit.compare_mle):
        with pytest.raises(SgdglmError, match="changed since the fit"):
            needs_rows()


@pytest.fixture
def temporary_files(monkeypatch, tmp_path):
    made, make = [], tempfile.TemporaryFile
    (tmp_path / "scratch").mkdir()

    def record():
        made.append(make(dir=tmp_path / "scratch"))
        return made[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", record)
    return made


@pytest.mark.parametrize("stage", ["reading", "fitting"])
@pytest.mark.parametrize("error", [SgdglmError, KeyboardInterrupt])
def test_temporary_files_go(stage, error, trips, tmp_path, temporary_files, monkeypatch):
    calls, reduce = Counter(), Source.reduce

    def fail(now, value):
        calls[now] += 1
        if now == stage and calls[now] > 8:
            raise error("stop")
        return value

    def failing_reduce(source, function, batch=None, **options):
        return reduce(source, lambda block: fail("fitting", function(block)), batch, **options)

    def read(x):
        return fail("reading", x)

    monkeypatch.setattr(Source, "reduce", failing_reduce)
    trips.to_csv(tmp_path / "trips.csv", index=False)
    with pytest.raises(error, match="stop") as kept:  # as a notebook keeps the traceback
        sgdglm("cost ~ read(x) + city", tmp_path / "trips.csv")
    assert [file.closed for file in temporary_files] == [True, True]
    assert not list((tmp_path / "scratch").iterdir())
    if (mappings := Path("/proc/self/maps")).exists():
        assert str(tmp_path / "scratch") not in mappings.read_text(), kept


def test_a_full_disk(trips, tmp_path, monkeypatch):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    trips.to_parquet(tmp_path / "trips.parquet")
    file = Small()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: file)
    with pytest.raises(SgdglmError, match=r"no room left.*TMPDIR"):
        sgdglm("cost ~ x", tmp_path)
    assert file.closed
