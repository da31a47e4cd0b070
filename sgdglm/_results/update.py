"""A fit's call again, with some of it changed."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdglm._design.expressions.values import missing, numbers
from sgdglm._design.formula.binding import SUBSET, Formula, bind
from sgdglm._family import make_family, resolve
from sgdglm._fitting import shrinkage
from sgdglm._fitting.options import DEFAULT_METHOD, DEFAULT_TOL, EFRON
from sgdglm._inference.handle import Handle
from sgdglm._models.fitted import Fitted
from sgdglm._results.call import DESIGN_ROLES, SOLVER_OPTIONS, STAND_INS, columns_by_role, run
from sgdglm._results.dots import updated_formula, updated_zero
from sgdglm._results.keywords import unknown_option

_ARGUMENTS = ["data", "family", "link", "zero", "read_options", "progress", *SOLVER_OPTIONS]
_ARGUMENTS += dict.fromkeys([*STAND_INS.values(), *shrinkage.DEFAULTS])


def _arguments(fitted: Fitted, handle: Handle) -> dict[str, Any]:
    """The call that would give this fit."""
    formula, family, options = fitted.spec.formula, fitted.family, fitted.options
    arguments = {name: getattr(options, name) for name in SOLVER_OPTIONS}
    arguments = {k: "auto" if v is None and k != "start" else v for k, v in arguments.items()}
    arguments |= {"tol": "auto"} if options.tol == DEFAULT_TOL else {}
    arguments |= {"method": "auto"} if options.method == DEFAULT_METHOD else {}
    columns: dict[str, Any] = dict.fromkeys(DESIGN_ROLES) | columns_by_role(formula)
    clusters = [handle.arrays.get(name, name) for name in columns.pop("cluster") or ()]
    arguments |= {role: handle.arrays.get(name, name) for role, name in columns.items()}
    labels = {"folds": arguments["folds"]} if formula.folds else {}
    arguments |= (options.penalty.arguments() if options.penalty else shrinkage.DEFAULTS) | labels
    return arguments | {
        "formula": formula.text,
        "zero": formula.zero and formula.zero.text,
        "cluster": clusters or None,
        "data": handle.data,
        "read_options": handle.read_options,
        "family": make_family(family.name, None, family.shape),
        "link": family.link,
        "progress": "auto",
    }


def _outdated(fitted: Fitted, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of those arguments of a penalty that the changes leave without a meaning."""
    if fitted.options.penalty is None:
        return {}
    if changes.get("penalty", "") is None:
        return shrinkage.DEFAULTS
    found: dict[str, Any] = (
        {"l1_ratio": None} if changes.get("penalty") in ("lasso", "ridge") else {}
    )
    if isinstance(changes.get("strength"), int | float | np.number):
        found |= {"folds": shrinkage.DEFAULTS["folds"], "cluster": None}
    return found


def _same_rows(fitted: Fitted, handle: Handle, formula: Formula, subset: Any) -> Any:
    """The subset that still leaves out the rows that lacked a column the new model doesn't use."""
    gone = set(fitted.spec.formula.columns()) - {*formula.columns(), *STAND_INS}
    lost = [name for name in fitted.incomplete if name in gone]
    if not lost:
        return subset
    if fitted.spec.formula.subset != SUBSET:
        present = [f"`{name}`.notna()" for name in lost]
        return " & ".join(present if subset is None else [f"({subset})", *present])
    masks = []
    for scope, _ in handle.chunks(fitted):
        absent = np.any([missing(scope.column(name)) for name in lost], axis=0)
        masks.append((numbers(scope.column(SUBSET)) == 1) & ~absent)
    return np.concatenate(masks)


def update(
    fitted: Fitted,
    handle: Handle,
    text: str | None,
    changes: Mapping[str, Any],
    namespace: Mapping[str, Any],
) -> tuple[Fitted, Handle]:
    for name in changes.keys() - set(_ARGUMENTS):
        raise unknown_option(name, _ARGUMENTS)
    old, arguments = fitted.spec.formula, _arguments(fitted, handle)
    namespace = ChainMap(old.context, namespace)  # type: ignore[arg-type]
    if "family" in changes:
        arguments["link"] = None
        family = resolve(changes["family"], changes.get("link"))
        if not family.has_ties:
            arguments["ties"] = EFRON
        if not family.has_zero_part:
            arguments["zero"] = None
    if str(changes.get("cov_type", "HAC")).upper() != "HAC":
        arguments |= {"time": None, "lags": "auto"}
    same_data = changes.get("data") is None
    if same_data:
        handle.check(fitted)
    changes = {name: value for name, value in changes.items() if name != "data"}  # in `handle`
    if changes.get("zero") is not None:
        changes["zero"] = updated_zero(old, changes["zero"])
    if text is not None:
        arguments["formula"] = updated_formula(old, text)
    if text is not None or "zero" in changes or (old.zero and not arguments["zero"]):
        arguments["start"] = None
        if same_data and "subset" not in changes:
            zero = changes.get("zero", arguments["zero"])
            formula = bind(arguments["formula"], handle.table().columns, namespace, zero=zero)
            arguments["subset"] = _same_rows(fitted, handle, formula, arguments["subset"])
    estimate = fitted.estimate
    guess = fitted.by_name(estimate.basis.to_user(estimate.theta))
    cold = estimate.separated or changes.keys() & {"family", "link"}
    return run(arguments | _outdated(fitted, changes) | changes, namespace, None if cold else guess)
