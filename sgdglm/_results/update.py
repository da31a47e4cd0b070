"""A fit's call again, with some of it changed."""

import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdglm._design.model import SUBSET, Model, bind
from sgdglm._design.syntax import Node, parse
from sgdglm._design.terms import expand
from sgdglm._design.values import missing, numbers
from sgdglm._errors import SgdglmError, unknown
from sgdglm._family import make_family
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.options import DEFAULT_METHOD, DEFAULT_TOL
from sgdglm._inference.handle import Handle
from sgdglm._results.call import BY_ROW, SOLVER_OPTIONS, run

_ARGUMENTS = ["data", "family", "link", "read_options", "progress", *BY_ROW, *SOLVER_OPTIONS]
# A dot that stands alone. Quoted text is matched too, so that a dot inside it is passed over.
_DOT = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.)\]])(\.)(?![\w.])""")


def _typed(node: Node) -> str:
    bare = node.kind in ("column", "name") and not re.fullmatch(r"[^\W\d][\w.]*", node.value)
    return f"`{node.value}`" if bare else node.text


def _right_side(terms: Any, variables: Mapping[str, Node], offsets: Any, intercept: bool) -> str:
    parts = [":".join(_typed(variables[name]) for name in term) for term in terms]
    parts += [node.text for node in offsets if node.kind != "column"]
    return (" + ".join(parts) or "1") + ("" if intercept else " - 1")


def _filled(text: str, old: str) -> str:
    return _DOT.sub(lambda match: old if match[1] else match[0], text)


def updated_formula(model: Model, formula: Any) -> str:
    """A dot on either side stands for that side of the old formula, as in R."""
    if not isinstance(formula, str):
        raise SgdglmError(f"The formula must be a string such as '. ~ . + x'; got {type(formula)}.")
    (left, right), response = parse(formula), parse(model.formula)[0]
    assert response is not None
    new_left = response.text
    if left is not None and left.text != ".":
        simple = response.kind in ("name", "call", "group")
        new_left = _filled(left.text, response.text if simple else f"({response.text})")
    old = _right_side(model.terms, model.variables, (), model.intercept)
    filled = _filled(right.text, f"({old})")
    # Offsets come with the dot, but stand outside it, since `. * z` must not cross them.
    offsets = [
        node.text for node in model.offsets if node.kind != "column" and filled != right.text
    ]
    new = expand(parse(f"~ {' + '.join([*offsets, filled])}")[1], [])
    return f"{new_left} ~ {_right_side(new.terms, new.variables, new.offsets, new.intercept)}"


def _arguments(fitted: Fitted, handle: Handle) -> dict[str, Any]:
    """The call that would give this fit."""
    model, family, options = fitted.spec.model, fitted.family, fitted.options
    arguments = {name: getattr(options, name) for name in SOLVER_OPTIONS}
    arguments = {k: "auto" if v is None and k != "start" else v for k, v in arguments.items()}
    arguments |= {"tol": "auto"} if options.tol == DEFAULT_TOL else {}
    arguments |= {"method": "auto"} if options.method == DEFAULT_METHOD else {}
    offset = next((node for node in model.offsets if node.kind == "column"), None)
    nodes = {"weights": model.weights, "offset": offset, "cluster": model.cluster}
    columns = {role: node and node.value for role, node in nodes.items()} | {"subset": model.subset}
    arguments |= {role: handle.arrays.get(name or "", name) for role, name in columns.items()}
    return arguments | {
        "formula": model.formula,
        "data": handle.data,
        "read_options": handle.read_options,
        "family": make_family(family.name, None, family.shape),
        "link": family.link,
        "progress": "auto",
    }


def _same_rows(fitted: Fitted, handle: Handle, model: Model, subset: Any) -> Any:
    """The subset that still leaves out the rows that lacked a column the new model doesn't use."""
    gone = set(fitted.spec.model.columns()) - {*model.columns(), *BY_ROW.values()}
    lost = [name for name in fitted.incomplete if name in gone]
    if not lost:
        return subset
    if fitted.spec.model.subset != SUBSET:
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
    formula: str | None,
    changes: Mapping[str, Any],
    namespace: Mapping[str, Any],
) -> tuple[Fitted, Handle]:
    for name in changes.keys() - set(_ARGUMENTS):
        raise unknown("option", name, _ARGUMENTS)
    old, arguments = fitted.spec.model, _arguments(fitted, handle)
    namespace = ChainMap(old.context, namespace)  # type: ignore[arg-type]
    if "family" in changes:
        arguments["link"] = None
    if "data" not in changes:
        handle.check(fitted)
    if formula is not None:
        arguments |= {"formula": updated_formula(old, formula), "start": None}
        if not changes.keys() & {"data", "subset"}:
            model = bind(arguments["formula"], handle.table().columns, namespace)
            arguments["subset"] = _same_rows(fitted, handle, model, arguments["subset"])
    estimate = fitted.estimate
    guess = fitted.by_name(estimate.basis.to_user(estimate.theta))
    cold = estimate.separated or changes.keys() & {"family", "link"}
    return run(arguments | dict(changes), namespace, None if cold else guess)
