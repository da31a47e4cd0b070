"""The solver's options in a saved file, which `update` and `add_rows` go on with."""

import math
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import SgdglmError
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.options import COV_TYPES, EFRON, TIES, Options
from sgdglm._fitting.shrinkage import DEFAULTS, Shrinkage, check_shrinkage
from sgdglm._rates.selectors import SELECTORS
from sgdglm._records.fields import Damaged, Field
from sgdglm._records.tagged import listed_array


def write_options(options: Options, names: list[str]) -> dict[str, Any]:
    """A labelled rate or start is put in the coefficients' order."""
    rate, start = options.learning_rate, options.start
    if isinstance(rate, pd.DataFrame) and set(rate.index) == set(rate.columns) == set(names):
        rate = rate.loc[names, names]
    if isinstance(start, pd.Series | dict):
        start = pd.Series(start).reindex(names)
    return {
        "method": options.method,
        "learning_rate": listed_array(np.asarray(rate, dtype=float)) if np.ndim(rate) else rate,
        "passes": options.passes,
        "batch_size": options.batch_size,
        "replace": options.replace,
        "standardize": options.standardize,
        "start": None if start is None else listed_array(np.asarray(start, dtype=float)),
        "cov_type": options.cov_type,
        **({"lags": options.lags} if options.cov_type == "HAC" else {}),
        "firth": options.firth,
        **({} if options.ties == EFRON else {"ties": options.ties}),
        **({} if options.reml else {"reml": False}),
        "penalty": options.penalty and options.penalty.arguments(),
        "tol": options.tol,
        "seed": options.seed,
    }


def _read_rate(field: Field, size: int) -> Any:
    if isinstance(field.value, str):
        return field.one_of(SELECTORS)
    is_number = isinstance(field.value, int | float)
    return field.positive() if is_number else field.matrix(size, size, finite=False)


def _read_penalty(field: Field, clustered: bool) -> Shrinkage | None:
    """Null folds were given as labels, which the model names."""
    field["penalty"].text()
    arguments = {name: field[name].value for name in DEFAULTS}
    arguments["folds"] = field["folds"].optional(Field.count, 2) or "labels"
    try:
        return check_shrinkage(arguments, clustered)
    except SgdglmError as error:
        raise Damaged(f"{field.path} is no penalty. {error}") from error


def read_options(field: Field, size: int, formula: Formula) -> Options:
    clustered = bool(formula.clusters)
    penalty = field["penalty"].optional(_read_penalty, clustered)
    is_serial = field["cov_type"].value == "HAC"
    field["cov_type"].require(is_serial == (formula.time is not None), "HAC with a time alone")
    return Options(
        method=field["method"].one_of(METHODS),
        learning_rate=field["learning_rate"].optional(_read_rate, size),
        passes=field["passes"].optional(Field.count, 1, math.inf),
        batch_size=field["batch_size"].optional(Field.count, 1, math.inf),
        replace=field["replace"].flag(),
        standardize=field["standardize"].flag(),
        start=field["start"].optional(Field.vector, size, False),
        cov_type=field["cov_type"].one_of(COV_TYPES),
        clustered=clustered and penalty is None,
        penalty=penalty,
        survey=formula.is_survey,
        lags=field["lags"].optional(Field.count) if is_serial else None,
        firth=field["firth"].flag(),
        ties=field["ties"].one_of(TIES) if "ties" in field.entries() else EFRON,
        reml="reml" not in field.entries() or field["reml"].flag(),
        tol=field["tol"].positive(),
        seed=field["seed"].count(0, math.inf),
    )
