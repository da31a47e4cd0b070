"""What the command prints of a fit."""

import json
import math
from argparse import Namespace
from typing import Any

import pandas as pd

from sgdglm._cli.arguments import or_auto
from sgdglm._errors import SgdglmError
from sgdglm._results.fit import Fit


def as_text(fit: Fit, given: Namespace) -> str:
    summary = fit.summary(
        or_auto(given.compare),
        exponentiate=given.exponentiate,
        alpha=given.alpha,
        keep=given.keep,
        drop=given.drop,
    )
    return str(summary)


def as_json(fit: Fit, given: Namespace) -> str:
    if given.keep or given.drop:
        raise SgdglmError("--keep and --drop are for the summary. --json has every coefficient.")
    fitted = fit._fitted
    table = fit.tidy(given.alpha, exponentiate=given.exponentiate)
    record = {
        "formula": fitted.spec.formula.text,
        "family": fitted.estimate.family.name,
        "link": fitted.estimate.family.link,
        "alpha": given.alpha,
        "exponentiated": given.exponentiate,
        "coefficients": _records(table),
        "fit": _records(fit.glance())[0],
        "dropped": list(map(str, fitted.dropped)),
        "warnings": fitted.estimate.warnings,
    }
    if fit.power is not None:
        record["power"] = fit.power
    if fit.strength is not None:
        record |= {"strength": fit.strength, "path": _records(fit.path())}
    if given.compare:
        record["comparison"] = _records(fit.compare_mle().reset_index(names="term"))
    return json.dumps(record, indent=2, allow_nan=False)


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has no NaN or infinity, so they become null."""
    return [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in table.to_dict("records")
    ]
