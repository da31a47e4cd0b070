"""Files of versions 2 and 3 must open for good. Never write those in their folders anew."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_kinds import rows

from sgdglm import load

pytestmark = pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
HERE = Path(__file__).parent
# What each fit gave before it was saved.
EXPECTED = {
    f"{folder}/{name}": figures
    for folder in ["version_2", "version_3"]
    for name, figures in json.loads((HERE / folder / "expected.json").read_text()).items()
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_fit_opens_whole(name):
    fit, expected = load(HERE / f"{name}.json"), EXPECTED[name]
    for key in expected.keys() - {"interval", "predictions", "survival"}:
        table, wanted = getattr(fit, key)().reset_index(drop=True), pd.DataFrame(expected[key])
        pd.testing.assert_frame_equal(table[wanted.columns], wanted, check_dtype=False, rtol=1e-6)
    predictions = fit.predict(rows()[:5], interval=expected["interval"])
    np.testing.assert_allclose(pd.DataFrame(predictions), expected["predictions"], rtol=1e-6)
    if "survival" in expected:
        curves = fit.predict(rows()[:5], type="survival", times=[1, 3])
        np.testing.assert_allclose(curves, expected["survival"], rtol=1e-6)
    assert f"{fit.nobs:,} used" in str(fit.summary())
    if name.endswith("added"):
        assert fit.add_rows(rows(2)).nobs == 3600
    elif name.endswith("conditional_logit"):  # rows of dropped sets still have relative odds
        assert len(fit.predict(data=rows())) == len(rows())
    else:
        counts = rows().w if "frequencies" in name else pd.Series(1, rows().index)
        assert counts[fit.predict(data=rows()).index].sum() == fit.nobs  # it knows its rows
