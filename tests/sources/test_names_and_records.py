"""Ways to name columns and to give rows, each against the plainest way."""

import numpy as np
import pytest

from sgdglm import SgdglmError, load, sgdglm


@pytest.fixture
def frame(trips):
    return trips[["cost", "y", "x", "z", "city", "year", "firm"]].sample(500, random_state=0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cost ~ x + log(z) + city", {"weights": "z", "subset": "year > 2020 and city != 'Cork'"}),
        ("cost ~ x | year", {"cluster": "firm"}),
        ("cost ~ x + city.str.len() + I(city == 'Oslo')", {"cluster": "firm^year"}),
    ],
)
def test_a_header_in_other_letter_case(formula, options, frame, tmp_path, assert_same_fit):
    frame["city"] = frame.city.replace("bern", "Bergen")
    frame[:200].rename(columns=str.upper).to_csv(tmp_path / "1.csv", index=False)
    frame[200:].rename(columns=str.title).to_csv(tmp_path / "2.csv", index=False)
    assert_same_fit(sgdglm(formula, tmp_path, **options), sgdglm(formula, frame, **options))
    fit = sgdglm(formula, frame)
    np.testing.assert_allclose(fit.predict(tmp_path), fit.predict(frame), atol=1e-12)


def test_a_dot_leaves_out_what_is_named_in_other_letter_case(frame, tmp_path):
    path = tmp_path / "rows.csv"
    frame[["cost", "x", "z", "firm"]].rename(columns=str.upper).to_csv(path, index=False)
    assert list(sgdglm("cost ~ . + x - firm", path).params.index) == ["Intercept", "x", "Z"]


def test_two_headers_that_differ_only_in_letter_case(frame, tmp_path, assert_same_fit):
    frame = frame.rename(columns={"x": "Age", "z": "AGE"})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_same_fit(sgdglm("cost ~ AGE", path), sgdglm("cost ~ AGE", frame))
    with pytest.raises(SgdglmError, match="Unknown column 'age'"):
        sgdglm("cost ~ age", path)


def test_records(frame, assert_same_fit):
    fit = sgdglm("cost ~ x + city", frame)
    records = frame.to_dict("records")
    assert_same_fit(sgdglm("cost ~ x + city", records), fit)
    assert_same_fit(sgdglm("cost ~ x + city", iter([records[:99], records[99:]])), fit)
    expected = fit.predict(frame).to_numpy()
    for rows in (records[:1], records[0], frame.iloc[0], frame[:1].to_records(index=False)):
        np.testing.assert_allclose(fit.predict(rows), expected[:1], atol=1e-12)
    np.testing.assert_allclose(fit.predict([records[0], {"x": 1}]), [expected[0], np.nan])
    steps = fit.predict({"x": [0, 1], "city": "Oslo"})
    assert steps[1] - steps[0] == pytest.approx(fit.params["x"])


def test_adding_no_rows_changes_nothing(frame, tmp_path):
    fit = sgdglm("cost ~ x + city", frame)
    frame[:0].to_csv(tmp_path / "empty.csv", index=False)
    for rows in (frame[:0], tmp_path / "empty.csv"):
        same = fit.add_rows(rows)
        assert same.params.equals(fit.params) and same.nobs == fit.nobs
    with pytest.raises(SgdglmError, match="'city'"):
        fit.add_rows(frame[:0].drop(columns="city"))


def test_clusters_that_are_pairs(frame, tmp_path):
    frame["pair"] = frame.firm.astype(str) + frame.city
    frame["other"] = np.arange(len(frame)) % 40
    for given, plain in [("firm^city", "pair"), (["other", "firm:city"], ["other", "pair"])]:
        fit, expected = (sgdglm("cost ~ x", frame, cluster=each) for each in (given, plain))
        np.testing.assert_allclose(fit.conf_int(), expected.conf_int(), rtol=1e-9)
        fit.save(tmp_path / "fit.json")
        loaded = load(tmp_path / "fit.json").update(data=frame)
        np.testing.assert_allclose(loaded.bse, expected.bse, rtol=1e-3)
    with pytest.raises(SgdglmError, match=r"cluster=\['firm', 'city'\]"):
        sgdglm("cost ~ x", frame, cluster="firm + city")


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("cost ~ Intercept", "gaussian", "Intercept"),
        ("cost ~ city + `city[T.Oslo]`", "gaussian", "city[T.Oslo]"),
        ("y ~ x + zero_x", "hurdle_poisson", "zero_x"),
    ],
)
def test_two_coefficients_never_share_a_name(formula, family, name, frame):
    with pytest.raises(SgdglmError, match="Two coefficients") as refused:
        sgdglm(formula, frame.rename(columns={"z": name}), family)
    assert repr(name) in str(refused.value)
