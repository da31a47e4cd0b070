"""Write more_version_1.json.gz: files of format 1, each with what its fit gave before saving.

Run it with the release that wrote that format (commit 68a9302) first on the path.
"""

import gzip
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from saved_kinds import OLD_KINDS, rows

import sgdglm


def scale(x):
    """It hides the function of this name that formulas have."""
    return x / 7


def described(formula, options, path):
    data, limit = rows(), 1.5  # noqa: F841 (a formula names it)
    fit = sgdglm.sgdglm(formula, data, **options)
    fit.save(path)
    try:
        predictions = fit.predict(data[:5], interval="confidence")
    except sgdglm.SgdglmError:
        predictions = fit.predict(data[:5]).to_frame("fit")
    return {
        "file": path.read_text(),
        "tidy": fit.tidy().to_dict("list"),
        "glance": fit.glance().to_dict("list"),
        "rate": np.asarray(fit.learning_rate).tolist(),
        "predictions": predictions.to_dict("list"),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.json")
        found = {name: described(*kind, path) for name, kind in OLD_KINDS.items()}
    assert all(json.loads(each["file"])["version"] == 1 for each in found.values())
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))
