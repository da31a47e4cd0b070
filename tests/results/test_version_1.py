"""Files that version 1 wrote must open for good. Never write those in version_1/ anew."""

import gzip
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_kinds import OLD_KINDS, rows, typed_routes

from sgdglm import SgdglmError, datasets, load, sgdglm
from sgdglm._inference.handle import Handle
from sgdglm._objectives.objective import Detail

FOLDER = Path(__file__).with_name("version_1")
# What each fit gave before it was saved.
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def hinge(x, at):
    return np.maximum(x - at, 0)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_fit_opens_whole(name):
    fit, expected = load(FOLDER / f"{name}.json"), EXPECTED[name]
    data = datasets.load(expected["data"])
    pd.testing.assert_frame_equal(fit.tidy(), pd.DataFrame(expected["tidy"]), rtol=1e-10, atol=0)
    assert fit.compare_mle()["mle_estimate"].tolist() == expected["mle"]
    assert "MLE (statsmodels)" in str(fit.summary())
    predictions = fit.predict(data.iloc[::5000], interval="confidence")
    np.testing.assert_allclose(predictions, pd.DataFrame(expected["predictions"]), rtol=1e-10)
    assert np.square(fit.residuals(data=data)).sum() == pytest.approx(expected["deviance"])


MORE = json.loads(gzip.decompress(FOLDER.with_name("more_version_1.json.gz").read_bytes()))


def scale(x):
    return x / 7


@pytest.fixture
def opened(tmp_path):
    def open_file(name):
        (tmp_path / "old.json").write_text(MORE[name]["file"])
        return load(tmp_path / "old.json")

    return open_file


def assert_same_rate(found, recorded):
    """A rate is symmetric, so where the record is not, it holds one processor's rounding of zero.

    Those entries must be zero, as correlations. All the others must match the record.
    """
    found = np.atleast_2d(found)
    recorded = np.reshape(recorded, found.shape)
    rounding = ~np.isclose(recorded, recorded.T, 1e-7, 1e-9, equal_nan=True)
    np.testing.assert_allclose(found[~rounding], recorded[~rounding], 1e-7, 1e-9)
    spread = np.sqrt(np.diag(recorded))
    assert (np.abs(found / np.outer(spread, spread))[rounding] < 1e-7).all()


@pytest.mark.parametrize("name", MORE)
def test_every_kind_opens_whole_and_saves_again(name, opened, tmp_path):
    data, expected, old = rows(), MORE[name], opened(name)
    old.save(tmp_path / "new.json")
    interval = "confidence" if "se" in expected["predictions"] else None
    for fit in (old, load(tmp_path / "new.json")):
        found = {"tidy": fit.tidy(), "glance": fit.glance()}
        found["predictions"] = pd.DataFrame(fit.predict(data[:5], interval=interval))
        found["predictions"].columns = list(expected["predictions"])
        for key, table in found.items():
            wanted = pd.DataFrame(expected[key])
            pd.testing.assert_frame_equal(
                table[wanted.columns], wanted, check_dtype=False, rtol=1e-7, atol=0
            )
        assert_same_rate(fit.learning_rate, expected["rate"])
    assert np.square(old.residuals(data=data)).sum() == pytest.approx(old.deviance)
    assert OLD_KINDS[name][0][:20] in str(old.summary())


@pytest.mark.parametrize("name", ["linear", "rotated", "aliased", "HC1", "clustered", "svrg"])
def test_the_information_is_recovered(name, opened):
    fitted = opened(name)._fitted
    with Handle(rows(), {}).open(fitted) as found:
        sums = fitted.objective(found.source).sums(fitted.estimate.theta, Detail.INFORMATION)
    wanted, recovered = sums.information, fitted.estimate.information
    assert recovered.panel.shape == wanted.panel.shape
    np.testing.assert_allclose(recovered.matrix(), wanted.matrix(), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", ["implicit", "explicit", "robust svrg"])
def test_no_information_is_made_up(name, opened):
    assert opened(name)._fitted.estimate.information is None


@pytest.mark.parametrize("name", ["linear", "rotated", "poisson", "HC1", "svrg"])
def test_rows_are_added_if_the_file_holds_the_information(name, opened):
    formula, options = OLD_KINDS[name]
    added = opened(name).add_rows(rows(1))
    with warnings.catch_warnings(action="ignore"):
        whole = sgdglm(formula, pd.concat([rows(), rows(1)]), **options)
        never_saved = sgdglm(formula, rows(), **options).add_rows(rows(1))
    assert ((added.params - whole.params).abs() < 0.1 * whole.bse).all()
    np.testing.assert_allclose(added.bse, never_saved.bse, rtol=0.002)
    assert added.deviance == pytest.approx(whole.deviance, rel=1e-3)


def test_rows_are_refused_if_it_does_not(opened):
    with pytest.raises(SgdglmError, match="does not hold the information"):
        opened("robust svrg").add_rows(rows(1))


TYPED = json.loads(gzip.decompress(FOLDER.with_name("typed_version_1.json.gz").read_bytes()))


@pytest.mark.parametrize("name", TYPED)
def test_a_fit_reads_its_columns_as_it_did(name, tmp_path):
    expected, routes = TYPED[name], typed_routes(tmp_path)
    data = routes[name.rpartition(", ")[2]]
    (tmp_path / "old.json").write_text(expected["file"])
    load(tmp_path / "old.json").save(tmp_path / "new.json")
    for fit in (load(tmp_path / "old.json"), load(tmp_path / "new.json")):
        assert fit.params.index.tolist() == expected["names"]
        np.testing.assert_allclose(fit.predict(data)[:10], expected["predictions"])
        assert np.square(fit.residuals(data=data)).sum() == pytest.approx(fit.deviance)
        with pytest.raises(SgdglmError, match="have changed"):
            fit.residuals(data=routes["pandas"][::-1])
