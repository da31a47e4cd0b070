"""Missing values and layouts across a fit and its predictions, and files that go wrong."""

import contextlib
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sgdglm import SgdglmError, sgdglm
from sgdglm._sources.files.stream import FileStream

# y is 2x, but for a little noise.
ROWS = pd.DataFrame({"y": [3.01, 4.99, 6.99, 9.01], "x": [1.5, 2.5, 3.5, 4.5], "g": "Köln"})


def cells(folder, values, **options):
    (folder / "a.csv").write_text("i;x\n" + "".join(f"1;{value}\n" for value in values))
    with contextlib.closing(FileStream(folder / "a.csv", options)) as stream:
        column = pd.concat(stream.chunks(["x"], ["x"]))["x"]
    return column.astype(object).where(column.notna(), None).tolist()


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["-99.0", "-99", "-9.9e1", "2.5"], {"na": [-99]}, [None, None, None, 2.5]),
        (["-99,00", "2,5"], {"na": "-99"}, [None, 2.5]),
        (["-99", "2"], {"na": np.array([-99.0])}, [None, 2]),
        (["9,999", "2"], {"na": [9999], "decimal": "."}, [None, 2]),
        (["9,999", "2"], {"na": [9999], "decimal": ","}, [9.999, 2]),
        (["-99.0", "a"], {"na": [-99]}, [None, "a"]),
        (["-99.0", "true"], {"na": [-99]}, [None, True]),
        (["1E+20", "-0.0", "3"], {"na": [1e20, 0]}, [None, None, 3]),
        ([2**60, 2**60 + 1], {"na": [2**60]}, [None, 2**60 + 1]),
    ],
)
def test_a_number_that_means_missing_matches_by_value(tmp_path, values, options, expected):
    assert cells(tmp_path, values, **options) == expected


GERMAN = {"sep": ";", "decimal": ",", "encoding": "cp1252", "skip": 1, "na": ["-99"]}


@pytest.mark.parametrize(
    ("text", "encoding", "x"),
    [
        ("Titel\nx;g\n1,5;Köln\n-99,0;Köln\n", "cp1252", [1.5, np.nan]),
        ("x,g\n1.5,Köln\n-99.0,Köln\n", "utf-8", [1.5, np.nan]),
        ("x,g\n1.234,Köln\n", "utf-8", [1.234]),
        ("x;g\n1.5;Köln\n", "utf-8", [1.5]),
        ("x;g\n1,234;Köln\n", "utf-8", [1.234]),
        ("x\tg\n1.234\tKöln\n", "utf-8", [1234]),
    ],
)
def test_new_rows_inherit_only_the_options_that_they_need(tmp_path, text, encoding, x):
    path = tmp_path / "fit.csv"
    path.write_text("Titel\n" + ROWS.to_csv(sep=";", decimal=",", index=False), "cp1252")
    fit = sgdglm("y ~ 0 + x:g", path, read_options=GERMAN)
    (tmp_path / "new.csv").write_text(text, encoding)
    np.testing.assert_allclose(fit.predict(tmp_path / "new.csv"), 2 * np.array(x), rtol=1e-3)
    ROWS.to_parquet(tmp_path / "new.parquet")
    np.testing.assert_allclose(fit.predict(tmp_path / "new.parquet"), 2 * ROWS.x, rtol=1e-3)


def test_points_between_thousands_in_a_comma_file_are_inherited(tmp_path):
    (path := tmp_path / "fit.csv").write_text("y,x\n3,1.500\n5,2.500\n7,3.501\n")
    fit = sgdglm("y ~ x", path, read_options={"decimal": ","})
    np.testing.assert_allclose(fit.predict(path), [3, 5, 7], atol=0.01)


def test_numbers_that_the_formula_labels_stay_numbers(tmp_path):
    (path := tmp_path / "fit.csv").write_text("y,k\n1,1.0\n2,1.0\n5,2.0\n6,2.0\n")
    fit = sgdglm("y ~ factor(k, levels=c(1, 2), labels=c('no', 'yes'))", path)
    for predicted in (fit.fittedvalues, fit.predict(path)):
        np.testing.assert_allclose(predicted, [1.5, 1.5, 5.5, 5.5], atol=0.02)


def test_rows_given_again_are_read_as_the_levels_show(tmp_path):
    """The fit has floats and times where the file has integers with a gap, and dates."""
    days = pd.to_datetime(["2024-01-01", "2024-01-02"] * 4)
    frame = pd.DataFrame({"y": np.arange(8.0) ** 2, "k": [1, 1, 2, 2, 1, 2, 2, None], "d": days})
    frame.astype({"k": "Int64"}).assign(d=days.date).to_parquet(path := tmp_path / "a.parquet")
    fit = sgdglm("y ~ factor(k) + factor(d)", frame)
    for data in (path, pq.read_table(path)):
        np.testing.assert_array_equal(fit.residuals(data=data), fit.residuals())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_that_changes_while_it_is_read(trips, tmp_path, suffix):
    path = tmp_path / f"trips.{suffix}"

    def rewriting(x):
        getattr(trips[::-1], f"to_{suffix}")(path)
        return x

    getattr(trips, f"to_{suffix}")(path)
    with pytest.raises(SgdglmError, match=r"trips\.\w+ changed while it was being read"):
        sgdglm("cost ~ rewriting(x)", path)


@pytest.mark.parametrize(
    "note", [b"{", b"\xff", b"[1]", b'{"columns": 3}', b'{"columns": [{"name": "x"}]}']
)
def test_damaged_pandas_metadata(tmp_path, note):
    table = pa.table(ROWS).replace_schema_metadata({b"pandas": note})
    pq.write_table(table, tmp_path / "a.parquet")
    for data in (table, tmp_path / "a.parquet"):
        with pytest.raises(SgdglmError, match=r"metadata that pandas stored in .* are damaged"):
            sgdglm("y ~ x", data)


def test_a_damaged_footer_gives_no_error_but_ours(tmp_path):
    whole, rng, refused = ROWS.astype({"g": "category"}).to_parquet(), np.random.default_rng(0), 0
    footer = int.from_bytes(whole[-8:-4], "little")
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[-1 - rng.integers(footer + 8)] = rng.integers(256)
        (tmp_path / "a.parquet").write_bytes(damaged)
        try:
            assert sum(map(len, FileStream(tmp_path / "a.parquet").chunks(list(ROWS)))) == 4
        except SgdglmError:
            refused += 1
    assert refused > 20


def test_a_missing_temporary_folder(tmp_path, monkeypatch):
    ROWS.to_csv(tmp_path / "a.csv")
    ROWS.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    for data in (tmp_path / "a.csv", tmp_path / "a.parquet", [ROWS], iter([tmp_path / "a.csv"])):
        with pytest.raises(SgdglmError, match=r"temporary files in .*gone: No such.*TMPDIR"):
            sgdglm("y ~ x", data)
