import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sgdglm import families, load, sgdglm
from sgdglm._cli import main
from sgdglm._inference.predicting import prediction
from sgdglm._sources.files import arrow_chunks, csv_cells


@pytest.fixture
def trips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(arrow_chunks, "CHUNK_BYTES", 2048)
    monkeypatch.setattr(csv_cells, "_BLOCK_BYTES", 1024)
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"id": [f"{k:04}" for k in range(n)], "x": rng.normal(size=n)})
    frame["city"], frame["w"] = rng.choice(["Köln", "Oslo"], n), rng.integers(1, 9, n)
    frame["y"] = rng.poisson(np.exp(0.5 * frame.x))
    frame.loc[3, "x"] = np.nan
    frame.to_csv("trips.csv", index=False)
    return frame


@pytest.fixture
def saved(trips):
    sgdglm("y ~ x + city", trips, "poisson").save("model.json")
    return load("model.json")


def printed_json(capsys, *words):
    assert main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def assert_agrees(record, fit):
    table = pd.DataFrame(record["coefficients"]).set_index("term")
    assert ((table["estimate"] - fit.params).abs() <= 0.04 * fit.bse).all()
    np.testing.assert_allclose(table["se"], fit.bse, rtol=0.005)
    assert record["fit"]["nobs"] == fit.nobs


def test_the_summary_and_a_saved_fit(trips, capsys):
    assert main(["y ~ x + city", "trips.csv", "--family", "poisson", "--save", "fit.json"]) == 0
    fit = sgdglm("y ~ x + city", "trips.csv", "poisson")
    assert capsys.readouterr() == (f"{fit.summary()}\n", "")
    assert load("fit.json").params.equals(fit.params)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--weights w --subset w>2 --offset x", {"weights": "w", "subset": "w>2", "offset": "x"}),
        ("--family poisson --cov-type HC3", {"family": "poisson", "cov_type": "HC3"}),
        ("--cluster id --seed 3 --tol 0.001", {"cluster": "id"}),
        ("--family negative_binomial --theta 2", {"family": families.negative_binomial(2)}),
        ("--family tweedie --power 1.5 --link log", {"family": families.tweedie(1.5)}),
        ("--cluster id --cluster x", {"cluster": ["id", "x"]}),
        ("--cluster id x --seed 1", {"cluster": ["id", "x"]}),
        ("--freq-weights w --cov-type HC1", {"freq_weights": "w", "cov_type": "HC1"}),
        ("--family poisson --firth", {"family": "poisson", "firth": True}),
        ("--family ordinal --link probit", {"family": "ordinal", "link": "probit"}),
        ("--family hurdle_poisson --zero ~w", {"family": "hurdle_poisson", "zero": "~ w"}),
        ("--method svrg --start 1 -0.5 --compare", {}),
    ],
)
def test_flags_are_the_options(flags, options, trips, capsys):
    record = printed_json(capsys, "y ~ x", "trips.csv", *flags.split())
    assert_agrees(record, sgdglm("y ~ x", trips, **options))


def test_the_data_may_follow_a_flag(trips, capsys):
    record = printed_json(capsys, "y ~ x", "--cluster", "id", "trips.csv")
    assert_agrees(record, sgdglm("y ~ x", trips, cluster="id"))


def test_flags_for_reading(trips, capsys):
    text = "Trips\n" + trips.to_csv(sep=";", decimal=",", na_rep="?", index=False)
    with open("saved.csv", "w", encoding="cp1252", newline="") as file:
        file.write(text)
    flags = "--sep ; --decimal , --encoding cp1252 --skip 1 --na ?"
    record = printed_json(capsys, "y ~ x + city", "saved.csv", *flags.split())
    assert_agrees(record, sgdglm("y ~ x + city", trips))


def test_a_number_that_means_missing_matches_by_value(trips, capsys):
    trips.fillna(-99).to_csv("coded.csv", index=False)  # which writes -99.0
    assert_agrees(printed_json(capsys, "y ~ x", "coded.csv", "--na", "-99"), sgdglm("y ~ x", trips))


def test_several_paths_and_standard_input(trips, saved, capsys, monkeypatch):
    trips[:200].to_csv("a.csv", index=False)
    trips[200:].to_csv("b.csv", index=False)
    assert_agrees(printed_json(capsys, "y ~ x", "a.csv", "b.csv"), sgdglm("y ~ x", trips))
    monkeypatch.setattr(sys, "stdin", io.StringIO(trips.to_csv(index=False)))
    assert_agrees(printed_json(capsys, "y ~ x", "-"), sgdglm("y ~ x", trips))
    monkeypatch.setattr(sys, "stdin", io.StringIO(trips.to_csv(index=False)))
    assert main(["predict", "model.json", "-", "-o", "out.csv", "--keep", "id"]) == 0
    found = pd.read_csv("out.csv", dtype={"id": str})
    assert_frame_equal(found, trips[["id"]].assign(fit=saved.predict(trips)))


def test_absorbed_factors(trips, capsys):
    record = printed_json(capsys, "y ~ x | city^w", "trips.csv", "--save", "fit.json")
    assert_agrees(record, fit := sgdglm("y ~ x | city^w", trips))
    assert main(["predict", "fit.json", "trips.csv", "-o", "out.parquet"]) == 0
    np.testing.assert_allclose(pd.read_parquet("out.parquet").fit, fit.predict(trips), atol=1e-2)


def test_rows_are_added_in_place_or_not_at_all(trips, capsys, tmp_path):
    sgdglm("y ~ x + city", trips[:300]).save("fit.json")
    before = (tmp_path / "fit.json").read_bytes()
    trips[300:].drop(columns="x").to_csv("new.csv", index=False)
    assert main(["add", "fit.json", "new.csv", "--save", "fit.json"]) == 1
    assert (tmp_path / "fit.json").read_bytes() == before
    trips[300:].to_csv("new.csv", index=False)
    record = printed_json(capsys, "add", "fit.json", "new.csv", "--save", "fit.json")
    assert_agrees(record, sgdglm("y ~ x + city", trips))
    assert load("fit.json").nobs == 599
    assert sorted(os.listdir()) == ["fit.json", "new.csv", "trips.csv"]


def test_the_summary_prints_in_an_ascii_terminal(trips, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["y ~ 0 + city", "trips.csv"]) == 0
    assert rb"city[K\xf6ln]" in sys.stdout.buffer.getvalue()


def test_warnings_and_progress_stay_out_of_the_json(trips, capsys):
    assert main(["y ~ x + I(2 * x)", "trips.csv", "--json", "--progress"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["coefficients"][2]["estimate"] is None
    assert "sgdglm: warning:" in err
    assert "sgdglm: reading" in err


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_predictions_line_up_with_the_kept_columns(output, trips, saved):
    words = ["predict", "model.json", "trips.csv", "-o", output, "--interval", "confidence"]
    assert main([*words, "--keep", "id"]) == 0
    found = pd.read_csv(output, dtype={"id": str}) if "csv" in output else pd.read_parquet(output)
    assert_frame_equal(found, trips[["id"]].join(saved.predict(trips, interval="confidence")))


def test_unseen_levels_on_request(trips, saved, capsys):
    trips.assign(city=trips.city.mask(trips.index >= 598, "Bern")).to_csv("new.csv")
    words = ["predict", "model.json", "new.csv", "-o", "out.parquet"]
    assert main(words) == 1
    assert "--unseen nan" in capsys.readouterr().err
    assert main([*words, "--unseen", "nan"]) == 0
    assert capsys.readouterr().err.count("warning") == 1
    assert np.flatnonzero(pd.read_parquet("out.parquet").fit.isna()).tolist() == [3, 598, 599]


def test_a_column_for_each_outcome(trips):
    fit = sgdglm("pmin(y, 2) ~ x", trips, "multinomial")
    fit.save("model.json")
    words = ["predict", "model.json", "trips.csv", "-o", "out.parquet"]
    assert main([*words, "--interval", "confidence"]) == 0
    found = pd.read_parquet("out.parquet")
    assert [name.split(":")[0] for name in found.columns[::3]] == ["fit", "se", "lower", "upper"]
    np.testing.assert_allclose(found.iloc[:, :3], fit.predict(trips))
    assert main([*words, "--type", "class"]) == 0
    assert pd.read_parquet("out.parquet").fit[4:].tolist() == fit.predict(type="class")[3:].tolist()


def test_text_stays_text_in_a_spreadsheet(trips, saved):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "+x", "-5", "a,b", "a\rb"]
    trips[4:11].assign(**{"=note": notes}).to_parquet("new.parquet")
    assert main(["predict", "model.json", "new.parquet", "-o", "out.csv", "--keep", "=note"]) == 0
    expected = ["'=1+1", "'@SUM(A1)", "'-2+3", "'+x", "-5", "a,b", "a\rb"]
    assert pd.read_csv("out.csv")["'=note"].tolist() == expected


def test_no_rows_give_a_header(trips, saved):
    trips[:0].to_csv("new.csv", index=False)
    assert main(["predict", "model.json", "new.csv", "-o", "out.csv", "--keep", "id"]) == 0
    assert pd.read_csv("out.csv").to_dict("list") == {"id": [], "fit": []}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("y~xx trips.csv --save fit.json", "Did you mean 'x'"),
        ("y~x+ trips.csv", "formula"),
        ("y~x absent.csv", "no CSV or Parquet file"),
        ("y~x trips.csv --family poison", "Did you mean 'poisson'"),
        ("y~x trips.csv --passes many", "passes must be"),
        ("y~x trips.csv --theta 2", "--theta is for"),
        ("y~x trips.csv --save ./trips.csv", "one of the inputs"),
        ("y~x trips.csv --save absent/fit.json", "Can't write"),
        ("predict model.json *.csv -o trips.csv", "one of the inputs"),
        ("predict model.json trips.csv -o out.xlsx", "must end in"),
        ("predict trips.csv trips.csv -o out.csv", "not a saved fit"),
        ("predict model.json trips.csv -o out.csv --keep idd", "Did you mean 'id'"),
    ],
)
def test_errors_are_one_line_and_write_nothing(words, message, saved, capsys):
    assert main(words.split()) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("sgdglm: error: ")
    assert message in err
    assert sorted(os.listdir()) == ["model.json", "trips.csv"]


def test_a_late_failure_leaves_the_old_output(trips, saved, tmp_path):
    trips.assign(city=trips.city.mask(trips.index == 599, "Bern")).to_csv("new.csv")
    (tmp_path / "out.csv").write_text("old")
    assert main(["predict", "model.json", "new.csv", "-o", "out.csv"]) == 1
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(os.listdir()) == 4


def test_ctrl_c_is_quiet(saved, monkeypatch, capsys):
    def interrupted(*_):
        yield pd.Series([1.0])
        raise KeyboardInterrupt

    monkeypatch.setattr(prediction, "predictions", interrupted)
    assert main(["predict", "model.json", "trips.csv", "-o", "out.parquet"]) == 130
    assert capsys.readouterr() == ("", "")
    assert sorted(os.listdir()) == ["model.json", "trips.csv"]


@pytest.mark.parametrize("command", [[], ["predict"], ["add"]])
def test_help_and_usage(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert "is code" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert capsys.readouterr().err.count("\n") == 1


def test_a_closed_pipe_is_quiet(trips):
    command = [sys.executable, "-m", "sgdglm", "y ~ x", "trips.csv", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
