"""From the arguments of a call to a finished fit. `sgdglm()` and `update()` both come here."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.formula.binding import (
    CLUSTER,
    FOLDS,
    FREQUENCIES,
    OFFSET,
    SAMPLING_WEIGHTS,
    SECOND_CLUSTER,
    STRATA,
    SUBSET,
    TIME,
    WEIGHTS,
    Formula,
    bind,
)
from sgdglm._errors import SgdglmError, caller
from sgdglm._family import resolve
from sgdglm._fitting.checks import check_design, check_options
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.shrinkage import check_shrinkage
from sgdglm._inference.handle import Handle
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._models.pipeline import fit_model
from sgdglm._results.progress import showing

# Some arguments may give a value for each row in place of a column's name. The values then become
# a column under one of these stand-in names.
STAND_INS = {
    WEIGHTS: "weights",
    FREQUENCIES: "freq_weights",
    OFFSET: "offset",
    FOLDS: "folds",
    SUBSET: "subset",
    CLUSTER: "cluster",
    SECOND_CLUSTER: "cluster",
    SAMPLING_WEIGHTS: "sampling_weights",
    STRATA: "strata",
    TIME: "time",
}
_ONE_COLUMN = (WEIGHTS, FREQUENCIES, OFFSET, SUBSET)
_OF_DESIGN = (SAMPLING_WEIGHTS, STRATA, TIME)
DESIGN_ROLES = [STAND_INS[stand_in] for stand_in in _OF_DESIGN]
SOLVER_OPTIONS = ["method", "learning_rate", "passes", "batch_size", "replace", "standardize"]
SOLVER_OPTIONS += ["start", "cov_type", "lags", "firth", "ties", "reml", "tol", "seed"]


def callers_names() -> Mapping[str, Any]:
    """What names mean at the user's call."""
    frame = caller()[0]
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def _clusters(value: Any, data: Any) -> list[Any]:
    """Each way of clustering, as a column's name or as labels. A list may hold ways or labels."""
    if isinstance(value, pd.DataFrame):
        ways = [column for _, column in value.items()]
    elif isinstance(value, np.ndarray) and value.ndim == 2:
        ways = list(value.T)
    elif isinstance(value, list | tuple) and _lists_ways(value, data):
        ways = list(value)
    else:
        return [] if value is None else [value]
    if len(ways) not in (1, 2):
        raise SgdglmError(f"cluster takes one column or two; got {len(ways)}.")
    return ways


def _lists_ways(items: Any, data: Any) -> bool:
    if len(items) <= 2:
        return all(isinstance(item, str) or hasattr(item, "__len__") for item in items)
    columns = data.columns if isinstance(data, pd.DataFrame) else ()
    return len({item for item in items if isinstance(item, str) and item in columns}) == len(items)


def _as_array(stand_in: str, values: Any) -> Any:
    try:
        return np.asarray(values) if isinstance(values, list | tuple) else values
    except ValueError as error:
        raise SgdglmError(f"{STAND_INS[stand_in]}= must have one value a row.") from error


def _columns_and_arrays(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The column that each by-row argument means, and the values that were given for some."""
    arrays = {}

    def column(value: Any, stand_in: str) -> str | None:
        if value is None or isinstance(value, str):
            return value
        arrays[stand_in] = _as_array(stand_in, value)
        return stand_in

    columns: dict[str, Any] = {
        STAND_INS[stand_in]: column(arguments[STAND_INS[stand_in]], stand_in)
        for stand_in in _ONE_COLUMN + _OF_DESIGN
    }
    folds = arguments["folds"]
    columns["folds"] = None if isinstance(folds, Integral) else column(folds, FOLDS)
    ways = _clusters(arguments["cluster"], arguments["data"])
    columns["cluster"] = list(map(column, ways, (CLUSTER, SECOND_CLUSTER))) or None
    return columns, arrays


def columns_by_role(formula: Formula) -> dict[str, Any]:
    """The by-row arguments that `bind` was given for this model. It lacks unused DESIGN_ROLES."""
    offset = next((node for node in formula.offsets if node.kind == "column"), None)
    nodes = {"weights": formula.weights, "freq_weights": formula.frequencies, "offset": offset}
    if formula.is_survey:
        nodes |= {"weights": None, "sampling_weights": formula.weights}
    nodes |= {"strata": formula.strata} if formula.strata else {}
    nodes |= {"time": formula.time} if formula.time else {}
    columns = {role: node and node.value for role, node in nodes.items()}
    return columns | {
        "subset": formula.subset,
        "folds": formula.folds and formula.folds.value,
        "cluster": [n.value for n in formula.clusters] or None,
    }


def run(
    arguments: Mapping[str, Any], namespace: Mapping[str, Any], guess: pd.Series | None = None
) -> tuple[Fitted, Handle]:
    """`arguments` are all of `sgdglm()`'s, by name. `guess` is a warm start."""
    family = resolve(arguments["family"], arguments["link"])
    solver = {name: arguments[name] for name in SOLVER_OPTIONS}
    clustered, survey = (arguments[name] is not None for name in ("cluster", "sampling_weights"))
    solver["penalty"] = penalty = check_shrinkage(arguments, clustered)
    options = check_options(clustered=clustered, survey=survey, **solver)
    columns, arrays = _columns_and_arrays(arguments)
    check_design(columns, options)
    handle = Handle(arguments["data"], arrays, arguments["read_options"])
    with showing(arguments["progress"]) as progress:
        table = handle.table()
        formula = bind(
            arguments["formula"],
            table.columns,
            namespace,
            zero=arguments["zero"],
            index_columns=table.index_columns,
            **columns,
        )
        formula = replace(formula, numbered=bool(penalty and penalty.is_validated))
        # A fixed number of passes would end somewhere else from another start.
        guess = guess if METHODS[options.method].certifies and options.passes is None else None
        fitted = fit_model(table, formula, family, options, progress, guess)
    spec = fitted.spec.without_rows()
    return replace(fitted, spec=spec, read_options=handle.options_to_keep()), handle


def with_new_rows(
    fitted: Fitted, data: Any, by_row: Mapping[str, Any], read_options: Any, progress: Any
) -> Fitted:
    """`by_row` has the new rows' values of those arguments that the fit was given as arrays."""
    from sgdglm._models.adding.add_rows import add_rows

    fitted.require(limits.ADD_ROWS)
    needed, arrays = fitted.spec.formula.columns(), {}
    for stand_in in _ONE_COLUMN:
        role = STAND_INS[stand_in]
        if by_row[role] is None:
            continue
        if stand_in not in needed or isinstance(by_row[role], str):
            raise SgdglmError(
                f"{role}= gives the new rows' values, for a fit whose {role}= was an array. "
                "Otherwise new rows are read just as the first were."
            )
        arrays[stand_in] = _as_array(stand_in, by_row[role])
    table = Handle(data, arrays, read_options, fitted.read_options).table()
    for stand_in in _ONE_COLUMN:
        if stand_in in needed and stand_in not in table.columns:
            role = STAND_INS[stand_in]
            raise SgdglmError(f"The fit's {role}= was an array, so give the new rows' as {role}=.")
    with showing(progress) as shown:
        return add_rows(fitted, table, shown)


def handle_on(fitted: Fitted, data: Any, arrays: Mapping[str, Any]) -> Handle:
    """A handle on rows that the user gives again, as `data=`."""
    handle = Handle.again(data, arrays, fitted.read_options)
    needed = fitted.spec.formula.columns()
    for stand_in, role in STAND_INS.items():
        if stand_in in needed and stand_in not in handle.table().columns:
            raise SgdglmError(
                f"The fit's {role}= was an array, which a saved fit does not keep. Add it to the "
                f"data as a column named {stand_in!r}."
            )
    return handle
