"""Levels mean the same however the rows were stored: their order, their codes and their times."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgdglm import SgdglmError, SgdglmWarning, sgdglm
from sgdglm._design.reading.level_order import Orders, lost_order

RANKS = ["low", "mid", "high", "top"]
LISTED = "ordered(g, levels=c('low', 'mid', 'high', 'top'))"


def ranked(levels=RANKS, ordered=True):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    rank = np.digitize(x + rng.logistic(size=600), [-1, 0, 1])
    g = pd.Categorical.from_codes(rank, levels, ordered=ordered)
    return pd.DataFrame({"x": x, "y": x + rank + rng.normal(size=600), "g": g})


def without(frame, *levels):
    """Parts that each lack one level, and don't declare it; and their rows as one frame."""
    parts = [frame[frame.g != level] for level in levels]
    return [p.assign(g=p.g.cat.remove_unused_categories()) for p in parts], pd.concat(parts)


def as_files(parts, folder):
    for k, part in enumerate(parts):
        part.to_parquet(folder / f"{k}.parquet", index=False)
    return folder


ROUTES = {
    "frames": lambda parts, _: parts,
    "files": as_files,
    "arrow": lambda parts, _: pa.concat_tables(map(pa.Table.from_pandas, parts)),
}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, unique=True), min_size=2, max_size=4))
def test_an_order_is_kept_exactly_when_no_other_would_do(lists):
    levels = set().union(*lists)
    agreeing = [
        list(order)
        for order in itertools.permutations(levels)
        if all([level for level in order if level in own] == own for own in lists)
    ]
    merged = sum((Orders((pd.Index(own),)) for own in lists), Orders()).merged(ranked=True)
    assert sorted(merged) == sorted(levels)
    assert (None if lost_order(merged) else [merged.tolist()]) == (
        agreeing if len(agreeing) == 1 else None
    )


@pytest.mark.parametrize("route", ROUTES)
def test_parts_that_determine_the_order(route, tmp_path, assert_same_fit):
    parts, whole = without(ranked(), "mid", "low", "top")
    fit = sgdglm("g ~ x", ROUTES[route](parts, tmp_path), "ordinal")
    assert_same_fit(fit, sgdglm("g ~ x", whole, "ordinal"))


@pytest.mark.parametrize("route", ROUTES)
def test_parts_that_leave_the_order_open(route, tmp_path, assert_same_fit):
    parts, whole = without(ranked(), "mid", "low")
    data = ROUTES[route](parts, tmp_path)
    for formula, family in [
        ("g ~ x", "ordinal"),
        ("y ~ C(g, contr.poly)", "gaussian"),
        ("y ~ I(g > 'mid')", "gaussian"),
    ]:
        with pytest.raises(SgdglmError, match=r"ordered\(g, levels=c\("):
            sgdglm(formula, data, family)
    assert_same_fit(sgdglm(f"{LISTED} ~ x", data, "ordinal"), sgdglm("g ~ x", whole, "ordinal"))
    means = whole.groupby("g", observed=True).y.transform("mean")
    np.testing.assert_allclose(sgdglm("y ~ g", data).predict(whole), means, atol=0.005)


def test_orders_that_parquet_does_not_keep(tmp_path):
    ranked().to_parquet(tmp_path / "plain.parquet", use_dictionary=False)
    ranked().to_parquet(tmp_path / "folders", partition_cols=["g"])
    for name in ("plain.parquet", "folders"):
        with pytest.raises(SgdglmError, match=r"order of the levels of 'g' is not known"):
            sgdglm("g ~ x", tmp_path / name, "ordinal")
    ranked([4, 3, 2, 1]).to_parquet(tmp_path / "numbers.parquet")
    with pytest.warns(SgdglmWarning, match="increasing order"):
        sgdglm("g ~ x", tmp_path / "numbers.parquet", "ordinal")
    fit = sgdglm("ordered(g, levels=c(4, 3, 2, 1)) ~ x", tmp_path / "numbers.parquet", "ordinal")
    expected = sgdglm("g ~ x", ranked(), "ordinal")
    assert fit.params["x"] == pytest.approx(expected.params["x"], abs=0.003)


@pytest.mark.parametrize("codes", [["250.1", "250.10", "4", "5"], ["7", "007", "8", "9"]])
def test_codes_that_are_one_number(codes, tmp_path, many_chunks):
    path = tmp_path / "codes.csv"
    ranked(codes).sort_values("g").to_csv(path, index=False)
    for formula in ("y ~ x | g", "y ~ factor(g)"):
        with pytest.warns(SgdglmWarning, match="read as one number") as caught:
            sgdglm(formula, path)
        assert all(repr(code) in str(caught[0].message) for code in codes[:2])
    for formula in ("y ~ g", "y ~ factor(g > 7.5)"):  # as numbers they are equal, and nothing warns
        assert len(sgdglm(formula, path).params) == 2


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ x + factor(g)"])
def test_times_match_across_zones_and_as_text(formula, tmp_path):
    # The clocks go back between the second and the third, so both are 01:00.
    times = pd.date_range("2024-11-03 00:00", periods=4, freq="h", tz="America/New_York")
    frame = ranked(times).astype({"g": times.dtype})
    elsewhere = frame.assign(g=frame.g.dt.tz_convert("Asia/Kolkata"))
    fit = sgdglm(formula, frame)
    expected = fit.predict(frame).to_numpy()
    frame.to_csv(tmp_path / "own.csv", index=False)
    in_utc = frame.assign(g=frame.g.dt.tz_convert("UTC"))
    in_utc.to_csv(tmp_path / "iso.csv", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    for rows in (elsewhere, tmp_path / "own.csv", tmp_path / "iso.csv"):
        np.testing.assert_allclose(fit.predict(rows), expected, atol=1e-12)
    (tmp_path / "parts").mkdir()
    parts = [frame[:300], elsewhere[300:]]
    for data in (parts, as_files(parts, tmp_path / "parts")):
        again = sgdglm(formula, data)
        assert again.df_resid == fit.df_resid
        np.testing.assert_allclose(again.predict(frame), expected, atol=0.005)


def test_a_time_with_no_zone_is_not_an_instant():
    times = pd.date_range("2024-01-01 09:00", periods=4, freq="h", tz="UTC")
    frame = ranked(times).astype({"g": times.dtype})
    with pytest.raises(SgdglmError, match="never saw"):
        sgdglm("y ~ factor(g)", frame).predict(frame.assign(g=frame.g.dt.tz_localize(None)))


@pytest.mark.parametrize(
    "spelling", ["Sa\u0303o Paulo", "São\xa0Paulo", "São Paulo\x00", "\u200bSão Paulo"]
)
def test_a_difference_that_does_not_show_is_spelt_out(spelling):
    frame = ranked(["Cork", "Oslo", "São Paulo", spelling])
    assert "look alike" in " ".join(sgdglm("y ~ g", frame).summary(compare=False).as_text().split())
    with pytest.raises(SgdglmError, match="looks like the fit's") as refused:
        sgdglm("y ~ g", frame[frame.g != spelling]).predict(frame)
    assert ascii(spelling) in str(refused.value)
