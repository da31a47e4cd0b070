import datetime
import errno
import gzip
import io
import tempfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from sgdglm import SgdglmError, datasets
from sgdglm._sources.files import arrow_chunks, csv_cells
from sgdglm._sources.files.stream import FileStream

CLEAN = "y,x,city,ok\n1,2.5,Köln,True\n0,,New York,False\n3,-1.125,Oslo,True\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(arrow_chunks, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(csv_cells, "_BLOCK_BYTES", 512)
    monkeypatch.setattr(csv_cells, "_BLOCK_CELLS", 200)


def read(path, text=(), **options):
    table = FileStream(path, options)
    chunks = list(table.chunks(table.columns, text))
    table.close()
    frame = pd.concat(chunks)
    assert list(frame.index) == list(range(len(frame)))
    return frame


def column(*values):
    return "i;x\n" + "".join(f"{i};{value}\n" for i, value in enumerate(values))


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "Survey\n\n\n" + CLEAN,
    "title with commas": "Cats, dogs, birds, and fish\n\n" + CLEAN,
    "padded titles": "Survey;;;\nYear:;2024;;\n;;;\n" + SEMICOLONS,
    "excel hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "blank rows": CLEAN.replace("\n", "\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Oslo", ' "Oslo" '),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spellings": CLEAN.replace(",,", ",NA,").replace("True", "TRUE").replace("False", "false"),
    "signs": CLEAN.replace("\n3,-", "\n+3,−"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_csv_as_people_save_it(save, content):
    assert_frame_equal(read(save(content)), pd.read_csv(io.StringIO(CLEAN)), check_exact=True)


def test_real_data_read_as_in_pandas(tmp_path):
    flights = datasets.load("flights").iloc[::10].reset_index(drop=True)
    flights.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    assert_frame_equal(read(tmp_path / "a.csv"), flights, check_exact=True)


def test_gzip_and_encodings(save):
    expected = pd.read_csv(io.StringIO(CLEAN))
    assert_frame_equal(read(save(gzip.compress(CLEAN.encode()), "a.csv.gz")), expected)
    for encoding in ("cp1252", "utf-16"):
        path = save(CLEAN.encode(encoding))
        assert_frame_equal(read(path, encoding=encoding), expected)
        with pytest.raises(SgdglmError, match="encoding="):
            read(path)


@pytest.mark.parametrize("content", [",x,g\n1,5,a\n2,6,b\n", '"x" "g"\n"1" 5 "a"\n"2" 6 "b"\n'])
def test_an_unnamed_index(save, content):
    expected = {"Unnamed: 0": [1, 2], "x": [5, 6], "g": ["a", "b"]}
    assert read(save(content)).to_dict("list") == expected


def test_one_column_no_rows_and_skip(save):
    assert read(save("x\n1,5\n2\n")).to_dict("list") == {"x": [1.5, 2]}
    assert read(save("city\nNew York\nOslo\n"))["city"].tolist() == ["New York", "Oslo"]
    assert read(save('x\n1\n""\n\n2\n'))["x"].isna().tolist() == [False, True, False]
    assert read(save("x,y\n")).shape == (0, 2)
    assert read(save("a:b\n1:2\n3:4\n"), sep=":", skip=1).to_dict("list") == {"1": [3], "2": [4]}


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1.234", "0.5"], {}, [1.234, 0.5]),
        (["1.234", "2.000,5", "1 000,5"], {}, [1234, 2000.5, 1000.5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1e3", "-Inf"], {}, [1000, -np.inf]),
        (["1", "?", "-99"], {"na": ["?", -99]}, [1, np.nan, np.nan]),
        (["9007199254740993", "1"], {}, [9007199254740993, 1]),
        (["9E", "AA", "UA", "1"], {}, ["9E", "AA", "UA", "1"]),
    ],
)
def test_values(save, values, options, expected):
    np.testing.assert_equal(read(save(column(*values)), **options)["x"].tolist(), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column("1,234", "5"), "'x' holds '1,234'.*decimal=',' for 1.234.*'.' for 1234"),
        (column("1.234", "5"), "'x' holds '1.234'.*decimal="),
        (column("1.5", "2,5"), "'x' holds '1.5', '2,5'.*decimal="),
        (column(1, 2, "oops"), r"'x'.*'oops'.*na=\['oops'\].*C\(x\)"),
        (column(1, 2, ".", ".", "."), r"na=\['\.'\]"),
        (column("$5", "$6"), r"'x' holds '\$5'"),
        (column(1, 2, "(1.5)", "2.5-"), r"'\(1.5\)'. Save it as plain numbers"),
        (column("9007199254740993", "NA"), "9007199254740993, which would be rounded"),
        ("a,b\n1,2\n3,4\n5\n", "Line 4.*nothing for column 'b'.*sep="),
        ("a,b\n1,2\n3,4\n5,6,7\n", "Line 4.*'7' after the last column"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2.*quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "Line 2.*quote"),
        ("1,2\n3,4\n", "no header.*skip=0"),
        ("a,a\n1,2\n", "several columns named 'a'"),
        ("", "is empty"),
    ],
)
def test_doubtful_csv_is_refused(save, content, message):
    with pytest.raises(SgdglmError, match=message):
        read(save(content))


@pytest.mark.parametrize(
    ("early", "late", "dtype", "expected"),
    [
        ("1", "2", "int64", [1, 2]),
        ("1", "2.7", "float64", [1, 2.7]),
        ("1", "NA", "float64", [1]),
        ("NA", "true", "boolean", [True]),
        ("1,234", "0.5", "float64", [1234, 0.5]),
        ("1.234", "0,5", "float64", [1234, 0.5]),
        ("0,5", "1.234", "float64", [0.5, 1234]),
        ("007", "0x1F", None, ["007", "0x1F"]),
        ("TRUE", "maybe", None, ["TRUE", "maybe"]),
        ("a", '"b\r\nc"', None, ["a", "b\nc"]),
        ("1", "9" * 20, None, ["1", "9" * 20]),
    ],
)
def test_the_last_row_counts(save, small_chunks, early, late, dtype, expected):
    frame = read(save("Title\n\n" + column(*[early] * 1000, late)), text=["x"])
    assert frame["i"].tolist() == list(range(1001))
    assert frame["x"].dropna().unique().tolist() == expected
    assert dtype is None or frame["x"].dtype == dtype


def test_csv_is_parsed_once(save, small_chunks):
    path = save(column(*range(1000)))
    table = FileStream(path, None)
    table.prepare(["i", "x"])
    path.unlink()
    pairs = list(zip(table.chunks(["x"]), table.chunks(["i"]), strict=True))
    assert len(pairs) > 1
    assert all(list(x["x"]) == list(i["i"]) == list(x.index) for x, i in pairs)
    assert sum(map(len, table.chunks([]))) == 1000


def test_a_full_disk(save, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    file = Full()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: file)
    with pytest.raises(SgdglmError, match="TMPDIR") as caught:
        read(save(CLEAN))
    assert tempfile.gettempdir() in str(caught.value)
    assert file.closed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seperator": ";"}, "Unknown read option"),
        ({"sep": ";;"}, "sep must"),
        ({"decimal": ";"}, "decimal must"),
        ({"skip": -1}, "skip must"),
        ({"encoding": "utf-9"}, "Unknown encoding"),
    ],
)
def test_bad_options(save, options, message):
    with pytest.raises(SgdglmError, match=message):
        FileStream(save(CLEAN), options)


def test_bad_files(save, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "no CSV or Parquet file"),
        (save("x", "a.xlsx"), "known file types"),
        (save("x", "a.parquet"), "as Parquet"),
        (save(gzip.compress(column(*range(9000)).encode())[:-20], "a.csv.gz"), "Can't read"),
        (tmp_path, "different formats"),
    ]:
        with pytest.raises(SgdglmError, match=message):
            read(path)
    with pytest.raises(SgdglmError, match="is for CSV"):
        read(save({"x": [1]}, "b.parquet"), sep=";")
    with pytest.raises(SgdglmError, match="Did you mean 'city'"):
        FileStream(save(CLEAN), None).prepare(["cty"])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_globs_and_partitions(save, tmp_path, suffix):
    def part(name, **row):
        lines = ",".join(row) + "\n" + ",".join(map(str, row.values()))
        save(lines if suffix == "csv" else {k: [v] for k, v in row.items()}, f"{name}.{suffix}")

    part("year=2021/city=New%20York/p", y=2.5, x=4)
    part("year=2020/city=Oslo/p", x=3, y=1)
    part("_temporary/p", z=1)
    part(".hidden", z=1)
    save("", "_SUCCESS")
    expected = {"x": [3, 4], "y": [1, 2.5], "year": [2020, 2021], "city": ["Oslo", "New York"]}
    for path in (tmp_path, tmp_path / "**" / f"*.{suffix}", tmp_path / "year=*"):
        assert read(path).to_dict("list") == expected
    assert pd.concat(FileStream(tmp_path, None).chunks(["year"]))["year"].tolist() == [2020, 2021]
    part("year=2022/city=Oslo/p", x=3, w=1)
    with pytest.raises(SgdglmError, match=r"different columns.*'w', 'y'"):
        read(tmp_path)


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("row_group_size", [7, 2000])
def test_parquet_types(tmp_path, small_chunks, row_group_size, statistics):
    frame = pd.DataFrame(
        {
            "x": np.linspace(0, 1, 300),
            "n": np.arange(300, dtype="int32"),
            "gap": pd.array([1] * 299 + [None], "Int64"),
            "flag": pd.array([True] * 299 + [None], "boolean"),
            "word": ["a"] * 299 + [None],
            "size": pd.Categorical(["mid"] * 298 + [None, "low"], ["low", "mid", "top"], True),
            "dose": pd.Categorical([10] * 299 + [5]),
            "price": [Decimal(i) / 100 for i in range(300)],
            "day": datetime.date(2020, 1, 2),
        }
    )
    path = tmp_path / "a.parquet"
    frame.to_parquet(path, row_group_size=row_group_size, write_statistics=statistics, index=True)
    kinds = {"n": "int64", "price": "float64"}
    assert_frame_equal(read(path), frame.astype(kinds), check_exact=True)
    assert sum(map(len, FileStream(path, None).chunks([]))) == 300


def test_parquet_files_agree_on_types(save, tmp_path):
    def coded(*levels):
        return pa.DictionaryArray.from_arrays([0], list(levels))

    save({"g": coded("low", "high"), "n": [None]}, "a.parquet")
    save({"g": coded("low", "mid", "high"), "n": [2]}, "b.parquet")
    frame = read(tmp_path)
    assert list(frame["g"].cat.categories) == ["low", "mid", "high"]
    assert frame["n"].tolist() == [pd.NA, 2]
    save({"g": coded("low"), "n": ["two"]}, "c.parquet")
    with pytest.raises(SgdglmError, match=r"'n' is int64 in .*b.parquet, but .*c.parquet"):
        read(tmp_path)


def test_parquet_chunks_are_bounded(save, tmp_path, small_chunks):
    big = FileStream(save({"x": np.zeros(5000), "s": ["a" * 100] * 5000}, "big.parquet"), None)
    assert max(len(chunk) for chunk in big.chunks(["x"])) * 8 < 2 * 4096
    assert max(len(chunk) for chunk in big.chunks(["s"])) * 100 < 2 * 4096
    for i in range(5):
        save({"x": [i]}, f"tiny/{i}.parquet")
    [chunk] = FileStream(tmp_path / "tiny", None).chunks(["x"])
    assert chunk["x"].tolist() == [0, 1, 2, 3, 4]
