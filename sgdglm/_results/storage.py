"""The saved form of a fit, which docs/saved-format.md describes.

Every field is named here, so that renaming one in a class can't change the format.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Covariance, Dense, Factored, Unknown
from sgdglm._design.basis import Basis
from sgdglm._design.model import Model
from sgdglm._design.spec import Spec, Variable
from sgdglm._design.syntax import Node
from sgdglm._errors import SgdglmError
from sgdglm._family import Family, make_family
from sgdglm._fitting.estimate import Estimate, Run, Uncertainty
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.options import Options
from sgdglm._inference.mle import Mle
from sgdglm._results import context
from sgdglm._results.atomic import replacing
from sgdglm._results.tagged import tagged, untagged

FORMAT, VERSION = "sgdglm", 1

# Fields that are saved as they stand, under the name of the attribute that holds them.
_OPTIONS = "method passes batch_size replace standardize cov_type clustered tol seed"
_FIGURES = "nobs deviance null_deviance pearson dispersion llf theta_se grouped"
_UNCERTAINTY = "covariance variances distribution df reason"
_RUN = "method rate rate_origin passes converged distance trace distances sweeps warm_ups delay"
_RUN += " widening"
_ROWS = "total dropped checksum rows_checksum"
_MLE = "estimate se df failure"


def _taken(value: Any, fields: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in fields.split()}


def _given(record: Mapping[str, Any], fields: str) -> dict[str, Any]:
    return {name: record[name] for name in fields.split()}


def _write_node(node: Node | None) -> dict[str, Any] | None:
    if node is None:
        return None
    args = [_write_node(argument) for argument in node.args]
    return {"kind": node.kind, "value": node.value, "text": node.text, "args": args}


def _read_node(record: Any) -> Any:
    if record is None:
        return None
    args = tuple(map(_read_node, record["args"]))
    return Node(kind=record["kind"], value=record["value"], text=record["text"], args=args)


def _listed(values: Any) -> Any:
    return [_listed(value) for value in values] if isinstance(values, tuple) else values


def _tupled(values: Any) -> Any:
    return tuple(map(_tupled, values)) if isinstance(values, list) else values


def _write_model(fitted: Fitted) -> dict[str, Any]:
    spec, model = fitted.spec, fitted.spec.model
    variables = [
        {
            "name": name,
            "expression": _write_node(model.variables[name]),
            "labels": _listed(variable.labels),
            "levels": _listed(variable.levels),
            "baseline": variable.baseline,
            "coding": _listed(variable.coding),
        }
        for name, variable in spec.variables.items()
    ]
    return {
        "formula": model.formula,
        "response": _write_node(model.response),
        "outcomes": _listed(spec.outcomes),
        "variables": variables,
        "terms": _listed(model.terms),
        "intercept": model.intercept,
        "offsets": [_write_node(node) for node in model.offsets],
        "weights": _write_node(model.weights),
        "cluster": _write_node(model.cluster),
        "subset": model.subset,
        "subset_columns": _listed(model.subset_columns),
        "names": context.described(fitted),
        "learnt": model.learnt,
        "sampled": _listed(fitted.sampled),
        "across_rows": _listed(spec.across_rows),
        "columns": spec.names,
    }


def _read_model(record: Mapping[str, Any], namespace: Mapping[str, Any]) -> Spec:
    model = Model(
        formula=record["formula"],
        response=_read_node(record["response"]),
        variables={v["name"]: _read_node(v["expression"]) for v in record["variables"]},
        terms=_tupled(record["terms"]),
        intercept=record["intercept"],
        offsets=tuple(map(_read_node, record["offsets"])),
        weights=_read_node(record["weights"]),
        cluster=_read_node(record["cluster"]),
        subset=record["subset"],
        subset_columns=_tupled(record["subset_columns"]),
        context=context.restored(record["names"], namespace),
        learnt=record["learnt"],
    )
    variables = {
        v["name"]: Variable(
            **{k: _tupled(v[k]) for k in ("labels", "levels", "baseline", "coding")}
        )
        for v in record["variables"]
    }
    return Spec(model, variables, _tupled(record["outcomes"]), _tupled(record["across_rows"]))


def _write_options(options: Options, names: list[str]) -> dict[str, Any]:
    """A labelled rate or start is put in the columns' order."""
    rate, start = options.learning_rate, options.start
    if isinstance(rate, pd.DataFrame) and set(rate.index) == set(rate.columns) == set(names):
        rate = rate.loc[names, names]
    if isinstance(start, pd.Series | dict):
        start = pd.Series(start)[names]
    return _taken(options, _OPTIONS) | {
        "learning_rate": np.asarray(rate, dtype=float) if np.ndim(rate) else rate,
        "start": None if start is None else np.asarray(start, dtype=float),
    }


def _read_family(record: Mapping[str, Any]) -> Family:
    return make_family(record["name"], record["link"], record["shape"])


def _write_estimate(estimate: Estimate) -> dict[str, Any]:
    covariance, rate = estimate.uncertainty.covariance, estimate.run.rate
    return _taken(estimate, _FIGURES) | {
        "family": _taken(estimate.family, "name link shape"),
        "positions": estimate.positions.tolist(),
        "basis": _taken(estimate.basis, "center scale dense rotation"),
        "standard": _taken(estimate.standard, "center scale dense rotation"),
        "coefficients": estimate.theta,
        "uncertainty": _taken(estimate.uncertainty, _UNCERTAINTY)
        | {"covariance": covariance.matrix() if covariance.known else None},
        "separated": estimate.separated,
        "witness": estimate.witness,
        "run": _taken(estimate.run, _RUN)
        | {"rate": rate if isinstance(rate, float) else rate.matrix()}
        | {"full_batch": estimate.run.full_steps > 0},
        "warnings": estimate.warnings,
    }


def _read_estimate(record: Mapping[str, Any]) -> Estimate:
    uncertainty = _given(record["uncertainty"], _UNCERTAINTY)
    run, size = _given(record["run"], _RUN), len(record["positions"])
    basis = Basis(**_given(record["basis"], "center scale dense rotation"))
    factors = basis.factors or Basis.identity(size, basis.dense)

    def typed(value: Any) -> Covariance:
        if value is None:
            return Unknown(size)
        found = Dense(value.reshape(size, size)) if np.ndim(value) else Factored.number(value, size)
        return found if basis.factors is None else found.mapped(factors.scale, factors.center)

    uncertainty["covariance"] = typed(uncertainty["covariance"])
    run["rate"] = typed(run["rate"]) if np.ndim(run["rate"]) else float(run["rate"])
    return Estimate(
        family=_read_family(record["family"]),
        positions=np.array(record["positions"], dtype=int),
        basis=basis.on_blocks(),
        standard=Basis(**_given(record["standard"], "center scale dense rotation")),
        theta=factors.to_user(record["coefficients"]),
        uncertainty=Uncertainty(**uncertainty),
        run=Run(
            **run,
            full_steps=int(record["run"]["full_batch"]),
            certifies=METHODS[run["method"]].certifies,
        ),
        **_given(record, f"{_FIGURES} separated witness warnings"),
    )


def save(path: str | os.PathLike[str], fitted: Fitted, compared: Mle | None) -> None:
    read_options = None if fitted.read_options is None else dict(fitted.read_options)
    record = {
        "format": FORMAT,
        "version": VERSION,
        "model": _write_model(fitted),
        "family": _taken(fitted.family, "name link shape"),
        "options": _write_options(fitted.options, fitted.spec.names),
        "rows": _taken(fitted, _ROWS)
        | {"incomplete": _listed(fitted.incomplete), "read_options": read_options},
        "estimate": _write_estimate(fitted.estimate),
        "mle": None if compared is None else _taken(compared, _MLE),
    }
    text = json.dumps(tagged(record), allow_nan=False)
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="ascii")


def _read(record: Mapping[str, Any], namespace: Mapping[str, Any]) -> tuple[Fitted, Mle | None]:
    fitted = Fitted(
        spec=_read_model(record["model"], namespace),
        family=_read_family(record["family"]),
        options=Options(**_given(record["options"], f"{_OPTIONS} learning_rate start")),
        estimate=_read_estimate(record["estimate"]),
        sampled=_tupled(record["model"]["sampled"]),
        incomplete=_tupled(record["rows"]["incomplete"]),
        **_given(record["rows"], f"{_ROWS} read_options"),
    )
    # The kernels trust these sizes.
    estimate, layout = fitted.estimate, fitted.layout
    vectors = (estimate.theta, estimate.basis.center, estimate.basis.scale)
    if (
        fitted.spec.names != record["model"]["columns"]
        or not np.array_equal(layout.positions, estimate.positions)
        or estimate.basis.dense != layout.dense
        or any(vector.shape != (layout.size,) for vector in vectors)
    ):
        raise ValueError("its coefficients don't match its model")
    return fitted, None if record["mle"] is None else Mle(**_given(record["mle"], _MLE))


def load(path: str | os.PathLike[str], namespace: Mapping[str, Any]) -> tuple[Fitted, Mle | None]:
    name = repr(str(path))
    try:
        record = json.loads(Path(path).expanduser().read_bytes(), object_hook=untagged)
    except OSError as error:
        raise SgdglmError(f"Can't read {name}: {error.strerror}.") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise SgdglmError(f"{name} is truncated, or is not a saved fit: {error}.") from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise SgdglmError(f"{name} is not a fit that sgdglm saved.")
    if record.get("version") != VERSION:
        raise SgdglmError(
            f"{name} has format version {record.get('version')!r}, but this sgdglm reads only "
            f"version {VERSION}. Upgrade sgdglm."
        )
    try:
        return _read(record, namespace)
    except SgdglmError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SgdglmError(f"{name} is damaged: {cause}.") from error
