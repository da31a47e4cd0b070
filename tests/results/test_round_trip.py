"""Whatever a fit holds comes back from a file, and from a pickle."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from saved_kinds import KINDS_OF_3, NEW_KINDS, OLD_KINDS, rows
from scipy import sparse

from sgdglm import SgdglmError, load, sgdglm
from sgdglm._algebra.curvature import CurvatureMatrix, Inverse
from sgdglm._design.reading.ids import Ids

pytestmark = pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
KINDS = OLD_KINDS | NEW_KINDS | KINDS_OF_3
limit = 1.5  # a formula names it


def scale(x):
    return x / 7


def plain(value):
    """Every field of a value, however deep, as lists and dicts."""
    if isinstance(value, CurvatureMatrix | Inverse):
        return value.matrix()
    if isinstance(value, Ids):
        return [column.tolist() for column in value.columns()]
    if sparse.issparse(value):
        return value.toarray()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def assert_same(copy, fit, data):
    np.testing.assert_equal(plain(copy._fitted), plain(fit._fitted))
    assert copy.tidy().equals(fit.tidy())
    assert str(copy.summary(False)) == str(fit.summary(False))
    try:
        interval, wanted = "confidence", fit.predict(data, interval="confidence")
    except SgdglmError:
        interval, wanted = None, fit.predict(data)
    fitted_rows = rows() if interval and fit._fitted.estimate.absorbed else None
    assert copy.predict(data, interval=interval, data=fitted_rows).equals(wanted)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_fit(name, tmp_path):
    data, (formula, options) = rows(), KINDS[name]
    fit = sgdglm(formula, data, **options)
    fit.save(tmp_path / "fit.json")
    assert_same(load(tmp_path / "fit.json"), fit, data[:50])
    assert pickle.loads(pickle.dumps(fit)).predict(data[:50]).equals(fit.predict(data[:50]))


@pytest.mark.parametrize("name", ["aliased", "separated", "HC1", "negative binomial", "implicit"])
def test_rows_are_added_to_a_loaded_fit_as_to_the_first(name, tmp_path):
    formula, options = KINDS[name]
    fit = sgdglm(formula, rows(), **options).add_rows(rows(1))
    fit.save(tmp_path / "fit.json")
    copy = load(tmp_path / "fit.json")
    assert_same(copy, fit, rows()[:50])
    np.testing.assert_allclose(copy.add_rows(rows(2)).params, fit.add_rows(rows(2)).params, 1e-6)


LABELS = {
    "text": ["007", "é", "a b"],
    "floats": [0.5, 1.0, np.inf],
    "long integers": np.array([1, 2**63 + 1, 2**63 + 2], dtype="u8"),
    "logical": [True, False, True],
    "dates": pd.to_datetime(["2020-01-01", "2020-01-02", "2021-01-01"]),
    "times in a zone": pd.date_range("2020-01-01", periods=3, freq="h", tz="Europe/Oslo"),
    "intervals": pd.cut([1, 2, 3], 3),
    "mixed": pd.Categorical([1, "a", 2.5]),
}


@pytest.mark.parametrize("formula", ["y ~ x + factor(k)", "y ~ x | k"])
@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_type(name, formula, tmp_path):
    data = rows(n=90).assign(k=pd.Series(LABELS[name]).repeat(30).array)
    fit = sgdglm(formula, data)
    fit.save(tmp_path / "fit.json")
    assert load(tmp_path / "fit.json").predict(data).equals(fit.predict(data))


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"method": "implicit"}])
def test_a_factor_takes_under_a_kilobyte_a_level(options, tmp_path):
    data = rows(n=5000).assign(g=[f"level {k % 500}" for k in range(5000)])
    fit = sgdglm("y ~ x + g", data, **options)
    fit.save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 500 * 1000
    assert load(tmp_path / "fit.json").bse.equals(fit.bse)
