"""From the arguments of a call to a finished fit. `sgdglm()` and `update()` both come here."""

import os
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.model import CLUSTER, OFFSET, SUBSET, WEIGHTS, bind
from sgdglm._errors import SgdglmError, caller
from sgdglm._family import resolve
from sgdglm._fitting.checks import check_options
from sgdglm._fitting.fit_model import fit_model
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.methods import METHODS
from sgdglm._inference.handle import Handle
from sgdglm._results.progress import showing

# The arguments that name a column or give its values, and what a column of given values is called.
BY_ROW = {"weights": WEIGHTS, "offset": OFFSET, "cluster": CLUSTER, "subset": SUBSET}
SOLVER_OPTIONS = ["method", "learning_rate", "passes", "batch_size", "replace", "standardize"]
SOLVER_OPTIONS += ["start", "cov_type", "tol", "seed"]


def callers_names() -> Mapping[str, Any]:
    """What names mean at the user's call."""
    frame = caller()[0]
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def run(
    arguments: Mapping[str, Any], namespace: Mapping[str, Any], guess: pd.Series | None = None
) -> tuple[Fitted, Handle]:
    """`arguments` are all of `sgdglm()`'s, by name. `guess` is a warm start."""
    family = resolve(arguments["family"], arguments["link"])
    solver = {name: arguments[name] for name in SOLVER_OPTIONS}
    options = check_options(clustered=arguments["cluster"] is not None, **solver)
    columns, arrays = {}, {}
    for role, stand_in in BY_ROW.items():
        value = columns[role] = arguments[role]
        if value is not None and not isinstance(value, str):
            columns[role] = stand_in
            arrays[stand_in] = np.asarray(value) if isinstance(value, list | tuple) else value
    handle = Handle(arguments["data"], arrays, arguments["read_options"])
    with showing(arguments["progress"]) as progress:
        table = handle.table()
        model = bind(arguments["formula"], table.columns, namespace, **columns)
        # A fixed number of passes would end somewhere else from another start.
        guess = guess if METHODS[options.method].certifies and options.passes is None else None
        fitted = fit_model(table, model, family, options, progress, guess)
    return replace(fitted, read_options=handle.read_options), handle


def handle_on(fitted: Fitted, data: Any, arrays: Mapping[str, Any]) -> Handle:
    """A handle on rows that the user gives again, as `data=`."""
    is_path = isinstance(data, str | os.PathLike | list | tuple)
    handle = Handle(data, arrays, fitted.read_options if is_path else None)
    needed = fitted.spec.model.columns()
    for role, stand_in in BY_ROW.items():
        if stand_in in needed and stand_in not in handle.table().columns:
            raise SgdglmError(
                f"The fit's {role}= was an array, which a saved fit does not keep. Add it to the "
                f"data as a column named {stand_in!r}."
            )
    return handle
