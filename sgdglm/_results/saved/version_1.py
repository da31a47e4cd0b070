"""From a record of format version 1 to one of version 2.

Version 1 held each expression as a tree beside the formula's text. Only the names of columns are
taken from those trees. What this file passes on unchanged is checked as any version 2 record is.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from sgdglm._algebra.covariance import Covariance, Dense, Factored, Unknown
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout
from sgdglm._records import matrices
from sgdglm._records.fields import Field
from sgdglm._results.saved.estimate import read_layout
from sgdglm._results.saved.learnt import read_learnt
from sgdglm._results.saved.model import read_model

_TEXT_COLUMNS = "(text columns)"


def migrated(old: Field, namespace: Mapping[str, Any]) -> dict[str, Any]:
    formula, learnt = _model(old["model"]), _learnt(old["model"])
    formula["family"] = old["family"].value
    spec = read_learnt(Field(learnt, "model"), read_model(Field(formula, "model"), namespace))
    clustered = old["options"]["clustered"]
    clustered.require(clustered.flag() == bool(spec.formula.clusters), "true only with a cluster")
    return {
        "model": formula,
        "learnt": learnt,
        "options": {key: v.value for key, v in old["options"].entries().items()} | {"firth": False},
        "rows": _copied(old["rows"], "total dropped incomplete checksum read_options")
        | {
            "sampled": old["model"]["sampled"].value,
            "response_checksum": old["rows"]["rows_checksum"].value,
        },
        **_estimate(old, spec),
        "effects": None,
        "history": None,
        "mle": old["mle"].value,
    }


def _copied(field: Field, keys: str) -> dict[str, Any]:
    return {key: field[key].value for key in keys.split()}


def _columns(tree: Field) -> Iterator[str]:
    tree["text"].text()
    for argument in tree["args"].each():
        yield from _columns(argument)
    if tree["kind"].text() == "column":
        yield tree["value"].text()


def _model(old: Field) -> dict[str, Any]:
    offsets = old["offsets"].each()
    given = [tree for tree in offsets if tree["kind"].value == "column"]
    roles = {role: old[role] for role in ("weights", "cluster") if old[role].value is not None}
    roles |= {"offset": given[0]} if given else {}
    named = {role: tree["value"].text() for role, tree in roles.items()}
    trees = [variable["expression"] for variable in old["variables"].each()]
    trees += [*offsets, old["response"], *roles.values()]
    columns = [name for tree in trees for name in _columns(tree)] + old["subset_columns"].texts()
    old["intercept"].flag()
    return _copied(old, "formula subset terms names") | {
        "zero": None,
        "zero_terms": None,
        "weights": named.get("weights"),
        "freq_weights": None,
        "folds": None,
        "offset": named.get("offset"),
        "cluster": [named["cluster"]] if "cluster" in named else None,
        "columns": list(dict.fromkeys(columns)),
        "python_text": "as.character" in old["formula"].text(),
    }


def _learnt(old: Field) -> dict[str, Any]:
    names = [variable["name"].text() for variable in old["variables"].each()]
    old["variables"].require(len(set(names)) == len(names), "without repeats")
    states = {text: state.value for text, state in old["learnt"].entries().items()}
    return _copied(old, "outcomes across_rows") | {
        "ordered": False,
        "variables": {
            variable["name"].text(): _copied(variable, "levels baseline coding")
            | {"columns": variable["labels"].value}
            for variable in old["variables"].each()
        },
        "text_columns": states.pop(_TEXT_COLUMNS, []),
        "transforms": states,
        "absorbed": [],
    }


def _estimate(record: Field, spec: Spec) -> dict[str, Any]:
    old = record["estimate"]
    layout = read_layout(old["positions"], spec)
    for key in ("basis", "standard"):
        old[key]["dense"].count(layout.dense, layout.dense)
    # The row-by-row methods kept their factors standardized. Version 2 never does.
    basis = matrices.read_basis(old["basis"], layout)
    theta = old["coefficients"].vector(layout.size)
    theta = theta if basis.factors is None else basis.factors.to_user(theta)
    covariance = _covariance(old["uncertainty"]["covariance"], basis)
    rate: Any = old["run"]["rate"].value
    rate = rate if isinstance(rate, int | float) else _covariance(old["run"]["rate"], basis)
    basis = basis.on_blocks()

    names = record["model"]["columns"].texts()
    record["model"]["columns"].require(names == spec.names, "those of the formula")
    values = dict(zip(layout.column_indices.tolist(), basis.to_user(theta).tolist(), strict=True))
    design = _copied(old, "positions") | {"aliasing": old["witness"].value}
    design["basis"] = matrices.write_basis(basis)
    run = _copied(old["run"], "method rate_origin passes converged distance trace distances")
    run |= _copied(old["run"], "sweeps warm_ups delay widening")
    return {
        "coefficients": {name: values.get(position) for position, name in enumerate(names)},
        "figures": _copied(old, "family nobs deviance null_deviance pearson dispersion llf grouped")
        | {"shape_se": old["theta_se"].value, "zeros": None},
        "coordinates": {
            "values": theta,
            "designs": [design],
            "standard": old["standard"].value,
        },
        "information": matrices.write_curvature(
            _information(_inverse_information(record, covariance, rate), layout, basis)
        ),
        "uncertainty": _copied(old["uncertainty"], "variances distribution df reason")
        | {"covariance": matrices.write_covariance(covariance, None)},
        "diagnosis": _copied(old, "separated warnings") | {"separation": None, "on_edge": False},
        "run": run
        | {
            "rate": rate
            if isinstance(rate, int | float)
            else matrices.write_covariance(rate, None),
            "full_steps": int(old["run"]["full_batch"].flag()),
        },
    }


def _covariance(field: Field, basis: Basis) -> Covariance:
    """Version 1 held null, a matrix, or a number that stood for a multiple of the identity."""
    size, factors = len(basis.scale), basis.factors
    if field.value is None:
        return Unknown(size)
    is_number = isinstance(field.value, int | float)
    found = (
        Factored.number(field.number(), size)
        if is_number
        else Dense(field.matrix(size, size, finite=False))
    )
    return found if factors is None else found.mapped(factors.scale, factors.center)


def _inverse_information(record: Field, covariance: Covariance, rate: Any) -> np.ndarray | None:
    """Natural's rate is N times it. svrg's covariance is φ times it, unless that is a sandwich."""
    old, options = record["estimate"], record["options"]
    method = old["run"]["method"].text()
    if method == "natural" and isinstance(rate, Dense):
        return rate.matrix() / old["nobs"].count(1)
    robust = options["clustered"].flag() or options["cov_type"].text() != "learning-rate"
    if method == "svrg" and covariance.known and not robust:
        return covariance.matrix() / old["dispersion"].positive()
    return None


def _information(
    inverse: np.ndarray | None, layout: Layout, basis: Basis
) -> CurvatureMatrix | None:
    """None where the file doesn't hold it, or rounding has left too little of it."""
    if inverse is None or not np.isfinite(inverse).all():
        return None
    try:
        matrix = cho_solve(cho_factor(inverse), np.eye(len(inverse))) if len(inverse) else inverse
    except LinAlgError:
        return None
    width = layout.size - (0 if basis.expands else layout.diagonal)
    return CurvatureMatrix(matrix[:, :width], matrix.diagonal()[width:])
