"""Files that version 2 wrote must open for good. Never write those in version_2/ anew."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_kinds import rows

from sgdglm import load

pytestmark = pytest.mark.filterwarnings("ignore::sgdglm.SgdglmWarning")
FOLDER = Path(__file__).with_name("version_2")
# What each fit gave before it was saved.
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_fit_opens_whole(name):
    fit, expected = load(FOLDER / f"{name}.json"), EXPECTED[name]
    for key, table in {"tidy": fit.tidy(), "glance": fit.glance()}.items():
        wanted = pd.DataFrame(expected[key])
        pd.testing.assert_frame_equal(table[wanted.columns], wanted, check_dtype=False, rtol=1e-6)
    predictions = fit.predict(rows()[:5], interval=expected["interval"])
    np.testing.assert_allclose(pd.DataFrame(predictions), expected["predictions"], rtol=1e-6)
    assert f"{fit.nobs:,} used" in str(fit.summary())
    if name.endswith("added"):
        assert fit.add_rows(rows(2)).nobs == 3600
    else:
        counts = rows().w if name == "frequencies" else pd.Series(1, rows().index)
        assert counts[fit.predict(data=rows()).index].sum() == fit.nobs  # it knows its rows
