"""Write files of format 2 into a new folder, with what each fit gave before it was saved."""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
from saved_kinds import NEW_KINDS, OLD_KINDS, rows

from sgdglm import sgdglm

GLMS = ["dot", "transforms", "splines", "far from zero", "rotated", "aliased", "separated"]
GLMS += ["negative binomial", "clustered", "implicit", "explicit", "averaged"]
WITH_ROWS_ADDED = ["aliased", "separated", "HC1", "negative binomial", "implicit", "hurdle"]
limit = 1.5  # a formula names it


def fits():
    kinds = OLD_KINDS | NEW_KINDS
    for name in dict.fromkeys([*GLMS, *NEW_KINDS, *WITH_ROWS_ADDED]):
        formula, options = kinds[name]
        fit = sgdglm(formula, rows(), **options)
        if name == "aliased":
            fit.compare_mle()
        yield name, fit
        if name in WITH_ROWS_ADDED:
            yield f"{name} with rows added", fit.add_rows(rows(1))


def figures(fit):
    has_interval = fit.method != "averaged" and "|" not in repr(fit)
    predictions = fit.predict(rows()[:5], interval="confidence" if has_interval else None)
    return {
        "tidy": fit.tidy().to_dict("list"),
        "glance": fit.glance().to_dict("list"),
        "interval": "confidence" if has_interval else None,
        "predictions": pd.DataFrame(predictions).to_numpy().tolist(),
    }


def write(folder, fits, figures):
    warnings.simplefilter("ignore")
    expected = {}
    folder.mkdir()
    for name, fit in fits():
        stem = name.replace(" ", "_").replace("-", "_")
        expected[stem] = figures(fit)
        fit.save(folder / f"{stem}.json")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]), fits, figures)
