"""`sgdglm FORMULA DATA`."""

import json
import math
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

import pandas as pd

from sgdglm import families
from sgdglm._cli.arguments import data, or_auto, read_options
from sgdglm._cli.output import check_not_input
from sgdglm._errors import SgdglmError
from sgdglm._inference.distributions import check_alpha
from sgdglm._results import call
from sgdglm._results.atomic import replacing
from sgdglm._results.fit import Fit

# Flags that are `sgdglm()`'s arguments as they stand.
_PASSED_ON = "formula link weights offset subset method learning_rate passes batch_size"
_PASSED_ON += " zero firth freq_weights replace start cov_type cluster tol seed"


def run(given: Namespace) -> None:
    check_alpha(given.alpha)
    options = {name: getattr(given, name) for name in _PASSED_ON.split()} | {
        "family": _family(given),
        "data": data(given),
        "read_options": read_options(given),
        "standardize": not given.no_standardize,
        "progress": or_auto(given.progress),
    }
    if given.save is not None:
        check_not_input(given.save, options["data"])
    # Entered first, so that a place that can't be written is found before a long fit.
    with nullcontext() if given.save is None else replacing(given.save) as temporary:
        fit = Fit(*call.run(options, {}))  # no names of ours are the formula's to see
        report = _as_json(fit, given) if given.json else _as_text(fit, given)
        if temporary is not None:
            fit.save(temporary)
    print(report)


def _family(given: Namespace) -> Any:
    name = given.family.casefold()
    if (name == "tweedie") != (given.power is not None):
        raise SgdglmError("--family tweedie and --power go together.")
    if given.theta is None:
        return families.tweedie(given.power) if name == "tweedie" else given.family
    if name != "negative_binomial":
        raise SgdglmError("--theta is for --family negative_binomial.")
    return families.negative_binomial(given.theta)


def _as_text(fit: Fit, given: Namespace) -> str:
    compare = or_auto(given.compare)
    return str(fit.summary(compare, exponentiate=given.exponentiate, alpha=given.alpha))


def _as_json(fit: Fit, given: Namespace) -> str:
    fitted = fit._fitted
    table = fit.tidy(given.alpha, exponentiate=given.exponentiate)
    record = {
        "formula": given.formula,
        "family": fitted.estimate.family.name,
        "link": fitted.estimate.family.link,
        "alpha": given.alpha,
        "exponentiated": given.exponentiate,
        "coefficients": _records(table),
        "fit": _records(fit.glance())[0],
        "dropped": fitted.dropped,
        "warnings": fitted.estimate.warnings,
    }
    if given.compare:
        record["comparison"] = _records(fit.compare_mle().reset_index(names="term"))
    return json.dumps(record, indent=2, allow_nan=False)


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has no NaN or infinity, so they become null."""
    return [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in table.to_dict("records")
    ]
