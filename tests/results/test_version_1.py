"""Files that version 1 wrote must open for good. Never write those in version_1/ anew."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgdglm import datasets, load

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
