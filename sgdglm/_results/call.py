"""From the arguments of a call to a finished fit. `sgdglm()` and `update()` both come here."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdglm._design.model import CLUSTER, OFFSET, SUBSET, WEIGHTS, bind
from sgdglm._errors import caller
from sgdglm._family import resolve
from sgdglm._fitting.options import check_options
from sgdglm._inference.fitted import Fitted, Handle, fit_model
from sgdglm._results.progress import showing

# The arguments that name a column or give its values, and what a column of given values is called.
BY_ROW = {"weights": WEIGHTS, "offset": OFFSET, "cluster": CLUSTER, "subset": SUBSET}
_SOLVER_OPTIONS = ("method", "learning_rate", "passes", "batch_size", "replace", "standardize")
_SOLVER_OPTIONS += ("start", "cov_type", "tol", "seed")  # type: ignore[assignment]


def callers_names() -> Mapping[str, Any]:
    """What names mean at the user's call."""
    frame = caller()[0]
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def run(arguments: Mapping[str, Any], namespace: Mapping[str, Any]) -> tuple[Fitted, Handle]:
    """`arguments` are all of `sgdglm()`'s, by name."""
    family = resolve(arguments["family"], arguments["link"])
    solver = {name: arguments[name] for name in _SOLVER_OPTIONS}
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
        return fit_model(table, model, family, options, progress), handle
