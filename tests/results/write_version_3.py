"""Write files of format 3 into a new folder, with what each fit gave before it was saved."""

import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
from saved_kinds import KINDS_OF_3, rows
from write_version_2 import fits as earlier_fits
from write_version_2 import write

from sgdglm import SgdglmError, sgdglm

# The tables that only some models have.
OWN_TABLES = ["path", "variance_components", "smooths", "first_stage"]


def fits():
    yield from earlier_fits()
    for name, (formula, options) in KINDS_OF_3.items():
        yield name, sgdglm(formula, rows(), **options)


def figures(fit):
    tables = {}
    for name in ["tidy", "glance", *OWN_TABLES]:
        with suppress(SgdglmError):
            tables[name] = getattr(fit, name)().to_dict("list")
    new, interval = rows()[:5], None
    predictions = fit.predict(new)
    if "|" not in repr(fit) or "variance_components" in tables:
        with suppress(SgdglmError):
            predictions, interval = fit.predict(new, interval="confidence"), "confidence"
    if "Surv(" in repr(fit):
        tables["survival"] = fit.predict(new, type="survival", times=[1, 3]).to_numpy().tolist()
    predictions = pd.DataFrame(predictions).to_numpy().tolist()
    return tables | {"interval": interval, "predictions": predictions}


if __name__ == "__main__":
    write(Path(sys.argv[1]), fits, figures)
