"""Real data sets that come with the package."""

from pathlib import Path

import pandas as pd

from sgdglm._errors import choose

__all__ = ["load"]

_NAMES = ("flights", "nhanes", "randhie")


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a bundled data set.

    - `"randhie"`: 20,190 rows on doctor visits, from the RAND Health Insurance Experiment.
    - `"flights"`: 50,000 flights that left New York City in 2013, some with missing delays.
    - `"nhanes"`: 8,591 people in a US health survey, with its weights, strata and clusters.
    """
    package = Path(__file__).parent
    # A wheel carries the files inside the package; a checkout keeps them beside it.
    folder = package / "_data" if (package / "_data").is_dir() else package.parent / "data"
    path = folder / f"{choose('data set', name, _NAMES)}.csv.gz"
    return pd.read_csv(path)
