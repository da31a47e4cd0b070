"""A column means the same whatever its type, and whichever route it comes by."""

import datetime
import tempfile
from contextlib import contextmanager
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sgdglm import SgdglmError, sgdglm
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import bind
from sgdglm._design.reading.levels import encode
from sgdglm._design.reading.subset import in_subset
from sgdglm._sources.inputs import as_table

ROWS = 24


class Kind(NamedTuple):
    """Three values in their order, and what a formula and a query must make of them."""

    values: list[Any]
    arrow: pa.DataType
    pandas: Any
    labels: list[str]  # as levels
    not_first: str  # true of the last two values, in a formula and in a query alike


def spelt(values, arrow, pandas, not_first):
    return Kind(values, arrow, pandas, list(map(str, values)), not_first)


DAYS = [datetime.date(1500, 1, 1), datetime.date(2024, 2, 29), datetime.date(9999, 12, 31)]
HOURS = list(pd.to_datetime(["2024-01-01 08:00", "2024-01-01 09:00", "2024-07-01 23:00"]))
TOKYO = [hour.tz_localize("Asia/Tokyo") for hour in HOURS]
RANKS = ["low", "mid", "high"]
KINDS = {
    "double": spelt([-1.5, 0.25, 3.0], pa.float64(), float, "c > -1.5"),
    "single": spelt([float(np.float32(x)) for x in (0.2, 0.3, 0.7)], pa.float32(), "f4", "c > 0.2"),
    "narrow": spelt([2, 16, 100], pa.int8(), "Int8", "c * c > 4"),
    "unsigned": spelt([1, 6, 200], pa.uint8(), "UInt8", "c - 5 > 0"),
    "id": spelt([2**60, 2**60 + 1, 2**60 + 2], pa.int64(), "Int64", f"c > {2**60}"),
    "hash": spelt([7, 2**63 + 1, 2**63 + 2], pa.uint64(), "UInt64", "c > 7"),
    "decimal": Kind(
        [Decimal("0.10"), Decimal("0.70"), Decimal("2.30")],
        *(pa.decimal128(5, 2), object, ["0.1", "0.7", "2.3"], "c > 0.1"),
    ),
    "decimal id": spelt(
        [Decimal(2**60 + k) for k in range(3)], pa.decimal128(38), object, f"c > {2**60}"
    ),
    "text": spelt(["007", "a", "B"], pa.string(), object, "c != '007'"),
    "view": spelt(["a", "NA", "None"], pa.string_view(), "string", "c != 'a'"),
    "ordered": spelt(
        RANKS,
        pa.dictionary(pa.int8(), pa.string(), True),
        pd.CategoricalDtype(RANKS, True),
        "c > 'low'",
    ),
    "date": spelt(DAYS, pa.date32(), object, "c.dt.year > 1500"),
    "time": spelt(HOURS, pa.timestamp("us"), "M8[us]", "c.dt.hour > 8"),
    "zone": spelt(
        TOKYO, pa.timestamp("us", "Asia/Tokyo"), "datetime64[us, Asia/Tokyo]", "c.dt.hour > 8"
    ),
}


class Rows(NamedTuple):
    frame: pd.DataFrame
    table: pa.Table
    folder: Path
    cuts: list[int]

    def pieces(self):
        ends = [0, *self.cuts, ROWS]
        return [self.frame[a:b] for a, b in pairwise(ends)]

    def written(self, write):
        path = self.folder / f"{len(list(self.folder.iterdir()))}.parquet"
        write(path)
        return path


ROUTES = {
    "pandas": lambda rows: rows.frame,
    "arrow in pandas": lambda rows: rows.table.to_pandas(types_mapper=pd.ArrowDtype),
    "dict": lambda rows: {name: column.array for name, column in rows.frame.items()},
    "arrow": lambda rows: rows.table,
    "polars": lambda rows: as_polars(rows),
    "arrow from polars": lambda rows: pa.table(as_polars(rows)),
    "parquet": lambda rows: rows.written(lambda path: pq.write_table(writable(rows), path, 5)),
    "parquet from polars": lambda rows: rows.written(as_polars(rows).write_parquet),
    "parquet files": lambda rows: [rows.written(piece.to_parquet) for piece in rows.pieces()],
    "dask": lambda rows: dd.from_pandas(rows.frame, npartitions=2),
    "stream": lambda rows: iter(rows.pieces()),
    "arrow stream": lambda rows: iter(rows.table.to_batches(7)),
}


def writable(rows):
    """The table, as this pyarrow can write it. String views came to its Parquet in version 21."""
    if int(pa.__version__.split(".")[0]) >= 21 or rows.table["c"].type != pa.string_view():
        return rows.table
    return rows.table.drop_columns("c").append_column("c", rows.table["c"].cast(pa.string()))


def as_polars(rows):
    frame = pl.from_arrow(rows.table.replace_schema_metadata())
    is_ranked = pa.types.is_dictionary(rows.table["c"].type)
    return (
        frame.with_columns(pl.col("c").cast(pl.String).cast(pl.Enum(RANKS))) if is_ranked else frame
    )


def make_rows(kind, picks, cuts, folder):
    """The response is 10 times the position of the row's value, so each level's effect is known."""
    values = [None if pick is None else kind.values[pick] for pick in picks]
    y = [10.0 * (pick or 0) + 1e-3 * np.sin(row) for row, pick in enumerate(picks)]
    if pa.types.is_dictionary(kind.arrow):
        column = pa.DictionaryArray.from_arrays(pa.array(picks, pa.int8()), RANKS, ordered=True)
    elif pa.types.is_floating(kind.arrow):  # every other gap is NaN, and the rest are null
        gappy = [np.nan if value is None and row % 2 else value for row, value in enumerate(values)]
        column = pa.array(gappy, kind.arrow)
    else:
        column = pa.array(values, kind.arrow)
    frame = pd.DataFrame({"y": y, "c": pd.Series(values, dtype=kind.pandas)})
    return Rows(frame, pa.table({"y": y, "c": column}), Path(folder), sorted(cuts))


PICKS = st.lists(st.sampled_from([0, 1, 2, None]), min_size=ROWS - 6, max_size=ROWS - 6).flatmap(
    lambda drawn: st.permutations([*drawn, 0, 0, 1, 1, 2, 2])
)


CUTS = st.lists(st.integers(0, ROWS), max_size=3)


@contextmanager
def drawn_rows(kind, picks, cuts):
    options = {"scheduler": "sync", "dataframe.convert-string": False}
    with tempfile.TemporaryDirectory() as folder, dask.config.set(options):
        yield make_rows(kind, picks, cuts, folder)


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=2, derandomize=True, deadline=None, database=None)
@example(picks=[None] * 9 + [2, 0, 1, None, 1] * 3, cuts=[0, 7, 12])
@given(picks=PICKS, cuts=CUTS)
def test_every_route_reads_a_column_alike(name, picks, cuts):
    kind = KINDS[name]
    model = bind("y ~ c", ["y", "c"], {}, subset=kind.not_first)
    # To a query a gap is NaN, which is unequal to everything and greater than nothing.
    chosen = ["!=" in kind.not_first if pick is None else pick > 0 for pick in picks]
    with drawn_rows(kind, picks, cuts) as rows:
        for route, made in ROUTES.items():
            labels, masks = [], []
            for data in as_table(made(rows), {}).chunks(["c"]):
                codes, levels = encode(Scope(model, data).column("c"))
                labels += [None if code < 0 else str(levels.values[code]) for code in codes]
                masks += in_subset(Scope(model, data)).tolist()
            assert labels == [None if pick is None else kind.labels[pick] for pick in picks], route
            assert masks == chosen, route


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(KINDS)), st.permutations(list(ROUTES)), PICKS, CUTS)
def test_a_fit_by_one_route_predicts_by_another(name, routes, picks, cuts):
    kind, known = KINDS[name], np.array(picks, dtype=float)
    with drawn_rows(kind, picks, cuts) as rows:
        fit = sgdglm(f"y ~ factor(c) + offset(100 * ({kind.not_first}))", ROUTES[routes[0]](rows))
        assert list(fit.params.index[1:]) == [f"factor(c)[T.{x}]" for x in kind.labels[1:]]
        np.testing.assert_allclose(fit.params, [0, -90, -80], atol=0.01)
        assert fit.nobs == np.isfinite(known).sum()
        np.testing.assert_allclose(fit.predict(ROUTES[routes[1]](rows)), 10 * known, atol=0.01)


@pytest.mark.parametrize("name", ["double", "narrow", "id", "hash", "text", "view", "date", "zone"])
def test_a_partition_value_is_the_value_that_was_written(name, tmp_path):
    kind = KINDS[name]
    rows = make_rows(kind, [0, 1, 2, None] * 6, [], tmp_path)
    rows.frame.to_parquet(tmp_path / "parts", partition_cols=["c"])
    fit = sgdglm("y ~ factor(c)", tmp_path / "parts")
    assert fit.params.index[1:].tolist() == [f"factor(c)[T.{x}]" for x in kind.labels[1:]]
    np.testing.assert_allclose(fit.params, [0, 10, 20], atol=0.01)
    assert sgdglm(f"y ~ I({kind.not_first})", tmp_path / "parts").nobs == 18


@pytest.mark.parametrize("name", ["id", "hash", "date", "time", "zone"])
def test_a_csv_has_the_levels_of_a_frame(name, tmp_path):
    rows, path = make_rows(KINDS[name], [0, 1, 2, None] * 6, [], tmp_path), tmp_path / "rows.csv"
    rows.frame.to_csv(path, index=False)
    for fitted_on, new in [(rows.frame, path), (path, rows.frame)]:
        predicted = sgdglm("y ~ factor(c)", fitted_on).predict(new)
        np.testing.assert_allclose(predicted, [0, 10, 20, np.nan] * 6, atol=0.01)


def test_a_date_is_the_same_level_as_its_midnight(tmp_path):
    days = [datetime.date(2024, 1, 1 + k % 3) for k in range(ROWS)]
    dates = pd.DataFrame({"y": np.arange(ROWS) % 3 + np.sin(np.arange(ROWS)) / 1e3, "c": days})
    times = dates.assign(c=pd.to_datetime(days))
    times.to_csv(tmp_path / "days.csv", index=False)
    for formula in ("y ~ factor(c)", "y ~ 1 | c"):
        for fitted_on, new in [(dates, times), (times, dates), (times, tmp_path / "days.csv")]:
            np.testing.assert_allclose(sgdglm(formula, fitted_on).predict(new), dates.y, atol=0.01)
    first = days[0]  # noqa: F841
    assert sgdglm("y ~ I(c > first)", dates).params.iloc[1] == pytest.approx(1.5, abs=0.01)
    assert sgdglm("y ~ 1", dates, subset="c > @first").nobs == 16


@pytest.mark.parametrize("zone", ["dates", None, "Asia/Tokyo"])
def test_a_query_may_give_a_date_as_text(zone):
    times = pd.date_range("2024-01-01", periods=8, tz=None if zone == "dates" else zone)
    data = pd.DataFrame({"y": np.arange(8.0), "a day": times.date if zone == "dates" else times})
    for query, mean in {
        "`a day` != '2024-01-08'": 3,
        "'2024-01-02' <= `a day` < '2024-01-04'": 1.5,
        "`a day` in ['2024-01-01', '2024-01-06'] or `a day`.isin(['2024-01-02'])": 2,
    }.items():
        assert sgdglm("y ~ 1", data, subset=query).params.iloc[0] == pytest.approx(mean, abs=0.03)


def test_a_polars_categorical_is_sorted_wherever_it_goes(tmp_path):
    frame = pl.DataFrame(
        {"y": np.arange(9.0) ** 2, "g": pl.Series(list("zbA") * 3, dtype=pl.Categorical)}
    )
    frame.write_parquet(tmp_path / "g.parquet")
    for data in (frame, frame.to_arrow(), tmp_path / "g.parquet"):
        assert list(sgdglm("y ~ g", data).params.index[1:]) == ["g[T.b]", "g[T.z]"]


def test_long_ids_in_a_list():
    data = {"y": [1, 2, 4, 7, 9], "id": [2**60, 2**60, 2**60 + 1, 2**60 + 1, None]}
    np.testing.assert_allclose(sgdglm("y ~ factor(id)", data).params, [1.5, 4], atol=0.05)


@pytest.fixture
def shuffled():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60)})
    return frame.assign(y=frame.x + rng.normal(size=60)).sort_values("x")


def test_a_stored_index_is_no_predictor_but_can_be_named(shuffled, tmp_path):
    frame = shuffled.rename_axis("id")
    frame.to_parquet(tmp_path / "indexed.parquet")
    for data in (frame, pa.table(frame), tmp_path / "indexed.parquet"):
        fit = sgdglm("y ~ .", data, subset="id >= 20")
        assert (list(fit.params.index), fit.nobs) == (["Intercept", "x", "z"], 40)
    assert "id" in sgdglm("y ~ id", tmp_path / "indexed.parquet").params


def test_a_series_is_never_silently_reordered(shuffled, assert_same_fit):
    z, expected = shuffled.z, sgdglm("y ~ x", shuffled, offset="z")
    assert_same_fit(sgdglm("y ~ x", shuffled, offset=z.sort_index()), expected)
    assert_same_fit(sgdglm("y ~ x", dict(shuffled.items()), offset=z.sort_index()), expected)
    unlabelled = pl.from_pandas(shuffled[["y", "x"]])
    assert_same_fit(sgdglm("y ~ x", unlabelled, offset=z.set_axis(z.index + 100)), expected)
    repeated = shuffled.set_axis([*range(30)] * 2)
    assert_same_fit(sgdglm("y ~ x", repeated, offset=repeated.z), expected)
    for call in (
        lambda: sgdglm("y ~ x", unlabelled, offset=z),
        lambda z=z: sgdglm("y ~ x + offset(z)", unlabelled),
        lambda: sgdglm("y ~ x", repeated, offset=z.reset_index(drop=True)),
        lambda: sgdglm("y ~ x + z", {"y": shuffled.y.to_numpy(), "x": shuffled.x, "z": z[::-1]}),
    ):
        with pytest.raises(SgdglmError, match=r"to_numpy\(\)"):
            call()
    with pytest.raises(SgdglmError, match="a value for each of 30 rows"):
        sgdglm("y ~ x", unlabelled[30:], offset=z)


def demeaned(x):
    return x - x.mean()


@pytest.mark.parametrize(
    "query",
    [
        "x > x.mean()",
        "x.rank() < 50",
        "~z.duplicated()",
        "x in z",
        "x > x[3]",
        "@demeaned(x) > 0",
        "x < @np.max(x) + 1",
    ],
)
def test_a_subset_across_rows_is_refused_in_chunks(query, shuffled):
    with pytest.raises(SgdglmError, match=r"subset=.*depends on other rows"):
        sgdglm("y ~ x", [shuffled[:30], shuffled[30:]], subset=query)


@pytest.mark.parametrize(
    "query",
    [
        "x.abs() < 1",
        "abs(x) < 1",
        "x.between(-1, 1)",
        "@np.abs(x) < 1",
        "g.str[0] in ['a'] and x.notna()",
    ],
)
def test_a_subset_by_row_is_not(query, shuffled):
    if "@np." in query and pd.__version__.startswith("2."):
        pytest.skip("pandas 2 takes the module in a query for an array, since it has an `ndim`")
    frame = shuffled.assign(g=np.where(shuffled.x.abs() < 1, "ab", "ba"))
    assert sgdglm("y ~ x", [frame[:30], frame[30:]], subset=query).nobs == (frame.g == "ab").sum()


def test_a_lazy_frame_in_no_fixed_order(shuffled):
    turns = iter(range(1, 99))
    rolled = (
        pl.from_pandas(shuffled)
        .lazy()
        .map_batches(lambda rows: rows.sample(fraction=1, shuffle=True, seed=next(turns)))
    )
    fit = sgdglm("y ~ x", rolled)
    assert "Deviance" in str(fit.summary())
    with pytest.raises(SgdglmError, match="no fixed order"):
        fit.residuals()
